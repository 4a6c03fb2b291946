/* What a plan is made from. The steps of planning read it, and none writes it. */
#ifndef ONS_PLAN_REQUEST_H
#define ONS_PLAN_REQUEST_H

#include "plan/plan.h"

/* Where the new model's readers find a tensor's raw bytes already. */
typedef struct ons_referral {
    const char *location; /* NULL if nowhere; copied before the next call */
    uint64_t offset;
    uint64_t stamp; /* tells later whether the file is still the same; 0 if nothing does */
} ons_referral;

/* What planning needs to know of the destination. Any member may be NULL. */
typedef struct ons_destination {
    /* For NO_COPY and `share`. Asked at most once for a tensor, with `referral` zeroed. */
    onnxsize_status (*refer)(void *user, const ons_tensor *tensor, ons_referral *referral,
                             onnxsize_error *error);
    void *refer_user;
    const struct ons_folder_names *names; /* see plan/naming.h; NULL if every name is free */
    /* For a writer's commit, and else NULL: the layout that it has appended tensors to, and by
     * tensor, where the bytes were written (`output` is ONS_NONE if they were not). */
    const struct ons_layout *appended;
    const ons_slot *written;
    /* For a loader's small message, by tensor: whether its reference gets ONS_LOCATED_KEY. */
    const bool *located;
} ons_destination;

typedef struct ons_request {
    const onnxsize_model *model;
    const onnxsize_allocator *heap;
    const ons_tensor *tensors;
    size_t count;
    onnxsize_error *error;
    onnxsize_plan_options options; /* checked, with `name` set and the target's limit applied */
    ons_destination destination;
} ons_request;

static inline bool ons_request_located(const ons_request *request, size_t index)
{
    return request->destination.located && request->destination.located[index];
}

/* Where a writer has put a tensor's bytes, or NULL. */
static inline const ons_slot *ons_request_written(const ons_request *request, size_t index)
{
    const ons_slot *written = request->destination.written;
    return written && written[index].output != ONS_NONE ? &written[index] : NULL;
}

static inline bool ons_request_refers(const ons_request *request)
{
    return request->options.refer || request->destination.refer;
}

#endif
