/* Warnings about a finished plan. */
#ifndef ONS_PLAN_WARNINGS_H
#define ONS_PLAN_WARNINGS_H

#include "plan/layout.h"

/* Gives each warning to the request's `report`. `sets_threshold` says that it is not the default.
 */
onnxsize_status ons_plan_warnings(const ons_layout *layout, const onnxsize_plan *plan,
                                  bool sets_threshold);

#endif
