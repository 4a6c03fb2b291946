/* Opening a model's data files and side files, from its folder or through the caller's resolver,
 * under the rules for locations. */
#ifndef ONS_MODEL_DATA_FILE_H
#define ONS_MODEL_DATA_FILE_H

#include "model/model.h"

typedef struct ons_data_file {
    const onnxsize_model *model; /* NULL while it is closed */
    uint32_t file;
    uint32_t faults;          /* ONS_LOCATION_* and ONS_FOUND_* flags, for ons_data_file_fault */
    onnxsize_source source;   /* checked, and named by its location */
    onnxsize_source resolved; /* as it was given to us, and must be given back to `close` */
    onnxsize_close_fn close;
    void *close_user;
} ons_data_file;

/* The absolute path at which the library looks for one of the model's files. NULL if the model has
 * no folder, or the location cannot be a file's name. It lives as long as the model. */
const char *ons_model_file_path(const onnxsize_model *model, uint32_t file);

/* Makes each side file that `from` lists too be found through `from`, which is then borrowed. */
onnxsize_status ons_model_borrow_side_files(onnxsize_model *model, const onnxsize_model *from,
                                            onnxsize_error *error);

/* Fails with `status`, saying that the model was detached and needs its weights. */
onnxsize_status ons_refuse_detached(const onnxsize_model *model, onnxsize_status status,
                                    const char *location, onnxsize_error *error);

/* Fails if the location of one of the model's files is not one that may be opened. */
onnxsize_status ons_file_allowed(const onnxsize_model *model, const ons_file *file,
                                 onnxsize_error *error);

/* The file's name for messages and lists: its location, unless it was found just as spelled. */
const char *ons_model_file_name(const onnxsize_model *model, uint32_t file);

/* A model may spell one file in several ways, and lists each. Gives the first of them. */
uint32_t ons_first_spelling(const onnxsize_model *model, uint32_t file);

/* Opens file number `file`. Fails if its first bytes show that it is something else, such as a Git
 * LFS pointer, but not merely because it is too short. After a failure it is closed. */
onnxsize_status ons_data_file_open(ons_data_file *opened, const onnxsize_model *model,
                                   uint32_t file, onnxsize_error *error);

/* Fails if the file ends before the bytes of a tensor that refers to it. */
onnxsize_status ons_data_file_holds(const ons_data_file *opened, const ons_tensor *tensor,
                                    onnxsize_error *error);

/* Each call gives one more reason why a reader would refuse the location of a file that we could
 * open, as words to follow that location in a message. NULL when none is left. `*severity` is an
 * error if both onnx and ONNX Runtime refuse. A save repairs these, except for a side file. */
const char *ons_data_file_fault(ons_data_file *opened, int32_t *severity);

/* Accepts one that is closed. */
void ons_data_file_close(ons_data_file *opened);

#endif
