/* Binding, for the library's own use. */
#ifndef ONS_MODEL_BIND_H
#define ONS_MODEL_BIND_H

#include "model/binding.h"
#include "model/model.h"

/* As onnxsize_model_bind_from. `flags` is 0, ONNXSIZE_PAYLOAD_CAST or ONNXSIZE_PAYLOAD_SATURATE.
 * `cast_term` is the option that a refusal names, or NULL if the caller has none. */
onnxsize_status ons_model_bind_from(onnxsize_model *model, uint64_t index,
                                    const onnxsize_model *from, uint64_t from_index, uint32_t flags,
                                    const char *cast_term, onnxsize_error *error);

/* Makes `draft` a model that is like this one and borrows from it, but whose tensors can be bound
 * by index without changing it. End it even after a failure; one that is all zeros may be ended. */
onnxsize_status ons_model_begin_draft(const onnxsize_model *model, onnxsize_model *draft,
                                      onnxsize_error *error);
void ons_model_end_draft(onnxsize_model *draft);

/* Binds a draft's tensor so that it keeps its size and cannot be read. All such tensors share
 * `*shared`, which begins as NULL and which they own. */
onnxsize_status ons_model_bind_unread(onnxsize_model *draft, size_t index, ons_binding **shared,
                                      onnxsize_error *error);

#endif
