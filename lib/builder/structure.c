/* The builder's calls for everything but tensors. */
#include "builder/builder.h"

#include "builder/notation.h"
#include "schema/fields.h"
#include "schema/tensor_encode.h"

void onnxsize_builder_begin_graph(onnxsize_builder *builder, const char *name)
{
    const uint32_t field = ons_builder_place(builder, __func__, ONS_ITEM_GRAPH, 1, name);
    if (ons_builder_begin(builder, field, ONS_PART_GRAPH))
        ons_draft_text(&builder->draft, ONS_GRAPH_NAME, name);
}

void onnxsize_builder_begin_function(onnxsize_builder *builder, const char *domain,
                                     const char *name)
{
    const uint32_t field =
        ons_builder_place(builder, __func__, ONS_ITEM_FUNCTION, 1, domain && name);
    if (!ons_builder_begin(builder, field, ONS_PART_FUNCTION))
        return;
    ons_draft_text(&builder->draft, ONS_FUNCTION_NAME, name);
    ons_draft_text(&builder->draft, ONS_FUNCTION_DOMAIN, domain);
}

/* False if a name is NULL. */
static bool add_names(ons_draft *draft, uint32_t field, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!names || !names[i])
            return false;
        ons_draft_text(draft, field, names[i]);
    }
    return true;
}

void onnxsize_builder_begin_node(onnxsize_builder *builder, const char *op_type,
                                 const char *const *inputs, size_t input_count,
                                 const char *const *outputs, size_t output_count)
{
    const uint32_t field = ons_builder_place(builder, __func__, ONS_ITEM_NODE, 1, op_type);
    if (!ons_builder_begin(builder, field, ONS_PART_NODE))
        return;
    ons_draft_text(&builder->draft, ONS_NODE_OP_TYPE, op_type);
    if (!add_names(&builder->draft, ONS_NODE_OUTPUT, outputs, output_count) ||
        !add_names(&builder->draft, ONS_NODE_INPUT, inputs, input_count))
        ons_builder_fail(builder, "a name is NULL; use \"\" for one that is left out");
}

void onnxsize_builder_begin_attribute(onnxsize_builder *builder, const char *name, int32_t type)
{
    const uint32_t field = ons_builder_place(builder, __func__, ONS_ITEM_ATTRIBUTE, 1, name);
    ons_message *attribute = ons_builder_begin(builder, field, ONS_PART_ATTRIBUTE);
    if (!attribute)
        return;
    attribute->attribute_type = (uint8_t)type;
    ons_draft_text(&builder->draft, ONS_ATTRIBUTE_NAME, name);
    ons_draft_number(&builder->draft, ONS_ATTRIBUTE_TYPE, type);
    if (type < ONNXSIZE_ATTRIBUTE_FLOAT || type > ONNXSIZE_ATTRIBUTE_TYPES)
        ons_builder_fail(builder, "its type is no ONNXSIZE_ATTRIBUTE_*");
}

void onnxsize_builder_end(onnxsize_builder *builder)
{
    if (!ons_builder_enter(builder, __func__))
        return;
    if (builder->draft.open.count == 1)
        ons_builder_fail(builder, "nothing is open; there is one end too many");
    else if (ons_builder_complete(builder))
        ons_draft_close(&builder->draft);
}

void onnxsize_builder_text(onnxsize_builder *builder, int32_t field, const char *text)
{
    if (!ons_builder_enter(builder, __func__))
        return;
    if ((uint32_t)field > ONNXSIZE_TEXT_TYPE) {
        ons_builder_fail(builder, "the field is no ONNXSIZE_TEXT_*");
        return;
    }
    const uint32_t number = ons_builder_place(builder, __func__, field, 1, text);
    if (number && field != ONNXSIZE_TEXT_TYPE)
        ons_draft_text(&builder->draft, number, text);
    else if (number && ons_draft_type(&builder->draft, number, text, &builder->error))
        ons_builder_say_where(builder);
}

void onnxsize_builder_model_version(onnxsize_builder *builder, int64_t version)
{
    if (ons_builder_place(builder, __func__, ONS_ITEM_VERSION, 1, true))
        ons_draft_number(&builder->draft, ONS_MODEL_VERSION, version);
}

void onnxsize_builder_opset(onnxsize_builder *builder, const char *domain, int64_t version)
{
    const uint32_t field = ons_builder_place(builder, __func__, ONS_ITEM_OPSET, 1, true);
    if (!field)
        return;
    ons_draft_open(&builder->draft, field);
    ons_draft_text(&builder->draft, ONS_OPSET_DOMAIN, domain);
    ons_draft_number(&builder->draft, ONS_OPSET_VERSION, version);
    ons_draft_close(&builder->draft);
}

void onnxsize_builder_metadata(onnxsize_builder *builder, const char *key, const char *value)
{
    const uint32_t field = ons_builder_place(builder, __func__, ONS_ITEM_METADATA, 1, key && value);
    if (field)
        ons_encode_entry(ons_draft_field(&builder->draft, field), field, ons_text_of(key),
                         ons_text_of(value));
}

void onnxsize_builder_value(onnxsize_builder *builder, int32_t role, const char *name,
                            const char *type)
{
    static const ons_item items[] = {[ONNXSIZE_VALUE_INPUT] = ONS_ITEM_INPUT,
                                     [ONNXSIZE_VALUE_OUTPUT] = ONS_ITEM_OUTPUT,
                                     [ONNXSIZE_VALUE_INFO] = ONS_ITEM_VALUE_INFO};
    if (!ons_builder_enter(builder, __func__))
        return;
    if ((uint32_t)role > ONNXSIZE_VALUE_INFO) {
        ons_builder_fail(builder, "the role is no ONNXSIZE_VALUE_*");
        return;
    }
    const uint32_t field = ons_builder_place(builder, __func__, (int)items[role], 1, name);
    if (!field)
        return;
    ons_draft *draft = &builder->draft;
    if (ons_draft_top(draft)->part == ONS_PART_FUNCTION && role != ONNXSIZE_VALUE_INFO) {
        ons_draft_text(draft, field, name);
        if (type)
            ons_builder_fail(builder, "a function's inputs and outputs have no type; give it as an "
                                      "ONNXSIZE_VALUE_INFO");
        return;
    }
    ons_draft_open(draft, field);
    ons_draft_text(draft, ONS_VALUE_NAME, name);
    if (type && ons_draft_type(draft, ONS_VALUE_TYPE, type, &builder->error)) {
        ons_error_prefix(&builder->error, "value %s: ", ONS_NAME(ons_text_of(name)));
        ons_builder_say_where(builder);
    } else {
        ons_draft_close(&builder->draft);
    }
}

void onnxsize_builder_ints(onnxsize_builder *builder, const int64_t *values, size_t count)
{
    const uint32_t field =
        ons_builder_place(builder, __func__, ONS_ITEM_INTS, count, values || !count);
    for (size_t i = 0; field && i < count; i++)
        ons_draft_number(&builder->draft, field, values[i]);
}

void onnxsize_builder_floats(onnxsize_builder *builder, const float *values, size_t count)
{
    const uint32_t field =
        ons_builder_place(builder, __func__, ONS_ITEM_FLOATS, count, values || !count);
    for (size_t i = 0; field && i < count; i++)
        ons_encode_float(ons_draft_field(&builder->draft, field), field, values[i]);
}

void onnxsize_builder_string(onnxsize_builder *builder, const void *bytes, size_t size)
{
    const uint32_t field = ons_builder_place(builder, __func__, ONS_ITEM_STRING, 1, bytes || !size);
    if (!field)
        return;
    ons_message *top = ons_draft_top(&builder->draft);
    if (top->part == ONS_PART_STRINGS && !top->strings_due--)
        ons_builder_fail(builder, "it has more strings than its shape has elements");
    else
        ons_encode_text(ons_draft_field(&builder->draft, field), field, (ons_text){bytes, size});
}
