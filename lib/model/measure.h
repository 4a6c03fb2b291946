/* What a model's size becomes when tensors change. Measuring and planning share this arithmetic,
 * and a plan writes the lengths that it gives, so a measured size is always the written one. */
#ifndef ONS_MODEL_MEASURE_H
#define ONS_MODEL_MEASURE_H

#include "model/model.h"

/* In place of a frame's size: it is copied as it is, with any padding in its length. */
#define ONS_UNTOUCHED UINT64_MAX

/* In place of a frame's size: it is left out. An added initializer does that to its input. */
#define ONS_REMOVED (UINT64_MAX - 1)

/* A tensor's size with its data inline, or ONS_UNTOUCHED if it lies in the source that way. */
uint64_t ons_inline_size(const ons_tensor *tensor);

/* `sizes` has ons_model_frame_count entries, and is used in three steps:
 *
 * 1. ons_sizes_clear marks every frame untouched, except those that added initializers change.
 * 2. The caller sets the new size of each tensor that it edits.
 * 3. ons_sizes_resize works out the frames around those, and returns the size of the whole. */
void ons_sizes_clear(const onnxsize_model *model, uint64_t *sizes);
uint64_t ons_sizes_resize(const onnxsize_model *model, uint64_t *sizes);

#endif
