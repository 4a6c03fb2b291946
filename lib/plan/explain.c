/* What the planner has to say: why a model cannot fit, and warnings about one that does. */
#include "plan/planner.h"

#include "model/measure.h"
#include "model/verify.h"
#include "rules/classify.h"
#include "schema/fields.h"

/* Parts are named until they are too many, or each under a hundredth of the model. */
enum { MOST_NAMED = 4, LEAST_SHARE = 100 };

/* What a tensor that stays inline takes in the model. */
static uint64_t inline_bytes(const ons_planner *p, size_t index)
{
    const ons_tensor *tensor = &p->plan->tensors[index];
    const uint64_t size = p->sizes[tensor->frame];
    if (p->plan->slots[index].placement != ONNXSIZE_PLACEMENT_INLINE)
        return 0;
    return (size == ONS_UNTOUCHED ? p->model->index.frames.items[tensor->frame].size : size) -
           tensor->kept;
}

/* The largest inline tensor that sorts after tensor `last`, of `*bytes`. Sets `*bytes`, to 0 if
 * there is none. */
static size_t next_largest(const ons_planner *p, size_t last, uint64_t *bytes)
{
    const uint64_t below = *bytes;
    size_t found = 0;
    *bytes = 0;
    for (size_t i = 0; i < p->plan->count; i++) {
        const uint64_t size = inline_bytes(p, i);
        if (size > *bytes && (size < below || (size == below && i > last))) {
            *bytes = size;
            found = i;
        }
    }
    return found;
}

static void name_bulk(onnxsize_error *error, const onnxsize_bulk *bulk)
{
    if (*bulk->op_type || *bulk->node)
        ons_error_append(error, "%s of %s node %s", ONS_QUOTE_C(bulk->name),
                         ONS_QUOTE_C(bulk->op_type), ONS_QUOTE_C(bulk->node));
    else
        ons_error_append(error, "%s in %s", ONS_QUOTE_C(bulk->name), ONS_QUOTE_C(bulk->path));
    ons_error_append(error, " (%s bytes: it is not a tensor)", ONS_COUNT(bulk->bytes));
}

onnxsize_status ons_too_large(ons_planner *p, uint64_t smallest, const char *advice)
{
    const onnxsize_model *model = p->model;
    onnxsize_error *error = p->error;
    ons_error_set(error, ONNXSIZE_ERROR_TOO_LARGE,
                  "the model is too large: %sthe smallest it can be is %s bytes, %s over the limit "
                  "of %s%s",
                  p->single_file ? "as one file " : "", ONS_COUNT(smallest),
                  ONS_COUNT(smallest - p->options.limit), ONS_COUNT(p->options.limit), advice);
    uint64_t bytes = UINT64_MAX;
    size_t tensor = next_largest(p, 0, &bytes);
    size_t named = 0;
    for (size_t bulk = 0; named < MOST_NAMED; named++) {
        const uint64_t bulk_bytes =
            bulk < model->index.bulk_count ? model->index.bulk[bulk].bytes : 0;
        if (ons_max(bytes, bulk_bytes) <= smallest / LEAST_SHARE)
            break;
        ons_error_append(error, "%s", named ? ", " : ". The largest parts that stay inside: ");
        if (bulk_bytes >= bytes) {
            name_bulk(error, &model->index.bulk[bulk++].described);
            continue;
        }
        const uint8_t reason = p->plan->slots[tensor].reason;
        const bool free_to_move = reason == ONNXSIZE_REASON_SINGLE_FILE;
        ons_error_append(error, "tensor %s (%s bytes%s%s)",
                         ONS_QUOTE(ons_tensor_name(&p->plan->tensors[tensor])), ONS_COUNT(bytes),
                         free_to_move ? "" : ": ", free_to_move ? "" : ons_class_text(reason));
        tensor = next_largest(p, tensor, &bytes);
    }
    if (!named)
        ons_error_append(error, ". No one part is large: it is made of nodes, names and %s tensors",
                         ONS_COUNT(p->plan->count));
    return ONNXSIZE_ERROR_TOO_LARGE;
}

enum { OVERSIZED, KEYS_DROPPED, LEFT_UNLOADED, KEPT_OPERAND, NO_DATA, TENSOR_WARNINGS };

static const char *const warning_texts[TENSOR_WARNINGS] = {
    [OVERSIZED] = "larger than shard_size, and a tensor is never split, so it has a file to itself",
    [KEYS_DROPPED] = "keys that describe its old file (a checksum, prepacked weights) are dropped",
    [LEFT_UNLOADED] = "moved as a last resort; onnx.load will leave it unloaded",
    [KEPT_OPERAND] = "readers need it inline, but keep_refs leaves it external",
    [NO_DATA] = "no data yet, so its size is taken from its shape",
};

static bool deserves(const ons_planner *p, size_t index, int warning)
{
    const ons_tensor *tensor = &p->plan->tensors[index];
    const ons_slot *slot = &p->plan->slots[index];
    const bool kept = slot->reason == ONNXSIZE_REASON_KEPT_REFERENCE;
    switch (warning) {
    case OVERSIZED:
        return p->options.shard_size && tensor->bytes > p->options.shard_size && !kept &&
               slot->placement == ONNXSIZE_PLACEMENT_EXTERNAL;
    case KEYS_DROPPED:
        return tensor->flags & ONS_STALE_KEYS && p->sizes[tensor->frame] != ONS_UNTOUCHED;
    case LEFT_UNLOADED:
        return slot->reason == ONNXSIZE_REASON_LAST_RESORT;
    case KEPT_OPERAND:
        return kept && ons_class_breaks_loading(p->classes[index]);
    default:
        return tensor->storage == ONNXSIZE_STORAGE_MISSING;
    }
}

onnxsize_status ons_plan_warnings(ons_planner *p)
{
    const onnxsize_plan_options *options = &p->options;
    const uint64_t bytes = p->plan->outputs.items[0].bytes;
    if (!options->report)
        return ONNXSIZE_OK;
    if (p->model->index.depth > ONS_PROTOBUF_DEPTH)
        ONS_TRY(ons_warn(options->report, options->user, p->error, ONS_TOO_DEEP,
                         ONS_COUNT(p->model->index.depth)));
    if (bytes > ONNXSIZE_LIMIT)
        ONS_TRY(ons_warn(options->report, options->user, p->error,
                         "the model has %s bytes, more than protobuf's C++ parser reads",
                         ONS_COUNT(bytes)));
    /* One warning of each kind, however many tensors it is about. */
    uint64_t counts[TENSOR_WARNINGS] = {0};
    size_t firsts[TENSOR_WARNINGS] = {0};
    for (size_t i = 0; i < p->plan->count; i++)
        for (int warning = 0; warning < TENSOR_WARNINGS; warning++)
            if (deserves(p, i, warning) && !counts[warning]++)
                firsts[warning] = i;
    for (int warning = 0; warning < TENSOR_WARNINGS; warning++) {
        const uint64_t count = counts[warning];
        if (count)
            ONS_TRY(ons_warn(options->report, options->user, p->error, "tensor %s%s%s%s: %s",
                             ONS_QUOTE(ons_tensor_name(&p->plan->tensors[firsts[warning]])),
                             count > 1 ? " (and " : "", count > 1 ? ONS_COUNT(count - 1) : "",
                             count > 1 ? " more)" : "", warning_texts[warning]));
    }
    return ONNXSIZE_OK;
}
