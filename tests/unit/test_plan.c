/* Planning: what moves and why, where it lands, and the callbacks that have a say. */
#include <ctype.h>

#include "harness.h"

/* Initializers "a", "b" and so on, of these sizes; each has its own pattern. Ends at a 0. */
static message *initializers(const unsigned *sizes)
{
    message *out = wire("ir_version:8");
    for (unsigned i = 0; sizes[i]; i++)
        wire_append(out, "graph{ initializer{ dims:%u data_type:2 name'%c' raw_data{ *%u/%u } } }",
                    sizes[i], 'a' + i, sizes[i], i);
    return out;
}

#define MODEL(...) opened(initializers((const unsigned[]){__VA_ARGS__, 0}))

/* `expected` has each tensor's reason, with a space after it. */
static void expect_reasons(const onnxsize_plan *plan, const char *expected)
{
    message *reasons = wire("");
    for (uint64_t i = 0; i < onnxsize_plan_tensor_count(plan); i++)
        wire_append(reasons, "'%s '",
                    onnxsize_name(ONNXSIZE_NAMES_REASON, placement_at(plan, i).reason));
    assert_string_equal(as_text(reasons), expected);
}

static onnxsize_status plan_status(const onnxsize_model *model)
{
    onnxsize_plan *plan = NULL;
    return try_plan(model, &plan);
}

TEST(one_file_is_kept_up_to_the_limit_and_no_further)
{
    const message *bytes = initializers((const unsigned[]){2000, 0});
    const onnxsize_model *model = opened(bytes);
    for (rig.plan.limit = bytes->size - 1; rig.plan.limit <= bytes->size + 1; rig.plan.limit++) {
        const bool fits = rig.plan.limit >= bytes->size;
        rig.plan.external = ONNXSIZE_EXTERNAL_AUTO;
        expect_reasons(planned(model), fits ? "single_file " : "threshold ");
        assert_int_equal(onnxsize_plan_output_count(planned(model)), fits ? 1 : 2);
        rig.plan.external = ONNXSIZE_EXTERNAL_NEVER;
        if (fits)
            SAME_BYTES(written(planned(model), 0), bytes);
        else
            FAILS(TOO_LARGE, plan_status(model));
    }
}

TEST(a_tensor_moves_from_the_threshold_on)
{
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    const onnxsize_plan *plan = planned(MODEL(1023, 1024));
    expect_reasons(plan, "below_threshold threshold ");
    assert_string_equal(output_at(plan, 0).name, "model.onnx");
    assert_string_equal(output_at(plan, 1).name, "model.onnx.data");
    const onnxsize_placement inside = placement_at(plan, 0);
    assert_true(inside.placement == ONNXSIZE_PLACEMENT_INLINE && !inside.location);
    assert_int_equal(inside.output, 0);
    assert_memory_equal(written(plan, 0)->data + inside.offset, wire("*1023")->data, 1023);
    assert_int_equal(placement_at(plan, 1).placement, ONNXSIZE_PLACEMENT_EXTERNAL);
    assert_int_equal(placement_at(plan, 1).output, 1);
    assert_string_equal(placement_at(plan, 1).location, "model.onnx.data");
}

TEST(smaller_tensors_move_largest_first_and_only_as_needed)
{
    const onnxsize_model *model = MODEL(300, 900, 600, 10);
    static const char *const steps[] = {
        "below_threshold to_fit below_threshold ",
        "below_threshold to_fit to_fit ",
        "to_fit to_fit to_fit ",
    };
    uint64_t size = sizes_of(model).model_bytes;
    for (size_t i = 0; i < COUNT(steps); i++) {
        rig.plan.limit = size - 1;
        size = output_at(planned(model), 0).bytes;
        assert_true(size <= rig.plan.limit);
        rig.plan.limit = size;
        message *reasons = wire("'%s%s '", steps[i], "below_threshold");
        expect_reasons(planned(model), as_text(reasons));
    }
    rig.plan.limit = size - 1;
    FAILS(TOO_LARGE, plan_status(model));
    SAYS(as_text(wire("' %u '", (unsigned)size)));
}

TEST(every_limit_gives_a_plan_within_it_or_none_below)
{
    const onnxsize_model *model = MODEL(70, 130, 64, 200, 1, 66, 58, 59, 60, 61);
    bool refused = false;
    for (rig.plan.limit = sizes_of(model).model_bytes; rig.plan.limit; rig.plan.limit--) {
        onnxsize_plan *plan = NULL;
        const onnxsize_status status = try_plan(model, &plan);
        refused |= status != ONNXSIZE_OK;
        assert_int_equal(status, refused ? ONNXSIZE_ERROR_TOO_LARGE : ONNXSIZE_OK);
        assert_true(refused || written(plan, 0)->size <= rig.plan.limit);
    }
    assert_true(refused);
}

#define LARGE "dims:2000 data_type:2 raw_data{ *2000 }"

TEST(each_tensor_that_stays_has_its_reason)
{
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    rig.plan.threshold = 0;
    const onnxsize_model *model =
        opened(wire("opset_import{ version:18 } graph{"
                    "node{ input'x' input'shape' op_type'Reshape' }"
                    "node{ op_type'ConstantOfShape' attribute{ name'value' t{ " LARGE " } } }"
                    "initializer{ name'shape' dims:256 data_type:7 raw_data{ *2048 } }"
                    "initializer{ name'axes' dims:100 data_type:7 raw_data{ *800 } }"
                    "initializer{ name'words' dims:1 data_type:8 string_data{ *2000 } }"
                    "initializer{ name'none' dims:0 data_type:1 }"
                    "initializer{ name'later' dims:1 data_type:99 int32_data{ 1 } }"
                    "sparse_initializer{ values{ " LARGE " } indices{ " LARGE " } } }"));
    const onnxsize_plan *plan = planned(model);
    expect_reasons(plan, "attribute shape_operand small_integers strings empty opaque not_loaded "
                         "sparse_indices ");
    assert_int_equal(onnxsize_plan_output_count(plan), 1);
}

TEST(a_last_resort_is_taken_only_if_allowed_and_needed)
{
    const onnxsize_model *model =
        opened(wire("graph{ initializer{ " LARGE " } }"
                    "functions{ name'F' attribute_proto{ name'default' t{ " LARGE " } } }"));
    rig.plan.limit = 1000;
    FAILS(TOO_LARGE, plan_status(model));
    SAYS("\"default\"");
    SAYS("LAST_RESORT");
    rig.plan.flags = ONNXSIZE_PLAN_LAST_RESORT;
    expect_reasons(planned(model), "threshold last_resort ");
    rig.plan.limit = 10;
    FAILS(TOO_LARGE, plan_status(model));
    rig.plan.limit = 3000;
    expect_reasons(planned(model), "threshold not_loaded ");
}

TEST(a_refusal_names_the_bulk_that_cannot_move)
{
    rig.plan.limit = 1000;
    FAILS(TOO_LARGE, plan_status(opened(wire("graph{ node{ name'forest' op_type'TreeEnsemble'"
                                             "  attribute{ name'leaves' floats{ *4000 } } } }"))));
    SAYS("forest");
    SAYS("leaves");
}

TEST(offsets_are_aligned_and_padded_with_zeros)
{
    enum { MIB = 1 << 20 };
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    const onnxsize_model *model = MODEL(1025, MIB - 1, MIB, 1024);
    const uint64_t cases[][4] = {{0, 1088, MIB + 65536, 2 * MIB + 65536},
                                 {1, 1025, MIB + 1024, 2 * MIB + 1024},
                                 {1000, 2000, 1051000, 2100000}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        rig.plan.align = cases[i][0];
        const onnxsize_plan *plan = planned(model);
        message *expected = wire("*1025");
        for (unsigned tensor = 1; tensor < 4; tensor++) {
            assert_int_equal(placement_at(plan, tensor).offset, cases[i][tensor]);
            while (expected->size < cases[i][tensor])
                message_append(expected, "", 1);
            wire_append(expected, "*%u/%u", (unsigned)tensor_at(model, tensor).bytes, tensor);
        }
        SAME_BYTES(written(plan, 1), expected);
    }
}

TEST(shards_fill_to_their_size_and_never_split_a_tensor)
{
    message *notes = wire("");
    rig.plan.shard_size = 4096;
    rig.plan.location = "w";
    rig.plan.report = note_report;
    rig.plan.user = notes;
    const onnxsize_plan *plan = planned(MODEL(2048, 2048, 1024, 5000, 2048, 2049));
    static const char *const files[][2] = {{"w", "*2048/0 *2048/1"},
                                           {"w_1", "*1024/2"},
                                           {"w_2", "*5000/3"},
                                           {"w_3", "*2048/4"},
                                           {"w_4", "*2049/5"}};
    assert_int_equal(onnxsize_plan_output_count(plan), 1 + COUNT(files));
    for (size_t i = 0; i < COUNT(files); i++) {
        assert_string_equal(output_at(plan, i + 1).name, files[i][0]);
        SAME_BYTES(written(plan, i + 1), wire(files[i][1]));
    }
    CONTAINS(as_text(notes), "\"d\"");
}

TEST(files_named_after_tensors_are_safe_and_distinct_in_any_case)
{
    static const char *const names[] = {"w",   "W", "w",  "../w", "a/b",       "a\\b",
                                        "a:b", "",  "..", "NUL",  "model.onnx"};
    message *bytes = wire("");
    for (size_t i = 0; i < COUNT(names); i++)
        wire_append(bytes, "graph{ initializer{ name'%s' " LARGE " } }", names[i]);
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    rig.plan.flags = ONNXSIZE_PLAN_FILE_PER_TENSOR;
    const onnxsize_plan *plan = planned(opened(bytes));
    assert_int_equal(onnxsize_plan_output_count(plan), 1 + COUNT(names));
    for (size_t i = 0; i <= COUNT(names); i++) {
        char *name = (char *)as_text(wire("'%s'", output_at(plan, i).name));
        for (char *letter = name; *letter; letter++)
            *letter = (char)tolower(*letter);
        assert_true(*name && !strpbrk(name, "/\\:") && name[strlen(name) - 1] != '.');
        assert_false(strcspn(name, ".") == 3 && !memcmp(name, "nul", 3));
        assert_null(folder_find(&rig.files, name));
        folder_add(&rig.files, name);
    }
}

TEST(a_location_that_leaves_the_folder_or_is_the_model_is_refused)
{
    static const char *const locations[] = {"../w", "a/../../w", "/w",         "\\w",
                                            "C:w",  "..\\w",     "model.onnx", "./MODEL.onnx"};
    const onnxsize_model *model = MODEL(2000);
    for (size_t i = 0; i < COUNT(locations); i++) {
        rig.plan.location = locations[i];
        FAILS(REFUSED, plan_status(model));
    }
    rig.plan.location = "./data\\w";
    assert_string_equal(output_at(planned(model), 1).name, "data/w");
}

TEST(tensors_on_one_pointer_share_unless_told_not_to)
{
    const onnxsize_payload tied = payload_of(wire("*2048/7"));
    const onnxsize_payload equal = payload_of(wire("*2048/7"));
    onnxsize_model *model = MODEL(2048, 2048, 2048);
    OK(onnxsize_model_bind(model, "a", &tied, &rig.error));
    OK(onnxsize_model_bind(model, "b", &equal, &rig.error));
    OK(onnxsize_model_bind(model, "c", &tied, &rig.error));
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    const onnxsize_plan *plan = planned(model);
    assert_int_equal(output_at(plan, 1).bytes, 2 * 2048);
    assert_int_equal(placement_at(plan, 1).shares, ONNXSIZE_NONE);
    assert_int_equal(placement_at(plan, 2).shares, 0);
    assert_int_equal(placement_at(plan, 2).offset, 0);
    rig.plan.flags = ONNXSIZE_PLAN_NO_SHARING;
    assert_int_equal(output_at(planned(model), 1).bytes, 3 * 2048);
    rig.plan.flags = ONNXSIZE_PLAN_DEDUP;
    assert_int_equal(output_at(planned(model), 1).bytes, 2048);
}

TEST(one_pointer_read_in_different_ways_is_not_shared)
{
    const message *memory = wire("*2048");
    onnxsize_model *model = opened(wire("graph{}"));
    const onnxsize_payload plain = {.struct_size = sizeof plain,
                                    .flags = ONNXSIZE_PAYLOAD_LITTLE_ENDIAN,
                                    .type = ONNXSIZE_TYPE_UINT16,
                                    .rank = 2,
                                    .dims = (const int64_t[]){32, 32},
                                    .data = memory->data};
    onnxsize_payload payloads[] = {plain, plain, plain, plain, plain};
    payloads[1].strides = (const int64_t[]){2, 64};
    payloads[2].flags = payloads[3].flags = ONNXSIZE_PAYLOAD_BIG_ENDIAN;
    payloads[3].type = ONNXSIZE_TYPE_UINT32;
    payloads[3].dims = payloads[4].dims = (const int64_t[]){32, 16};
    for (size_t i = 0; i < COUNT(payloads); i++)
        OK(onnxsize_model_add(model, (char[]){(char)('a' + i), '\0'}, &payloads[i], &rig.error));
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    const onnxsize_plan *plan = planned(model);
    for (size_t i = 0; i < COUNT(payloads); i++) {
        const message *expected = tensor_bytes(model, i);
        SAME_BYTES(pulled(output_reader(plan, 1), placement_at(plan, i).offset, expected->size),
                   expected);
    }
}

TEST(unpacked_tensors_of_different_lengths_on_one_pointer_are_not_shared)
{
    onnxsize_model *model = opened(wire("graph{ initializer{ dims:2047 data_type:21 }"
                                        "       initializer{ dims:2048 data_type:21 } }"));
    onnxsize_payload payload = payload_of(wire("*2047 <7>"));
    payload.flags = ONNXSIZE_PAYLOAD_UNPACKED;
    for (uint64_t i = 0; i < 2; i++) {
        payload.size = 2047 + i;
        OK(onnxsize_model_bind_at(model, i, &payload, &rig.error));
    }
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    const onnxsize_plan *plan = planned(model);
    assert_int_equal(written(plan, 1)->data[placement_at(plan, 1).offset + 1023] >> 4, 7);
}

TEST(dedup_tells_apart_tensors_that_differ_in_any_one_byte)
{
    enum { SIZE = 300000 };
    static const size_t changed[] = {0, 1, 4097, SIZE / 3, SIZE / 2 + 1, SIZE - 1};
    message *bytes = wire("");
    for (size_t i = 0; i < 2 * COUNT(changed); i++) {
        wire_append(bytes, "graph{ initializer{ dims:%d data_type:2 raw_data{ *%d } } }", SIZE,
                    SIZE);
        bytes->data[bytes->size - SIZE + changed[i % COUNT(changed)]] ^= 1;
    }
    feed from = {.bytes = bytes};
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    rig.plan.flags = ONNXSIZE_PLAN_DEDUP;
    const onnxsize_plan *plan = planned(opened_feed(&from));
    for (size_t i = 0; i < COUNT(changed); i++) {
        assert_int_equal(placement_at(plan, i).shares, ONNXSIZE_NONE);
        assert_int_equal(placement_at(plan, i + COUNT(changed)).shares, i);
    }
}

/* Keeps "a" inline, moves "b", and notes whom it was asked about. */
static int32_t place(void *user, const onnxsize_tensor *tensor, int32_t *placement)
{
    assert_int_equal(*placement, -1);
    wire_append(user, "'%s'", tensor->name);
    if (!strcmp(tensor->name, "a"))
        *placement = ONNXSIZE_PLACEMENT_INLINE;
    if (!strcmp(tensor->name, "b"))
        *placement = ONNXSIZE_PLACEMENT_EXTERNAL;
    if (!strcmp(tensor->name, "wrong"))
        *placement = 9;
    return 0;
}

TEST(place_is_asked_once_for_each_movable_tensor_and_obeyed)
{
    message *bytes = initializers((const unsigned[]){2000, 10, 2000, 0});
    wire_append(bytes, "graph{ initializer{ name'words' data_type:8 string_data'x' } }");
    const onnxsize_model *model = opened(bytes);
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    rig.plan.place = place;
    rig.plan.user = wire("");
    expect_reasons(planned(model), "caller caller threshold strings ");
    assert_string_equal(as_text(rig.plan.user), "abc");
    SAME_BYTES(tensor_bytes(opened(written(planned(model), 0)), 0), wire("*2000"));
    assert_int_equal(placement_at(planned(model), 1).placement, ONNXSIZE_PLACEMENT_EXTERNAL);
    rig.plan.external = ONNXSIZE_EXTERNAL_AUTO;
    expect_reasons(planned(model), "caller caller single_file strings ");
    rig.plan.limit = 1500;
    FAILS(TOO_LARGE, plan_status(model));
    FAILS(ARGUMENT, plan_status(opened(wire("graph{ initializer{ name'wrong' " LARGE " } }"))));
}

/* Sends "a" and "c" to one file, through a buffer that the next call overwrites. */
static int32_t locate(void *user, const onnxsize_tensor *tensor, uint64_t shard,
                      const char **location)
{
    static char buffer[LONGEST_NAME];
    assert_int_equal(shard, 0);
    assert_string_equal(*location, "model.onnx.data");
    memset(buffer, 0, sizeof buffer);
    if (tensor->name[0] != 'b')
        *location = memcpy(buffer, user, strlen(user) + 1);
    return 0;
}

TEST(locate_names_the_files_within_the_folder)
{
    const onnxsize_model *model = MODEL(1024, 1024, 1024);
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    rig.plan.locate = locate;
    rig.plan.user = (char[]){"parts/odd"};
    const onnxsize_plan *plan = planned(model);
    assert_int_equal(onnxsize_plan_output_count(plan), 3);
    assert_string_equal(output_at(plan, 1).name, "parts/odd");
    SAME_BYTES(written(plan, 1), wire("*1024/0 *1024/2"));
    SAME_BYTES(written(plan, 2), wire("*1024/1"));
    assert_string_equal(tensor_at(opened(written(plan, 0)), 2).location, "parts/odd");
    static const char *const unsafe[] = {"../odd", "model.onnx", "MODEL.ONNX.DATA"};
    for (size_t i = 0; i < COUNT(unsafe); i++) {
        rig.plan.user = (char *)unsafe[i];
        FAILS(REFUSED, plan_status(model));
    }
}

static int32_t log_tensor(void *user, const onnxsize_tensor *tensor,
                          const onnxsize_placement *placement)
{
    wire_append(user, "'%s %u %s;'", tensor->name, (unsigned)tensor->bytes,
                placement->location ? placement->location : "inline");
    return 0;
}

TEST(log_tells_of_each_tensor_once_the_plan_is_final)
{
    const onnxsize_model *model = MODEL(500, 900, 2000);
    rig.plan.name = "m";
    rig.plan.log = log_tensor;
    rig.plan.user = wire("");
    rig.plan.limit = 10;
    FAILS(TOO_LARGE, plan_status(model));
    rig.plan.limit = 1000;
    planned(model);
    assert_string_equal(as_text(rig.plan.user), "a 500 inline;b 900 m.data;c 2000 m.data;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(one_file_is_kept_up_to_the_limit_and_no_further),
        RUN(a_tensor_moves_from_the_threshold_on),
        RUN(smaller_tensors_move_largest_first_and_only_as_needed),
        RUN(every_limit_gives_a_plan_within_it_or_none_below),
        RUN(each_tensor_that_stays_has_its_reason),
        RUN(a_last_resort_is_taken_only_if_allowed_and_needed),
        RUN(a_refusal_names_the_bulk_that_cannot_move),
        RUN(offsets_are_aligned_and_padded_with_zeros),
        RUN(shards_fill_to_their_size_and_never_split_a_tensor),
        RUN(files_named_after_tensors_are_safe_and_distinct_in_any_case),
        RUN(a_location_that_leaves_the_folder_or_is_the_model_is_refused),
        RUN(tensors_on_one_pointer_share_unless_told_not_to),
        RUN(one_pointer_read_in_different_ways_is_not_shared),
        RUN(unpacked_tensors_of_different_lengths_on_one_pointer_are_not_shared),
        RUN(dedup_tells_apart_tensors_that_differ_in_any_one_byte),
        RUN(place_is_asked_once_for_each_movable_tensor_and_obeyed),
        RUN(locate_names_the_files_within_the_folder),
        RUN(log_tells_of_each_tensor_once_the_plan_is_final),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
