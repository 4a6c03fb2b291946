/* ONNX Runtime optimizes a model and hands its weights over one at a time. A writer puts each one
 * in its place at once, so nothing is written twice. OUTPUT may be INPUT itself, and it does not
 * change unless the whole job succeeds.
 *
 *     ort_compile INPUT OUTPUT [SHARD_SIZE]
 *
 * Use ONNX Runtime 1.32 or later: 1.24 lists every initializer twice in the model that it gives.
 * On Windows, ONNX Runtime takes its paths as wide strings.
 *
 * Build: cc ort_compile.c -lonnxsize -lonnxruntime */
#include <onnxruntime_c_api.h>
#include <onnxsize.h>

#include <stdio.h>
#include <stdlib.h>

enum { MOST_DIMS = 32 };

static const OrtApi *ort;
static onnxsize_writer *writer;
static onnxsize_error error;

static void require(int done, const char *message)
{
    if (!done) {
        (void)fprintf(stderr, "ort_compile: %s\n", message);
        onnxsize_writer_free(writer); /* leaves the folder as it was */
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

/* ONNX Runtime numbers element types as ONNX does. */
static onnxsize_payload describe(const OrtValue *value, int64_t dims[MOST_DIMS])
{
    OrtTensorTypeAndShapeInfo *info = NULL;
    ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    size_t rank = 0;
    check_ort(ort->GetTensorTypeAndShape(value, &info));
    check_ort(ort->GetTensorElementType(info, &type));
    check_ort(ort->GetDimensionsCount(info, &rank));
    require(rank <= MOST_DIMS, "a weight has too many dimensions");
    check_ort(ort->GetDimensions(info, dims, rank));
    ort->ReleaseTensorTypeAndShapeInfo(info);
    return (onnxsize_payload){.struct_size = sizeof(onnxsize_payload),
                              .type = (int32_t)type,
                              .rank = (uint32_t)rank,
                              .dims = dims};
}

/* `value` is lent only for this call. Leaving `*reference` NULL keeps it in the model. */
static OrtStatus *ORT_API_CALL write_weight(void *state, const char *name, const OrtValue *value,
                                            const OrtExternalInitializerInfo *old_reference,
                                            OrtExternalInitializerInfo **reference)
{
    const onnxsize_plan_options *options = state;
    (void)old_reference;
    *reference = NULL;
    int64_t dims[MOST_DIMS];
    onnxsize_payload payload = describe(value, dims);
    size_t size = 0;
    if (payload.type != ONNXSIZE_TYPE_STRING)
        check_ort(ort->GetTensorSizeInBytes(value, &size));
    if (size < options->threshold)
        return NULL;
    check_ort(ort->GetTensorData(value, &payload.data));

    onnxsize_placement place = {.struct_size = sizeof place};
    if (onnxsize_writer_add(writer, name, ONNXSIZE_TYPE_UNDEFINED, &payload, &place, &error))
        return ort->CreateStatus(ORT_FAIL, error.message);
    return ort->CreateExternalInitializerInfo(place.location, (int64_t)place.offset, size,
                                              reference);
}

/* Gives the optimized model, without its large weights, in memory from `allocator`. */
static void *compile(const char *input, onnxsize_plan_options *options, OrtAllocator *allocator,
                     size_t *size)
{
    const OrtCompileApi *api = ort->GetCompileApi();
    OrtEnv *environment = NULL;
    OrtSessionOptions *session = NULL;
    OrtModelCompilationOptions *job = NULL;
    void *message = NULL;
    check_ort(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "ort_compile", &environment));
    check_ort(ort->DisableTelemetryEvents(environment));
    check_ort(ort->CreateSessionOptions(&session));
    check_ort(api->CreateModelCompilationOptionsFromSessionOptions(environment, session, &job));
    check_ort(api->ModelCompilationOptions_SetGraphOptimizationLevel(job, ORT_ENABLE_BASIC));
    check_ort(api->ModelCompilationOptions_SetInputModelPath(job, input));
    check_ort(api->ModelCompilationOptions_SetOutputModelBuffer(job, allocator, &message, size));
    check_ort(api->ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc(
        job, write_weight, options));
    check_ort(api->CompileModel(environment, job));
    api->ReleaseModelCompilationOptions(job);
    ort->ReleaseSessionOptions(session);
    ort->ReleaseEnv(environment);
    return message;
}

int main(int count, char **arguments)
{
    require(count == 3 || count == 4, "usage: ort_compile INPUT OUTPUT [SHARD_SIZE]");
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    require(ort != NULL, "this ONNX Runtime is older than its header");
    onnxsize_plan_options options;
    onnxsize_plan_options_init(&options, sizeof options);
    if (count == 4)
        check(onnxsize_parse_size(arguments[3], &options.shard_size, &error));
    check(onnxsize_writer_open_file(arguments[2], &options, NULL, &writer, &error));

    OrtAllocator *allocator = NULL;
    size_t size = 0;
    check_ort(ort->GetAllocatorWithDefaultOptions(&allocator));
    void *message = compile(arguments[1], &options, allocator, &size);

    onnxsize_model *model = NULL;
    check(onnxsize_model_open_memory(message, size, NULL, &model, &error));
    check(onnxsize_writer_commit(writer, model, NULL, &error));
    onnxsize_model_free(model);
    check_ort(ort->AllocatorFree(allocator, message));
    onnxsize_writer_free(writer);
    return 0;
}
