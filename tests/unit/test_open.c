/* Opening: the forms that protobuf allows, bad input, the stated limits, and odd sources. */
#include <errno.h>
#include <stdio.h>

#include "harness.h"

static const char plain[] =
    "ir_version:8 graph{ initializer{ dims:2 dims:50 data_type:1 name'w' raw_data{ *400 } } }";

static onnxsize_status open_status(const message *bytes)
{
    onnxsize_model *model = NULL;
    return try_open(bytes, &model);
}

static onnxsize_status measure_status(const message *bytes)
{
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    return onnxsize_measure(bytes->data, bytes->size, &sizes, &rig.error);
}

TEST(every_spelling_of_a_tensor_means_the_same)
{
    static const char *const spellings[] = {
        "raw_data{ *16 } name'w' data_type:1 dims:1 dims:4",
        "dims{ 1 4 } data_type:1 name'w' raw_data{ *16 }",
        "dims{ 1 } data_type:7 dims{} name'old' dims:4 name'w' data_type:1 raw_data{ *16 }",
        "dims:1 dims:4 data_type:1 name'w' raw_data{ *3/9 } raw_data{ *16 }",
        "dims!0 <81 80 00> <88 00> 4 data_type:1 name'w' raw_data!2 <90 80 80 00> *16",
        "dims:1 90:7 dims:4 91!1 *8 data_type:1 92{ *9 } name'w' 93!5 *4 raw_data{ *16 }",
        "dims:1 dims:4 94!3 dims:9 95!3 95!4 94!4 data_type:1 name'w' raw_data{ *16 }",
        "dims:1 dims:4 data_type:1 name'w' float_data{ *16 }",
        "dims:1 dims:4 data_type:1 float_data{} name'w' raw_data{ *16 } doc_string'd' 16{ 1'k' }",
        "dims:1 dims:4 data_type:1 name'w' raw_data{ *16 } data_location:0",
    };
    for (size_t i = 0; i < COUNT(spellings); i++) {
        const message *bytes = wire("graph{ initializer{ %s } }", spellings[i]);
        const onnxsize_model *model = opened(bytes);
        const onnxsize_tensor tensor = tensor_at(model, 0);
        assert_string_equal(tensor.name, "w");
        assert_int_equal(tensor.type, ONNXSIZE_TYPE_FLOAT);
        assert_true(tensor.rank == 2 && tensor.dims[0] == 1 && tensor.dims[1] == 4);
        SAME_BYTES(tensor_bytes(model, 0), wire("*16"));
        SAME_BYTES(written(planned(model), 0), bytes);
    }
}

TEST(a_graph_in_pieces_is_one_graph)
{
    const onnxsize_model *model =
        opened(wire("graph{ input{ name'w' } } ir_version:8"
                    "graph{ initializer{ dims:4 data_type:2 name'w' raw_data{ *4 } } }"));
    assert_int_equal(tensor_at(model, 0).kind, ONNXSIZE_KIND_INPUT_INITIALIZER);
}

TEST(a_bare_graph_or_tensor_opens_as_its_root_says)
{
    const char *tensor = "dims:4 data_type:2 name'w' raw_data{ *4 }";
    rig.open.root = ONNXSIZE_ROOT_GRAPH;
    const message *graph = wire("@Graph initializer{ %s }", tensor);
    assert_int_equal(sizes_of(opened(graph)).graph_bytes, graph->size);
    SAME_BYTES(tensor_bytes(opened(graph), 0), wire("*4"));
    rig.open.root = ONNXSIZE_ROOT_TENSOR;
    SAME_BYTES(tensor_bytes(opened(wire("@Tensor %s", tensor)), 0), wire("*4"));
}

TEST(a_model_cut_off_anywhere_says_where_it_ends)
{
    enum { GRAPH_START = 2 };
    const message *whole = wire(plain);
    for (size_t size = GRAPH_START + 1; size < whole->size; size++) {
        const message cut = {.data = whole->data, .size = size};
        char number[32];
        (void)snprintf(number, sizeof number, " %u", (unsigned)size);
        FAILS(TRUNCATED, open_status(&cut));
        SAYS(number);
        onnxsize_model *model = NULL;
        FAILS(TRUNCATED, try_open_feed(&(feed){.bytes = &cut}, &model));
        SAYS(number);
    }
}

TEST(broken_wire_format_is_refused_with_its_offset)
{
    static const char *const faults[] = {
        "5!6",                                    /* no such wire type */
        "0:1",                                    /* no such field number */
        "5!2 9 *3",                               /* longer than its message */
        "5!2 -1",                                 /* a length that would wrap */
        "90!0 <ff ff ff ff ff ff ff ff ff ff 1>", /* a varint of eleven bytes */
        "90!1 *3",                                /* a fixed field cut off by its message */
        "90!4",                                   /* the end of a group that never began */
    };
    for (size_t i = 0; i < COUNT(faults); i++) {
        FAILS(FORMAT,
              open_status(wire("doc_string{ *100 } graph{ %s } doc_string{ *50 }", faults[i])));
        SAYS(" 104");
    }
    FAILS(FORMAT, open_status(wire("graph{ 90!3 1:1 } doc_string{ *50 }")));
    FAILS(FORMAT, open_status(wire("graph{ 90!3 91!4 }")));
    FAILS(FORMAT, open_status(wire("graph{ initializer{ dims{ 1 <80> } } }")));
    FAILS(FORMAT, open_status(wire("graph{ initializer{ float_data{ *5 } } }")));
}

TEST(a_shape_that_is_negative_or_overflows_is_refused_by_name)
{
    static const char *const shapes[] = {"dims:-1", "dims:-2 dims:-2", "dims:0 dims:-1",
                                         "dims:4294967296 dims:4294967296",
                                         "dims:4611686018427387904"};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        FAILS(FORMAT,
              measure_status(wire("graph{ initializer{ %s data_type:1 name'w' } }", shapes[i])));
        SAYS("\"w\"");
    }
}

TEST(tensors_whose_sum_overflows_are_refused)
{
    message *bytes = wire("");
    for (unsigned i = 0; i < 64; i++)
        wire_append(bytes, "graph{ initializer{ dims:%" PRIu64 " data_type:2 } }",
                    UINT64_C(1) << 58);
    FAILS(FORMAT, measure_status(bytes));
}

TEST(a_tensor_that_contradicts_itself_is_named_and_never_guessed_at)
{
    static const char *const contents[] = {
        "raw_data{ *2047 }",
        "raw_data{ *2049 }",
        "float_data{ *2044 }",
        "int64_data{ 1 2 }",
        "raw_data{ *2048 } float_data{ *2048/1 }",
        "raw_data{ *2044 } external_data{ key'location' value'a' } data_location:1",
        "float_data{ *2048 } external_data{ key'location' value'a' } data_location:1",
        "data_location:1",
        "external_data{ key'location' value'a' } external_data{ key'length' value'7' } 14:1",
        "external_data{ key'location' value'a' } external_data{ key'offset' value'-1' } 14:1",
        "external_data{ key'location' value'a' } external_data{ key'offset' value'1x' } 14:1",
        "external_data{ key'location' value'a' } 13{ 1'offset' 2'18446744073709551616' } 14:1",
    };
    add_file("a", wire("*4096"));
    for (size_t i = 0; i < COUNT(contents); i++) {
        const onnxsize_model *model = opened(wire(
            "ir_version:8 opset_import{} graph{ initializer{ dims:512 data_type:1 name'w' %s } }",
            contents[i]));
        assert_int_equal(tensor_at(model, 0).storage, ONNXSIZE_STORAGE_UNCLEAR);
        message *notes = wire("");
        uint64_t errors = 0;
        OK(onnxsize_model_check(model, ONNXSIZE_LIMIT, note_report, notes, &errors, &rig.error));
        assert_int_equal(errors, 1);
        CONTAINS(as_text(notes), "\"w\"");
        onnxsize_reader *reader = NULL;
        FAILS(FORMAT, onnxsize_reader_open_tensor(model, 0, &reader, &rig.error));
    }
}

TEST(names_reach_messages_as_text)
{
    FAILS(FORMAT, measure_status(
                      wire("graph{ initializer{ dims:-1 name{ '%s' <1b ff 0> 'z' } } }", "%s%n")));
    SAYS("\"%s%n\\x1b\\xff\\x00z\"");
    FAILS(FORMAT, measure_status(wire("graph{ initializer{ dims:-1 name{ *9000 } } }")));
    const onnxsize_tensor tensor =
        tensor_at(opened(wire("graph{ initializer{ data_type:1 name{ 'a' <0> 'b' } } }")), 0);
    assert_int_equal(tensor.name_size, 3);
    assert_memory_equal(tensor.name, "a\0b", 4);
}

/* Subgraphs one inside another, with a tensor in the innermost. It is written from the outside
 * in, with lengths padded to one size, so that the time is linear. */
static message *nested(unsigned subgraphs)
{
    enum { HEADER = 5 };
    static const uint8_t tags[] = {1 << 3 | 2, 5 << 3 | 2, 6 << 3 | 2}; /* node, attribute, g */
    const message *inner = wire("@Graph initializer{ dims:2000 data_type:2 raw_data{ *2000 } }");
    message *out = wire("ir_version:8 opset_import{}");
    for (unsigned level = 0; level <= 3 * subgraphs; level++) {
        const size_t size = inner->size + (size_t)HEADER * (3 * subgraphs - level);
        const uint8_t header[HEADER] = {level ? tags[(level - 1) % 3] : 7 << 3 | 2,
                                        (uint8_t)(size | 0x80), (uint8_t)(size >> 7 | 0x80),
                                        (uint8_t)(size >> 14 | 0x80), (uint8_t)(size >> 21)};
        message_append(out, header, sizeof header);
    }
    message_append(out, inner->data, inner->size);
    return out;
}

TEST(nesting_is_limited_and_takes_no_stack)
{
    enum { DEEP = 30000 };
    OK(open_status(nested(1300)));
    FAILS(LIMIT, open_status(nested(1400)));
    SAYS("max_depth");
    rig.open.max_depth = 4 * DEEP;
    const onnxsize_model *model = opened(nested(DEEP));
    SAME_BYTES(tensor_bytes(model, 0), wire("*2000"));
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    assert_int_equal(sizes_of(opened(written(planned(model), 0))).tensor_bytes, 2000);
}

TEST(nested_groups_take_no_stack)
{
    enum { DEEP = 300000 };
    const message *begin = wire("15!3");
    message *bytes = wire("graph{}");
    for (unsigned i = 0; i < DEEP; i++)
        message_append(bytes, begin->data, begin->size);
    assert_int_not_equal(open_status(bytes), ONNXSIZE_OK);
}

TEST(check_tells_when_nesting_passes_what_protobuf_reads)
{
    /* The main graph is at level 1, and protobuf stops after 100. */
    for (unsigned subgraphs = 32; subgraphs <= 33; subgraphs++) {
        uint64_t errors = 0;
        OK(onnxsize_model_check(opened(nested(subgraphs)), ONNXSIZE_LIMIT, NULL, NULL, &errors,
                                &rig.error));
        assert_int_equal(errors, 1 + 3 * subgraphs + 1 > 100);
    }
}

TEST(too_many_tensors_are_refused_early_and_in_little_memory)
{
    enum { MOST = 100, MANY = 200000, LITTLE = 1 << 20 };
    const message *one = wire("graph{ initializer{ data_type:1 } }");
    message *bytes = wire("");
    for (unsigned i = 0; i < MANY; i++)
        message_append(bytes, one->data, one->size);
    rig.open.max_tensors = MOST;
    OK(open_status(&(message){.data = bytes->data, .size = MOST * one->size}));
    FAILS(LIMIT, open_status(&(message){.data = bytes->data, .size = (MOST + 1) * one->size}));
    SAYS("max_tensors");
    feed from = {.bytes = bytes};
    onnxsize_model *model = NULL;
    FAILS(LIMIT, try_open_feed(&from, &model));
    assert_true(from.total < bytes->size / 10 && rig.heap.peak < LITTLE);
}

TEST(a_long_name_that_many_tensors_borrow_is_not_copied_for_each)
{
    enum { NAME = 100000, PAIRS = 1000, MEMORY_PER_BYTE = 100 };
    message *node = wire("@Node output{ *%d } op_type'Constant'", NAME);
    for (unsigned i = 0; i < PAIRS; i++)
        wire_append(node, "@Node attribute{ t{} } attribute{ g{ node{ attribute{ 1'a' t{} } } } }");
    message *bytes = wire("@Graph node!2 %u", (unsigned)node->size);
    message_append(bytes, node->data, node->size);
    rig.open.root = ONNXSIZE_ROOT_GRAPH;
    assert_int_equal(onnxsize_model_tensor_count(opened(bytes)), 2 * PAIRS);
    assert_in_range(rig.heap.peak, 0, MEMORY_PER_BYTE * bytes->size);
}

TEST(a_long_location_is_refused_unread)
{
    const char *format = "graph{ initializer{ data_type:1 data_location:1"
                         "  external_data{ key'location' value{ %s } } } }";
    rig.open.max_location = 5;
    OK(open_status(wire(format, "'abcde'")));
    FAILS(LIMIT, open_status(wire(format, "'abcdef'")));
    SAYS("max_location");
    feed from = {.bytes = wire(format, "~1000000000")};
    onnxsize_model *model = NULL;
    FAILS(LIMIT, try_open_feed(&from, &model));
    assert_true(from.total < 1000000);
}

TEST(partial_reads_of_any_size_give_the_same_model)
{
    const message *bytes = wire(plain);
    for (size_t most = 1; most <= 20; most++) {
        feed from = {.bytes = bytes, .most = most};
        rig.open.read_size = 21 - most;
        SAME_BYTES(written(planned(opened_feed(&from)), 0), bytes);
    }
}

TEST(a_larger_read_size_means_fewer_calls)
{
    enum { TENSORS = 100, SIZE = 4000 };
    message *bytes = wire("");
    for (unsigned i = 0; i < TENSORS; i++)
        wire_append(bytes, "graph{ initializer{ dims:%u data_type:2 raw_data{ *%u } } }", SIZE,
                    SIZE);
    feed from = {.bytes = bytes};
    rig.open.read_size = bytes->size / 2 + SIZE;
    opened_feed(&from);
    assert_in_range(from.calls, 1, 2);
}

TEST(a_source_that_shrinks_is_an_error)
{
    message *bytes = wire("graph{ initializer{ dims:90000 data_type:2 raw_data{ *90000 } } }");
    feed from = {.bytes = bytes};
    const onnxsize_plan *plan = planned(opened_feed(&from));
    bytes->size = 50000;
    FAILS(TRUNCATED, onnxsize_plan_write(plan, 0, capture_write, new_capture(), NULL, &rig.error));
    SAYS("50,000");
}

/* Whether all outputs could be written, which is then at their planned sizes. */
static bool writes_as_planned(const onnxsize_plan *plan)
{
    for (uint64_t i = 0; i < onnxsize_plan_output_count(plan); i++) {
        capture *out = new_capture();
        if (onnxsize_plan_write(plan, i, capture_write, out, NULL, NULL))
            return false;
        assert_int_equal(out->bytes.size, output_at(plan, i).bytes);
    }
    return true;
}

TEST(a_source_that_changes_gives_an_error_or_outputs_of_the_planned_size)
{
    static const uint8_t values[] = {0x00, 0x0a, 0x4a, 0x7f, 0xff};
    message *bytes = wire("graph{ node{ input'x' input's' output'y' op_type'Reshape' }"
                          "initializer{ dims:2 data_type:7 name's' int64_data{ 1 -1 } }"
                          "initializer{ dims:3 data_type:3 name't' int32_data{ 1 -1 } 5:3 90:1 }"
                          "initializer{ dims:2 data_type:1 name'f' float_data{ *4 } 4!5 *4 }"
                          "initializer{ dims:8 data_type:2 name'r' raw_data{ *8 } } }");
    const onnxsize_model *model = opened(bytes);
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    rig.plan.threshold = 0;
    const onnxsize_plan *earlier = planned(model);
    size_t refused = 0;
    for (size_t i = 0; i < bytes->size * COUNT(values); i++) {
        uint8_t *byte = &bytes->data[i / COUNT(values)];
        const uint8_t before = *byte;
        *byte = values[i % COUNT(values)];
        onnxsize_plan *later = NULL;
        refused += !writes_as_planned(earlier);
        refused += try_plan(model, &later) || !writes_as_planned(later);
        *byte = before;
    }
    assert_true(refused > 0 && writes_as_planned(earlier));
}

static int32_t read_denied(void *user, uint64_t offset, void *buffer, size_t *size)
{
    (void)user, (void)offset, (void)buffer;
    *size = 0;
    return EACCES;
}

static int32_t read_too_much(void *user, uint64_t offset, void *buffer, size_t *size)
{
    (void)user, (void)offset;
    memset(buffer, 0, *size);
    ++*size;
    return 0;
}

TEST(a_failed_read_comes_back_with_its_code)
{
    onnxsize_source source = {
        .struct_size = sizeof source, .size = 100, .name = "bucket/key", .read = read_denied};
    onnxsize_model *model = NULL;
    FAILS(CALLBACK, onnxsize_model_open(&source, &rig.open, &model, &rig.error));
    assert_int_equal(rig.error.code, EACCES);
    source.flags = ONNXSIZE_SOURCE_ERRNO;
    FAILS(IO, onnxsize_model_open(&source, &rig.open, &model, &rig.error));
    assert_int_equal(rig.error.code, EACCES);
    SAYS("bucket/key");
    source.read = read_too_much;
    assert_int_not_equal(onnxsize_model_open(&source, &rig.open, &model, NULL), ONNXSIZE_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(every_spelling_of_a_tensor_means_the_same),
        RUN(a_graph_in_pieces_is_one_graph),
        RUN(a_bare_graph_or_tensor_opens_as_its_root_says),
        RUN(a_model_cut_off_anywhere_says_where_it_ends),
        RUN(broken_wire_format_is_refused_with_its_offset),
        RUN(a_shape_that_is_negative_or_overflows_is_refused_by_name),
        RUN(tensors_whose_sum_overflows_are_refused),
        RUN(a_tensor_that_contradicts_itself_is_named_and_never_guessed_at),
        RUN(names_reach_messages_as_text),
        RUN(nesting_is_limited_and_takes_no_stack),
        RUN(nested_groups_take_no_stack),
        RUN(check_tells_when_nesting_passes_what_protobuf_reads),
        RUN(too_many_tensors_are_refused_early_and_in_little_memory),
        RUN(a_long_name_that_many_tensors_borrow_is_not_copied_for_each),
        RUN(a_long_location_is_refused_unread),
        RUN(partial_reads_of_any_size_give_the_same_model),
        RUN(a_larger_read_size_means_fewer_calls),
        RUN(a_source_that_shrinks_is_an_error),
        RUN(a_source_that_changes_gives_an_error_or_outputs_of_the_planned_size),
        RUN(a_failed_read_comes_back_with_its_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
