/* Conversions of elements from one buffer to another. They allocate nothing and cannot fail. */
#ifndef ONS_DATA_CONVERT_H
#define ONS_DATA_CONVERT_H

#include "wire/cursor.h"

/* Reverses each run of `unit` bytes, in place. */
void ons_swap(uint8_t *bytes, size_t size, size_t unit);

/* Packs the low `bits` of `count` bytes, lowest first. `out` may be `in`. Returns the bytes made.
 */
size_t ons_pack(uint8_t *out, const uint8_t *in, size_t count, unsigned bits);

/* Decodes up to `count` varints from the front of `*in`, which moves past them, each to `unit`
 * little-endian bytes. Stops before one that is cut off or too long. Returns how many it made. */
size_t ons_varints_decode(ons_view *in, uint8_t *out, size_t count, size_t unit);

/* Moves `*in` past its varints, up to one that is cut off or too long. Returns how many. */
size_t ons_varints_count(ons_view *in);

#endif
