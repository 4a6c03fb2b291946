/* The first node that reads each tensor. One walk notes the first reader of each name in each
 * scope; the readers in subgraphs are then credited to the definitions that their names mean. */
#include "rules/uses.h"

/* A node that is the first to read some name in its scope. */
typedef struct reading_node {
    uint64_t offset;
    const char *name;
    const char *op_type;
} reading_node;

typedef struct use_finder {
    const onnxsize_model *model;
    onnxsize_error *error;
    ons_cursor cursor;
    ons_values values; /* a value's `data` is its first reader in `nodes` */
    ONS_ARRAY(reading_node) nodes;
    ons_arena texts;
    ons_bytes name;
    uint32_t *tensor_values; /* ONS_NONE for a tensor that has no name in its scope */
} use_finder;

/* A sparse initializer has the name of its values. Its two tensors are listed together. */
static const ons_tensor *naming_tensor(const onnxsize_model *model, size_t i)
{
    const ons_tensor *tensors = model->tensors.items;
    const ons_frame frame = ons_index_frame(&model->index, tensors[i].frame);
    if (model->index.frames.items[frame.parent].kind != ONS_SPARSE ||
        frame.number != ONS_SPARSE_INDICES)
        return &tensors[i];
    for (size_t other = i ? i - 1 : 0; other <= i + 1 && other < model->tensors.count; other++)
        if (other != i &&
            ons_index_frame(&model->index, tensors[other].frame).parent == frame.parent)
            return &tensors[other];
    return &tensors[i];
}

static onnxsize_status define_tensors(use_finder *f)
{
    const onnxsize_model *model = f->model;
    /* For each Constant, its value plus one, so that a name which many tensors share is read once.
     */
    uint32_t *outputs =
        ons_allocate_zeroed(&model->heap, model->index.labels.count, sizeof *outputs);
    f->tensor_values = ons_allocate(&model->heap, model->tensors.count, sizeof *f->tensor_values);
    f->values.failed = !outputs || !f->tensor_values;
    for (size_t i = 0; i < model->tensors.count && !f->values.failed; i++) {
        const ons_tensor *tensor = &model->tensors.items[i];
        const ons_holders holders = ons_frame_holders(&model->index, tensor->frame);
        uint32_t *output = &outputs[holders.node - model->index.labels.items];
        if (holders.constant && !*output)
            *output = 1 + ons_values_define(&f->values, tensor->scope,
                                            ons_label_text(holders.node, ONS_OUTPUT));
        f->tensor_values[i] = holders.kind == ONS_GRAPH
                                  ? ons_values_define(&f->values, tensor->scope,
                                                      ons_tensor_name(naming_tensor(model, i)))
                                  : *output - 1;
    }
    ons_free(&model->heap, outputs);
    return f->values.failed ? ONS_NO_MEMORY(f->error) : ONNXSIZE_OK;
}

/* The value that a field names, or NULL. In an outermost scope only tensors are of interest. */
static onnxsize_status value_named(use_finder *f, uint32_t scope, const ons_field *field,
                                   ons_value **value)
{
    f->name.count = 0;
    ONS_TRY(ons_cursor_copy(&f->cursor, field, &f->name, f->error));
    const ons_text name = {f->name.items, f->name.count};
    const uint32_t found = f->model->index.scopes.items[scope].outer
                               ? ons_values_add(&f->values, ONS_SPACE_VALUE, scope, name)
                               : ons_values_find(&f->values, ONS_SPACE_VALUE, scope, name);
    *value = found == ONS_NONE || !name.size ? NULL : &f->values.list.items[found];
    return ONNXSIZE_OK;
}

/* A subgraph's inputs, and its nodes' outputs, hide outer tensors of the same name. */
static onnxsize_status define_name(use_finder *f, uint32_t scope, const ons_field *field)
{
    ons_value *value = NULL;
    if (f->model->index.scopes.items[scope].outer)
        ONS_TRY(value_named(f, scope, field, &value));
    if (value)
        value->defined = true;
    return ONNXSIZE_OK;
}

static onnxsize_status keep_text(use_finder *f, const ons_field *field, const char **text)
{
    char *copy = ons_arena_allocate(&f->model->heap, &f->texts, field->value + 1);
    if (!copy)
        return ONS_NO_MEMORY(f->error);
    copy[field->value] = '\0';
    *text = copy;
    return ons_cursor_read(&f->cursor, field->offset, copy, (size_t)field->value, f->error);
}

static onnxsize_status visit_node(use_finder *f, uint32_t scope, ons_iterator node)
{
    ons_field name = {0};
    ons_field output = {0};
    ons_field op_type = {0};
    const uint64_t offset = node.field.end;
    bool is_first = false;
    if (!ONS_RESERVE(&f->model->heap, f->nodes, 1))
        return ONS_NO_MEMORY(f->error);
    while (ons_next(&node)) {
        ons_value *input = NULL;
        if (node.number == ONS_NODE_INPUT) {
            ONS_TRY(value_named(f, scope, &node.field, &input));
        } else if (node.number == ONS_NODE_OUTPUT) {
            output = output.number ? output : node.field;
            ONS_TRY(define_name(f, scope, &node.field));
        } else if (node.number == ONS_NODE_NAME) {
            name = node.field;
        } else if (node.number == ONS_NODE_OP_TYPE) {
            op_type = node.field;
        }
        if (input && input->data == ONS_NONE) {
            input->data = (uint32_t)f->nodes.count;
            is_first = true;
        }
    }
    if (node.status != ONNXSIZE_OK || !is_first)
        return node.status;
    reading_node *kept = &f->nodes.items[f->nodes.count++];
    kept->offset = offset;
    ONS_TRY(keep_text(f, name.value ? &name : &output, &kept->name));
    return keep_text(f, &op_type, &kept->op_type);
}

static onnxsize_status visit_scope(use_finder *f, const ons_frame *frame)
{
    ons_iterator scope = ons_scope_fields(&f->model->index, frame, &f->cursor, f->error);
    while (ons_next(&scope)) {
        if (ons_rule_message(scope.rule) == ONS_NODE) {
            ONS_TRY(visit_node(f, frame->item, ons_enter(&scope)));
        } else if (frame->kind == ONS_GRAPH && scope.number == ONS_GRAPH_INPUT) {
            ons_field name;
            ONS_TRY(ons_last_field(ons_enter(&scope), ONS_VALUE_NAME, &name));
            ONS_TRY(define_name(f, frame->item, &name));
        }
    }
    return scope.status;
}

static onnxsize_status find_readers(use_finder *f)
{
    const ons_index *index = &f->model->index;
    ONS_TRY(define_tensors(f));
    for (size_t i = 0; i < index->frames.count; i++)
        if (index->frames.items[i].kind == ONS_GRAPH || index->frames.items[i].kind == ONS_FUNCTION)
            ONS_TRY(visit_scope(f, &index->frames.items[i]));
    ons_values_resolve(&f->values);
    if (f->values.failed)
        return ONS_NO_MEMORY(f->error);
    ons_value *values = f->values.list.items;
    for (size_t i = 0; i < f->values.list.count; i++) {
        if (values[i].outer == ONS_NONE || values[i].data == ONS_NONE)
            continue;
        uint32_t *first = &values[values[i].outer].data;
        if (*first == ONS_NONE ||
            f->nodes.items[values[i].data].offset < f->nodes.items[*first].offset)
            *first = values[i].data;
    }
    return ONNXSIZE_OK;
}

/* A tensor in an attribute is read by the node that has it, unless that is a Constant. */
static reading_node reader_of(const use_finder *f, size_t tensor)
{
    const uint32_t value = f->tensor_values[tensor];
    if (value != ONS_NONE) {
        const uint32_t node = f->values.list.items[value].data;
        return node == ONS_NONE ? (reading_node){0} : f->nodes.items[node];
    }
    const ons_holders holders =
        ons_frame_holders(&f->model->index, f->model->tensors.items[tensor].frame);
    if (holders.kind != ONS_NODE)
        return (reading_node){0};
    const int slot = holders.node->size[ONS_NAME] ? ONS_NAME : ONS_OUTPUT;
    return (reading_node){0, ons_label_text(holders.node, slot).data,
                          ons_label_text(holders.node, ONS_OP_TYPE).data};
}

onnxsize_status onnxsize_model_uses(const onnxsize_model *model, onnxsize_use_fn use, void *user,
                                    onnxsize_error *error)
{
    if (!model || !use)
        return ONS_NULL_ARGUMENT(error);
    use_finder f = {.model = model,
                    .error = error,
                    .cursor = ons_index_cursor(&model->index),
                    .values.index = &model->index};
    onnxsize_status status = find_readers(&f);
    for (size_t i = 0; i < model->tensors.count && status == ONNXSIZE_OK; i++) {
        const reading_node node = reader_of(&f, i);
        if (node.name)
            status = ons_callback(use(user, i, node.name, node.op_type), "use", error);
    }
    ons_cursor_free(&f.cursor);
    ons_values_free(&f.values);
    ons_arena_free(&model->heap, &f.texts);
    ons_free(&model->heap, f.nodes.items);
    ons_free(&model->heap, f.name.items);
    ons_free(&model->heap, f.tensor_values);
    return status;
}
