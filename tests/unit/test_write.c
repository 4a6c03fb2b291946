/* Writing: the exact bytes, by push, by range and by pull, at small sizes and past 4 GiB. */
#include <stdio.h>

#include "harness.h"

#define REFERENCE                                                                                  \
    "external_data{ key'location' value'model.onnx.data' } external_data{ key'offset' value'%u' }" \
    "external_data{ key'length' value'%u' } data_location:1"

static void move_everything(void)
{
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    rig.plan.threshold = 0;
}

TEST(lengths_are_rewritten_on_both_sides_of_each_varint_boundary)
{
    enum { NEAR = 48 }; /* more than the tags and names between the graph and the data */
    static const unsigned boundaries[] = {1 << 7, 1 << 14};
    const char *format = "graph{ node{ op_type'If' attribute{ name'g' g{"
                         "  initializer{ dims:%u data_type:2 name'w' %s } } } } 90:1 } 91:2";
    for (size_t i = 0; i < COUNT(boundaries); i++) {
        for (unsigned size = boundaries[i] - NEAR; size <= boundaries[i] + 1; size++) {
            message *data = wire("'raw_data{ *%u }'", size);
            message *reference = wire("");
            char text[256];
            message_append(reference, text,
                           (size_t)snprintf(text, sizeof text, REFERENCE, 0U, size));
            const message *inside = wire(format, size, as_text(data));
            const message *outside = wire(format, size, as_text(reference));
            move_everything();
            const onnxsize_plan *plan = planned(opened(inside));
            SAME_BYTES(written(plan, 0), outside);
            folder_free(&rig.files);
            add_file("model.onnx.data", written(plan, 1));
            rig.plan.external = ONNXSIZE_EXTERNAL_NEVER;
            SAME_BYTES(written(planned(opened(outside)), 0), inside);
        }
    }
}

TEST(typed_values_become_raw_bytes)
{
    static const char *const cases[][2] = {
        {"dims:2 data_type:1 float_data{ <1 2 3 4> } float_data!5 <5 6 7 8>", "<1 2 3 4 5 6 7 8>"},
        {"dims:1 data_type:14 float_data{ *8 }", "*8"},
        {"dims:1 data_type:15 double_data{ *16 }", "*16"},
        {"dims:3 data_type:3 int32_data{ -1 127 } name'w' int32_data:-128", "<ff 7f 80>"},
        {"dims:2 data_type:10 int32_data{ 15360 65535 }", "<00 3c ff ff>"},
        {"dims:1 data_type:6 int32_data{ -2 }", "<fe ff ff ff>"},
        {"dims:2 data_type:9 int32_data{ 1 <80 80 00> }", "<1 0>"},
        {"dims:1 data_type:7 int64_data:-256", "<00 ff ff ff ff ff ff ff>"},
        {"dims:1 data_type:12 uint64_data{ 4294967294 }", "<fe ff ff ff>"},
        {"dims:1 data_type:13 uint64_data{ 4294967296 }", "<0 0 0 0 1 0 0 0>"},
        {"dims:3 data_type:22 int32_data{ -95 7 }", "<a1 07>"},
        {"dims:5 data_type:25 int32_data{ 228 1 }", "<e4 01>"},
        {"dims:5 data_type:27 int32_data{ 1 2 63 } int32_data{ 0 1 }", "<81 f0 03 01>"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const onnxsize_model *model = opened(wire("graph{ initializer{ %s } }", cases[i][0]));
        const message *raw = wire(cases[i][1]);
        SAME_BYTES(tensor_bytes(model, 0), raw);
        onnxsize_reader *reader = tensor_reader(model, 0);
        for (size_t at = raw->size; at--;)
            assert_int_equal(pulled(reader, at, 1)->data[0], raw->data[at]);
    }
}

/* Every kind of extent and payload: raw, typed, from a file, a pointer, a view and a callback. */
static onnxsize_model *mixed_model(void)
{
    static feed source;
    static feed values;
    static const int64_t dims[] = {5, 15};
    add_file("old", wire("*9/9 *70/3"));
    source = (feed){.bytes = wire("ir_version:8 graph{"
                                  "initializer{ dims:70 data_type:2 name'raw' raw_data{ *70/1 } }"
                                  "initializer{ dims:3 dims:3 data_type:7 name'typed'"
                                  "  int64_data{ 1 -1 300 4 5 6 } int64_data{ 7 8 9 } }"
                                  "initializer{ dims:70 data_type:2 name'file' data_location:1"
                                  "  external_data{ key'location' value'old' }"
                                  "  external_data{ key'offset' value'9' } }"
                                  "initializer{ dims:70 data_type:2 name'pointer' }"
                                  "initializer{ dims:70 data_type:2 name'callback' } }")};
    values = (feed){.bytes = wire("*70/5"), .most = 11};
    onnxsize_model *model = opened_feed(&source);
    const onnxsize_payload pointer = payload_of(wire("*70/4"));
    const onnxsize_payload callback = {
        .struct_size = sizeof callback, .size = 70, .read = feed_read, .user = &values};
    const onnxsize_payload view = {.struct_size = sizeof view,
                                   .type = ONNXSIZE_TYPE_UINT8,
                                   .rank = 2,
                                   .dims = dims,
                                   .strides = (const int64_t[]){1, 5},
                                   .data = wire("*75/6")->data};
    OK(onnxsize_model_bind(model, "pointer", &pointer, &rig.error));
    OK(onnxsize_model_bind(model, "callback", &callback, &rig.error));
    OK(onnxsize_model_add(model, "view", &view, &rig.error));
    return model;
}

static void expect_agreement(const onnxsize_plan *plan, uint64_t output)
{
    rig.write.chunk_size = UINT64_MAX;
    const message *whole = written(plan, output);
    onnxsize_reader *reader = output_reader(plan, output);
    for (size_t chunk = 1; chunk <= whole->size + 1; chunk++) {
        rig.write.chunk_size = chunk;
        SAME_BYTES(written(plan, output), whole);
        capture *ranges = new_capture();
        message *pulls = wire("*%u/99", (unsigned)(whole->size + chunk));
        for (size_t at = 0; at < whole->size; at += chunk) {
            const size_t expected = whole->size - at < chunk ? whole->size - at : chunk;
            size_t size = chunk;
            OK(onnxsize_plan_write_range(plan, output, at, expected, capture_write, ranges, NULL,
                                         &rig.error));
            OK(onnxsize_reader_read(reader, at, pulls->data + at, &size, &rig.error));
            assert_int_equal(size, expected);
        }
        SAME_BYTES(&ranges->bytes, whole);
        assert_memory_equal(pulls->data, whole->data, whole->size);
    }
    for (size_t at = whole->size; at--;)
        assert_int_equal(pulled(reader, at, 1)->data[0], whole->data[at]);
    assert_int_equal(pulled(reader, whole->size, 1)->size, 0);
}

TEST(push_ranges_and_pull_agree_for_every_chunk_size)
{
    const onnxsize_model *model = mixed_model();
    rig.plan.external = ONNXSIZE_EXTERNAL_NEVER;
    expect_agreement(planned(model), 0);
    move_everything();
    const onnxsize_plan *plan = planned(model);
    expect_agreement(plan, 0);
    expect_agreement(plan, 1);
    const message *data = written(plan, 1);
    static const unsigned patterned[] = {0, 2, 3, 4};
    for (size_t i = 0; i < COUNT(patterned); i++)
        assert_memory_equal(data->data + placement_at(plan, patterned[i]).offset,
                            wire("*70/%u", patterned[i] + 1)->data, 70);
}

TEST(a_failing_sink_stops_the_write_at_once_with_its_code)
{
    rig.plan.external = ONNXSIZE_EXTERNAL_NEVER;
    rig.write.chunk_size = 7;
    const onnxsize_plan *plan = planned(mixed_model());
    const message *whole = written(plan, 0);
    for (uint64_t call = 1; call <= whole->size / 7; call++) {
        capture *out = new_capture();
        out->fault = &(fault){.at = call};
        FAILS(CALLBACK, onnxsize_plan_write(plan, 0, capture_write, out, &rig.write, &rig.error));
        assert_int_equal(rig.error.code, FAULT_CODE);
        assert_int_equal(out->calls, call);
        SAME_BYTES(&out->bytes, &(message){.data = whole->data, .size = out->bytes.size});
    }
}

/* Counts the bytes that arrive straight from the given memory. */
typedef struct watch {
    const message *memory;
    size_t uncopied;
} watch;

static int32_t watch_write(void *user, const void *bytes, size_t size)
{
    watch *it = user;
    if ((uintptr_t)bytes - (uintptr_t)it->memory->data < it->memory->size)
        it->uncopied += size;
    return 0;
}

TEST(a_pointer_reaches_the_sink_uncopied)
{
    static const unsigned sizes[] = {1024, 100000, 3 << 20};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        const message *weights = wire("*%u", sizes[i]);
        const onnxsize_payload payload = payload_of(weights);
        onnxsize_model *model =
            opened(wire("graph{ initializer{ dims:%u data_type:1 name'w' } }", sizes[i] / 4));
        OK(onnxsize_model_bind(model, "w", &payload, &rig.error));
        for (uint64_t output = 0; output < 2; output++) {
            watch seen = {weights, 0};
            rig.plan.external = output ? ONNXSIZE_EXTERNAL_ALWAYS : ONNXSIZE_EXTERNAL_NEVER;
            OK(onnxsize_plan_write(planned(model), output, watch_write, &seen, NULL, &rig.error));
            assert_int_equal(seen.uncopied, sizes[i]);
        }
    }
}

typedef struct meter {
    uint64_t done;
    uint64_t total;
    uint64_t stop_at;
} meter;

static int32_t note_progress(void *user, uint64_t done, uint64_t total)
{
    enum { A_FEW_MIB = 8 << 20 };
    meter *it = user;
    assert_in_range(done, it->done, it->done + A_FEW_MIB);
    assert_int_equal(total, it->total);
    it->done = done;
    return done >= it->stop_at ? FAULT_CODE : 0;
}

TEST(progress_comes_every_few_mib_and_can_cancel)
{
    const message *bytes = wire("graph{ initializer{ dims:9000000 data_type:2 9{ *9000000 } } }");
    const onnxsize_plan *plan = planned(opened(bytes));
    static const uint64_t chunk_sizes[] = {4096, UINT64_MAX};
    for (size_t i = 0; i < COUNT(chunk_sizes); i++) {
        meter seen = {.total = bytes->size, .stop_at = UINT64_MAX};
        watch ignored = {bytes, 0};
        rig.write.chunk_size = chunk_sizes[i];
        rig.write.progress = note_progress;
        rig.write.user = &seen;
        OK(onnxsize_plan_write(plan, 0, watch_write, &ignored, &rig.write, &rig.error));
        assert_int_equal(seen.done, bytes->size);
        seen = (meter){.total = bytes->size, .stop_at = 1};
        ignored.uncopied = 0;
        FAILS(CANCELLED,
              onnxsize_plan_write(plan, 0, watch_write, &ignored, &rig.write, &rig.error));
        assert_int_equal(rig.error.code, FAULT_CODE);
        assert_true(ignored.uncopied <= seen.done);
    }
}

TEST(reading_on_through_varints_is_linear)
{
    enum { VALUES = 400000, PIECE = 1000 };
    message *bytes = wire("@Tensor dims:%d data_type:7 int64_data!2 %d", VALUES, 2 * VALUES);
    for (unsigned i = 0; i < VALUES; i++)
        message_varint(bytes, 128 + i % 1000);
    feed from = {.bytes = bytes};
    rig.open.root = ONNXSIZE_ROOT_TENSOR;
    onnxsize_reader *reader = tensor_reader(opened_feed(&from), 0);
    for (unsigned value = 0; value < VALUES; value += PIECE + 1) {
        const uint8_t *raw = pulled(reader, (uint64_t)value * 8, 8 * (size_t)PIECE)->data;
        assert_int_equal(raw[0] | raw[1] << 8, 128 + value % 1000);
    }
    assert_true(from.total <= 3 * (uint64_t)bytes->size);
}

TEST(a_large_pull_reads_straight_into_the_callers_buffer)
{
    enum { SIZE = 1 << 20 };
    feed from = {.bytes = wire("graph{ initializer{ dims:%d data_type:2 9{ *%d } } }", SIZE, SIZE)};
    SAME_BYTES(tensor_bytes(opened_feed(&from), 0), wire("*%d", SIZE));
    assert_true(rig.heap.peak < SIZE / 8);
}

#define GIB (UINT64_C(1) << 30)

static void expect_pattern_near(onnxsize_reader *reader, uint64_t start, uint64_t offset)
{
    enum { AROUND = 50 };
    message *expected = wire("*%d", 2 * AROUND);
    pattern_fill(0, offset - AROUND, expected->data, expected->size);
    SAME_BYTES(pulled(reader, start + offset - AROUND, expected->size), expected);
}

TEST(a_source_of_5_gib_with_a_tensor_over_4_gib_is_like_any_other)
{
    const uint64_t first = 4 * GIB + GIB / 2;
    const uint64_t second = GIB / 2;
    feed from = {.bytes =
                     wire("ir_version:8 graph{"
                          "initializer{ dims:%" PRIu64 " data_type:2 8'a' 9{ ~%" PRIu64 " } }"
                          "initializer{ dims:%" PRIu64 " data_type:2 8'b' 9{ ~%" PRIu64 " } } }",
                          first, first, second, second)};
    const onnxsize_model *model = opened_feed(&from);
    const onnxsize_sizes sizes = sizes_of(model);
    assert_int_equal(sizes.model_bytes, message_size(from.bytes));
    assert_int_equal(sizes.initializer_bytes, 5 * GIB);
    assert_false(sizes.fits);

    const onnxsize_plan *plan = planned(model);
    assert_int_equal(output_at(plan, 1).bytes, 5 * GIB);
    const onnxsize_model *saved = opened(written(plan, 0));
    assert_int_equal(tensor_at(saved, 0).bytes, first);
    assert_int_equal(tensor_at(saved, 1).offset, first);
    onnxsize_reader *readers[] = {output_reader(plan, 1), tensor_reader(model, 0)};
    for (size_t i = 0; i < COUNT(readers); i++) {
        expect_pattern_near(readers[i], 0, 4 * GIB);
        expect_pattern_near(readers[i], 0, 2 * GIB);
    }
    expect_pattern_near(readers[0], first, second / 2);
    assert_true(from.total < GIB / 64 && rig.heap.peak < GIB / 64);
}

static int32_t read_nothing(void *user, uint64_t offset, void *buffer, size_t *size)
{
    assert_int_equal(offset, *(uint64_t *)user);
    *(uint64_t *)user += *size;
    (void)buffer;
    return 0;
}

static int32_t count_write(void *user, const void *bytes, size_t size)
{
    *(uint64_t *)user += size;
    (void)bytes;
    return 0;
}

TEST(a_push_counts_past_4_gib_in_little_memory)
{
    uint64_t read = 0;
    uint64_t sunk = 0;
    const onnxsize_payload payload = {
        .struct_size = sizeof payload, .size = 5 * GIB, .read = read_nothing, .user = &read};
    onnxsize_model *model =
        opened(wire("graph{ initializer{ dims:%" PRIu64 " data_type:2 } }", payload.size));
    OK(onnxsize_model_bind_at(model, 0, &payload, &rig.error));
    rig.plan.limit = 6 * GIB;
    const onnxsize_plan *plan = planned(model);
    OK(onnxsize_plan_write(plan, 0, count_write, &sunk, NULL, &rig.error));
    assert_int_equal(read, 5 * GIB);
    assert_int_equal(sunk, field_size(field_size(1 + varint_size(read) + 2 + field_size(read))));
    assert_true(rig.heap.peak < GIB / 128);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(lengths_are_rewritten_on_both_sides_of_each_varint_boundary),
        RUN(typed_values_become_raw_bytes),
        RUN(push_ranges_and_pull_agree_for_every_chunk_size),
        RUN(a_failing_sink_stops_the_write_at_once_with_its_code),
        RUN(a_pointer_reaches_the_sink_uncopied),
        RUN(progress_comes_every_few_mib_and_can_cancel),
        RUN(reading_on_through_varints_is_linear),
        RUN(a_large_pull_reads_straight_into_the_callers_buffer),
        RUN(a_source_of_5_gib_with_a_tensor_over_4_gib_is_like_any_other),
        RUN(a_push_counts_past_4_gib_in_little_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
