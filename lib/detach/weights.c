/* Tries rules that take more and more tensors out of the message, until what stays is small
 * enough. */
#include "detach/weights.h"

#include "detach/reference.h"
#include "rules/classify.h"

#define NEVER UINT64_MAX

/* An upper bound on the size of a reference, with all its entries. */
#define REFERENCE_BYTES (sizeof(ons_detached_text) + 96)

/* The least size at which each sort of tensor leaves. */
typedef struct rule {
    uint64_t plain;
    uint64_t unusual;  /* a sparse tensor's values, or an operator's attribute */
    uint64_t operand;  /* one that shape inference or a runtime may read in the message */
    uint64_t typed;    /* besides, for any that has typed values */
    uint64_t defaults; /* likewise for a function's default, which old parsers do not look into */
    uint64_t enough;   /* the rule will do if the message takes no more than this */
} rule;

static const rule for_tools[] = {
    {.plain = ONS_KIB,
     .unusual = NEVER,
     .operand = NEVER,
     .defaults = NEVER,
     .enough = 8 * ONS_MIB},
    {.plain = ONS_KIB,
     .unusual = ONS_MIB,
     .operand = NEVER,
     .defaults = NEVER,
     .enough = ONNXSIZE_LIMIT},
    {.plain = REFERENCE_BYTES, .unusual = REFERENCE_BYTES, .operand = NEVER, .enough = NEVER},
};

/* Following a reference costs a loader as much as copying several KiB once more. */
static const rule for_loaders[] = {
    {.plain = 256 * ONS_KIB,
     .unusual = 256 * ONS_KIB,
     .operand = 256 * ONS_KIB,
     .typed = NEVER,
     .defaults = NEVER,
     .enough = 32 * ONS_MIB},
    {.plain = 16 * ONS_KIB,
     .unusual = 16 * ONS_KIB,
     .operand = 16 * ONS_KIB,
     .typed = NEVER,
     .defaults = NEVER,
     .enough = ONNXSIZE_LIMIT},
    {.plain = REFERENCE_BYTES,
     .unusual = REFERENCE_BYTES,
     .operand = REFERENCE_BYTES,
     .enough = NEVER},
};

static bool leaves_by(const rule *by, const ons_tensor *tensor, uint8_t class_, bool is_default)
{
    if (!ons_class_can_move(class_))
        return false;
    if (tensor->storage == ONNXSIZE_STORAGE_MISSING)
        return true;
    const bool unusual =
        class_ == ONNXSIZE_REASON_NOT_LOADED || class_ == ONNXSIZE_REASON_ATTRIBUTE;
    const bool operand = class_ != ONS_SAFE && !unusual;
    if ((tensor->storage == ONNXSIZE_STORAGE_TYPED && tensor->bytes < by->typed) ||
        (is_default && tensor->bytes < by->defaults))
        return false;
    /* What is in a data file stays there, whatever its size, unless it is needed in the message. */
    if (tensor->storage == ONNXSIZE_STORAGE_EXTERNAL)
        return !operand || by->operand != NEVER;
    return tensor->bytes >= (operand ? by->operand : unusual ? by->unusual : by->plain);
}

/* Fills in `leaves`, and returns an upper bound on the size of the message that results. */
static uint64_t apply(const rule *by, const onnxsize_model *model, const uint8_t *classes,
                      bool *leaves)
{
    uint64_t size = model->index.source.size + ons_model_frame_count(model) * ONS_LONGEST_VARINT;
    for (size_t i = 0; i < model->tensors.count; i++) {
        const ons_tensor *tensor = &model->tensors.items[i];
        const ons_frame frame = ons_index_frame(&model->index, tensor->frame);
        const uint64_t before = frame.size;
        leaves[i] =
            leaves_by(by, tensor, classes ? classes[i] : ONS_SAFE, frame.within & ONS_IN_DEFAULT);
        const uint64_t staying = ons_max(before, tensor->kept + tensor->bytes + ONS_LONGEST_VARINT);
        size = size - before + (leaves[i] ? tensor->kept + REFERENCE_BYTES : staying);
    }
    return size;
}

/* With no `classes`, takes every tensor for a plain one. */
static void choose(const rule *by, const onnxsize_model *model, const uint8_t *classes,
                   bool *leaves)
{
    while (apply(by, model, classes, leaves) > by->enough)
        by++;
}

onnxsize_status ons_choose_weights(const onnxsize_model *model, uint32_t flags, bool **leaves,
                                   onnxsize_error *error)
{
    *leaves = ons_allocate(&model->heap, model->tensors.count, sizeof **leaves);
    if (!*leaves)
        return ONS_NO_MEMORY(error);
    const rule *rules = flags & ONNXSIZE_DETACH_TO_LOAD ? for_loaders : for_tools;
    /* Try without classes first. Finding them takes a walk over the nodes, and they can only keep
     * more tensors in the message. */
    choose(rules, model, NULL, *leaves);
    if (!memchr(*leaves, true, model->tensors.count))
        return ONNXSIZE_OK;
    uint8_t *classes = NULL;
    const onnxsize_status status = ons_classify(model, ONNXSIZE_TARGET_DEFAULT, &classes, error);
    if (status == ONNXSIZE_OK)
        choose(rules, model, classes, *leaves);
    ons_free(&model->heap, classes);
    return status;
}
