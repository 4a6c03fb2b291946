/* Which field of which message goes where in a part. */
#include "graph/part.h"

/* A message's text fields: the number, and the member of a part. A row of zeros ends each list. */
typedef struct text_field {
    uint8_t number;
    uint16_t member;
} text_field;

#define TEXT(number, member)                                                                       \
    {                                                                                              \
        number, offsetof(onnxsize_part, member)                                                    \
    }

static const text_field text_fields[ONS_ENTRY + 1][6] = {
    [ONS_MODEL] = {TEXT(ONS_MODEL_PRODUCER_NAME, producer_name),
                   TEXT(ONS_MODEL_PRODUCER_VERSION, producer_version),
                   TEXT(ONS_MODEL_DOMAIN, domain), TEXT(ONS_MODEL_DOC, doc)},
    [ONS_FUNCTION] = {TEXT(ONS_FUNCTION_NAME, name), TEXT(ONS_FUNCTION_DOMAIN, domain),
                      TEXT(ONS_FUNCTION_OVERLOAD, overload), TEXT(ONS_FUNCTION_DOC, doc)},
    [ONS_GRAPH] = {TEXT(ONS_GRAPH_NAME, name), TEXT(ONS_GRAPH_DOC, doc)},
    [ONS_NODE] = {TEXT(ONS_NODE_NAME, name), TEXT(ONS_NODE_OP_TYPE, op_type),
                  TEXT(ONS_NODE_DOMAIN, domain), TEXT(ONS_NODE_OVERLOAD, overload),
                  TEXT(ONS_NODE_DOC, doc)},
    [ONS_ATTRIBUTE] = {TEXT(ONS_ATTRIBUTE_NAME, name), TEXT(ONS_ATTRIBUTE_STRING, text),
                       TEXT(ONS_ATTRIBUTE_REFERENCE, reference), TEXT(ONS_ATTRIBUTE_DOC, doc)},
    [ONS_VALUE_INFO] = {TEXT(ONS_VALUE_NAME, name), TEXT(ONS_VALUE_DOC, doc)},
    [ONS_DIM] = {TEXT(ONS_DIM_PARAM, name)},
    [ONS_OPSET] = {TEXT(ONS_OPSET_DOMAIN, domain)},
    [ONS_ENTRY] = {TEXT(ONS_ENTRY_KEY, name), TEXT(ONS_ENTRY_VALUE, text)},
};

/* A TypeProto is one of these: the last that it has. */
static const uint8_t forms[] = {ONNXSIZE_FORM_TENSOR,        ONNXSIZE_FORM_SEQUENCE,
                                ONNXSIZE_FORM_MAP,           ONNXSIZE_FORM_OPAQUE,
                                ONNXSIZE_FORM_SPARSE_TENSOR, ONNXSIZE_FORM_OPTIONAL};

static int64_t integer_of(const ons_summary *summary, uint8_t number)
{
    const ons_occurrences *found = ons_summary_field(summary, number);
    return found ? (int64_t)found->value : 0;
}

/* Moves `inside` to the message in one of its fields. If there is no such field, zeroes it. */
static bool descend(onnxsize_graph_reader *reader, ons_inside *inside, uint8_t number,
                    uint64_t after)
{
    ons_inside inner = {.message = ons_rule_message(ons_schema[inside->message][number])};
    const bool found =
        ons_single_field(reader, &inside->span, inside->message, number, after, &inner.span);
    *inside = found ? inner : (ons_inside){0};
    return found;
}

/* `inside` arrives at a TypeProto. */
static void fill_type(onnxsize_graph_reader *reader, ons_inside *inside, onnxsize_part *part)
{
    const ons_summary *summary = ons_summarize(reader, &inside->span, ONS_TYPE);
    uint64_t last = 0;
    /* A field of another form clears the type, so pieces before the last such field are void. */
    uint64_t rival = 0;
    for (size_t i = 0; i < ONS_LENGTH(forms); i++) {
        const ons_occurrences *found = ons_summary_field(summary, forms[i]);
        if (!found)
            continue;
        rival = ons_max(rival, ons_min(last, found->end));
        if (found->end > last) {
            last = found->end;
            part->form = forms[i];
        }
    }
    if (!part->form || part->form == ONNXSIZE_FORM_OPAQUE)
        *inside = (ons_inside){0};
    if (!inside->message || !descend(reader, inside, (uint8_t)part->form, rival) ||
        inside->message == ONS_SEQUENCE_OF)
        return;
    summary = ons_summarize(reader, &inside->span, inside->message);
    part->type = (int32_t)integer_of(summary, ONS_TYPE_ELEMENT);
    if (inside->message == ONS_TENSOR_OF && descend(reader, inside, ONS_TYPE_SHAPE, 0)) {
        const ons_occurrences *dims =
            ons_summary_field(ons_summarize(reader, &inside->span, ONS_DIMS), ONS_SHAPE_DIM);
        part->rank = dims ? dims->count : 0;
    }
}

static uint64_t tensor_at(onnxsize_graph_reader *reader, const ons_span *content)
{
    const uint64_t index =
        ons_structure_tensor_at(&reader->structure, content->begin, reader->next_tensor);
    reader->next_tensor = (size_t)index + 1;
    if (index == ONNXSIZE_NONE)
        ons_error_set(&reader->error, ONNXSIZE_ERROR_FORMAT,
                      "the model has changed since it was opened; open it again");
    return index;
}

static void fill_attribute(onnxsize_graph_reader *reader, const ons_span *span,
                           const ons_summary *summary, onnxsize_part *part)
{
    part->type = (int32_t)integer_of(summary, ONS_ATTRIBUTE_TYPE);
    part->integer = integer_of(summary, ONS_ATTRIBUTE_INT);
    const ons_occurrences *real = ons_summary_field(summary, ONS_ATTRIBUTE_FLOAT);
    if (real)
        part->real = ons_float_at(reader, real->offset);
    ons_span tensor;
    if (ons_summary_field(summary, ONS_ATTRIBUTE_TENSOR) &&
        ons_single_field(reader, span, ONS_ATTRIBUTE, ONS_ATTRIBUTE_TENSOR, 0, &tensor))
        part->index = tensor_at(reader, &tensor);
}

/* A dimension has a length or a symbol: whichever came last. */
static void fill_dim(const ons_summary *summary, onnxsize_part *part)
{
    const ons_occurrences *length = ons_summary_field(summary, ONS_DIM_VALUE);
    const ons_occurrences *symbol = ons_summary_field(summary, ONS_DIM_PARAM);
    part->integer = -1;
    if (length && (!symbol || symbol->end < length->end)) {
        part->integer = (int64_t)length->value;
        part->name.size = 0;
    }
}

static void fill_model(const onnxsize_graph_reader *reader, const ons_summary *summary,
                       onnxsize_part *part)
{
    const ons_index *index = &reader->model->index;
    part->version = integer_of(summary, ONS_MODEL_VERSION);
    part->ir_version = (int64_t)index->ir_version;
    if (reader->tensor_count > index->tensors.count && index->version_frame)
        part->ir_version = (int64_t)ons_max(index->ir_version, ONS_FREE_INITIALIZERS);
}

void ons_part_fill_tensor(const onnxsize_model *model, uint64_t index, onnxsize_part *part)
{
    if (index == ONNXSIZE_NONE)
        return;
    const ons_tensor *tensor = &model->tensors.items[index];
    part->index = index;
    part->type = tensor->type;
    part->rank = tensor->rank;
    part->name = (onnxsize_string){tensor->name, tensor->name_size};
}

void ons_part_fill(onnxsize_graph_reader *reader, ons_inside *inside, onnxsize_part *part)
{
    const ons_span *span = &inside->span;
    if (inside->message == ONS_TENSOR) {
        ons_part_fill_tensor(reader->model, tensor_at(reader, span), part);
        return;
    }
    const ons_summary *summary = ons_summarize(reader, span, inside->message);
    for (const text_field *row = text_fields[inside->message]; row->number; row++) {
        const ons_occurrences *found = ons_summary_field(summary, row->number);
        if (found)
            *(onnxsize_string *)(void *)((char *)part + row->member) =
                ons_text_between(reader, found->offset, found->end);
    }
    switch (inside->message) {
    case ONS_MODEL:
        fill_model(reader, summary, part);
        break;
    case ONS_OPSET:
        part->version = integer_of(summary, ONS_OPSET_VERSION);
        break;
    case ONS_ATTRIBUTE:
        fill_attribute(reader, span, summary, part);
        break;
    case ONS_VALUE_INFO:
        if (descend(reader, inside, ONS_VALUE_TYPE, 0))
            fill_type(reader, inside, part);
        break;
    case ONS_TYPE:
        fill_type(reader, inside, part);
        break;
    case ONS_DIM:
        fill_dim(summary, part);
        break;
    default:
        break;
    }
}
