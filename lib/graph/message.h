/* Reading messages by protobuf's rules. A message field that is not repeated may come in several
 * pieces, which are merged. If a scalar comes twice, the last one counts. */
#ifndef ONS_GRAPH_MESSAGE_H
#define ONS_GRAPH_MESSAGE_H

#include "graph/structure.h"
#include "model/model.h"

/* A message's content, or what is left of it: a range of the structure, and any pieces after. */
typedef struct ons_span {
    uint64_t begin;
    uint64_t end;
    uint64_t next; /* among the reader's pieces, counted from 1; 0 if this is the last */
} ons_span;

/* The fields of one number in a message. */
typedef struct ons_occurrences {
    uint64_t count;
    uint64_t start;  /* of the first one's tag */
    uint64_t offset; /* of the last field's content; `end` and `value` are that field's too */
    uint64_t end;
    uint64_t value;
} ons_occurrences;

/* What one pass over a message finds. It tells where each list begins and ends, so that
 * reading a list passes over no other field. */
typedef struct ons_summary {
    uint64_t of;      /* the message's `begin` plus 1; 0 before the first */
    uint32_t numbers; /* a bit for each entry of `fields` that is filled */
    ons_occurrences fields[ONS_LAST_FIELD + 1];
} ons_summary;

struct onnxsize_graph_reader {
    const onnxsize_model *model;
    ons_structure structure;
    ons_cursor cursor;     /* on the structure */
    ons_iterator iterator; /* on that cursor, and turned to whichever field is wanted */
    ons_summary summaries[ONS_ENTRY + 1]; /* of the latest message of each type */
    /* By message and byte: whether that byte is the whole tag of a known field, which is a varint
     * or delimited. */
    bool short_tags[ONS_ENTRY + 1][UINT8_MAX + 1];
    ONS_ARRAY(ons_span) pieces;
    ons_map merged;       /* for each split message: its first entry in `pieces` */
    size_t next_tensor;   /* the one after the last that was visited */
    size_t tensor_count;  /* the model's at opening, with added ones */
    ons_map replaced;     /* the names of inputs that added tensors have replaced */
    onnxsize_error error; /* the first; its status is ONNXSIZE_OK until then */
};

static inline bool ons_reader_failed(const onnxsize_graph_reader *reader)
{
    return reader->error.status != ONNXSIZE_OK;
}

/* As ons_take_field, through the iterator. */
bool ons_take_any_field(onnxsize_graph_reader *reader, ons_span *span, uint8_t message,
                        ons_field *field);

/* Takes the field at the front of a span, if it is one byte of tag and one of length or value. Most
 * of a graph is such fields, and the iterator would take twice as long over them. */
static inline bool ons_take_short_field(const onnxsize_graph_reader *reader, ons_span *span,
                                        uint8_t message, ons_field *field)
{
    const uint8_t *bytes = reader->structure.bytes;
    const uint64_t at = span->begin;
    if (at + 2 > span->end)
        return false;
    const unsigned tag = bytes[at];
    const unsigned value = bytes[at + 1];
    if (value >= 0x80 || !reader->short_tags[message][tag])
        return false;
    if (!(tag & ONS_DELIMITED))
        *field = (ons_field){at, at + 1, at + 2, value, tag >> 3, ONS_VARINT, 0};
    else if (at + 2 + value <= span->end)
        *field = (ons_field){at, at + 2, at + 2 + value, value, tag >> 3, ONS_DELIMITED, 1};
    else
        return false;
    span->begin = field->end;
    return true;
}

/* Takes the next field off the front of a span of this `message`. The field's `number` is 0 if
 * protobuf takes it for an unknown one. False at the end, and on a failure, which the reader keeps.
 */
static inline bool ons_take_field(onnxsize_graph_reader *reader, ons_span *span, uint8_t message,
                                  ons_field *field)
{
    if (ons_take_short_field(reader, span, message, field))
        return true;
    if (span->begin == span->end && !span->next)
        return false;
    /* With copies here, the caller's span and field can stay in registers. */
    ons_span rest = *span;
    ons_field other;
    if (!ons_take_any_field(reader, &rest, message, &other))
        return false;
    *span = rest;
    *field = other;
    return true;
}

/* Goes through a message, and leaves the result in the reader's summary for its type. */
void ons_summarize_anew(onnxsize_graph_reader *reader, const ons_span *span, uint8_t message);

/* Valid until another message of this type is summarized. */
static inline const ons_summary *ons_summarize(onnxsize_graph_reader *reader, const ons_span *span,
                                               uint8_t message)
{
    if (reader->summaries[message].of != span->begin + 1)
        ons_summarize_anew(reader, span, message);
    return &reader->summaries[message];
}

/* NULL if the message has no such field. */
static inline const ons_occurrences *ons_summary_field(const ons_summary *summary, uint8_t number)
{
    return summary->numbers >> number & 1 ? &summary->fields[number] : NULL;
}

/* The part of a message that holds all its fields of this number. */
static inline ons_span ons_narrow(onnxsize_graph_reader *reader, const ons_span *span,
                                  uint8_t message, uint8_t number)
{
    const ons_occurrences *found = ons_summary_field(ons_summarize(reader, span, message), number);
    if (!found)
        return (ons_span){0, 0, 0};
    return span->next ? *span : (ons_span){found->start, found->end, 0};
}

/* The content of a field that is not repeated, but may have come several times. For text, that is
 * the last. For a message, it is all the pieces, but for those before the offset `after`. False if
 * there is no such field, and on a failure. */
bool ons_single_field(onnxsize_graph_reader *reader, const ons_span *span, uint8_t message,
                      uint8_t number, uint64_t after, ons_span *content);

/* A float in the structure, in the host's byte order. */
static inline float ons_float_at(const onnxsize_graph_reader *reader, uint64_t offset)
{
    const uint8_t *bytes = reader->structure.bytes + offset;
    const uint32_t bits =
        bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
