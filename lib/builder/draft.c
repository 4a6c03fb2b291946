/* Lanes, and joining them in order. */
#include "builder/draft.h"

#include "wire/cursor.h"

/* A lane this long is linked. Every level of nesting lengthens a lane, so this also bounds how
 * often one byte is copied. */
enum { LONG_LANE = 1024 };

typedef struct piece {
    ons_link link;
    ons_bytes bytes;
} piece;

/* Moves all of `from` to the end of `to`. */
static void splice(ons_chain *to, ons_chain *from)
{
    if (!from->first)
        return;
    *(to->first ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    *from = (ons_chain){0};
}

static void append(ons_chain *chain, ons_link *link)
{
    link->next = NULL;
    splice(chain, &(ons_chain){link, link});
}

static ons_lane *lane_at(const ons_draft *draft, const ons_message *message, uint32_t field)
{
    return &draft->lanes.items[message->first_lane + message->lane_of[field]];
}

static ons_lane *lane_for(ons_draft *draft, uint32_t field)
{
    ons_message *message = ons_draft_top(draft);
    if (ons_message_has(message, field))
        return lane_at(draft, message, field);
    if (draft->lanes_in_use == draft->lanes.count) {
        ons_lane *lane = ONS_PUSH(draft->heap, draft->lanes);
        if (!lane) {
            draft->failed = draft->lost.encoder.failed = true;
            return &draft->lost;
        }
        *lane = (ons_lane){.encoder = {.heap = draft->heap}};
    }
    message->fields |= UINT32_C(1) << field;
    message->lane_of[field] = (uint8_t)(draft->lanes_in_use - message->first_lane);
    return &draft->lanes.items[draft->lanes_in_use++];
}

ons_encoder *ons_draft_field(ons_draft *draft, uint32_t field)
{
    return &lane_for(draft, field)->encoder;
}

void ons_draft_number(ons_draft *draft, uint32_t field, int64_t value)
{
    ons_encode_number(ons_draft_field(draft, field), field, (uint64_t)value);
}

void ons_draft_text(ons_draft *draft, uint32_t field, const char *text)
{
    if (text)
        ons_encode_text(ons_draft_field(draft, field), field, ons_text_of(text));
}

void ons_draft_mark(ons_draft *draft, uint32_t field, ons_link *mark)
{
    append(&lane_for(draft, field)->marks, mark);
}

ons_text ons_draft_peek(const ons_draft *draft, const ons_message *message, uint32_t field)
{
    if (!ons_message_has(message, field) || lane_at(draft, message, field)->encoder.failed)
        return (ons_text){0};
    const ons_bytes *bytes = &lane_at(draft, message, field)->encoder.bytes;
    const ons_view after_tag = {(const uint8_t *)bytes->items + 1, bytes->count - 1};
    uint64_t size = 0;
    const size_t prefix = ons_varint_decode(after_tag, &size);
    return (ons_text){bytes->items + 1 + prefix, (size_t)size};
}

ons_message *ons_draft_open(ons_draft *draft, uint32_t field)
{
    if (draft->open.count)
        lane_for(draft, field);
    ons_message *message = draft->failed ? NULL : ONS_PUSH(draft->heap, draft->open);
    if (message)
        *message = (ons_message){.first_lane = draft->lanes_in_use, .field = (uint8_t)field};
    else
        draft->failed = true;
    return message;
}

/* Turns what a lane's encoder holds into a piece. */
static void seal(ons_draft *draft, ons_lane *lane)
{
    ons_bytes *bytes = &lane->encoder.bytes;
    if (!bytes->count)
        return;
    piece *sealed = ons_arena_allocate(draft->heap, &draft->arena, sizeof *sealed);
    if (!sealed) {
        draft->failed = true;
        return;
    }
    *sealed = (piece){.bytes = *bytes};
    append(&lane->pieces, &sealed->link);
    lane->piece_bytes += bytes->count;
    *bytes = (ons_bytes){0};
}

/* Empties `from` onto the end of `to`. */
static void pour(ons_draft *draft, ons_lane *to, ons_lane *from)
{
    ons_bytes *bytes = &from->encoder.bytes;
    if (from->piece_bytes || bytes->count >= LONG_LANE) {
        seal(draft, to);
        seal(draft, from);
        splice(&to->pieces, &from->pieces);
        to->piece_bytes += from->piece_bytes;
        from->piece_bytes = 0;
    } else if (!ons_bytes_append(draft->heap, &to->encoder.bytes, bytes->items, bytes->count)) {
        draft->failed = true;
    }
    bytes->count = 0;
    splice(&to->marks, &from->marks);
}

/* The size of the innermost message. Notes whether any of its encoders has failed. */
static size_t measure(ons_draft *draft)
{
    size_t size = 0;
    for (size_t i = ons_draft_top(draft)->first_lane; i < draft->lanes_in_use; i++) {
        const ons_lane *lane = &draft->lanes.items[i];
        size += lane->piece_bytes + lane->encoder.bytes.count;
        draft->failed |= lane->encoder.failed;
    }
    return size;
}

static void pour_message(ons_draft *draft, ons_lane *to)
{
    const ons_message *message = ons_draft_top(draft);
    for (uint32_t field = 1, rest = message->fields >> 1; rest; field++, rest >>= 1)
        if (rest & 1)
            pour(draft, to, lane_at(draft, message, field));
    draft->lanes_in_use = message->first_lane;
    draft->open.count--;
}

void ons_draft_close(ons_draft *draft)
{
    const size_t size = measure(draft);
    if (draft->failed)
        return;
    const ons_message *message = ons_draft_top(draft);
    ons_lane *to = lane_at(draft, message - 1, message->field);
    ons_encode_head(&to->encoder, message->field, size);
    pour_message(draft, to);
}

static void free_lane(const ons_draft *draft, const ons_lane *lane)
{
    for (const ons_link *link = lane->pieces.first; link; link = link->next)
        ons_free(draft->heap, ((const piece *)link)->bytes.items);
    ons_free(draft->heap, lane->encoder.bytes.items);
}

/* Joins the pieces, of which there is at least one, in the buffer of the largest. That is most of a
 * large model, and moving it costs less than filling fresh pages. */
static bool join(const ons_draft *draft, const ons_lane *whole, ons_bytes *bytes)
{
    piece *largest = (piece *)whole->pieces.first;
    size_t before_largest = 0;
    size_t at = 0;
    for (piece *next = largest; next; at += next->bytes.count, next = (piece *)next->link.next)
        if (next->bytes.count > largest->bytes.count) {
            largest = next;
            before_largest = at;
        }
    if (!largest || !ONS_RESERVE(draft->heap, largest->bytes, at - largest->bytes.count))
        return false;
    *bytes = largest->bytes;
    largest->bytes.items = NULL;
    memmove(bytes->items + before_largest, bytes->items, bytes->count);
    bytes->count = 0;
    for (const piece *next = (piece *)whole->pieces.first; next; next = (piece *)next->link.next) {
        if (next != largest)
            memcpy(bytes->items + bytes->count, next->bytes.items, next->bytes.count);
        bytes->count += next->bytes.count;
    }
    return true;
}

bool ons_draft_finish(ons_draft *draft, ons_bytes *bytes, ons_link **marks)
{
    ons_lane whole = {0};
    measure(draft);
    pour_message(draft, &whole);
    seal(draft, &whole);
    *marks = whole.marks.first;
    const bool joined = !draft->failed && join(draft, &whole, bytes);
    free_lane(draft, &whole);
    return joined;
}

void ons_draft_free(ons_draft *draft)
{
    for (size_t i = 0; i < draft->lanes.count; i++)
        free_lane(draft, &draft->lanes.items[i]);
    ons_free(draft->heap, draft->lanes.items);
    ons_free(draft->heap, draft->open.items);
    ons_arena_free(draft->heap, &draft->arena);
    *draft = (ons_draft){.heap = draft->heap};
}
