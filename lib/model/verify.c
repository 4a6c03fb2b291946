/* Counting a tensor's varints, which is the only way to learn whether it has as many as its shape
 * needs. */
#include "model/verify.h"

#include "model/binding.h"
#include "model/origin.h"
#include "model/value_faults.h"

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
    if (!origin.encoding.typed || ons_tensor_is_opaque(tensor) ||
        tensor->type == ONNXSIZE_TYPE_STRING)
        return ONNXSIZE_OK;
    const ons_frame *frame = &origin.model->index.frames.items[tensor->frame];
    const uint64_t needed = ons_tensor_values_needed(tensor);
    ons_typed_position *found = NULL;
    /* Each value takes at least a byte. A shape that claims more values than the tensor has bytes
     * fails below, and must not make us allocate for them first. */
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
        return ons_tensor_wrong_count(tensor, typed.index, error);
    return ONNXSIZE_OK;
}

onnxsize_status ons_tensor_has_raw_bytes(const onnxsize_model *model, const ons_tensor *tensor,
                                         onnxsize_error *error)
{
    if (ons_tensor_lies_raw(tensor))
        return ONNXSIZE_OK;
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
