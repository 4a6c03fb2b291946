/* The renames that put a stage's files in place. Wherever a kill stops them, the path holds the old
 * model, the new one or none, and doing them again finishes the job. */
#ifndef ONS_FILES_SWAP_H
#define ONS_FILES_SWAP_H

#include "files/changes.h"
#include "files/stage.h"

/* Puts every new file in place, or none. A failure that comes too late to undo leaves the stage
 * unfinished, and after the last rename it is a warning. */
onnxsize_status ons_swap_commit(const ons_job *job, ons_stage *stage, const ons_changes *changes,
                                bool sync);

/* Makes the renames that a killed save had not made yet. */
onnxsize_status ons_swap_finish(const ons_job *job, const ons_stage *stage,
                                const ons_changes *changes);

/* For a direct save: makes the subfolders of the new files, and syncs them and `folder`. */
onnxsize_status ons_make_subfolders(const ons_job *job, const char *folder,
                                    const ons_changes *changes);
onnxsize_status ons_sync_folders(const ons_job *job, const char *folder,
                                 const ons_changes *changes);

#endif
