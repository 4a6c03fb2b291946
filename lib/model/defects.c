/* Putting a tensor's defect into words. */
#include "model/defects.h"

#include "schema/types.h"

#define BAD_RANGE "its offset or length is not a plain number, or is negative or too large"

static const char *defect_text(uint8_t defect)
{
    switch (defect) {
    case ONS_WRONG_FIELD:
        return "its values are in a field that belongs to another type";
    case ONS_TWO_PLACES:
        return "it has data in two places (raw, typed, external), and readers disagree";
    case ONS_NO_LOCATION:
        return "it is marked external but has no location";
    case ONS_NO_LENGTH:
        return "it is external with no length, and its type does not tell its size";
    case ONS_CANNOT_REFER:
        return "it is marked external, which strings and tensors in pieces cannot be";
    default:
        return "it contradicts itself";
    }
}

uint64_t ons_tensor_values_needed(const ons_tensor *tensor)
{
    uint64_t elements = 0;
    uint64_t bytes = 0;
    ons_type_size(tensor->type, ons_tensor_dims(tensor), tensor->rank, &elements, &bytes);
    return ons_type_values(tensor->type, elements);
}

/* Adds the tensor's name before the message in `error`, and what to do about it after. */
static onnxsize_status blame(const ons_tensor *tensor, onnxsize_error *error)
{
    ons_error_prefix(error, "tensor %s, %s%s: ", ONS_NAME(ons_tensor_name(tensor)),
                     ons_type_name(tensor->type), ONS_SHAPE(ons_tensor_dims(tensor), tensor->rank));
    ons_error_append(error, "; export the model again");
    return ONNXSIZE_ERROR_FORMAT;
}

static onnxsize_status refuse(const ons_tensor *tensor, const char *why, onnxsize_error *error)
{
    ons_error_set(error, ONNXSIZE_ERROR_FORMAT, "%s", why);
    return blame(tensor, error);
}

onnxsize_status ons_tensor_wrong_count(const ons_tensor *tensor, uint64_t found,
                                       onnxsize_error *error)
{
    ons_error_set(error, ONNXSIZE_ERROR_FORMAT, "it has %s values but its shape needs %s",
                  ONS_COUNT(found), ONS_COUNT(ons_tensor_values_needed(tensor)));
    return blame(tensor, error);
}

static onnxsize_status wrong_length(const ons_tensor *tensor, onnxsize_error *error)
{
    ons_error_set(error, ONNXSIZE_ERROR_FORMAT, "its length is %s bytes but its shape needs %s",
                  ONS_COUNT(tensor->found), ONS_COUNT(tensor->bytes));
    return blame(tensor, error);
}

onnxsize_status ons_tensor_has_size(const ons_tensor *tensor, onnxsize_error *error)
{
    if (tensor->defect == ONS_BAD_SHAPE)
        return refuse(tensor, "its shape is negative or too large", error);
    return tensor->defect == ONS_BAD_RANGE ? refuse(tensor, BAD_RANGE, error) : ONNXSIZE_OK;
}

onnxsize_status ons_tensor_is_sound(const onnxsize_model *model, const ons_tensor *tensor,
                                    onnxsize_error *error)
{
    if (tensor->defect == ONS_WRONG_LENGTH)
        return wrong_length(tensor, error);
    if (tensor->defect == ONS_WRONG_COUNT)
        return ons_tensor_wrong_count(tensor, tensor->found, error);
    if (tensor->defect) {
        ONS_TRY(ons_tensor_has_size(tensor, error));
        return refuse(tensor, defect_text(tensor->defect), error);
    }
    if (tensor->storage != ONNXSIZE_STORAGE_MEMORY)
        return ONNXSIZE_OK;
    if (!(model->index.options.flags & ONNXSIZE_OPEN_TRUST_ADDRESSES))
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                        "tensor %s: its data is at a memory address, which is followed only in a "
                        "model opened as trusted, in the process that made it",
                        ONS_NAME(ons_tensor_name(tensor)));
    if (tensor->bytes && (!tensor->offset || tensor->bytes > UINTPTR_MAX ||
                          tensor->offset > UINTPTR_MAX - tensor->bytes))
        return refuse(tensor, BAD_RANGE, error);
    return ONNXSIZE_OK;
}

onnxsize_status ons_tensor_has_data(const onnxsize_model *model, const ons_tensor *tensor,
                                    onnxsize_error *error)
{
    if (tensor->storage != ONNXSIZE_STORAGE_MISSING)
        return ons_tensor_is_sound(model, tensor, error);
    return ONS_FAIL(
        error, ONNXSIZE_ERROR_NO_DATA,
        "tensor %s, %s%s, has no data; bind a payload to it, or export the model with its weights",
        ONS_NAME(ons_tensor_name(tensor)), ons_type_name(tensor->type),
        ONS_SHAPE(ons_tensor_dims(tensor), tensor->rank));
}
