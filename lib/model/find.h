/* The names that tensors answer to. */
#ifndef ONS_MODEL_FIND_H
#define ONS_MODEL_FIND_H

#include "model/model.h"

#define ONS_SEVERAL (ONS_NONE - 1)

/* Sets `*found` to the tensor with this name, to ONS_SEVERAL or to ONS_NONE. */
onnxsize_status ons_model_look_up(onnxsize_model *model, const char *name, uint32_t *found,
                                  onnxsize_error *error);

#endif
