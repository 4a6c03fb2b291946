/* The placement rules. docs/placement.md gives the readers' behaviour behind each. */
#include "rules/classify.h"

#include "model/value_faults.h"
#include "model/verify.h"
#include "rules/first_use.h"
#include "rules/uses.h"
#include "schema/fields.h"
#include "schema/types.h"

enum {
    SHAPE_ARITHMETIC_BYTES = 1024, /* integer scalars and vectors under this may hold shapes */
    MERGED_ELEMENTS = 8            /* ONNX Runtime merges equal constants up to this long */
};

/* Whether nothing that reads a tensor of this class needs it inline. */
static bool is_free_to_move(uint8_t class_)
{
    return class_ == ONS_SAFE || class_ == ONNXSIZE_REASON_NOT_LOADED;
}

static bool has_one_element(const ons_tensor *tensor)
{
    return tensor->bytes * 8 == ons_type_of(tensor->type)->bits;
}

/* The class by where the tensor lies and what uses it. */
static uint8_t class_by_place(const ons_uses *uses, const ons_tensor *tensor)
{
    const onnxsize_model *model = uses->model;
    const ons_frame frame = ons_index_frame(&model->index, tensor->frame);
    const bool sparse = ons_is_sparse_part(&model->index, tensor);
    if (sparse && frame.number == ONS_SPARSE_INDICES)
        return ONNXSIZE_REASON_SPARSE_INDICES;

    const ons_holders holders = ons_frame_holders(&model->index, tensor->frame);
    const ons_text attribute = ons_label_text(holders.attribute, ONS_NAME);
    unsigned unloaded_within = ONS_IN_DEFAULT | ONS_IN_TRAINING;
    uint8_t use = 0;
    if (holders.constant) {
        use = ons_uses_value(uses, tensor->scope, ons_label_text(holders.node, ONS_OUTPUT));
    } else if (holders.kind == ONS_NODE) {
        const uint32_t callee = ons_uses_callee(uses, holders.node);
        use = callee ? ons_uses_parameter(uses, callee, attribute) : ONNXSIZE_REASON_ATTRIBUTE;
    } else if (holders.kind == ONS_FUNCTION) {
        use = ons_uses_parameter(uses, tensor->scope, attribute);
    } else {
        use = ons_uses_value(uses, tensor->scope, ons_tensor_name(tensor));
        unloaded_within |= ONS_IN_FUNCTION;
    }
    if (use && (use != ONNXSIZE_REASON_TARGET || (uses->has_matmul && has_one_element(tensor))))
        return use;
    return sparse || frame.within & unloaded_within ? ONNXSIZE_REASON_NOT_LOADED : ONS_SAFE;
}

static uint8_t class_of(const ons_uses *uses, const ons_tensor *tensor)
{
    if (tensor->type == ONNXSIZE_TYPE_STRING)
        return ONNXSIZE_REASON_STRINGS;
    if (!tensor->bytes)
        return ONNXSIZE_REASON_EMPTY;
    const bool segment = tensor->flags & ONS_UNSIZED && ons_type_of(tensor->type)->bits;
    if (segment || tensor->flags & ONS_SPLIT || ons_tensor_is_opaque(tensor))
        return ONNXSIZE_REASON_OPAQUE;
    if (tensor->flags & ONS_AT_DEPTH)
        return ONNXSIZE_REASON_TOO_DEEP;
    const uint8_t by_place = class_by_place(uses, tensor);
    const bool integers =
        tensor->type == ONNXSIZE_TYPE_INT32 || tensor->type == ONNXSIZE_TYPE_INT64;
    if (is_free_to_move(by_place) && integers && tensor->rank <= 1 &&
        tensor->bytes < SHAPE_ARITHMETIC_BYTES)
        return ONNXSIZE_REASON_SMALL_INTEGERS;
    return by_place;
}

/* ONNX Runtime may merge a small tensor with an equal one. This gives such a tensor a bit that
 * stands for its rank and length, and any other 0. An unknown type also gives 0, so the type of a
 * tensor that has a bit is below ONS_MOST_TYPES. */
static uint32_t merged_shape_bit(const ons_tensor *tensor)
{
    const uint64_t unit = ons_type_of(tensor->type)->bits / 8U;
    if (!unit || tensor->bytes > MERGED_ELEMENTS * unit)
        return 0;
    return UINT32_C(1) << (ons_min(tensor->rank, 2) * (MERGED_ELEMENTS + 1) + tensor->bytes / unit);
}

/* ONNX Runtime may put any equal tensor in a shape operand's place, so those stay inline too.
 * Only types and shapes are compared, so that no data is read. */
static void keep_tensors_like_operands(const ons_uses *uses, uint8_t *classes)
{
    const ons_tensors *tensors = &uses->model->tensors;
    uint32_t shapes[ONS_MOST_TYPES] = {0};
    shapes[ONNXSIZE_TYPE_FLOAT] = uses->has_float_operand ? UINT32_MAX : 0;
    bool any = uses->has_float_operand;
    for (size_t i = 0; i < tensors->count; i++) {
        const ons_tensor *tensor = &tensors->items[i];
        if (classes[i] == ONNXSIZE_REASON_SHAPE_OPERAND && merged_shape_bit(tensor)) {
            shapes[tensor->type] |= merged_shape_bit(tensor);
            any = true;
        }
    }
    for (size_t i = 0; any && i < tensors->count; i++) {
        const ons_tensor *tensor = &tensors->items[i];
        const uint32_t bit = is_free_to_move(classes[i]) ? merged_shape_bit(tensor) : 0;
        if (bit && shapes[tensor->type] & bit)
            classes[i] = ONNXSIZE_REASON_LIKE_OPERAND;
    }
}

/* ONNX Runtime may also merge a scale with any equal tensor of one element, and may have computed
 * that scale from other constants. So for the web all such tensors stay inline. */
static void keep_tensors_like_scales(const onnxsize_model *model, uint8_t *classes)
{
    for (size_t i = 0; i < model->tensors.count; i++)
        if (is_free_to_move(classes[i]) && has_one_element(&model->tensors.items[i]))
            classes[i] = ONNXSIZE_REASON_LIKE_OPERAND;
}

/* Given buffers in place of data files, ONNX Runtime fills only the dense initializers and
 * Constants of the main graph, and looks on disk for the rest. It never reads training graphs. */
static bool loads_from_buffers(const ons_index *index, const ons_tensor *tensor)
{
    if (ons_index_frame(index, tensor->frame).within & ONS_IN_TRAINING)
        return true;
    const ons_holders holders = ons_frame_holders(index, tensor->frame);
    return tensor->scope == index->graph && (holders.kind != ONS_NODE || holders.constant) &&
           !ons_is_sparse_part(index, tensor);
}

/* Gives the class TARGET to the tensors that buffers cannot fill. One that could never be external
 * anyway keeps its own class, which is the more useful reason. */
static void keep_for_buffers(const onnxsize_model *model, uint8_t *classes)
{
    for (size_t i = 0; i < model->tensors.count; i++)
        if (ons_class_can_move(classes[i]) && classes[i] != ONNXSIZE_REASON_SHAPE_OPERAND &&
            !loads_from_buffers(&model->index, &model->tensors.items[i]))
            classes[i] = ONNXSIZE_REASON_TARGET;
}

onnxsize_status ons_classify(const onnxsize_model *model, int32_t target, uint8_t **classes,
                             onnxsize_error *error)
{
    *classes = ons_allocate(&model->heap, model->tensors.count, sizeof **classes);
    if (!*classes)
        return ONS_NO_MEMORY(error);
    ons_uses uses = {.model = model, .traces_scales = target == ONNXSIZE_TARGET_WEB};
    const onnxsize_status status = ons_uses_trace(&uses, error);
    if (status == ONNXSIZE_OK) {
        for (size_t i = 0; i < model->tensors.count; i++)
            (*classes)[i] = class_of(&uses, &model->tensors.items[i]);
        keep_tensors_like_operands(&uses, *classes);
        if (target == ONNXSIZE_TARGET_WEB)
            keep_tensors_like_scales(model, *classes);
        if (target != ONNXSIZE_TARGET_DEFAULT)
            keep_for_buffers(model, *classes);
    }
    ons_uses_free(&uses);
    ONS_TRY(status);
    for (size_t i = 0; i < model->tensors.count; i++) {
        bool unclear = false;
        ONS_TRY(ons_tensor_has_unclear_bool(model, &model->tensors.items[i], &unclear, error));
        if (unclear)
            (*classes)[i] = ONNXSIZE_REASON_OPAQUE;
    }
    return ONNXSIZE_OK;
}
