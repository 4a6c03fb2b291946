/* The placement policy: what may move, and how much must before the model fits. */
#include "plan/planner.h"

#include "base/abi.h"
#include "model/tensor_reader.h"
#include "rules/classify.h"

static const ons_cutoff no_tensors = {UINT64_MAX, 0};
static const ons_cutoff all_tensors = {0, 0};

static bool is_reference(const ons_tensor *tensor)
{
    return tensor->storage == ONNXSIZE_STORAGE_EXTERNAL ||
           tensor->storage == ONNXSIZE_STORAGE_MEMORY;
}

/* A back end reads elements straight from an address, so they must be aligned there. */
static bool is_addressable(const ons_planner *p, const ons_tensor *tensor)
{
    const uintptr_t address = (uintptr_t)ons_tensor_memory(p->model, tensor);
    const unsigned unit = ons_type_of(tensor->type).unit;
    return p->options.flags & ONNXSIZE_PLAN_ADDRESSES && tensor->bytes >= p->options.threshold &&
           address && (!unit || address % unit == 0);
}

static onnxsize_status check_kept_file(const ons_planner *p, const ons_file *file)
{
    if (p->options.external == ONNXSIZE_EXTERNAL_NEVER)
        return ONS_FAIL(p->error, ONNXSIZE_ERROR_ARGUMENT,
                        "keep_refs keeps data files, and external is never; choose one");
    if (!strcmp(file->location, p->options.name))
        return ONS_FAIL(
            p->error, ONNXSIZE_ERROR_REFUSED,
            "the model cannot be named %s, which holds tensors that keep_refs leaves there",
            ONS_QUOTE_C(file->location));
    return ons_file_allowed(p->model, file, p->error);
}

static onnxsize_status set_rule(ons_planner *p, size_t index, uint8_t class_)
{
    const ons_tensor *tensor = &p->plan->tensors[index];
    int32_t wish = -1;
    if (p->options.place && ons_class_can_move(class_)) {
        const onnxsize_tensor described = ons_tensor_describe(p->model, tensor, index);
        ONS_TRY(
            ons_callback(p->options.place(p->options.user, &described, &wish), "place", p->error));
        ONS_TRY(ons_check_option(wish >= -1 && wish <= ONNXSIZE_PLACEMENT_EXTERNAL,
                                 "the place callback's choice", p->error));
    }
    uint8_t rule = ONS_STAYS;
    uint8_t reason = class_;
    if (wish >= 0) {
        rule = wish == ONNXSIZE_PLACEMENT_EXTERNAL ? ONS_MOVES : ONS_STAYS;
        reason = ONNXSIZE_REASON_CALLER;
    } else if (p->options.flags & ONNXSIZE_PLAN_KEEP_REFS && is_reference(tensor)) {
        rule = ONS_KEEPS;
        reason = ONNXSIZE_REASON_KEPT_REFERENCE;
    } else if (class_ == ONS_SAFE) {
        rule = is_addressable(p, tensor) ? ONS_ADDRESSED : ONS_MAY_MOVE;
        reason = ONNXSIZE_REASON_THRESHOLD;
    } else if (class_ == ONNXSIZE_REASON_NOT_LOADED) {
        rule = ONS_LAST_RESORT;
    }
    if (rule == ONS_KEEPS && tensor->storage == ONNXSIZE_STORAGE_EXTERNAL)
        ONS_TRY(check_kept_file(p, &p->model->index.files.items[tensor->file]));
    p->rules[index] = rule;
    p->plan->slots[index].reason = reason;
    return ONNXSIZE_OK;
}

static onnxsize_status set_rules(ons_planner *p)
{
    ONS_TRY(ons_classify(p->model, (int32_t)p->options.target, &p->classes, p->error));
    for (size_t i = 0; i < p->plan->count; i++)
        ONS_TRY(set_rule(p, i, p->classes[i]));
    return ONNXSIZE_OK;
}

static uint64_t model_bytes(const ons_planner *p)
{
    return p->plan->outputs.items[0].bytes;
}

static bool fits(const ons_planner *p)
{
    return model_bytes(p) <= p->options.limit;
}

/* Moves `*knob`, a part of `choice`, from `good`, which fits, as near to `bad` as still fits. */
static onnxsize_status bisect(ons_planner *p, ons_choice *choice, uint64_t *knob, uint64_t good,
                              uint64_t bad)
{
    while (ons_max(good, bad) - ons_min(good, bad) > 1) {
        *knob = ons_min(good, bad) + (ons_max(good, bad) - ons_min(good, bad)) / 2;
        ONS_TRY(ons_lay_out(p, choice));
        *(fits(p) ? &good : &bad) = *knob;
    }
    *knob = good;
    return ONNXSIZE_OK;
}

/* `cutoff`, a part of `choice`, selects everything, and that fits. Narrows it to the fewest and
 * largest tensors that do, though never past those of `always` bytes or more. This takes a
 * logarithmic number of linear layouts, and so needs no sort. */
static onnxsize_status narrow(ons_planner *p, ons_choice *choice, ons_cutoff *cutoff,
                              uint64_t always)
{
    uint64_t largest = 0;
    for (size_t i = 0; i < p->plan->count; i++)
        largest = ons_max(largest, p->plan->tensors[i].bytes);
    /* Find the greatest size such that moving only larger tensors is enough. */
    ONS_TRY(bisect(p, choice, &cutoff->bytes, 0, ons_min(largest + 1, ons_max(always, 1))));
    if (cutoff->bytes + 1 >= always || cutoff->bytes == largest)
        return ONNXSIZE_OK;
    /* Of those one byte larger, all together are enough, and none is not. */
    cutoff->bytes++;
    return bisect(p, choice, &cutoff->ties, p->plan->count, 0);
}

static onnxsize_status escalate(ons_planner *p, uint64_t smallest)
{
    ons_choice choice = {all_tensors, no_tensors, true};
    ONS_TRY(ons_find_twins(p, 0));
    ONS_TRY(ons_lay_out(p, &choice));
    if (!fits(p)) {
        const bool allowed = p->options.flags & ONNXSIZE_PLAN_LAST_RESORT;
        smallest = ons_min(smallest, model_bytes(p));
        choice.last_resort = all_tensors;
        ONS_TRY(ons_lay_out(p, &choice));
        const bool would_do = fits(p);
        if (allowed && !would_do)
            return ons_too_large(p, ons_min(smallest, model_bytes(p)), "");
        if (!allowed) {
            choice.last_resort = no_tensors;
            ONS_TRY(ons_lay_out(p, &choice));
            return ons_too_large(p, smallest,
                                 would_do ? "; with last_resort it fits, and ONNX Runtime loads it"
                                          : "; last_resort would not be enough");
        }
        ONS_TRY(narrow(p, &choice, &choice.last_resort, UINT64_MAX));
    }
    ONS_TRY(narrow(p, &choice, &choice.safe, p->options.threshold));
    return ons_lay_out(p, &choice);
}

static bool wants_data_files(const ons_planner *p)
{
    const onnxsize_plan_options *options = &p->options;
    if (options->external != ONNXSIZE_EXTERNAL_AUTO)
        return options->external == ONNXSIZE_EXTERNAL_ALWAYS;
    for (size_t i = 0; p->model->index.files.count && i < p->plan->count; i++)
        if (p->plan->tensors[i].storage == ONNXSIZE_STORAGE_EXTERNAL)
            return true;
    return options->location || options->shard_size || options->locate ||
           options->flags & ONNXSIZE_PLAN_FILE_PER_TENSOR;
}

onnxsize_status ons_place(ons_planner *p)
{
    const onnxsize_plan_options *options = &p->options;
    uint64_t smallest = UINT64_MAX;
    /* Classes take a walk over the nodes, which a plain single file can do without. */
    if (options->place || options->flags & (ONNXSIZE_PLAN_KEEP_REFS | ONNXSIZE_PLAN_ADDRESSES))
        ONS_TRY(set_rules(p));
    if (!wants_data_files(p)) {
        p->single_file = true;
        if (options->place)
            ONS_TRY(ons_find_twins(p, UINT64_MAX));
        ONS_TRY(ons_lay_out(p, &(ons_choice){no_tensors, no_tensors, false}));
        if (fits(p))
            return ONNXSIZE_OK;
        smallest = model_bytes(p);
        if (options->external == ONNXSIZE_EXTERNAL_NEVER)
            return ons_too_large(p, smallest, "; external is never, so allow data files");
        p->single_file = false;
    }
    if (!p->classes)
        ONS_TRY(set_rules(p));
    ONS_TRY(ons_find_twins(p, options->threshold));
    ONS_TRY(ons_lay_out(p, &(ons_choice){{options->threshold, UINT64_MAX}, no_tensors, false}));
    return fits(p) ? ONNXSIZE_OK : escalate(p, ons_min(smallest, model_bytes(p)));
}
