/* A protobuf message in the making. Its fields may come in any order, and go out in the order of
 * their numbers, as protobuf's own writers put them.
 *
 * Each field of each open message collects in a lane of its own. Closing a message copies its short
 * lanes into its parent and links its long ones, so time is linear however deep messages nest. */
#ifndef ONS_BUILDER_DRAFT_H
#define ONS_BUILDER_DRAFT_H

#include "wire/encode.h"

enum { ONS_DRAFT_FIELDS = 32 }; /* field numbers are below this, so a set of them is one word */

/* The first member of anything that is kept in a chain. */
typedef struct ons_link {
    struct ons_link *next;
} ons_link;

typedef struct ons_chain {
    ons_link *first;
    ons_link *last;
} ons_chain;

typedef struct ons_lane {
    ons_chain pieces; /* bytes that precede the encoder's */
    size_t piece_bytes;
    ons_encoder encoder;
    ons_chain marks;
} ons_lane;

typedef struct ons_message {
    size_t first_lane;
    uint32_t fields; /* a bit for each that has a lane */
    uint8_t lane_of[ONS_DRAFT_FIELDS];
    uint8_t field; /* its own, in its parent */
    /* The caller's, and zero at first. */
    uint8_t part;
    uint8_t attribute_type;
    uint64_t strings_due;
} ons_message;

/* Begins as `{.heap = heap}`. A failure to allocate sticks: look at `failed` after a close. */
typedef struct ons_draft {
    const onnxsize_allocator *heap;
    ONS_ARRAY(ons_message) open;
    ONS_ARRAY(ons_lane) lanes; /* of the open messages; then spare ones, which keep their buffers */
    size_t lanes_in_use;
    ons_arena arena; /* also for the caller's marks */
    ons_lane lost;   /* takes what is written after a failure */
    bool failed;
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

/* Whole fields of the innermost message. A NULL text adds nothing. */
void ons_draft_number(ons_draft *draft, uint32_t field, int64_t value);
void ons_draft_text(ons_draft *draft, uint32_t field, const char *text);

/* The first text that an open message has in a field numbered below 16; or none. */
ons_text ons_draft_peek(const ons_draft *draft, const ons_message *message, uint32_t field);

/* Pins `mark` to the place where a field of the innermost message now ends. */
void ons_draft_mark(ons_draft *draft, uint32_t field, ons_link *mark);

/* Ends the root, which is the only open message. Gives its bytes, for the caller to free, and its
 * marks in the order of their places. False on failure. */
bool ons_draft_finish(ons_draft *draft, ons_bytes *bytes, ons_link **marks);
void ons_draft_free(ons_draft *draft);

#endif
