/* Writing a plan's outputs into files. */
#ifndef ONS_FILES_WRITE_FILES_H
#define ONS_FILES_WRITE_FILES_H

#include "files/stage.h"

/* Writes every output, `total` bytes, into the stage. Fails at once if they cannot fit. */
onnxsize_status ons_write_stage(const onnxsize_plan *plan, const ons_stage *stage, uint64_t total,
                                const onnxsize_write_options *options, onnxsize_error *error);

/* Writes the model, in order, to a pipe or a device. */
onnxsize_status ons_write_stream(const onnxsize_plan *plan, const char *path,
                                 const onnxsize_write_options *options, onnxsize_error *error);

#endif
