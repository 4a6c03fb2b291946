/* ONNX's small messages, encoded. A reference is always `location`, `offset` and `length`, then the
 * mark that it is external. */
#include "schema/tensor_encode.h"

#include "schema/fields.h"

#define LOCATION "location"
#define OFFSET "offset"
#define LENGTH "length"

void ons_encode_entry(ons_encoder *encoder, uint32_t number, ons_text key, ons_text value)
{
    ons_encode_head(encoder, number,
                    ons_field_size(ONS_ENTRY_KEY, key.size) +
                        ons_field_size(ONS_ENTRY_VALUE, value.size));
    ons_encode_text(encoder, ONS_ENTRY_KEY, key);
    ons_encode_text(encoder, ONS_ENTRY_VALUE, value);
}

void ons_encode_tensor_head(ons_encoder *encoder, int32_t type, const int64_t *dims, size_t rank,
                            ons_text name)
{
    for (size_t i = 0; i < rank; i++)
        ons_encode_number(encoder, ONS_TENSOR_DIMS, (uint64_t)dims[i]);
    ons_encode_number(encoder, ONS_TENSOR_TYPE, (uint64_t)(int64_t)type);
    if (name.data)
        ons_encode_text(encoder, ONS_TENSOR_NAME, name);
}

uint64_t ons_tensor_head_size(int32_t type, const int64_t *dims, size_t rank, ons_text name)
{
    uint64_t size = rank + 1 + ons_varint_size((uint64_t)(int64_t)type); /* tags take one byte */
    for (size_t i = 0; i < rank; i++)
        size += ons_varint_size((uint64_t)dims[i]);
    return size + (name.data ? ons_field_size(ONS_TENSOR_NAME, name.size) : 0);
}

static unsigned decimal_size(uint64_t number)
{
    unsigned digits = 1;
    for (uint64_t power = 10; digits < ONS_MAX_DIGITS && number >= power; power *= 10)
        digits++;
    return digits;
}

uint64_t ons_reference_size(size_t location_size, uint64_t offset, uint64_t length)
{
    /* Every tag here takes one byte, and so does every length but those around a long location. */
    enum { HEAD = 2, MARK = 2, NUMBERS = 6 * HEAD + sizeof(OFFSET LENGTH) - 1 };
    const uint64_t entry = HEAD + strlen(LOCATION) + 1 + location_size;
    const uint64_t located =
        entry + 1 < 0x80
            ? HEAD + entry + 1
            : ons_field_size(ONS_TENSOR_EXTERNAL, entry + ons_varint_size(location_size));
    return located + NUMBERS + decimal_size(offset) + decimal_size(length) + MARK;
}

void ons_encode_reference(ons_encoder *encoder, const char *location, uint64_t offset,
                          uint64_t length)
{
    char digits[ONS_MAX_DIGITS];
    ons_encode_entry(encoder, ONS_TENSOR_EXTERNAL, ons_text_of(LOCATION), ons_text_of(location));
    ons_encode_entry(encoder, ONS_TENSOR_EXTERNAL, ons_text_of(OFFSET),
                     ons_decimal(offset, digits));
    ons_encode_entry(encoder, ONS_TENSOR_EXTERNAL, ons_text_of(LENGTH),
                     ons_decimal(length, digits));
    ons_encode_number(encoder, ONS_TENSOR_LOCATION, ONS_LOCATION_EXTERNAL);
}
