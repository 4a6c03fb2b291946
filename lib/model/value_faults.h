/* Faults that only a tensor's values show. Each function reads them all, and returns at once for a
 * tensor that cannot have the fault. A fault's status is ONNXSIZE_ERROR_FORMAT. */
#ifndef ONS_MODEL_VALUE_FAULTS_H
#define ONS_MODEL_VALUE_FAULTS_H

#include "model/model.h"

/* Fails if a value in int32_data is too wide for its type, in a way that readers disagree on. Such
 * a bool has no raw form that would mean the same to all of them. */
onnxsize_status ons_tensor_values_fit(const onnxsize_model *model, const ons_tensor *tensor,
                                      onnxsize_error *error);

/* Sets `*unclear` if the tensor is such a bool. Fails only if it cannot be read. */
onnxsize_status ons_tensor_has_unclear_bool(const onnxsize_model *model, const ons_tensor *tensor,
                                            bool *unclear, onnxsize_error *error);

/* Fails if a tensor has raw_data beside its reference, and the data file holds other bytes. */
onnxsize_status ons_tensor_copies_agree(const onnxsize_model *model, const ons_tensor *tensor,
                                        onnxsize_error *error);

#endif
