/* Warnings about the model, its tensors, the names of its files, and options that did nothing. Each
 * kind is given once, however many things it is about. */
#include "plan/warnings.h"

#include "model/measure.h"
#include "model/verify.h"
#include "plan/padding.h"
#include "rules/classify.h"
#include "schema/types.h"

#define WARN(r, ...) ons_warn((r)->options.report, (r)->options.user, (r)->error, __VA_ARGS__)

enum {
    OVERSIZED,
    KEYS_DROPPED,
    LEFT_UNLOADED,
    KEPT_OPERAND,
    NO_DATA,
    MOVED_ATTRIBUTE,
    ODD_OFFSET,
    PACKED_UNALIGNED,
    TYPED_UNALIGNED,
    NO_ADDRESS,
    TENSOR_WARNINGS
};

/* A warning's text ends with the caller's name for the option `term`, if it has one. */
static const struct {
    const char *text;
    const char *term;
} tensor_texts[TENSOR_WARNINGS] = {
    [OVERSIZED] = {"a tensor is never split, so it has a file to itself that is larger than ",
                   "shard_size"},
    [KEYS_DROPPED] = {"keys that describe its old file (a checksum, prepacked weights) are dropped",
                      NULL},
    [LEFT_UNLOADED] = {"moved as a last resort; onnx.load will leave it unloaded", NULL},
    [KEPT_OPERAND] = {"readers need it inline, but it is left external by ",
                      "ONNXSIZE_PLAN_KEEP_REFS"},
    [NO_DATA] = {"no data yet, so its size is taken from its shape", NULL},
    [MOVED_ATTRIBUTE] = {"an operator's attribute, moved as a last resort; ONNX Runtime before "
                         "1.28 cannot load it",
                         NULL},
    [ODD_OFFSET] = {"its offset is not aligned to its elements, which can fail on a GPU; a save "
                    "that copies it aligns it",
                    NULL},
    [PACKED_UNALIGNED] = {"a safetensors file has no padding, so it is not at a multiple of ",
                          "align"},
    [TYPED_UNALIGNED] = {"its values do not lie as raw bytes, so they are not at a multiple of ",
                         "align"},
    [NO_ADDRESS] = {"it does not lie raw and aligned in memory, so the message holds a copy in "
                    "spite of ",
                    "ONNXSIZE_PLAN_ADDRESSES"},
};

/* The warnings about a tensor's place inside the model, with a bit for each. */
static unsigned inline_warnings(const ons_layout *layout, const onnxsize_plan *plan, size_t index)
{
    const ons_request *r = layout->request;
    const ons_tensor *tensor = &plan->tensors[index];
    const ons_slot *slot = &plan->slots[index];
    unsigned found = 0;
    if (layout->choice.single_file && ons_wants_alignment(r, tensor) && !slot->padded &&
        tensor->type != ONNXSIZE_TYPE_STRING)
        found |= 1U << TYPED_UNALIGNED;
    if (r->options.flags & ONNXSIZE_PLAN_ADDRESSES && tensor->bytes >= r->options.threshold &&
        slot->reason == ONNXSIZE_REASON_SINGLE_FILE && tensor->storage != ONNXSIZE_STORAGE_MISSING)
        found |= 1U << NO_ADDRESS;
    return found;
}

/* The same for a place outside it. */
static unsigned outside_warnings(const ons_layout *layout, const onnxsize_plan *plan, size_t index)
{
    const onnxsize_plan_options *options = &layout->request->options;
    const ons_tensor *tensor = &plan->tensors[index];
    const ons_slot *slot = &plan->slots[index];
    const bool kept = slot->reason == ONNXSIZE_REASON_KEPT_REFERENCE;
    const uint8_t class_ = layout->candidates.items[index].class_;
    const unsigned unit = ons_type_of(tensor->type)->unit;
    unsigned found = 0;
    if (slot->reason == ONNXSIZE_REASON_LAST_RESORT)
        found |= 1U << (class_ == ONNXSIZE_REASON_ATTRIBUTE ? MOVED_ATTRIBUTE : LEFT_UNLOADED);
    if (kept && ons_class_breaks_loading(class_))
        found |= 1U << KEPT_OPERAND;
    if (!kept && slot->file != ONS_NONE && unit && slot->offset % unit)
        found |= 1U << ODD_OFFSET;
    if (slot->output != ONS_NONE && options->shard_size && tensor->bytes > options->shard_size)
        found |= 1U << OVERSIZED;
    if (slot->output != ONS_NONE && options->align && slot->offset % options->align)
        found |= 1U << PACKED_UNALIGNED;
    return found;
}

static unsigned tensor_warnings(const ons_layout *layout, const onnxsize_plan *plan, size_t index)
{
    const ons_tensor *tensor = &plan->tensors[index];
    const ons_slot *slot = &plan->slots[index];
    unsigned found = slot->placement == ONNXSIZE_PLACEMENT_INLINE
                         ? inline_warnings(layout, plan, index)
                         : outside_warnings(layout, plan, index);
    if (tensor->flags & ONS_STALE_KEYS && layout->sizes[tensor->frame] != ONS_UNTOUCHED)
        found |= 1U << KEYS_DROPPED;
    if (tensor->storage == ONNXSIZE_STORAGE_MISSING && slot->file == ONS_NONE)
        found |= 1U << NO_DATA;
    return found;
}

static onnxsize_status warn_of_tensors(const ons_layout *layout, const onnxsize_plan *plan)
{
    const ons_request *r = layout->request;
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
        const char *text = tensor_texts[n].text;
        const char *option =
            tensor_texts[n].term ? ons_model_spell(r->model, tensor_texts[n].term) : "";
        ONS_TRY(counts[n] > 1 ? WARN(r, "tensor %s (and %s more): %s%s", ONS_NAME(name),
                                     ONS_COUNT(counts[n] - 1), text, option)
                              : WARN(r, "tensor %s: %s%s", ONS_NAME(name), text, option));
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
        /* A needed file's name is judged only if NO_COPY or `share` chose it, which gave it a
         * stamp. The others were named by the model or the caller. */
        const ons_needed_file *file = i < outputs ? NULL : &plan->files.items[i - outputs];
        const char *name = !file ? plan->outputs.items[i].name : file->stamp ? file->name : "";
        if (name_fault(name))
            return WARN(r, "the data file's name %s %s", ONS_PATH(name), name_fault(name));
    }
    return ONNXSIZE_OK;
}

/* A file's name without its folder and its ending. */
static ons_text stem_of(const char *name)
{
    name = strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
    const char *dot = strrchr(name, '.');
    return dot ? (ons_text){name, (size_t)(dot - name)} : ons_text_of(name);
}

static onnxsize_status warn_of_openvino_name(const ons_request *r, const onnxsize_plan *plan)
{
    const ons_text model = stem_of(r->options.name);
    for (size_t i = 0; i < plan->files.count; i++) {
        const ons_needed_file *file = &plan->files.items[i];
        const ons_text side = stem_of(file->name);
        if (file->kind == ONNXSIZE_FILE_SIDE && !strcmp(side.data + side.size, ".xml") &&
            (side.size != model.size || memcmp(side.data, model.data, side.size) != 0))
            return WARN(r,
                        "ONNX Runtime's OpenVINO provider loads %s only from a model file of the "
                        "same name, and this one is %s",
                        ONS_PATH(file->name), ONS_PATH(r->options.name));
    }
    return ONNXSIZE_OK;
}

/* What a plan does, as far as it tells whether an option had an effect. */
typedef struct effects {
    bool one_file;
    bool writes_data;
    bool refers; /* to bytes that NO_COPY or `share` found */
    bool pads;
} effects;

static effects effects_of(const ons_layout *layout, const onnxsize_plan *plan)
{
    effects found = {.one_file = layout->choice.single_file,
                     .writes_data = plan->outputs.count > 1};
    for (size_t i = 0; i < plan->files.count; i++)
        found.refers |= plan->files.items[i].stamp != 0;
    for (size_t i = 0; layout->request->options.align && i < plan->count; i++)
        found.pads |= plan->slots[i].padded;
    return found;
}

static onnxsize_status warn_of_options(const ons_layout *layout, const onnxsize_plan *plan,
                                       bool sets_threshold)
{
    static const char no_data[] = "no data file is written";
    static const char one_file[] = "the model is one file";
    const ons_request *r = layout->request;
    const onnxsize_plan_options *options = &r->options;
    const uint32_t flags = options->flags;
    const effects does = effects_of(layout, plan);
    const bool no_files = !does.writes_data && !does.refers;
    const bool alone = flags & ONNXSIZE_PLAN_FILE_PER_TENSOR;
    const bool addresses = flags & ONNXSIZE_PLAN_ADDRESSES;
    const char *no_referral =
        does.one_file ? one_file
        : options->align
            ? "no tensor's bytes lie at that alignment in a file that the new model can "
              "refer to, under its folder and through no link"
            : "no tensor's bytes lie in a file that the new model can refer to, under "
              "its folder and through no link";
    const struct {
        const char *term;
        bool idle;
        const char *why;
    } rows[] = {
        {"location", options->location && no_files, no_data},
        {"shard_size", options->shard_size && no_files, no_data},
        {"shard_size", options->shard_size && alone && does.writes_data && !does.refers,
         "each tensor has a file of its own"},
        {"ONNXSIZE_PLAN_FILE_PER_TENSOR", alone && no_files, no_data},
        {"align", options->align && no_files && !does.pads,
         does.one_file ? "no tensor as large as the threshold needs padding" : no_data},
        {"ONNXSIZE_PLAN_DEDUP", flags & ONNXSIZE_PLAN_DEDUP && !does.writes_data, no_data},
        {"threshold", sets_threshold && does.one_file && !addresses && !options->align, one_file},
        {"ONNXSIZE_PLAN_LAST_RESORT",
         flags & ONNXSIZE_PLAN_LAST_RESORT && options->external == ONNXSIZE_EXTERNAL_NEVER,
         one_file},
        {"ONNXSIZE_PLAN_NO_COPY", flags & ONNXSIZE_PLAN_NO_COPY && !does.refers, no_referral},
        {"share", options->share && *options->share && !does.refers, no_referral},
        {"ONNXSIZE_PLAN_KEEP_REFS", flags & ONNXSIZE_PLAN_KEEP_REFS && !plan->keeps_refs,
         "no tensor has a reference"},
        {"ONNXSIZE_PLAN_ADDRESSES", addresses && !plan->has_addresses,
         "no tensor that may move lies aligned in memory"}};
    for (size_t i = 0; i < ONS_LENGTH(rows); i++)
        if (rows[i].idle)
            ONS_TRY(WARN(r, "%s has no effect: %s", ons_model_spell(r->model, rows[i].term),
                         rows[i].why));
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
    ONS_TRY(warn_of_openvino_name(r, plan));
    return warn_of_options(layout, plan, sets_threshold);
}
