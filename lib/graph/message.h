/* Messages as protobuf means them. One that is not repeated may come in several pieces, which
 * merge, and of a scalar that comes twice the last counts. */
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
    uint64_t offset; /* these three are the last one's, as in ons_field */
    uint64_t end;
    uint64_t value;
} ons_occurrences;

/* What one pass over a message finds. With it, a list in that message is read without another. */
typedef struct ons_summary {
    uint64_t of;      /* the message's `begin` plus 1; 0 before the first */
    uint32_t numbers; /* a bit for each entry of `fields` that is filled */
    ons_occurrences fields[ONS_LAST_FIELD + 1];
} ons_summary;

struct onnxsize_graph_reader {
    const onnxsize_model *model;
    ons_structure structure;
    ons_cursor cursor;                    /* on the structure */
    ons_summary summaries[ONS_ENTRY + 1]; /* of the latest message of each type */
    ONS_ARRAY(ons_span) pieces;
    ons_map merged;       /* from the offset of a message's last piece to its first, in `pieces` */
    size_t tensor_count;  /* the model's at opening, with added ones */
    ons_map replaced;     /* the names of inputs that added tensors have replaced */
    onnxsize_error error; /* the first; its status is ONNXSIZE_OK until then */
};

static inline bool ons_reader_failed(const onnxsize_graph_reader *reader)
{
    return reader->error.status != ONNXSIZE_OK;
}

/* An iterator that goes on from piece to piece. */
typedef struct ons_fields {
    ons_iterator it;
    uint64_t next;
} ons_fields;

static inline ons_fields ons_fields_of(onnxsize_graph_reader *reader, const ons_span *span,
                                       uint8_t message)
{
    return (ons_fields){
        ons_iterate(&reader->cursor, message, span->begin, span->end, &reader->error), span->next};
}

/* Moves to the next field. False at the end, and on a failure, which the reader keeps. */
static inline bool ons_fields_next(const onnxsize_graph_reader *reader, ons_fields *fields)
{
    while (!ons_next(&fields->it)) {
        if (!fields->next || fields->it.status != ONNXSIZE_OK)
            return false;
        const ons_span *piece = &reader->pieces.items[fields->next - 1];
        fields->it.field.end = piece->begin;
        fields->it.end = piece->end;
        fields->next = piece->next;
    }
    return true;
}

/* Valid until another message of this type is summarized. */
const ons_summary *ons_summarize(onnxsize_graph_reader *reader, const ons_span *span,
                                 uint8_t message);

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

/* The content of a field that is not repeated: a text's last, or every piece of a message that lies
 * past the offset `after`. False if there is no such field, and on a failure. */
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
