/* Exact sizes, by arithmetic on the index. */
#include "model/measure.h"

#include "base/abi.h"
#include "model/defect.h"
#include "wire/encode.h"
#include "wire/fields.h"

uint64_t ons_inline_size(const ons_tensor *tensor)
{
    const uint8_t storage = tensor->storage;
    if (storage == ONNXSIZE_STORAGE_RAW || storage == ONNXSIZE_STORAGE_TYPED ||
        storage == ONNXSIZE_STORAGE_UNCLEAR || tensor->flags & ONS_SPLIT ||
        tensor->type == ONNXSIZE_TYPE_STRING)
        return ONS_UNTOUCHED;
    return tensor->kept + ons_field_size(ONS_TENSOR_RAW, tensor->bytes);
}

void ons_sizes_clear(const onnxsize_model *model, uint64_t *sizes)
{
    memset(sizes, 0xff, model->frames.count * sizeof *sizes);
}

uint64_t ons_sizes_resize(const onnxsize_model *model, uint64_t *sizes)
{
    const ons_frame *frames = model->frames.items;
    for (size_t i = model->frames.count - 1; i > 0; i--) {
        const ons_frame *frame = &frames[i];
        if (frame->edit && sizes[i] == ONS_UNTOUCHED)
            sizes[i] =
                frame->edit == ONS_RAISED ? ons_varint_size(ONS_FREE_INITIALIZERS) : frame->size;
        if (sizes[i] == ONS_UNTOUCHED)
            continue;
        uint64_t *around = &sizes[frame->parent];
        if (*around == ONS_UNTOUCHED)
            *around = frames[frame->parent].size;
        if (frame->edit != ONS_REMOVED)
            *around += frame->tag + (frame->prefix ? ons_varint_size(sizes[i]) : 0) + sizes[i];
        if (frame->edit != ONS_ADDED)
            *around -= frame->tag + frame->prefix + frame->size;
    }
    return sizes[0] == ONS_UNTOUCHED ? frames[0].size : sizes[0];
}

/* The model's size with bound tensors inline, or with all of them. */
static uint64_t size_with(const onnxsize_model *model, bool all, uint64_t *sizes)
{
    ons_sizes_clear(model, sizes);
    for (size_t i = 0; i < model->tensors.count; i++) {
        const ons_tensor *tensor = &model->tensors.items[i];
        if (all || tensor->storage == ONNXSIZE_STORAGE_BOUND)
            sizes[tensor->frame] = ons_inline_size(tensor);
    }
    return ons_sizes_resize(model, sizes);
}

static onnxsize_status measure_edits(const onnxsize_model *model, onnxsize_sizes *found,
                                     onnxsize_error *error)
{
    uint64_t *sizes = ons_allocate(&model->heap, model->frames.count, sizeof *sizes);
    if (!sizes)
        return ONS_NO_MEMORY(error);
    found->inline_bytes = size_with(model, true, sizes);
    found->model_bytes = size_with(model, false, sizes);
    for (size_t i = 0; i < model->source_frames; i++) {
        const ons_frame *frame = &model->frames.items[i];
        if (frame->kind == ONS_GRAPH && frame->item == model->graph && sizes[i] != ONS_UNTOUCHED)
            found->graph_bytes = found->graph_bytes + sizes[i] - frame->size;
    }
    ons_free(&model->heap, sizes);
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_model_measure(const onnxsize_model *model, uint64_t limit,
                                       onnxsize_sizes *sizes, onnxsize_error *error)
{
    if (!model || !sizes)
        return ONS_NULL_ARGUMENT(error);
    uint64_t kinds[ONNXSIZE_KIND_OTHER + 1] = {0};
    uint64_t stored[ONNXSIZE_STORAGE_UNCLEAR + 1] = {0};
    bool edited = model->frames.count > model->source_frames;
    for (size_t i = 0; i < model->tensors.count; i++) {
        const ons_tensor *tensor = &model->tensors.items[i];
        if (tensor->defect && tensor->defect <= ONS_BAD_RANGE)
            return ons_tensor_is_sound(model, tensor, error);
        kinds[tensor->kind] += tensor->bytes;
        stored[tensor->storage] += tensor->bytes;
        edited |= ons_inline_size(tensor) != ONS_UNTOUCHED;
    }
    onnxsize_sizes found = {.limit = limit,
                            .model_bytes = model->source.size,
                            .graph_bytes = model->graph_bytes,
                            .inline_bytes = model->source.size,
                            .tensor_count = model->tensors.count,
                            .tensor_bytes = model->tensor_bytes,
                            .constant_bytes = kinds[ONNXSIZE_KIND_CONSTANT],
                            .initializer_bytes = kinds[ONNXSIZE_KIND_INITIALIZER],
                            .input_initializer_bytes = kinds[ONNXSIZE_KIND_INPUT_INITIALIZER],
                            .other_tensor_bytes = kinds[ONNXSIZE_KIND_OTHER],
                            .external_bytes =
                                stored[ONNXSIZE_STORAGE_EXTERNAL] + stored[ONNXSIZE_STORAGE_MEMORY],
                            .missing_bytes = stored[ONNXSIZE_STORAGE_MISSING]};
    if (edited)
        ONS_TRY(measure_edits(model, &found, error));
    found.fits = found.model_bytes <= limit;
    found.fits_inline = found.inline_bytes <= limit;
    return ons_struct_out(sizes, &found, sizeof found, error);
}

onnxsize_status onnxsize_measure(const void *bytes, size_t size, onnxsize_sizes *sizes,
                                 onnxsize_error *error)
{
    onnxsize_model *model = NULL;
    ONS_TRY(onnxsize_model_open_memory(bytes, size, NULL, &model, error));
    const onnxsize_status status = onnxsize_model_measure(model, ONNXSIZE_LIMIT, sizes, error);
    onnxsize_model_free(model);
    return status;
}
