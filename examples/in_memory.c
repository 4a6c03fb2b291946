/* A model that never touches the disk, and whose weights are never copied: ONNX Runtime gets a
 * small message that refers to them, and runs on this program's own memory. Prints y = x * a + x *
 * b for x = 0, 1, 2...
 *
 *     in_memory [COLUMNS]
 *
 * ONNX Runtime 1.32 uses the memory where it lies. 1.24 runs this too, but makes its own copy.
 *
 * Build: cc in_memory.c -lonnxsize -lonnxruntime */
#include <onnxruntime_c_api.h>
#include <onnxsize.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 128, DEFAULT_COLUMNS = 8, IR_VERSION = 10, OPSET = 21, PERIOD = 251 };

static const OrtApi *ort;
static onnxsize_error error;

static void require(int done, const char *message)
{
    if (!done) {
        (void)fprintf(stderr, "in_memory: %s\n", message);
        exit(1);
    }
}

static void check(onnxsize_status status)
{
    require(status == ONNXSIZE_OK, error.message);
}

static void check_ort(OrtStatus *status)
{
    require(!status, status ? ort->GetErrorMessage(status) : "");
}

/* Bytes that ONNX Runtime takes in place of a file. */
typedef struct memory_file {
    char *bytes;
    size_t size;
} memory_file;

static void add_node(onnxsize_builder *builder, const char *op_type, const char *first,
                     const char *second, const char *output)
{
    onnxsize_builder_begin_node(builder, op_type, (const char *[]){first, second}, 2, &output, 1);
    onnxsize_builder_end(builder);
}

/* `a` is the first half of `weights`, and `b` the second. */
static onnxsize_model *build_model(memory_file weights, int64_t columns)
{
    onnxsize_payload weight = {.struct_size = sizeof weight,
                               .type = ONNXSIZE_TYPE_UINT8,
                               .rank = 2,
                               .dims = (const int64_t[]){ROWS, columns},
                               .data = weights.bytes};
    onnxsize_builder *builder = NULL;
    onnxsize_model *model = NULL;
    check(onnxsize_builder_create(IR_VERSION, NULL, &builder, &error));
    onnxsize_builder_opset(builder, "", OPSET);
    onnxsize_builder_begin_graph(builder, "linear");
    onnxsize_builder_value(builder, ONNXSIZE_VALUE_INPUT, "x", "uint8[1,128]");
    onnxsize_builder_value(builder, ONNXSIZE_VALUE_OUTPUT, "y", "int32[1,columns]");
    onnxsize_builder_tensor(builder, "a", &weight);
    weight.data = weights.bytes + weights.size / 2;
    onnxsize_builder_tensor(builder, "b", &weight);
    add_node(builder, "MatMulInteger", "x", "a", "xa");
    add_node(builder, "MatMulInteger", "x", "b", "xb");
    add_node(builder, "Add", "xa", "xb", "y");
    onnxsize_builder_end(builder);
    check(onnxsize_builder_finish(builder, &model, &error));
    onnxsize_builder_free(builder);
    return model;
}

typedef struct hand_off {
    const onnxsize_model *model;
    memory_file weights;
} hand_off;

/* Every tensor of this model lies in `weights`, so that is its "file". */
static int32_t refer(void *user, const onnxsize_tensor *tensor, const char **location,
                     uint64_t *offset)
{
    const hand_off *given = user;
    onnxsize_range range = {.struct_size = sizeof range};
    onnxsize_reader *reader = NULL;
    if (onnxsize_reader_open_range(given->model, tensor->index, &range, &reader, NULL))
        return 1;
    *location = "weights";
    *offset = (uint64_t)((const char *)range.data - given->weights.bytes);
    onnxsize_reader_free(reader);
    return 0;
}

static int32_t append(void *user, const void *bytes, size_t size)
{
    memory_file *file = user;
    memcpy(file->bytes + file->size, bytes, size);
    file->size += size;
    return 0;
}

/* The target keeps inline what ONNX Runtime cannot take from memory: tensors of subgraphs and
 * functions. A plan knows the message's exact size, so one allocation does. */
static memory_file write_message(hand_off given)
{
    onnxsize_plan_options options;
    onnxsize_plan_options_init(&options, sizeof options);
    options.external = ONNXSIZE_EXTERNAL_ALWAYS;
    options.target = ONNXSIZE_TARGET_BUFFERS;
    options.refer = refer;
    options.user = &given;
    onnxsize_plan *plan = NULL;
    onnxsize_file output = {.struct_size = sizeof output};
    check(onnxsize_plan_create(given.model, &options, &plan, &error));
    check(onnxsize_plan_output(plan, 0, &output, &error));
    memory_file message = {malloc((size_t)output.bytes), 0};
    require(message.bytes != NULL, "out of memory");
    check(onnxsize_plan_write(plan, 0, append, &message, NULL, &error));
    onnxsize_plan_free(plan);
    return message;
}

/* The session borrows `weights`. */
static OrtSession *open_session(const OrtEnv *env, memory_file message, memory_file weights)
{
    const ORTCHAR_T *location = ORT_TSTR("weights");
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    check_ort(ort->CreateSessionOptions(&options));
    check_ort(ort->AddSessionConfigEntry(
        options, "session.use_external_initializer_file_buffers_directly", "1"));
    /* Prepacking trades a rearranged copy of each matrix for speed. */
    check_ort(ort->AddSessionConfigEntry(options, "session.disable_prepacking", "1"));
    check_ort(ort->AddExternalInitializersFromFilesInMemory(options, &location, &weights.bytes,
                                                            &weights.size, 1));
    check_ort(ort->CreateSessionFromArray(env, message.bytes, message.size, options, &session));
    ort->ReleaseSessionOptions(options);
    return session;
}

static void run(OrtSession *session, int64_t columns)
{
    uint8_t x[ROWS];
    for (int i = 0; i < ROWS; i++)
        x[i] = (uint8_t)i;
    OrtMemoryInfo *cpu = NULL;
    OrtValue *input = NULL;
    OrtValue *output = NULL;
    void *y = NULL;
    check_ort(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &cpu));
    check_ort(ort->CreateTensorWithDataAsOrtValue(cpu, x, sizeof x, (const int64_t[]){1, ROWS}, 2,
                                                  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, &input));
    check_ort(ort->Run(session, NULL, (const char *[]){"x"}, (const OrtValue *[]){input}, 1,
                       (const char *[]){"y"}, 1, &output));
    check_ort(ort->GetTensorMutableData(output, &y));
    for (int64_t i = 0; i < columns; i++)
        printf("%" PRId32 "\n", ((const int32_t *)y)[i]);
    ort->ReleaseValue(output);
    ort->ReleaseValue(input);
    ort->ReleaseMemoryInfo(cpu);
}

int main(int argc, char **argv)
{
    const int64_t columns = argc == 2 ? strtoimax(argv[1], NULL, 0) : DEFAULT_COLUMNS;
    require(argc <= 2 && columns > 0 && (uint64_t)columns <= SIZE_MAX / ROWS / 2,
            "usage: in_memory [COLUMNS]");
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    require(ort != NULL, "ONNX Runtime is older than its header");
    OrtEnv *env = NULL;
    check_ort(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "in_memory", &env));

    memory_file weights = {NULL, (size_t)columns * ROWS * 2};
    weights.bytes = malloc(weights.size);
    require(weights.bytes != NULL, "out of memory");
    for (size_t i = 0; i < weights.size; i++) /* stands in for training */
        weights.bytes[i] = (char)(i % PERIOD);

    onnxsize_model *model = build_model(weights, columns);
    const memory_file message = write_message((hand_off){model, weights});
    onnxsize_model_free(model);
    OrtSession *session = open_session(env, message, weights);
    free(message.bytes);
    run(session, columns);

    ort->ReleaseSession(session);
    ort->ReleaseEnv(env);
    free(weights.bytes);
    return 0;
}
