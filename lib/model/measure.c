/* Exact sizes, by arithmetic on the index. */
#include "model/measure.h"

#include "base/abi.h"
#include "index/index.h"
#include "model/defects.h"
#include "model/origin.h"
#include "schema/fields.h"
#include "wire/encode.h"

uint64_t ons_inline_size(const ons_tensor *tensor)
{
    const uint8_t storage = tensor->storage;
    /* Readers use an empty raw_data instead of the typed values beside it, so a save rewrites those
     * values as raw_data. */
    const bool hidden = (tensor->flags & (ONS_EMPTY_RAW | ONS_UNSIZED)) == ONS_EMPTY_RAW;
    if (storage == ONNXSIZE_STORAGE_RAW || (storage == ONNXSIZE_STORAGE_TYPED && !hidden) ||
        storage == ONNXSIZE_STORAGE_UNCLEAR || tensor->flags & ONS_SPLIT ||
        tensor->type == ONNXSIZE_TYPE_STRING)
        return ONS_UNTOUCHED;
    return tensor->kept + ons_field_size(ONS_TENSOR_RAW, tensor->bytes);
}

void ons_sizes_clear(const onnxsize_model *model, uint64_t *sizes)
{
    const ons_index *index = &model->index;
    memset(sizes, 0xff, index->frames.count * sizeof *sizes);
    for (size_t i = index->tensors.count; i < model->tensors.count; i++) {
        const ons_tensor *added = &model->tensors.items[i];
        sizes[added->frame] = added->kept;
        if (added->input != ONS_NONE)
            sizes[added->input] = ONS_REMOVED;
        if (index->version_frame && index->ir_version < ONS_FREE_INITIALIZERS)
            sizes[index->version_frame] = ons_varint_size(ONS_FREE_INITIALIZERS);
    }
}

/* A frame's entry in `sizes`, which is first set to its size in the source if it is untouched. */
static uint64_t *size_to_change(const ons_index *index, uint64_t *sizes, uint32_t frame)
{
    if (sizes[frame] == ONS_UNTOUCHED)
        sizes[frame] = index->frames.items[frame].size;
    return &sizes[frame];
}

uint64_t ons_sizes_resize(const onnxsize_model *model, uint64_t *sizes)
{
    const ons_index *index = &model->index;
    for (size_t i = index->frames.count; i < ons_model_frame_count(model); i++)
        *size_to_change(index, sizes, index->anchor_frame) +=
            ons_field_size(ONS_GRAPH_INITIALIZER, sizes[i]);
    for (size_t i = index->frames.count - 1; i > 0; i--) {
        const ons_frame *frame = &index->frames.items[i];
        if (sizes[i] == ONS_UNTOUCHED)
            continue;
        uint64_t *around = size_to_change(index, sizes, frame->parent);
        if (sizes[i] != ONS_REMOVED)
            *around += frame->tag + (frame->prefix ? ons_varint_size(sizes[i]) : 0) + sizes[i];
        *around -= frame->tag + frame->prefix + frame->size;
    }
    return sizes[0] == ONS_UNTOUCHED ? index->frames.items[0].size : sizes[0];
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
    uint64_t *sizes = ons_allocate(&model->heap, ons_model_frame_count(model), sizeof *sizes);
    if (!sizes)
        return ONS_NO_MEMORY(error);
    found->inline_bytes = size_with(model, true, sizes);
    found->model_bytes = size_with(model, false, sizes);
    for (size_t i = 0; i < model->index.frames.count; i++) {
        const ons_frame *frame = &model->index.frames.items[i];
        if (frame->kind == ONS_GRAPH && frame->item == model->index.graph &&
            sizes[i] != ONS_UNTOUCHED)
            found->graph_bytes = found->graph_bytes + sizes[i] - frame->size;
    }
    ons_free(&model->heap, sizes);
    return ONNXSIZE_OK;
}

/* Whether the tensor's raw bytes lie whole in a file or in memory, aligned for its elements. */
static bool is_mappable(const onnxsize_model *model, const ons_tensor *tensor)
{
    uint64_t start = tensor->offset;
    if (!ons_tensor_lies_raw(tensor) && tensor->storage != ONNXSIZE_STORAGE_EXTERNAL) {
        ons_origin origin;
        ons_origin_of(model, tensor, &origin);
        if (!ons_origin_is_raw(&origin))
            return false;
        start = (uintptr_t)origin.payload.data + origin.payload.offset;
    }
    return !(start & (ons_element_alignment(tensor) - 1));
}

static onnxsize_status measure(const onnxsize_model *model, uint64_t limit, const char *call,
                               onnxsize_sizes *sizes, onnxsize_error *error)
{
    if (!model || !sizes)
        return ONS_NULL_ARGUMENT(error);
    uint64_t kinds[ONNXSIZE_KIND_OTHER + 1] = {0};
    uint64_t stored[ONNXSIZE_STORAGE_UNCLEAR + 1] = {0};
    uint64_t mappable = 0;
    bool edited = model->tensors.count > model->index.tensors.count;
    for (size_t i = 0; i < model->tensors.count; i++) {
        const ons_tensor *tensor = &model->tensors.items[i];
        if (tensor->defect)
            ONS_TRY(ons_tensor_has_size(tensor, error));
        kinds[tensor->kind] += tensor->bytes;
        stored[tensor->storage] += tensor->bytes;
        mappable += is_mappable(model, tensor) ? tensor->bytes : 0;
        edited |= ons_inline_size(tensor) != ONS_UNTOUCHED;
    }
    onnxsize_sizes found = {.limit = limit,
                            .model_bytes = model->index.source.size,
                            .graph_bytes = model->index.graph_bytes,
                            .inline_bytes = model->index.source.size,
                            .tensor_count = model->tensors.count,
                            .tensor_bytes = model->tensor_bytes,
                            .constant_bytes = kinds[ONNXSIZE_KIND_CONSTANT],
                            .initializer_bytes = kinds[ONNXSIZE_KIND_INITIALIZER],
                            .input_initializer_bytes = kinds[ONNXSIZE_KIND_INPUT_INITIALIZER],
                            .other_tensor_bytes = kinds[ONNXSIZE_KIND_OTHER],
                            .external_bytes =
                                stored[ONNXSIZE_STORAGE_EXTERNAL] + stored[ONNXSIZE_STORAGE_MEMORY],
                            .missing_bytes = stored[ONNXSIZE_STORAGE_MISSING],
                            .mappable_bytes = mappable};
    if (edited)
        ONS_TRY(measure_edits(model, &found, error));
    found.fits = found.model_bytes <= limit;
    found.fits_inline = found.inline_bytes <= limit;
    return ons_struct_out(sizes, &found, sizeof found, "onnxsize_sizes", call, error);
}

onnxsize_status onnxsize_model_measure(const onnxsize_model *model, uint64_t limit,
                                       onnxsize_sizes *sizes, onnxsize_error *error)
{
    return measure(model, limit, __func__, sizes, error);
}

onnxsize_status onnxsize_measure(const void *bytes, size_t size, onnxsize_sizes *sizes,
                                 onnxsize_error *error)
{
    const onnxsize_source given = {.struct_size = sizeof given, .size = size, .data = bytes};
    onnxsize_source source;
    ONS_TRY(ons_source_in(&source, &given, __func__, error));
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    /* This model is never edited, so it owns nothing but its index. */
    onnxsize_model model = {0};
    onnxsize_status status =
        ons_index_open_sizes(&model.index, &model.heap, &source, &options, error);
    model.tensors = model.index.tensors;
    model.tensor_bytes = model.index.tensor_bytes;
    if (status == ONNXSIZE_OK)
        status = measure(&model, ONNXSIZE_LIMIT, __func__, sizes, error);
    ons_index_free(&model.index);
    return status;
}
