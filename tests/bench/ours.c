/* Our side of each row, and the floors that need no library: ours JOB ARGUMENT... */
#define _DEFAULT_SOURCE

#include "meter.h"

#include <onnxsize.h>

static onnxsize_error error;

static void check(onnxsize_status status)
{
    require(status == ONNXSIZE_OK, error.message);
}

static onnxsize_plan_options placing(int32_t external)
{
    onnxsize_plan_options options;
    onnxsize_plan_options_init(&options, sizeof options);
    options.external = external;
    return options;
}

static onnxsize_write_options unsynced(void)
{
    onnxsize_write_options options;
    onnxsize_write_options_init(&options, sizeof options);
    options.sync = ONNXSIZE_SYNC_NEVER;
    return options;
}

static onnxsize_model *open_model(const char *path)
{
    onnxsize_model *model = NULL;
    check(onnxsize_model_open_file(path, NULL, &model, &error));
    return model;
}

static int32_t count_bytes(void *user, const void *bytes, size_t size)
{
    (void)bytes;
    *(uint64_t *)user += size;
    return 0;
}

/* Plans and writes every output to a sink. Returns the bytes that it counted in the last. */
static uint64_t drain_model(const onnxsize_model *model, int32_t external)
{
    const onnxsize_plan_options options = placing(external);
    onnxsize_plan *plan = NULL;
    uint64_t bytes = 0;
    check(onnxsize_plan_create(model, &options, &plan, &error));
    for (uint64_t i = 0; i < onnxsize_plan_output_count(plan); i++) {
        bytes = 0;
        check(onnxsize_plan_write(plan, i, count_bytes, &bytes, NULL, &error));
    }
    return bytes;
}

/* SKELETON OUT COUNT BYTES THREADS DEDUP LOCATION */
static void export_weights(char **arguments)
{
    const size_t count = number(arguments[2]);
    const size_t size = number(arguments[3]);
    const char *weights = counting_words(count * size);
    onnxsize_plan_options plan = placing(ONNXSIZE_EXTERNAL_ALWAYS);
    onnxsize_write_options writing = unsynced();
    writing.threads = (uint32_t)number(arguments[4]);
    plan.flags = number(arguments[5]) ? ONNXSIZE_PLAN_DEDUP : 0;
    plan.location = *arguments[6] ? arguments[6] : NULL;

    const meter start = meter_start();
    onnxsize_model *model = open_model(arguments[0]);
    for (size_t i = 0; i < count; i++) {
        const onnxsize_payload payload = {
            .struct_size = sizeof payload, .data = weights + i * size, .size = size};
        check(onnxsize_model_bind_at(model, i, &payload, &error));
    }
    check(onnxsize_model_save(model, arguments[1], &plan, &writing, NULL, &error));
    meter_stop(start, 0, 0);
}

/* OUT COUNT BYTES */
static void write_loop(char **arguments)
{
    const size_t count = number(arguments[1]);
    const size_t size = number(arguments[2]);
    const char *weights = counting_words(count * size);
    const meter start = meter_start();
    const int file = create_file(arguments[0]);
    for (size_t i = 0; i < count; i++)
        write_all(file, weights + i * size, size);
    require(!close(file), "closing");
    meter_stop(start, 0, 0);
}

/* IN OUT EXTERNAL */
static void save(char **arguments)
{
    const onnxsize_plan_options plan = placing((int32_t)number(arguments[2]));
    const onnxsize_write_options writing = unsynced();
    const meter start = meter_start();
    check(onnxsize_save(arguments[0], arguments[1], &plan, &writing, &error));
    meter_stop(start, 0, 0);
}

/* IN OUT */
static void save_synced(char **arguments)
{
    const onnxsize_plan_options plan = placing(ONNXSIZE_EXTERNAL_ALWAYS);
    onnxsize_write_options writing = unsynced();
    writing.sync = ONNXSIZE_SYNC_ALWAYS;
    const meter start = meter_start();
    check(onnxsize_save(arguments[0], arguments[1], &plan, &writing, &error));
    meter_stop(start, 0, 0);
}

/* IN OUT OTHER: refers to the bytes of OTHER or, if that is empty, to those of IN. */
static void refer(char **arguments)
{
    const char *const others[] = {arguments[2], NULL};
    const onnxsize_write_options writing = unsynced();
    onnxsize_plan_options plan = placing(ONNXSIZE_EXTERNAL_ALWAYS);
    if (*others[0])
        plan.share = others;
    else
        plan.flags = ONNXSIZE_PLAN_NO_COPY;
    const meter start = meter_start();
    check(onnxsize_save(arguments[0], arguments[1], &plan, &writing, &error));
    meter_stop(start, 0, 0);
}

/* A B */
static void diff(char **arguments)
{
    onnxsize_diff found = {.struct_size = sizeof found};
    const meter start = meter_start();
    check(onnxsize_model_diff(open_model(arguments[0]), open_model(arguments[1]), NULL, NULL, NULL,
                              &found, &error));
    meter_stop(start, found.equal_count, 0);
}

/* IN */
static void measure(char **arguments)
{
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    const meter start = meter_start();
    check(onnxsize_model_measure(open_model(arguments[0]), ONNXSIZE_LIMIT, &sizes, &error));
    meter_stop(start, sizes.model_bytes, 0);
}

/* OUT COUNT LEAST MOST COPY */
static void build(char **arguments)
{
    const size_t count = number(arguments[1]);
    const size_t most = number(arguments[3]);
    const chain_link *links = chain_links(count, number(arguments[2]), most);
    const char *weights = counting_words(count * most * sizeof(float));
    const onnxsize_write_options writing = unsynced();
    const uint32_t flags = number(arguments[4]) ? ONNXSIZE_PAYLOAD_COPY : 0;
    onnxsize_builder *builder = NULL;
    onnxsize_model *model = NULL;

    const meter start = meter_start();
    check(onnxsize_builder_create(CHAIN_IR_VERSION, NULL, &builder, &error));
    onnxsize_builder_opset(builder, "", CHAIN_OPSET);
    onnxsize_builder_begin_graph(builder, "chain");
    for (size_t i = 0; i < count; i++) {
        const char *inputs[] = {links[i].value, links[i].weight};
        const char *output = links[i + 1].value;
        const onnxsize_payload payload = {.struct_size = sizeof payload,
                                          .flags = flags,
                                          .type = ONNXSIZE_TYPE_FLOAT,
                                          .rank = 1,
                                          .dims = &links[i].floats,
                                          .data = weights + i * most * sizeof(float)};
        onnxsize_builder_begin_node(builder, "Add", inputs, 2, &output, 1);
        onnxsize_builder_text(builder, ONNXSIZE_TEXT_NAME, links[i].node);
        onnxsize_builder_end(builder);
        onnxsize_builder_tensor(builder, links[i].weight, &payload);
    }
    onnxsize_builder_end(builder);
    check(onnxsize_builder_finish(builder, &model, &error));
    check(onnxsize_model_save(model, arguments[0], NULL, &writing, NULL, &error));
    meter_stop(start, 0, 0);
}

/* IN OUT BYTES: from a message in memory to raw bytes in memory. */
static void decode(char **arguments)
{
    size_t size = 0;
    size_t raw_size = number(arguments[2]);
    const char *message = map_file(arguments[0], &size);
    char *raw = counting_words(raw_size);
    onnxsize_model *model = NULL;
    onnxsize_reader *reader = NULL;

    const meter start = meter_start();
    check(onnxsize_model_open_memory(message, size, NULL, &model, &error));
    check(onnxsize_reader_open_tensor(model, 0, &reader, &error));
    check(onnxsize_reader_read(reader, 0, raw, &raw_size, &error));
    meter_stop(start, 0, 0);
    write_file(arguments[1], raw, raw_size);
}

/* SKELETON OUT ROWS COLUMNS ELEMENT: the rows and columns of the output. */
static void transpose(char **arguments)
{
    const size_t rows = number(arguments[2]);
    const size_t element = number(arguments[4]);
    const int64_t dims[] = {(int64_t)rows, (int64_t)number(arguments[3])};
    const int64_t strides[] = {(int64_t)element, (int64_t)(rows * element)};
    const onnxsize_payload payload = {.struct_size = sizeof payload,
                                      .type = element == 2 ? ONNXSIZE_TYPE_FLOAT16
                                                           : ONNXSIZE_TYPE_FLOAT,
                                      .rank = 2,
                                      .dims = dims,
                                      .strides = strides,
                                      .data = counting_words(rows * (size_t)dims[1] * element)};
    const onnxsize_plan_options plan = placing(ONNXSIZE_EXTERNAL_ALWAYS);
    const onnxsize_write_options writing = unsynced();

    const meter start = meter_start();
    onnxsize_model *model = open_model(arguments[0]);
    check(onnxsize_model_bind_at(model, 0, &payload, &error));
    check(onnxsize_model_save(model, arguments[1], &plan, &writing, NULL, &error));
    meter_stop(start, 0, 0);
}

static int32_t copy_bytes(void *user, const void *bytes, size_t size)
{
    char **next = user;
    memcpy(*next, bytes, size);
    *next += size;
    return 0;
}

/* BYTES CHUNK LIBRARY: through the library, or by memcpy alone. */
static void stream(char **arguments)
{
    const size_t size = number(arguments[0]);
    const size_t chunk = number(arguments[1]);
    const char *from = counting_words(size);
    char *to = memset(counting_words(size), 0, size);
    char *next = to;
    const onnxsize_payload payload = {.struct_size = sizeof payload, .data = from, .size = size};
    onnxsize_write_options options = unsynced();
    options.chunk_size = chunk;

    const meter start = meter_start();
    if (number(arguments[2])) {
        check(onnxsize_stream_write(&payload, copy_bytes, &next, &options, &error));
    } else {
        for (size_t at = 0; at < size; at += chunk)
            copy_bytes(&next, from + at, chunk);
    }
    meter_stop(start, (uint64_t)(next - to), 0);
    require(!memcmp(from, to, size), "comparing the copy");
}

static int32_t make_bytes(void *user, uint64_t offset, void *buffer, size_t *size)
{
    (void)user;
    memset(buffer, (uint8_t)offset, *size);
    return 0;
}

/* SKELETON BYTES: each tensor is made on demand, and only counted. */
static void generate(char **arguments)
{
    const onnxsize_payload payload = {
        .struct_size = sizeof payload, .read = make_bytes, .size = number(arguments[1])};
    const meter start = meter_start();
    onnxsize_model *model = open_model(arguments[0]);
    for (uint64_t i = 0; i < onnxsize_model_tensor_count(model); i++)
        check(onnxsize_model_bind_at(model, i, &payload, &error));
    meter_stop(start, drain_model(model, ONNXSIZE_EXTERNAL_ALWAYS), 0);
}

/* IN */
static void drain(char **arguments)
{
    const meter start = meter_start();
    meter_stop(start, drain_model(open_model(arguments[0]), ONNXSIZE_EXTERNAL_NEVER), 0);
}

/* IN LIMIT */
static void plan_only(char **arguments)
{
    const onnxsize_model *model = open_model(arguments[0]);
    onnxsize_plan_options options = placing(ONNXSIZE_EXTERNAL_AUTO);
    onnxsize_file file = {.struct_size = sizeof file};
    onnxsize_plan *plan = NULL;
    options.limit = number(arguments[1]);
    const meter start = meter_start();
    check(onnxsize_plan_create(model, &options, &plan, &error));
    check(onnxsize_plan_output(plan, 0, &file, &error));
    meter_stop(start, file.bytes, 0);
}

typedef struct store {
    const char *bytes;
    uint64_t requests;
} store;

static int32_t serve(void *user, uint64_t offset, void *buffer, size_t *size)
{
    store *object = user;
    object->requests++;
    memcpy(buffer, object->bytes + offset, *size);
    return 0;
}

/* IN READ_SIZE REWRITE: counts what an object store would be asked. A size of 0 is the default. */
static void remote(char **arguments)
{
    size_t size = 0;
    store object = {map_file(arguments[0], &size), 0};
    const onnxsize_source source = {
        .struct_size = sizeof source, .size = size, .read = serve, .user = &object};
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    onnxsize_model *model = NULL;
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    if (number(arguments[1]))
        options.read_size = number(arguments[1]);

    const meter start = meter_start();
    check(onnxsize_model_open(&source, &options, &model, &error));
    check(onnxsize_model_measure(model, ONNXSIZE_LIMIT, &sizes, &error));
    if (number(arguments[2]))
        drain_model(model, ONNXSIZE_EXTERNAL_ALWAYS);
    meter_stop(start, sizes.model_bytes, object.requests);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        int arguments;
        void (*run)(char **);
    } jobs[] = {
        {"export", 7, export_weights}, {"loop", 3, write_loop}, {"save", 3, save},
        {"measure", 1, measure},       {"build", 5, build},     {"decode", 3, decode},
        {"transpose", 5, transpose},   {"stream", 3, stream},   {"generate", 2, generate},
        {"drain", 1, drain},           {"plan", 2, plan_only},  {"remote", 3, remote},
        {"synced", 2, save_synced},    {"refer", 3, refer},     {"diff", 2, diff},
    };
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        if (count == jobs[i].arguments + 2 && !strcmp(arguments[1], jobs[i].name)) {
            jobs[i].run(arguments + 2);
            return EXIT_SUCCESS;
        }
    }
    (void)fputs("no such job: run tests/bench/run.sh\n", stderr);
    return EXIT_FAILURE;
}
