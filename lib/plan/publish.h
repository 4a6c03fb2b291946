/* Handing a layout's files over to the plan, which outlives the layout. */
#ifndef ONS_PLAN_PUBLISH_H
#define ONS_PLAN_PUBLISH_H

#include "plan/layout.h"

/* Gives the plan, whose slots the layout has filled, its outputs and the files that it needs. */
onnxsize_status ons_layout_publish(const ons_layout *layout, onnxsize_plan *plan);

#endif
