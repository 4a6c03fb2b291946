/* The files that a save's source and its new model need, which no new file may replace. */
#ifndef ONS_FILES_NEEDED_FILES_H
#define ONS_FILES_NEEDED_FILES_H

#include "files/save_state.h"

/* The values of `claims`. A file with several claims keeps the highest. */
typedef enum ons_claim {
    ONS_OLD_MODEL,     /* at the destination */
    ONS_BOUND_FILE,    /* tensors are bound to ranges of it */
    ONS_REPLACED_DATA, /* a data file of a source that this save replaces */
    ONS_SOURCE_DATA,   /* a data file of a source that stays */
    ONS_SOURCE_MODEL,
    ONS_KEPT_FILE /* the new model refers to it, or another one does */
} ons_claim;

onnxsize_status ons_claim_file(ons_save *save, const ons_stat *file, ons_claim reason);

/* Lists a new file. Both texts are borrowed; a NULL `path` stands for memory that has run out. */
onnxsize_status ons_push_new_file(ons_save *save, const char *name, const char *path,
                                  uint64_t bytes, uint32_t side);

/* The same for a file in the folder, and finds out where it goes and what is there. */
onnxsize_status ons_add_new_file(ons_save *save, const char *name, uint64_t bytes, uint32_t side);

/* Claims the files of the model and of each model that lends it tensors, and those that tensors are
 * bound to, and lists them as `inputs`. The plan's outputs must be listed. */
onnxsize_status ons_claim_inputs(ons_save *save);

/* Claims the files that the new model refers to, and lists them as `inputs`. Fails if one of them
 * is a different file there, warns of those that are missing, and lists a new file for each side
 * file that must be copied. */
onnxsize_status ons_claim_kept_files(ons_save *save);

/* Fails if one of the `inputs` has been replaced or written to since it was listed. */
onnxsize_status ons_check_inputs(ons_save *save);

#endif
