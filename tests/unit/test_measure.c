/* Measuring and listing: every figure, and every place where a tensor can be. */
#include "harness.h"

/* The content of a tensor of so many bytes. */
#define BYTES(size) "dims:" #size " data_type:2 raw_data{ *" #size " }"

/* Each tensor has a different power of two as its size, so a sum tells which were counted. */
static const char
    everywhere[] =
        "ir_version:10 opset_import{ version:18 } graph{"
        "  node{ output'c' op_type'Constant' attribute{ name'value' t{ " BYTES(
            1) " } } }"
               "  node{ name'loop' op_type'Loop' attribute{ name'body' g{"
               "    node{ output'd' op_type'Constant' attribute{ name'value' t{ " BYTES(
                   2) " } } }"
                      "    initializer{ name'inner' " BYTES(
                          4) " }"
                             "    initializer{ name'x' " BYTES(
                                 8) " } input{ name'inner' } } } }"
                                    "  node{ op_type'Constant' domain'other' attribute{ "
                                    "name'value' t{ " BYTES(
                                        16) " } } }"
                                            "  node{ op_type'Op' attribute{ name'list' "
                                            "tensors{ " BYTES(
                                                32) " } } }"
                                                    "  initializer{ name'w' " BYTES(
                                                        64) " }"
                                                            "  initializer{ name'x' " BYTES(
                                                                128) " } input{ name'x' }"
                                                                     "  sparse_initializer{ "
                                                                     "values{ name's' " BYTES(256) " } indices{ " BYTES(
                                                                         512) " } } }"
                                                                              "training_info{ "
                                                                              "algorithm{ "
                                                                              "initializer{ "
                                                                              "name'm' " BYTES(
                                                                                  1024) " } } }"
                                                                                        "functions{"
                                                                                        " name'F'"
                                                                                        "  node{ "
                                                                                        "output'e' "
                                                                                        "op_type'"
                                                                                        "Constant' "
                                                                                        "attribute{"
                                                                                        " name'"
                                                                                        "value' "
                                                                                        "t{ " BYTES(
                                                                                            2048) " } } }"
                                                                                                  "  attribute_proto{ name'default' t{ " BYTES(
                                                                                                      4096) " } } }";

TEST(each_tensor_counts_towards_one_figure)
{
    const message *bytes = wire(everywhere);
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    OK(onnxsize_measure(bytes->data, bytes->size, &sizes, &rig.error));
    assert_int_equal(sizes.constant_bytes, 1 + 2 + 2048);
    assert_int_equal(sizes.initializer_bytes, 8 + 64 + 1024);
    assert_int_equal(sizes.input_initializer_bytes, 4 + 128);
    assert_int_equal(sizes.other_tensor_bytes, 16 + 32 + 256 + 512 + 4096);
    assert_int_equal(sizes.tensor_bytes, 8191);
    assert_int_equal(sizes.tensor_count, 13);
    assert_int_equal(sizes.model_bytes, bytes->size);
    assert_int_equal(sizes.inline_bytes, bytes->size);
    assert_int_equal(sizes.external_bytes + sizes.missing_bytes, 0);
    assert_int_equal(sizes.limit, INT32_MAX - 16);
    assert_true(sizes.fits && sizes.fits_inline);
}

TEST(tensors_are_listed_in_the_order_of_the_source)
{
    const onnxsize_model *model = opened(wire(everywhere));
    assert_int_equal(onnxsize_model_tensor_count(model), 13);
    for (unsigned i = 0; i < 13; i++) {
        const onnxsize_tensor tensor = tensor_at(model, i);
        assert_int_equal(tensor.index, i);
        assert_int_equal(tensor.rank, 1);
        assert_int_equal(tensor.dims[0], 1U << i);
        assert_int_equal(tensor.storage, ONNXSIZE_STORAGE_RAW);
        SAME_BYTES(tensor_bytes(model, i), wire("*%u", 1U << i));
    }
    assert_string_equal(tensor_at(model, 0).name, "c");
    assert_string_equal(tensor_at(model, 0).path, "graph");
    assert_string_equal(tensor_at(model, 2).name, "inner");
    assert_string_equal(tensor_at(model, 2).path, "graph/loop.body");
    assert_string_equal(tensor_at(model, 5).name, "list");
    assert_string_equal(tensor_at(model, 12).name, "default");
}

TEST(a_tensor_is_found_by_a_name_that_only_it_has)
{
    onnxsize_model *model = opened(wire(everywhere));
    uint64_t index = 0;
    OK(onnxsize_model_find(model, "w", &index, &rig.error));
    assert_int_equal(index, 6);
    OK(onnxsize_model_find(model, "d", &index, &rig.error));
    assert_int_equal(index, 1);
    FAILS(AMBIGUOUS, onnxsize_model_find(model, "x", &index, &rig.error));
    SAYS("graph/loop.body");
    FAILS(NOT_FOUND, onnxsize_model_find(model, "nothing", &index, &rig.error));
    SAYS("\"nothing\"");
}

TEST(a_named_constant_also_answers_to_its_output)
{
    onnxsize_model *model = opened(wire(
        "graph{ node{ output'out' op_type'Constant' attribute{ name'value' t{ name'own' " BYTES(
            1) " } } } }"));
    uint64_t index = 1;
    assert_string_equal(tensor_at(model, 0).name, "own");
    OK(onnxsize_model_find(model, "own", &index, &rig.error));
    OK(onnxsize_model_find(model, "out", &index, &rig.error));
    assert_int_equal(index, 0);
}

TEST(a_size_is_elements_times_bits_rounded_up)
{
    /* By type, from the comments on TensorProto.DataType. */
    static const unsigned bits[] = {0,   32, 8, 8, 16, 16, 32, 64, 0, 8, 16, 64, 32, 64, 64,
                                    128, 16, 8, 8, 8,  8,  4,  4,  4, 8, 2,  2,  6,  6};
    for (unsigned type = 0; type < COUNT(bits); type++) {
        assert_int_equal(onnxsize_type_bits((int32_t)type), bits[type]);
        for (unsigned count = 0; bits[type] && count <= 9; count++) {
            const message *bytes =
                wire("graph{ initializer{ dims:%u dims:3 data_type:%u } }", count, type);
            const onnxsize_sizes sizes = sizes_of(opened(bytes));
            assert_int_equal(sizes.tensor_bytes, (count * 3 * bits[type] + 7) / 8);
            assert_int_equal(sizes.missing_bytes, sizes.tensor_bytes);
        }
    }
}

TEST(scalars_strings_and_later_types_have_sizes)
{
    const onnxsize_model *model =
        opened(wire("graph{ initializer{ data_type:11 double_data!1 *8 }"
                    "initializer{ dims:3 data_type:8 string_data'ab' string_data'' string_data'c' }"
                    "initializer{ dims:2 data_type:99 raw_data{ *5 } } }"));
    assert_int_equal(tensor_at(model, 0).bytes, 8);
    assert_int_equal(tensor_at(model, 0).rank, 0);
    assert_int_equal(tensor_at(model, 0).storage, ONNXSIZE_STORAGE_TYPED);
    assert_int_equal(tensor_at(model, 1).bytes, 3);
    assert_int_equal(tensor_at(model, 2).bytes, 5);
    assert_int_equal(tensor_at(model, 2).type, 99);
}

TEST(inline_bytes_are_exact_on_both_sides_of_each_varint_boundary)
{
    enum { NEAR = 40 }; /* more than the tags and lengths around the data, which cross it first */
    for (unsigned shift = 7; shift <= 56; shift += 7) {
        const uint64_t boundary = UINT64_C(1) << shift;
        for (uint64_t size = boundary - NEAR; size <= boundary + 1; size++) {
            const message *bytes =
                wire("ir_version:8 graph{ initializer{ dims:%" PRIu64 " data_type:2"
                     "  external_data{ key'location' value'absent' } data_location:1 } }",
                     size);
            const onnxsize_sizes sizes = sizes_of(opened(bytes));
            const uint64_t tensor = 1 + varint_size(size) + 2 + field_size(size);
            assert_int_equal(sizes.inline_bytes, 2 + field_size(field_size(tensor)));
            assert_int_equal(sizes.model_bytes, bytes->size);
            assert_int_equal(sizes.graph_bytes, bytes->size - 4);
            assert_int_equal(sizes.external_bytes, size);
            assert_int_equal(sizes.fits_inline, size < INT32_MAX);
        }
    }
    assert_int_equal(rig.files.asked, 0);
}

TEST(a_model_fits_up_to_the_limit_and_no_further)
{
    const message *bytes = wire(everywhere);
    const onnxsize_model *model = opened(bytes);
    for (uint64_t limit = bytes->size - 1; limit <= bytes->size + 1; limit++) {
        onnxsize_sizes sizes = {.struct_size = sizeof sizes};
        uint64_t errors = 0;
        OK(onnxsize_model_measure(model, limit, &sizes, &rig.error));
        OK(onnxsize_model_check(model, limit, NULL, NULL, &errors, &rig.error));
        assert_int_equal(sizes.limit, limit);
        assert_int_equal(sizes.fits, limit >= bytes->size);
        assert_int_equal(sizes.fits_inline, limit >= bytes->size);
        assert_int_equal(errors, limit < bytes->size);
    }
}

TEST(bulk_is_listed_largest_first)
{
    const onnxsize_model *model = opened(wire("doc_string{ *1000 } graph{ initializer{ " BYTES(
        9000) " }"
              "  node{ output'y' op_type'Tree' attribute{ name'small' s{ *100 } }"
              "                                attribute{ name'weights' floats{ *4000 } } } }"));
    onnxsize_bulk bulk = {.struct_size = sizeof bulk};
    assert_int_equal(onnxsize_model_bulk_count(model), 2);
    OK(onnxsize_model_bulk(model, 0, &bulk, &rig.error));
    assert_in_range(bulk.bytes, 4000, field_size(field_size(7) + field_size(4000)));
    assert_string_equal(bulk.path, "graph");
    assert_string_equal(bulk.node, "y");
    assert_string_equal(bulk.op_type, "Tree");
    assert_string_equal(bulk.name, "weights");
    OK(onnxsize_model_bulk(model, 1, &bulk, &rig.error));
    assert_in_range(bulk.bytes, 1000, field_size(1000));
    assert_string_equal(bulk.path, "model");
    assert_string_equal(bulk.node, "");
}

TEST(only_the_largest_bulk_is_kept)
{
    enum { NODES = 50, KEPT = 32, STEP = 100, SMALLEST = 1000 };
    message *bytes = wire("");
    for (unsigned i = 0; i < NODES; i++)
        wire_append(bytes, "graph{ node{ attribute{ name'a' s{ *%u } } } }",
                    SMALLEST + i * 7 % NODES * STEP);
    const onnxsize_model *model = opened(bytes);
    assert_int_equal(onnxsize_model_bulk_count(model), KEPT);
    for (unsigned i = 0; i < KEPT; i++) {
        onnxsize_bulk bulk = {.struct_size = sizeof bulk};
        OK(onnxsize_model_bulk(model, i, &bulk, &rig.error));
        assert_int_equal((bulk.bytes - SMALLEST) / STEP, NODES - 1 - i);
    }
}

TEST(measuring_checking_and_planning_read_no_weights)
{
    enum { TENSORS = 4, SIZE = 1 << 28, READ_PER_TENSOR = 4096 };
    message *bytes = wire("ir_version:8 opset_import{}");
    for (unsigned i = 0; i < TENSORS; i++)
        wire_append(bytes, "graph{ initializer{ dims:%u data_type:1 %s{ ~%u } name'w%u' } }",
                    SIZE / 4, i % 2 ? "raw_data" : "float_data", SIZE, i);
    feed from = {.bytes = bytes};
    const onnxsize_model *model = opened_feed(&from);
    uint64_t errors = 1;
    assert_int_equal(sizes_of(model).tensor_bytes, TENSORS * SIZE);
    OK(onnxsize_model_check(model, ONNXSIZE_LIMIT, NULL, NULL, &errors, &rig.error));
    assert_int_equal(errors, 0);
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    const onnxsize_plan *plan = planned(model);
    OK(onnxsize_plan_verify(plan, &rig.error));
    assert_int_equal(output_at(plan, 1).bytes, TENSORS * SIZE);
    assert_in_range(from.total, 1, TENSORS * READ_PER_TENSOR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(each_tensor_counts_towards_one_figure),
        RUN(tensors_are_listed_in_the_order_of_the_source),
        RUN(a_tensor_is_found_by_a_name_that_only_it_has),
        RUN(a_named_constant_also_answers_to_its_output),
        RUN(a_size_is_elements_times_bits_rounded_up),
        RUN(scalars_strings_and_later_types_have_sizes),
        RUN(inline_bytes_are_exact_on_both_sides_of_each_varint_boundary),
        RUN(a_model_fits_up_to_the_limit_and_no_further),
        RUN(bulk_is_listed_largest_first),
        RUN(only_the_largest_bulk_is_kept),
        RUN(measuring_checking_and_planning_read_no_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
