/* A mutator that knows the wire format. Changing a size deep inside a message breaks every length
 * around it, so plain mutation seldom gets past opening. This one edits a field and mends them. */
#include <string.h>

#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5, MOST_GROWTH = 64 };

typedef struct field {
    uint64_t tag;
    size_t start;
    size_t content;
    size_t end;
} field;

/* Knuth's linear congruential generator. */
static size_t below(uint64_t *random, size_t bound)
{
    *random = *random * UINT64_C(6364136223846793005) + 1;
    return (size_t)(*random >> 33) % bound;
}

static bool take_varint(const uint8_t *data, size_t size, size_t *at, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && *at < size; shift += 7) {
        *value |= (uint64_t)(data[*at] & 0x7f) << shift;
        if (data[(*at)++] < 0x80)
            return true;
    }
    return false;
}

static bool take_field(const uint8_t *data, size_t size, size_t at, field *next)
{
    uint64_t value = 0;
    next->start = at;
    if (!take_varint(data, size, &at, &next->tag))
        return false;
    const uint64_t wire = next->tag & 7;
    if (wire == FIXED64 || wire == FIXED32)
        value = wire == FIXED64 ? sizeof(uint64_t) : sizeof(uint32_t);
    else if (wire > DELIMITED || !take_varint(data, size, &at, &value))
        return false;
    if (wire == VARINT)
        value = 0;
    next->content = at;
    next->end = at + (size_t)value;
    return value <= size - at;
}

/* Any field of the message, if it is one. */
static bool pick_field(const uint8_t *data, size_t size, uint64_t *random, field *picked)
{
    size_t count = 0;
    for (field next = {0}; next.end < size;) {
        if (!take_field(data, size, next.end, &next))
            return false;
        if (!below(random, ++count))
            *picked = next;
    }
    return count;
}

static void mutate_bytes(message *out, const uint8_t *data, size_t size)
{
    static const uint8_t room[MOST_GROWTH];
    const size_t start = out->size;
    message_append(out, data, size);
    message_append(out, room, sizeof room);
    out->size = start + LLVMFuzzerMutate(out->data + start, size, size + sizeof room);
}

static void mutate_message(message *out, const uint8_t *data, size_t size, uint64_t *random)
{
    enum { DROP, REPEAT, MOVE_TO_END, CHANGE, CHOICES = 16 }; /* the other choices go inside */
    field it = {0};
    if (!pick_field(data, size, random, &it)) {
        mutate_bytes(out, data, size);
        return;
    }
    const bool delimited = (it.tag & 7) == DELIMITED;
    const size_t choice = below(random, delimited ? CHOICES : CHANGE + 2);
    message_append(out, data, choice == REPEAT ? it.end : it.start);
    if (choice > CHANGE && delimited) {
        message content = {0};
        mutate_message(&content, data + it.content, it.end - it.content, random);
        message_varint(out, it.tag);
        message_varint(out, content.size);
        message_append(out, content.data, content.size);
        message_free(&content);
    } else if (choice >= CHANGE) {
        mutate_bytes(out, data + it.start, it.end - it.start);
    }
    message_append(out, data + it.end, size - it.end);
    if (choice == REPEAT || choice == MOVE_TO_END)
        message_append(out, data + it.start, it.end - it.start);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    enum { PLAIN, NEW_STEP, CHOICES = 5 };
    uint64_t random = seed;
    const size_t choice = below(&random, CHOICES);
    const size_t start = body_start(data, size);
    if (choice == PLAIN || start == size)
        return LLVMFuzzerMutate(data, size, room);
    message out = {0};
    if (choice == NEW_STEP) {
        const size_t number = below(&random, (size_t)2 << below(&random, 16));
        const uint8_t bytes[STEP_SIZE] = {(uint8_t)below(&random, fuzz_word_count), (uint8_t)number,
                                          (uint8_t)(number >> 8)};
        message_append(&out, data, start - 1);
        message_append(&out, bytes, sizeof bytes);
        message_append(&out, data + start - 1, size - start + 1);
    } else {
        message_append(&out, data, start);
        mutate_message(&out, data + start, size - start, &random);
    }
    size = out.size < room ? out.size : room;
    memcpy(data, out.data, size);
    message_free(&out);
    return size;
}
