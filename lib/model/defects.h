/* Faults of a tensor that the index has found, so that nothing need be read. Each function fails
 * with a message that names the tensor. */
#ifndef ONS_MODEL_DEFECTS_H
#define ONS_MODEL_DEFECTS_H

#include "model/model.h"

/* A format that takes the model's depth. */
#define ONS_TOO_DEEP                                                                               \
    "messages are nested %s deep and protobuf reads 100, so readers refuse the model; flatten "    \
    "its subgraphs"

/* Fails if the tensor cannot be measured. */
onnxsize_status ons_tensor_has_size(const ons_tensor *tensor, onnxsize_error *error);

/* Fails if the tensor contradicts itself, or lies at an address that is not trusted. */
onnxsize_status ons_tensor_is_sound(const onnxsize_model *model, const ons_tensor *tensor,
                                    onnxsize_error *error);

/* As ons_tensor_is_sound, and also fails if the tensor has no data. */
onnxsize_status ons_tensor_has_data(const onnxsize_model *model, const ons_tensor *tensor,
                                    onnxsize_error *error);

/* How many values the tensor's shape needs in its typed field. */
uint64_t ons_tensor_values_needed(const ons_tensor *tensor);

/* Fails, saying that the tensor has `found` values and its shape needs another number. */
onnxsize_status ons_tensor_wrong_count(const ons_tensor *tensor, uint64_t found,
                                       onnxsize_error *error);

/* Whether the tensor has values that cannot be turned into raw bytes. */
static inline bool ons_tensor_is_opaque(const ons_tensor *tensor)
{
    return tensor->storage == ONNXSIZE_STORAGE_TYPED && tensor->flags & (ONS_UNSIZED | ONS_SPLIT);
}

#endif
