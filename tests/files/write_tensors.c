/* write_tensors FROM GRAPH TO: adds each tensor of FROM to a writer for TO, which may be the same
 * path, in shards of 5,000 bytes. Then it commits the model GRAPH, which refers to them. The tests
 * kill this program, and fail its calls. */
#include <stdbool.h>
#include <stdio.h>

#include <onnxsize.h>

static onnxsize_error error;

static onnxsize_status add_tensors(const onnxsize_model *from, onnxsize_writer *writer)
{
    onnxsize_status status = ONNXSIZE_OK;
    for (uint64_t i = 0; status == ONNXSIZE_OK && i < onnxsize_model_tensor_count(from); i++) {
        onnxsize_tensor tensor = {.struct_size = sizeof tensor};
        onnxsize_mapping mapping = {.struct_size = sizeof mapping};
        onnxsize_placement placement = {.struct_size = sizeof placement};
        status = onnxsize_model_tensor(from, i, &tensor, &error);
        if (status == ONNXSIZE_OK)
            status = onnxsize_model_map(from, i, 0, &mapping, &error);
        const onnxsize_payload payload = {.struct_size = sizeof payload,
                                          .type = tensor.type,
                                          .rank = (uint32_t)tensor.rank,
                                          .dims = tensor.dims,
                                          .data = mapping.data};
        if (status == ONNXSIZE_OK)
            status = onnxsize_writer_add(writer, tensor.name, 0, &payload, &placement, &error);
    }
    return status;
}

int main(int count, char **words)
{
    onnxsize_plan_options planning;
    onnxsize_plan_options_init(&planning, sizeof planning);
    planning.shard_size = 5000;
    onnxsize_writer *writer = NULL;
    onnxsize_model *from = NULL;
    onnxsize_model *graph = NULL;
    const bool failed =
        count != 4 || onnxsize_writer_open_file(words[3], &planning, NULL, &writer, &error) ||
        onnxsize_model_open_file(words[1], NULL, &from, &error) ||
        onnxsize_model_open_file(words[2], NULL, &graph, &error) || add_tensors(from, writer) ||
        onnxsize_writer_commit(writer, graph, NULL, &error);
    onnxsize_writer_free(writer);
    onnxsize_model_free(graph);
    onnxsize_model_free(from);
    if (failed)
        (void)fprintf(stderr, "%s\n", error.message);
    return failed;
}
