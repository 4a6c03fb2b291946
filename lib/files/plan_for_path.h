/* Planning for a path, whose folder decides what can be referred to and which names are free. */
#ifndef ONS_FILES_PLAN_FOR_PATH_H
#define ONS_FILES_PLAN_FOR_PATH_H

#include "files/site.h"

/* Fails unless the last part of `path` can be a file's name. */
onnxsize_status ons_check_model_path(const char *path, onnxsize_error *error);

/* The caller's options, checked, with the model's name from `path`, which they borrow. */
onnxsize_status ons_plan_options_for_path(onnxsize_plan_options *ours,
                                          const onnxsize_plan_options *theirs, const char *path,
                                          const char *call, onnxsize_error *error);

/* If the site has found no folder, every name is free. Free `*plan` even after a failure. */
onnxsize_status ons_plan_for_site(const ons_site *site, const onnxsize_model *model,
                                  const onnxsize_plan_options *options, onnxsize_plan **plan);

#endif
