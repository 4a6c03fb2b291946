/* Opening and freeing an index. */
#ifndef ONS_INDEX_INDEX_H
#define ONS_INDEX_INDEX_H

#include "index/records.h"

/* Indexes a checked source with checked options. `index` is all zeros, and `heap` is borrowed. If
 * the source is not ONNX, says what it is instead. Free the index whether or not this succeeds. */
onnxsize_status ons_index_open(ons_index *index, const onnxsize_allocator *heap,
                               const onnxsize_source *source, const onnxsize_open_options *options,
                               onnxsize_error *error);

/* The first steps of that, which are enough to measure. It spends no time on the paths of scopes,
 * prepacked ranges or side files. */
onnxsize_status ons_index_open_sizes(ons_index *index, const onnxsize_allocator *heap,
                                     const onnxsize_source *source,
                                     const onnxsize_open_options *options, onnxsize_error *error);
void ons_index_free(ons_index *index);

#endif
