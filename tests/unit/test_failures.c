/* Fails each allocation in turn, and each callback at each call, through every public function that
 * touches no file. The call that meets the fault must report it. It is then made again, and the job
 * must end with the same results as one that met no fault, and leave nothing behind. */
#include "harness.h"

static fault callbacks;
static const fault *armed; /* that one, or the allocator's */
static bool reported;
static message *results;
static unsigned held; /* payloads acquired and not released */

/* Whether the call met the fault. */
static bool met_fault(onnxsize_status status, const char *file, int line)
{
    if (reported || !fault_struck(armed)) {
        expect_status(ONNXSIZE_OK, status, file, line);
        return false;
    }
    onnxsize_status expected = ONNXSIZE_ERROR_MEMORY;
    if (armed == &callbacks) {
        expected = status == ONNXSIZE_ERROR_CANCELLED ? status : ONNXSIZE_ERROR_CALLBACK;
        _assert_int_equal(armed->calls, armed->at, file, line);
    }
    expect_status(expected, status, file, line);
    _assert_true(rig.error.code == (armed == &callbacks ? FAULT_CODE : 0), "code", file, line);
    reported = true;
    return true;
}

#define STEP(call)                                                                                 \
    while (met_fault(call, __FILE__, __LINE__)) {                                                  \
    }

/* A call that gives a handle must leave none after a failure. */
#define STEP_TO(handle, call)                                                                      \
    while (memset(&(handle), -1, sizeof(void *)), met_fault(call, __FILE__, __LINE__))             \
    assert_null(handle)

static void sweep(void (*job)(void), fault *which)
{
    message expected = {0};
    armed = which;
    for (uint64_t at = 0; at == 0 || at == 1 || reported; at++) {
        rig_tear_down(NULL);
        rig_set_up(NULL);
        rig.files.fault = &callbacks;
        rig.files.by_callback = true;
        callbacks = (fault){0};
        which->at = at;
        reported = false;
        results = wire("");
        job();
        assert_true(reported == fault_struck(which) && (reported || at != 1));
        assert_int_equal(rig.heap.blocks + rig.files.open + held, 0);
        if (!at)
            message_append(&expected, results->data, results->size);
        SAME_BYTES(results, &expected);
    }
    message_free(&expected);
}

static void note(uint64_t number)
{
    message_varint(results, number);
}

/* A sink that starts empty, and whose bytes join the results when the next one is asked for. */
static capture sink;

static capture *fresh_sink(void)
{
    message_free(&sink.bytes);
    sink = (capture){.fault = &callbacks};
    return &sink;
}

static void note_sink(void)
{
    message_append(results, sink.bytes.data, sink.bytes.size);
    fresh_sink();
}

static int32_t report(void *user, int32_t severity, const char *text)
{
    (void)user, (void)severity, (void)text;
    return fault_next(&callbacks);
}

static int32_t progress(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)done, (void)total;
    return fault_next(&callbacks);
}

static int32_t place(void *user, const onnxsize_tensor *tensor, int32_t *placement)
{
    (void)user, (void)tensor;
    *placement = -1;
    return fault_next(&callbacks);
}

static int32_t locate(void *user, const onnxsize_tensor *tensor, uint64_t shard,
                      const char **location)
{
    (void)user, (void)shard;
    if (tensor->index == 1)
        *location = "second";
    return fault_next(&callbacks);
}

static int32_t log_tensor(void *user, const onnxsize_tensor *tensor,
                          const onnxsize_placement *placement)
{
    (void)user, (void)tensor, (void)placement;
    return fault_next(&callbacks);
}

static int32_t refer(void *user, const onnxsize_tensor *tensor, const char **location,
                     uint64_t *offset)
{
    (void)user;
    *location = tensor->index % 3 ? NULL : "elsewhere";
    *offset = tensor->index;
    return fault_next(&callbacks);
}

static int32_t difference(void *user, int32_t kind, const onnxsize_tensor *a,
                          const onnxsize_tensor *b)
{
    (void)user, (void)kind, (void)a, (void)b;
    return fault_next(&callbacks);
}

static int32_t acquire(void *user, onnxsize_payload *payload)
{
    const int32_t code = fault_next(&callbacks);
    (void)user;
    payload->read = feed_read;
    held += !code;
    return code;
}

static void release(void *user)
{
    (void)user;
    assert_true(held--);
}

enum { SIZE = 200, PAYLOAD_FORMS = 4 };

/* Ten by ten values of two bytes: as a view, a callback, a range of a source, or on demand. */
static onnxsize_payload payload_in_form(unsigned form)
{
    static const int64_t dims[] = {10, 10};
    static const int64_t strides[] = {2, 20};
    static feed values;
    static onnxsize_source source;
    if (!form)
        values = (feed){.bytes = wire("*%d/1", SIZE), .fault = &callbacks, .most = SIZE - 1};
    source = feed_source(&values);
    return (onnxsize_payload){.struct_size = sizeof(onnxsize_payload),
                              .flags = form % 2 ? ONNXSIZE_PAYLOAD_BIG_ENDIAN : 0,
                              .type = ONNXSIZE_TYPE_UINT16,
                              .rank = 2,
                              .dims = dims,
                              .strides = form == 0 ? strides : NULL,
                              .data = form == 0 ? values.bytes->data : NULL,
                              .read = form == 1 ? feed_read : NULL,
                              .source = form == 2 ? &source : NULL,
                              .acquire = form == 3 ? acquire : NULL,
                              .release = form == 3 ? release : NULL,
                              .user = &values};
}

static const char model_text[] =
    "ir_version:3 doc_string{ *600 } opset_import{ version:18 } graph{"
    "  node{ input's' output't' op_type'Identity' }"
    "  node{ name'if' op_type'If' attribute{ name'then' g{"
    "    node{ input'x' input't' op_type'Reshape' attribute{ name'note' s{ *600 } } }"
    "    node{ output'c' op_type'Constant' attribute{ name'value'"
    "      t{ dims:200 data_type:2 raw_data{ *200/1 } } } } } } }"
    "  node{ input's' op_type'F' domain'l' attribute{ name'p' t{ dims:50 data_type:1 4{ *200 } } } "
    "}"
    "  initializer{ dims:2 data_type:7 name's' int64_data{ 1 -1 } }"
    "  initializer{ dims:3 dims:3 data_type:7 name'typed' int64_data{ 1 2 3 4 5 6 7 8 -9 } }"
    "  initializer{ dims:200 data_type:2 name'file' external_data{ key'location' value'./old' }"
    "    external_data{ key'checksum' value'0' } data_location:1 }"
    "  initializer{ dims:10 dims:10 data_type:4 name'w' }"
    "  input{ name'typed' } input{ name'x' type{ tensor_type{ elem_type:4 } } } "
    "  input{ name'y' type{ tensor_type{ elem_type:4 shape{ dim{} dim{} } } } } }"
    "functions{ name'F' domain'l' input'i' node{ input'i' op_type'ConstantOfShape' }"
    "  attribute_proto{ name'd' t{ dims:200 data_type:2 raw_data{ *200/2 } } } }";

static void read_all(onnxsize_reader *reader)
{
    uint8_t buffer[3 * SIZE];
    size_t size = sizeof buffer;
    for (uint64_t at = 0; size == sizeof buffer; at += size) {
        STEP((size = sizeof buffer, onnxsize_reader_read(reader, at, buffer, &size, &rig.error)));
        message_append(results, buffer, size);
    }
    onnxsize_reader_free(reader);
}

/* Returns the model's size. */
static uint64_t inspect(onnxsize_model *model)
{
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    onnxsize_tensor tensor = {.struct_size = sizeof tensor};
    onnxsize_bulk bulk = {.struct_size = sizeof bulk};
    onnxsize_file file = {.struct_size = sizeof file};
    uint64_t number = 0;
    STEP(onnxsize_model_measure(model, ONNXSIZE_LIMIT, &sizes, &rig.error));
    message_append(results, &sizes, sizeof sizes);
    STEP(onnxsize_model_find(model, "c", &number, &rig.error));
    note(number);
    /* To a check, a data file that fails is a problem to report and no reason to stop. */
    rig.files.fault = NULL;
    STEP(onnxsize_model_check(model, SIZE, report, NULL, &number, &rig.error));
    rig.files.fault = &callbacks;
    note(number);
    STEP(onnxsize_model_bulk(model, 0, &bulk, &rig.error));
    STEP(onnxsize_model_file(model, 0, &file, &rig.error));
    STEP(onnxsize_model_file_usage(model, &number, NULL, &rig.error));
    note(number);
    for (uint64_t i = 0; i < onnxsize_model_tensor_count(model); i++) {
        onnxsize_reader *reader = NULL;
        STEP(onnxsize_model_tensor(model, i, &tensor, &rig.error));
        wire_append(results, "'%s/%s'", tensor.path, tensor.name);
        STEP_TO(reader, onnxsize_reader_open_tensor(model, i, &reader, &rig.error));
        read_all(reader);
        onnxsize_range range = {.struct_size = sizeof range};
        STEP_TO(reader, onnxsize_reader_open_range(model, i, &range, &reader, &rig.error));
        note(range.offset);
        read_all(reader);
    }
    return sizes.model_bytes;
}

static void plan_and_write(const onnxsize_model *model)
{
    onnxsize_plan *plan = NULL;
    rig.write.progress = progress;
    STEP_TO(plan, onnxsize_plan_create(model, &rig.plan, &plan, &rig.error));
    STEP(onnxsize_plan_verify(plan, &rig.error));
    for (uint64_t i = 0; i < onnxsize_plan_output_count(plan); i++) {
        onnxsize_reader *reader = NULL;
        STEP(onnxsize_plan_write(plan, i, capture_write, fresh_sink(), &rig.write, &rig.error));
        note_sink();
        STEP(onnxsize_plan_write_range(plan, i, 1, output_at(plan, i).bytes - 2, capture_write,
                                       fresh_sink(), &rig.write, &rig.error));
        note_sink();
        STEP_TO(reader, onnxsize_reader_open_output(plan, i, &reader, &rig.error));
        read_all(reader);
    }
    onnxsize_plan_free(plan);
}

/* Lends a model's tensors to another, and compares the two. */
static void lend_and_compare(const onnxsize_model *model)
{
    const message *bytes = wire("graph{ initializer{ dims:200 data_type:2 name'file' }"
                                "  initializer{ dims:3 dims:3 data_type:7 name'renamed' }"
                                "  initializer{ dims:20000 data_type:1 name'runs'"
                                "    float_data{ *40000 } float_data{ *40000/1 } } }");
    onnxsize_model *other = NULL;
    onnxsize_diff diff = {.struct_size = sizeof diff};
    STEP_TO(other,
            onnxsize_model_open_memory(bytes->data, bytes->size, &rig.open, &other, &rig.error));
    STEP(onnxsize_model_bind_from(other, 0, model, 4, &rig.error));
    STEP(onnxsize_model_bind_from(other, 1, model, 3, &rig.error));
    STEP(onnxsize_model_diff(model, other, difference, progress, NULL, &diff, &rig.error));
    message_append(results, &diff, sizeof diff);
    onnxsize_plan *plan = NULL;
    STEP_TO(plan, onnxsize_plan_create(other, NULL, &plan, &rig.error));
    STEP(onnxsize_plan_write(plan, 0, capture_write, fresh_sink(), NULL, &rig.error));
    note_sink();
    onnxsize_plan_free(plan);
    onnxsize_model_free(other);
}

static void model_job(void)
{
    feed from = {.bytes = wire(model_text), .fault = &callbacks};
    const onnxsize_source source = feed_source(&from);
    onnxsize_model *model = NULL;
    add_file("old", wire("*200/1"));
    rig.open.read_size = SIZE;
    STEP_TO(model, onnxsize_model_open_memory(from.bytes->data, from.bytes->size, &rig.open, &model,
                                              &rig.error));
    onnxsize_model_free(model);
    STEP_TO(model, onnxsize_model_open(&source, &rig.open, &model, &rig.error));
    onnxsize_payload payload = payload_in_form(0);
    STEP(onnxsize_model_bind_at(model, 5, &payload, &rig.error));
    payload = payload_in_form(1);
    STEP(onnxsize_model_bind(model, "x", &payload, &rig.error));
    payload = payload_in_form(2);
    STEP(onnxsize_model_add(model, "y", &payload, &rig.error));
    payload = payload_in_form(3);
    STEP(onnxsize_model_add(model, "z", &payload, &rig.error));
    payload.flags |= ONNXSIZE_PAYLOAD_COPY;
    STEP(onnxsize_model_bind(model, "w", &payload, &rig.error));
    payload = payload_in_form(0);
    STEP(onnxsize_model_bind(model, "w", &payload, &rig.error));
    const uint64_t size = inspect(model);

    rig.plan.report = report;
    rig.plan.progress = progress;
    rig.plan.log = log_tensor;
    rig.plan.external = ONNXSIZE_EXTERNAL_NEVER;
    plan_and_write(model);
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    rig.plan.flags = ONNXSIZE_PLAN_FILE_PER_TENSOR | ONNXSIZE_PLAN_KEEP_REFS;
    rig.plan.limit = size - SIZE;
    plan_and_write(model);
    rig.plan.flags = ONNXSIZE_PLAN_DEDUP | ONNXSIZE_PLAN_LAST_RESORT;
    rig.plan.threshold = 0;
    rig.plan.shard_size = 3 * (uint64_t)SIZE;
    rig.plan.place = place;
    rig.plan.locate = locate;
    plan_and_write(model);
    rig.plan.locate = NULL;
    rig.plan.refer = refer;
    rig.plan.location = "w.safetensors";
    rig.plan.limit = ONNXSIZE_LIMIT;
    plan_and_write(model);
    lend_and_compare(model);
    onnxsize_model_free(model);
}

static uint8_t room[SIZE];

static int32_t reserve(void *user, const onnxsize_tensor *tensor, void **data)
{
    (void)user;
    assert_true(tensor->bytes <= sizeof room);
    *data = memset(room, 0, sizeof room);
    return fault_next(&callbacks);
}

static void stream_job(void)
{
    static const char *const protos[] = {
        "@Tensor dims:100 data_type:4 name'raw' raw_data{ *200 } 90{ *9 }",
        "@Tensor dims{ 2 2 } data_type:7 int64_data{ 1 -2 300 } int64_data:4 name'typed'"};
    rig.write.progress = progress;
    rig.write.chunk_size = SIZE / 3;
    for (unsigned form = 0; form < PAYLOAD_FORMS; form++) {
        const onnxsize_payload payload = payload_in_form(form);
        uint64_t size = 0;
        STEP(onnxsize_stream_write(&payload, capture_write, fresh_sink(), &rig.write, &rig.error));
        note_sink();
        STEP(onnxsize_stream_proto_size("w", &payload, &size, &rig.error));
        STEP(onnxsize_stream_write_proto("w", &payload, capture_write, fresh_sink(), &rig.write,
                                         &rig.error));
        note_sink();
    }
    feed from = {.bytes = wire("*%d", SIZE), .fault = &callbacks};
    STEP(onnxsize_stream_read(ONNXSIZE_TYPE_FLOAT, room, SIZE, feed_read, &from, &rig.write,
                              &rig.error));
    message_append(results, room, sizeof room);
    for (size_t i = 0; i < 2 * COUNT(protos); i++) {
        from.bytes = wire(protos[i / 2]);
        STEP(onnxsize_stream_read_proto(i % 2 ? ONNXSIZE_NONE : from.bytes->size, reserve,
                                        feed_read, &from, &rig.write, &rig.error));
        message_append(results, room, sizeof room);
    }
}

TEST(each_allocation_of_a_models_job_can_fail)
{
    sweep(model_job, &rig.heap.fault);
}

TEST(each_callback_of_a_models_job_can_fail)
{
    sweep(model_job, &callbacks);
}

TEST(each_allocation_of_a_stream_can_fail)
{
    sweep(stream_job, &rig.heap.fault);
}

TEST(each_callback_of_a_stream_can_fail)
{
    sweep(stream_job, &callbacks);
}

static void build_parts(onnxsize_builder *builder, const onnxsize_payload *payload)
{
    static const char *const names[] = {"x", "y"};
    static const int64_t one[] = {1};
    onnxsize_builder_text(builder, ONNXSIZE_TEXT_PRODUCER_NAME, "test");
    onnxsize_builder_model_version(builder, 2);
    onnxsize_builder_opset(builder, "", 18);
    onnxsize_builder_metadata(builder, "key", "value");
    onnxsize_builder_begin_function(builder, "local", "F");
    onnxsize_builder_value(builder, ONNXSIZE_VALUE_INPUT, "i", NULL);
    onnxsize_builder_end(builder);
    onnxsize_builder_begin_graph(builder, "g");
    onnxsize_builder_value(builder, ONNXSIZE_VALUE_INPUT, "x", "seq(map(int64,float[N,3]))");
    onnxsize_builder_tensor(builder, "w", payload);
    onnxsize_payload copied = *payload;
    copied.flags |= ONNXSIZE_PAYLOAD_COPY;
    onnxsize_builder_tensor(builder, "copied", &copied);
    onnxsize_builder_begin_strings(builder, "words", one, 1);
    onnxsize_builder_string(builder, room, sizeof room);
    onnxsize_builder_end(builder);
    onnxsize_builder_begin_sparse(builder, one, 1);
    onnxsize_builder_tensor(builder, "values", payload);
    onnxsize_builder_tensor(builder, NULL,
                            &(onnxsize_payload){.struct_size = sizeof *payload,
                                                .type = ONNXSIZE_TYPE_INT64,
                                                .rank = 1,
                                                .dims = one,
                                                .data = one});
    onnxsize_builder_end(builder);
    onnxsize_builder_begin_node(builder, "Op", names, 1, names + 1, 1);
    onnxsize_builder_begin_attribute(builder, "ints", ONNXSIZE_ATTRIBUTE_INTS);
    onnxsize_builder_ints(builder, one, 1);
    onnxsize_builder_end(builder);
    onnxsize_builder_begin_attribute(builder, "float", ONNXSIZE_ATTRIBUTE_FLOAT);
    onnxsize_builder_floats(builder, &(float){1}, 1);
    onnxsize_builder_end(builder);
    onnxsize_builder_begin_attribute(builder, "body", ONNXSIZE_ATTRIBUTE_GRAPH);
    onnxsize_builder_begin_graph(builder, "inner");
    onnxsize_builder_tensor(builder, "v", payload);
    for (int open_parts = 4; open_parts; open_parts--)
        onnxsize_builder_end(builder);
}

/* Errors stick, so the whole of the building is one step. */
static onnxsize_status build(const onnxsize_payload *payload, onnxsize_model **model)
{
    onnxsize_builder *builder = NULL;
    onnxsize_status status = onnxsize_builder_create(10, &rig.allocator, &builder, &rig.error);
    assert_true(!status == (builder != NULL));
    *model = NULL;
    build_parts(builder, payload);
    if (builder)
        status = onnxsize_builder_finish(builder, model, &rig.error);
    onnxsize_builder_free(builder);
    return status;
}

static void builder_job(void)
{
    const onnxsize_payload payload = payload_in_form(0);
    onnxsize_model *model = NULL;
    STEP_TO(model, build(&payload, &model));
    plan_and_write(model);
    onnxsize_model_free(model);
}

TEST(each_allocation_of_a_builder_can_fail)
{
    sweep(builder_job, &rig.heap.fault);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(each_allocation_of_a_models_job_can_fail), RUN(each_callback_of_a_models_job_can_fail),
        RUN(each_allocation_of_a_stream_can_fail),     RUN(each_callback_of_a_stream_can_fail),
        RUN(each_allocation_of_a_builder_can_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
