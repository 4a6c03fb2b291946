/* The first node that reads each tensor. One walk notes the first reader of each name in each
 * scope; a reader in a subgraph is then credited to the tensor that the name resolves to. */
#include "rules/first_use.h"

#include "rules/node_walk.h"
#include "rules/scoped_values.h"

/* A node that is the first to read some name in its scope. */
typedef struct reading_node {
    uint64_t offset;
    const char *name;
    const char *op_type;
} reading_node;

/* Any failure to allocate sets `values.failed`. */
typedef struct use_finder {
    const onnxsize_model *model;
    const uint64_t *indices; /* of the tensors that are asked about, or NULL for the first ones */
    size_t count;
    uint32_t *tensor_values; /* for each of them; ONS_NONE if it has no name in its scope */
    size_t unread;           /* values of the main graph that have no reader yet */
    ONS_ARRAY(reading_node) nodes;
    ons_values values; /* a value's `data` is its first reader in `nodes` */
    ons_arena texts;
    ons_node_walk walk;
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

ons_text ons_value_name(const onnxsize_model *model, size_t tensor)
{
    const ons_holders holders =
        ons_frame_holders(&model->index, model->tensors.items[tensor].frame);
    return holders.constant ? ons_label_text(holders.node, ONS_OUTPUT)
                            : ons_tensor_name(naming_tensor(model, tensor));
}

static size_t asked_tensor(const use_finder *f, size_t position)
{
    return f->indices ? (size_t)f->indices[position] : position;
}

/* Adds a tensor's name to the table and returns its value, or ONS_NONE if nodes cannot name it.
 * One Constant can hold many tensors under a long name. To read that name only once, `outputs`
 * remembers its value by the node's label, plus 1 so that 0 means none yet. */
static uint32_t define_value(use_finder *f, size_t index, uint32_t *outputs)
{
    const onnxsize_model *model = f->model;
    const ons_tensor *tensor = &model->tensors.items[index];
    const ons_holders holders = ons_frame_holders(&model->index, tensor->frame);
    uint32_t *output = &outputs[holders.node - model->index.labels.items];
    if (holders.constant ? *output != 0 : holders.kind != ONS_GRAPH)
        return holders.constant ? *output - 1 : ONS_NONE;
    const size_t known = f->values.list.count;
    const uint32_t value =
        ons_values_define(&f->values, tensor->scope, ons_value_name(model, index));
    f->unread += tensor->scope == model->index.graph && f->values.list.count > known;
    if (holders.constant)
        *output = value + 1;
    return value;
}

static void define_tensors(use_finder *f)
{
    const onnxsize_model *model = f->model;
    const ons_index *index = &model->index;
    uint32_t *outputs = ons_allocate_zeroed(&model->heap, index->labels.count, sizeof *outputs);
    f->tensor_values = ons_allocate(&model->heap, f->count, sizeof *f->tensor_values);
    f->values.failed = !outputs || !f->tensor_values;
    for (size_t i = 0; i < f->count && !f->values.failed; i++)
        f->tensor_values[i] = define_value(f, asked_tensor(f, i), outputs);
    /* A subgraph's tensor hides an outer one of the same name, whether or not it is asked about. */
    const bool others = f->indices && index->scopes.count > 2;
    for (size_t i = 0; others && i < model->tensors.count && !f->values.failed; i++)
        if (index->scopes.items[model->tensors.items[i].scope].outer)
            define_value(f, i, outputs);
    ons_free(&model->heap, outputs);
}

/* The value that a field names, or NULL. In an outermost scope only tensors are of interest. */
static ons_value *value_named(use_finder *f, const ons_field *field)
{
    const ons_text name = ons_node_walk_text(&f->walk, field);
    if (!name.size)
        return NULL;
    const uint32_t scope = f->walk.scope;
    const uint32_t found = f->model->index.scopes.items[scope].outer
                               ? ons_values_add(&f->values, ONS_SPACE_VALUE, scope, name)
                               : ons_values_find(&f->values, ONS_SPACE_VALUE, scope, name);
    return found == ONS_NONE ? NULL : &f->values.list.items[found];
}

/* A subgraph's inputs, and its nodes' outputs, hide outer tensors of the same name. */
static void define_name(use_finder *f, const ons_field *field)
{
    ons_value *value =
        f->model->index.scopes.items[f->walk.scope].outer ? value_named(f, field) : NULL;
    if (value)
        value->defined = true;
}

/* A copy of the present node's field of this number. */
static const char *keep_text(use_finder *f, uint8_t number)
{
    const ons_field *field = &f->walk.fields[number];
    char *copy = ons_arena_allocate(&f->model->heap, &f->texts, field->value + 1);
    f->values.failed |= !copy;
    if (copy) {
        copy[field->value] = '\0';
        ons_node_walk_read(&f->walk, field, copy, (size_t)field->value);
    }
    return copy;
}

static void visit_node(use_finder *f)
{
    ons_node_walk *walk = &f->walk;
    bool is_first = false;
    while (ons_node_walk_next_in_node(walk)) {
        if (walk->node.number == ONS_NODE_OUTPUT)
            define_name(f, &walk->node.field);
        ons_value *input =
            walk->node.number == ONS_NODE_INPUT ? value_named(f, &walk->node.field) : NULL;
        if (input && input->data == ONS_NONE) {
            input->data = (uint32_t)f->nodes.count;
            f->unread -= walk->scope == f->model->index.graph;
            is_first = true;
        }
    }
    if (!is_first)
        return;
    reading_node *kept = ONS_PUSH(&f->model->heap, f->nodes);
    f->values.failed |= !kept;
    if (!kept)
        return;
    ons_node_walk_find_fields(walk);
    kept->offset = walk->outer.field.offset;
    kept->name = keep_text(f, walk->fields[ONS_NODE_NAME].value ? ONS_NODE_NAME : ONS_NODE_OUTPUT);
    kept->op_type = keep_text(f, ONS_NODE_OP_TYPE);
}

static onnxsize_status find_readers(use_finder *f)
{
    ons_node_walk *walk = &f->walk;
    define_tensors(f);
    while (!f->values.failed && ons_node_walk_next(walk)) {
        if (!f->unread && walk->scope == f->model->index.graph)
            ons_node_walk_skip_frame(walk);
        else if (walk->at_node)
            visit_node(f);
        else if (walk->frame->kind == ONS_GRAPH && walk->outer.number == ONS_GRAPH_INPUT)
            define_name(f, ons_node_walk_inner(walk, &walk->outer, ONS_VALUE_NAME));
    }
    ONS_TRY(walk->status);
    ons_values_resolve(&f->values);
    if (f->values.failed)
        return ONS_NO_MEMORY(walk->error);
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
static reading_node reader_of(const use_finder *f, size_t position)
{
    const size_t tensor = asked_tensor(f, position);
    const uint32_t value = f->tensor_values[position];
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

onnxsize_status ons_first_uses(const onnxsize_model *model, const uint64_t *indices, size_t count,
                               onnxsize_use_fn use, void *user, onnxsize_error *error)
{
    use_finder f = {
        .model = model, .indices = indices, .count = count, .values.index = &model->index};
    ons_node_walk_init(&f.walk, &model->index, error);
    onnxsize_status status = find_readers(&f);
    for (size_t i = 0; i < count && status == ONNXSIZE_OK; i++) {
        const reading_node node = reader_of(&f, i);
        if (node.name)
            status =
                ons_callback(use(user, asked_tensor(&f, i), node.name, node.op_type), "use", error);
    }
    ons_cursor_free(&f.walk.cursor);
    ons_values_free(&f.values);
    ons_arena_free(&model->heap, &f.texts);
    ons_free(&model->heap, f.nodes.items);
    ons_free(&model->heap, f.tensor_values);
    return status;
}

onnxsize_status onnxsize_model_uses(const onnxsize_model *model, onnxsize_use_fn use, void *user,
                                    onnxsize_error *error)
{
    if (!model || !use)
        return ONS_NULL_ARGUMENT(error);
    return ons_first_uses(model, NULL, model->tensors.count, use, user, error);
}

onnxsize_status onnxsize_model_uses_of(const onnxsize_model *model, const uint64_t *indices,
                                       uint64_t count, onnxsize_use_fn use, void *user,
                                       onnxsize_error *error)
{
    if (!model || !use || (count && !indices))
        return ONS_NULL_ARGUMENT(error);
    for (uint64_t i = 0; i < count; i++)
        ONS_TRY(ons_check_index(indices[i], model->tensors.count, "tensor", error));
    return ons_first_uses(model, indices, (size_t)count, use, user, error);
}
