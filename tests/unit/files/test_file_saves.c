/* What only the C API can show of saving: threads, handles that outlive their files, bound files.
 */
#include "scratch.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Enough for three threads, and not a whole number of anything. */
#define LARGE_WEIGHT (24 * MIB + 12345)

enum { THREADS = 3, CALLBACK_CODE = 77 };

typedef struct watch {
    pthread_t caller;
    const uint8_t *weights;
    bool needs_company; /* the calling thread's reads wait for another thread's first */
    uint64_t fail_at;
    uint64_t cancel_at;
    atomic_bool read_elsewhere;
    atomic_bool told_elsewhere;
    uint64_t done;
    uint64_t total;
} watch;

static int32_t read_weights(void *user, uint64_t offset, void *buffer, size_t *size)
{
    watch *seen = user;
    if (!pthread_equal(pthread_self(), seen->caller))
        seen->read_elsewhere = true;
    while (seen->needs_company && !seen->read_elsewhere)
        (void)sched_yield();
    if (offset <= seen->fail_at && seen->fail_at < offset + *size)
        return CALLBACK_CODE;
    memcpy(buffer, seen->weights + offset, *size);
    return 0;
}

static int32_t note_progress(void *user, uint64_t done, uint64_t total)
{
    watch *seen = user;
    if (!pthread_equal(pthread_self(), seen->caller)) {
        seen->told_elsewhere = true;
        return 0;
    }
    assert_in_range(done, seen->done, total);
    seen->done = done;
    seen->total = total;
    return done >= seen->cancel_at ? CALLBACK_CODE : 0;
}

static onnxsize_status save_watched(watch *seen, onnxsize_payload payload, uint32_t threads)
{
    seen->caller = pthread_self();
    payload.user = seen;
    onnxsize_model *model = model_of(payload, LARGE_WEIGHT);
    const onnxsize_plan_options placement = external_to("w.bin");
    onnxsize_write_options writing = unsynced();
    writing.threads = threads;
    writing.progress = note_progress;
    writing.user = seen;
    const onnxsize_status status =
        onnxsize_model_save(model, "m.onnx", &placement, &writing, NULL, &error);
    onnxsize_model_free(model);
    assert_false(seen->told_elsewhere);
    return status;
}

static void callbacks_leave_the_calling_thread_only_if_they_opt_in(void **state)
{
    (void)state;
    static const struct {
        uint32_t flags;
        uint32_t threads;
        bool elsewhere;
    } cases[] = {{0, THREADS, false},
                 {ONNXSIZE_PAYLOAD_THREAD_SAFE, 1, false},
                 {ONNXSIZE_PAYLOAD_THREAD_SAFE, THREADS, true}};
    uint8_t *weights = make_weights(LARGE_WEIGHT, 1);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        watch seen = {.weights = weights,
                      .needs_company = cases[i].elsewhere,
                      .fail_at = UINT64_MAX,
                      .cancel_at = UINT64_MAX};
        const onnxsize_payload payload = {.read = read_weights, .flags = cases[i].flags};
        SUCCEEDS(save_watched(&seen, payload, cases[i].threads));
        assert_int_equal(seen.read_elsewhere, cases[i].elsewhere);
        assert_true(seen.done == seen.total && seen.total > LARGE_WEIGHT);
        assert_file_holds("w.bin", weights, LARGE_WEIGHT);
    }
    free(weights);
}

static void threads_write_the_same_bytes_from_memory_and_from_files(void **state)
{
    (void)state;
    uint8_t *weights = make_weights(LARGE_WEIGHT, 2);
    watch seen = {.cancel_at = UINT64_MAX};
    SUCCEEDS(save_watched(&seen, (onnxsize_payload){.data = weights}, UINT32_MAX));
    assert_file_holds("w.bin", weights, LARGE_WEIGHT);
    onnxsize_write_options writing = unsynced();
    writing.threads = THREADS;
    onnxsize_plan_options placement = external_to(NULL);
    placement.external = ONNXSIZE_EXTERNAL_NEVER;
    SUCCEEDS(onnxsize_save("m.onnx", "m.onnx", &placement, &writing, &error));
    placement = external_to("again.bin");
    SUCCEEDS(onnxsize_save("m.onnx", "m.onnx", &placement, &writing, &error));
    assert_file_holds("again.bin", weights, LARGE_WEIGHT);
    free(weights);
}

static void a_failure_or_a_cancel_stops_every_thread_and_keeps_the_old_model(void **state)
{
    (void)state;
    save_small("m.onnx", "w.bin", 1);
    const uint64_t before = scratch_hash();
    uint8_t *weights = make_weights(LARGE_WEIGHT, 3);
    const onnxsize_payload payload = {.read = read_weights, .flags = ONNXSIZE_PAYLOAD_THREAD_SAFE};
    for (uint64_t at = 1; at < LARGE_WEIGHT; at += LARGE_WEIGHT / THREADS) {
        watch failing = {.weights = weights, .fail_at = at, .cancel_at = UINT64_MAX};
        assert_int_equal(save_watched(&failing, payload, THREADS), ONNXSIZE_ERROR_CALLBACK);
        assert_int_equal(error.code, CALLBACK_CODE);
        watch cancelling = {.weights = weights, .fail_at = UINT64_MAX, .cancel_at = at};
        assert_int_equal(save_watched(&cancelling, payload, THREADS), ONNXSIZE_ERROR_CANCELLED);
        assert_int_equal(error.code, CALLBACK_CODE);
        assert_int_equal(scratch_hash(), before);
    }
    watch alone = {.weights = weights, .fail_at = UINT64_MAX, .cancel_at = 1};
    assert_int_equal(save_watched(&alone, payload, 1), ONNXSIZE_ERROR_CANCELLED);
    assert_true(alone.done <= 2 * MIB);
    free(weights);
}

static void *save_shared_plan(void *plan)
{
    const onnxsize_write_options writing = unsynced();
    const onnxsize_status status = onnxsize_plan_save(plan, ".", &writing, NULL);
    return status == ONNXSIZE_OK || status == ONNXSIZE_ERROR_REFUSED ? plan : NULL;
}

static void threads_that_save_one_plan_to_one_path_take_turns(void **state)
{
    (void)state;
    save_small("s.onnx", "s.bin", 1);
    onnxsize_model *model = NULL;
    onnxsize_plan *plan = NULL;
    const onnxsize_plan_options placement = external_to("w.bin");
    SUCCEEDS(onnxsize_model_open_file("s.onnx", NULL, &model, &error));
    SUCCEEDS(onnxsize_model_save(model, "m.onnx", &placement, NULL, &plan, &error));
    const uint64_t once = scratch_hash();
    pthread_t threads[2 * THREADS];
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, save_shared_plan, plan), 0);
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++) {
        void *result = NULL;
        assert_int_equal(pthread_join(threads[i], &result), 0);
        assert_non_null(result);
    }
    assert_int_equal(scratch_hash(), once);
    onnxsize_plan_free(plan);
    onnxsize_model_free(model);
}

static void assert_refused(const onnxsize_model *model, const char *path,
                           const onnxsize_plan_options *placement, const char *why)
{
    const uint64_t before = scratch_hash();
    assert_int_equal(onnxsize_model_save(model, path, placement, NULL, NULL, &error),
                     ONNXSIZE_ERROR_REFUSED);
    if (!strstr(error.message, why))
        fail_msg("%s", error.message);
    assert_int_equal(scratch_hash(), before);
}

static void a_handle_whose_files_were_replaced_never_reads_the_new_ones(void **state)
{
    (void)state;
    save_small("m.onnx", "w.bin", 1);
    onnxsize_model *model = NULL;
    onnxsize_plan_options placement = external_to("w.bin");
    SUCCEEDS(onnxsize_model_open_file("m.onnx", NULL, &model, &error));
    SUCCEEDS(onnxsize_model_save(model, "m.onnx", &placement, NULL, NULL, &error));
    assert_refused(model, "m.onnx", &placement, "open the model again");
    assert_refused(model, "n.onnx", NULL, "open the model again");
    placement = external_to(NULL);
    placement.flags = ONNXSIZE_PLAN_KEEP_REFS;
    assert_refused(model, "m.onnx", &placement, "open the model again");
    onnxsize_model_free(model);
}

static void a_single_file_handle_outlives_its_path(void **state)
{
    (void)state;
    uint8_t *weights = make_weights(SMALL_WEIGHT, 1);
    onnxsize_model *model = model_of((onnxsize_payload){.data = weights}, SMALL_WEIGHT);
    SUCCEEDS(onnxsize_model_save(model, "m.onnx", NULL, NULL, NULL, &error));
    onnxsize_model_free(model);
    SUCCEEDS(onnxsize_model_open_file("m.onnx", NULL, &model, &error));
    save_small("m.onnx", "other.bin", 2);
    const onnxsize_plan_options placement = external_to("w.bin");
    SUCCEEDS(onnxsize_model_save(model, "m.onnx", &placement, NULL, NULL, &error));
    assert_file_holds("w.bin", weights, SMALL_WEIGHT);
    onnxsize_model_free(model);
    free(weights);
}

static void a_model_file_that_is_written_to_while_open_is_not_saved(void **state)
{
    (void)state;
    uint8_t *weights = make_weights((size_t)2 * SMALL_WEIGHT, 1);
    onnxsize_model *model = model_of((onnxsize_payload){.data = weights}, SMALL_WEIGHT);
    SUCCEEDS(onnxsize_model_save(model, "m.onnx", NULL, NULL, NULL, &error));
    onnxsize_model_free(model);
    SUCCEEDS(onnxsize_model_open_file("m.onnx", NULL, &model, &error));
    write_file("m.onnx", weights, (size_t)2 * SMALL_WEIGHT);
    assert_refused(model, "n.onnx", NULL, "changed since it was opened");
    onnxsize_model_free(model);
    free(weights);
}

static void a_file_that_tensors_are_bound_to_is_not_replaced(void **state)
{
    (void)state;
    write_file("checkpoint", "weights", strlen("weights"));
    onnxsize_source source = {.struct_size = sizeof source};
    SUCCEEDS(onnxsize_source_open_file("checkpoint", NULL, &source, &error));
    onnxsize_model *model = model_of((onnxsize_payload){.source = &source}, strlen("weights"));
    assert_refused(model, "./checkpoint", NULL, "bound to");
    onnxsize_model_free(model);
    onnxsize_source_close_file(&source);
    onnxsize_source_close_file(&source);

    save_small("s.onnx", "checkpoint", 1);
    SUCCEEDS(onnxsize_source_open_file("checkpoint", NULL, &source, &error));
    model = model_of((onnxsize_payload){.source = &source}, SMALL_WEIGHT);
    const onnxsize_plan_options placement = external_to("checkpoint");
    assert_refused(model, "m.onnx", &placement, "bound to");
    onnxsize_model_free(model);
    onnxsize_source_close_file(&source);
}

static void a_plan_with_addresses_is_not_saved(void **state)
{
    (void)state;
    uint8_t *weights = make_weights(SMALL_WEIGHT, 1);
    onnxsize_model *model = model_of((onnxsize_payload){.data = weights}, SMALL_WEIGHT);
    onnxsize_plan_options placement = external_to(NULL);
    placement.flags = ONNXSIZE_PLAN_ADDRESSES;
    assert_refused(model, "m.onnx", &placement, "addresses");
    onnxsize_model_free(model);
    free(weights);
}

static void a_folder_stays_put_when_the_working_directory_moves(void **state)
{
    (void)state;
    assert_int_equal(mkdir("sub", S_IRWXU), 0);
    save_small("m.onnx", "w.bin", 1);
    save_small("sub/m.onnx", "w.bin", 2);
    onnxsize_model *models[2] = {NULL, NULL};
    SUCCEEDS(onnxsize_model_open_file("m.onnx", NULL, &models[0], &error));
    SUCCEEDS(onnxsize_model_open_file("m.onnx", NULL, &models[1], &error));
    SUCCEEDS(onnxsize_model_set_folder(models[1], "sub", NULL, &error));
    assert_int_equal(onnxsize_model_set_folder(models[1], "none", NULL, NULL),
                     ONNXSIZE_ERROR_NOT_FOUND);
    SUCCEEDS(onnxsize_model_set_folder(models[1], NULL, "sub", &error));
    assert_int_equal(chdir("sub"), 0);
    for (unsigned i = 0; i < 2; i++) {
        SUCCEEDS(onnxsize_model_save(models[i], "n.onnx", NULL, NULL, NULL, &error));
        uint8_t *weights = make_weights(SMALL_WEIGHT, i + 1);
        assert_file_holds("n.onnx.data", weights, SMALL_WEIGHT);
        free(weights);
        onnxsize_model_free(models[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(callbacks_leave_the_calling_thread_only_if_they_opt_in),
        SCRATCH_TEST(threads_write_the_same_bytes_from_memory_and_from_files),
        SCRATCH_TEST(a_failure_or_a_cancel_stops_every_thread_and_keeps_the_old_model),
        SCRATCH_TEST(threads_that_save_one_plan_to_one_path_take_turns),
        SCRATCH_TEST(a_handle_whose_files_were_replaced_never_reads_the_new_ones),
        SCRATCH_TEST(a_single_file_handle_outlives_its_path),
        SCRATCH_TEST(a_model_file_that_is_written_to_while_open_is_not_saved),
        SCRATCH_TEST(a_file_that_tensors_are_bound_to_is_not_replaced),
        SCRATCH_TEST(a_plan_with_addresses_is_not_saved),
        SCRATCH_TEST(a_folder_stays_put_when_the_working_directory_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
