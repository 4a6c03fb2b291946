/* Giving tensors their payloads, and adding initializers. A call that fails changes nothing. */
#include "model/bind.h"

#include "base/abi.h"
#include "data/payload_reader.h"
#include "index/input.h"
#include "model/binding.h"
#include "model/find.h"
#include "model/verify.h"
#include "schema/tensor_encode.h"

/* Gives the model tensors of its own to edit, with room for one more. */
static onnxsize_status begin_edit(onnxsize_model *model, onnxsize_error *error)
{
    if (model->tensors.capacity)
        return ONS_RESERVE(&model->heap, model->tensors, 1) ? ONNXSIZE_OK : ONS_NO_MEMORY(error);
    ons_tensors copy = {0};
    if (!ONS_RESERVE(&model->heap, copy, model->tensors.count + 1))
        return ONS_NO_MEMORY(error);
    copy.count = model->tensors.count;
    if (copy.count)
        memcpy(copy.items, model->tensors.items, copy.count * sizeof *copy.items);
    model->tensors = copy;
    return ONNXSIZE_OK;
}

onnxsize_status ons_model_begin_draft(const onnxsize_model *model, onnxsize_model *draft,
                                      onnxsize_error *error)
{
    *draft = *model;
    draft->tensors.capacity = 0;
    ONS_TRY(begin_edit(draft, error));
    ons_bindings_hold(draft->tensors.items, draft->tensors.count);
    return ONNXSIZE_OK;
}

void ons_model_end_draft(onnxsize_model *draft)
{
    if (!draft->tensors.capacity)
        return;
    ons_bindings_release(draft->tensors.items, draft->tensors.count);
    ons_free(&draft->heap, draft->tensors.items);
}

static ons_caller caller_of(const onnxsize_model *model, const char *call)
{
    return (ons_caller){call, model->index.options.spellings, ONS_CAST_TERM};
}

/* Settles the caller's payload against a tensor. */
static onnxsize_status settle(const onnxsize_model *model, const ons_tensor *tensor,
                              const onnxsize_payload *theirs, const ons_caller *caller,
                              ons_payload *ours, onnxsize_error *error)
{
    const bool unsized = tensor->flags & ONS_UNSIZED;
    if (tensor->defect == ONS_BAD_SHAPE || tensor->flags & ONS_SPLIT ||
        (unsized && ons_type_of(tensor->type)->bits))
        return ONS_FAIL(
            error, ONNXSIZE_ERROR_FORMAT,
            "it cannot be bound: its shape is invalid, or it is a segment or in pieces");
    const onnxsize_payload shape = {.type = tensor->type,
                                    .rank = tensor->rank,
                                    .size = unsized ? ONNXSIZE_NONE : tensor->bytes,
                                    .dims = ons_tensor_dims(tensor)};
    ONS_TRY(ons_payload_settle(ours, theirs, &shape, caller, error));
    return ons_check_option(model->tensor_bytes - tensor->bytes + ours->payload.size <=
                                ONS_MAX_BYTES,
                            "the size of all tensors together", error);
}

/* Gives a tensor `size` bytes: a binding, which it takes over, or else `data`. With neither it has
 * no data yet. */
static void replace_bytes(onnxsize_model *model, ons_tensor *tensor, uint64_t size,
                          ons_binding *binding, const void *data)
{
    ons_bindings_release(tensor, 1);
    model->tensor_bytes = model->tensor_bytes - tensor->bytes + size;
    tensor->bytes = size;
    tensor->storage = binding || data || !size ? ONNXSIZE_STORAGE_BOUND : ONNXSIZE_STORAGE_MISSING;
    tensor->defect = ONS_SOUND;
    tensor->flags &= ONS_UNSIZED | ONS_AT_DEPTH | ONS_NAMELESS | ONS_PADDED;
    if (binding) {
        tensor->binding = binding;
    } else {
        tensor->data = data;
        tensor->flags |= data || !size ? ONS_POINTER : 0;
    }
}

void ons_model_set_pointer(onnxsize_model *model, size_t index, const void *data)
{
    ons_tensor *tensor = &model->tensors.items[index];
    replace_bytes(model, tensor, tensor->bytes, NULL, data);
}

onnxsize_status ons_model_bind_unread(onnxsize_model *draft, size_t index, ons_binding **shared,
                                      onnxsize_error *error)
{
    ons_tensor *tensor = &draft->tensors.items[index];
    const bool first = !*shared;
    if (first && !(*shared = ons_binding_create(&draft->heap, 0)))
        return ONS_NO_MEMORY(error);
    (*shared)->payload.size = tensor->bytes; /* with a size and no bytes, reading it fails */
    replace_bytes(draft, tensor, tensor->bytes, *shared, NULL);
    if (!first)
        ons_bindings_hold(tensor, 1);
    return ONNXSIZE_OK;
}

/* A binding that holds the payload's raw bytes. */
static onnxsize_status copy_bytes(const onnxsize_allocator *heap, const ons_payload *settled,
                                  ons_binding **binding, onnxsize_error *error)
{
    const onnxsize_payload *payload = &settled->payload;
    *binding = ons_binding_create(heap, payload->size);
    if (!*binding)
        return ONS_NO_MEMORY(error);
    char *copy = (char *)(*binding + 1);
    (*binding)->payload =
        (onnxsize_payload){.flags = ONNXSIZE_PAYLOAD_LITTLE_ENDIAN | ONNXSIZE_PAYLOAD_COPY,
                           .type = payload->type,
                           .rank = payload->rank,
                           .size = payload->size,
                           .dims = payload->dims,
                           .data = copy};
    const onnxsize_status status = ons_payload_copy(heap, settled, copy, error);
    if (status != ONNXSIZE_OK)
        ons_free(heap, *binding);
    return status;
}

/* A binding that holds the payload, its source and its strides. Its `dims` are the tensor's own. */
static onnxsize_status copy_payload(const onnxsize_allocator *heap, const onnxsize_payload *payload,
                                    int32_t cast_from, ons_binding **binding, onnxsize_error *error)
{
    const size_t strides_size = payload->strides ? payload->rank * sizeof *payload->strides : 0;
    const size_t source_size = payload->source ? sizeof *payload->source : 0;
    *binding = ons_binding_create(heap, strides_size + source_size);
    if (!*binding)
        return ONS_NO_MEMORY(error);
    char *extra = (char *)(*binding + 1);
    (*binding)->payload = *payload;
    (*binding)->cast_from = cast_from;
    if (payload->strides)
        (*binding)->payload.strides = memcpy(extra, payload->strides, strides_size);
    if (payload->source)
        (*binding)->payload.source = memcpy(extra + strides_size, payload->source, source_size);
    return ONNXSIZE_OK;
}

static onnxsize_status attach(onnxsize_model *model, ons_tensor *tensor,
                              const onnxsize_payload *theirs, const ons_caller *caller,
                              bool may_be_bare, onnxsize_error *error)
{
    ons_payload in;
    ONS_TRY(settle(model, tensor, theirs, caller, &in, error));
    const onnxsize_payload *payload = &in.payload;
    ons_binding *binding = NULL;
    if (payload->size && !ons_payload_has_bytes(payload)) {
        if (!may_be_bare)
            return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                            "the payload needs `data`, `read`, `source` or `acquire`");
    } else if (payload->flags & ONNXSIZE_PAYLOAD_COPY) {
        ONS_TRY(copy_bytes(&model->heap, &in, &binding, error));
    } else if (!ons_payload_is_in_memory(&in)) {
        ONS_TRY(copy_payload(&model->heap, payload, in.encoding.cast_from, &binding, error));
    }
    replace_bytes(model, tensor, payload->size, binding, payload->data);
    return ONNXSIZE_OK;
}

static onnxsize_status bind_at(onnxsize_model *model, uint64_t index,
                               const onnxsize_payload *payload, const ons_caller *caller,
                               onnxsize_error *error)
{
    ONS_TRY(ons_check_index(index, model->tensors.count, "tensor", error));
    ONS_TRY(begin_edit(model, error));
    ons_tensor *tensor = &model->tensors.items[index];
    return ons_about_tensor(attach(model, tensor, payload, caller, false, error),
                            ons_tensor_name(tensor), error);
}

onnxsize_status onnxsize_model_bind_at(onnxsize_model *model, uint64_t index,
                                       const onnxsize_payload *payload, onnxsize_error *error)
{
    if (!model || !payload)
        return ONS_NULL_ARGUMENT(error);
    const ons_caller caller = caller_of(model, __func__);
    return bind_at(model, index, payload, &caller, error);
}

/* A binding to the bytes of another model's tensor, which has no payload of its own. */
static onnxsize_status borrow(const onnxsize_allocator *heap, const onnxsize_model *from,
                              const ons_tensor *lender, const ons_payload *in,
                              ons_binding **binding, onnxsize_error *error)
{
    *binding = ons_binding_create(heap, 0);
    if (!*binding)
        return ONS_NO_MEMORY(error);
    (*binding)->from = from;
    (*binding)->tensor = *lender;
    (*binding)->cast_from = in->encoding.cast_from;
    (*binding)->saturate = in->payload.flags & ONNXSIZE_PAYLOAD_SATURATE;
    return ONNXSIZE_OK;
}

/* A binding that casts the elements of another binding. If that one is itself an exact cast, the
 * two become a single cast from the original type. */
static onnxsize_status cast_bound(const onnxsize_allocator *heap, const ons_tensor *lender,
                                  ons_payload *in, ons_binding **binding, onnxsize_error *error)
{
    const ons_binding *lent = lender->binding;
    if (lent->cast_from && !ons_cast_is_exact(lent->cast_from, lender->type))
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "its weight is already cast from %s to %s, and would be rounded twice; "
                        "bind the %s payload to it",
                        ons_type_name(lent->cast_from), ons_type_name(lender->type),
                        ons_type_name(lent->cast_from));
    const int32_t held = lent->cast_from ? lent->cast_from : lender->type;
    in->encoding.cast_from = held == in->payload.type ? ONNXSIZE_TYPE_UNDEFINED : held;
    if (lent->from)
        return borrow(heap, lent->from, &lent->tensor, in, binding, error);
    const uint32_t cast_flags = ONNXSIZE_PAYLOAD_CAST | ONNXSIZE_PAYLOAD_SATURATE;
    onnxsize_payload payload = lent->payload;
    payload.flags = (payload.flags & ~cast_flags) | (in->payload.flags & cast_flags);
    payload.type = in->payload.type;
    payload.size = in->payload.size;
    if (payload.flags & ONNXSIZE_PAYLOAD_COPY)
        return copy_bytes(heap, &(ons_payload){payload, in->encoding, in->spellings, {0}}, binding,
                          error);
    return copy_payload(heap, &payload, in->encoding.cast_from, binding, error);
}

static onnxsize_status attach_from(onnxsize_model *model, ons_tensor *tensor,
                                   const onnxsize_model *from, const ons_tensor *lender,
                                   uint32_t flags, const ons_caller *caller, onnxsize_error *error)
{
    const onnxsize_payload stated = {.struct_size = sizeof stated,
                                     .flags = flags,
                                     .type = lender->type,
                                     .rank = lender->rank,
                                     .size = lender->bytes,
                                     .dims = ons_tensor_dims(lender)};
    ons_payload in;
    ONS_TRY(settle(model, tensor, &stated, caller, &in, error));
    ons_binding *binding = ons_binding_of(lender);
    if (lender->storage == ONNXSIZE_STORAGE_BOUND && !in.encoding.cast_from)
        ons_bindings_hold(lender, 1);
    else if (binding)
        ONS_TRY(cast_bound(&model->heap, lender, &in, &binding, error));
    else
        ONS_TRY(borrow(&model->heap, from, lender, &in, &binding, error));
    replace_bytes(model, tensor, in.payload.size, binding, binding ? NULL : lender->data);
    return ONNXSIZE_OK;
}

onnxsize_status ons_model_bind_from(onnxsize_model *model, uint64_t index,
                                    const onnxsize_model *from, uint64_t from_index, uint32_t flags,
                                    const char *cast_term, onnxsize_error *error)
{
    ONS_TRY(ons_check_index(index, model->tensors.count, "tensor", error));
    ONS_TRY(ons_check_index(from_index, from->tensors.count, "tensor", error));
    const ons_tensor lender = from->tensors.items[from_index];
    ONS_TRY(ons_tensor_has_raw_bytes(from, &lender, error));
    ONS_TRY(begin_edit(model, error));
    ons_tensor *tensor = &model->tensors.items[index];
    ons_caller caller = caller_of(model, "onnxsize_model_bind_from");
    caller.cast_term = cast_term;
    return ons_about_tensor(attach_from(model, tensor, from, &lender, flags, &caller, error),
                            ons_tensor_name(tensor), error);
}

onnxsize_status onnxsize_model_bind_from(onnxsize_model *model, uint64_t index,
                                         const onnxsize_model *from, uint64_t from_index,
                                         onnxsize_error *error)
{
    if (!model || !from)
        return ONS_NULL_ARGUMENT(error);
    return ons_model_bind_from(model, index, from, from_index, 0, NULL, error);
}

/* As ons_input_reconcile, except that a payload whose type could be cast takes the input's type.
 * Whether it may be cast is decided when it is bound. */
static onnxsize_status suit_input(const ons_index *index, uint32_t input, ons_input *declared,
                                  onnxsize_payload *shape, onnxsize_error *error)
{
    onnxsize_error mismatch;
    const onnxsize_status status = ons_input_reconcile(index, input, declared, shape, &mismatch);
    if (status == ONNXSIZE_ERROR_ARGUMENT && ons_can_cast(shape->type, declared->type)) {
        shape->type = declared->type;
        declared->dims.count = 0;
        return ons_input_reconcile(index, input, declared, shape, error);
    }
    if (status != ONNXSIZE_OK && error)
        *error = mismatch;
    return status;
}

/* Makes the record of a new initializer, with the type and shape that the payload states, or else
 * the input that it replaces. */
static onnxsize_status make_tensor(onnxsize_model *model, ons_tensor *tensor, ons_text name,
                                   uint32_t input, const onnxsize_payload *payload,
                                   const ons_caller *caller, onnxsize_error *error)
{
    ons_payload stated = {.payload = {0}};
    ONS_TRY(ONS_STRUCT_IN(onnxsize_payload, &stated.payload, payload, caller->call, error));
    if (stated.payload.flags & ONNXSIZE_PAYLOAD_FLAT)
        stated.payload.type = ONNXSIZE_TYPE_UNDEFINED;
    if (stated.payload.type)
        ONS_TRY(ons_payload_settle(&stated, payload, NULL, caller, error));
    else if (input == ONS_NONE)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "a new tensor's payload needs a type and a shape");
    ons_input declared = {0};
    onnxsize_status status =
        input == ONS_NONE ? ONNXSIZE_OK
                          : suit_input(&model->index, input, &declared, &stated.payload, error);
    const onnxsize_payload *shape = &stated.payload;
    if (status == ONNXSIZE_OK)
        status = ons_tensor_set_name(&model->heap, &model->added_names, tensor, name, shape->dims,
                                     shape->rank, error);
    ons_free(&model->heap, declared.dims.items);
    ONS_TRY(status);

    tensor->type = shape->type;
    tensor->flags = ons_type_of(shape->type)->field ? 0 : ONS_UNSIZED;
    tensor->kept = ons_tensor_head_size(tensor->type, ons_tensor_dims(tensor), tensor->rank, name);
    return attach(model, tensor, payload, caller, true, error);
}

static onnxsize_status add(onnxsize_model *model, ons_text name, uint32_t input,
                           const onnxsize_payload *payload, const ons_caller *caller,
                           onnxsize_error *error)
{
    if (!model->index.graph || !name.size)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "an initializer needs a graph and a name");
    if (model->index.version_frame && model->index.ir_version < ONS_NEEDS_OPSET &&
        !model->index.has_opset)
        return ONS_FAIL(error, ONNXSIZE_ERROR_FORMAT,
                        "the model is older than opsets, so it cannot take one; convert it first");
    ONS_TRY(ons_index_room(&model->index, model->tensors.count, "tensors", error));
    const size_t frame = ons_model_frame_count(model);
    if (frame >= ONS_NONE)
        return ONS_NO_MEMORY(error);
    ONS_TRY(begin_edit(model, error));
    ons_tensor tensor = {.frame = (uint32_t)frame, .scope = model->index.graph, .input = input};
    ONS_TRY(make_tensor(model, &tensor, name, input, payload, caller, error));
    model->tensors.items[model->tensors.count++] = tensor;
    return ONNXSIZE_OK;
}

/* Binds the tensor of that name, or adds one; `adding` says which the caller expects. An input of
 * the main graph suits both. */
static onnxsize_status bind_or_add(onnxsize_model *model, const char *name,
                                   const onnxsize_payload *payload, bool adding, const char *call,
                                   onnxsize_error *error)
{
    const ons_caller caller = caller_of(model, call);
    const ons_text text = ons_text_of(name);
    uint32_t found = 0;
    ONS_TRY(ons_model_look_up(model, name, &found, error));
    const ons_map_entry *input = ons_map_find(&model->index.inputs, model->index.graph, text);
    if (found == ONS_NONE && (adding || input))
        return ons_about_tensor(
            add(model, text, input ? input->value : ONS_NONE, payload, &caller, error), text,
            error);
    if (adding)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "a tensor is already named %s; bind it to replace its payload",
                        ONS_NAME(text));
    uint64_t index = found;
    if (found >= ONS_SEVERAL) /* for the message */
        ONS_TRY(onnxsize_model_find(model, name, &index, error));
    return bind_at(model, index, payload, &caller, error);
}

onnxsize_status onnxsize_model_bind(onnxsize_model *model, const char *name,
                                    const onnxsize_payload *payload, onnxsize_error *error)
{
    if (!model || !name || !payload)
        return ONS_NULL_ARGUMENT(error);
    return bind_or_add(model, name, payload, false, __func__, error);
}

onnxsize_status onnxsize_model_add(onnxsize_model *model, const char *name,
                                   const onnxsize_payload *payload, onnxsize_error *error)
{
    if (!model || !name || !payload)
        return ONS_NULL_ARGUMENT(error);
    return bind_or_add(model, name, payload, true, __func__, error);
}
