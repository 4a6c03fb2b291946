/* Casts between DOUBLE, FLOAT, FLOAT16 and BFLOAT16, on little-endian bytes. Values are rounded
 * once, to nearest with ties to even, and subnormals are kept. Every processor gives the same
 * bytes, which are those of numpy and ml_dtypes on x86-64, for NaNs too. */
#ifndef ONS_DATA_CAST_H
#define ONS_DATA_CAST_H

#include "onnxsize.h"

#include <stdbool.h>

/* What the processor offers. Asking it is slow in a virtual machine and the library keeps no global
 * state, so each caller caches the answer here. Begins all zeros. */
typedef struct ons_processor {
    bool asked;
    bool has_vectors;
} ons_processor;

typedef struct ons_cast {
    int32_t from;
    int32_t to;
    bool saturate; /* a finite value that would become infinite becomes the largest finite one */
} ons_cast;

/* Whether these are two different types of the four. */
bool ons_can_cast(int32_t from, int32_t to);

/* Whether such a cast keeps every value. */
bool ons_cast_is_exact(int32_t from, int32_t to);

/* Casts `count` elements to `out`, which does not overlap them. Unless it saturates, it stops
 * before a finite value that would become infinite. Returns how many it has cast. */
size_t ons_cast_elements(ons_cast cast, ons_processor *processor, uint8_t *out, const uint8_t *in,
                         size_t count);

#endif
