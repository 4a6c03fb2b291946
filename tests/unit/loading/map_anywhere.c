/* Maps files in the working directory with nothing but standard C, so that every platform can run
 * it. It exits with 0 if all is well. */
#include <onnxsize.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 1 << 20, FILE_ALIGNMENT = 1 << 16 };

#if defined(__wasi__) || defined(__EMSCRIPTEN__)
enum { HAS_MAPPINGS = 0 };
#else
enum { HAS_MAPPINGS = 1 };
#endif

static onnxsize_error error;
static unsigned char weights[2][SIZE];

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            (void)fprintf(stderr, "line %d: %s\n", __LINE__, error.message);                       \
            exit(EXIT_FAILURE);                                                                    \
        }                                                                                          \
    } while (0)

static void save(const char *path, int32_t external)
{
    static const char empty_graph[] = {0x08, 0x08, 0x3a, 0x00};
    onnxsize_model *model = NULL;
    REQUIRE(!onnxsize_model_open_memory(empty_graph, sizeof empty_graph, NULL, &model, &error));
    for (int i = 0; i < 2; i++) {
        const onnxsize_payload payload = {.struct_size = sizeof payload,
                                          .type = ONNXSIZE_TYPE_UINT8,
                                          .rank = 1,
                                          .dims = (const int64_t[]){SIZE},
                                          .data = weights[i]};
        REQUIRE(!onnxsize_model_add(model, i ? "b" : "a", &payload, &error));
    }
    onnxsize_plan_options options;
    onnxsize_plan_options_init(&options, sizeof options);
    options.external = external;
    REQUIRE(!onnxsize_model_save(model, path, &options, NULL, NULL, &error));
    onnxsize_model_free(model);
}

static const unsigned char *map(const onnxsize_model *model, int index, size_t align, int in_place)
{
    onnxsize_mapping mapping = {.struct_size = sizeof mapping};
    REQUIRE(!onnxsize_model_map(model, (uint64_t)index, align, &mapping, &error));
    REQUIRE(mapping.size == SIZE && !memcmp(mapping.data, weights[index], SIZE));
    REQUIRE((uintptr_t)mapping.data % align == 0 && !mapping.copied == (in_place && HAS_MAPPINGS));
    return mapping.data;
}

static void append_a_byte(const char *path)
{
    FILE *file = fopen(path, "ab");
    REQUIRE(file && fputc(0, file) == 0 && !fclose(file));
}

int main(void)
{
    for (size_t i = 0; i < sizeof weights; i++)
        weights[i / SIZE][i % SIZE] = (unsigned char)(i % 251);
    save("split.onnx", ONNXSIZE_EXTERNAL_ALWAYS);
    save("single.onnx", ONNXSIZE_EXTERNAL_NEVER);
    onnxsize_model *split = NULL;
    onnxsize_model *single = NULL;
    REQUIRE(!onnxsize_model_open_file("split.onnx", NULL, &split, &error));
    REQUIRE(!onnxsize_model_open_file("single.onnx", NULL, &single, &error));

    const unsigned char *first = map(split, 0, FILE_ALIGNMENT, 1);
    const unsigned char *second = map(split, 1, FILE_ALIGNMENT, 1);
    REQUIRE(!HAS_MAPPINGS || second == first + SIZE);
    const unsigned char *inside = map(single, 0, 1, 1);
    map(single, 0, FILE_ALIGNMENT, 0);

    onnxsize_mapping mapping = {.struct_size = sizeof mapping};
    append_a_byte("split.onnx.data");
    append_a_byte("single.onnx");
    REQUIRE(onnxsize_model_map(split, 1, 0, &mapping, &error) == ONNXSIZE_ERROR_REFUSED);
    REQUIRE(onnxsize_model_map(single, 1, 0, &mapping, &error) == ONNXSIZE_ERROR_REFUSED);

    /* A save may replace files that are mapped, and the pointers keep the old bytes. */
    onnxsize_model_close_file(single);
    weights[0][0]++;
    save("single.onnx", ONNXSIZE_EXTERNAL_NEVER);
    save("split.onnx", ONNXSIZE_EXTERNAL_ALWAYS);
    weights[0][0]--;
    REQUIRE(!memcmp(first, weights[0], SIZE) && !memcmp(inside, weights[0], SIZE));
    onnxsize_model_free(split);
    onnxsize_model_free(single);
    return 0;
}
