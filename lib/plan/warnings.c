/* Warnings about the model, its tensors, the names of its files, and options that did nothing. Each
 * kind is given once, however many things it is about. */
#include "plan/warnings.h"

#include "model/measure.h"
#include "model/verify.h"
#include "rules/classify.h"
#include "schema/types.h"

#define WARN(r, ...) ons_warn((r)->options.report, (r)->options.user, (r)->error, __VA_ARGS__)

/* Entry `number` of texts that each end with a NUL. */
static const char *text_at(const char *texts, unsigned number)
{
    while (number--)
        texts += strlen(texts) + 1;
    return texts;
}

enum {
    OVERSIZED,
    KEYS_DROPPED,
    LEFT_UNLOADED,
    KEPT_OPERAND,
    NO_DATA,
    MOVED_ATTRIBUTE,
    ODD_OFFSET,
    NOT_ALIGNED,
    TENSOR_WARNINGS
};

static const char tensor_texts[] =
    "larger than shard_size (--shard-size), and a tensor is never split, so it has a file to "
    "itself\0"
    "keys that describe its old file (a checksum, prepacked weights) are dropped\0"
    "moved as a last resort; onnx.load will leave it unloaded\0"
    "readers need it inline, but keep_refs (--keep-refs) leaves it external\0"
    "no data yet, so its size is taken from its shape\0"
    "an operator's attribute, moved as a last resort; ONNX Runtime before 1.28 cannot load it\0"
    "its offset is not aligned to its elements, which can fail on a GPU; a save that copies it "
    "aligns it\0"
    "a safetensors file has no padding, so it is not at a multiple of align (--align)";

/* A bit for each warning that a tensor deserves. */
static unsigned tensor_warnings(const ons_layout *layout, const onnxsize_plan *plan, size_t index)
{
    const onnxsize_plan_options *options = &layout->request->options;
    const ons_tensor *tensor = &plan->tensors[index];
    const ons_slot *slot = &plan->slots[index];
    const bool kept = slot->reason == ONNXSIZE_REASON_KEPT_REFERENCE;
    unsigned found = 0;
    if (tensor->flags & ONS_STALE_KEYS && layout->sizes[tensor->frame] != ONS_UNTOUCHED)
        found |= 1U << KEYS_DROPPED;
    if (tensor->storage == ONNXSIZE_STORAGE_MISSING && slot->file == ONS_NONE)
        found |= 1U << NO_DATA;
    if (slot->placement == ONNXSIZE_PLACEMENT_INLINE)
        return found;
    const uint8_t class_ = layout->candidates.items[index].class_;
    const unsigned unit = ons_type_of(tensor->type)->unit;
    if (slot->reason == ONNXSIZE_REASON_LAST_RESORT)
        found |= 1U << (class_ == ONNXSIZE_REASON_ATTRIBUTE ? MOVED_ATTRIBUTE : LEFT_UNLOADED);
    if (kept && ons_class_breaks_loading(class_))
        found |= 1U << KEPT_OPERAND;
    if (!kept && slot->file != ONS_NONE && unit && slot->offset % unit)
        found |= 1U << ODD_OFFSET;
    if (slot->output != ONS_NONE && options->shard_size && tensor->bytes > options->shard_size)
        found |= 1U << OVERSIZED;
    if (slot->output != ONS_NONE && options->align && slot->offset % options->align)
        found |= 1U << NOT_ALIGNED;
    return found;
}

static onnxsize_status warn_of_tensors(const ons_layout *layout, const onnxsize_plan *plan)
{
    uint64_t counts[TENSOR_WARNINGS] = {0};
    size_t firsts[TENSOR_WARNINGS] = {0};
    for (size_t i = 0; i < plan->count; i++)
        for (unsigned found = tensor_warnings(layout, plan, i), n = 0; found; found >>= 1, n++)
            if (found & 1 && !counts[n]++)
                firsts[n] = i;
    for (unsigned n = 0; n < TENSOR_WARNINGS; n++) {
        if (!counts[n])
            continue;
        const ons_text name = ons_tensor_name(&plan->tensors[firsts[n]]);
        const char *text = text_at(tensor_texts, n);
        ONS_TRY(counts[n] > 1 ? WARN(layout->request, "tensor %s (and %s more): %s", ONS_NAME(name),
                                     ONS_COUNT(counts[n] - 1), text)
                              : WARN(layout->request, "tensor %s: %s", ONS_NAME(name), text));
    }
    return ONNXSIZE_OK;
}

/* Whether Windows takes this part of a path for a device, which it does whatever its ending. */
static bool is_device(const char *part)
{
    static const char devices[][4] = {"con", "prn", "aux", "nul", "com", "lpt"};
    enum { FIRST_NUMBERED = 4, LETTERS = 3 };
    for (size_t i = 0; i < ONS_LENGTH(devices); i++) {
        if (!ons_begins_alike(part, ons_text_of(devices[i])))
            continue;
        const char *rest = part + LETTERS;
        if (i >= FIRST_NUMBERED && (unsigned)(*rest++ - '1') >= 9)
            return false;
        rest += strspn(rest, " ");
        return !*rest || *rest == '.' || *rest == '/';
    }
    return false;
}

/* Why some reader cannot open a location, or NULL. */
static const char *name_fault(const char *name)
{
    if (strstr(name, ".."))
        return "has two dots in a row, which onnx 1.22 refuses";
    bool device = is_device(name);
    for (const char *slash = name; !device && (slash = strchr(slash, '/')) != NULL;)
        device = is_device(++slash);
    return device || strpbrk(name, "<>:\"|?") ? "is not one that Windows can open" : NULL;
}

static onnxsize_status warn_of_names(const ons_layout *layout, const onnxsize_plan *plan)
{
    const ons_request *r = layout->request;
    const size_t outputs = plan->outputs.count;
    const char *location = r->options.location;
    if (outputs > 1 && layout->namer.first_series)
        ONS_TRY(WARN(r, "the usual name of the data file is in use in that folder, so it is %s",
                     ONS_PATH(plan->outputs.items[1].name)));
    if (outputs > 1 && location && *location && strchr("/\\", location[strlen(location) - 1]))
        ONS_TRY(WARN(r, "the location %s names a file and not a folder, so the data is in %s",
                     ONS_PATH(location), ONS_PATH(plan->outputs.items[1].name)));
    for (size_t i = 1; i < outputs + plan->files.count; i++) {
        /* Of the files that it needs, only those that a destination found have names of ours. */
        const ons_needed_file *file = i < outputs ? NULL : &plan->files.items[i - outputs];
        const char *name = !file ? plan->outputs.items[i].name : file->stamp ? file->name : "";
        if (name_fault(name))
            return WARN(r, "the data file's name %s %s", ONS_PATH(name), name_fault(name));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status warn_of_options(const ons_layout *layout, const onnxsize_plan *plan,
                                       bool sets_threshold)
{
    static const char texts[] =
        "location (--location)\0shard_size (--shard-size)\0file_per_tensor (--file-per-tensor)\0"
        "align (--align)\0dedup (--dedup)\0threshold (--threshold)\0last_resort (--last-resort)\0"
        "no_copy (--no-copy)\0share (--share)\0keep_refs (--keep-refs)\0addresses";
    const ons_request *r = layout->request;
    const onnxsize_plan_options *options = &r->options;
    const uint32_t flags = options->flags;
    bool refers = false;
    for (size_t i = 0; i < plan->files.count; i++)
        refers |= plan->files.items[i].stamp != 0;
    const bool single = layout->choice.single_file;
    const char *no_data = plan->outputs.count == 1 ? "no data file is written" : NULL;
    const char *one_file = single ? "the model is one file" : NULL;
    const char *no_referral = refers   ? NULL
                              : single ? one_file
                                       : "no tensor's bytes lie in a file that the new model can "
                                         "refer to, under its folder and through no link";
    const bool alone = flags & ONNXSIZE_PLAN_FILE_PER_TENSOR;
    const char *const reasons[] = {
        options->location && !refers ? no_data : NULL,
        !options->shard_size || refers ? NULL
        : alone && !no_data            ? "each tensor has a file of its own"
                                       : no_data,
        alone && !refers ? no_data : NULL,
        options->align ? no_data : NULL,
        flags & ONNXSIZE_PLAN_DEDUP ? no_data : NULL,
        sets_threshold && !(flags & ONNXSIZE_PLAN_ADDRESSES) ? one_file : NULL,
        flags & ONNXSIZE_PLAN_LAST_RESORT && options->external == ONNXSIZE_EXTERNAL_NEVER ? one_file
                                                                                          : NULL,
        flags & ONNXSIZE_PLAN_NO_COPY ? no_referral : NULL,
        options->share && *options->share ? no_referral : NULL,
        flags & ONNXSIZE_PLAN_KEEP_REFS && !plan->keeps_refs ? "no tensor has a reference" : NULL,
        flags & ONNXSIZE_PLAN_ADDRESSES && !plan->has_addresses
            ? "no tensor that may move lies aligned in memory"
            : NULL};
    for (unsigned i = 0; i < ONS_LENGTH(reasons); i++)
        if (reasons[i])
            ONS_TRY(WARN(r, "%s has no effect: %s", text_at(texts, i), reasons[i]));
    return ONNXSIZE_OK;
}

onnxsize_status ons_plan_warnings(const ons_layout *layout, const onnxsize_plan *plan,
                                  bool sets_threshold)
{
    const ons_request *r = layout->request;
    const uint32_t depth = r->model->index.depth;
    const uint64_t bytes = plan->outputs.items[0].bytes;
    if (depth > ONS_PROTOBUF_DEPTH)
        ONS_TRY(WARN(r, ONS_TOO_DEEP, ONS_COUNT(depth)));
    if (bytes > ONNXSIZE_LIMIT)
        ONS_TRY(WARN(r, "the model has %s bytes, more than protobuf's C++ parser reads",
                     ONS_COUNT(bytes)));
    ONS_TRY(warn_of_tensors(layout, plan));
    ONS_TRY(warn_of_names(layout, plan));
    return warn_of_options(layout, plan, sets_threshold);
}
