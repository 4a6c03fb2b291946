/* A stream takes one file. Sinks, pipes and devices are all planned and refused here. */
#ifndef ONS_PLAN_STREAM_H
#define ONS_PLAN_STREAM_H

#include "plan/plan.h"

/* Fails with ONNXSIZE_ERROR_ARGUMENT if the plan has data files to write. */
onnxsize_status ons_plan_fits_stream(const onnxsize_plan *plan, onnxsize_error *error);

/* Changes checked options so that the plan has data files only if one of them asks for some. */
static inline void ons_options_for_stream(onnxsize_plan_options *options)
{
    if (options->external == ONNXSIZE_EXTERNAL_AUTO)
        options->external = ONNXSIZE_EXTERNAL_IF_ASKED;
}

#endif
