/* Reading an input's ValueInfoProto, and comparing a payload's type and shape with it. */
#include "index/input.h"

#include "schema/iterator.h"
#include "schema/types.h"

/* The fields to follow from a value down to a dimension: type, tensor_type, shape, dim. */
static const uint8_t path_to_dim[] = {ONS_VALUE_TYPE, ONS_TYPE_TENSOR, ONS_TYPE_SHAPE,
                                      ONS_SHAPE_DIM};

static onnxsize_status read_input(ons_iterator value, ons_input *input)
{
    ons_iterator levels[ONS_LENGTH(path_to_dim) + 1] = {value};
    for (size_t count = 1; count;) {
        ons_iterator *it = &levels[count - 1];
        if (!ons_next(it)) {
            ONS_TRY(it->status);
            count--;
        } else if (it->message == ONS_DIM) {
            /* The two are a oneof, so the later one replaces the other. */
            if (it->number == ONS_DIM_VALUE || it->number == ONS_DIM_PARAM)
                input->dims.items[input->dims.count - 1] =
                    it->number == ONS_DIM_VALUE ? (int64_t)it->field.value : -1;
        } else if (it->message == ONS_TENSOR_OF && it->number == ONS_TYPE_ELEMENT) {
            input->type = (int32_t)(uint32_t)it->field.value;
        } else if (it->number == path_to_dim[count - 1]) {
            levels[count++] = ons_enter(it);
            input->has_shape |= it->message == ONS_TENSOR_OF;
            if (it->message != ONS_DIMS)
                continue;
            if (!ONS_RESERVE(it->cursor->heap, input->dims, 1))
                return ONS_NO_MEMORY(it->error);
            input->dims.items[input->dims.count++] = -1;
        }
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_input_reconcile(const ons_index *index, uint32_t frame, ons_input *input,
                                    onnxsize_payload *payload, onnxsize_error *error)
{
    ons_cursor cursor = ons_index_cursor(index);
    const onnxsize_status status =
        read_input(ons_frame_iterator(index, frame, &cursor, error), input);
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
