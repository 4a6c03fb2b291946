/* The only code that calls nanopb. Its stream counters are size_t, so each call gets a stream of
 * its own and totals are kept elsewhere. */
#include "wire/encode.h"

#include <pb_encode.h>

/* A tag and one varint. */
enum { LONGEST_HEAD = 5 + 10 };

#ifdef PB_BUFFER_ONLY
#define STREAM_OVER pb_ostream_from_buffer
#else
/* nanopb writes each tag and short length as a lone byte, for which its own stream calls memcpy. */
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

/* A stream over room for a field with `size` bytes of content, or over none after a failure. */
static inline pb_ostream_t begin_field(ons_encoder *encoder, size_t size)
{
    const uint64_t room = (uint64_t)size + LONGEST_HEAD;
    if (encoder->failed || !ONS_RESERVE(encoder->heap, encoder->bytes, room))
        return STREAM_OVER(NULL, 0);
    return STREAM_OVER((pb_byte_t *)encoder->bytes.items + encoder->bytes.count, (size_t)room);
}

static void end_field(ons_encoder *encoder, const pb_ostream_t *stream, bool encoded)
{
    encoder->bytes.count += stream->bytes_written;
    encoder->failed |= !encoded;
}

void ons_encode_raw(ons_encoder *encoder, const void *bytes, size_t size)
{
    if (!size)
        return;
    pb_ostream_t stream = begin_field(encoder, size);
    end_field(encoder, &stream, pb_write(&stream, bytes, size));
}

void ons_encode_varint(ons_encoder *encoder, uint64_t value)
{
    pb_ostream_t stream = begin_field(encoder, 0);
    end_field(encoder, &stream, pb_encode_varint(&stream, value));
}

static void encode_tagged(ons_encoder *encoder, pb_wire_type_t wire, uint32_t number,
                          uint64_t value)
{
    pb_ostream_t stream = begin_field(encoder, 0);
    end_field(encoder, &stream,
              pb_encode_tag(&stream, wire, number) && pb_encode_varint(&stream, value));
}

void ons_encode_number(ons_encoder *encoder, uint32_t number, uint64_t value)
{
    encode_tagged(encoder, PB_WT_VARINT, number, value);
}

void ons_encode_head(ons_encoder *encoder, uint32_t number, uint64_t length)
{
    encode_tagged(encoder, PB_WT_STRING, number, length);
}

void ons_encode_float(ons_encoder *encoder, uint32_t number, float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    pb_ostream_t stream = begin_field(encoder, 0);
    end_field(encoder, &stream,
              pb_encode_tag(&stream, PB_WT_32BIT, number) && pb_encode_fixed32(&stream, &bits));
}

void ons_encode_text(ons_encoder *encoder, uint32_t number, ons_text text)
{
    const pb_byte_t *bytes = (const pb_byte_t *)(text.size ? text.data : "");
    pb_ostream_t stream = begin_field(encoder, text.size);
    end_field(encoder, &stream,
              pb_encode_tag(&stream, PB_WT_STRING, number) &&
                  pb_encode_string(&stream, bytes, text.size));
}
