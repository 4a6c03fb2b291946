/* Opening a model's files through its resolver, under the rules for locations. */
#ifndef ONS_MODEL_DATA_FILE_H
#define ONS_MODEL_DATA_FILE_H

#include "model/model.h"

/* The library's own resolver is asked for a file as it is `spelled`, and decides how far that may
 * lead. It tells how it found the file by these bits of the source's flags. */
enum {
    ONS_FOUND_LINKED_FOLDER = 1 << 8,  /* a folder on the way is a link */
    ONS_FOUND_MISSING_FOLDER = 1 << 9, /* a ".." follows something that is no folder */
    ONS_FOUND_AS_SPELLED = 1 << 10, /* backslashes and a drive are plain characters in its name */
    ONS_FOUND_OUTSIDE = 1 << 11,    /* read in that way, it still leaves the folder */
    ONS_FOUND_MOVED = 1 << 12       /* the caller named the file, so its location is not used */
};

/* A format that takes a quoted location that begins with '#'. */
#define ONS_DETACHED                                                                               \
    "the data is at \"%s\", which is no file: the model was detached from its weights, so give "   \
    "them "                                                                                        \
    "with it (weights=, onnxsize_model_bind_from)"

typedef struct ons_data_file {
    const onnxsize_model *model; /* NULL while it is closed */
    uint32_t file;
    uint32_t faults;          /* see ons_data_file_fault */
    onnxsize_source source;   /* checked, and named by its location */
    onnxsize_source resolved; /* as the resolver gave it */
} ons_data_file;

/* Fails if a location of this form leaves the folder, unless `any_location`, or names no file. */
onnxsize_status ons_location_allowed(const char *location, unsigned form, bool any_location,
                                     onnxsize_error *error);

/* Fails if the file's location is not one that may be opened. */
onnxsize_status ons_file_allowed(const onnxsize_model *model, const ons_file *file,
                                 onnxsize_error *error);

/* Changes `*file` to the first file of the model that it is only another spelling of, if any. */
onnxsize_status ons_file_first_spelling(const onnxsize_model *model, uint32_t *file,
                                        onnxsize_error *error);

/* Opens file number `file`, and fails if it is plainly something else. It may be too short. After a
 * failure it is closed. */
onnxsize_status ons_data_file_open(ons_data_file *opened, const onnxsize_model *model,
                                   uint32_t file, onnxsize_error *error);

/* Takes the next reason why a reader refuses the location of a file that we could open, and gives
 * the words that follow that location in a message; NULL when none is left. It is an error if both
 * onnx and ONNX Runtime refuse. A save repairs each of them, except in a side file's name. */
const char *ons_data_file_fault(ons_data_file *opened, int32_t *severity);

/* Accepts one that is closed. */
void ons_data_file_close(ons_data_file *opened);

#endif
