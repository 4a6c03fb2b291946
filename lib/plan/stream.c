/* The refusal of a plan that a stream cannot take. */
#include "plan/stream.h"

onnxsize_status ons_plan_fits_stream(const onnxsize_plan *plan, onnxsize_error *error)
{
    if (plan->outputs.count == 1)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                    "one stream takes a single file, and these options give %s; save to a path, or "
                    "leave out those that ask for data files",
                    ONS_COUNT(plan->outputs.count));
}
