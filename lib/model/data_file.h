/* Opening a model's files through its resolver, under the rules for locations. */
#ifndef ONS_MODEL_DATA_FILE_H
#define ONS_MODEL_DATA_FILE_H

#include "model/model.h"

typedef struct ons_data_file {
    const onnxsize_model *model; /* NULL while it is closed */
    uint32_t file;
    onnxsize_source source;   /* checked, and named by its location */
    onnxsize_source resolved; /* as the resolver gave it */
} ons_data_file;

/* Fails if the file's location, by its spelling, is not one that may be opened. */
onnxsize_status ons_file_allowed(const onnxsize_model *model, const ons_file *file,
                                 onnxsize_error *error);

/* Opens file number `file`, and fails if it is plainly something else. It may be too short. After a
 * failure it is closed. */
onnxsize_status ons_data_file_open(ons_data_file *opened, const onnxsize_model *model,
                                   uint32_t file, onnxsize_error *error);

/* Accepts one that is closed. */
void ons_data_file_close(ons_data_file *opened);

#endif
