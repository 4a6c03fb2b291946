/* The main job with the core alone, through stdio: `fit_core IN OUT LIMIT`. OUT has no folder. */
#include <onnxsize.h>

#include <stdio.h>
#include <stdlib.h>

static int32_t read_file(void *file, uint64_t offset, void *buffer, size_t *size)
{
    if (fseek(file, (long)offset, SEEK_SET))
        return 1;
    *size = fread(buffer, 1, *size, file);
    return 0;
}

static int32_t write_file(void *file, const void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, file) != size;
}

static int write_output(const onnxsize_plan *plan, uint64_t index, onnxsize_error *error)
{
    onnxsize_file output = {.struct_size = sizeof output};
    if (onnxsize_plan_output(plan, index, &output, error))
        return 1;
    FILE *file = fopen(output.name, "wb");
    if (!file)
        return 1;
    const onnxsize_status status = onnxsize_plan_write(plan, index, write_file, file, NULL, error);
    return fclose(file) || status;
}

int main(int argc, char **argv)
{
    FILE *file = argc == 4 ? fopen(argv[1], "rb") : NULL;
    if (!file || fseek(file, 0, SEEK_END))
        return 2;
    const onnxsize_source source = {.struct_size = sizeof source,
                                    .size = (uint64_t)ftell(file),
                                    .read = read_file,
                                    .user = file};
    onnxsize_plan_options options;
    onnxsize_plan_options_init(&options, sizeof options);
    options.name = argv[2];
    options.limit = strtoull(argv[3], NULL, 10);

    onnxsize_error error = {0};
    onnxsize_model *model = NULL;
    onnxsize_plan *plan = NULL;
    int failed = onnxsize_model_open(&source, NULL, &model, &error) ||
                 onnxsize_plan_create(model, &options, &plan, &error);
    for (uint64_t i = 0; !failed && i < onnxsize_plan_output_count(plan); i++)
        failed = write_output(plan, i, &error);
    fputs(error.message, stderr);
    onnxsize_plan_free(plan);
    onnxsize_model_free(model);
    fclose(file);
    return failed;
}
