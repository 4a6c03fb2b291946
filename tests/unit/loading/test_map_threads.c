/* Many threads, each with 32 KiB of stack, map the same tensors at once. It means most under
 * ThreadSanitizer. cmocka's assertions are for one thread, so workers use REQUIRE. */
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE

#include <limits.h>
#include <pthread.h>

#include "on_disk.h"

enum { THREADS = 8, ROUNDS = 10, TENSORS = 140, FILES = 7, SIZE = 50, STACK = 32 * 1024 };

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(__clang__)
#define SMALL_STACK 0 /* instrumented frames are larger */
#else
#define SMALL_STACK (PTHREAD_STACK_MIN <= STACK)
#endif

typedef struct worker {
    pthread_t thread;
    const onnxsize_model *model;
    const void *lent[TENSORS];
} worker;

static void *map_all(void *user)
{
    worker *self = user;
    for (unsigned i = 0; i < TENSORS; i++) {
        onnxsize_mapping mapping = {.struct_size = sizeof mapping};
        onnxsize_error failure;
        REQUIRE(!onnxsize_model_map(self->model, i, 4, &mapping, &failure));
        for (unsigned at = 0; at < SIZE; at++)
            REQUIRE(((const uint8_t *)mapping.data)[at] == pattern_byte(i % FILES, i + at));
        REQUIRE(mapping.copied == (i % 4 != 0));
        self->lent[i] = mapping.data;
    }
    return NULL;
}

TEST(every_thread_gets_the_same_pointers)
{
    message *tensors = wire("");
    message *graph = wire("");
    for (unsigned i = 0; i < TENSORS; i++)
        wire_append(tensors, "@Graph " REFERENCE("w", "%d", "d%u", "%u"), SIZE, i % FILES, i);
    wire_append(graph, "<3a> %zu", tensors->size);
    message_append(graph, tensors->data, tensors->size);
    put("m.onnx", graph);
    for (unsigned i = 0; i < FILES; i++)
        put(as_text(wire("'d%u'", i)), wire("*%d/%u", TENSORS + SIZE, i));
    rig.open.allocator = NULL; /* the counted one is for one thread */
    pthread_attr_t attributes;
    assert_int_equal(pthread_attr_init(&attributes), 0);
    if (SMALL_STACK)
        assert_int_equal(pthread_attr_setstacksize(&attributes, STACK), 0);
    for (unsigned round = 0; round < ROUNDS; round++) {
        onnxsize_model *model = open_path("m.onnx");
        worker workers[THREADS];
        for (size_t i = 0; i < THREADS; i++) {
            workers[i].model = model;
            assert_int_equal(pthread_create(&workers[i].thread, &attributes, map_all, &workers[i]),
                             0);
        }
        for (size_t i = 0; i < THREADS; i++) {
            assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
            assert_memory_equal(workers[i].lent, workers[0].lent, sizeof workers[0].lent);
        }
        onnxsize_model_free(model);
    }
    assert_int_equal(pthread_attr_destroy(&attributes), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_DISK(every_thread_gets_the_same_pointers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
