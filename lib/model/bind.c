/* Finding tensors by name, giving them payloads, and adding initializers. */
#include "model/input.h"

#include "base/abi.h"
#include "tensor/tap.h"
#include "tensor/types.h"
#include "wire/encode.h"
#include "wire/fields.h"

#define SEVERAL (ONS_NONE - 1)

enum { MOST_LISTED = 8 };

/* The names that a tensor answers to: its own, and its Constant's output. Returns how many. */
static size_t names_of(const onnxsize_model *model, const ons_tensor *tensor, ons_text names[2])
{
    const bool constant = tensor->kind == ONNXSIZE_KIND_CONSTANT;
    const bool nameless = tensor->flags & ONS_NAMELESS;
    size_t count = 0;
    /* An attribute's name, such as "value", counts only for a tensor that awaits its data. */
    if (!nameless || constant || tensor->storage == ONNXSIZE_STORAGE_MISSING)
        names[count++] = ons_tensor_name(tensor);
    if (constant && !nameless) {
        names[count] = ons_label_text(ons_frame_holders(model, tensor->frame).node, ONS_OUTPUT);
        count += names[count].size <= ONS_LONGEST_SHARED_NAME;
    }
    return count;
}

/* Sets `*found` to the tensor with this name, to SEVERAL or to ONS_NONE. */
static onnxsize_status look_up(onnxsize_model *model, const char *name, uint32_t *found,
                               onnxsize_error *error)
{
    for (; model->named < model->tensors.count; model->named++) {
        const uint32_t index = (uint32_t)model->named;
        ons_text names[2];
        for (size_t i = names_of(model, &model->tensors.items[index], names); i--;) {
            ons_map_entry *entry = ons_map_add(&model->heap, &model->names, 0, names[i]);
            if (!entry)
                return ONS_NO_MEMORY(error);
            entry->value = entry->value == ONS_NONE || entry->value == index ? index : SEVERAL;
        }
    }
    const ons_map_entry *entry = ons_map_find(&model->names, 0, ons_text_of(name));
    *found = entry ? entry->value : ONS_NONE;
    return ONNXSIZE_OK;
}

static onnxsize_status require_one(const onnxsize_model *model, const char *name, uint32_t found,
                                   onnxsize_error *error)
{
    if (found == ONS_NONE)
        return ONS_FAIL(error, ONNXSIZE_ERROR_NOT_FOUND,
                        "no tensor is named %s; list the model's tensors, since exporters rename "
                        "and fold weights",
                        ONS_QUOTE_C(name));
    if (found != SEVERAL)
        return ONNXSIZE_OK;
    ons_error_set(error, ONNXSIZE_ERROR_AMBIGUOUS,
                  "several tensors are named %s; choose one by its index:", ONS_QUOTE_C(name));
    for (size_t index = 0, listed = 0; index < model->tensors.count; index++) {
        const ons_tensor *tensor = &model->tensors.items[index];
        ons_text names[2] = {{"", 0}, {"", 0}};
        const size_t count = names_of(model, tensor, names);
        if (!count || !(ons_text_is(names[0], name) || ons_text_is(names[count - 1], name)))
            continue;
        if (listed == MOST_LISTED) {
            ons_error_append(error, ", and more");
            break;
        }
        ons_error_append(error, "%s %s in %s", listed++ ? "," : "", ONS_COUNT(index),
                         model->scopes.items[tensor->scope].path);
    }
    return ONNXSIZE_ERROR_AMBIGUOUS;
}

onnxsize_status onnxsize_model_find(onnxsize_model *model, const char *name, uint64_t *index,
                                    onnxsize_error *error)
{
    if (!model || !name || !index)
        return ONS_NULL_ARGUMENT(error);
    uint32_t found = 0;
    ONS_TRY(look_up(model, name, &found, error));
    ONS_TRY(require_one(model, name, found, error));
    *index = found;
    return ONNXSIZE_OK;
}

/* Changes the tensor only if it succeeds. */
static onnxsize_status attach(onnxsize_model *model, ons_tensor *tensor,
                              const onnxsize_payload *theirs, bool may_be_bare,
                              onnxsize_error *error)
{
    const bool unsized = tensor->flags & ONS_UNSIZED;
    if (tensor->defect == ONS_BAD_SHAPE || tensor->flags & ONS_SPLIT ||
        (unsized && ons_type_of(tensor->type).bits))
        return ONS_FAIL(
            error, ONNXSIZE_ERROR_FORMAT,
            "it cannot be bound: its shape is invalid, or it is a segment or in pieces");
    const onnxsize_payload shape = {.type = tensor->type,
                                    .rank = tensor->rank,
                                    .size = unsized ? ONNXSIZE_NONE : tensor->bytes,
                                    .dims = ons_tensor_dims(tensor)};
    ons_payload in;
    ONS_TRY(ons_payload_in(&in, theirs, &shape, error));
    const onnxsize_payload *payload = &in.payload;
    const bool bare = payload->size && !ons_payload_has_bytes(payload);
    if (bare && !may_be_bare)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "the payload needs `data`, `read`, `source` or `acquire`");
    const uint64_t total = model->tensor_bytes - tensor->bytes + payload->size;
    ONS_TRY(ons_check_option(total <= ONS_MAX_BYTES, "the size of all tensors together", error));

    const bool copied = payload->flags & ONNXSIZE_PAYLOAD_COPY && !bare;
    const bool pointer = copied || ons_payload_is_pointer(payload);
    if (copied) {
        char *copy = ons_arena_allocate(&model->heap, &model->arena, payload->size);
        if (!copy)
            return ONS_NO_MEMORY(error);
        ONS_TRY(ons_tap_copy(&model->heap, payload, copy, error));
        tensor->data = copy;
    } else if (pointer || bare) {
        tensor->data = payload->data;
    } else {
        /* In the arena it stays, for the plans that were made with it. */
        const onnxsize_payload *kept = ons_payload_keep(&model->heap, &model->arena, payload);
        if (!kept)
            return ONS_NO_MEMORY(error);
        tensor->payload = kept;
    }
    model->tensor_bytes = total;
    tensor->bytes = payload->size;
    tensor->storage = bare ? ONNXSIZE_STORAGE_MISSING : ONNXSIZE_STORAGE_BOUND;
    tensor->defect = ONS_SOUND;
    tensor->flags &= ONS_UNSIZED | ONS_AT_DEPTH | ONS_NAMELESS;
    tensor->flags |= pointer ? ONS_POINTER : 0;
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_model_bind_at(onnxsize_model *model, uint64_t index,
                                       const onnxsize_payload *payload, onnxsize_error *error)
{
    if (!model || !payload)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(index, model->tensors.count, "tensor", error));
    ons_tensor *tensor = &model->tensors.items[index];
    return ons_about_tensor(attach(model, tensor, payload, false, error), ons_tensor_name(tensor),
                            error);
}

/* Makes the record of a new initializer, with the type and shape that the payload states, or else
 * the input that it replaces. */
static onnxsize_status make_tensor(onnxsize_model *model, ons_tensor *tensor, ons_text name,
                                   uint32_t input, const onnxsize_payload *payload,
                                   onnxsize_error *error)
{
    ons_payload stated = {.payload = {0}};
    ONS_TRY(ons_struct_in(&stated.payload, sizeof stated.payload, payload, error));
    if (stated.payload.flags & ONNXSIZE_PAYLOAD_FLAT)
        stated.payload.type = ONNXSIZE_TYPE_UNDEFINED;
    if (stated.payload.type)
        ONS_TRY(ons_payload_in(&stated, payload, NULL, error));
    else if (input == ONS_NONE)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "a new tensor's payload needs a type and a shape");
    ons_input declared = {0};
    onnxsize_status status =
        input == ONS_NONE ? ONNXSIZE_OK
                          : ons_input_reconcile(model, input, &declared, &stated.payload, error);
    const onnxsize_payload *shape = &stated.payload;
    if (status == ONNXSIZE_OK)
        status = ons_tensor_set_name(model, tensor, name, shape->dims, shape->rank, error);
    ons_free(&model->heap, declared.dims.items);
    ONS_TRY(status);

    tensor->type = shape->type;
    tensor->flags = ons_type_of(shape->type).field ? 0 : ONS_UNSIZED;
    tensor->kept = ons_tensor_head_size(tensor->type, ons_tensor_dims(tensor), tensor->rank, name);
    return attach(model, tensor, payload, true, error);
}

static onnxsize_status add(onnxsize_model *model, ons_text name, uint32_t input,
                           const onnxsize_payload *payload, onnxsize_error *error)
{
    if (!model->graph || !name.size)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "an initializer needs a graph and a name");
    if (model->version_frame && model->ir_version < ONS_NEEDS_OPSET && !model->has_opset)
        return ONS_FAIL(error, ONNXSIZE_ERROR_FORMAT,
                        "the model is older than opsets, so it cannot take one; convert it first");
    ONS_TRY(ons_model_room(model, model->tensors.count, "tensors", error));
    if (model->frames.count == ONS_NONE || !ONS_RESERVE(&model->heap, model->frames, 1) ||
        !ONS_RESERVE(&model->heap, model->tensors, 1))
        return ONS_NO_MEMORY(error);
    ons_tensor tensor = {.frame = (uint32_t)model->frames.count, .scope = model->graph};
    ONS_TRY(make_tensor(model, &tensor, name, input, payload, error));

    ons_frame *frames = model->frames.items;
    frames[model->frames.count++] = (ons_frame){.offset = model->anchor,
                                                .size = tensor.kept,
                                                .parent = model->anchor_frame,
                                                .item = (uint32_t)model->tensors.count,
                                                .kind = ONS_TENSOR,
                                                .number = ONS_GRAPH_INITIALIZER,
                                                .tag = 1,
                                                .prefix = 1,
                                                .edit = ONS_ADDED};
    model->tensors.items[model->tensors.count++] = tensor;
    if (input != ONS_NONE)
        frames[input].edit = ONS_REMOVED;
    if (model->version_frame && model->ir_version < ONS_FREE_INITIALIZERS)
        frames[model->version_frame].edit = ONS_RAISED;
    return ONNXSIZE_OK;
}

/* Binds the tensor of that name, or adds one; `adding` says which the caller expects. An input of
 * the main graph suits both. */
static onnxsize_status bind_or_add(onnxsize_model *model, const char *name,
                                   const onnxsize_payload *payload, bool adding,
                                   onnxsize_error *error)
{
    const ons_text text = ons_text_of(name);
    uint32_t found = 0;
    ONS_TRY(look_up(model, name, &found, error));
    const ons_map_entry *input = ons_map_find(&model->inputs, model->graph, text);
    if (found == ONS_NONE && (adding || input))
        return ons_about_tensor(add(model, text, input ? input->value : ONS_NONE, payload, error),
                                text, error);
    if (adding)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "a tensor is already named %s; bind it to replace its payload",
                        ONS_QUOTE(text));
    ONS_TRY(require_one(model, name, found, error));
    return onnxsize_model_bind_at(model, found, payload, error);
}

onnxsize_status onnxsize_model_bind(onnxsize_model *model, const char *name,
                                    const onnxsize_payload *payload, onnxsize_error *error)
{
    if (!model || !name || !payload)
        return ONS_NULL_ARGUMENT(error);
    return bind_or_add(model, name, payload, false, error);
}

onnxsize_status onnxsize_model_add(onnxsize_model *model, const char *name,
                                   const onnxsize_payload *payload, onnxsize_error *error)
{
    if (!model || !name || !payload)
        return ONS_NULL_ARGUMENT(error);
    return bind_or_add(model, name, payload, true, error);
}
