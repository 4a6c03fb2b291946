/* The steps of planning, in order: check, fit, splice, warn. */
#include "plan/create.h"

#include "base/abi.h"
#include "model/binding.h"
#include "model/origin.h"
#include "model/verify.h"
#include "plan/fit.h"
#include "plan/publish.h"
#include "plan/splice.h"
#include "plan/warnings.h"
#include "rules/web.h"

#define LARGEST_ALIGNMENT (1024 * ONS_MIB)

enum { DEFAULT_THRESHOLD = 1024 };

void onnxsize_plan_options_init(onnxsize_plan_options *options, size_t size)
{
    const onnxsize_plan_options defaults = {.threshold = DEFAULT_THRESHOLD,
                                            .limit = ONNXSIZE_LIMIT};
    ons_struct_init(options, size, &defaults, sizeof defaults);
}

/* The term for an option that names a data file or refers to one, or NULL if none is set. */
static const char *naming_option(const onnxsize_plan_options *options)
{
    const uint32_t flags = options->flags;
    const struct {
        bool set;
        const char *term;
    } rows[] = {{options->location != NULL, "location"},
                {options->locate != NULL, "locate"},
                {options->refer != NULL, "refer"},
                {options->share && *options->share, "share"},
                {(flags & ONNXSIZE_PLAN_NO_COPY) != 0, "ONNXSIZE_PLAN_NO_COPY"},
                {(flags & ONNXSIZE_PLAN_KEEP_REFS) != 0, "ONNXSIZE_PLAN_KEEP_REFS"},
                {(flags & ONNXSIZE_PLAN_FILE_PER_TENSOR) != 0, "ONNXSIZE_PLAN_FILE_PER_TENSOR"}};
    for (size_t i = 0; i < ONS_LENGTH(rows); i++)
        if (rows[i].set)
            return rows[i].term;
    return NULL;
}

onnxsize_status ons_plan_options_agree(const onnxsize_plan_options *options,
                                       const onnxsize_spelling *spellings, onnxsize_error *error)
{
    if (options->align > LARGEST_ALIGNMENT)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "%s is %s, and may be at most 1 GiB",
                        ons_spell(spellings, "align"), ONS_COUNT(options->align));
    if (options->target == ONNXSIZE_TARGET_WEB && naming_option(options))
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "the web target writes and names every data file; leave out %s",
                        ons_spell(spellings, naming_option(options)));
    return ONNXSIZE_OK;
}

onnxsize_status ons_plan_options_in(onnxsize_plan_options *ours,
                                    const onnxsize_plan_options *theirs, const char *name,
                                    const char *call, onnxsize_error *error)
{
    onnxsize_plan_options_init(ours, sizeof *ours);
    ONS_TRY(ONS_STRUCT_IN(onnxsize_plan_options, ours, theirs, call, error));
    ours->name = name ? name : ours->name ? ours->name : "model.onnx";
    const char *wrong = ours->flags >= 2 * ONNXSIZE_PLAN_NO_COPY                ? "flags"
                        : (uint32_t)ours->external > ONNXSIZE_EXTERNAL_IF_ASKED ? "external"
                        : ours->reserved                                        ? "reserved"
                        : (uint64_t)ours->target > ONNXSIZE_TARGET_BUFFERS      ? "target"
                                                                                : NULL;
    ONS_TRY(ons_check_option(!wrong, wrong, error));
    if (!*ours->name || strpbrk(ours->name, "/\\") || !strcmp(ours->name, ".") ||
        !strcmp(ours->name, ".."))
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "the model cannot be named %s; give a file's name, with no slash in it",
                        ONS_PATH(ours->name));
    ours->limit = ons_target_limit((int32_t)ours->target, ours->limit);
    return ONNXSIZE_OK;
}

/* Fails unless every tensor is sound, and notes where long runs of typed values lie. */
static onnxsize_status survey_tensors(const ons_request *r, ons_cursor *cursor, onnxsize_plan *plan)
{
    ons_meter meter = {.progress = r->options.progress, .user = r->options.user};
    for (size_t i = 0; i < r->count; meter.done += r->tensors[i++].bytes) {
        const ons_typed_position *positions = NULL;
        ONS_TRY(ons_tensor_survey(r->model, &r->tensors[i], cursor, &meter, &plan->arena,
                                  &positions, r->error));
        if (!positions)
            continue;
        if (!plan->positions)
            plan->positions = ons_allocate_zeroed(r->heap, r->count, sizeof(void *));
        if (!plan->positions)
            return ONS_NO_MEMORY(r->error);
        plan->positions[i] = positions;
    }
    return ONNXSIZE_OK;
}

/* Notes what a save needs to know. */
static void summarize(onnxsize_plan *plan)
{
    const onnxsize_model *model = plan->model;
    const onnxsize_source *source = &model->index.source;
    plan->thread_safe =
        (source->data || source->flags & ONNXSIZE_SOURCE_THREAD_SAFE) &&
        (!model->heap.reallocate || model->index.options.flags & ONNXSIZE_OPEN_THREAD_SAFE);
    plan->lacks_data = plan->has_addresses = plan->keeps_refs = false;
    for (size_t i = 0; i < plan->count; i++) {
        const ons_tensor *tensor = &plan->tensors[i];
        const ons_slot *slot = &plan->slots[i];
        plan->lacks_data |= tensor->storage == ONNXSIZE_STORAGE_MISSING && slot->file == ONS_NONE;
        plan->has_addresses |= slot->placement == ONNXSIZE_PLACEMENT_MEMORY;
        plan->keeps_refs |= slot->reason == ONNXSIZE_REASON_KEPT_REFERENCE;
        if (tensor->storage == ONNXSIZE_STORAGE_EXTERNAL || ons_binding_of(tensor)) {
            ons_origin origin;
            ons_origin_of(model, tensor, &origin);
            plan->thread_safe &= ons_origin_allows_threads(&origin);
        }
    }
}

/* Makes the plan. While its data files' default names are taken, it plans again with the next
 * ones. */
static onnxsize_status fit_free_names(ons_layout *layout, onnxsize_plan *plan)
{
    for (;;) {
        ONS_TRY(ons_fit(layout));
        ONS_TRY(ons_layout_publish(layout, plan));
        ONS_TRY(ons_splice(layout, plan));
        summarize(plan);
        bool settled = false;
        ONS_TRY(ons_namer_settle(&layout->namer, plan, &settled));
        if (settled)
            return ONNXSIZE_OK;
    }
}

static onnxsize_status make_plan(ons_layout *layout, onnxsize_plan *plan)
{
    const ons_request *r = layout->request;
    ons_cursor cursor = ons_index_cursor(&r->model->index);
    const onnxsize_status status = survey_tensors(r, &cursor, plan);
    ons_cursor_free(&cursor);
    ONS_TRY(status);
    plan->count = r->count;
    plan->tensors = r->tensors;
    if (r->tensors != r->model->index.tensors.items) {
        plan->edited = ons_allocate(r->heap, r->count, sizeof *plan->edited);
        if (!plan->edited)
            return ONS_NO_MEMORY(r->error);
        plan->tensors = memcpy(plan->edited, r->tensors, r->count * sizeof *plan->edited);
        ons_bindings_hold(plan->edited, plan->count);
    }
    plan->slots = ons_allocate(r->heap, r->count, sizeof *plan->slots);
    ONS_TRY(plan->slots ? ons_layout_begin(layout, plan->slots) : ONS_NO_MEMORY(r->error));

    ONS_TRY(fit_free_names(layout, plan));
    if (r->options.report)
        ONS_TRY(ons_plan_warnings(layout, plan, r->options.threshold != DEFAULT_THRESHOLD));
    for (size_t i = 0; r->options.log && i < plan->count; i++) {
        const onnxsize_tensor tensor = ons_tensor_describe(r->model, &plan->tensors[i], i);
        const onnxsize_placement placement = ons_plan_placement(plan, i);
        ONS_TRY(
            ons_callback(r->options.log(r->options.user, &tensor, &placement), "log", r->error));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_plan_make(const onnxsize_model *model, const onnxsize_plan_options *options,
                              const ons_destination *destination, onnxsize_plan **plan,
                              onnxsize_error *error)
{
    ONS_TRY(ons_plan_options_agree(options, model->index.options.spellings, error));
    if (ons_options_need_folder(options) && !destination->refer)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "%s refers to files in the new model's folder, so plan or save for a path",
                        ons_model_spell(model, options->flags & ONNXSIZE_PLAN_NO_COPY
                                                   ? "ONNXSIZE_PLAN_NO_COPY"
                                                   : "share"));
    const ons_request request = {.model = model,
                                 .heap = &model->heap,
                                 .tensors = model->tensors.items,
                                 .count = model->tensors.count,
                                 .options = *options,
                                 .destination = *destination,
                                 .error = error};
    onnxsize_plan *made = ons_allocate_zeroed(request.heap, 1, sizeof *made);
    if (!made)
        return ONS_NO_MEMORY(error);
    made->model = model;
    ons_layout layout;
    ons_layout_init(&layout, &request);
    const onnxsize_status status = make_plan(&layout, made);
    ons_layout_free(&layout);
    if (status == ONNXSIZE_OK)
        *plan = made;
    else
        onnxsize_plan_free(made);
    return status;
}

onnxsize_status onnxsize_plan_create(const onnxsize_model *model,
                                     const onnxsize_plan_options *options, onnxsize_plan **plan,
                                     onnxsize_error *error)
{
    if (plan)
        *plan = NULL;
    if (!model || !plan)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_plan_options checked;
    ONS_TRY(ons_plan_options_in(&checked, options, NULL, __func__, error));
    return ons_plan_make(model, &checked, &(ons_destination){0}, plan, error);
}
