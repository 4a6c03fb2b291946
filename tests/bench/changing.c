/* Our side of the rows of bench_changing.py, and their floors: changing JOB ARGUMENT... */
#define _DEFAULT_SOURCE

#include "meter.h"

#include <onnxsize.h>

static onnxsize_error error;

static void check(onnxsize_status status)
{
    require(status == ONNXSIZE_OK, error.message);
}

/* A file's bytes in memory of the kind that every other contender starts from. */
static const char *load_file(const char *path)
{
    size_t size = 0;
    const char *mapped = map_file(path, &size);
    char *copy = memcpy(counting_words(size), mapped, size);
    require(!munmap((void *)mapped, size), path);
    return copy;
}

/* SKELETON CHECKPOINT OUT TYPE PLACE: saves the skeleton's tensors from a checkpoint that holds
 * them in order as TYPE. PLACE is "memory", "checkpoint", or "transposed" for square ones in the
 * file. */
static void cast(char **arguments, const onnxsize_plan_options *plan,
                 const onnxsize_write_options *writing)
{
    const int32_t type = (int32_t)number(arguments[3]);
    const int64_t element = onnxsize_type_bits(type) / 8;
    const char *memory = strcmp(arguments[4], "memory") ? NULL : load_file(arguments[1]);
    onnxsize_source file = {.struct_size = sizeof file};
    onnxsize_model *model = NULL;

    const meter start = meter_start();
    check(onnxsize_model_open_file(arguments[0], NULL, &model, &error));
    if (!memory)
        check(onnxsize_source_open_file(arguments[1], NULL, &file, &error));
    for (uint64_t i = 0; i < onnxsize_model_tensor_count(model); i++) {
        onnxsize_tensor tensor = {.struct_size = sizeof tensor};
        check(onnxsize_model_tensor(model, i, &tensor, &error));
        const int64_t strides[] = {element, element * tensor.dims[0]};
        const uint64_t offset = i * (uint64_t)(strides[1] * tensor.dims[1]);
        const onnxsize_payload payload = {.struct_size = sizeof payload,
                                          .flags = ONNXSIZE_PAYLOAD_CAST,
                                          .type = type,
                                          .rank = 2,
                                          .dims = tensor.dims,
                                          .strides =
                                              strcmp(arguments[4], "transposed") ? NULL : strides,
                                          .data = memory ? memory + offset : NULL,
                                          .source = memory ? NULL : &file,
                                          .offset = memory ? 0 : offset};
        check(onnxsize_model_bind_at(model, i, &payload, &error));
    }
    check(onnxsize_model_save(model, arguments[2], plan, writing, NULL, &error));
    meter_stop(start, 0, 0);
}

/* MESSAGE OUT COUNT BYTES: the message already has the references that the tensors will get, since
 * making it is the exporter's work and not the writer's. */
static void add_and_commit(char **arguments, const onnxsize_plan_options *plan,
                           const onnxsize_write_options *writing)
{
    const size_t count = number(arguments[2]);
    const size_t size = number(arguments[3]);
    const chain_link *names = chain_links(count, 1, 1);
    const char *weights = counting_words(count * size);
    size_t message_size = 0;
    const char *message = map_file(arguments[0], &message_size);
    onnxsize_writer *writer = NULL;
    onnxsize_model *model = NULL;

    const meter start = meter_start();
    check(onnxsize_writer_open_file(arguments[1], plan, writing, &writer, &error));
    for (size_t i = 0; i < count; i++) {
        const onnxsize_payload payload = {
            .struct_size = sizeof payload, .data = weights + i * size, .size = size};
        onnxsize_placement place = {.struct_size = sizeof place};
        check(onnxsize_writer_add(writer, names[i].weight, 0, &payload, &place, &error));
    }
    check(onnxsize_model_open_memory(message, message_size, NULL, &model, &error));
    check(onnxsize_writer_commit(writer, model, NULL, &error));
    onnxsize_writer_free(writer);
    meter_stop(start, 0, 0);
}

/* The same arguments, and the same files through stdio. */
static void buffered_loop(char **arguments)
{
    const size_t count = number(arguments[2]);
    const size_t size = number(arguments[3]);
    const char *weights = counting_words(count * size);
    size_t message_size = 0;
    const char *message = map_file(arguments[0], &message_size);
    char path[4096];
    (void)snprintf(path, sizeof path, "%s.data", arguments[1]);

    const meter start = meter_start();
    FILE *file = fopen(path, "wb");
    require(file != NULL, path);
    for (size_t i = 0; i < count; i++)
        require(fwrite(weights + i * size, size, 1, file) == 1, path);
    require(!fclose(file), path);
    write_file(arguments[1], message, message_size);
    meter_stop(start, 0, 0);
}

int main(int count, char **arguments)
{
    onnxsize_plan_options plan;
    onnxsize_write_options writing;
    onnxsize_plan_options_init(&plan, sizeof plan);
    onnxsize_write_options_init(&writing, sizeof writing);
    plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    writing.sync = ONNXSIZE_SYNC_NEVER;
    if (count == 7 && !strcmp(arguments[1], "cast"))
        cast(arguments + 2, &plan, &writing);
    else if (count == 6 && !strcmp(arguments[1], "writer"))
        add_and_commit(arguments + 2, &plan, &writing);
    else if (count == 6 && !strcmp(arguments[1], "buffered"))
        buffered_loop(arguments + 2);
    else
        require(0, "no such job: run tests/bench/run.sh");
    return EXIT_SUCCESS;
}
