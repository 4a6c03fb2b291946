/* Loads a model as a small runtime would: it parses a small message, and uses each weight where it
 * lies, in its own mapping of the file. That works for a single file past 2 GiB as for data files,
 * and only inside the model's folder.
 *
 *     runtime MODEL
 *
 * In place of running the model it prints each tensor's origin, the sum of its bytes and its name.
 * It maps with POSIX calls; on Windows, give the source's handle to CreateFileMapping. */
#define _POSIX_C_SOURCE 200809L
#include <onnxsize.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static onnxsize_error error;

static void require(int done, const char *message)
{
    if (!done) {
        (void)fprintf(stderr, "runtime: %s\n", message);
        exit(1);
    }
}

static void check(onnxsize_status status)
{
    require(status == ONNXSIZE_OK, error.message);
}

static void *allocate(uint64_t size)
{
    void *memory = size < SIZE_MAX ? malloc((size_t)size + 1) : NULL;
    require(memory != NULL, "out of memory");
    return memory;
}

/* Reads all of an output or a tensor. */
static uint8_t *read_all(onnxsize_reader *reader, uint64_t bytes)
{
    uint8_t *memory = allocate(bytes);
    size_t size = (size_t)bytes;
    check(onnxsize_reader_read(reader, 0, memory, &size, &error));
    return memory;
}

/* In the small message, a weight's offset is its index in the model. */
static int32_t refer_by_index(void *user, const onnxsize_tensor *tensor, const char **location,
                              uint64_t *offset)
{
    (void)user;
    *location = "#index";
    *offset = tensor->index;
    return 0;
}

/* The model with a reference in place of each weight. Making it reads none of them. */
static uint8_t *small_message(const onnxsize_model *model, size_t *size)
{
    onnxsize_plan_options options;
    onnxsize_plan_options_init(&options, sizeof options);
    options.external = ONNXSIZE_EXTERNAL_ALWAYS;
    options.flags = ONNXSIZE_PLAN_LAST_RESORT;
    options.refer = refer_by_index;
    onnxsize_plan *plan = NULL;
    onnxsize_reader *reader = NULL;
    onnxsize_file output = {.struct_size = sizeof output};
    check(onnxsize_plan_create(model, &options, &plan, &error));
    check(onnxsize_plan_output(plan, 0, &output, &error));
    check(onnxsize_reader_open_output(plan, 0, &reader, &error));
    uint8_t *message = read_all(reader, output.bytes);
    *size = (size_t)output.bytes;
    onnxsize_reader_free(reader);
    onnxsize_plan_free(plan);
    return message;
}

typedef struct mapping {
    struct mapping *next;
    const uint8_t *bytes;
    char path[];
} mapping;

/* Maps each file once, until the program ends. A mapping outlives the library's descriptor. */
static const uint8_t *map_file(const onnxsize_source *file)
{
    static mapping *mappings;
    for (const mapping *each = mappings; each; each = each->next)
        if (strcmp(each->path, file->path) == 0)
            return each->bytes;
    require(file->size <= SIZE_MAX, "a file is too large to map");
    const size_t path_size = strlen(file->path) + 1;
    mapping *made = allocate(sizeof *made + path_size);
    made->bytes = mmap(NULL, (size_t)file->size, PROT_READ, MAP_SHARED, (int)file->handle, 0);
    require(made->bytes != MAP_FAILED, "cannot map a file");
    memcpy(made->path, file->path, path_size);
    made->next = mappings;
    mappings = made;
    return made->bytes;
}

/* Bytes inside a model file may start at any address, so a kernel must not count on alignment. */
static void use_tensor(const onnxsize_model *holder, uint64_t index, const char *name)
{
    onnxsize_range range = {.struct_size = sizeof range};
    onnxsize_reader *reader = NULL;
    check(onnxsize_reader_open_range(holder, index, &range, &reader, &error));
    const char *origin = "message";
    const uint8_t *bytes = range.data;
    uint8_t *decoded = NULL;
    if (!bytes && range.source && range.source->path) {
        origin = "mapped";
        bytes = map_file(range.source) + range.offset;
    } else if (!bytes) { /* varints, for one, lie nowhere as raw bytes */
        origin = "decoded";
        bytes = decoded = read_all(reader, range.size);
    }
    onnxsize_reader_free(reader);

    uint64_t sum = 0;
    for (size_t i = 0; i < range.size; i++)
        sum += bytes[i];
    printf("%s %" PRIu64 " %s\n", origin, sum, name);
    free(decoded);
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage: runtime MODEL");
    onnxsize_model *model = NULL;
    check(onnxsize_model_open_file(argv[1], NULL, &model, &error));
    size_t size = 0;
    uint8_t *message = small_message(model, &size);
    printf("a message of %zu bytes\n", size);

    /* Here a runtime gives the message to its own protobuf parser. The library stands in for it. */
    onnxsize_model *parsed = NULL;
    check(onnxsize_model_open_memory(message, size, NULL, &parsed, &error));
    for (uint64_t i = 0; i < onnxsize_model_tensor_count(parsed); i++) {
        onnxsize_tensor tensor = {.struct_size = sizeof tensor};
        check(onnxsize_model_tensor(parsed, i, &tensor, &error));
        if (tensor.storage == ONNXSIZE_STORAGE_EXTERNAL)
            use_tensor(model, tensor.offset, tensor.name);
        else if (tensor.type != ONNXSIZE_TYPE_STRING)
            use_tensor(parsed, i, tensor.name);
    }

    onnxsize_model_free(parsed);
    free(message);
    onnxsize_model_free(model);
    return 0;
}
