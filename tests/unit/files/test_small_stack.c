/* Every public function works on a thread with 32 KiB of stack, when it fails with a long message
 * too. The jobs run on such a thread, and then on a painted stack that shows the room to spare. */
#define _GNU_SOURCE

#include "scratch.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Sanitizers put guards around every local variable. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer) ||                         \
    __has_feature(memory_sanitizer)
#define SANITIZED 1
#endif
#endif
#ifndef SANITIZED
#define SANITIZED 0
#endif

enum {
    SMALL_STACK = (SANITIZED ? 1024 : 32) << 10,
    LEFT_FOR_OTHERS = 8 << 10, /* for the thread's own data, its caller's frames and a signal */
    PAINTED_STACK = 4 << 20,
    PAINT = 0xa5,
    SIDE = 64,
    WEIGHT_BYTES = SIDE * SIDE * 4,
    NESTING = 25,
    LONG_NAME = 3000
};

static int failed_line; /* cmocka cannot fail from another thread */
static char failure[sizeof error.message];
static char long_name[LONG_NAME + 1];
static uint8_t weights[WEIGHT_BYTES];
static uint8_t buffer[32 * WEIGHT_BYTES];
static size_t buffered;

static void expect(bool holds, int line)
{
    if (!holds && !failed_line) {
        failed_line = line;
        memcpy(failure, error.message, sizeof failure);
    }
}

#define EXPECT(condition) expect(condition, __LINE__)
#define WORKS(call) EXPECT((call) == ONNXSIZE_OK)
#define FAILS(status, call) EXPECT((call) == ONNXSIZE_ERROR_##status)

static int32_t to_buffer(void *user, const void *bytes, size_t size)
{
    (void)user;
    if (size > sizeof buffer - buffered)
        return 1;
    memcpy(buffer + buffered, bytes, size);
    buffered += size;
    return 0;
}

static int32_t from_buffer(void *user, uint64_t offset, void *bytes, size_t *size)
{
    (void)user;
    *size = *size < buffered - offset ? *size : buffered - (size_t)offset;
    memcpy(bytes, buffer + offset, *size);
    return 0;
}

static int32_t reserve(void *user, const onnxsize_tensor *tensor, void **data)
{
    (void)user, (void)tensor;
    *data = weights;
    return 0;
}

static int32_t on_report(void *user, int32_t severity, const char *message)
{
    (void)user, (void)severity, (void)message;
    return 0;
}

static int32_t on_use(void *user, uint64_t index, const char *node, const char *op_type)
{
    (void)user, (void)index, (void)node, (void)op_type;
    return 0;
}

static int32_t on_found(void *user, const onnxsize_file *file)
{
    (void)user, (void)file;
    return 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is the header's */
static int32_t refuse_to_resolve(void *user, const char *location, onnxsize_source *source,
                                 onnxsize_error *why)
{
    (void)user, (void)location, (void)source;
    why->status = ONNXSIZE_ERROR_NOT_FOUND;
    memcpy(why->message, long_name, sizeof why->message);
    return 1;
}

static const int64_t dims[] = {SIDE, SIDE};
static const int64_t transposed[] = {4, 4 * SIDE};
static const onnxsize_payload view = {.struct_size = sizeof view,
                                      .flags = ONNXSIZE_PAYLOAD_BIG_ENDIAN,
                                      .type = ONNXSIZE_TYPE_FLOAT,
                                      .rank = 2,
                                      .dims = dims,
                                      .strides = transposed,
                                      .data = weights};

static void add_attributes(onnxsize_builder *b)
{
    const float half = 0.5F;
    onnxsize_builder_begin_attribute(b, "ints", ONNXSIZE_ATTRIBUTE_INTS);
    onnxsize_builder_ints(b, dims, 2);
    onnxsize_builder_end(b);
    onnxsize_builder_begin_attribute(b, "float", ONNXSIZE_ATTRIBUTE_FLOAT);
    onnxsize_builder_floats(b, &half, 1);
    onnxsize_builder_end(b);
    onnxsize_builder_begin_attribute(b, "bulk", ONNXSIZE_ATTRIBUTE_STRING);
    onnxsize_builder_string(b, long_name, LONG_NAME);
    onnxsize_builder_end(b);
}

/* Tensor 0 has the long name, and tensor 1 lies in deeply nested subgraphs. */
static onnxsize_model *build(void)
{
    onnxsize_builder *b = NULL;
    onnxsize_model *model = NULL;
    const char *const inputs[] = {long_name, "inner"};
    const char *const output = "y";
    WORKS(onnxsize_builder_create(10, NULL, &b, &error));
    onnxsize_builder_text(b, ONNXSIZE_TEXT_PRODUCER_NAME, "test");
    onnxsize_builder_model_version(b, 1);
    onnxsize_builder_opset(b, "", 21);
    onnxsize_builder_metadata(b, "key", "value");
    onnxsize_builder_begin_function(b, "local", "f");
    onnxsize_builder_end(b);
    onnxsize_builder_begin_graph(b, "g");
    onnxsize_builder_value(b, ONNXSIZE_VALUE_OUTPUT, "y", "seq(map(int64,optional(float[N,3])))");
    onnxsize_builder_tensor(b, long_name, &view);
    for (int i = 0; i < NESTING; i++) {
        onnxsize_builder_begin_node(b, "If", inputs, 2, &output, 1);
        onnxsize_builder_begin_attribute(b, "then_branch", ONNXSIZE_ATTRIBUTE_GRAPH);
        onnxsize_builder_begin_graph(b, "branch");
    }
    onnxsize_builder_tensor(b, "inner", &view);
    onnxsize_builder_begin_node(b, "Add", inputs, 2, &output, 1);
    add_attributes(b);
    for (int i = 0; i < 3 * NESTING + 1; i++)
        onnxsize_builder_end(b);
    const int64_t one = 1;
    onnxsize_builder_begin_strings(b, "strings", &one, 1);
    onnxsize_builder_string(b, "a", 1);
    onnxsize_builder_end(b);
    onnxsize_builder_end(b);
    WORKS(onnxsize_builder_finish(b, &model, &error));
    onnxsize_builder_free(b);
    return model;
}

static void build_wrongly(void)
{
    onnxsize_builder *b = NULL;
    onnxsize_model *model = NULL;
    WORKS(onnxsize_builder_create(10, NULL, &b, &error));
    onnxsize_builder_begin_graph(b, long_name);
    onnxsize_builder_begin_sparse(b, dims, 2);
    onnxsize_builder_value(b, ONNXSIZE_VALUE_INPUT, long_name, long_name);
    FAILS(ARGUMENT, onnxsize_builder_finish(b, &model, &error));
    onnxsize_builder_free(b);
}

static void look_at(onnxsize_model *model)
{
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    onnxsize_tensor tensor = {.struct_size = sizeof tensor};
    onnxsize_bulk bulk = {.struct_size = sizeof bulk};
    onnxsize_file file = {.struct_size = sizeof file};
    uint64_t number = 0;
    uint64_t size = 0;
    WORKS(onnxsize_model_measure(model, ONNXSIZE_LIMIT, &sizes, &error));
    WORKS(onnxsize_model_tensor(model, onnxsize_model_tensor_count(model) - 1, &tensor, &error));
    WORKS(onnxsize_model_find(model, long_name, &number, &error));
    FAILS(NOT_FOUND, onnxsize_model_find(model, long_name + 1, &number, &error));
    WORKS(onnxsize_model_bulk(model, onnxsize_model_bulk_count(model) - 1, &bulk, &error));
    EXPECT(onnxsize_model_file_count(model) == 1);
    WORKS(onnxsize_model_file(model, 0, &file, &error));
    WORKS(onnxsize_model_file_usage(model, &number, &size, &error));
    WORKS(onnxsize_model_uses(model, on_use, NULL, &error));
    WORKS(onnxsize_model_uses_of(model, &(uint64_t){1}, 1, on_use, NULL, &error));
    WORKS(onnxsize_parse_size("1.5 GB", &size, &error));
    FAILS(ARGUMENT, onnxsize_parse_size(long_name, &size, &error));
    WORKS(onnxsize_model_check(model, 1, on_report, NULL, &number, &error));
    WORKS(
        onnxsize_model_check_for(model, ONNXSIZE_TARGET_WEB, 1, on_report, NULL, &number, &error));
    EXPECT(onnxsize_version() && onnxsize_type_bits(1) && onnxsize_name(0, 0));
}

/* Every way to the bytes of tensor 0 gives this status. */
static void read_weights(const onnxsize_model *model, onnxsize_status expected)
{
    onnxsize_plan_options options = external_to(NULL);
    onnxsize_plan *plan = NULL;
    onnxsize_reader *reader = NULL;
    onnxsize_range range = {.struct_size = sizeof range};
    onnxsize_mapping mapping = {.struct_size = sizeof mapping};
    onnxsize_diff diff = {.struct_size = sizeof diff};
    onnxsize_file file = {.struct_size = sizeof file};
    size_t size = WEIGHT_BYTES;
    options.report = on_report;
    options.flags = ONNXSIZE_PLAN_DEDUP;
    const onnxsize_status compared = onnxsize_plan_create(model, &options, &plan, &error);
    EXPECT(compared == ONNXSIZE_OK || compared == expected); /* one range needs no reading */
    onnxsize_plan_free(plan);
    options.flags = 0;
    options.limit = 1;
    FAILS(TOO_LARGE, onnxsize_plan_create(model, &options, &plan, &error));
    options.limit = ONNXSIZE_LIMIT;
    WORKS(onnxsize_plan_create(model, &options, &plan, &error));
    WORKS(onnxsize_plan_output(plan, onnxsize_plan_output_count(plan) - 1, &file, &error));
    WORKS(onnxsize_plan_tensor(plan, onnxsize_plan_tensor_count(plan) - 1, NULL, NULL, &error));
    FAILS(ARGUMENT, onnxsize_plan_file(plan, onnxsize_plan_file_count(plan), &file, &error));
    buffered = 0;
    EXPECT(onnxsize_plan_verify(plan, &error) == expected);
    EXPECT(onnxsize_plan_write(plan, 0, to_buffer, NULL, NULL, &error) == expected);
    EXPECT(onnxsize_plan_write_range(plan, 1, 0, size, to_buffer, NULL, NULL, &error) == expected);
    EXPECT(onnxsize_plan_save(plan, "out", NULL, &error) == expected);
    WORKS(onnxsize_reader_open_output(plan, 1, &reader, &error));
    EXPECT(onnxsize_reader_read(reader, 0, buffer, &size, &error) == expected);
    onnxsize_reader_free(reader);
    onnxsize_plan_free(plan);
    WORKS(onnxsize_reader_open_tensor(model, 0, &reader, &error));
    onnxsize_reader_free(reader);
    EXPECT(onnxsize_reader_open_range(model, 0, &range, &reader, &error) == expected);
    onnxsize_reader_free(reader);
    EXPECT(onnxsize_model_map(model, 0, 0, &mapping, &error) == expected);
    EXPECT(onnxsize_model_write(model, to_buffer, NULL, NULL, NULL, NULL, &error) == expected);
    if (expected == ONNXSIZE_OK)
        WORKS(onnxsize_model_diff(model, model, NULL, NULL, NULL, &diff, &error));
}

static void save_built(const char *path, const char *location)
{
    onnxsize_model *model = build();
    const onnxsize_plan_options placement = external_to(location);
    WORKS(onnxsize_model_save(model, path, &placement, NULL, NULL, &error));
    onnxsize_model_free(model);
}

static void use_models(void)
{
    build_wrongly();
    save_built("m.onnx", "sub/w");
    onnxsize_model *model = NULL;
    onnxsize_model *built = build();
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    WORKS(onnxsize_model_open_file("m.onnx", &options, &model, &error));
    look_at(model);
    read_weights(model, ONNXSIZE_OK);
    read_weights(built, ONNXSIZE_OK);
    WORKS(onnxsize_model_bind_from(built, 0, model, 0, &error));
    WORKS(onnxsize_model_bind_at(built, 1, &view, &error));
    WORKS(onnxsize_model_add(built, long_name + 1, &view, &error));
    FAILS(NOT_FOUND, onnxsize_model_bind(built, long_name + 2, &view, &error));
    read_weights(built, ONNXSIZE_OK);
    onnxsize_model_free(built);
    WORKS(onnxsize_model_set_folder(model, "sub/w", ".", &error));
    WORKS(onnxsize_model_set_folder(model, "out", NULL, &error));
    look_at(model);
    read_weights(model, ONNXSIZE_ERROR_NOT_FOUND);
    onnxsize_model_close_file(model);
    onnxsize_model_free(model);

    onnxsize_source source = {.struct_size = sizeof source};
    options.resolve = refuse_to_resolve;
    WORKS(onnxsize_source_open_file("m.onnx", NULL, &source, &error));
    WORKS(onnxsize_model_open(&source, &options, &model, &error));
    read_weights(model, ONNXSIZE_ERROR_NOT_FOUND);
    onnxsize_model_free(model);
    options.max_depth = NESTING;
    FAILS(LIMIT, onnxsize_model_open(&source, &options, &model, &error));
    source.size /= 2;
    FAILS(TRUNCATED, onnxsize_model_open(&source, NULL, &model, &error));
    onnxsize_source_close_file(&source);
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    EXPECT(onnxsize_measure(long_name, LONG_NAME, &sizes, &error) != ONNXSIZE_OK);
    EXPECT(onnxsize_model_open_memory(weights, sizeof weights, NULL, &model, &error) !=
           ONNXSIZE_OK);
}

static void read_graph(const onnxsize_model *model)
{
    onnxsize_graph_reader *reader = NULL;
    onnxsize_part graph = {.struct_size = sizeof graph};
    onnxsize_part node = graph;
    onnxsize_part attribute = graph;
    WORKS(onnxsize_graph_open(model, &reader, &error));
    EXPECT(onnxsize_graph_next(reader, NULL, ONNXSIZE_PART_GRAPH, &graph));
    while (onnxsize_graph_find(reader, &graph, ONNXSIZE_PART_NODE, NULL, &node) &&
           onnxsize_graph_find(reader, &node, ONNXSIZE_PART_ATTRIBUTE, "then_branch", &attribute))
        EXPECT(onnxsize_graph_find(reader, &attribute, ONNXSIZE_PART_GRAPH, NULL, &graph));
    EXPECT(onnxsize_graph_find(reader, &node, ONNXSIZE_PART_ATTRIBUTE, "ints", &attribute));
    EXPECT(onnxsize_graph_numbers(reader, &attribute, ONNXSIZE_TYPE_INT64, NULL, 0) == 2);
    WORKS(onnxsize_graph_status(reader, &error));
    onnxsize_graph_free(reader);
}

static int32_t discard(void *user, const char *name, const void *bytes, size_t size)
{
    (void)user, (void)name, (void)bytes, (void)size;
    return 0;
}

static void write_through(onnxsize_writer *writer, const onnxsize_model *model)
{
    onnxsize_placement placement = {.struct_size = sizeof placement};
    onnxsize_payload clamped = view;
    clamped.flags |= ONNXSIZE_PAYLOAD_SATURATE;
    WORKS(onnxsize_writer_add(writer, long_name, ONNXSIZE_TYPE_FLOAT16, &clamped, &placement,
                              &error));
    FAILS(ARGUMENT,
          onnxsize_writer_add(writer, long_name, ONNXSIZE_TYPE_INT8, &view, &placement, &error));
    WORKS(onnxsize_writer_commit(writer, model, NULL, &error));
    onnxsize_writer_free(writer);
}

static void load_and_change(void)
{
    onnxsize_model *model = NULL;
    onnxsize_model *small = NULL;
    onnxsize_writer *writer = NULL;
    save_built("m.onnx", NULL);
    WORKS(onnxsize_model_open_file("m.onnx", NULL, &model, &error));
    read_graph(model);
    buffered = 0;
    WORKS(onnxsize_model_detach(model, "key", 0, to_buffer, NULL, &error));
    WORKS(onnxsize_model_open_memory(buffer, buffered, NULL, &small, &error));
    WORKS(onnxsize_model_attach(small, model, "key", 0, &error));
    WORKS(onnxsize_writer_open(discard, NULL, NULL, NULL, &writer, &error));
    write_through(writer, small);
    WORKS(onnxsize_writer_open_file("m.onnx", NULL, NULL, &writer, &error));
    write_through(writer, small);
    onnxsize_model_free(small);
    onnxsize_model_free(model);
}

static void use_streams(void)
{
    uint64_t size = 0;
    buffered = 0;
    WORKS(onnxsize_stream_write(&view, to_buffer, NULL, NULL, &error));
    WORKS(onnxsize_stream_read(view.type, weights, WEIGHT_BYTES, from_buffer, NULL, NULL, &error));
    buffered = 0;
    WORKS(onnxsize_stream_proto_size(long_name, &view, &size, &error));
    WORKS(onnxsize_stream_write_proto(long_name, &view, to_buffer, NULL, NULL, &error));
    WORKS(onnxsize_stream_read_proto(size, reserve, from_buffer, NULL, NULL, &error));
    buffered--;
    FAILS(TRUNCATED, onnxsize_stream_read_proto(size, reserve, from_buffer, NULL, NULL, &error));
}

static void use_files(void)
{
    onnxsize_plan_options placement;
    onnxsize_write_options writing;
    onnxsize_plan_options_init(&placement, sizeof placement);
    onnxsize_write_options_init(&writing, sizeof writing);
    placement.report = writing.report = on_report;
    save_built("a.onnx", "m.onnx.data");
    save_built("m.onnx", "m.onnx.data");
    weights[0]++;
    save_built("m.onnx", NULL);
    writing.flags = ONNXSIZE_WRITE_PRUNE;
    placement.align = 3 * WEIGHT_BYTES;
    WORKS(onnxsize_save("m.onnx", "m.onnx", &placement, &writing, &error));
    placement.location = "m.onnx.data";
    FAILS(REFUSED, onnxsize_save("m.onnx", "m.onnx", &placement, &writing, &error));
    placement.location = "x/y/w.safetensors";
    WORKS(onnxsize_save("a.onnx", "m.onnx", &placement, &writing, &error));
    WORKS(onnxsize_save("m.onnx", "m.onnx", &placement, &writing, &error));
    placement.location = long_name;
    FAILS(IO, onnxsize_save("m.onnx", "m.onnx", &placement, &writing, &error));
    FAILS(IO, onnxsize_save(long_name, "m.onnx", NULL, NULL, &error));
    FAILS(IO, onnxsize_save("m.onnx", long_name, NULL, NULL, &error));
    FAILS(NOT_FOUND, onnxsize_save("absent", "m.onnx", NULL, NULL, &error));

    const char *share[] = {"a.onnx", NULL};
    onnxsize_model *model = NULL;
    onnxsize_plan *plan = NULL;
    placement.location = NULL;
    placement.flags = ONNXSIZE_PLAN_NO_COPY;
    placement.share = share;
    WORKS(onnxsize_model_open_file("m.onnx", NULL, &model, &error));
    WORKS(onnxsize_model_save(model, "shared.onnx", &placement, &writing, NULL, &error));
    share[0] = long_name;
    FAILS(IO, onnxsize_model_plan(model, "shared.onnx", &placement, &plan, &error));
    WORKS(onnxsize_survey(".", NULL, on_found, NULL, &error));
    writing.flags = ONNXSIZE_WRITE_DIRECT;
    WORKS(onnxsize_model_save(model, "direct.onnx", NULL, &writing, NULL, &error));
    WORKS(onnxsize_model_save(model, "/dev/null", NULL, NULL, NULL, &error));
    onnxsize_model_free(model);
}

static void recover_files(void)
{
    static const char names[] = "m.onnx\0sub/w";
    save_built("m.onnx", "sub/w");
    FILE *file =
        mkdir(".m.onnx.onnxsize-save", S_IRWXU) ? NULL : fopen(".m.onnx.onnxsize-save/names", "wb");
    EXPECT(file && fwrite(names, sizeof names, 1, file) && !fclose(file));
    EXPECT(!rename("m.onnx", ".m.onnx.onnxsize-save/new-0"));
    EXPECT(!rename("sub/w", ".m.onnx.onnxsize-save/new-1"));
    FAILS(INTERRUPTED, onnxsize_save("m.onnx", "n.onnx", NULL, NULL, &error));
    WORKS(onnxsize_recover("m.onnx", NULL, &error));
    WORKS(onnxsize_save("m.onnx", "n.onnx", NULL, NULL, &error));
}

static void (*job)(void);
static uintptr_t job_start;

static void *run_job(void *user)
{
    job_start = (uintptr_t)__builtin_frame_address(0);
    job();
    return user;
}

static void run_on(pthread_attr_t *stack, const char *folder)
{
    pthread_t thread;
    assert_true(!mkdir(folder, S_IRWXU) && !chdir(folder) && !mkdir("out", S_IRWXU));
    assert_int_equal(pthread_create(&thread, stack, run_job, NULL), 0);
    assert_true(!pthread_join(thread, NULL) && !pthread_attr_destroy(stack) && !chdir(".."));
    if (failed_line)
        fail_msg("line %d: %s", failed_line, failure);
}

static void check_stack(void (*checked)(void))
{
    pthread_attr_t stack;
    job = checked;
    failed_line = 0;
    memset(long_name, 'n', LONG_NAME);
    for (size_t i = 0; i < sizeof weights; i++)
        weights[i] = (uint8_t)(i % 251);

    uint8_t *painted = aligned_alloc(1 << 16, PAINTED_STACK);
    assert_non_null(painted);
    memset(painted, PAINT, PAINTED_STACK);
    assert_true(!pthread_attr_init(&stack) &&
                !pthread_attr_setstack(&stack, painted, PAINTED_STACK));
    run_on(&stack, "painted");
    size_t untouched = 0;
    while (!SANITIZED && painted[untouched] == PAINT)
        untouched++;
    const size_t used = SANITIZED ? 0 : job_start - (uintptr_t)(painted + untouched);
    free(painted);
    print_message("%zu bytes of stack\n", used);
    assert_in_range(used, 0, SMALL_STACK - LEFT_FOR_OTHERS);

    /* Some systems have no threads this small, and then give their own default. */
    assert_int_equal(pthread_attr_init(&stack), 0);
    (void)pthread_attr_setstacksize(&stack, SMALL_STACK);
    run_on(&stack, "small");
}

#define STACK_TEST(name, checked)                                                                  \
    static void name(void **state)                                                                 \
    {                                                                                              \
        (void)state;                                                                               \
        check_stack(checked);                                                                      \
    }

STACK_TEST(models_fit_a_small_stack, use_models)
STACK_TEST(loading_fits_a_small_stack, load_and_change)
STACK_TEST(streams_fit_a_small_stack, use_streams)
STACK_TEST(saves_fit_a_small_stack, use_files)
STACK_TEST(a_recovery_fits_a_small_stack, recover_files)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(models_fit_a_small_stack),      SCRATCH_TEST(loading_fits_a_small_stack),
        SCRATCH_TEST(streams_fit_a_small_stack),     SCRATCH_TEST(saves_fit_a_small_stack),
        SCRATCH_TEST(a_recovery_fits_a_small_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
