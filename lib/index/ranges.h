/* Which bytes of its files a source refers to. */
#ifndef ONS_INDEX_RANGES_H
#define ONS_INDEX_RANGES_H

#include "index/records.h"

typedef struct ons_file_range {
    uint64_t start;
    uint64_t end; /* UINT64_MAX for a side file, which is used whole */
    uint32_t file;
} ons_file_range;

typedef ONS_ARRAY(ons_file_range) ons_file_ranges;

/* Fills an empty array, sorted by file and start, with ranges that touch merged. The caller frees
 * its items, even on failure. */
onnxsize_status ons_index_ranges(const ons_index *index, ons_file_ranges *ranges,
                                 onnxsize_error *error);

#endif
