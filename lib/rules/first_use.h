/* The name by which nodes read a tensor, and the first node that does. */
#ifndef ONS_RULES_FIRST_USE_H
#define ONS_RULES_FIRST_USE_H

#include "model/model.h"

/* Whether a tensor is the values or the indices of a sparse one. */
static inline bool ons_is_sparse_part(const ons_index *index, const ons_tensor *tensor)
{
    return index->frames.items[ons_index_frame(index, tensor->frame).parent].kind == ONS_SPARSE;
}

/* For an initializer, its name. For a Constant's tensor, that node's output. */
ons_text ons_value_name(const onnxsize_model *model, size_t tensor);

/* As onnxsize_model_uses, for `count` tensors: those in `indices`, which are in range, or the first
 * ones if it is NULL. */
onnxsize_status ons_first_uses(const onnxsize_model *model, const uint64_t *indices, size_t count,
                               onnxsize_use_fn use, void *user, onnxsize_error *error);

#endif
