/* Making a plan. */
#ifndef ONS_PLAN_CREATE_H
#define ONS_PLAN_CREATE_H

#include "plan/request.h"

/* The caller's options, checked, with the defaults for what they leave out. `name`, unless it is
 * NULL, replaces theirs. */
onnxsize_status ons_plan_options_in(onnxsize_plan_options *ours,
                                    const onnxsize_plan_options *theirs, const char *name,
                                    const char *call, onnxsize_error *error);

/* Fails if checked options cannot be used together. Making a plan begins with this. */
onnxsize_status ons_plan_options_agree(const onnxsize_plan_options *options,
                                       const onnxsize_spelling *spellings, onnxsize_error *error);

/* Whether these options need a destination that can refer. */
static inline bool ons_options_need_folder(const onnxsize_plan_options *options)
{
    return options->flags & ONNXSIZE_PLAN_NO_COPY || (options->share && *options->share);
}

/* As onnxsize_plan_create, with checked options and a destination. */
onnxsize_status ons_plan_make(const onnxsize_model *model, const onnxsize_plan_options *options,
                              const ons_destination *destination, onnxsize_plan **plan,
                              onnxsize_error *error);

#endif
