/* Which tensors the real readers accept in a data file. */
#ifndef ONS_RULES_CLASSIFY_H
#define ONS_RULES_CLASSIFY_H

#include "model/model.h"

/* A tensor's class is ONS_SAFE, or the ONNXSIZE_REASON_* that keeps it inline. Two of those allow a
 * move as a last resort: ONNXSIZE_REASON_NOT_LOADED, and after it ONNXSIZE_REASON_ATTRIBUTE. */
enum { ONS_SAFE = 0 };

/* Sets `*classes` to a new array with each tensor's class for an ONNXSIZE_TARGET_*. The caller
 * frees it, even on failure. */
onnxsize_status ons_classify(const onnxsize_model *model, int32_t target, uint8_t **classes,
                             onnxsize_error *error);

/* Why a tensor of this class is better off inline, as a clause. */
static inline const char *ons_class_text(uint8_t class_)
{
    return onnxsize_name(ONNXSIZE_NAMES_REASON_TEXT, class_);
}

/* Whether the format could hold a tensor of this class outside, whatever readers make of that. */
static inline bool ons_class_can_move(uint8_t class_)
{
    return class_ != ONNXSIZE_REASON_STRINGS && class_ != ONNXSIZE_REASON_EMPTY &&
           class_ != ONNXSIZE_REASON_OPAQUE;
}

/* Whether today's readers refuse a model in which a tensor of this class is external. */
static inline bool ons_class_breaks_loading(uint8_t class_)
{
    return class_ == ONNXSIZE_REASON_SHAPE_OPERAND || class_ == ONNXSIZE_REASON_SPARSE_INDICES ||
           class_ == ONNXSIZE_REASON_TARGET;
}

#endif
