/* The files that a save reads or that its new model needs. No new file may land on one, and none
 * may change before the commit. They are told apart by identity, so no link or spelling hides one.
 */
#ifndef ONS_FILES_INPUTS_H
#define ONS_FILES_INPUTS_H

#include "disk/file.h"
#include "files/place.h"
#include "model/model.h"

/* Why a file is needed. One with several claims keeps the last in this list. */
typedef enum ons_claim {
    ONS_UNCLAIMED,
    ONS_OLD_MODEL,     /* it is the model at the destination */
    ONS_REPLACED_DATA, /* a data file of a source that this save replaces */
    ONS_BOUND_FILE,    /* tensors are bound to ranges of it */
    ONS_HELD_DATA,     /* a data file of a source that is in memory */
    ONS_SOURCE_DATA,   /* a data file of a source whose file stays */
    ONS_SOURCE_MODEL,
    ONS_KEPT_FILE /* the new model refers to it */
} ons_claim;

typedef struct ons_input_file {
    const ons_disk_file *open; /* or NULL for a file that is opened by `path` as needed */
    const char *path;
    ons_stat stat; /* as it was when it was listed; it may be absent */
} ons_input_file;

/* All zeros is an empty list. */
typedef struct ons_inputs {
    ONS_ARRAY(ons_input_file) files;
    const onnxsize_model *saved_back; /* the source or lender whose own file is replaced, or NULL */
    ons_map claims;                   /* by identity */
    ons_map met;                      /* the addresses of models and sources that are listed */
    ons_arena paths;
} ons_inputs;

/* Lists the files of a model and of each model that lends it one of `tensors`, and those that
 * tensors are bound to. `destination` is the new model's place. */
onnxsize_status ons_inputs_list(const ons_job *job, const onnxsize_model *model,
                                const ons_tensor *tensors, size_t count,
                                const ons_file_place *destination, ons_inputs *inputs);

/* Lists a place that the new model refers to. */
onnxsize_status ons_inputs_keep(const ons_job *job, ons_inputs *inputs,
                                const ons_file_place *place);

/* Lets a data file of a source in memory be replaced, as that of a replaced source may be. */
void ons_inputs_give_up(ons_inputs *inputs, const ons_stat *file);

ons_claim ons_claim_on(const ons_inputs *inputs, const ons_stat *file);

/* Fails if one has been replaced, written to or created since it was listed. */
onnxsize_status ons_inputs_check(const ons_job *job, const ons_inputs *inputs);
void ons_inputs_free(const ons_job *job, ons_inputs *inputs);

#endif
