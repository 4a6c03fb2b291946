/* Structs from callers built against an earlier release, which are shorter, or a later one. */
#include "harness.h"

enum { UNTOUCHED = 0xee, LATER_FIELDS = 16, LARGEST = 256, STEP = sizeof(uint64_t) };

typedef union any_struct {
    uint32_t struct_size;
    uint8_t bytes[LARGEST];
    max_align_t alignment;
} any_struct;

static const message *bytes;
static onnxsize_model *model;
static const onnxsize_plan *plan;

static void prepare(void)
{
    add_file("w", wire("*2000"));
    bytes = wire("doc_string{ *600 } graph{ initializer{ dims:2000 data_type:2 name'w'"
                 "  external_data{ key'location' value'w' } data_location:1 } }");
    model = opened(bytes);
    plan = planned(model);
}

enum { SIZES, TENSOR, BULK, NEEDED_FILE, OUTPUT, PLACEMENT, RESULTS };

static onnxsize_status get_result(int which, void *result)
{
    switch (which) {
    case SIZES:
        return onnxsize_model_measure(model, ONNXSIZE_LIMIT, result, &rig.error);
    case TENSOR:
        return onnxsize_model_tensor(model, 0, result, &rig.error);
    case BULK:
        return onnxsize_model_bulk(model, 0, result, &rig.error);
    case NEEDED_FILE:
        return onnxsize_model_file(model, 0, result, &rig.error);
    case OUTPUT:
        return onnxsize_plan_output(plan, 0, result, &rig.error);
    default:
        return onnxsize_plan_tensor(plan, 0, NULL, result, &rig.error);
    }
}

TEST(a_result_is_filled_as_far_as_both_sides_know_it)
{
    static const size_t sizes[RESULTS] = {sizeof(onnxsize_sizes), sizeof(onnxsize_tensor),
                                          sizeof(onnxsize_bulk),  sizeof(onnxsize_file),
                                          sizeof(onnxsize_file),  sizeof(onnxsize_placement)};
    prepare();
    for (int which = 0; which < RESULTS; which++) {
        any_struct whole = {(uint32_t)sizes[which]};
        OK(get_result(which, &whole));
        for (uint32_t size = STEP; size <= sizes[which] + LATER_FIELDS; size += STEP) {
            any_struct result;
            memset(&result, UNTOUCHED, sizeof result);
            result.struct_size = size;
            OK(get_result(which, &result));
            assert_int_equal(result.struct_size, size);
            for (size_t i = sizeof size; i < sizeof result; i++)
                assert_int_equal(result.bytes[i],
                                 i < size && i < sizes[which] ? whole.bytes[i] : UNTOUCHED);
        }
        FAILS(ARGUMENT, get_result(which, &(any_struct){0}));
        FAILS(ARGUMENT, get_result(which, &(any_struct){UINT32_MAX}));
    }
}

enum { OPEN, PLAN, WRITE, OPTIONS, SOURCE = OPTIONS, PAYLOAD, INPUTS };

static const size_t input_sizes[INPUTS] = {
    sizeof(onnxsize_open_options), sizeof(onnxsize_plan_options), sizeof(onnxsize_write_options),
    sizeof(onnxsize_source), sizeof(onnxsize_payload)};

/* Sets up the struct as a caller would whose header gives it this size. */
static void fill_input(int which, void *input, size_t size)
{
    const onnxsize_source source = {
        .struct_size = (uint32_t)size, .size = bytes->size, .data = bytes->data};
    onnxsize_payload payload = payload_of(wire("*2000"));
    payload.struct_size = (uint32_t)size;
    if (which == OPEN) {
        onnxsize_open_options_init(input, size);
    } else if (which == PLAN) {
        onnxsize_plan_options_init(input, size);
    } else if (which == WRITE) {
        onnxsize_write_options_init(input, size);
    } else {
        memset(input, 0, size);
        memcpy(input, which == SOURCE ? (const void *)&source : &payload,
               size < input_sizes[which] ? size : input_sizes[which]);
    }
}

/* Uses the struct, and requires what the defaults would give. */
static onnxsize_status use_input(int which, const void *input)
{
    onnxsize_status status = ONNXSIZE_OK;
    onnxsize_model *new_model = NULL;
    onnxsize_plan *new_plan = NULL;
    capture *out = new_capture();
    if (which == OPEN)
        status =
            onnxsize_model_open_memory(bytes->data, bytes->size, input, &new_model, &rig.error);
    else if (which == SOURCE)
        status = onnxsize_model_open(input, NULL, &new_model, &rig.error);
    else if (which == PLAN)
        status = onnxsize_plan_create(model, input, &new_plan, &rig.error);
    else if (which == WRITE)
        status = onnxsize_plan_write(plan, 1, capture_write, out, input, &rig.error);
    else
        status = onnxsize_stream_write(input, capture_write, out, NULL, &rig.error);
    if (new_model)
        assert_int_equal(sizes_of(new_model).external_bytes, 2000);
    else if (new_plan)
        SAME_BYTES(written(new_plan, 0), written(plan, 0));
    else if (!status)
        SAME_BYTES(&out->bytes, wire("*2000"));
    onnxsize_plan_free(new_plan);
    onnxsize_model_free(new_model);
    return status;
}

TEST(a_shorter_struct_gets_the_defaults_and_is_not_read_past_its_end)
{
    static const size_t shortest[INPUTS] = {STEP, STEP, STEP, offsetof(onnxsize_source, read),
                                            offsetof(onnxsize_payload, source)};
    prepare();
    for (int which = 0; which < INPUTS; which++) {
        for (size_t size = shortest[which]; size <= input_sizes[which]; size += STEP) {
            any_struct input;
            memset(&input, UNTOUCHED, sizeof input);
            fill_input(which, &input, size);
            assert_int_equal(input.struct_size, size);
            assert_int_equal(input.bytes[size], UNTOUCHED);
            OK(use_input(which, &input));
        }
    }
}

TEST(a_longer_struct_works_until_it_sets_a_field_that_is_unknown)
{
    prepare();
    for (int which = 0; which < INPUTS; which++) {
        const size_t size = input_sizes[which] + LATER_FIELDS;
        any_struct input;
        memset(&input, UNTOUCHED, sizeof input);
        fill_input(which, &input, size);
        OK(use_input(which, &input));
        for (size_t i = input_sizes[which]; i < size; i++) {
            input.bytes[i] = 1;
            FAILS(ARGUMENT, use_input(which, &input));
            input.bytes[i] = 0;
        }
        input.struct_size = 0;
        FAILS(ARGUMENT, use_input(which, &input));
        SAYS("struct_size");
    }
}

TEST(the_defaults_are_those_that_the_header_states)
{
    assert_int_equal(rig.open.max_depth, 4096);
    assert_int_equal(rig.open.max_tensors, 8000000);
    assert_int_equal(rig.open.max_location, 4096);
    assert_int_equal(rig.open.read_size, 512);
    assert_int_equal(rig.plan.threshold, 1024);
    assert_int_equal(rig.plan.limit, ONNXSIZE_LIMIT);
    assert_int_equal(rig.write.chunk_size, 1 << 20);
}

TEST(success_leaves_the_error_alone)
{
    onnxsize_error error;
    onnxsize_error before;
    uint64_t problems = 0;
    memset(&before, UNTOUCHED, sizeof before);
    error = before;
    prepare();
    assert_false(onnxsize_plan_write(plan, 1, capture_write, new_capture(), NULL, &error));
    folder_free(&rig.files);
    assert_false(onnxsize_model_check(model, 1, NULL, NULL, &problems, &error));
    assert_int_equal(problems, 3); /* the limit, no ir_version, and the data file */
    assert_memory_equal(&error, &before, sizeof error);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(a_result_is_filled_as_far_as_both_sides_know_it),
        RUN(a_shorter_struct_gets_the_defaults_and_is_not_read_past_its_end),
        RUN(a_longer_struct_works_until_it_sets_a_field_that_is_unknown),
        RUN(the_defaults_are_those_that_the_header_states),
        RUN(success_leaves_the_error_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
