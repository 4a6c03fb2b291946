/* Copies a range of a strided view of a source into row-major order, in 17 MiB at most. It
 * reads whole elements, in the order in which they lie, and skips all but short gaps. */
#ifndef ONS_DATA_SOURCE_GATHER_H
#define ONS_DATA_SOURCE_GATHER_H

#include "data/gather.h"
#include "wire/cursor.h"

typedef struct ons_source_gather ons_source_gather;

/* Turns `*gather`, which it makes if that is NULL, to a view whose first element is at `offset` of
 * the cursor's source. The view must lie inside that source. Both are borrowed. */
onnxsize_status ons_source_gather_start(ons_source_gather **gather, const ons_cursor *cursor,
                                        uint64_t offset, const ons_strided *view,
                                        onnxsize_error *error);

/* As ons_gather. `soon` says how many elements, from `first`, the caller will go on to read. */
onnxsize_status ons_source_gather_read(ons_source_gather *gather, uint64_t first, size_t count,
                                       uint64_t soon, uint8_t *out, onnxsize_error *error);

void ons_source_gather_free(ons_source_gather *gather);

#endif
