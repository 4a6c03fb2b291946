/* A model that is saved back with no naming option keeps the names of its data files, if it has one
 * or one series of shards. Other tools find them by those names, and nothing is left over. */
#ifndef ONS_FILES_KEPT_NAMES_H
#define ONS_FILES_KEPT_NAMES_H

#include "files/inputs.h"
#include "files/site.h"
#include "plan/naming.h"

/* Fills `kept`, which begins as zeros, for a plan of `model`. The names are borrowed from the model
 * that is saved back. Free it whether or not this succeeds. */
onnxsize_status ons_find_kept_names(const ons_site *site, const ons_inputs *inputs,
                                    const onnxsize_model *model,
                                    const onnxsize_plan_options *options, ons_kept_names *kept);
void ons_kept_names_free(const ons_job *job, ons_kept_names *kept);

/* Warns if the plan could not keep the names, unless they were a checkpoint's. */
onnxsize_status ons_warn_of_lost_names(const ons_kept_names *kept,
                                       const onnxsize_plan_options *options,
                                       const onnxsize_plan *plan, onnxsize_error *error);

#endif
