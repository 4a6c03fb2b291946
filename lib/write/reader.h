/* A place in an output's extents, or in one tensor's bytes. Push, pull and saves all go through it.
 */
#ifndef ONS_WRITE_READER_H
#define ONS_WRITE_READER_H

#include "model/tensor_reader.h"
#include "plan/plan.h"

struct onnxsize_reader {
    const onnxsize_plan *plan; /* NULL when it reads `tensor` */
    const ons_output *output;
    uint64_t size;
    ons_tensor tensor;
    ons_cursor cursor; /* onto the model's source */
    ons_bytes joined;  /* small pieces on their way to a target */
    ons_tensor_reader tensors;
};

#endif
