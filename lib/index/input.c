/* Reading a ValueInfoProto, and holding a payload against it. */
#include "index/input.h"

#include "schema/fields.h"
#include "schema/types.h"

/* The fields that lead from a value to one of its dimensions. */
static const uint8_t path_to_dim[] = {ONS_VALUE_TYPE, ONS_TYPE_TENSOR, ONS_TYPE_SHAPE,
                                      ONS_SHAPE_DIM};

enum { IN_TENSOR_TYPE = 2, IN_SHAPE = 3, IN_DIM = 4 };

static onnxsize_status read_input(ons_cursor *cursor, const ons_frame *frame, ons_input *input,
                                  onnxsize_error *error)
{
    uint64_t ends[IN_DIM + 1] = {frame->offset + frame->size};
    size_t depth = 0;
    for (uint64_t at = frame->offset; at < ends[0];) {
        while (at == ends[depth])
            depth--;
        ons_field field;
        ONS_TRY(ons_cursor_parse(cursor, at, ends[depth], &field, error));
        at = field.end;
        if (depth < IN_DIM && ons_field_is_message(&field, path_to_dim[depth])) {
            at = field.offset;
            ends[++depth] = field.end;
            input->has_shape |= depth == IN_SHAPE;
            if (depth != IN_DIM)
                continue;
            if (!ONS_RESERVE(cursor->heap, input->dims, 1))
                return ONS_NO_MEMORY(error);
            input->dims.items[input->dims.count++] = -1;
        } else if (field.wire != ONS_VARINT) {
            continue;
        } else if (depth == IN_TENSOR_TYPE && field.number == ONS_TYPE_ELEMENT) {
            input->type = (int32_t)(uint32_t)field.value;
        } else if (depth == IN_DIM && field.number == ONS_DIM_VALUE && input->dims.count) {
            input->dims.items[input->dims.count - 1] = (int64_t)field.value;
        }
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_input_reconcile(const ons_index *index, uint32_t frame, ons_input *input,
                                    onnxsize_payload *payload, onnxsize_error *error)
{
    ons_cursor cursor = ons_index_cursor(index);
    const onnxsize_status status = read_input(&cursor, &index->frames.items[frame], input, error);
    ons_cursor_free(&cursor);
    ONS_TRY(status);

    const int64_t *dims = input->dims.items;
    const size_t rank = input->dims.count;
    if (!payload->type) {
        uint64_t elements = 0;
        uint64_t bytes = 0;
        if (!input->type || !input->has_shape || rank > UINT32_MAX ||
            !ons_type_size(input->type, dims, rank, &elements, &bytes))
            return ONS_FAIL(
                error, ONNXSIZE_ERROR_ARGUMENT,
                "the input has no fixed type and shape, so the payload must state them");
        payload->type = input->type;
        payload->rank = (uint32_t)rank;
        payload->dims = dims;
        return ONNXSIZE_OK;
    }
    bool suits = payload->type == input->type && (!input->has_shape || payload->rank == rank);
    for (size_t i = 0; suits && i < rank; i++)
        suits = dims[i] < 0 || dims[i] == payload->dims[i];
    if (suits)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                    "the input is %s%s but the payload is %s%s; convert or reshape the payload",
                    ons_type_name(input->type), input->has_shape ? ONS_SHAPE(dims, rank) : "",
                    ons_type_name(payload->type), ONS_SHAPE(payload->dims, payload->rank));
}
