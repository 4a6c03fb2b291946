/* Finds tensors with the same bytes: those that share a range or a pointer, and with DEDUP those
 * whose contents prove equal. */
#ifndef ONS_PLAN_DEDUP_H
#define ONS_PLAN_DEDUP_H

#include "plan/request.h"

/* Looks among the tensors marked in `among`. On finding the first pair, allocates `*equals` unless
 * it exists; it then holds, for each tensor, the first with the same bytes. */
onnxsize_status ons_find_equals(const ons_request *request, const bool *among, uint32_t **equals);

#endif
