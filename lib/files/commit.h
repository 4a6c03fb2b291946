/* The steps of a save, in order: check, write, lock, survey again, rename, prune. */
#ifndef ONS_FILES_COMMIT_H
#define ONS_FILES_COMMIT_H

#include "files/site.h"
#include "plan/plan.h"

/* Saves a plan at a site that has been entered. */
onnxsize_status ons_commit_plan(ons_site *site, const onnxsize_plan *plan);

/* Only the check, for a site that has been looked at. It changes nothing, and warns of nothing. */
onnxsize_status ons_foresee_save(const ons_site *site, const onnxsize_plan *plan);

/* Saves a plan to a site whose path is a pipe or a device, which `found` describes. */
onnxsize_status ons_commit_to_stream(const ons_site *site, const ons_stat *found,
                                     const onnxsize_plan *plan);

#endif
