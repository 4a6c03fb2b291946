/* The check that no tool has dropped or merged a detached weight for want of its value. */
#ifndef ONS_DETACH_GUARD_H
#define ONS_DETACH_GUARD_H

#include "model/model.h"

/* Fails with ONNXSIZE_ERROR_REFUSED if a weight of `original` has fewer readers in `edited` than a
 * cut of the graph explains. */
onnxsize_status ons_guard_weights(const onnxsize_model *edited, const onnxsize_model *original,
                                  ons_text key, onnxsize_error *error);

#endif
