/* The small message: a plan in which each weight is a referral, and no data file is written. */
#include "base/abi.h"
#include "detach/reference.h"
#include "detach/weights.h"
#include "model/containers.h"
#include "plan/create.h"

typedef struct detaching {
    bool *leaves;  /* by tensor */
    bool *located; /* by tensor, for a loader: it had a data_location field; or NULL */
    ons_text key;
    ons_detached_text location;
} detaching;

static int32_t place_weight(void *user, const onnxsize_tensor *tensor, int32_t *placement)
{
    const detaching *d = user;
    *placement = d->leaves[tensor->index] ? ONNXSIZE_PLACEMENT_EXTERNAL : ONNXSIZE_PLACEMENT_INLINE;
    return 0;
}

static int32_t refer_to_weight(void *user, const onnxsize_tensor *tensor, const char **location,
                               uint64_t *offset)
{
    detaching *d = user;
    ons_detached_write(&d->location, tensor->index, d->key);
    *location = d->location.text;
    *offset = 0;
    return 0;
}

/* A reference replaces the data_location field, so a loader must be told whether there was one. */
static onnxsize_status find_located(const onnxsize_model *model, detaching *d,
                                    onnxsize_error *error)
{
    const ons_index *index = &model->index;
    d->located = ons_allocate_zeroed(&model->heap, model->tensors.count, sizeof *d->located);
    if (!d->located)
        return ONS_NO_MEMORY(error);
    ons_cursor cursor = ons_index_cursor(index);
    onnxsize_status status = ONNXSIZE_OK;
    for (size_t i = 0; i < index->tensors.count && status == ONNXSIZE_OK; i++) {
        const ons_tensor *tensor = &model->tensors.items[i];
        d->located[i] = tensor->storage == ONNXSIZE_STORAGE_EXTERNAL;
        if (!d->leaves[i] || d->located[i] || tensor->storage == ONNXSIZE_STORAGE_BOUND)
            continue;
        ons_field field;
        status = ons_last_field(ons_frame_iterator(index, tensor->frame, &cursor, error),
                                ONS_TENSOR_LOCATION, &field);
        d->located[i] = field.number && ons_tensor_field_role(&field) == ONS_FIELD_DATA;
    }
    ons_cursor_free(&cursor);
    return status;
}

/* What is read into a message, now or by an attach, can no longer be traced to its file. */
static onnxsize_status check_references(const onnxsize_model *model, onnxsize_error *error)
{
    ons_containers containers = {.heap = &model->heap};
    onnxsize_status status = ONNXSIZE_OK;
    for (size_t i = 0; i < model->tensors.count && status == ONNXSIZE_OK; i++)
        status = ons_containers_check(&containers, model, &model->tensors.items[i], error);
    ons_containers_free(&containers);
    return status;
}

static onnxsize_status push_message(const onnxsize_model *model, detaching *d,
                                    onnxsize_sink_fn sink, void *user, onnxsize_error *error)
{
    onnxsize_plan_options options;
    ONS_TRY(ons_plan_options_in(&options, NULL, NULL, "onnxsize_model_detach", error));
    options.flags = ONNXSIZE_PLAN_NO_SHARING;
    options.external = ONNXSIZE_EXTERNAL_NEVER;
    /* Callbacks make the planner walk over the nodes, so set them only if some tensor leaves or the
     * model is over the limit. */
    if (memchr(d->leaves, true, model->tensors.count) || model->index.source.size > options.limit) {
        options.external = ONNXSIZE_EXTERNAL_AUTO;
        options.place = place_weight;
        options.refer = refer_to_weight;
        options.user = d;
    }
    onnxsize_plan *plan = NULL;
    ONS_TRY(
        ons_plan_make(model, &options, &(ons_destination){.located = d->located}, &plan, error));

    /* Written as a range, it needs only the payloads that lie in it, and no side file. */
    onnxsize_file message = {.struct_size = sizeof message};
    onnxsize_status status = onnxsize_plan_output(plan, 0, &message, error);
    if (status == ONNXSIZE_OK)
        status = onnxsize_plan_write_range(plan, 0, 0, message.bytes, sink, user, NULL, error);
    onnxsize_plan_free(plan);
    return status;
}

onnxsize_status onnxsize_model_detach(const onnxsize_model *model, const char *key, uint32_t flags,
                                      onnxsize_sink_fn sink, void *user, onnxsize_error *error)
{
    if (!model || !sink)
        return ONS_NULL_ARGUMENT(error);
    detaching d = {0};
    ONS_TRY(ons_key_in(&d.key, key, error));
    ONS_TRY(ons_check_option(flags <= ONNXSIZE_DETACH_TO_LOAD, "flags", error));
    ONS_TRY(check_references(model, error));
    onnxsize_status status = ons_choose_weights(model, flags, &d.leaves, error);
    if (status == ONNXSIZE_OK && flags & ONNXSIZE_DETACH_TO_LOAD)
        status = find_located(model, &d, error);
    if (status == ONNXSIZE_OK)
        status = push_message(model, &d, sink, user, error);
    ons_free(&model->heap, d.leaves);
    ons_free(&model->heap, d.located);
    return status;
}
