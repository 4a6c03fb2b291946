/* Work and memory grow no faster than the input. These count bytes, reads and calls, not time. */
#include "harness.h"

enum { COPIED = 4096, REBINDS = 200 };

static void bind_copy(onnxsize_model *model, const message *bytes)
{
    onnxsize_payload payload = payload_of(bytes);
    payload.flags = ONNXSIZE_PAYLOAD_COPY;
    OK(onnxsize_model_bind_at(model, 0, &payload, &rig.error));
}

TEST(rebinding_frees_the_copy_that_nothing_holds)
{
    onnxsize_model *model = opened(wire("graph{ initializer{ dims:%d data_type:2 } }", COPIED));
    const message *bytes = wire("*%d/1", COPIED);
    bind_copy(model, bytes);
    const size_t held = rig.heap.bytes;
    for (int i = 0; i < REBINDS; i++) {
        onnxsize_plan *plan = NULL;
        OK(onnxsize_plan_create(model, NULL, &plan, &rig.error));
        bind_copy(model, bytes);
        onnxsize_plan_free(plan);
        assert_int_equal(rig.heap.bytes, held);
    }
}

TEST(a_plan_and_a_reader_keep_the_copy_that_they_were_made_with)
{
    onnxsize_model *model = opened(wire("graph{ initializer{ dims:%d data_type:2 } }", COPIED));
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    bind_copy(model, wire("*%d/1", COPIED));
    const onnxsize_plan *plan = planned(model);
    bind_copy(model, wire("*%d/2", COPIED));
    onnxsize_reader *reader = tensor_reader(model, 0);
    bind_copy(model, wire("*%d/3", COPIED));
    SAME_BYTES(written(plan, 1), wire("*%d/1", COPIED));
    SAME_BYTES(pulled(reader, 0, COPIED), wire("*%d/2", COPIED));
    SAME_BYTES(tensor_bytes(model, 0), wire("*%d/3", COPIED));
}

enum { VALUES = 1 << 20, RANGE = 50001 };
enum { PACKED_VARINTS, LONE_VARINTS, LONE_FLOATS, FORMS };

/* A model with one tensor of typed values, and in `raw` their raw bytes. */
static message *typed_model(int form, message *raw)
{
    message *values = wire("");
    for (uint32_t i = 0; i < VALUES; i++) {
        const uint32_t value = i * 7 % 60000;
        const uint8_t bytes[] = {(uint8_t)value, (uint8_t)(value >> 8), 0, 0};
        if (form != PACKED_VARINTS)
            message_varint(values, form == LONE_FLOATS ? 4 << 3 | 5 : 5 << 3);
        if (form == LONE_FLOATS)
            message_append(values, bytes, sizeof bytes);
        else
            message_varint(values, value);
        message_append(raw, bytes, form == LONE_FLOATS ? 4 : 2);
    }
    message *head = wire("@Tensor dims:%d data_type:%d", VALUES, form == LONE_FLOATS ? 1 : 4);
    if (form == PACKED_VARINTS)
        wire_append(head, "<2a> %zu", values->size);
    message *initializer = wire("<2a> %zu", head->size + values->size);
    message *model = wire("<3a> %zu", initializer->size + head->size + values->size);
    const message *const parts[] = {initializer, head, values};
    for (size_t i = 0; i < COUNT(parts); i++)
        message_append(model, parts[i]->data, parts[i]->size);
    return model;
}

/* As ranges do, and as the threads of a save do, each starts afresh in the middle of the values. */
TEST(ranges_of_typed_values_read_the_source_a_few_times_at_most)
{
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    for (int form = 0; form < FORMS; form++) {
        message *raw = wire("");
        feed from = {.bytes = typed_model(form, raw)};
        const onnxsize_plan *plan = planned(opened_feed(&from));
        capture *out = new_capture();
        from.total = 0;
        for (uint64_t at = 0; at < raw->size; at += RANGE)
            OK(onnxsize_plan_write_range(plan, 1, at,
                                         raw->size - at < RANGE ? raw->size - at : RANGE,
                                         capture_write, out, NULL, &rig.error));
        SAME_BYTES(&out->bytes, raw);
        /* From the start each time, this would be 20 to 40 times its size. */
        assert_in_range(from.total, 1, 8 * from.bytes->size);
    }
}

enum { TENSORS = 240 };

TEST(files_whose_tensors_alternate_are_opened_once_for_each_pass)
{
    message *bytes = wire("");
    for (int i = 0; i < MOST_FILES; i++) {
        char name[2] = {(char)('a' + i)};
        add_file(name, wire("*%d", 8 * TENSORS / MOST_FILES));
    }
    for (int i = 0; i < TENSORS; i++)
        wire_append(bytes,
                    "graph{ initializer{ dims:8 data_type:2 data_location:1"
                    "  external_data{ key'location' value'%c' }"
                    "  external_data{ key'offset' value'%d' } } }",
                    'a' + i % MOST_FILES, i / MOST_FILES * 8);
    rig.plan.external = ONNXSIZE_EXTERNAL_NEVER;
    written(planned(opened(bytes)), 0);
    /* The whole plan is verified, then the output, and then it is written. */
    assert_in_range(rig.files.asked, MOST_FILES, 3 * MOST_FILES);
}

enum { ALIKE = 200, ALIKE_BYTES = 8192 };

/* Their samples are equal, so only whole contents tell these apart. */
TEST(dedup_reads_tensors_that_look_alike_a_few_times_at_most)
{
    message *bytes = wire("");
    for (int i = 0; i < 2 * ALIKE; i++)
        wire_append(bytes,
                    "graph{ initializer{ dims:%d data_type:2 raw_data{ *1000 *8/%d *%d } } }",
                    ALIKE_BYTES, i % ALIKE, ALIKE_BYTES - 1008);
    feed from = {.bytes = bytes};
    rig.open.read_size = ALIKE_BYTES;
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    rig.plan.flags = ONNXSIZE_PLAN_DEDUP;
    const onnxsize_model *model = opened_feed(&from);
    from.total = 0;
    const onnxsize_plan *plan = planned(model);
    assert_int_equal(output_at(plan, 1).bytes, ALIKE * ALIKE_BYTES);
    assert_in_range(from.total, 1, 8 * bytes->size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(rebinding_frees_the_copy_that_nothing_holds),
        RUN(a_plan_and_a_reader_keep_the_copy_that_they_were_made_with),
        RUN(ranges_of_typed_values_read_the_source_a_few_times_at_most),
        RUN(files_whose_tensors_alternate_are_opened_once_for_each_pass),
        RUN(dedup_reads_tensors_that_look_alike_a_few_times_at_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
