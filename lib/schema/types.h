/* What the library knows of each element type. */
#ifndef ONS_SCHEMA_TYPES_H
#define ONS_SCHEMA_TYPES_H

#include "onnxsize.h"

#include <stdbool.h>

typedef struct ons_type {
    uint8_t bits;  /* in one element; 0 for strings and unknown types */
    uint8_t field; /* the typed field that holds it; 0 for unknown types */
    uint8_t unit;  /* bytes that one value of that field gives, and that byte order applies to */
} ons_type;

/* Every type that has a `field` is below this, so an array of this length has room for each. */
enum { ONS_MOST_TYPES = 64 };

/* All zeros for a type that is undefined or unknown. */
const ons_type *ons_type_of(int32_t type);

/* The name that onnxsize_name gives, or NULL. */
const char *ons_type_known_name(int32_t type);

/* Its dtype in a safetensors header. NULL if there is none, and for types of under 8 bits. */
const char *ons_type_safetensors_name(int32_t type);

/* For messages: the type's name, or "unknown". */
const char *ons_type_name(int32_t type);

/* The elements in a shape, and their raw bytes. False if a dimension is negative, or if either
 * figure would pass ONS_MAX_BYTES. */
bool ons_type_size(int32_t type, const int64_t *dims, size_t rank, uint64_t *elements,
                   uint64_t *bytes);

/* How many values of its typed field a tensor holds. */
uint64_t ons_type_values(int32_t type, uint64_t elements);

/* Whether each value of the typed field is a lone element of under a byte, to be packed. */
bool ons_type_values_unpacked(int32_t type);

/* The wire type of a typed field's unpacked values. */
uint8_t ons_typed_wire(uint32_t field);

static inline bool ons_host_is_big_endian(void)
{
    const uint16_t one = 1;
    return *(const uint8_t *)&one == 0;
}

#endif
