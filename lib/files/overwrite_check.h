/* Whether each new file may take its place. Nothing here changes a folder. */
#ifndef ONS_FILES_OVERWRITE_CHECK_H
#define ONS_FILES_OVERWRITE_CHECK_H

#include "files/changes.h"
#include "files/stage.h"

typedef enum ons_role { ONS_AS_MODEL, ONS_AS_BARE_DATA, ONS_AS_OTHER_FILE } ons_role;

/* Sets `*what` to what the file at a place is, if that forbids replacing it, and else to NULL.
 * Other models do not come into this. */
onnxsize_status ons_find_obstacle(const ons_job *job, const ons_inputs *inputs,
                                  const ons_file_place *place, ons_role role, const char **what);

/* Fails unless a new file may land on what is at its place, as far as other models are concerned
 * too, and gives the effect on those. */
onnxsize_status ons_check_new_file(const ons_job *job, const char *folder, const ons_survey *survey,
                                   const ons_inputs *inputs, const ons_new_file *file,
                                   ons_role role, const ons_new_bytes *bytes, ons_effect *effect);

/* Before anything is written: does that for each of the plan's new files and sets its effect, and
 * refuses two on one place, and one that no rename can put there. */
onnxsize_status ons_check_before_writing(const ons_job *job, const char *folder,
                                         const ons_survey *survey, const onnxsize_plan *plan,
                                         ons_changes *changes);

/* Under the folder's lock: looks at each place again, and judges the files in the stage. */
onnxsize_status ons_check_before_renaming(const ons_job *job, const ons_stage *stage,
                                          const ons_survey *survey, const onnxsize_plan *plan,
                                          ons_changes *changes);

#endif
