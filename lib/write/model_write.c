/* Saving a model to a sink: plan it as one file, and push that. */
#include "base/abi.h"
#include "plan/create.h"
#include "plan/stream.h"

onnxsize_status onnxsize_model_write(const onnxsize_model *model, onnxsize_sink_fn sink, void *user,
                                     const onnxsize_plan_options *plan_options,
                                     const onnxsize_write_options *write_options,
                                     onnxsize_plan **plan, onnxsize_error *error)
{
    if (plan)
        *plan = NULL;
    if (!model || (!sink && !plan))
        return ONS_NULL_ARGUMENT(error);
    onnxsize_plan_options planning;
    onnxsize_write_options writing;
    ONS_TRY(ons_plan_options_in(&planning, plan_options, NULL, __func__, error));
    ONS_TRY(ons_write_options_in(&writing, write_options, __func__, error));
    ons_options_for_stream(&planning);
    onnxsize_plan *made = NULL;
    ONS_TRY(ons_plan_make(model, &planning, &(ons_destination){0}, &made, error));
    onnxsize_status status = ons_plan_fits_stream(made, error);
    if (status == ONNXSIZE_OK && sink)
        status = onnxsize_plan_write(made, 0, sink, user, &writing, error);
    if (status == ONNXSIZE_OK && plan)
        *plan = made;
    else
        onnxsize_plan_free(made);
    return status;
}
