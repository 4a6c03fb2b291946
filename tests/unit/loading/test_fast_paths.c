/* Opening has fast paths for runs of strings and for usual Constant nodes. The first node of a
 * model never takes one, so a node must give the same tensor whether it comes first or later. */
#include "../harness.h"

#define VALUE "attribute{ name'value' t{ dims:2 data_type:2 raw_data{ *2 } } type:4 } "
#define USUAL "node{ output'o' name'n' op_type'Constant' " VALUE "} "
#define USUALS USUAL USUAL USUAL

enum { BEFORE = 3 };

static const struct {
    const char *node;
    const char *name; /* of its first tensor */
    int32_t kind;
} forms[] = {
    {"output'x' name'n' op_type'Constant' " VALUE, "x", ONNXSIZE_KIND_CONSTANT},
    {VALUE "domain'' doc_string'd' op_type'Constant' output'x'", "x", ONNXSIZE_KIND_CONSTANT},
    {"op_type'Constant' " VALUE, "", ONNXSIZE_KIND_CONSTANT},
    {"output'x' output'y' op_type'Constant' " VALUE, "x", ONNXSIZE_KIND_CONSTANT},
    {"output'x' op_type'Constant' domain'ai.onnx' " VALUE, "x", ONNXSIZE_KIND_CONSTANT},
    {"output'x' op_type'Constant' domain'other' " VALUE, "value", ONNXSIZE_KIND_OTHER},
    {"output'x' op_type'Constant' op_type'Other' " VALUE, "value", ONNXSIZE_KIND_OTHER},
    {"output'x' op_type'Constant' " VALUE VALUE, "x", ONNXSIZE_KIND_CONSTANT},
    {"output'x' op_type'Constant' doc_string{ *600 } " VALUE, "x", ONNXSIZE_KIND_CONSTANT},
    {"output'x' op_type'Constant' attribute{ name'value'"
     " t{ dims:2000 data_type:2 name'own' raw_data{ *2000 } } type:4 }",
     "own", ONNXSIZE_KIND_CONSTANT},
    {"output'x' op_type'Constant' attribute{ name'value'"
     " t{ dims:2 data_type:2 } t{ raw_data{ *2 } } type:4 }",
     "x", ONNXSIZE_KIND_CONSTANT},
};

static void expect_form(const onnxsize_model *model, uint64_t index, size_t form, const char *path)
{
    const onnxsize_tensor tensor = tensor_at(model, index);
    assert_string_equal(tensor.name, forms[form].name);
    assert_string_equal(tensor.path, path);
    assert_int_equal(tensor.kind, forms[form].kind);
    SAME_BYTES(tensor_bytes(model, index), wire("*%d", (int)tensor.bytes));
}

TEST(a_node_gives_the_same_tensor_first_and_later)
{
    for (size_t i = 0; i < COUNT(forms); i++) {
        const char *node = forms[i].node;
        const onnxsize_model *first = opened(wire("graph{ node{ %s } " USUALS "}", node));
        const onnxsize_model *later = opened(wire("graph{ " USUALS "node{ %s } }", node));
        const onnxsize_model *in_function =
            opened(wire("graph{} functions{ name'f' " USUALS "node{ %s } }", node));
        expect_form(first, 0, i, "graph");
        expect_form(later, BEFORE, i, "graph");
        expect_form(in_function, BEFORE, i, "function:f");
        assert_int_equal(sizes_of(later).tensor_bytes, sizes_of(first).tensor_bytes);
        assert_int_equal(onnxsize_model_bulk_count(later), onnxsize_model_bulk_count(first));
    }
}

/* The lengths around the tensor take a second byte, so each of its frames must be right. */
TEST(a_later_constant_is_found_by_its_output_and_rewritten_in_its_place)
{
    static const char format[] = "graph{ " USUALS "node{ output'x' op_type'Constant' attribute{"
                                 " name'value' t{ dims:20 data_type:7 name'own' %s } type:4 } } }";
    onnxsize_model *model =
        opened(wire(format, "int64_data{ 0 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9 }"));
    const onnxsize_payload payload = payload_of(wire("*160"));
    OK(onnxsize_model_bind(model, "x", &payload, &rig.error));
    SAME_BYTES(written(planned(model), 0), wire(format, "raw_data{ *160 }"));
}

TEST(strings_of_every_length_are_counted_across_windows_and_other_fields)
{
    feed from = {.bytes =
                     wire("graph{ initializer{ dims:8 data_type:8 string_data'' string_data'a'"
                          " string_data{ *127 } string_data{ *128 } name'v' string_data{ *600 }"
                          " string_data{ *16384 } string_data'bc' string_data'' } }")};
    const onnxsize_model *models[] = {opened(from.bytes), opened_feed(&from)};
    for (size_t i = 0; i < COUNT(models); i++) {
        const onnxsize_tensor tensor = tensor_at(models[i], 0);
        assert_int_equal(tensor.storage, ONNXSIZE_STORAGE_TYPED);
        assert_int_equal(tensor.bytes, 1 + 127 + 128 + 600 + 16384 + 2);
        assert_string_equal(tensor.name, "v");
    }
}

TEST(every_failed_allocation_is_reported)
{
    message *graph = wire("");
    for (int i = 0; i < 200; i++)
        wire_append(graph, "@Graph " USUAL "initializer{ dims:1 data_type:2 name'w' raw_data'a' }");
    rig.open.root = ONNXSIZE_ROOT_GRAPH;
    onnxsize_status status = ONNXSIZE_ERROR_MEMORY;
    for (uint64_t at = 1; status != ONNXSIZE_OK; at++) {
        onnxsize_model *model = NULL;
        rig.heap.fault = (fault){.at = at};
        status = try_open(graph, &model);
        assert_int_equal(status, fault_struck(&rig.heap.fault) ? ONNXSIZE_ERROR_MEMORY : 0);
    }
}

TEST(the_limit_on_tensors_holds)
{
    onnxsize_model *model = NULL;
    rig.open.max_tensors = 2 * BEFORE - 1;
    FAILS(LIMIT, try_open(wire("graph{ " USUALS USUALS "}"), &model));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(a_node_gives_the_same_tensor_first_and_later),
        RUN(a_later_constant_is_found_by_its_output_and_rewritten_in_its_place),
        RUN(strings_of_every_length_are_counted_across_windows_and_other_fields),
        RUN(every_failed_allocation_is_reported),
        RUN(the_limit_on_tensors_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
