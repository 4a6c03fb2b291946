/* A walk over all fields of the schema, with a stack of its own. */
#include "check/check_wire.h"

#include "data/convert.h"

/* Protobuf reads a tag or a length as a varint of 32 bits, which takes this many bytes at most. */
enum { LONGEST_VARINT32 = 5 };

typedef ONS_ARRAY(ons_iterator) iterators;

static onnxsize_status check_head(const ons_field *field, onnxsize_error *error)
{
    /* A length may take more bytes because it is huge. That is no padding, and the model is
     * reported as over the limit instead. */
    const bool padded = field->prefix > LONGEST_VARINT32 && !(field->value >> 7 * LONGEST_VARINT32);
    if (padded || field->offset - field->prefix - field->start > LONGEST_VARINT32)
        return ons_malformed(field->start, "a tag or a length has more than 5 bytes", error);
    return ONNXSIZE_OK;
}

/* Checks the group that is the present field of `it`, `level` messages deep. The cursor has already
 * matched its start with its end. */
static onnxsize_status check_group(const ons_iterator *it, uint64_t level, uint64_t *depth)
{
    for (ons_field field = {.end = it->field.start}; field.end < it->field.end;) {
        ONS_TRY(ons_cursor_parse_flat(it->cursor, field.end, it->field.end, &field, it->error));
        ONS_TRY(check_head(&field, it->error));
        level = level + (field.wire == ONS_GROUP) - (field.wire == ONS_GROUP_END);
        *depth = ons_max(*depth, level);
    }
    return ONNXSIZE_OK;
}

static onnxsize_status check_packed(const ons_iterator *it, uint8_t wire)
{
    const ons_field *field = &it->field;
    if (ons_splits_a_value(wire, field->value))
        return ons_malformed(field->start, ONS_SPLIT_VALUE, it->error);
    for (uint64_t at = field->offset; wire == ONS_VARINT && at < field->end;) {
        ons_view view;
        const uint64_t left = field->end - at;
        ONS_TRY(ons_cursor_view(it->cursor, at, ONS_LONGEST_VARINT, left, &view, it->error));
        const size_t size = view.size = ons_clamp(left, view.size);
        if (!ons_varints_count(&view))
            return ons_malformed(at, ONS_BROKEN_VARINT, it->error);
        at += size - view.size;
    }
    return ONNXSIZE_OK;
}

static onnxsize_status check_messages(iterators *stack, ons_iterator it, uint64_t *depth)
{
    for (;;) {
        if (!ons_next(&it)) {
            if (it.status != ONNXSIZE_OK || !stack->count)
                return it.status;
            it = stack->items[--stack->count];
            continue;
        }
        ONS_TRY(check_head(&it.field, it.error));
        if (it.field.wire == ONS_GROUP) {
            ONS_TRY(check_group(&it, stack->count, depth));
        } else if (ons_rule_message(it.rule)) {
            if (!ONS_RESERVE(it.cursor->heap, *stack, 1))
                return ONS_NO_MEMORY(it.error);
            stack->items[stack->count++] = it;
            *depth = ons_max(*depth, stack->count);
            it = ons_enter(&it);
        } else if (it.rule && it.field.wire == ONS_DELIMITED && it.message != ONS_TENSOR) {
            /* Opening has read a tensor's dimensions, and its values are counted with it. */
            ONS_TRY(check_packed(&it, ons_rule_wire(it.rule)));
        }
    }
}

onnxsize_status ons_check_wire(const ons_index *index, ons_cursor *cursor, uint64_t *depth,
                               onnxsize_error *error)
{
    /* The walk makes a small read for each large tensor, so a file is checked only at the end. */
    const onnxsize_source unchecked = ons_source_unchecked(&index->source);
    ons_cursor_attach(cursor, &unchecked);
    iterators stack = {0};
    onnxsize_status status =
        check_messages(&stack, ons_frame_iterator(index, 0, cursor, error), depth);
    ons_free(index->heap, stack.items);
    ons_cursor_attach(cursor, &index->source);
    ONS_TRY(ons_source_check(&index->source, error));
    return status;
}
