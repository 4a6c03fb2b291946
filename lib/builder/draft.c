/* The buffers of open messages, and joining them in the order of their fields. */
#include "builder/draft.h"

#include "wire/cursor.h"

/* A field this long is linked and not copied. Every level of nesting makes a field longer, so this
 * also bounds how often one byte is copied. */
enum { LONG_FIELD = 1024 };

typedef struct piece {
    ons_link link;
    ons_bytes bytes;
} piece;

/* Moves all of `from` to the end of `to`. */
static void move_chain(ons_chain *to, ons_chain *from)
{
    if (!from->first)
        return;
    *(to->first ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    *from = (ons_chain){0};
}

void ons_chain_append(ons_chain *chain, ons_link *link)
{
    link->next = NULL;
    move_chain(chain, &(ons_chain){link, link});
}

static ons_field_buffer *buffer_at(const ons_draft *draft, const ons_message *message,
                                   uint32_t field)
{
    return &draft->buffers.items[message->first_buffer + message->buffer_of[field]];
}

static bool add_spare_buffer(ons_draft *draft)
{
    ons_field_buffer *buffer = ONS_PUSH(draft->heap, draft->buffers);
    if (buffer)
        *buffer = (ons_field_buffer){.encoder = {.heap = draft->heap}};
    else
        draft->failed = draft->discarded.encoder.failed = true;
    return buffer;
}

static ons_field_buffer *buffer_for(ons_draft *draft, uint32_t field)
{
    ons_message *message = ons_draft_top(draft);
    if (ons_message_has(message, field))
        return buffer_at(draft, message, field);
    if (draft->buffers_in_use == draft->buffers.count && !add_spare_buffer(draft))
        return &draft->discarded;
    message->fields |= UINT32_C(1) << field;
    message->buffer_of[field] = (uint8_t)(draft->buffers_in_use - message->first_buffer);
    return &draft->buffers.items[draft->buffers_in_use++];
}

ons_encoder *ons_draft_field(ons_draft *draft, uint32_t field)
{
    return &buffer_for(draft, field)->encoder;
}

/* Appends bytes that need no encoding. */
static inline void copy_into(ons_encoder *encoder, const void *bytes, size_t size)
{
    ons_bytes *out = &encoder->bytes;
    if (out->capacity - out->count <= size) {
        ons_encode_raw(encoder, bytes, size);
        return;
    }
    out->count += size;
    memcpy(out->items + out->count - size, bytes, size);
}

void ons_draft_encode(ons_draft *draft, ons_encoder *encoder, uint32_t field, bool delimited,
                      uint64_t value, const void *bytes)
{
    ons_bytes *out = &encoder->bytes;
    uint16_t *known = field < ONS_SHORT_FIELDS && value < ONS_SHORT_VALUES
                          ? &draft->encoded[delimited][field][value]
                          : NULL;
    const size_t size = bytes ? (size_t)value : 0;
    if (known && *known && out->capacity - out->count > sizeof *known + size) {
        char *at = out->items + out->count;
        out->count += sizeof *known + size;
        memcpy(at, known, sizeof *known);
        if (bytes)
            memcpy(at + sizeof *known, bytes, size);
        return;
    }
    (delimited ? ons_encode_head : ons_encode_number)(encoder, field, value);
    if (known && !encoder->failed)
        memcpy(known, out->items + out->count - sizeof *known, sizeof *known);
    ons_encode_raw(encoder, bytes, size);
}

void ons_draft_number(ons_draft *draft, uint32_t field, int64_t value)
{
    ons_draft_encode(draft, ons_draft_field(draft, field), field, false, (uint64_t)value, NULL);
}

void ons_draft_text(ons_draft *draft, uint32_t field, const char *text)
{
    if (text)
        ons_draft_encode(draft, ons_draft_field(draft, field), field, true, strlen(text), text);
}

ons_chain *ons_draft_marks(ons_draft *draft, uint32_t field)
{
    return &buffer_for(draft, field)->marks;
}

ons_text ons_draft_peek(const ons_draft *draft, const ons_message *message, uint32_t field)
{
    if (!ons_message_has(message, field) || buffer_at(draft, message, field)->encoder.failed)
        return (ons_text){0};
    const ons_bytes *bytes = &buffer_at(draft, message, field)->encoder.bytes;
    const ons_view after_tag = {(const uint8_t *)bytes->items + 1, bytes->count - 1};
    uint64_t size = 0;
    const size_t prefix = ons_varint_decode(after_tag, &size);
    return (ons_text){bytes->items + 1 + prefix, (size_t)size};
}

ons_message *ons_draft_open(ons_draft *draft, uint32_t field)
{
    if (draft->open.count)
        buffer_for(draft, field);
    ons_message *message = draft->failed ? NULL : ONS_PUSH(draft->heap, draft->open);
    if (message)
        *message = (ons_message){.first_buffer = draft->buffers_in_use, .field = (uint8_t)field};
    else
        draft->failed = true;
    return message;
}

/* Turns what a buffer's encoder holds into a piece. */
static void make_piece(ons_draft *draft, ons_field_buffer *buffer)
{
    ons_bytes *bytes = &buffer->encoder.bytes;
    if (!bytes->count)
        return;
    piece *made = ons_arena_allocate(draft->heap, &draft->arena, sizeof *made);
    if (!made) {
        draft->failed = true;
        return;
    }
    *made = (piece){.bytes = *bytes};
    ons_chain_append(&buffer->pieces, &made->link);
    buffer->piece_bytes += bytes->count;
    *bytes = (ons_bytes){0};
}

/* Empties `from` onto the end of `to`. */
static void move_buffer(ons_draft *draft, ons_field_buffer *to, ons_field_buffer *from)
{
    ons_bytes *bytes = &from->encoder.bytes;
    if (from->piece_bytes || bytes->count >= LONG_FIELD) {
        make_piece(draft, to);
        make_piece(draft, from);
        move_chain(&to->pieces, &from->pieces);
        to->piece_bytes += from->piece_bytes;
        from->piece_bytes = 0;
    } else if (bytes->count) {
        copy_into(&to->encoder, bytes->items, bytes->count);
    }
    bytes->count = 0;
    if (from->marks.first)
        move_chain(&to->marks, &from->marks);
}

/* The size of the innermost message. Notes whether any of its encoders has failed. */
static size_t message_size(ons_draft *draft)
{
    size_t size = 0;
    for (size_t i = ons_draft_top(draft)->first_buffer; i < draft->buffers_in_use; i++) {
        const ons_field_buffer *buffer = &draft->buffers.items[i];
        size += buffer->piece_bytes + buffer->encoder.bytes.count;
        draft->failed |= buffer->encoder.failed;
    }
    return size;
}

static void move_message(ons_draft *draft, ons_field_buffer *to)
{
    const ons_message *message = ons_draft_top(draft);
    for (uint32_t field = 1, rest = message->fields >> 1; rest; field++, rest >>= 1)
        if (rest & 1)
            move_buffer(draft, to, buffer_at(draft, message, field));
    draft->buffers_in_use = message->first_buffer;
    draft->open.count--;
}

void ons_draft_close(ons_draft *draft)
{
    const size_t size = message_size(draft);
    if (draft->failed)
        return;
    const ons_message *message = ons_draft_top(draft);
    ons_field_buffer *to = buffer_at(draft, message - 1, message->field);
    ons_draft_encode(draft, &to->encoder, message->field, true, size, NULL);
    move_message(draft, to);
}

static void free_buffer(const ons_draft *draft, const ons_field_buffer *buffer)
{
    for (const ons_link *link = buffer->pieces.first; link; link = link->next)
        ons_free(draft->heap, ((const piece *)link)->bytes.items);
    ons_free(draft->heap, buffer->encoder.bytes.items);
}

/* Joins the pieces, of which there is at least one, in the buffer of the largest. That is most of a
 * large model, and moving it costs less than filling fresh pages. */
static bool join(const ons_draft *draft, const ons_field_buffer *whole, ons_bytes *bytes)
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
    ons_field_buffer *whole = &draft->whole;
    whole->encoder.heap = draft->heap;
    message_size(draft);
    move_message(draft, whole);
    make_piece(draft, whole);
    *marks = whole->marks.first;
    return !draft->failed && !whole->encoder.failed && join(draft, whole, bytes);
}

void ons_draft_free(ons_draft *draft)
{
    for (size_t i = 0; i < draft->buffers.count; i++)
        free_buffer(draft, &draft->buffers.items[i]);
    free_buffer(draft, &draft->whole);
    ons_free(draft->heap, draft->buffers.items);
    ons_free(draft->heap, draft->open.items);
    ons_arena_free(draft->heap, &draft->arena);
    const onnxsize_allocator *heap = draft->heap;
    memset(draft, 0, sizeof *draft);
    draft->heap = heap;
}
