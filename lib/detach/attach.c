/* Undoes a detach: each reference is bound to the weight that it names. */
#include "base/abi.h"
#include "detach/guard.h"
#include "detach/reference.h"
#include "model/bind.h"
#include "model/data_file.h"

typedef struct attaching {
    onnxsize_model *model;
    const onnxsize_model *from;
    ons_text key;
    uint32_t cast; /* ONNXSIZE_PAYLOAD_CAST, ONNXSIZE_PAYLOAD_SATURATE or 0 */
    ons_cursor cursor;
    onnxsize_error *error;
} attaching;

/* As onnx does, takes raw_data beside a reference for the tensor's new content. */
static onnxsize_status bind_new_bytes(attaching *a, size_t number, const ons_field *raw)
{
    const onnxsize_payload payload = {.struct_size = sizeof payload,
                                      .size = raw->value,
                                      .offset = raw->offset,
                                      .source = &a->model->index.source};
    return onnxsize_model_bind_at(a->model, number, &payload, a->error);
}

static onnxsize_status attach_tensor(attaching *a, size_t number)
{
    const ons_tensor *tensor = &a->model->tensors.items[number];
    if (tensor->storage == ONNXSIZE_STORAGE_BOUND)
        return ONNXSIZE_OK;
    ons_detached reference;
    ONS_TRY(ons_detached_read(&a->model->index, number, a->key, &a->cursor, &reference, a->error));
    if (reference.weight == ONNXSIZE_NONE)
        return ONNXSIZE_OK;
    if (reference.typed)
        return ONS_FAIL(a->error, ONNXSIZE_ERROR_FORMAT,
                        "tensor %s is detached and has typed values too; give its new content as "
                        "raw_data, or clear its external_data and data_location",
                        ONS_NAME(ons_tensor_name(tensor)));
    if (reference.raw.value)
        return bind_new_bytes(a, number, &reference.raw);
    if (reference.weight >= a->from->tensors.count)
        return ONS_FAIL(a->error, ONNXSIZE_ERROR_NOT_FOUND,
                        "tensor %s refers to weight %s, which the model that it was detached from "
                        "lacks; was its location changed, or is that another model?",
                        ONS_NAME(ons_tensor_name(tensor)), ONS_COUNT(reference.weight));
    return ons_model_bind_from(a->model, number, a->from, reference.weight, a->cast,
                               "ONNXSIZE_ATTACH_CAST", a->error);
}

onnxsize_status onnxsize_model_attach(onnxsize_model *model, const onnxsize_model *from,
                                      const char *key, uint32_t flags, onnxsize_error *error)
{
    if (!model || !from)
        return ONS_NULL_ARGUMENT(error);
    attaching a = {.model = model, .from = from, .error = error};
    ONS_TRY(ons_key_in(&a.key, key, error));
    ONS_TRY(ons_check_option(flags < 2 * ONNXSIZE_ATTACH_SATURATE, "flags", error));
    a.cast = flags & ONNXSIZE_ATTACH_SATURATE ? ONNXSIZE_PAYLOAD_SATURATE
             : flags & ONNXSIZE_ATTACH_CAST   ? ONNXSIZE_PAYLOAD_CAST
                                              : 0;
    if (!(flags & ONNXSIZE_ATTACH_EDITED))
        ONS_TRY(ons_guard_weights(model, from, a.key, error));
    a.cursor = ons_index_cursor(&model->index);
    onnxsize_status status = ONNXSIZE_OK;
    for (size_t i = 0; i < model->index.tensors.count && status == ONNXSIZE_OK; i++)
        status = attach_tensor(&a, i);
    ons_cursor_free(&a.cursor);
    ONS_TRY(status);
    return ons_model_borrow_side_files(model, from, error);
}
