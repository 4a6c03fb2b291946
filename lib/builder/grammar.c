/* What may go where in a model, and the messages for a call that breaks those rules. */
#include "builder/builder.h"

#include "base/arith.h"
#include "schema/fields.h"

#define FIELD(number) (UINT32_C(1) << (number))

/* An error message names this many parts at most, the innermost ones. */
enum { PARTS_NAMED = 6 };

static const struct {
    const char *name;
    uint8_t label;     /* the field that names one */
    uint32_t singular; /* the fields that take one value */
} parts[ONS_PART_COUNT] = {
    [ONS_PART_MODEL] = {"model", 0,
                        FIELD(ONS_MODEL_PRODUCER_NAME) | FIELD(ONS_MODEL_PRODUCER_VERSION) |
                            FIELD(ONS_MODEL_DOMAIN) | FIELD(ONS_MODEL_VERSION) |
                            FIELD(ONS_MODEL_DOC) | FIELD(ONS_MODEL_GRAPH)},
    [ONS_PART_GRAPH] = {"graph", ONS_GRAPH_NAME, FIELD(ONS_GRAPH_DOC)},
    [ONS_PART_FUNCTION] = {"function", ONS_FUNCTION_NAME,
                           FIELD(ONS_FUNCTION_DOC) | FIELD(ONS_FUNCTION_OVERLOAD)},
    [ONS_PART_NODE] = {"node", ONS_NODE_OP_TYPE,
                       FIELD(ONS_NODE_NAME) | FIELD(ONS_NODE_DOC) | FIELD(ONS_NODE_DOMAIN) |
                           FIELD(ONS_NODE_OVERLOAD)},
    [ONS_PART_ATTRIBUTE] = {"attribute", ONS_ATTRIBUTE_NAME,
                            FIELD(ONS_ATTRIBUTE_FLOAT) | FIELD(ONS_ATTRIBUTE_INT) |
                                FIELD(ONS_ATTRIBUTE_STRING) | FIELD(ONS_ATTRIBUTE_TENSOR) |
                                FIELD(ONS_ATTRIBUTE_GRAPH) | FIELD(ONS_ATTRIBUTE_SPARSE) |
                                FIELD(ONS_ATTRIBUTE_TYPE_PROTO) | FIELD(ONS_ATTRIBUTE_DOC) |
                                FIELD(ONS_ATTRIBUTE_REFERENCE)},
    [ONS_PART_SPARSE] = {"sparse tensor", 0, FIELD(ONS_SPARSE_INDICES)},
    [ONS_PART_STRINGS] = {"string tensor", ONS_TENSOR_NAME, 0},
};

/* The field that an item takes in each part. */
static const uint8_t fields[ONS_ITEM_COUNT][ONS_PART_COUNT] = {
    [ONNXSIZE_TEXT_NAME] = {[ONS_PART_NODE] = ONS_NODE_NAME},
    [ONNXSIZE_TEXT_DOC] = {[ONS_PART_MODEL] = ONS_MODEL_DOC,
                           [ONS_PART_GRAPH] = ONS_GRAPH_DOC,
                           [ONS_PART_FUNCTION] = ONS_FUNCTION_DOC,
                           [ONS_PART_NODE] = ONS_NODE_DOC,
                           [ONS_PART_ATTRIBUTE] = ONS_ATTRIBUTE_DOC},
    [ONNXSIZE_TEXT_DOMAIN] =
        {[ONS_PART_MODEL] = ONS_MODEL_DOMAIN, [ONS_PART_NODE] = ONS_NODE_DOMAIN},
    [ONNXSIZE_TEXT_OVERLOAD] =
        {[ONS_PART_FUNCTION] = ONS_FUNCTION_OVERLOAD, [ONS_PART_NODE] = ONS_NODE_OVERLOAD},
    [ONNXSIZE_TEXT_PRODUCER_NAME] = {[ONS_PART_MODEL] = ONS_MODEL_PRODUCER_NAME},
    [ONNXSIZE_TEXT_PRODUCER_VERSION] = {[ONS_PART_MODEL] = ONS_MODEL_PRODUCER_VERSION},
    [ONNXSIZE_TEXT_PARAMETER] = {[ONS_PART_FUNCTION] = ONS_FUNCTION_PARAMETER},
    [ONNXSIZE_TEXT_REFERENCE] = {[ONS_PART_ATTRIBUTE] = ONS_ATTRIBUTE_REFERENCE},
    [ONS_ITEM_INPUT] =
        {[ONS_PART_GRAPH] = ONS_GRAPH_INPUT, [ONS_PART_FUNCTION] = ONS_FUNCTION_INPUT},
    [ONS_ITEM_OUTPUT] =
        {[ONS_PART_GRAPH] = ONS_GRAPH_OUTPUT, [ONS_PART_FUNCTION] = ONS_FUNCTION_OUTPUT},
    [ONS_ITEM_VALUE_INFO] =
        {[ONS_PART_GRAPH] = ONS_GRAPH_VALUE_INFO, [ONS_PART_FUNCTION] = ONS_FUNCTION_VALUE_INFO},
    [ONS_ITEM_VERSION] = {[ONS_PART_MODEL] = ONS_MODEL_VERSION},
    [ONS_ITEM_OPSET] =
        {[ONS_PART_MODEL] = ONS_MODEL_OPSET, [ONS_PART_FUNCTION] = ONS_FUNCTION_OPSET},
    [ONS_ITEM_METADATA] = {[ONS_PART_MODEL] = ONS_MODEL_METADATA,
                           [ONS_PART_GRAPH] = ONS_GRAPH_METADATA,
                           [ONS_PART_FUNCTION] = ONS_FUNCTION_METADATA,
                           [ONS_PART_NODE] = ONS_NODE_METADATA},
    [ONS_ITEM_GRAPH] = {[ONS_PART_MODEL] = ONS_MODEL_GRAPH},
    [ONS_ITEM_FUNCTION] = {[ONS_PART_MODEL] = ONS_MODEL_FUNCTION},
    [ONS_ITEM_NODE] = {[ONS_PART_GRAPH] = ONS_GRAPH_NODE, [ONS_PART_FUNCTION] = ONS_FUNCTION_NODE},
    [ONS_ITEM_ATTRIBUTE] =
        {[ONS_PART_FUNCTION] = ONS_FUNCTION_DEFAULT, [ONS_PART_NODE] = ONS_NODE_ATTRIBUTE},
    [ONS_ITEM_SPARSE] = {[ONS_PART_GRAPH] = ONS_GRAPH_SPARSE_INITIALIZER},
    [ONS_ITEM_TENSOR] =
        {[ONS_PART_GRAPH] = ONS_GRAPH_INITIALIZER, [ONS_PART_SPARSE] = ONS_SPARSE_VALUES},
    [ONS_ITEM_STRING] = {[ONS_PART_STRINGS] = ONS_TENSOR_STRINGS},
};

/* The item that is the value of each type of attribute, and its field. */
static const struct {
    const char *name;
    uint8_t item;
    uint8_t field;
} values[] = {
    [ONNXSIZE_ATTRIBUTE_FLOAT] = {"FLOAT", ONS_ITEM_FLOATS, ONS_ATTRIBUTE_FLOAT},
    [ONNXSIZE_ATTRIBUTE_INT] = {"INT", ONS_ITEM_INTS, ONS_ATTRIBUTE_INT},
    [ONNXSIZE_ATTRIBUTE_STRING] = {"STRING", ONS_ITEM_STRING, ONS_ATTRIBUTE_STRING},
    [ONNXSIZE_ATTRIBUTE_TENSOR] = {"TENSOR", ONS_ITEM_TENSOR, ONS_ATTRIBUTE_TENSOR},
    [ONNXSIZE_ATTRIBUTE_GRAPH] = {"GRAPH", ONS_ITEM_GRAPH, ONS_ATTRIBUTE_GRAPH},
    [ONNXSIZE_ATTRIBUTE_FLOATS] = {"FLOATS", ONS_ITEM_FLOATS, ONS_ATTRIBUTE_FLOATS},
    [ONNXSIZE_ATTRIBUTE_INTS] = {"INTS", ONS_ITEM_INTS, ONS_ATTRIBUTE_INTS},
    [ONNXSIZE_ATTRIBUTE_STRINGS] = {"STRINGS", ONS_ITEM_STRING, ONS_ATTRIBUTE_STRINGS},
    [ONNXSIZE_ATTRIBUTE_TENSORS] = {"TENSORS", ONS_ITEM_TENSOR, ONS_ATTRIBUTE_TENSORS},
    [ONNXSIZE_ATTRIBUTE_GRAPHS] = {"GRAPHS", ONS_ITEM_GRAPH, ONS_ATTRIBUTE_GRAPHS},
    [ONNXSIZE_ATTRIBUTE_SPARSE_TENSOR] = {"SPARSE_TENSOR", ONS_ITEM_SPARSE, ONS_ATTRIBUTE_SPARSE},
    [ONNXSIZE_ATTRIBUTE_SPARSE_TENSORS] = {"SPARSE_TENSORS", ONS_ITEM_SPARSE,
                                           ONS_ATTRIBUTE_SPARSES},
    [ONNXSIZE_ATTRIBUTE_TYPE] = {"TYPE", ONNXSIZE_TEXT_TYPE, ONS_ATTRIBUTE_TYPE_PROTO},
    [ONNXSIZE_ATTRIBUTE_TYPES] = {"TYPES", ONNXSIZE_TEXT_TYPE, ONS_ATTRIBUTE_TYPE_PROTOS},
};

/* Puts before the message such words as: graph "main" > node "Gemm" for "y" > attribute "alpha". */
void ons_builder_say_where(onnxsize_builder *builder)
{
    const ons_draft *draft = &builder->draft;
    onnxsize_error *error = &builder->error;
    const char *separator = ": ";
    size_t level = draft->open.count - 1;
    for (unsigned named = 0; named < PARTS_NAMED && (level || !named); level -= level > 0) {
        const ons_message *message = &draft->open.items[level];
        if (level && message->part == ONS_PART_MODEL) /* a type or an opset, which is no part */
            continue;
        const ons_text label = ons_draft_peek(draft, message, parts[message->part].label);
        ons_error_prefix(error, "%s", separator);
        if (message->part == ONS_PART_NODE && ons_message_has(message, ONS_NODE_OUTPUT))
            ons_error_prefix(error, " for %s",
                             ONS_NAME(ons_draft_peek(draft, message, ONS_NODE_OUTPUT)));
        if (label.data)
            ons_error_prefix(error, " %s", ONS_NAME(label));
        ons_error_prefix(error, "%s", parts[message->part].name);
        separator = " > ";
        named++;
    }
    ons_error_prefix(error, "%s in %s", builder->call, level ? "... > " : "");
}

void ons_builder_fail(onnxsize_builder *builder, const char *complaint)
{
    ons_error_set(&builder->error, ONNXSIZE_ERROR_ARGUMENT, "%s", complaint);
    ons_builder_say_where(builder);
}

/* Fails, and lists the parts that could take the item. */
static void misplaced(onnxsize_builder *builder, int item)
{
    onnxsize_error *error = &builder->error;
    const char *separator = "";
    ons_error_set(error, ONNXSIZE_ERROR_ARGUMENT, "that does not go here; it needs an open");
    for (size_t part = 0; part < ONS_PART_COUNT; part++)
        if (fields[item][part]) {
            ons_error_append(error, "%s %s", separator, parts[part].name);
            separator = " or";
        }
    for (size_t type = 1; type < ONS_LENGTH(values); type++)
        if (values[type].item == item) {
            ons_error_append(error, "%s %s attribute", separator, values[type].name);
            separator = " or";
        }
    ons_builder_say_where(builder);
}

uint32_t ons_builder_field(onnxsize_builder *builder, int item, size_t count)
{
    const ons_message *top = ons_draft_top(&builder->draft);
    uint32_t field = fields[item][top->part];
    if (top->part == ONS_PART_ATTRIBUTE && values[top->attribute_type].item == item)
        field = values[top->attribute_type].field;
    if (!field) {
        misplaced(builder, item);
        return 0;
    }
    if (top->part == ONS_PART_SPARSE && ons_message_has(top, ONS_SPARSE_VALUES))
        field = ONS_SPARSE_INDICES;
    if (parts[top->part].singular & FIELD(field) && count + ons_message_has(top, field) > 1) {
        ons_builder_fail(builder, top->part == ONS_PART_SPARSE ? "it already has values and indices"
                                                               : "it takes only one of these");
        return 0;
    }
    return field;
}

static const char *attribute_fault(const ons_message *attribute)
{
    const uint32_t field = values[attribute->attribute_type].field;
    if (ons_message_has(attribute, ONS_ATTRIBUTE_REFERENCE))
        return ons_message_has(attribute, field) ? "it has both a value and a reference" : NULL;
    const bool missing = parts[ONS_PART_ATTRIBUTE].singular & ~attribute->fields & FIELD(field);
    return missing ? "it needs a value or a reference" : NULL;
}

bool ons_builder_complete(onnxsize_builder *builder)
{
    const ons_message *top = ons_draft_top(&builder->draft);
    const char *fault = NULL;
    if (top->part == ONS_PART_ATTRIBUTE)
        fault = attribute_fault(top);
    else if (top->part == ONS_PART_SPARSE && !ons_message_has(top, ONS_SPARSE_INDICES))
        fault = "it needs two tensors: its values, then its indices";
    else if (top->strings_due)
        fault = "it has fewer strings than its shape has elements";
    else if (top->part == ONS_PART_MODEL && !ons_message_has(top, ONS_MODEL_GRAPH))
        fault = "it needs a graph";
    if (fault)
        ons_builder_fail(builder, fault);
    return !fault;
}
