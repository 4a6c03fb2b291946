/* The part of a cast that vector instructions do: AVX2 with F16C where the processor has them, and
 * NEON. A build with ONS_PORTABLE defined has neither. */
#ifndef ONS_DATA_CAST_VECTORS_H
#define ONS_DATA_CAST_VECTORS_H

#include "onnxsize.h"

#include <stdbool.h>

enum { ONS_CAST_GROUP = 8 }; /* elements in one step */

bool ons_has_cast_vectors(void);

/* Casts whole groups between FLOAT, FLOAT16 and BFLOAT16, and stops before one that holds a NaN or
 * would give an infinity, since processors differ on those. Returns how many elements it has cast.
 * Call it only if ons_has_cast_vectors. */
size_t ons_cast_groups(int32_t from, int32_t to, uint8_t *out, const uint8_t *in, size_t count);

#endif
