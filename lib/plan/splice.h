/* Turning a layout into extents. Every model that is written is serialized here. */
#ifndef ONS_PLAN_SPLICE_H
#define ONS_PLAN_SPLICE_H

#include "plan/layout.h"

/* Turns a published layout into the plan's extents, in place of any that it has. */
onnxsize_status ons_splice(const ons_layout *layout, onnxsize_plan *plan);

#endif
