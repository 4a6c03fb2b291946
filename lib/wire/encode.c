/* The only code that calls nanopb. Its stream counters are size_t, so each call gets a stream of
 * its own and totals are kept elsewhere. */
#include "wire/encode.h"

#include <pb_encode.h>

/* A tag and one varint. */
enum { LONGEST_HEAD = 5 + 10 };

enum { NO_VALUE = -1 }; /* in place of a wire type */

#ifdef PB_BUFFER_ONLY
#define STREAM_OVER pb_ostream_from_buffer
#else
/* Our own stream, for speed: nanopb writes most tags and lengths as one byte, and its stream would
 * call memcpy for each. */
static bool store(pb_ostream_t *stream, const pb_byte_t *bytes, size_t size)
{
    pb_byte_t *at = stream->state;
    stream->state = at + size;
    if (size == 1)
        *at = *bytes;
    else
        memcpy(at, bytes, size);
    return true;
}

#define STREAM_OVER(at, room) ((pb_ostream_t){.callback = store, .state = (at), .max_size = (room)})
#endif

/* Writes up to three things: a tag unless `number` is 0, then a value unless `wire` is NO_VALUE,
 * then `content`. */
static void encode(ons_encoder *encoder, uint32_t number, uint64_t value, int wire,
                   ons_text content)
{
    ons_bytes *out = &encoder->bytes;
    const uint64_t room = (uint64_t)content.size + LONGEST_HEAD;
    encoder->failed = encoder->failed || !ONS_RESERVE(encoder->heap, *out, room);
    if (encoder->failed)
        return;
    pb_ostream_t stream = STREAM_OVER((pb_byte_t *)out->items + out->count, (size_t)room);
    const uint32_t bits = (uint32_t)value;
    encoder->failed =
        (number && !pb_encode_tag(&stream, (pb_wire_type_t)wire, number)) ||
        (wire == PB_WT_32BIT ? !pb_encode_fixed32(&stream, &bits)
                             : wire != NO_VALUE && !pb_encode_varint(&stream, value)) ||
        (content.size && !pb_write(&stream, (const pb_byte_t *)content.data, content.size));
    out->count += stream.bytes_written;
}

void ons_encode_raw(ons_encoder *encoder, const void *bytes, size_t size)
{
    if (size)
        encode(encoder, 0, 0, NO_VALUE, (ons_text){bytes, size});
}

void ons_encode_number(ons_encoder *encoder, uint32_t number, uint64_t value)
{
    encode(encoder, number, value, PB_WT_VARINT, (ons_text){0});
}

void ons_encode_varint(ons_encoder *encoder, uint64_t value)
{
    ons_encode_number(encoder, 0, value);
}

void ons_encode_head(ons_encoder *encoder, uint32_t number, uint64_t length)
{
    encode(encoder, number, length, PB_WT_STRING, (ons_text){0});
}

void ons_encode_float(ons_encoder *encoder, uint32_t number, float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    encode(encoder, number, bits, PB_WT_32BIT, (ons_text){0});
}

void ons_encode_text(ons_encoder *encoder, uint32_t number, ons_text text)
{
    encode(encoder, number, text.size, PB_WT_STRING, text);
}
