/* What to bind to each tensor once the model is finished. A tensor's index is not known until then,
 * since fields go out in the order of their numbers. So each tensor leaves a mark in its field of
 * the draft, and the marks come out in the order of the model's tensors. */
#ifndef ONS_BUILDER_MARKS_H
#define ONS_BUILDER_MARKS_H

#include "builder/draft.h"

/* Each marks the tensor that was just added to `field`: one that needs no binding, one whose raw
 * bytes lie in memory, or one with any other payload, which has been checked. */
void ons_mark_unbound(ons_draft *draft, uint32_t field);
void ons_mark_raw(ons_draft *draft, uint32_t field, const void *bytes);
void ons_mark_payload(ons_draft *draft, uint32_t field, const onnxsize_payload *payload);

onnxsize_status ons_marks_bind(onnxsize_model *model, const ons_link *marks, onnxsize_error *error);

#endif
