/* The C side of bench_python.py, which passes: SKELETON OUTPUT TENSOR_BYTES save|write.
 * Prints the seconds from opening the skeleton until the last byte is written. */
#include <onnxsize.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_TENSORS = 96 };

static onnxsize_error error;

static void must(onnxsize_status status)
{
    if (status) {
        (void)fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static double now(void)
{
    struct timespec time;
    (void)timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int32_t to_file(void *file, const void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, file) != size;
}

static void write_data(const onnxsize_model *model, const char *path)
{
    onnxsize_plan *plan;
    FILE *file = fopen(path, "wb");
    if (!file || setvbuf(file, NULL, _IONBF, 0))
        exit(1);
    must(onnxsize_plan_create(model, NULL, &plan, &error));
    must(onnxsize_plan_write(plan, 1, to_file, file, NULL, &error));
    onnxsize_plan_free(plan);
    if (fclose(file))
        exit(1);
}

int main(int argc, char **argv)
{
    static void *weights[MAX_TENSORS];
    if (argc != 5)
        return 2;
    size_t size = (size_t)strtoull(argv[3], NULL, 10);
    for (int i = 0; i < MAX_TENSORS; i++) {
        weights[i] = malloc(size);
        if (!weights[i])
            return 1;
        memset(weights[i], i + 1, size);
    }

    double start = now();
    onnxsize_model *model;
    must(onnxsize_model_open_file(argv[1], NULL, &model, &error));
    for (uint64_t i = 0; i < MAX_TENSORS; i++) {
        onnxsize_payload payload = {.struct_size = sizeof payload, .size = size};
        payload.data = weights[i];
        must(onnxsize_model_bind_at(model, i, &payload, &error));
    }
    if (strcmp(argv[4], "save") == 0)
        must(onnxsize_model_save(model, argv[2], NULL, NULL, NULL, &error));
    else
        write_data(model, argv[2]);
    onnxsize_model_free(model);
    return printf("%f\n", now() - start) < 0;
}
