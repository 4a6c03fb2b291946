/* The hidden folder in which a save makes its files, and the renames that put them in place.
 *
 * Every later release must be able to finish a save that this one began, so the layout is fixed.
 * Beside a model NAME lies `.NAME.onnxsize-save`, which holds:
 *
 *     lock    locked for as long as a save runs
 *     new-N   new file N, until it is in place; 0 is the model
 *     names   each new file's name and a NUL; appears once every new-N is whole
 *     old-N   the file that new file N replaces, once it has been moved aside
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

/* It is too large for the stack. Its owner zeroes it, sets the first three fields, and in the end
 * frees the items of `files`. */
typedef struct ons_stage {
    const onnxsize_allocator *heap;
    const onnxsize_write_options *options;
    onnxsize_error *error;
    const char *folder; /* the model's, as a real path; borrowed */
    ONS_ARRAY(ons_staged) files;
    bool sync;
    bool unfinished; /* it holds files that the model's path still needs */
    bool holds_old;  /* an old file has been moved into it */
    bool committed;
    ons_lock lock;
    ons_stat folder_stat; /* as it was when the stage was taken */
    ons_path path;
    ons_path inside; /* these two are room to work in: for a path in the stage, and one outside */
    ons_path outside;
} ons_stage;

/* Names the stage of the model `name`. Nothing is made yet. */
void ons_stage_init(ons_stage *stage, const char *folder, const char *name);

/* The stage of the model at a path. */
const char *ons_stage_path(ons_path *path, const char *model);

/* For a model that is missing: ONNXSIZE_ERROR_INTERRUPTED if a save left it so. */
onnxsize_status ons_stage_explain(const char *model, onnxsize_error *error);

/* Takes the stage, finishes what a killed save left there, and empties it. While another save has
 * it, progress is 0 of `total`, and can cancel. End the stage whether or not this succeeds. */
onnxsize_status ons_stage_begin(ons_stage *stage, const char *name, uint64_t total);

/* Announces the next output, and tells where one is to be written. */
onnxsize_status ons_stage_add(ons_stage *stage, const char *name);
const char *ons_stage_file(const ons_stage *stage, uint64_t output, ons_path *path);

/* Where an output really goes. Refused if a link leads it out of the folder. */
onnxsize_status ons_stage_destination(const ons_stage *stage, const char *name, ons_path *entry);

/* Fails if the file system cannot rename files. */
onnxsize_status ons_stage_try_rename(ons_stage *stage);

/* Makes the subfolders that the outputs lie in. */
onnxsize_status ons_stage_make_subfolders(ons_stage *stage);

/* Syncs those subfolders and then the folder, if the stage is to sync. */
onnxsize_status ons_stage_sync_folders(ons_stage *stage);

/* Puts every output in place, or none. A failure that comes too late to undo is a warning. */
onnxsize_status ons_stage_commit(ons_stage *stage);

/* Removes the stage unless it is unfinished. Gives an errno value if files remain in it. */
int ons_stage_end(ons_stage *stage);

#endif
