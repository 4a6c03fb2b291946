/* Copying a part's list of numbers, whether they are packed, unpacked or both. */
#include "graph/list.h"

/* The caller's array, and how many numbers there have been. */
typedef struct collector {
    void *items;
    size_t capacity;
    uint64_t count;
} collector;

static void collect_integer(collector *c, int64_t value)
{
    if (c->count < c->capacity)
        ((int64_t *)c->items)[c->count] = value;
    c->count++;
}

static void collect_floats(onnxsize_graph_reader *reader, const ons_field *field, collector *c)
{
    if (ons_splits_a_value(ONS_FIXED32, field->end - field->offset)) {
        ons_malformed(field->start, ONS_SPLIT_VALUE, &reader->error);
        return;
    }
    uint64_t at = field->offset;
    for (; at < field->end && c->count < c->capacity; at += sizeof(float))
        ((float *)c->items)[c->count++] = ons_float_at(reader, at);
    c->count += (field->end - at) / sizeof(float);
}

static void collect_varints(onnxsize_graph_reader *reader, const ons_field *field, collector *c)
{
    if (field->wire == ONS_VARINT) {
        collect_integer(c, (int64_t)field->value);
        return;
    }
    for (uint64_t at = field->offset, value = 0; at < field->end;) {
        const ons_view rest = {reader->structure.bytes + at, (size_t)(field->end - at)};
        const size_t length = ons_varint_decode(rest, &value);
        if (!length) {
            ons_malformed(at, ONS_BROKEN_VARINT, &reader->error);
            return;
        }
        collect_integer(c, (int64_t)value);
        at += length;
    }
}

static void collect_fields(onnxsize_graph_reader *reader, const ons_inside *inside, uint8_t number,
                           collector *c)
{
    const bool floats = ons_rule_wire(ons_schema[inside->message][number]) == ONS_FIXED32;
    ons_span rest = ons_narrow(reader, &inside->span, inside->message, number);
    ons_field field;
    while (!ons_reader_failed(reader) && ons_take_field(reader, &rest, inside->message, &field))
        if (field.number == number)
            (floats ? collect_floats : collect_varints)(reader, &field, c);
}

static void collect_integers(onnxsize_graph_reader *reader, const onnxsize_part *part, collector *c)
{
    const ons_inside inside = ons_part_inside(part);
    if (inside.message == ONS_ATTRIBUTE) {
        collect_fields(reader, &inside, ONS_ATTRIBUTE_INTS, c);
    } else if (inside.message == ONS_SPARSE) {
        collect_fields(reader, &inside, ONS_SPARSE_DIMS, c);
    } else if (inside.message == ONS_DIMS) {
        onnxsize_part dim = {.struct_size = sizeof dim};
        while (onnxsize_graph_next(reader, part, ONNXSIZE_PART_DIM, &dim))
            collect_integer(c, dim.integer);
    } else if (part->kind == ONNXSIZE_PART_TENSOR && part->index < reader->tensor_count) {
        const ons_tensor *tensor = &reader->model->tensors.items[part->index];
        for (size_t i = 0; i < tensor->rank; i++)
            collect_integer(c, ons_tensor_dims(tensor)[i]);
    }
}

uint64_t onnxsize_graph_numbers(onnxsize_graph_reader *reader, const onnxsize_part *part,
                                int32_t type, void *numbers, size_t capacity)
{
    if (!reader || ons_reader_failed(reader) || !ons_part_is_usable(reader, part, __func__))
        return 0;
    collector c = {numbers, capacity, 0};
    const ons_inside inside = ons_part_inside(part);
    if ((type != ONNXSIZE_TYPE_INT64 && type != ONNXSIZE_TYPE_FLOAT) || (capacity && !numbers))
        ons_error_set(&reader->error, ONNXSIZE_ERROR_ARGUMENT,
                      "%s: give ONNXSIZE_TYPE_INT64 or ONNXSIZE_TYPE_FLOAT, and room for "
                      "`capacity` of them",
                      __func__);
    else if (part->kind && type == ONNXSIZE_TYPE_INT64)
        collect_integers(reader, part, &c);
    else if (part->kind == ONNXSIZE_PART_ATTRIBUTE)
        collect_fields(reader, &inside, ONS_ATTRIBUTE_FLOATS, &c);
    return ons_reader_failed(reader) ? 0 : c.count;
}
