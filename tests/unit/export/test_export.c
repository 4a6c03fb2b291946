/* The builder, tracing and the streams where only C can test them: at scale, short of memory, and
 * in the host's byte order. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "../doubles.h"

enum { IR_VERSION = 10, NAME_SIZE = 24 };

static const int16_t numbers[] = {0x0102, 0x0304};
static const onnxsize_payload pair = {.struct_size = sizeof pair,
                                      .type = ONNXSIZE_TYPE_INT16,
                                      .rank = 1,
                                      .dims = (const int64_t[]){2},
                                      .data = numbers};
#define PAIR_FIELDS "dims:2 data_type:5 name'w' raw_data{ <02 01 04 03> }"

static onnxsize_status build(void (*describe)(onnxsize_builder *, size_t), size_t count,
                             heap *counts, onnxsize_model **model)
{
    const onnxsize_allocator allocator = heap_allocator(counts);
    onnxsize_builder *builder = NULL;
    *model = NULL;
    onnxsize_status status = onnxsize_builder_create(IR_VERSION, &allocator, &builder, NULL);
    onnxsize_builder_begin_graph(builder, "g");
    describe(builder, count);
    onnxsize_builder_end(builder);
    if (status == ONNXSIZE_OK)
        status = onnxsize_builder_finish(builder, model, NULL);
    onnxsize_builder_free(builder);
    return status;
}

static uint64_t model_bytes(const onnxsize_model *model)
{
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    assert_int_equal(onnxsize_model_measure(model, ONNXSIZE_LIMIT, &sizes, NULL), ONNXSIZE_OK);
    assert_int_equal(sizes.missing_bytes, 0);
    return sizes.model_bytes;
}

/* Of a model whose graph, "g", has this much besides its name. */
static uint64_t expected_model_bytes(uint64_t content)
{
    return 2 + field_size(field_size(1) + content);
}

static void assert_holds(capture *sink, const char *text)
{
    message expected = {0};
    message_write(&expected, text);
    assert_int_equal(sink->bytes.size, expected.size);
    assert_memory_equal(sink->bytes.data, expected.data, expected.size);
    message_free(&expected);
    message_free(&sink->bytes);
}

static void assert_written_as(const onnxsize_model *model, const char *text)
{
    onnxsize_plan *plan = NULL;
    capture sink = {0};
    assert_int_equal(onnxsize_plan_create(model, NULL, &plan, NULL), ONNXSIZE_OK);
    assert_int_equal(onnxsize_plan_write(plan, 0, capture_write, &sink, NULL, NULL), ONNXSIZE_OK);
    onnxsize_plan_free(plan);
    assert_holds(&sink, text);
}

static void wide(onnxsize_builder *builder, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char name[NAME_SIZE];
        (void)snprintf(name, sizeof name, "%07lu", (unsigned long)i);
        const char *names[] = {name};
        onnxsize_builder_tensor(builder, name, &pair);
        onnxsize_builder_begin_node(builder, "Neg", names, 1, names, 1);
        onnxsize_builder_end(builder);
    }
}

static void a_million_nodes_and_tensors_take_linear_memory(void **state)
{
    (void)state;
    enum { MILLION = 1000000, TIMES = 10, SLACK = 2, DIGITS = 7 };
    const uint64_t node = field_size(2 * field_size(DIGITS) + field_size(strlen("Neg")));
    const uint64_t tensor = field_size(2 + 2 + field_size(DIGITS) + field_size(sizeof numbers));
    heap few = {0};
    heap many = {0};
    onnxsize_model *model = NULL;
    assert_int_equal(build(wide, MILLION / TIMES, &few, &model), ONNXSIZE_OK);
    onnxsize_model_free(model);
    assert_int_equal(build(wide, MILLION, &many, &model), ONNXSIZE_OK);
    assert_int_equal(model_bytes(model), expected_model_bytes(MILLION * (node + tensor)));
    onnxsize_model_free(model);
    assert_true(many.peak < few.peak * TIMES * SLACK);
    assert_true(many.fault.calls < few.fault.calls * TIMES);
}

static void deep(onnxsize_builder *builder, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        onnxsize_builder_begin_node(builder, "If", NULL, 0, NULL, 0);
        onnxsize_builder_begin_attribute(builder, "a", ONNXSIZE_ATTRIBUTE_GRAPH);
        onnxsize_builder_begin_graph(builder, "g");
    }
    onnxsize_builder_tensor(builder, "w", &pair);
    for (size_t i = 0; i < 3 * count; i++)
        onnxsize_builder_end(builder);
}

static void nesting_is_limited_by_neither_the_stack_nor_max_depth(void **state)
{
    (void)state;
    enum { LEVELS = 30000, TYPE_FIELD_BYTES = 3 };
    uint64_t content = field_size(2 + 2 + field_size(1) + field_size(sizeof numbers));
    for (size_t i = 0; i < LEVELS; i++) {
        const uint64_t graph = field_size(field_size(1) + content);
        content = field_size(field_size(2) + field_size(field_size(1) + graph + TYPE_FIELD_BYTES));
    }
    heap counts = {0};
    onnxsize_model *model = NULL;
    assert_int_equal(build(deep, LEVELS, &counts, &model), ONNXSIZE_OK);
    assert_int_equal(model_bytes(model), expected_model_bytes(content));
    onnxsize_model_free(model);
}

/* A string of `count` bytes makes a field long enough to be linked. */
static void varied(onnxsize_builder *builder, size_t count)
{
    enum { LONGEST = 2000 };
    uint8_t bytes[LONGEST];
    assert_true(count <= sizeof bytes);
    pattern_fill(0, 0, bytes, count);
    onnxsize_builder_value(builder, ONNXSIZE_VALUE_INPUT, "x", "seq(float[\"n\",3])");
    onnxsize_builder_tensor(builder, "w", &pair);
    onnxsize_builder_begin_strings(builder, "s", NULL, 0);
    onnxsize_builder_string(builder, bytes, count);
    onnxsize_builder_end(builder);
    deep(builder, 1);
    onnxsize_builder_metadata(builder, "k", "v");
}

static void the_builder_survives_the_failure_of_each_allocation(void **state)
{
    (void)state;
    enum { STRING_BYTES = 2000 };
    for (uint64_t at = 1;; at++) {
        heap counts = {.fault.at = at};
        onnxsize_model *model = NULL;
        const onnxsize_status status = build(varied, STRING_BYTES, &counts, &model);
        const bool struck = fault_struck(&counts.fault);
        counts.fault.at = 0;
        assert_int_equal(status, struck ? ONNXSIZE_ERROR_MEMORY : ONNXSIZE_OK);
        assert_true(struck == !model);
        if (model)
            assert_written_as(model, "ir_version:10 graph{ node{ op_type'If' attribute{ name'a' "
                                     "g{ name'g' initializer{ " PAIR_FIELDS " } } 20:5 } } name'g' "
                                     "initializer{ " PAIR_FIELDS " } "
                                     "initializer{ data_type:8 6{ *2000 } name's' } "
                                     "11{ 1'x' 2{ 4{ 1{ 1{ 1:1 2{ 1{ 2'n' } 1{ 1:3 } } } } } } } "
                                     "16{ 1'k' 2'v' } }");
        onnxsize_model_free(model);
        assert_int_equal(counts.blocks, 0);
        if (!struck)
            break;
    }
}

/* In a subgraph, "w" is its own tensor and "s" the outer one, which Tile needs inline. */
static const char nested_uses[] =
    "ir_version:10 graph{ node{ op_type'If' attribute{ name'a' g{ "
    "node{ 1'w' 1's' 2'y' op_type'Tile' } initializer{ " PAIR_FIELDS " } } } } "
    "initializer{ " PAIR_FIELDS " } initializer{ data_type:1 name's' raw_data{ <00 00 00 00> } } }";

static int32_t note_use(void *user, uint64_t index, const char *node, const char *op_type)
{
    assert_string_equal(node, "y");
    assert_string_equal(op_type, "Tile");
    *(unsigned *)user |= 1U << index;
    return 0;
}

static void tracing_survives_the_failure_of_each_allocation(void **state)
{
    (void)state;
    message bytes = {0};
    message_write(&bytes, nested_uses);
    onnxsize_status status = ONNXSIZE_ERROR_MEMORY;
    for (uint64_t at = 1; status != ONNXSIZE_OK; at++) {
        heap counts = {.fault.at = at};
        const onnxsize_allocator allocator = heap_allocator(&counts);
        onnxsize_open_options opening;
        onnxsize_open_options_init(&opening, sizeof opening);
        opening.allocator = &allocator;
        onnxsize_plan_options planning;
        onnxsize_plan_options_init(&planning, sizeof planning);
        planning.external = ONNXSIZE_EXTERNAL_ALWAYS;
        onnxsize_model *model = NULL;
        onnxsize_plan *plan = NULL;
        unsigned used = 0;
        status = onnxsize_model_open_memory(bytes.data, bytes.size, &opening, &model, NULL);
        if (status == ONNXSIZE_OK)
            status = onnxsize_model_uses(model, note_use, &used, NULL);
        if (status == ONNXSIZE_OK)
            status = onnxsize_plan_create(model, &planning, &plan, NULL);
        assert_int_equal(status, fault_struck(&counts.fault) ? ONNXSIZE_ERROR_MEMORY : ONNXSIZE_OK);
        if (plan) {
            onnxsize_placement placement = {.struct_size = sizeof placement};
            assert_int_equal(onnxsize_plan_tensor(plan, 2, NULL, &placement, NULL), ONNXSIZE_OK);
            assert_int_equal(placement.reason, ONNXSIZE_REASON_SHAPE_OPERAND);
            assert_int_equal(used, 1U << 0 | 1U << 2);
        }
        onnxsize_plan_free(plan);
        onnxsize_model_free(model);
        assert_int_equal(counts.blocks, 0);
    }
    message_free(&bytes);
}

typedef struct reception {
    feed from; /* first, so that one pointer serves both callbacks */
    int16_t numbers[2];
} reception;

static int32_t reserve(void *user, const onnxsize_tensor *tensor, void **data)
{
    reception *into = user;
    *data = into->numbers;
    return tensor->bytes != sizeof into->numbers;
}

static onnxsize_status read_pair(const char *text, const onnxsize_write_options *options)
{
    message bytes = {0};
    message_write(&bytes, text);
    reception into = {.from.bytes = &bytes};
    const onnxsize_status status =
        bytes.size == sizeof numbers
            ? onnxsize_stream_read(pair.type, into.numbers, bytes.size, feed_read, &into, options,
                                   NULL)
            : onnxsize_stream_read_proto(bytes.size, reserve, feed_read, &into, options, NULL);
    message_free(&bytes);
    if (status == ONNXSIZE_OK)
        assert_memory_equal(into.numbers, numbers, sizeof numbers);
    return status;
}

static void streams_are_little_endian_and_memory_is_in_host_order(void **state)
{
    (void)state;
    capture sink = {0};
    assert_int_equal(onnxsize_stream_write(&pair, capture_write, &sink, NULL, NULL), ONNXSIZE_OK);
    assert_holds(&sink, "<02 01 04 03>");
    assert_int_equal(read_pair("<02 01 04 03>", NULL), ONNXSIZE_OK);
    assert_int_equal(read_pair("@Tensor " PAIR_FIELDS, NULL), ONNXSIZE_OK);
    assert_int_equal(read_pair("@Tensor dims:2 data_type:5 5{ 258 772 }", NULL), ONNXSIZE_OK);
}

static void streams_survive_the_failure_of_each_allocation(void **state)
{
    (void)state;
    for (uint64_t at = 1;; at++) {
        heap counts = {.fault.at = at};
        const onnxsize_allocator allocator = heap_allocator(&counts);
        onnxsize_write_options options;
        onnxsize_write_options_init(&options, sizeof options);
        options.allocator = &allocator;
        capture sink = {0};
        onnxsize_status status =
            onnxsize_stream_write_proto("w", &pair, capture_write, &sink, &options, NULL);
        if (status == ONNXSIZE_OK) {
            assert_holds(&sink, "@Tensor " PAIR_FIELDS);
            status = read_pair("@Tensor " PAIR_FIELDS, &options);
        }
        message_free(&sink.bytes);
        assert_int_equal(counts.blocks, 0);
        assert_int_equal(status, fault_struck(&counts.fault) ? ONNXSIZE_ERROR_MEMORY : ONNXSIZE_OK);
        if (status == ONNXSIZE_OK)
            break;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_million_nodes_and_tensors_take_linear_memory),
        cmocka_unit_test(nesting_is_limited_by_neither_the_stack_nor_max_depth),
        cmocka_unit_test(the_builder_survives_the_failure_of_each_allocation),
        cmocka_unit_test(tracing_survives_the_failure_of_each_allocation),
        cmocka_unit_test(streams_are_little_endian_and_memory_is_in_host_order),
        cmocka_unit_test(streams_survive_the_failure_of_each_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
