/* Which bytes of its files a source refers to. */
#ifndef ONS_INDEX_RANGES_H
#define ONS_INDEX_RANGES_H

#include "index/records.h"

/* Fills an empty array, sorted by file and start, with ranges that touch merged. The caller frees
 * its items, even on failure. */
onnxsize_status ons_index_ranges(const ons_index *index, ons_file_ranges *ranges,
                                 onnxsize_error *error);

#endif
