/* The hidden folder in which a save makes its files, and the renames that put them in place.
 *
 * Every later release must be able to finish a save that this one began, so the layout is fixed.
 * Beside a model NAME lies `.NAME.onnxsize-save`, which holds:
 *
 *     lock    locked for as long as a save runs
 *     new-N   output N, until it is in place; 0 is the model
 *     names   each output's name and a NUL; appears once every new-N is whole
 *     old-N   the file that output N replaces, once it has been moved aside
 *
 * The model leaves first and arrives last. So a save that left `names` and `new-0` and no model is
 * finished; anything else in the folder is thrown away. */
#ifndef ONS_FILES_STAGE_H
#define ONS_FILES_STAGE_H

#include "base/memory.h"
#include "platform/path.h"

typedef struct ons_staged {
    const char *name; /* borrowed */
    size_t made;      /* length of the first folder in it that we made, or 0 */
} ons_staged;

/* A stage begins with its first two fields set and the rest zero. */
typedef struct ons_stage {
    const onnxsize_allocator *heap;
    const char *folder; /* the model's, as a real path; borrowed */
    ons_path path;
    ons_lock lock;
    ONS_ARRAY(ons_staged) files;
    bool sync;
    bool unfinished; /* it holds files that the model's path still needs */
} ons_stage;

/* The stage of the model at a path. */
const char *ons_stage_path(ons_path *path, const char *model);

/* For a model that is missing: ONNXSIZE_ERROR_INTERRUPTED if a save left it so. */
onnxsize_status ons_stage_explain(const char *model, onnxsize_error *error);

/* Takes the stage, finishes what a killed save left there, and empties it. While another save has
 * it, progress is 0 of `total`, and can cancel. End the stage whether or not this succeeds. */
onnxsize_status ons_stage_begin(ons_stage *stage, const char *name,
                                const onnxsize_write_options *options, uint64_t total,
                                onnxsize_error *error);

/* Announces the next output, and tells where one is to be written. */
onnxsize_status ons_stage_add(ons_stage *stage, const char *name, onnxsize_error *error);
const char *ons_stage_file(const ons_stage *stage, uint64_t output, ons_path *path);

/* Where an output really goes. Refused if a link leads it out of the folder. */
onnxsize_status ons_stage_destination(const ons_stage *stage, const char *name, ons_path *entry,
                                      onnxsize_error *error);

/* Puts every output in place, or none. A failure that comes too late to undo is a warning. */
onnxsize_status ons_stage_commit(ons_stage *stage, const onnxsize_write_options *options,
                                 onnxsize_error *error);

/* Removes the stage unless it is unfinished. Gives an errno value if files remain in it. */
int ons_stage_end(ons_stage *stage);

#endif
