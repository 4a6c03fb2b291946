/* Naming the largest parts that stay inside a model. */
#include "plan/too_large.h"

#include "index/bulk.h"
#include "model/measure.h"
#include "rules/classify.h"
#include "rules/web.h"

/* The message names at most MOST_NAMED parts, and none that is under a hundredth of the model. */
enum { MOST_NAMED = 4, LEAST_SHARE = 100 };

/* What a tensor that stays inline takes in the model. */
static uint64_t inline_bytes(const ons_layout *layout, size_t index)
{
    const ons_tensor *tensor = &layout->request->tensors[index];
    const uint64_t size = layout->sizes[tensor->frame];
    if (layout->slots[index].placement != ONNXSIZE_PLACEMENT_INLINE)
        return 0;
    return (size == ONS_UNTOUCHED ? layout->request->model->index.frames.items[tensor->frame].size
                                  : size) -
           tensor->kept;
}

/* Goes through the inline tensors from the largest down. Given tensor `last` and its size in
 * `*bytes`, returns the next one and sets `*bytes` to its size, or to 0 if there is none. */
static size_t next_largest(const ons_layout *layout, size_t last, uint64_t *bytes)
{
    const uint64_t below = *bytes;
    size_t found = 0;
    *bytes = 0;
    for (size_t i = 0; i < layout->request->count; i++) {
        const uint64_t size = inline_bytes(layout, i);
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
        ons_error_append(error, "%s of %s node %s", ONS_PATH(bulk->name), ONS_PATH(bulk->op_type),
                         ONS_PATH(bulk->node));
    else
        ons_error_append(error, "%s in %s", ONS_PATH(bulk->name), ONS_PATH(bulk->path));
    ons_error_append(error, " (%s bytes: it is not a tensor)", ONS_COUNT(bulk->bytes));
}

static void advise(const ons_layout *layout, ons_advice advice)
{
    /* The caller's name for the option `term` goes between the two texts. */
    static const struct {
        const char *before, *term, *after;
    } texts[] = {
        [ONS_NO_ADVICE] = {"", "", ""},
        [ONS_USE_LAST_RESORT] = {"; with ", "ONNXSIZE_PLAN_LAST_RESORT",
                                 " it fits, and ONNX Runtime loads it"},
        [ONS_LAST_RESORT_FAILS] = {"; ", "ONNXSIZE_PLAN_LAST_RESORT", " would not be enough"},
        [ONS_ALLOW_DATA_FILES] = {"; ", "external", " is never, so allow data files"},
        [ONS_SAVE_TO_A_PATH] = {"; one stream takes a single file, so save to a path", "", ""},
        [ONS_GIVE_ADDRESSES] = {
            "; a tensor has an address only if it reaches the threshold and lies raw and aligned "
            "in memory, so bind such memory, or ask for data files with ",
            "external", ""}};
    const ons_request *r = layout->request;
    ons_error_append(r->error, "%s%s%s", texts[advice].before,
                     ons_model_spell(r->model, texts[advice].term), texts[advice].after);
    if (layout->choice.single_file && r->options.align > 1)
        ons_error_append(r->error, "; that size includes the padding for %s",
                         ons_model_spell(r->model, "align"));
}

onnxsize_status ons_too_large(const ons_layout *layout, uint64_t smallest, ons_advice advice)
{
    const onnxsize_model *model = layout->request->model;
    onnxsize_error *error = layout->request->error;
    ons_error_set(
        error, ONNXSIZE_ERROR_TOO_LARGE,
        "the model is too large: %sthe smallest it can be is %s bytes, %s over the limit of %s",
        layout->choice.single_file ? "as one file " : "", ONS_COUNT(smallest),
        ONS_COUNT(smallest - layout->request->options.limit),
        ONS_COUNT(layout->request->options.limit));
    advise(layout, advice);
    uint64_t bytes = UINT64_MAX;
    size_t tensor = next_largest(layout, 0, &bytes);
    size_t named = 0;
    for (size_t bulk = 0; named < MOST_NAMED; named++) {
        const uint64_t bulk_bytes =
            bulk < model->index.bulk_count ? model->index.bulk[bulk].bytes : 0;
        if (ons_max(bytes, bulk_bytes) <= smallest / LEAST_SHARE)
            break;
        ons_error_append(error, "%s", named ? ", " : ". The largest parts that stay inside: ");
        if (bulk_bytes >= bytes) {
            const onnxsize_bulk described = ons_index_bulk(&model->index, bulk++);
            name_bulk(error, &described);
            continue;
        }
        const uint8_t reason = layout->slots[tensor].reason;
        const bool free_to_move = reason == ONNXSIZE_REASON_SINGLE_FILE;
        ons_error_append(error, "tensor %s (%s bytes%s%s)",
                         ONS_NAME(ons_tensor_name(&layout->request->tensors[tensor])),
                         ONS_COUNT(bytes), free_to_move ? "" : ": ",
                         free_to_move ? "" : ons_class_text(reason));
        tensor = next_largest(layout, tensor, &bytes);
    }
    if (!named)
        ons_error_append(error, ". No one part is large: it is made of nodes, names and %s tensors",
                         ONS_COUNT(layout->request->count));
    return ONNXSIZE_ERROR_TOO_LARGE;
}

onnxsize_status ons_check_web_files(const ons_layout *layout)
{
    const ons_request *r = layout->request;
    for (size_t i = 0; i < r->count; i++)
        if (r->tensors[i].bytes > ONS_WEB_BYTES)
            return ONS_FAIL(
                r->error, ONNXSIZE_ERROR_TOO_LARGE,
                "tensor %s has %s bytes and a browser's buffer holds %s; split or quantize it",
                ONS_NAME(ons_tensor_name(&r->tensors[i])), ONS_COUNT(r->tensors[i].bytes),
                ONS_COUNT(ONS_WEB_BYTES));
    if (layout->namer.outputs.count - 1 > ONS_WEB_FILES)
        return ONS_FAIL(
            r->error, ONNXSIZE_ERROR_TOO_LARGE,
            "the model needs %s data files and transformers.js loads 100; set a larger %s",
            ONS_COUNT(layout->namer.outputs.count - 1), ons_model_spell(r->model, "shard_size"));
    return ONNXSIZE_OK;
}
