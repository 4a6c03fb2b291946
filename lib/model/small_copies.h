/* Aligned copies of small tensors that lie misaligned in a model's source. A model can have a
 * million of them, and a block and a system call for each would cost far more than their bytes. So
 * neighbours are copied together, when the first of them is asked for. */
#ifndef ONS_MODEL_SMALL_COPIES_H
#define ONS_MODEL_SMALL_COPIES_H

#include "model/model.h"

/* A tensor is small up to this many bytes, and a model has many if it has more than this many. */
enum { ONS_SMALL_BYTES = 256, ONS_MANY_TENSORS = 128 };

static inline bool ons_is_one_of_many_small(const onnxsize_model *model, const ons_tensor *tensor)
{
    return tensor->bytes <= ONS_SMALL_BYTES && model->index.tensors.count > ONS_MANY_TENSORS;
}

/* Sets `*copy` to a tensor's copy if it is such a tensor, and to NULL if not. `align` is as for
 * onnxsize_model_map. */
onnxsize_status ons_small_copy(const onnxsize_model *model, size_t index, size_t align,
                               const void **copy, onnxsize_error *error);

#endif
