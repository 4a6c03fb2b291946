/* The graph reader, detach and attach when memory runs out, a callback fails or a call is wrong.
 * tests/graph compares their results with onnx. */
#include "harness.h"

#define ELSEWHERE "dims:4 data_type:1 data_location:1 external_data{ key'location' value'a' } "

/* It has a graph in pieces, a subgraph and a function, with a weight in each. `%s` is what the
 * last node reads. */
#define MODEL                                                                                      \
    "ir_version:8 graph{ initializer{ name'w' dims:256 data_type:1 raw_data{ *1024 } } "           \
    "  node{ input'w' output't' op_type'F' attribute{ name'p' t{ " ELSEWHERE "} } } } "            \
    "graph{ node{ input't' output'u' op_type'If' attribute{ name'b' "                              \
    "    g{ initializer{ name'k' " ELSEWHERE "} output{ name'k' } } } "                            \
    "    attribute{ name'list' 8{ 1 -2 300 } 8:4 7{ <00 00 c0 3f> } } } "                          \
    "  node{ input'%s' output'y' op_type'Neg' } input{ name'x' } output{ name'y' } } "             \
    "25{ 1'F' 4'a' 5'b' 7{ @Node output'c' op_type'Constant' attribute{ name'value' 21'p' } } "    \
    "  7{ @Node input'a' input'c' output'b' op_type'Add' } }"

static const onnxsize_part unset = {.struct_size = sizeof unset};

static onnxsize_status count_nodes(const onnxsize_model *model, unsigned *count)
{
    onnxsize_graph_reader *reader = NULL;
    onnxsize_status status = onnxsize_graph_open(model, &reader, &rig.error);
    onnxsize_part graph = unset;
    onnxsize_part node = unset;
    onnxsize_graph_next(reader, NULL, ONNXSIZE_PART_GRAPH, &graph);
    for (*count = 0; onnxsize_graph_next(reader, &graph, ONNXSIZE_PART_NODE, &node);)
        ++*count;
    if (status == ONNXSIZE_OK)
        status = onnxsize_graph_status(reader, &rig.error);
    onnxsize_graph_free(reader);
    return status;
}

static onnxsize_status whole_job(const onnxsize_model *from, uint32_t flags)
{
    unsigned nodes = 0;
    capture *small = new_capture();
    onnxsize_model *model = NULL;
    onnxsize_status status = count_nodes(from, &nodes);
    assert_true(status != ONNXSIZE_OK || nodes == 3);
    if (status == ONNXSIZE_OK)
        status = onnxsize_model_detach(from, "k", flags, capture_write, small, &rig.error);
    if (status == ONNXSIZE_OK)
        status = try_open(&small->bytes, &model);
    if (status == ONNXSIZE_OK)
        status = onnxsize_model_attach(model, from, "k", 0, &rig.error);
    return status;
}

static void fail_each(bool allocation, uint32_t flags)
{
    for (uint64_t at = 1;; at++) {
        rig_tear_down(NULL);
        rig_set_up(NULL);
        static fault reads;
        static feed source;
        reads = (fault){0};
        source = (feed){.bytes = wire(MODEL, "u"), .fault = &reads};
        const onnxsize_model *from = opened_feed(&source);
        fault *armed = allocation ? &rig.heap.fault : &reads;
        *armed = (fault){.at = at};
        const onnxsize_status status = whole_job(from, flags);
        if (!fault_struck(armed)) {
            OK(status);
            assert_true(at > 2);
            return;
        }
        expect_status(allocation ? ONNXSIZE_ERROR_MEMORY : ONNXSIZE_ERROR_CALLBACK, status,
                      __FILE__, __LINE__);
    }
}

TEST(each_allocation_may_fail)
{
    fail_each(true, 0);
    fail_each(true, ONNXSIZE_DETACH_TO_LOAD);
}

TEST(each_read_may_fail)
{
    fail_each(false, 0);
    fail_each(false, ONNXSIZE_DETACH_TO_LOAD);
}

TEST(a_refusal_is_never_lost_to_a_failed_allocation_and_uses_the_callers_terms)
{
    static const onnxsize_spelling spellings[] = {
        {"ONNXSIZE_ATTACH_EDITED", "--edited"}, {"onnxsize_model_detach", "inputs"}, {NULL, NULL}};
    rig.open.spellings = spellings;
    const onnxsize_model *from = opened(wire(MODEL, "u"));
    capture *small = new_capture();
    /* With an input of a new name, the guard also seeks the ends of a cut. */
    const onnxsize_model *edited = opened(wire(MODEL " graph{ input{ name'new' } }", "x"));
    OK(onnxsize_model_detach(edited, "k", 0, capture_write, small, &rig.error));
    onnxsize_model *model = opened(&small->bytes);
    onnxsize_status status = ONNXSIZE_ERROR_MEMORY;
    for (uint64_t at = 1; status == ONNXSIZE_ERROR_MEMORY; at++) {
        rig.heap.fault = (fault){.at = at};
        status = onnxsize_model_attach(model, from, "k", 0, &rig.error);
    }
    rig.heap.fault = (fault){0};
    FAILS(REFUSED, status);
    SAYS("weights \"w\", \"p\", \"k\" are");
    SAYS("pass --edited; otherwise give the tool inputs");
    assert_int_equal(tensor_at(model, 0).storage, ONNXSIZE_STORAGE_EXTERNAL);
    OK(onnxsize_model_attach(model, from, "k", ONNXSIZE_ATTACH_EDITED, &rig.error));
    SAME_BYTES(tensor_bytes(model, 0), wire("*1024"));
}

TEST(memory_does_not_grow_with_the_nodes)
{
    size_t peaks[2];
    for (unsigned i = 0; i < COUNT(peaks); i++) {
        const unsigned nodes = i ? 5000 : 1;
        message *bytes = wire("");
        for (unsigned n = 0; n < nodes; n++)
            wire_append(bytes, "@Graph node{ input'a' op_type'Abs' attribute{ name'i' 3:1 } }");
        rig.open.root = ONNXSIZE_ROOT_GRAPH;
        const onnxsize_model *model = opened(bytes);
        const size_t before = rig.heap.peak = rig.heap.bytes;
        unsigned counted = 0;
        OK(count_nodes(model, &counted));
        assert_int_equal(counted, nodes);
        peaks[i] = rig.heap.peak - before;
    }
    assert_int_equal(peaks[0], peaks[1]);
}

TEST(parts_can_be_found_by_name_and_numbers_are_copied_up_to_the_capacity)
{
    onnxsize_graph_reader *reader = NULL;
    OK(onnxsize_graph_open(opened(wire(MODEL, "u")), &reader, &rig.error));
    onnxsize_part node = unset;
    onnxsize_part part = unset;
    assert_true(onnxsize_graph_find(reader, NULL, ONNXSIZE_PART_GRAPH, NULL, &part));
    for (int i = 0; i < 2; i++)
        assert_true(onnxsize_graph_next(reader, &part, ONNXSIZE_PART_NODE, &node));
    assert_true(onnxsize_graph_find(reader, &node, ONNXSIZE_PART_ATTRIBUTE, "list", &part));
    int64_t ints[] = {9, 9, 9, 9};
    float real = 0;
    assert_int_equal(onnxsize_graph_numbers(reader, &part, ONNXSIZE_TYPE_INT64, ints, 3), 4);
    assert_true(ints[0] == 1 && ints[1] == -2 && ints[2] == 300 && ints[3] == 9);
    assert_int_equal(onnxsize_graph_numbers(reader, &part, ONNXSIZE_TYPE_FLOAT, &real, 1), 1);
    assert_true(real == 1.5F);

    /* A search begins anew, and may end in its own parent. What is not found holds nothing. */
    assert_true(onnxsize_graph_find(reader, &node, ONNXSIZE_PART_ATTRIBUTE, "b", &part));
    assert_false(onnxsize_graph_find(reader, &node, ONNXSIZE_PART_ATTRIBUTE, "lis", &part));
    assert_true(!part.kind && !part.name.size && part.index == ONNXSIZE_NONE);
    assert_false(onnxsize_graph_find(reader, &part, ONNXSIZE_PART_GRAPH, NULL, &part));
    assert_true(onnxsize_graph_find(reader, &node, ONNXSIZE_PART_ATTRIBUTE, "list", &node));
    OK(onnxsize_graph_status(reader, &rig.error));
    onnxsize_graph_free(reader);
}

TEST(a_wrong_call_sticks)
{
    const onnxsize_model *model = opened(wire(MODEL, "u"));
    const char *const words[] = {"struct_size", "struct_size", "holds parts", "holds parts",
                                 "INT64"};
    for (size_t i = 0; i < COUNT(words); i++) {
        onnxsize_graph_reader *reader = NULL;
        onnxsize_part graph = unset;
        onnxsize_part part = i ? unset : (onnxsize_part){0};
        OK(onnxsize_graph_open(model, &reader, &rig.error));
        assert_true(onnxsize_graph_next(reader, NULL, ONNXSIZE_PART_GRAPH, &graph));
        const int32_t kind = i == 2 ? ONNXSIZE_PART_ATTRIBUTE : i == 3 ? -1 : ONNXSIZE_PART_NODE;
        if (i == 4)
            assert_false(onnxsize_graph_numbers(reader, &graph, ONNXSIZE_TYPE_BOOL, NULL, 0));
        else
            assert_false(onnxsize_graph_next(reader, &graph, kind, i == 1 ? NULL : &part));
        part = unset;
        assert_false(onnxsize_graph_next(reader, &graph, ONNXSIZE_PART_NODE, &part));
        FAILS(ARGUMENT, onnxsize_graph_status(reader, &rig.error));
        SAYS(words[i]);
        onnxsize_graph_free(reader);
    }
    onnxsize_graph_reader *reader = NULL;
    FAILS(ARGUMENT, onnxsize_graph_open(NULL, &reader, &rig.error));
    FAILS(ARGUMENT, onnxsize_graph_status(NULL, &rig.error));
    FAILS(ARGUMENT, onnxsize_model_detach(model, NULL, 0, NULL, NULL, &rig.error));
    FAILS(ARGUMENT, onnxsize_model_detach(model, NULL, 2, capture_write, NULL, &rig.error));
    FAILS(ARGUMENT, onnxsize_model_attach(NULL, model, NULL, 0, &rig.error));
    FAILS(ARGUMENT, onnxsize_model_attach(opened(wire(MODEL, "u")), model, NULL, 8, &rig.error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(each_allocation_may_fail),
        RUN(each_read_may_fail),
        RUN(a_refusal_is_never_lost_to_a_failed_allocation_and_uses_the_callers_terms),
        RUN(memory_does_not_grow_with_the_nodes),
        RUN(parts_can_be_found_by_name_and_numbers_are_copied_up_to_the_capacity),
        RUN(a_wrong_call_sticks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
