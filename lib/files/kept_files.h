/* The files that a new model refers to and its save does not write: kept references, what NO_COPY
 * and `share` found, and side files. At the destination each must be the file that was meant. */
#ifndef ONS_FILES_KEPT_FILES_H
#define ONS_FILES_KEPT_FILES_H

#include "files/changes.h"

/* Makes each an input, or a side file that must be copied a new file. Fails if one is another file
 * there or may be, and warns of those that are missing. */
onnxsize_status ons_settle_kept_files(const ons_job *job, const char *folder,
                                      const ons_survey *survey, const onnxsize_plan *plan,
                                      ons_changes *changes);

/* Under the folder's lock: fails if a file that was taken on trust has turned out to be used. */
onnxsize_status ons_check_adopted_files(const ons_job *job, const char *folder,
                                        const ons_survey *survey, const ons_changes *changes);

#endif
