/* Summarizing a message, and listing the pieces of one that is split. */
#include "graph/message.h"

bool ons_take_any_field(onnxsize_graph_reader *reader, ons_span *span, uint8_t message,
                        ons_field *field)
{
    while (span->begin == span->end && span->next)
        *span = reader->pieces.items[span->next - 1];
    ons_iterator *it = &reader->iterator;
    it->message = message;
    it->field.end = span->begin;
    it->end = span->end;
    if (!ons_next(it))
        return false;
    *field = it->field;
    field->number = it->number;
    span->begin = field->end;
    return true;
}

void ons_summarize_anew(onnxsize_graph_reader *reader, const ons_span *span, uint8_t message)
{
    ons_summary *summary = &reader->summaries[message];
    ons_occurrences *const fields = summary->fields;
    uint32_t numbers = 0;
    ons_field field;
    for (ons_span rest = *span; ons_take_field(reader, &rest, message, &field);) {
        ons_occurrences *found = fields + field.number;
        if (!(numbers >> field.number & 1)) {
            numbers |= UINT32_C(1) << field.number;
            found->count = 0;
            found->start = field.start;
        }
        found->count++;
        found->offset = field.offset;
        found->end = field.end;
        found->value = field.value;
    }
    summary->of = span->begin + 1;
    summary->numbers = numbers;
}

/* Appends the fields of this number past `after` to the reader's pieces, each linked to the next.
 */
static bool list_pieces(onnxsize_graph_reader *reader, ons_span rest, uint8_t message,
                        uint8_t number, uint64_t after)
{
    const size_t first = reader->pieces.count;
    ons_field field;
    while (ons_take_field(reader, &rest, message, &field)) {
        if (field.number != number || field.start < after)
            continue;
        ons_span *piece = ONS_PUSH(&reader->model->heap, reader->pieces);
        if (!piece || reader->pieces.count >= ONS_NONE)
            return false;
        *piece = (ons_span){field.offset, field.end, 0};
        if (reader->pieces.count > first + 1)
            piece[-1].next = reader->pieces.count;
    }
    return reader->pieces.count > first;
}

bool ons_single_field(onnxsize_graph_reader *reader, const ons_span *span, uint8_t message,
                      uint8_t number, uint64_t after, ons_span *content)
{
    const ons_occurrences *found = ons_summary_field(ons_summarize(reader, span, message), number);
    if (!found || ons_reader_failed(reader))
        return false;
    if (found->count == 1 || !ons_rule_message(ons_schema[message][number])) {
        *content = (ons_span){found->offset, found->end, 0};
        return true;
    }
    /* The pieces are listed once, however often the message is visited. */
    const size_t first = reader->pieces.count;
    ons_map_entry *entry =
        ons_map_add(&reader->model->heap, &reader->merged, found->offset, ons_text_of(""));
    if (entry && entry->value == ONS_NONE && list_pieces(reader, *span, message, number, after))
        entry->value = (uint32_t)first;
    if (!entry || entry->value == ONS_NONE) {
        ons_error_memory(&reader->error);
        return false;
    }
    *content = reader->pieces.items[entry->value];
    return true;
}
