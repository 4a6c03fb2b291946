/* Protobuf encoding, through nanopb, onto the end of a growing buffer. */
#ifndef ONS_WIRE_ENCODE_H
#define ONS_WIRE_ENCODE_H

#include "base/memory.h"

/* A failure to allocate sets `failed`, which stays set: encode everything, then test it once. */
typedef struct ons_encoder {
    const onnxsize_allocator *heap;
    ons_bytes bytes;
    bool failed;
} ons_encoder;

static inline unsigned ons_varint_size(uint64_t value)
{
    unsigned size = 1;
    while (value >>= 7)
        size++;
    return size;
}

/* The size of a whole length-delimited field. */
static inline uint64_t ons_field_size(uint32_t number, uint64_t length)
{
    return ons_varint_size((uint64_t)number << 3) + ons_varint_size(length) + length;
}

/* Bytes as they are, and a varint with no tag. */
void ons_encode_raw(ons_encoder *encoder, const void *bytes, size_t size);
void ons_encode_varint(ons_encoder *encoder, uint64_t value);

/* Whole fields. */
void ons_encode_number(ons_encoder *encoder, uint32_t number, uint64_t value);
void ons_encode_float(ons_encoder *encoder, uint32_t number, float value);
void ons_encode_text(ons_encoder *encoder, uint32_t number, ons_text text);

/* The tag and length of a field whose `length` bytes follow. */
void ons_encode_head(ons_encoder *encoder, uint32_t number, uint64_t length);

#endif
