/* The placement policy: how much must move before the model fits. */
#ifndef ONS_PLAN_FIT_H
#define ONS_PLAN_FIT_H

#include "plan/layout.h"

/* Leaves a layout within the limit, or fails saying why there is none. */
onnxsize_status ons_fit(ons_layout *layout);

#endif
