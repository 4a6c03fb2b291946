/* Writing a plan's outputs into files. */
#ifndef ONS_OS_FILL_H
#define ONS_OS_FILL_H

#include "os/stage.h"

/* Writes every output, `total` bytes, into the stage. Fails at once if they cannot fit. */
onnxsize_status ons_fill_stage(const onnxsize_plan *plan, const ons_stage *stage, uint64_t total,
                               const onnxsize_write_options *options, onnxsize_error *error);

/* Writes the model, in order, to a pipe or a device. */
onnxsize_status ons_fill_stream(const onnxsize_plan *plan, const char *path,
                                const onnxsize_write_options *options, onnxsize_error *error);

#endif
