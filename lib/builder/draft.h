/* A protobuf message in the making. Its fields may come in any order, and go out in the order of
 * their numbers, as protobuf's own writers put them.
 *
 * Each field of each open message collects in a buffer of its own. Closing a message copies its
 * short fields into its parent and links its long ones, so time is linear at any depth. */
#ifndef ONS_BUILDER_DRAFT_H
#define ONS_BUILDER_DRAFT_H

#include "wire/encode.h"

enum { ONS_DRAFT_FIELDS = 32 }; /* field numbers are below this, so a set of them is one word */

/* A tag takes one byte if its field number is below ONS_SHORT_FIELDS. A value or a length takes one
 * if it is below the other constant. */
enum { ONS_SHORT_FIELDS = 16, ONS_SHORT_VALUES = 128 };

/* A chain is a linked list of structs that each begin with one of these. */
typedef struct ons_link {
    struct ons_link *next;
} ons_link;

typedef struct ons_chain {
    ons_link *first;
    ons_link *last;
} ons_chain;

/* All that one field of an open message holds so far. */
typedef struct ons_field_buffer {
    ons_chain pieces; /* bytes that precede the encoder's */
    size_t piece_bytes;
    ons_encoder encoder;
    ons_chain marks;
} ons_field_buffer;

typedef struct ons_message {
    size_t first_buffer;
    uint32_t fields; /* a bit for each that has a buffer */
    uint8_t buffer_of[ONS_DRAFT_FIELDS];
    uint8_t field; /* its own, in its parent */
    /* For the builder's own use, and zero at first. */
    uint8_t part;
    uint8_t attribute_type;
    uint64_t strings_due;
} ons_message;

/* Begins as `{.heap = heap}`. A failure to allocate sets `failed`, which stays set: test it after a
 * close. */
typedef struct ons_draft {
    const onnxsize_allocator *heap;
    ONS_ARRAY(ons_message) open;
    /* The buffers of the open messages, and then spare ones, which keep their memory. */
    ONS_ARRAY(ons_field_buffer) buffers;
    size_t buffers_in_use;
    ons_arena arena;            /* also for the caller's marks */
    ons_field_buffer discarded; /* takes what is written after a failure */
    /* The root, once finished. Its pieces are freed last: after a large block is freed, glibc grows
     * arrays of that size by copying, which would double the cost of indexing. */
    ons_field_buffer whole;
    bool failed;
    /* The two bytes that nanopb gave for a tag and a short number [0] or length [1], or 0 if it has
     * not been asked yet. Most of a graph's fields are these. Without this cache, building and
     * writing a graph of 500,000 nodes takes half as long again. */
    uint16_t encoded[2][ONS_SHORT_FIELDS][ONS_SHORT_VALUES];
} ons_draft;

static inline bool ons_message_has(const ons_message *message, uint32_t field)
{
    return message->fields >> field & 1;
}

/* The innermost open message. It moves when another is opened. */
static inline ons_message *ons_draft_top(const ons_draft *draft)
{
    return &draft->open.items[draft->open.count - 1];
}

/* Opens a message as a field of the innermost one, or as the root. NULL on failure. */
ons_message *ons_draft_open(ons_draft *draft, uint32_t field);

/* Closes the innermost message, which is not the root. */
void ons_draft_close(ons_draft *draft);

/* Where a field of the innermost message is to be encoded, until the next call. */
ons_encoder *ons_draft_field(ons_draft *draft, uint32_t field);

/* Appends to that encoder a number field, or if `delimited`, the head of a field of `value` bytes.
 * Those bytes follow, unless `bytes` is NULL. */
void ons_draft_encode(ons_draft *draft, ons_encoder *encoder, uint32_t field, bool delimited,
                      uint64_t value, const void *bytes);

/* Whole fields of the innermost message. A NULL text adds nothing. */
void ons_draft_number(ons_draft *draft, uint32_t field, int64_t value);
void ons_draft_text(ons_draft *draft, uint32_t field, const char *text);

/* The first text that an open message has in a field numbered below 16; or none. */
ons_text ons_draft_peek(const ons_draft *draft, const ons_message *message, uint32_t field);

/* The marks in a field of the innermost message, until the next call. A mark that is appended stays
 * at the place where that field now ends. */
ons_chain *ons_draft_marks(ons_draft *draft, uint32_t field);
void ons_chain_append(ons_chain *chain, ons_link *link);

/* Ends the root, which is the only open message. Gives its bytes, for the caller to free, and its
 * marks in the order of their places. False on failure. */
bool ons_draft_finish(ons_draft *draft, ons_bytes *bytes, ons_link **marks);
void ons_draft_free(ons_draft *draft);

#endif
