/* Bytes used where they lie: the refer callback, a tensor's range, and binding from another model.
 */
#include "harness.h"

#define LOCATION(name) "external_data{ key'location' value'" name "' }"
#define RANGE(offset, length)                                                                      \
    "external_data{ key'offset' value'" offset "' } external_data{ key'length' value'" length      \
    "' }"                                                                                          \
    "data_location:1"

static const char three_tensors[] =
    "graph{ initializer{ dims:2048 data_type:2 name'a' raw_data{ *2048/1 } }"
    "  initializer{ dims:8 data_type:2 name'small' raw_data{ *8 } }"
    "  initializer{ dims:4096 data_type:2 name'b' raw_data{ *4096/2 } } }";

typedef struct answer {
    const char *location; /* for tensor 0 */
    unsigned asked[3];
} answer;

static int32_t refer(void *user, const onnxsize_tensor *tensor, const char **location,
                     uint64_t *offset)
{
    answer *given = user;
    given->asked[tensor->index]++;
    *location = tensor->index ? NULL : given->location;
    *offset = 100;
    return 0;
}

static onnxsize_file needed_at(const onnxsize_plan *plan, uint64_t index)
{
    onnxsize_file file = {.struct_size = sizeof file};
    OK(onnxsize_plan_file(plan, index, &file, &rig.error));
    return file;
}

TEST(a_referred_tensor_is_named_and_not_written)
{
    answer given = {"../any where", {0}};
    rig.plan.refer = refer;
    rig.plan.user = &given;
    const onnxsize_plan *plan = planned(opened(wire(three_tensors)));
    SAME_BYTES(written(plan, 0),
               wire("graph{ initializer{ dims:2048 data_type:2 name'a' %s }"
                    "  initializer{ dims:8 data_type:2 name'small' raw_data{ *8 } }"
                    "  initializer{ dims:4096 data_type:2 name'b' %s } }",
                    LOCATION("../any where") RANGE("100", "2048"),
                    LOCATION("model.onnx.data") RANGE("0", "4096")));
    SAME_BYTES(written(plan, 1), wire("*4096/2"));
    assert_int_equal(placement_at(plan, 0).reason, ONNXSIZE_REASON_REFERRED);
    assert_int_equal(placement_at(plan, 0).output, ONNXSIZE_NONE);
    assert_string_equal(placement_at(plan, 0).location, "../any where");
    assert_int_equal(onnxsize_plan_file_count(plan), 1);
    assert_string_equal(needed_at(plan, 0).name, "../any where");
    assert_int_equal(needed_at(plan, 0).bytes, 2148);
    assert_int_equal(given.asked[1], 0);
}

TEST(refer_is_asked_once_however_long_the_search_for_a_fit)
{
    answer given = {"w", {0}};
    rig.plan.refer = refer;
    rig.plan.user = &given;
    rig.plan.threshold = 3000;
    rig.plan.limit = 300;
    const onnxsize_plan *plan = planned(opened(wire(three_tensors)));
    assert_int_equal(placement_at(plan, 0).reason, ONNXSIZE_REASON_REFERRED);
    assert_memory_equal(given.asked, ((unsigned[]){1, 1, 1}), sizeof given.asked);
}

TEST(a_referred_tensor_needs_no_data)
{
    answer given = {"w", {0}};
    rig.plan.refer = refer;
    rig.plan.user = &given;
    SAME_BYTES(
        written(planned(opened(wire("graph{ initializer{ dims:2048 data_type:2 name'a' } }"))), 0),
        wire("graph{ initializer{ dims:2048 data_type:2 name'a' %s } }",
             LOCATION("w") RANGE("100", "2048")));
}

TEST(no_output_takes_the_name_of_a_referred_file)
{
    answer given = {"MODEL.onnx.data", {0}};
    const onnxsize_model *model = opened(wire(three_tensors));
    onnxsize_plan *plan = NULL;
    rig.plan.refer = refer;
    rig.plan.user = &given;
    assert_string_equal(output_at(planned(model), 1).name, "model.onnx.2.data");
    rig.plan.location = "model.onnx.data";
    FAILS(REFUSED, try_plan(model, &plan));
    given.location = "model.onnx";
    FAILS(REFUSED, try_plan(model, &plan));
    given.location = "";
    FAILS(ARGUMENT, try_plan(model, &plan));
}

TEST(referring_to_files_needs_a_path)
{
    const onnxsize_model *model = opened(wire(three_tensors));
    onnxsize_plan *plan = NULL;
    rig.plan.flags = ONNXSIZE_PLAN_NO_COPY;
    FAILS(ARGUMENT, try_plan(model, &plan));
    SAYS("for a path");
    rig.plan.flags = 0;
    rig.plan.share = (const char *const[]){"other.onnx", NULL};
    FAILS(ARGUMENT, try_plan(model, &plan));
}

TEST(one_stream_gets_data_files_only_if_an_option_asks)
{
    const onnxsize_model *model = opened(wire(three_tensors));
    onnxsize_plan *plan = NULL;
    rig.plan.external = ONNXSIZE_EXTERNAL_IF_ASKED;
    assert_int_equal(onnxsize_plan_output_count(planned(model)), 1);
    rig.plan.limit = 1000;
    FAILS(TOO_LARGE, try_plan(model, &plan));
    rig.plan.shard_size = 4096;
    assert_int_equal(onnxsize_plan_output_count(planned(model)), 3);
}

static const char every_storage[] =
    "graph{ initializer{ dims:8 data_type:2 name'raw' raw_data{ *8/1 } }"
    "  initializer{ dims:2 data_type:1 name'floats' float_data{ *8/2 } }"
    "  initializer{ dims:2 data_type:3 name'varints' int32_data{ 1 -1 } }"
    "  initializer{ dims:8 data_type:2 name'file' " LOCATION("w")
        RANGE("4", "8") "}"
                        "  initializer{ dims:4 data_type:4 name'bound' } }";

enum { RAW, FLOATS, VARINTS, IN_FILE, BOUND, STORAGES };

static onnxsize_model *every_storage_model(const message *bytes)
{
    add_file("w", wire("*4 *8/3"));
    onnxsize_model *model = opened(bytes);
    onnxsize_payload payload = payload_of(wire("<01 02 03 04 05 06 07 08>"));
    payload.flags = ONNXSIZE_PAYLOAD_BIG_ENDIAN;
    OK(onnxsize_model_bind_at(model, BOUND, &payload, &rig.error));
    return model;
}

static message *expected_bytes(size_t storage)
{
    static const char *const texts[] = {"*8/1", "*8/2", "<01 ff>", "*8/3",
                                        "<02 01 04 03 06 05 08 07>"};
    return wire(texts[storage]);
}

TEST(a_range_says_where_raw_bytes_lie_or_that_they_must_be_read)
{
    const message *bytes = wire(every_storage);
    const onnxsize_model *model = every_storage_model(bytes);
    for (size_t i = 0; i < STORAGES; i++) {
        const message *expected = expected_bytes(i);
        onnxsize_range range = {.struct_size = sizeof range};
        onnxsize_reader *reader = NULL;
        OK(onnxsize_reader_open_range(model, i, &range, &reader, &rig.error));
        assert_int_equal(range.size, expected->size);
        assert_int_equal(rig.files.open, i == IN_FILE);
        if (i == VARINTS || i == BOUND) {
            assert_true(!range.data && !range.source);
        } else {
            const uint8_t *start = i == IN_FILE ? rig.files.files[0].bytes.data : bytes->data;
            assert_ptr_equal(range.source->data, start);
            assert_ptr_equal(range.data, start + range.offset);
            assert_memory_equal(range.data, expected->data, expected->size);
        }
        SAME_BYTES(pulled(reader, 0, expected->size), expected);
        onnxsize_reader_free(reader);
    }
}

TEST(a_range_is_found_by_the_path_rules_and_lies_inside_its_file)
{
    add_file("w", wire("*11"));
    const onnxsize_model *model = opened(
        wire("graph{ initializer{ dims:8 data_type:2 %s } initializer{ dims:8 data_type:2 %s }"
             "  initializer{ dims:8 data_type:2 } }",
             LOCATION("../w") RANGE("0", "8"), LOCATION("w") RANGE("4", "8")));
    onnxsize_range range = {.struct_size = sizeof range};
    onnxsize_reader *reader = NULL;
    FAILS(REFUSED, onnxsize_reader_open_range(model, 0, &range, &reader, &rig.error));
    FAILS(TRUNCATED, onnxsize_reader_open_range(model, 1, &range, &reader, &rig.error));
    FAILS(NO_DATA, onnxsize_reader_open_range(model, 2, &range, &reader, &rig.error));
    FAILS(ARGUMENT, onnxsize_reader_open_range(model, 3, &range, &reader, &rig.error));
    FAILS(ARGUMENT, onnxsize_reader_open_range(model, 0, NULL, &reader, &rig.error));
    assert_null(reader);
}

static const char skeleton[] =
    "graph{ initializer{ dims:8 data_type:2 } initializer{ dims:2 data_type:1 }"
    "  initializer{ dims:2 data_type:3 } initializer{ dims:8 data_type:2 }"
    "  initializer{ dims:4 data_type:4 } }";

TEST(a_tensor_takes_another_models_bytes_however_they_are_stored)
{
    onnxsize_model *lender = every_storage_model(wire(every_storage));
    onnxsize_model *first = opened(wire(skeleton));
    onnxsize_model *second = opened(wire(skeleton));
    for (size_t i = 0; i < STORAGES; i++) {
        OK(onnxsize_model_bind_from(first, i, lender, i, &rig.error));
        OK(onnxsize_model_bind_from(second, i, first, i, &rig.error));
    }
    /* What was lent stays as it was. */
    const onnxsize_payload later = payload_of(wire("*8/9"));
    OK(onnxsize_model_bind_at(lender, BOUND, &later, &rig.error));
    OK(onnxsize_model_bind_at(first, RAW, &later, &rig.error));
    for (size_t i = 0; i < STORAGES; i++)
        SAME_BYTES(tensor_bytes(second, i), expected_bytes(i));
    SAME_BYTES(written(planned(second), 0),
               wire("graph{ initializer{ dims:8 data_type:2 raw_data{ *8/1 } }"
                    "  initializer{ dims:2 data_type:1 raw_data{ *8/2 } }"
                    "  initializer{ dims:2 data_type:3 raw_data{ <01 ff> } }"
                    "  initializer{ dims:8 data_type:2 raw_data{ *8/3 } }"
                    "  initializer{ dims:4 data_type:4 raw_data{ <02 01 04 03 06 05 08 07> } } }"));
}

TEST(another_models_tensor_must_have_the_same_type_and_shape_and_some_bytes)
{
    const onnxsize_model *lender = every_storage_model(wire(every_storage));
    onnxsize_model *model = opened(wire(skeleton));
    FAILS(ARGUMENT, onnxsize_model_bind_from(model, RAW, lender, FLOATS, &rig.error));
    SAYS("uint8");
    onnxsize_model *matrix = opened(wire("graph{ initializer{ dims:2 dims:4 data_type:2 } }"));
    FAILS(ARGUMENT, onnxsize_model_bind_from(matrix, 0, lender, RAW, &rig.error));
    SAYS("[2,4]");
    FAILS(NO_DATA, onnxsize_model_bind_from(model, RAW, model, IN_FILE, &rig.error));
    FAILS(ARGUMENT, onnxsize_model_bind_from(model, RAW, lender, STORAGES, &rig.error));
    FAILS(ARGUMENT, onnxsize_model_bind_from(model, RAW, NULL, 0, &rig.error));
    assert_int_equal(tensor_at(model, RAW).storage, ONNXSIZE_STORAGE_MISSING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(a_referred_tensor_is_named_and_not_written),
        RUN(refer_is_asked_once_however_long_the_search_for_a_fit),
        RUN(a_referred_tensor_needs_no_data),
        RUN(no_output_takes_the_name_of_a_referred_file),
        RUN(referring_to_files_needs_a_path),
        RUN(one_stream_gets_data_files_only_if_an_option_asks),
        RUN(a_range_says_where_raw_bytes_lie_or_that_they_must_be_read),
        RUN(a_range_is_found_by_the_path_rules_and_lies_inside_its_file),
        RUN(a_tensor_takes_another_models_bytes_however_they_are_stored),
        RUN(another_models_tensor_must_have_the_same_type_and_shape_and_some_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
