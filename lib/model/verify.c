/* Saying what is wrong with a tensor. */
#include "model/verify.h"

#include "data/payload.h"
#include "model/binding.h"
#include "model/origin.h"
#include "model/values.h"

#define BAD_RANGE "its offset or length is not a plain number, or is negative or too large"

static const char *const defect_texts[] = {
    [ONS_WRONG_FIELD] = "its values are in a field that belongs to another type",
    [ONS_TWO_PLACES] = "it has data in two places (raw, typed, external), and readers disagree",
    [ONS_NO_LOCATION] = "it is marked external but has no location",
    [ONS_NO_LENGTH] = "it is external with no length, and its type does not tell its size",
    [ONS_CANNOT_REFER] = "it is marked external, which strings and tensors in pieces cannot be",
};

static uint64_t values_needed(const ons_tensor *tensor)
{
    uint64_t elements = 0;
    uint64_t bytes = 0;
    ons_type_size(tensor->type, ons_tensor_dims(tensor), tensor->rank, &elements, &bytes);
    return ons_type_values(tensor->type, elements);
}

/* Puts the tensor before the fault that `error` tells of, and the way out after it. */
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

static onnxsize_status mismatch(const ons_tensor *tensor, bool values, uint64_t found,
                                onnxsize_error *error)
{
    ons_error_set(error, ONNXSIZE_ERROR_FORMAT, "%s %s %s but its shape needs %s",
                  values ? "it has" : "its length is", ONS_COUNT(found),
                  values ? "values" : "bytes",
                  ONS_COUNT(values ? values_needed(tensor) : tensor->bytes));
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
    if (tensor->defect == ONS_WRONG_LENGTH || tensor->defect == ONS_WRONG_COUNT)
        return mismatch(tensor, tensor->defect == ONS_WRONG_COUNT, tensor->found, error);
    if (tensor->defect) {
        ONS_TRY(ons_tensor_has_size(tensor, error));
        return refuse(tensor, defect_texts[tensor->defect], error);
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

onnxsize_status ons_meter_tick(ons_meter *meter, const onnxsize_model *model, uint64_t read,
                               onnxsize_error *error)
{
    meter->unreported += read;
    if (meter->unreported < ONS_MIB)
        return ONNXSIZE_OK;
    meter->unreported = 0;
    return ons_progress(meter->progress, meter->user, meter->done, model->tensor_bytes, error);
}

onnxsize_status ons_tensor_verify(const onnxsize_model *model, const ons_tensor *tensor,
                                  ons_cursor *cursor, ons_meter *meter, onnxsize_error *error)
{
    return ons_tensor_survey(model, tensor, cursor, meter, NULL, NULL, error);
}

onnxsize_status ons_tensor_survey(const onnxsize_model *model, const ons_tensor *tensor,
                                  ons_cursor *cursor, ons_meter *meter, ons_arena *arena,
                                  const ons_typed_position **positions, onnxsize_error *error)
{
    if (tensor->storage != ONNXSIZE_STORAGE_TYPED && !ons_binding_of(tensor)) {
        if (tensor->flags & ONS_ALSO_RAW)
            ONS_TRY(ons_tensor_copies_agree(model, tensor, error));
        return ons_tensor_is_sound(model, tensor, error);
    }
    ons_origin origin;
    ons_origin_of(model, tensor, &origin);
    tensor = origin.tensor;
    if (!(origin.payload.flags & ONS_PAYLOAD_TYPED) || ons_tensor_is_opaque(tensor) ||
        tensor->type == ONNXSIZE_TYPE_STRING)
        return ONNXSIZE_OK;
    const ons_frame *frame = &origin.model->index.frames.items[tensor->frame];
    const uint64_t needed = values_needed(tensor);
    ons_typed_position *found = NULL;
    /* A value takes a byte or more, so a shape that claims more of them will fail below. */
    if (positions && needed > ONS_TYPED_STEP && needed <= frame->size) {
        *positions = found =
            ons_arena_allocate(&model->heap, arena, (needed / ONS_TYPED_STEP + 1) * sizeof *found);
        if (!found)
            return ONS_NO_MEMORY(error);
    }
    ons_typed typed;
    ons_typed_init(&typed, tensor->type, tensor->offset, frame->offset + frame->size);
    ons_cursor_attach(cursor, origin.payload.source);
    while (typed.at < typed.end) {
        const uint64_t from = typed.at;
        if (found && typed.index < needed)
            found[typed.index / ONS_TYPED_STEP] = (ons_typed_position){typed.at, typed.run_end};
        ONS_TRY(ons_about_tensor(ons_typed_advance(&typed, cursor, ONS_TYPED_STEP, NULL, error),
                                 ons_tensor_name(tensor), error));
        if (meter)
            ONS_TRY(ons_meter_tick(meter, model, typed.at - from, error));
    }
    if (typed.index != needed)
        return mismatch(tensor, true, typed.index, error);
    return ONNXSIZE_OK;
}

onnxsize_status ons_tensor_has_raw_bytes(const onnxsize_model *model, const ons_tensor *tensor,
                                         onnxsize_error *error)
{
    if (tensor->type == ONNXSIZE_TYPE_STRING || ons_tensor_is_opaque(tensor))
        return ONS_FAIL(
            error, ONNXSIZE_ERROR_ARGUMENT,
            "tensor %s has no raw bytes: it holds strings, or values of an unknown form",
            ONS_NAME(ons_tensor_name(tensor)));
    ONS_TRY(ons_tensor_has_data(model, tensor, error));
    if (tensor->type == ONNXSIZE_TYPE_BOOL)
        ONS_TRY(ons_tensor_values_fit(model, tensor, error));
    ons_cursor cursor = ons_index_cursor(&model->index);
    const onnxsize_status status = ons_tensor_verify(model, tensor, &cursor, NULL, error);
    ons_cursor_free(&cursor);
    return status;
}
