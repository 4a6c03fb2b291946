/* Reads the values of a tensor's typed field, be they packed, unpacked or in several runs. */
#ifndef ONS_DATA_TYPED_READER_H
#define ONS_DATA_TYPED_READER_H

#include "schema/types.h"
#include "wire/cursor.h"

enum { ONS_TYPED_STEP = 16384 };

/* Where a value lies. One for every ONS_TYPED_STEP values lets a reader start anywhere. */
typedef struct ons_typed_position {
    uint64_t at;
    uint64_t run_end;
} ons_typed_position;

typedef struct ons_typed {
    ons_type type;
    uint64_t begin; /* the fields that hold the values, among others */
    uint64_t end;
    uint64_t at; /* the offset of value number `index`, or at `run_end` of the next field */
    uint64_t run_end;
    uint64_t index;
    const ons_typed_position *positions; /* borrowed; may be NULL */
} ons_typed;

void ons_typed_init(ons_typed *typed, int32_t type, uint64_t begin, uint64_t end);

/* Moves on by `count` values, or to the end if there are fewer: `index` tells. Unless `out` is NULL
 * each value goes there, as `type.unit` little-endian bytes. */
onnxsize_status ons_typed_advance(ons_typed *typed, ons_cursor *cursor, uint64_t count,
                                  uint8_t *out, onnxsize_error *error);

/* Exactly `count` values, from number `first`. Without `positions`, going back starts again from
 * the beginning. */
onnxsize_status ons_typed_read(ons_typed *typed, ons_cursor *cursor, uint64_t first, size_t count,
                               uint8_t *out, onnxsize_error *error);

#endif
