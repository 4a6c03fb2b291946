/* Copies a range of a strided view into row-major order. */
#ifndef ONS_DATA_GATHER_H
#define ONS_DATA_GATHER_H

#include "onnxsize.h"

#include <stdbool.h>

/* No view needs more: dimensions of 1 are dropped, and 61 larger ones would pass ONS_MAX_BYTES. */
enum { ONS_GATHER_RANK = 64 };

/* A view, with dimensions that follow one another in memory merged. */
typedef struct ons_strided {
    const uint8_t *data;
    size_t element; /* bytes */
    size_t rank;
    uint64_t dims[ONS_GATHER_RANK];
    int64_t strides[ONS_GATHER_RANK];
} ons_strided;

/* `payload` has strides, and at least one element. Returns false if it proves contiguous. */
bool ons_strided_init(ons_strided *view, const onnxsize_payload *payload, size_t element);

/* Copies `count` elements, from number `first` in row-major order. */
void ons_gather(const ons_strided *view, uint64_t first, size_t count, uint8_t *out);

#endif
