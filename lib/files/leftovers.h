/* The data files that the replaced model used and that no model uses afterwards. A model, a
 * safetensors file or another checkpoint is never among them. */
#ifndef ONS_FILES_LEFTOVERS_H
#define ONS_FILES_LEFTOVERS_H

#include "files/changes.h"

/* Under the folder's lock: fills `doomed` with those of `old_files` that ONNXSIZE_WRITE_PRUNE is to
 * remove, and gives one warning for the others. The caller frees its items. */
onnxsize_status ons_find_leftovers(const ons_job *job, const char *folder, const ons_survey *survey,
                                   const ons_changes *changes, const ons_places *old_files,
                                   ons_places *doomed);

/* After the commit. It is too late to fail, so a file that cannot be removed is a warning. */
void ons_prune(const ons_job *job, const ons_places *doomed);

#endif
