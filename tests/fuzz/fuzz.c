/* Taking an input apart, and the checks that several targets make. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

size_t step_count(const uint8_t *data, size_t size)
{
    size_t count = 0;
    while ((count + 1) * STEP_SIZE <= size && data[count * STEP_SIZE] != END_OF_STEPS)
        count++;
    return count;
}

step step_at(const uint8_t *data, size_t index)
{
    data += index * STEP_SIZE;
    return (step){data[0] % fuzz_word_count, data[1] | (unsigned)data[2] << 8};
}

size_t body_start(const uint8_t *data, size_t size)
{
    const size_t start = step_count(data, size) * STEP_SIZE + 1;
    return start < size ? start : size;
}

message body_of(const uint8_t *data, size_t size)
{
    const size_t start = body_start(data, size);
    message body = {.size = size - start, .capacity = size - start};
    body.data = malloc(body.size ? body.size : 1);
    REQUIRE(body.data);
    if (body.size)
        memcpy(body.data, data + start, body.size);
    return body;
}

void read_settings(const uint8_t *data, size_t size, unsigned *settings)
{
    memset(settings, 0, fuzz_word_count * sizeof *settings);
    for (size_t i = 0, count = step_count(data, size); i < count; i++)
        settings[step_at(data, i).word] = step_at(data, i).number;
}

onnxsize_status explained(onnxsize_status status, const onnxsize_error *error)
{
    if (status != ONNXSIZE_OK) {
        REQUIRE(error->status == status && onnxsize_name(ONNXSIZE_NAMES_STATUS, status));
        REQUIRE(status != ONNXSIZE_ERROR_MEMORY && is_showable(error->message));
    }
    return status;
}

/* FNV-1a, outside the fuzzer's view: its loop says nothing about the library. */
#ifdef __clang__
__attribute__((no_sanitize("coverage")))
#endif
static uint64_t
mix(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static uint64_t mix_content(uint64_t hash, const onnxsize_model *model, const onnxsize_tensor *of)
{
    static uint8_t bytes[MOST_BYTES];
    onnxsize_error error;
    onnxsize_reader *reader = NULL;
    size_t size = sizeof bytes;
    if (!explained(onnxsize_reader_open_tensor(model, of->index, &reader, &error), &error) &&
        !explained(onnxsize_reader_read(reader, 0, bytes, &size, &error), &error)) {
        REQUIRE(size == of->bytes || (size == sizeof bytes && of->bytes > size));
        hash = mix(hash, bytes, size);
    }
    onnxsize_reader_free(reader);
    return hash;
}

uint64_t digest_tensors(const onnxsize_model *model)
{
    uint64_t sum = 0;
    for (uint64_t i = 0; i < onnxsize_model_tensor_count(model); i++) {
        onnxsize_tensor tensor = {.struct_size = sizeof tensor};
        REQUIRE(!onnxsize_model_tensor(model, i, &tensor, NULL));
        REQUIRE(tensor.index == i && !tensor.name[tensor.name_size]);
        uint64_t hash = mix(1, tensor.name, (size_t)tensor.name_size);
        hash = mix(hash, tensor.path, strlen(tensor.path));
        hash = mix(hash, &tensor.type, sizeof tensor.type);

        hash = mix(hash, &tensor.bytes, sizeof tensor.bytes);
        hash = mix(hash, tensor.dims, (size_t)tensor.rank * sizeof *tensor.dims);
        sum += mix_content(hash, model, &tensor);
    }
    return sum;
}

bool same_bytes(const message *a, const message *b)
{
    return a->size == b->size && (!a->size || !memcmp(a->data, b->data, a->size));
}
