/* A model that is saved back with no naming option keeps the names of its data files, if it has one
 * or one series of shards. Other tools find them by those names, and nothing is left over. */
#ifndef ONS_FILES_KEPT_NAMES_H
#define ONS_FILES_KEPT_NAMES_H

#include "files/inputs.h"
#include "files/site.h"

typedef ONS_ARRAY(const char *) ons_kept_names;

/* Fills an empty array with those names, in order, or leaves it empty. They are borrowed from the
 * model that is saved back. The caller frees its items, even on failure. */
onnxsize_status ons_find_kept_names(const ons_site *site, const ons_inputs *inputs,
                                    const onnxsize_plan_options *options, ons_kept_names *names);

#endif
