/* Tries one file, then the threshold, then ever more tensors. Each attempt is a full layout, so its
 * size is exact. */
#include "plan/fit.h"

#include "plan/too_large.h"

#define NO_TENSORS ((ons_cutoff){UINT64_MAX, 0})
#define ALL_TENSORS ((ons_cutoff){0, 0})

static bool fits(const ons_layout *layout)
{
    return ons_layout_model_bytes(layout) <= layout->request->options.limit;
}

/* Whether any tensor from `first` up to `end` has this size. */
static bool has_size(const ons_request *r, uint64_t first, uint64_t end, uint64_t bytes)
{
    while (first < end && r->tensors[first].bytes != bytes)
        first++;
    return first < end;
}

/* On entry `cutoff`, which is one tier of `choice`, selects all of its tensors, and the model fits.
 * Narrows it to the fewest and largest tensors with which the model still fits. Those of `always`
 * bytes or more stay selected. It bisects, with a whole layout at each step, and needs no sort. */
static onnxsize_status narrow(ons_layout *layout, ons_choice *choice, ons_cutoff *cutoff,
                              uint64_t always)
{
    const ons_request *r = layout->request;
    uint64_t largest = 0;
    for (size_t i = 0; i < r->count; i++)
        largest = ons_max(largest, r->tensors[i].bytes);
    /* Find the greatest size such that moving only larger tensors is enough. */
    uint64_t enough = 0;
    for (uint64_t too_few = ons_min(largest + 1, always); too_few > enough + 1;) {
        cutoff->bytes = enough + (too_few - enough) / 2;
        ONS_TRY(ons_lay_out(layout, choice));
        if (fits(layout))
            enough = cutoff->bytes;
        else
            too_few = cutoff->bytes;
    }
    cutoff->bytes = enough;
    if (cutoff->bytes + 1 >= always || cutoff->bytes == largest)
        return ONNXSIZE_OK;
    /* The next size up is the boundary: it is enough to move all tensors of that size as well as
     * the larger ones, and not enough to move none of them. Find how many it takes. */
    cutoff->bytes++;
    enough = r->count;
    for (uint64_t too_few = 0; enough > too_few + 1;) {
        const uint64_t ties = cutoff->ties = too_few + (enough - too_few) / 2;
        /* No layout is needed if this moves just the tensors that `too_few` or `enough` does. */
        bool fitting = has_size(r, too_few, ties, cutoff->bytes);
        if (fitting && has_size(r, ties, enough, cutoff->bytes)) {
            ONS_TRY(ons_lay_out(layout, choice));
            fitting = fits(layout);
        }
        if (fitting)
            enough = ties;
        else
            too_few = ties;
    }
    cutoff->ties = enough;
    return ONNXSIZE_OK;
}

/* Moves whole tiers until the model fits, and then brings back inline what need not move. */
static onnxsize_status escalate(ons_layout *layout, uint64_t smallest)
{
    const onnxsize_plan_options *options = &layout->request->options;
    const bool last_resort = options->flags & ONNXSIZE_PLAN_LAST_RESORT;
    const ons_choice safe = {.tiers = {ALL_TENSORS, NO_TENSORS, NO_TENSORS}, .thrifty = true};
    ons_choice choice = safe;
    size_t tiers = 0;
    ONS_TRY(ons_candidates_prepare(&layout->candidates, layout->request, 0));
    do {
        choice.tiers[tiers] = ALL_TENSORS;
        ONS_TRY(ons_lay_out(layout, &choice));
        if (!tiers++ || last_resort)
            smallest = ons_min(smallest, ons_layout_model_bytes(layout));
    } while (!fits(layout) && tiers < ONS_TIERS);

    if (tiers > 1 && !last_resort) {
        const ons_advice advice = fits(layout) ? ONS_USE_LAST_RESORT : ONS_LAST_RESORT_FAILS;
        ONS_TRY(ons_lay_out(layout, &safe));
        return ons_too_large(layout, smallest, advice);
    }
    if (!fits(layout))
        return ons_too_large(layout, smallest, ONS_NO_ADVICE);
    while (tiers--)
        ONS_TRY(
            narrow(layout, &choice, &choice.tiers[tiers], tiers ? UINT64_MAX : options->threshold));
    return ons_lay_out(layout, &choice);
}

static bool asks_for_data_files(const ons_request *r)
{
    const onnxsize_plan_options *options = &r->options;
    return options->location || options->shard_size || options->locate || ons_request_refers(r) ||
           options->flags & ONNXSIZE_PLAN_FILE_PER_TENSOR;
}

static bool has_data_files(const ons_request *r)
{
    for (size_t i = 0; r->model->index.files.count && i < r->count; i++)
        if (r->tensors[i].storage == ONNXSIZE_STORAGE_EXTERNAL)
            return true;
    return false;
}

/* The one place that decides whether there are data files: ALWAYS, NEVER, or AUTO for "if the model
 * does not fit". */
static int32_t need_for_data_files(const ons_request *r)
{
    const int32_t external = r->options.external;
    if (external == ONNXSIZE_EXTERNAL_ALWAYS || external == ONNXSIZE_EXTERNAL_NEVER)
        return external;
    if (asks_for_data_files(r))
        return ONNXSIZE_EXTERNAL_ALWAYS;
    /* A message with addresses is handed to a back end, and nobody would write its data files. */
    if (external == ONNXSIZE_EXTERNAL_IF_ASKED || r->options.flags & ONNXSIZE_PLAN_ADDRESSES)
        return ONNXSIZE_EXTERNAL_NEVER;
    return has_data_files(r) ? ONNXSIZE_EXTERNAL_ALWAYS : ONNXSIZE_EXTERNAL_AUTO;
}

static ons_advice one_file_advice(const onnxsize_plan_options *options)
{
    if (options->external == ONNXSIZE_EXTERNAL_NEVER)
        return ONS_ALLOW_DATA_FILES;
    return options->external == ONNXSIZE_EXTERNAL_IF_ASKED ? ONS_SAVE_TO_A_PATH
                                                           : ONS_GIVE_ADDRESSES;
}

static onnxsize_status fit_model(ons_layout *layout)
{
    const ons_request *r = layout->request;
    const onnxsize_plan_options *options = &r->options;
    const int32_t need = need_for_data_files(r);
    ons_choice choice = {.tiers = {NO_TENSORS, NO_TENSORS, NO_TENSORS}, .single_file = true};
    uint64_t smallest = UINT64_MAX;
    if (need != ONNXSIZE_EXTERNAL_ALWAYS) {
        /* Finding the tensors' rules takes a walk over the nodes, which a plain single file does
         * not need. */
        if (options->place || options->flags & (ONNXSIZE_PLAN_KEEP_REFS | ONNXSIZE_PLAN_ADDRESSES))
            ONS_TRY(ons_candidates_prepare(&layout->candidates, r, UINT64_MAX));
        ONS_TRY(ons_lay_out(layout, &choice));
        if (fits(layout))
            return ONNXSIZE_OK;
        smallest = ons_layout_model_bytes(layout);
        if (need == ONNXSIZE_EXTERNAL_NEVER)
            return ons_too_large(layout, smallest, one_file_advice(options));
    }
    choice.tiers[0] = (ons_cutoff){options->threshold, UINT64_MAX};
    choice.single_file = false;
    ONS_TRY(ons_candidates_prepare(&layout->candidates, r, options->threshold));
    ONS_TRY(ons_lay_out(layout, &choice));
    if (fits(layout))
        return ONNXSIZE_OK;
    return escalate(layout, ons_min(smallest, ons_layout_model_bytes(layout)));
}

onnxsize_status ons_fit(ons_layout *layout)
{
    ONS_TRY(fit_model(layout));
    if (layout->request->options.target == ONNXSIZE_TARGET_WEB)
        return ons_check_web_files(layout);
    return ONNXSIZE_OK;
}
