/* The declared type of a graph input that is to become an initializer. */
#ifndef ONS_INDEX_INPUT_H
#define ONS_INDEX_INPUT_H

#include "index/records.h"

/* Begins all zeros. The caller frees `dims`. */
typedef struct ons_input {
    int32_t type;
    bool has_shape;
    ONS_ARRAY(int64_t) dims; /* -1 where symbolic or unknown */
} ons_input;

/* Reads the input in `frame`. If `payload` states a type and shape they must suit the input; if
 * not it takes the input's, which must then be complete, and points into `input`. */
onnxsize_status ons_input_reconcile(const ons_index *index, uint32_t frame, ons_input *input,
                                    onnxsize_payload *payload, onnxsize_error *error);

#endif
