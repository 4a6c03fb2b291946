/* What a model's size becomes when tensors change. Measuring and planning both ask here, and the
 * plan's serializer writes the very lengths that it is given. */
#ifndef ONS_MODEL_MEASURE_H
#define ONS_MODEL_MEASURE_H

#include "model/model.h"

/* In place of a frame's size: it is copied as it is, with any padding in its length. */
#define ONS_UNTOUCHED UINT64_MAX

/* Likewise: it is left out, as the input that an added initializer replaces is. */
#define ONS_REMOVED (UINT64_MAX - 1)

/* A tensor's size with its data inline, or ONS_UNTOUCHED if it lies in the source that way. */
uint64_t ons_inline_size(const ons_tensor *tensor);

/* `sizes` has an entry for each of ons_model_frame_count. Clearing it leaves only what added
 * initializers change. Then set the new sizes of edited tensors, and resize: that fills in the
 * frames around them, and returns the size of the whole. */
void ons_sizes_clear(const onnxsize_model *model, uint64_t *sizes);
uint64_t ons_sizes_resize(const onnxsize_model *model, uint64_t *sizes);

#endif
