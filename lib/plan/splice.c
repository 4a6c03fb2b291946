/* Makes the model's extents from untouched ranges of the source, with new lengths and tensor fields
 * between them, and the data files' extents from the slots. */
#include "plan/splice.h"

#include <stdlib.h>

#include "index/tensor_scan.h"
#include "model/measure.h"
#include "plan/padding.h"
#include "schema/fields.h"
#include "schema/tensor_encode.h"

/* A range this short joins the fresh bytes around it, which spares an extent now and a read later.
 */
enum { SHORT_RANGE = 256 };

/* Long padding is one block of this size in memory, and an extent for each time that it repeats. */
enum { PADDING_BLOCK = 1024 };

typedef struct splicer {
    const ons_layout *layout;
    onnxsize_plan *plan;
    onnxsize_error *error;
    ons_cursor cursor;
    ons_encoder fresh;
    size_t fresh_listed; /* bytes of `fresh` that extents cover */
    uint64_t listed;     /* bytes of the output that extents cover */
    uint64_t consumed;   /* bytes of the source that are copied or dropped */
} splicer;

/* Bytes of the output so far. */
static uint64_t position(const splicer *s)
{
    return s->listed + (s->fresh.bytes.count - s->fresh_listed);
}

/* Lists the fresh bytes that are waiting, and then a new extent, if it has any size. */
static onnxsize_status add_extent(splicer *s, uint8_t kind, uint64_t from, uint64_t size)
{
    onnxsize_plan *plan = s->plan;
    if (s->fresh.failed || !ONS_RESERVE(s->fresh.heap, plan->extents, 2))
        return ONS_NO_MEMORY(s->error);
    const uint64_t start = position(s);
    if (start > s->listed)
        plan->extents.items[plan->extents.count++] =
            (ons_extent){s->listed, start - s->listed, s->fresh_listed, ONS_FROM_FRESH};
    if (size)
        plan->extents.items[plan->extents.count++] = (ons_extent){start, size, from, kind};
    s->fresh_listed = s->fresh.bytes.count;
    s->listed = start + size;
    return ONNXSIZE_OK;
}

/* Copies the source up to `end`, then drops it up to `resume`. */
static onnxsize_status copy_until(splicer *s, uint64_t end, uint64_t resume)
{
    const uint64_t from = s->consumed;
    s->consumed = resume;
    if (end - from > SHORT_RANGE)
        return add_extent(s, ONS_FROM_SOURCE, from, end - from);
    if (end == from)
        return ONNXSIZE_OK;
    ons_view view;
    ONS_TRY(ons_cursor_view(&s->cursor, from, (size_t)(end - from), 0, &view, s->error));
    ons_encode_raw(&s->fresh, view.data, (size_t)(end - from));
    return ONNXSIZE_OK;
}

static onnxsize_status emit_padding(splicer *s, int32_t type, uint64_t size)
{
    const size_t block = s->fresh.bytes.count;
    if (size >= UINT64_C(2) * PADDING_BLOCK) {
        ons_encode_padding(&s->fresh, type, PADDING_BLOCK);
        for (size -= PADDING_BLOCK; size >= UINT64_C(2) * PADDING_BLOCK; size -= PADDING_BLOCK)
            ONS_TRY(add_extent(s, ONS_FROM_FRESH, block, PADDING_BLOCK));
    }
    ons_encode_padding(&s->fresh, type, (size_t)size);
    return ONNXSIZE_OK;
}

/* The padding around a tensor's data field, which comes next and has a tag and a length of `head`
 * bytes. */
static ons_padding padding_of(const splicer *s, const ons_slot *slot, uint64_t head)
{
    return slot->padded ? ons_padding_at(position(s) + head, s->layout->request->options.align)
                        : (ons_padding){0, 0};
}

/* The fields that hold a tensor's data, or refer to it. */
static onnxsize_status emit_data(splicer *s, uint32_t index)
{
    const ons_tensor *tensor = &s->plan->tensors[index];
    ons_slot *slot = &s->plan->slots[index];
    if (slot->placement != ONNXSIZE_PLACEMENT_INLINE) {
        const char *location = slot->placement == ONNXSIZE_PLACEMENT_MEMORY ? ONS_ADDRESS_LOCATION
                               : slot->file != ONS_NONE ? s->plan->files.items[slot->file].name
                                                        : s->plan->outputs.items[slot->output].name;
        if (ons_request_located(s->layout->request, index))
            ons_encode_entry(&s->fresh, ONS_TENSOR_EXTERNAL, ons_text_of(ONS_LOCATED_KEY),
                             ons_text_of(ONS_LOCATED_VALUE));
        ons_encode_reference(&s->fresh, location, slot->offset, tensor->bytes);
        return ONNXSIZE_OK;
    }
    const ons_padding padding =
        padding_of(s, slot, ons_field_size(ONS_TENSOR_RAW, tensor->bytes) - tensor->bytes);
    ONS_TRY(emit_padding(s, tensor->type, padding.before));
    ons_encode_head(&s->fresh, ONS_TENSOR_RAW, tensor->bytes);
    slot->output = 0;
    slot->offset = position(s);
    ONS_TRY(add_extent(s, ONS_FROM_TENSOR, index, tensor->bytes));
    return emit_padding(s, tensor->type, padding.after);
}

/* Whether the present field of a tensor is padding from an earlier save. */
static bool is_old_padding(const ons_tensor *tensor, ons_last_type *last, const ons_field *field)
{
    return tensor->flags & ONS_PADDED && ons_repeats_type(last, field);
}

/* Copies a tensor whose data stays as it lies in the source, with new padding around that. */
static onnxsize_status emit_padded(splicer *s, const ons_frame *frame)
{
    const ons_tensor *tensor = &s->plan->tensors[frame->item];
    ons_slot *slot = &s->plan->slots[frame->item];
    ons_last_type last = {0};
    ons_iterator it =
        ons_iterate(&s->cursor, ONS_TENSOR, frame->offset, frame->offset + frame->size, s->error);
    while (ons_next(&it)) {
        const ons_field *field = &it.field;
        if (is_old_padding(tensor, &last, field)) {
            ONS_TRY(copy_until(s, field->start, field->end));
        } else if (field->offset == tensor->offset) {
            ONS_TRY(copy_until(s, field->start, field->start));
            const ons_padding padding = padding_of(s, slot, field->offset - field->start);
            ONS_TRY(emit_padding(s, tensor->type, padding.before));
            slot->output = 0;
            slot->offset = position(s) + (field->offset - field->start);
            ONS_TRY(copy_until(s, field->end, field->end));
            ONS_TRY(emit_padding(s, tensor->type, padding.after));
        }
    }
    return it.status;
}

/* Drops a tensor's data fields, and puts the new ones where protobuf would: in the order of their
 * numbers, before any unknown field. */
static onnxsize_status emit_tensor(splicer *s, const ons_frame *frame)
{
    const bool raw = s->plan->slots[frame->item].placement == ONNXSIZE_PLACEMENT_INLINE;
    const uint32_t number = raw ? ONS_TENSOR_RAW : ONS_TENSOR_EXTERNAL;
    const uint64_t end = frame->offset + frame->size;
    bool emitted = false;
    ons_last_type last = {0};
    ons_iterator it = ons_iterate(&s->cursor, ONS_TENSOR, frame->offset, end, s->error);
    while (ons_next(&it)) {
        const int role = ons_tensor_field_role(&it.field);
        if (role == ONS_FIELD_DATA ||
            is_old_padding(&s->plan->tensors[frame->item], &last, &it.field)) {
            ONS_TRY(copy_until(s, it.field.start, it.field.end));
        } else if (!emitted && (role == ONS_FIELD_UNKNOWN || it.field.number > number)) {
            ONS_TRY(copy_until(s, it.field.start, it.field.start));
            ONS_TRY(emit_data(s, frame->item));
            emitted = true;
        }
    }
    ONS_TRY(it.status);
    if (emitted)
        return ONNXSIZE_OK;
    ONS_TRY(copy_until(s, end, end));
    return emit_data(s, frame->item);
}

static onnxsize_status emit_frame(splicer *s, const ons_frame *frame, uint64_t size)
{
    const uint64_t end = frame->offset + frame->size;
    if (size == ONS_REMOVED)
        return copy_until(s, frame->offset - frame->prefix - frame->tag, end);
    if (frame->kind == ONS_IR_VERSION) {
        ONS_TRY(copy_until(s, frame->offset, end));
        ons_encode_varint(&s->fresh, ONS_FREE_INITIALIZERS);
    } else if (frame->prefix) {
        ONS_TRY(copy_until(s, frame->offset - frame->prefix, frame->offset));
        ons_encode_varint(&s->fresh, size);
    }
    if (frame->kind != ONS_TENSOR)
        return ONNXSIZE_OK;
    const bool only_padded = s->plan->slots[frame->item].padded &&
                             ons_inline_size(&s->plan->tensors[frame->item]) == ONS_UNTOUCHED;
    return only_padded ? emit_padded(s, frame) : emit_tensor(s, frame);
}

static onnxsize_status emit_added(splicer *s)
{
    const onnxsize_model *model = s->plan->model;
    ONS_TRY(copy_until(s, model->index.anchor, model->index.anchor));
    for (size_t i = model->index.tensors.count; i < model->tensors.count; i++) {
        const ons_tensor *tensor = &s->plan->tensors[i];
        ons_encode_head(&s->fresh, ONS_GRAPH_INITIALIZER, s->layout->sizes[tensor->frame]);
        ons_encode_tensor_head(&s->fresh, tensor->type, ons_tensor_dims(tensor), tensor->rank,
                               ons_tensor_name(tensor));
        ONS_TRY(emit_data(s, (uint32_t)i));
    }
    return ONNXSIZE_OK;
}

/* Notes where the raw bytes of a tensor that is copied untouched will lie. */
static void note_untouched(const splicer *s, uint32_t index)
{
    const ons_tensor *tensor = &s->plan->tensors[index];
    if (!tensor->bytes || tensor->flags & ONS_SPLIT ||
        (tensor->storage != ONNXSIZE_STORAGE_RAW && !(tensor->flags & ONS_VERBATIM)))
        return;
    s->plan->slots[index].output = 0;
    s->plan->slots[index].offset = position(s) + (tensor->offset - s->consumed);
}

static onnxsize_status splice_model(splicer *s)
{
    const onnxsize_model *model = s->plan->model;
    const uint64_t *sizes = s->layout->sizes;
    bool to_add = model->tensors.count > model->index.tensors.count;
    for (size_t i = 0; i < model->index.frames.count; i++) {
        const ons_frame *frame = &model->index.frames.items[i];
        if (to_add && frame->offset > model->index.anchor) {
            ONS_TRY(emit_added(s));
            to_add = false;
        }
        if (sizes[i] != ONS_UNTOUCHED)
            ONS_TRY(emit_frame(s, frame, sizes[i]));
        else if (frame->kind == ONS_TENSOR)
            note_untouched(s, frame->item);
    }
    if (to_add)
        ONS_TRY(emit_added(s));
    ONS_TRY(copy_until(s, model->index.source.size, model->index.source.size));
    ONS_TRY(add_extent(s, ONS_FROM_FRESH, 0, 0));
    s->plan->outputs.items[0].count = s->plan->extents.count;
    /* The lengths come from the index and the fields from the source, so these sizes differ only if
     * the source has changed since it was opened. */
    if (s->listed != s->plan->outputs.items[0].bytes)
        return ONS_FAIL(s->error, ONNXSIZE_ERROR_FORMAT,
                        "the model has changed since it was opened; open it again");
    return ONNXSIZE_OK;
}

static bool is_stored_in_file(const onnxsize_plan *plan, const ons_slot *slot)
{
    return slot->output && slot->output != ONS_NONE && slot->shares == ONS_NONE &&
           slot->offset >= plan->outputs.items[slot->output].written;
}

static int by_start(const void *first, const void *second)
{
    const ons_extent *a = first;
    const ons_extent *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

/* Puts a safetensors file's tensors in order, and its header in the extent before them. */
static onnxsize_status add_header(splicer *s, const ons_output *output)
{
    ons_extent *header = &s->plan->extents.items[output->first];
    qsort(header + 1, output->count - 1, sizeof *header, by_start);
    *header = (ons_extent){0, header[1].start, s->fresh.bytes.count, ONS_FROM_FRESH};
    return ons_safetensors_header(&s->layout->safetensors, header + 1, output->count - 1,
                                  &s->fresh);
}

static onnxsize_status list_data(splicer *s)
{
    onnxsize_plan *plan = s->plan;
    ons_output *outputs = plan->outputs.items;
    if (plan->outputs.count == 1)
        return ONNXSIZE_OK;
    for (size_t i = 0; i < plan->count; i++)
        if (is_stored_in_file(plan, &plan->slots[i]))
            outputs[plan->slots[i].output].count++;
    size_t total = plan->extents.count;
    for (size_t i = 1; i < plan->outputs.count; i++) {
        outputs[i].first = total;
        total += outputs[i].count + outputs[i].safetensors;
        outputs[i].count = outputs[i].safetensors;
    }
    if (!ONS_RESERVE(s->fresh.heap, plan->extents, total - plan->extents.count))
        return ONS_NO_MEMORY(s->error);
    plan->extents.count = total;
    for (size_t i = 0; i < plan->count; i++) {
        const ons_slot *slot = &plan->slots[i];
        if (is_stored_in_file(plan, slot))
            plan->extents.items[outputs[slot->output].first + outputs[slot->output].count++] =
                (ons_extent){slot->offset, plan->tensors[i].bytes, i, ONS_FROM_TENSOR};
    }
    for (size_t i = 1; i < plan->outputs.count; i++)
        if (outputs[i].safetensors)
            ONS_TRY(add_header(s, &outputs[i]));
    return ONNXSIZE_OK;
}

onnxsize_status ons_splice(const ons_layout *layout, onnxsize_plan *plan)
{
    plan->extents.count = plan->fresh.count = 0;
    splicer s = {.layout = layout,
                 .plan = plan,
                 .error = layout->request->error,
                 .cursor = ons_index_cursor(&plan->model->index),
                 .fresh = {.heap = layout->request->heap, .bytes = plan->fresh}};
    /* There is a small read for each tensor that changes, so a file is checked once, after all. */
    const onnxsize_source *source = &plan->model->index.source;
    const onnxsize_source unchecked = ons_source_unchecked(source);
    ons_cursor_attach(&s.cursor, &unchecked);
    onnxsize_status status = splice_model(&s);
    if (status == ONNXSIZE_OK)
        status = list_data(&s);
    plan->fresh = s.fresh.bytes;
    const bool has_read = s.cursor.buffer.items;
    ons_cursor_free(&s.cursor);
    if (has_read)
        ONS_TRY(ons_source_check(source, s.error));
    return status;
}
