/* A model that never touches the disk: its outputs go through a sink into memory, and from there to
 * ONNX Runtime as in-memory files. Prints y = x * weight for x = 0, 1, 2...
 *
 *     in_memory [COLUMNS]
 *
 * ONNX Runtime finds in-memory files only for the main graph's tensors. Where subgraphs or
 * functions have large ones, keep those inline with the `place` callback.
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

/* The weight is computed a range at a time, so it exists only in the file. */
static int32_t compute_weight(void *user, uint64_t offset, void *buffer, size_t *size)
{
    (void)user;
    for (size_t i = 0; i < *size; i++)
        ((uint8_t *)buffer)[i] = (uint8_t)((offset + i) % PERIOD);
    return 0;
}

static onnxsize_model *build_model(int64_t columns)
{
    const onnxsize_payload weight = {.struct_size = sizeof weight,
                                     .type = ONNXSIZE_TYPE_UINT8,
                                     .rank = 2,
                                     .dims = (const int64_t[]){ROWS, columns},
                                     .read = compute_weight};
    onnxsize_builder *builder = NULL;
    onnxsize_model *model = NULL;
    check(onnxsize_builder_create(IR_VERSION, NULL, &builder, &error));
    onnxsize_builder_opset(builder, "", OPSET);
    onnxsize_builder_begin_graph(builder, "linear");
    onnxsize_builder_value(builder, ONNXSIZE_VALUE_INPUT, "x", "uint8[1,128]");
    onnxsize_builder_value(builder, ONNXSIZE_VALUE_OUTPUT, "y", "int32[1,columns]");
    onnxsize_builder_tensor(builder, "weight", &weight);
    onnxsize_builder_begin_node(builder, "MatMulInteger", (const char *[]){"x", "weight"}, 2,
                                (const char *[]){"y"}, 1);
    onnxsize_builder_end(builder);
    onnxsize_builder_end(builder);
    check(onnxsize_builder_finish(builder, &model, &error));
    onnxsize_builder_free(builder);
    return model;
}

typedef struct memory_file {
    char *bytes;
    size_t size;
} memory_file;

static int32_t append(void *user, const void *bytes, size_t size)
{
    memory_file *file = user;
    memcpy(file->bytes + file->size, bytes, size);
    file->size += size;
    return 0;
}

/* A plan knows each output's exact size, so one allocation does. */
static memory_file write_to_memory(const onnxsize_plan *plan, uint64_t index)
{
    onnxsize_file output = {.struct_size = sizeof output};
    check(onnxsize_plan_output(plan, index, &output, &error));
    memory_file file = {output.bytes <= SIZE_MAX ? malloc((size_t)output.bytes) : NULL, 0};
    require(file.bytes != NULL, "out of memory");
    check(onnxsize_plan_write(plan, index, append, &file, NULL, &error));
    return file;
}

/* Naming a location asks for a data file, whatever the model's size. */
static OrtSession *open_session(const OrtEnv *env, const onnxsize_model *model)
{
    onnxsize_plan_options plan_options;
    onnxsize_plan_options_init(&plan_options, sizeof plan_options);
    plan_options.location = "weights";
    plan_options.threshold = 0;
    onnxsize_plan *plan = NULL;
    check(onnxsize_plan_create(model, &plan_options, &plan, &error));
    memory_file message = write_to_memory(plan, 0);
    memory_file data = write_to_memory(plan, 1);
    onnxsize_plan_free(plan);

    const ORTCHAR_T *location = ORT_TSTR("weights");
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    check_ort(ort->CreateSessionOptions(&options));
    check_ort(ort->AddExternalInitializersFromFilesInMemory(options, &location, &data.bytes,
                                                            &data.size, 1));
    check_ort(ort->CreateSessionFromArray(env, message.bytes, message.size, options, &session));
    ort->ReleaseSessionOptions(options);
    free(message.bytes); /* the session has its own copies */
    free(data.bytes);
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
    require(argc <= 2 && columns > 0, "usage: in_memory [COLUMNS]");
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    require(ort != NULL, "ONNX Runtime is older than its header");
    OrtEnv *env = NULL;
    check_ort(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "in_memory", &env));

    onnxsize_model *model = build_model(columns);
    OrtSession *session = open_session(env, model);
    onnxsize_model_free(model);
    run(session, columns);

    ort->ReleaseSession(session);
    ort->ReleaseEnv(env);
    return 0;
}
