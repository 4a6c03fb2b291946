/* Fails each allocation in turn, and each callback at each call, in a job that adds tensors of
 * every form to a writer and commits a model. The call that meets the fault must report it. If the
 * writer is still open the call is made again, and the files must be those of a job with no fault.
 */
#include "harness.h"

enum { SIDE = 24, ELEMENTS = SIDE * SIDE, BYTES = 2 * ELEMENTS, ADDED = 4 };

static fault callbacks;
static message *files; /* every byte that the sink has taken, in order */
static bool sink_failed;

static int32_t take(void *user, const char *name, const void *bytes, size_t size)
{
    (void)user;
    assert_false(sink_failed);
    assert_true(*name && size);
    sink_failed = fault_next(&callbacks);
    if (!sink_failed)
        message_append(files, bytes, size);
    return sink_failed ? FAULT_CODE : 0;
}

static onnxsize_writer *writer;
static onnxsize_model *model;
static onnxsize_payload payloads[ADDED];
static onnxsize_placement places[ADDED];

static onnxsize_status open_model(void)
{
    static const char *const heads[ADDED] = {
        "dims:2 data_type:7 name'0'", "dims:576 data_type:10 name'1'",
        "dims:576 data_type:1 name'2'", "dims:0 data_type:1 name'3'"};
    message *tensors = wire("");
    for (size_t i = 0; i < ADDED; i++)
        wire_append(tensors,
                    "graph{ initializer{ %s external_data{ key'location' value'%s' }"
                    "  external_data{ key'offset' value'%" PRIu64 "' } data_location:1 } }",
                    heads[i], places[i].location, places[i].offset);
    wire_append(tensors,
                "graph{ initializer{ dims:1500 data_type:2 name'own' raw_data{ *1500 } } }");
    return onnxsize_model_open_memory(tensors->data, tensors->size, &rig.open, &model, &rig.error);
}

static onnxsize_status take_step(int step)
{
    static const int32_t types[ADDED] = {0, 0, ONNXSIZE_TYPE_FLOAT, 0};
    if (step == 0)
        return onnxsize_writer_open(take, NULL, &rig.plan, &rig.write, &writer, &rig.error);
    if (step <= ADDED) {
        const char name[] = {(char)('0' + step - 1), 0};
        places[step - 1].struct_size = sizeof *places;
        return onnxsize_writer_add(writer, name, types[step - 1], &payloads[step - 1],
                                   &places[step - 1], &rig.error);
    }
    if (step == ADDED + 1)
        return open_model();
    onnxsize_plan *plan = NULL;
    const onnxsize_status status = onnxsize_writer_commit(writer, model, &plan, &rig.error);
    assert_true(!plan == !!status);
    if (plan) {
        assert_int_equal(onnxsize_plan_output_count(plan), 4);
        assert_int_equal(placement_at(plan, 0).placement, ONNXSIZE_PLACEMENT_INLINE);
    }
    onnxsize_plan_free(plan);
    return status;
}

/* Returns whether it committed. */
static bool run_job(const fault *armed, onnxsize_status expected)
{
    static const int64_t dims[] = {SIDE, SIDE, 2, 0};
    static const int64_t transposed[] = {4, 4 * SIDE};
    feed from = {.bytes = wire("*%d", 2 * BYTES), .fault = &callbacks};
    const onnxsize_source source = feed_source(&from);
    const uint32_t size = sizeof *payloads;
    payloads[0] = (onnxsize_payload){size, .type = ONNXSIZE_TYPE_INT64, .rank = 1, .dims = dims + 2,
                                     .data = from.bytes->data};
    payloads[1] = (onnxsize_payload){size, .size = BYTES, .read = feed_read, .user = &from};
    payloads[2] =
        (onnxsize_payload){size,         .type = ONNXSIZE_TYPE_BFLOAT16, .rank = 2,
                           .dims = dims, .strides = transposed,          .source = &source};
    payloads[3] =
        (onnxsize_payload){size, .type = ONNXSIZE_TYPE_FLOAT, .rank = 1, .dims = dims + 3};
    rig.plan.shard_size = 2400;
    rig.plan.location = "w.bin";
    files = wire("");
    sink_failed = false;
    model = NULL;
    bool open = true;
    bool reported = false;
    for (int step = 0; open && step <= ADDED + 2; step++) {
        const onnxsize_status status = take_step(step);
        if (reported || !fault_struck(armed)) {
            OK(status);
            continue;
        }
        assert_int_equal(status, expected);
        reported = true;
        open = take_step(step) == ONNXSIZE_OK;
        if (!open)
            SAYS("failed while it was writing");
    }
    onnxsize_writer_free(writer);
    onnxsize_model_free(model);
    assert_int_equal(rig.heap.blocks, 0);
    return open;
}

static void sweep(fault *armed, onnxsize_status expected)
{
    message whole = {0};
    uint64_t recovered = 0;
    for (uint64_t at = 0; at < 2 || fault_struck(armed); at++) {
        rig_tear_down(NULL);
        rig_set_up(NULL);
        callbacks = (fault){0};
        armed->at = at;
        if (!run_job(armed, expected))
            continue;
        if (!at)
            message_append(&whole, files->data, files->size);
        SAME_BYTES(files, &whole);
        recovered += fault_struck(armed);
    }
    assert_true(recovered > 10 || armed == &callbacks);
    message_free(&whole);
}

TEST(each_allocation_may_fail)
{
    sweep(&rig.heap.fault, ONNXSIZE_ERROR_MEMORY);
}

TEST(each_callback_may_fail)
{
    sweep(&callbacks, ONNXSIZE_ERROR_CALLBACK);
}

TEST(a_missing_argument_is_refused)
{
    onnxsize_placement place = {.struct_size = sizeof place};
    const onnxsize_payload payload = payload_of(wire("*8"));
    FAILS(ARGUMENT, onnxsize_writer_open(NULL, NULL, NULL, NULL, &writer, &rig.error));
    assert_null(writer);
    OK(onnxsize_writer_open(take, NULL, NULL, NULL, &writer, &rig.error));
    FAILS(ARGUMENT, onnxsize_writer_add(NULL, "w", 0, &payload, &place, &rig.error));
    FAILS(ARGUMENT, onnxsize_writer_add(writer, "w", 0, NULL, &place, &rig.error));
    FAILS(ARGUMENT, onnxsize_writer_add(writer, "w", 0, &payload, NULL, &rig.error));
    FAILS(ARGUMENT, onnxsize_writer_commit(writer, NULL, NULL, &rig.error));
    assert_int_equal(onnxsize_writer_add(writer, NULL, 0, &payload, &place, NULL), ONNXSIZE_OK);
    assert_string_equal(place.location, "model.onnx.data");
    onnxsize_writer_free(writer);
    onnxsize_writer_free(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {RUN(each_allocation_may_fail), RUN(each_callback_may_fail),
                                       RUN(a_missing_argument_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
