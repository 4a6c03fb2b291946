/* loading MODEL: opens a model, visits every node and attribute, and maps every weight. Its result
 * is the sum that bench_loading.py describes. */
#define _DEFAULT_SOURCE

#include "meter.h"

#include <onnxsize.h>

enum { MOST_INTS = 8 };

static onnxsize_error error;

static void check(onnxsize_status status)
{
    require(status == ONNXSIZE_OK, error.message);
}

static uint64_t visit_nodes(onnxsize_graph_reader *reader, const onnxsize_part *graph)
{
    onnxsize_part node = {.struct_size = sizeof node};
    onnxsize_part part = node;
    uint64_t sum = 0;
    while (onnxsize_graph_next(reader, graph, ONNXSIZE_PART_NODE, &node)) {
        sum += node.name.size + node.op_type.size;
        while (onnxsize_graph_next(reader, &node, ONNXSIZE_PART_INPUT, &part))
            sum += part.name.size;
        while (onnxsize_graph_next(reader, &node, ONNXSIZE_PART_OUTPUT, &part))
            sum += part.name.size;
        while (onnxsize_graph_next(reader, &node, ONNXSIZE_PART_ATTRIBUTE, &part)) {
            int64_t ints[MOST_INTS];
            sum += part.name.size + (uint64_t)part.integer;
            if (part.type != ONNXSIZE_ATTRIBUTE_INTS)
                continue;
            const uint64_t count =
                onnxsize_graph_numbers(reader, &part, ONNXSIZE_TYPE_INT64, ints, MOST_INTS);
            for (uint64_t i = 0; i < count && i < MOST_INTS; i++)
                sum += (uint64_t)ints[i];
        }
    }
    return sum;
}

int main(int count, char **arguments)
{
    require(count == 2, "no such job: run tests/bench/run.sh");
    const meter start = meter_start();
    onnxsize_model *model = NULL;
    onnxsize_graph_reader *reader = NULL;
    check(onnxsize_model_open_file(arguments[1], NULL, &model, &error));
    check(onnxsize_graph_open(model, &reader, &error));
    onnxsize_part graph = {.struct_size = sizeof graph};
    onnxsize_part tensor = graph;
    onnxsize_graph_next(reader, NULL, ONNXSIZE_PART_GRAPH, &graph);
    uint64_t sum = visit_nodes(reader, &graph);
    while (onnxsize_graph_next(reader, &graph, ONNXSIZE_PART_TENSOR, &tensor)) {
        onnxsize_mapping mapping = {.struct_size = sizeof mapping};
        check(onnxsize_model_map(model, tensor.index, 0, &mapping, &error));
        sum += tensor.name.size + mapping.size;
    }
    check(onnxsize_graph_status(reader, &error));
    meter_stop(start, sum, 0);
    return 0;
}
