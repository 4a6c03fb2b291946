/* Look-ups in an index, and helpers that the steps of opening share. */
#include "index/records.h"

#include "schema/fields.h"

ons_cursor ons_index_cursor(const ons_index *index)
{
    ons_cursor cursor = {.heap = index->heap, .least = (size_t)index->options.read_size};
    ons_cursor_attach(&cursor, &index->source);
    return cursor;
}

void *ons_index_push(const ons_index *index, void *array, size_t size, onnxsize_error *error)
{
    ons_bytes any; /* every ONS_ARRAY has this layout */
    memcpy(&any, array, sizeof any);
    /* Items are numbered in 32 bits. */
    if (any.count == ONS_NONE ||
        (any.capacity - any.count <= 1 && !ons_array_reserve(index->heap, &any, 1, size))) {
        ons_error_memory(error);
        return NULL;
    }
    char *item = any.items + any.count++ * size;
    memcpy(array, &any, sizeof any);
    return memset(item, 0, size);
}

ons_iterator ons_frame_iterator(const ons_index *index, uint32_t frame, ons_cursor *cursor,
                                onnxsize_error *error)
{
    const ons_frame *at = &index->frames.items[frame];
    return ons_iterate(cursor, at->kind, at->offset, at->offset + at->size, error);
}

onnxsize_status ons_past_limit(const ons_index *index, const char *what, uint64_t most,
                               const char *option, uint64_t offset, onnxsize_error *error)
{
    ons_error_set(error, ONNXSIZE_ERROR_LIMIT, "there are more than %s %s", ONS_COUNT(most), what);
    if (offset)
        ons_error_append(error, " at offset %s", ONS_COUNT(offset));
    ons_error_append(error, "; if that is meant, raise %s",
                     ons_spell(index->options.spellings, option));
    return ONNXSIZE_ERROR_LIMIT;
}

onnxsize_status ons_index_room(const ons_index *index, size_t count, const char *what,
                               onnxsize_error *error)
{
    if (count < index->options.max_tensors)
        return ONNXSIZE_OK;
    return ons_past_limit(index, what, index->options.max_tensors, "max_tensors", 0, error);
}

onnxsize_status ons_tensor_set_name(const onnxsize_allocator *heap, ons_arena *arena,
                                    ons_tensor *tensor, ons_text name, const int64_t *dims,
                                    size_t rank, onnxsize_error *error)
{
    const uint64_t size = (uint64_t)rank * sizeof *dims + name.size + 1;
    int64_t *copy = size < UINT32_MAX ? ons_arena_allocate(heap, arena, size) : NULL;
    if (!copy)
        return ONS_NO_MEMORY(error);
    for (size_t i = 0; i < rank; i++)
        copy[i] = dims[i];
    char *text = (char *)(copy + rank);
    if (name.size)
        memcpy(text, name.data, name.size);
    text[name.size] = '\0';
    tensor->name = text;
    tensor->name_size = (uint32_t)name.size;
    tensor->rank = (uint32_t)rank;
    return ONNXSIZE_OK;
}

ons_frame ons_index_frame(const ons_index *index, uint32_t frame)
{
    if (frame < index->frames.count)
        return index->frames.items[frame];
    return (ons_frame){.offset = index->anchor,
                       .parent = index->anchor_frame,
                       .kind = ONS_TENSOR,
                       .number = ONS_GRAPH_INITIALIZER};
}

ons_holders ons_frame_holders(const ons_index *index, uint32_t frame)
{
    const ons_label *labels = index->labels.items;
    ons_holders holders = {labels, labels, 0, false};
    frame = frame < index->frames.count ? frame : index->anchor_frame;
    for (const ons_frame *at = &index->frames.items[frame];;
         at = &index->frames.items[at->parent]) {
        if (at->kind == ONS_ATTRIBUTE)
            holders.attribute = &labels[at->item];
        if (at->kind == ONS_NODE) {
            holders.node = &labels[at->item];
            holders.constant = ONS_TEXT_IS(ons_label_text(holders.node, ONS_OP_TYPE), "Constant") &&
                               ons_is_onnx_domain(ons_label_text(holders.node, ONS_DOMAIN));
        }
        if (at->kind <= ONS_NODE || at == index->frames.items) {
            holders.kind = at->kind;
            return holders;
        }
    }
}
