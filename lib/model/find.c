/* Finding tensors by name. */
#include "model/find.h"

enum { MOST_LISTED = 8 };

/* The names that a tensor answers to: its own, and its Constant's output. Returns how many. */
static size_t names_of(const onnxsize_model *model, const ons_tensor *tensor, ons_text names[2])
{
    const bool constant = tensor->kind == ONNXSIZE_KIND_CONSTANT;
    const bool nameless = tensor->flags & ONS_NAMELESS;
    size_t count = 0;
    /* A nameless tensor is listed under its attribute's name, such as "value". Many share that, so
     * it answers to that name only while it has no data and must be bound. */
    if (!nameless || constant || tensor->storage == ONNXSIZE_STORAGE_MISSING)
        names[count++] = ons_tensor_name(tensor);
    if (constant && !nameless) {
        names[count] =
            ons_label_text(ons_frame_holders(&model->index, tensor->frame).node, ONS_OUTPUT);
        count += names[count].size <= ONS_LONGEST_SHARED_NAME;
    }
    return count;
}

onnxsize_status ons_model_look_up(onnxsize_model *model, const char *name, uint32_t *found,
                                  onnxsize_error *error)
{
    for (; model->named < model->tensors.count; model->named++) {
        const uint32_t index = (uint32_t)model->named;
        ons_text names[2];
        for (size_t i = names_of(model, &model->tensors.items[index], names); i--;) {
            ons_map_entry *entry = ons_map_add(&model->heap, &model->names, 0, names[i]);
            if (!entry)
                return ONS_NO_MEMORY(error);
            entry->value = entry->value == ONS_NONE || entry->value == index ? index : ONS_SEVERAL;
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
                        ONS_PATH(name));
    if (found != ONS_SEVERAL)
        return ONNXSIZE_OK;
    ons_error_set(error, ONNXSIZE_ERROR_AMBIGUOUS,
                  "several tensors are named %s; choose one by its index:", ONS_PATH(name));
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
                         model->index.scopes.items[tensor->scope].path);
    }
    return ONNXSIZE_ERROR_AMBIGUOUS;
}

onnxsize_status onnxsize_model_find(onnxsize_model *model, const char *name, uint64_t *index,
                                    onnxsize_error *error)
{
    if (!model || !name || !index)
        return ONS_NULL_ARGUMENT(error);
    uint32_t found = 0;
    ONS_TRY(ons_model_look_up(model, name, &found, error));
    ONS_TRY(require_one(model, name, found, error));
    *index = found;
    return ONNXSIZE_OK;
}
