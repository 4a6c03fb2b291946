/* The programs that tools/sizes.py measures: `jobs IN [OUT]`. Without a JOB_ macro this is the
 * empty program that the others are set against. */
#include <onnxsize.h>

#include <stdio.h>

#if defined(JOB_MEASURE) || defined(JOB_WRITE)
static int32_t read_file(void *file, uint64_t offset, void *buffer, size_t *size)
{
    if (fseek(file, (long)offset, SEEK_SET))
        return 1;
    *size = fread(buffer, 1, *size, file);
    return 0;
}
#endif

#ifdef JOB_WRITE
static int32_t write_file(void *file, const void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, file) != size;
}

static int write_model(const onnxsize_model *model)
{
    onnxsize_plan *plan = NULL;
    int failed = onnxsize_plan_create(model, NULL, &plan, NULL);
    for (uint64_t i = 0; !failed && i < onnxsize_plan_output_count(plan); i++)
        failed = onnxsize_plan_write(plan, i, write_file, stdout, NULL, NULL);
    onnxsize_plan_free(plan);
    return failed;
}
#endif

#ifdef JOB_LOAD
static int load_model(const char *path)
{
    onnxsize_model *model = NULL;
    onnxsize_graph_reader *reader = NULL;
    onnxsize_part graph = {.struct_size = sizeof graph};
    onnxsize_part tensor = {.struct_size = sizeof tensor};
    onnxsize_mapping mapping = {.struct_size = sizeof mapping};
    int failed = onnxsize_model_open_file(path, NULL, &model, NULL) ||
                 onnxsize_graph_open(model, &reader, NULL) ||
                 !onnxsize_graph_find(reader, NULL, ONNXSIZE_PART_GRAPH, NULL, &graph);
    while (!failed && onnxsize_graph_next(reader, &graph, ONNXSIZE_PART_TENSOR, &tensor))
        failed =
            onnxsize_graph_numbers(reader, &tensor, ONNXSIZE_TYPE_INT64, NULL, 0) != tensor.rank ||
            onnxsize_model_map(model, tensor.index, 0, &mapping, NULL);
    failed = failed || onnxsize_graph_status(reader, NULL);
    onnxsize_graph_free(reader);
    onnxsize_model_free(model);
    return failed;
}
#endif

int main(int argc, char **argv)
{
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
    if (!file)
        return 2;
    int failed = fseek(file, 0, SEEK_END);
#if defined(JOB_MEASURE) || defined(JOB_WRITE)
    const onnxsize_source source = {.struct_size = sizeof source,
                                    .size = (uint64_t)ftell(file),
                                    .read = read_file,
                                    .user = file};
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    onnxsize_model *model = NULL;
    failed = failed || onnxsize_model_open(&source, NULL, &model, NULL) ||
             onnxsize_model_measure(model, ONNXSIZE_LIMIT, &sizes, NULL);
#ifdef JOB_WRITE
    failed = failed || write_model(model);
#endif
    onnxsize_model_free(model);
#elif defined(JOB_LOAD)
    failed = failed || load_model(argv[1]);
#elif defined(JOB_SAVE)
    failed = failed || onnxsize_save(argv[1], argv[2], NULL, NULL, NULL);
#endif
    return fclose(file) || failed;
}
