/* Which of a model's tensors are its weights: those that leave the message when it is detached. */
#ifndef ONS_DETACH_WEIGHTS_H
#define ONS_DETACH_WEIGHTS_H

#include "model/model.h"

/* Sets `*leaves` to a new array that says, for each tensor, whether it is a weight. The caller
 * frees it, even on failure. `flags` are ONNXSIZE_DETACH_*. The answer needs no data file. */
onnxsize_status ons_choose_weights(const onnxsize_model *model, uint32_t flags, bool **leaves,
                                   onnxsize_error *error);

#endif
