/* A reference is always `location`, `offset` and `length`, then the mark that it is external. */
#include "plan/reference.h"

#include "wire/fields.h"

#define LOCATION "location"
#define OFFSET "offset"
#define LENGTH "length"

static uint64_t entry_size(size_t key_size, uint64_t value_size)
{
    return ons_field_size(ONS_TENSOR_EXTERNAL, ons_field_size(ONS_ENTRY_KEY, key_size) +
                                                   ons_field_size(ONS_ENTRY_VALUE, value_size));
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
    enum { MARK_SIZE = 2 };
    return entry_size(strlen(LOCATION), location_size) +
           entry_size(strlen(OFFSET), decimal_size(offset)) +
           entry_size(strlen(LENGTH), decimal_size(length)) + MARK_SIZE;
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
