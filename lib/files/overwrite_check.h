/* What a save must find out about the files already at its destination. */
#ifndef ONS_FILES_OVERWRITE_CHECK_H
#define ONS_FILES_OVERWRITE_CHECK_H

#include "base/map.h"
#include "files/stage.h"

/* A check begins with its first five fields set and the rest zero. */
typedef struct ons_overwrite_check {
    const onnxsize_plan *plan;
    const onnxsize_model *model;
    ons_stage *stage;
    const onnxsize_write_options *options;
    onnxsize_error *error;
    ons_map claims;   /* a file's identity to why no output may land on it */
    ons_map entries;  /* real paths that the new model uses, to their output or ONS_NONE */
    ons_map replaced; /* identities of the entries in the outputs' way */
    ons_path destination;
    ons_stat old_model; /* at the destination, links followed */
    bool in_place;
} ons_overwrite_check;

/* Refuses outputs that would land on one another, on something that is no file, or on a file that
 * the source needs. Warns of kept references that do not lead to their files. */
onnxsize_status ons_overwrite_check_run(ons_overwrite_check *check);

/* Warns of each data file that the model at the destination uses and the new one does not. */
onnxsize_status ons_overwrite_check_report_unused(const ons_overwrite_check *check);
void ons_overwrite_check_free(ons_overwrite_check *check);

#endif
