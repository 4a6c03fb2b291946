/* A walk over the nodes links each value to those that it comes from, and the need to be inline
 * then follows the links. Only the few nodes that can pass that need on are recorded, and a
 * function is recorded once for all of its calls. */
#include "rules/uses.h"

#include "rules/operands.h"

/* Besides values, the table holds functions' attributes, and the input and output positions of
 * functions and of nodes with subgraphs. A position's owner is the offset of that message. */
enum { PARAMETER = ONS_SPACE_VALUE + 1, INPUT_POSITION, OUTPUT_POSITION };

typedef struct tracer {
    ons_uses *uses;
    ons_cursor cursor;
    uint32_t scope;
    ons_label label; /* the present node's; its ONS_NAME slot holds the name last read */
    char text[ONS_OP_TYPE + 1][ONS_LONGEST_SHARED_NAME];
} tracer;

static ons_text shortened(ons_text name)
{
    return (ons_text){name.data, ons_clamp(name.size, ONS_LONGEST_SHARED_NAME)};
}

static uint32_t position(ons_uses *uses, unsigned space, uint64_t owner, uint32_t number)
{
    return ons_values_add(&uses->values, space, owner,
                          (ons_text){(const char *)&number, sizeof number});
}

/* This and the next do nothing after a failure to allocate, when a value may be ONS_NONE. */
static void add_edge(ons_uses *uses, uint32_t from, uint32_t to)
{
    uses->values.failed = uses->values.failed || uses->edges.count == ONS_NONE ||
                          !ONS_RESERVE(&uses->model->heap, uses->edges, 1);
    if (uses->values.failed)
        return;
    ons_value *value = &uses->values.list.items[from];
    uses->edges.items[uses->edges.count] = (ons_edge){to, value->data};
    value->data = (uint32_t)uses->edges.count++;
    value->defined = true;
}

static void require_inline(ons_uses *uses, uint32_t value, uint8_t reason)
{
    uses->values.failed = uses->values.failed || !ONS_RESERVE(&uses->model->heap, uses->pending, 1);
    if (uses->values.failed)
        return;
    /* A shape operand's reason replaces an attribute's, which the last resort could overrule. */
    const uint8_t known = uses->values.list.items[value].reason;
    if (known == reason || known == ONNXSIZE_REASON_SHAPE_OPERAND)
        return;
    uses->values.list.items[value].reason = reason;
    uses->pending.items[uses->pending.count++] = value;
}

static uint8_t reason_of(const ons_uses *uses, unsigned space, uint32_t scope, ons_text name)
{
    const uint32_t value = ons_values_find(&uses->values, space, scope, shortened(name));
    return value == ONS_NONE ? 0 : uses->values.list.items[value].reason;
}

uint8_t ons_uses_value(const ons_uses *uses, uint32_t scope, ons_text name)
{
    return reason_of(uses, ONS_SPACE_VALUE, scope, name);
}

uint8_t ons_uses_parameter(const ons_uses *uses, uint32_t function, ons_text name)
{
    return reason_of(uses, PARAMETER, function, name);
}

/* A function is known by its name, domain and overload. Each of the three is a key in the map of
 * functions, tagged with the entry of the one before. */
static ons_text function_part(const ons_label *label, int name_slot, int part)
{
    const ons_text text = ons_label_text(label, part == ONS_NAME ? name_slot : part);
    return part == ONS_DOMAIN && ons_is_onnx_domain(text) ? ons_text_of("") : shortened(text);
}

static uint64_t tag_after(const ons_map *map, const ons_map_entry *entry)
{
    return entry ? (uint64_t)(entry - map->entries.items) + 1 : 0;
}

static void list_function(ons_uses *uses, uint32_t scope)
{
    const onnxsize_model *model = uses->model;
    const ons_label *label = &model->index.labels.items[model->index.scopes.items[scope].label];
    ons_map_entry *entry = NULL;
    for (int part = ONS_NAME; part <= ONS_OVERLOAD && !uses->values.failed; part++) {
        entry = ons_map_add(&model->heap, &uses->functions, tag_after(&uses->functions, entry),
                            function_part(label, ONS_NAME, part));
        uses->values.failed = !entry;
    }
    if (entry)
        entry->value = scope;
}

uint32_t ons_uses_callee(const ons_uses *uses, const ons_label *node)
{
    if (!uses->functions.entries.count)
        return 0;
    const ons_map_entry *entry = NULL;
    for (int part = ONS_NAME; part <= ONS_OVERLOAD; part++) {
        entry = ons_map_find(&uses->functions, tag_after(&uses->functions, entry),
                             function_part(node, ONS_OP_TYPE, part));
        if (!entry)
            return 0;
    }
    return entry->value;
}

/* Reads a field's text into a slot of the label. */
static onnxsize_status read_name(tracer *t, const ons_field *field, int slot, onnxsize_error *error)
{
    t->label.text[slot] = t->text[slot];
    t->label.size[slot] = (uint32_t)ons_clamp(field->value, sizeof t->text[slot]);
    return ons_cursor_read(&t->cursor, field->offset, t->text[slot], t->label.size[slot], error);
}

/* Reads a text field of the message that `outer` is at. One that is absent is empty. */
static onnxsize_status read_inner_name(tracer *t, const ons_iterator *outer, uint8_t number)
{
    ons_field field;
    ONS_TRY(ons_last_field(ons_enter(outer), number, &field));
    return read_name(t, &field, ONS_NAME, outer->error);
}

/* The value that has the name last read. */
static uint32_t named(tracer *t, unsigned space, uint32_t scope)
{
    return ons_values_add(&t->uses->values, space, scope, ons_label_text(&t->label, ONS_NAME));
}

static onnxsize_status read_value(tracer *t, const ons_field *field, uint32_t *value,
                                  onnxsize_error *error)
{
    ONS_TRY(read_name(t, field, ONS_NAME, error));
    *value = named(t, ONS_SPACE_VALUE, t->scope);
    return ONNXSIZE_OK;
}

/* What a node does with its inputs and outputs. */
typedef struct node_role {
    uint64_t owner; /* of its positions: the function that it calls, or else the node itself */
    uint32_t operands;
    uint32_t callee;
    uint32_t first_output; /* set only for a Constant, or with `passes_input` */
    bool passes_input;     /* its first output may be replaced by its first input */
    bool forwards_inputs;  /* its inputs are those of a function or a subgraph */
    bool forwards_outputs;
    bool constant;
} node_role;

/* Notes a Constant that holds a few floats with no tensor around them. */
static onnxsize_status trace_floats(tracer *t, const ons_iterator *node, const ons_field *output)
{
    if (node->field.value >= ONS_LEAST_BULK)
        return ONNXSIZE_OK;
    ONS_TRY(read_inner_name(t, node, ONS_ATTRIBUTE_NAME));
    const ons_text name = ons_label_text(&t->label, ONS_NAME);
    uint32_t value = ONS_NONE;
    if (ons_text_is(name, "value_float") || ons_text_is(name, "value_floats"))
        ONS_TRY(read_value(t, output, &value, node->error));
    if (value != ONS_NONE)
        t->uses->values.list.items[value].floats = t->uses->values.list.items[value].defined = true;
    return ONNXSIZE_OK;
}

/* An attribute of a node in a function may stand for one of the function's own. */
static onnxsize_status trace_reference(tracer *t, const ons_iterator *node, const node_role *role,
                                       uint32_t function)
{
    ONS_TRY(read_inner_name(t, node, ONS_ATTRIBUTE_REFERENCE));
    if (!t->label.size[ONS_NAME])
        return ONNXSIZE_OK;
    const uint32_t parameter = named(t, PARAMETER, function);
    if (role->callee) {
        ONS_TRY(read_inner_name(t, node, ONS_ATTRIBUTE_NAME));
        add_edge(t->uses, named(t, PARAMETER, role->callee), parameter);
    } else if (role->constant) {
        add_edge(t->uses, role->first_output, parameter);
    } else {
        require_inline(t->uses, parameter, ONNXSIZE_REASON_ATTRIBUTE);
    }
    return ONNXSIZE_OK;
}

static onnxsize_status trace_input(tracer *t, const ons_iterator *node, const node_role *role,
                                   uint32_t number)
{
    const bool operand = number < 32 && role->operands >> number & 1;
    const bool passed = role->passes_input && !number;
    uint32_t value = 0;
    if (operand || passed || role->forwards_inputs)
        ONS_TRY(read_value(t, &node->field, &value, node->error));
    if (operand)
        require_inline(t->uses, value, ONNXSIZE_REASON_SHAPE_OPERAND);
    if (passed)
        add_edge(t->uses, role->first_output, value);
    if (role->forwards_inputs)
        add_edge(t->uses, position(t->uses, INPUT_POSITION, role->owner, number), value);
    return ONNXSIZE_OK;
}

/* The role of the node whose names are in the label. */
static node_role role_of(const tracer *t, uint64_t offset)
{
    const ons_index *index = &t->uses->model->index;
    const ons_text domain = ons_label_text(&t->label, ONS_DOMAIN);
    const ons_text op_type = ons_label_text(&t->label, ONS_OP_TYPE);
    const ons_operator known = ons_operator_of(domain, op_type);
    const uint32_t callee = ons_uses_callee(t->uses, &t->label);
    return (node_role){
        .owner = callee ? index->frames.items[index->scopes.items[callee].frame].offset : offset,
        .operands = known.operands,
        .callee = callee,
        .passes_input = known.role == ONS_PASSES_INPUT,
        .forwards_inputs = callee || known.role == ONS_FORWARDS_INPUTS,
        .forwards_outputs = callee || known.role == ONS_FORWARDS_OUTPUTS,
        .constant = known.role == ONS_CONSTANT};
}

/* Goes through a node again, once its role is known. */
static onnxsize_status trace_fields(tracer *t, ons_iterator node, const node_role *role,
                                    const ons_field *first_output, uint32_t function)
{
    uint32_t inputs = 0;
    uint32_t outputs = 0;
    while (ons_next(&node)) {
        if (node.number == ONS_NODE_INPUT)
            ONS_TRY(trace_input(t, &node, role, inputs++));
        if (node.number == ONS_NODE_OUTPUT && role->forwards_outputs) {
            uint32_t value = 0;
            ONS_TRY(read_value(t, &node.field, &value, node.error));
            add_edge(t->uses, value, position(t->uses, OUTPUT_POSITION, role->owner, outputs++));
        }
        if (node.number == ONS_NODE_ATTRIBUTE && role->constant)
            ONS_TRY(trace_floats(t, &node, first_output));
        if (node.number == ONS_NODE_ATTRIBUTE && function)
            ONS_TRY(trace_reference(t, &node, role, function));
    }
    return node.status;
}

static onnxsize_status trace_node(tracer *t, const ons_iterator *scope)
{
    ons_field first_output = {0};
    t->label.size[ONS_OP_TYPE] = t->label.size[ONS_DOMAIN] = t->label.size[ONS_OVERLOAD] = 0;
    ons_iterator node = ons_enter(scope);
    while (ons_next(&node)) {
        if (node.number == ONS_NODE_OUTPUT && !first_output.number)
            first_output = node.field;
        const int slot = node.number == ONS_NODE_OP_TYPE    ? ONS_OP_TYPE
                         : node.number == ONS_NODE_DOMAIN   ? ONS_DOMAIN
                         : node.number == ONS_NODE_OVERLOAD ? ONS_OVERLOAD
                                                            : 0;
        if (slot)
            ONS_TRY(read_name(t, &node.field, slot, node.error));
    }
    ONS_TRY(node.status);
    node_role role = role_of(t, scope->field.offset);
    const uint32_t function = t->uses->model->index.scopes.items[t->scope].function;
    if (role.passes_input || (role.constant && function))
        ONS_TRY(read_value(t, &first_output, &role.first_output, node.error));
    if (role.operands || role.passes_input || role.forwards_inputs || role.forwards_outputs ||
        role.constant || function)
        return trace_fields(t, ons_enter(scope), &role, &first_output, function);
    return ONNXSIZE_OK;
}

/* A function, or one piece of a graph. `counts` has the outputs and inputs of earlier pieces. */
static onnxsize_status trace_scope(tracer *t, const ons_frame *frame, uint32_t counts[2],
                                   onnxsize_error *error)
{
    const ons_index *index = &t->uses->model->index;
    const ons_frame *parent = &index->frames.items[frame->parent];
    const bool function = frame->kind == ONS_FUNCTION;
    const bool has_positions = function || parent->kind == ONS_ATTRIBUTE;
    const uint64_t owner = function ? frame->offset : index->frames.items[parent->parent].offset;

    t->scope = frame->item;
    ons_iterator scope = ons_scope_fields(index, frame, &t->cursor, error);
    while (ons_next(&scope)) {
        if (ons_rule_message(scope.rule) == ONS_NODE)
            ONS_TRY(trace_node(t, &scope));
        const bool input = scope.number == (function ? ONS_FUNCTION_INPUT : ONS_GRAPH_INPUT);
        const bool output = scope.number == (function ? ONS_FUNCTION_OUTPUT : ONS_GRAPH_OUTPUT);
        if (!has_positions || !(input || output))
            continue;
        ONS_TRY(function ? read_name(t, &scope.field, ONS_NAME, error)
                         : read_inner_name(t, &scope, ONS_VALUE_NAME));
        const uint32_t value = named(t, ONS_SPACE_VALUE, t->scope);
        const uint32_t other =
            position(t->uses, input ? INPUT_POSITION : OUTPUT_POSITION, owner, counts[input]++);
        add_edge(t->uses, input ? value : other, input ? other : value);
    }
    return scope.status;
}

/* A subgraph's own tensors hide outer values of the same name. */
static void define_tensor(ons_uses *uses, const ons_tensor *tensor)
{
    const ons_holders holders = ons_frame_holders(&uses->model->index, tensor->frame);
    if (holders.constant || holders.kind == ONS_GRAPH)
        ons_values_define(&uses->values, tensor->scope,
                          shortened(holders.constant ? ons_label_text(holders.node, ONS_OUTPUT)
                                                     : ons_tensor_name(tensor)));
}

static void follow_edges(ons_uses *uses)
{
    while (uses->pending.count) {
        const ons_value from = uses->values.list.items[uses->pending.items[--uses->pending.count]];
        uses->has_float_operand |= from.floats;
        for (uint32_t edge = from.data; edge != ONS_NONE; edge = uses->edges.items[edge].next)
            require_inline(uses, uses->edges.items[edge].to, from.reason);
        if (from.outer != ONS_NONE)
            require_inline(uses, from.outer, from.reason);
    }
}

onnxsize_status ons_uses_trace(ons_uses *uses, onnxsize_error *error)
{
    const onnxsize_model *model = uses->model;
    const ons_index *index = uses->values.index = &model->index;
    for (uint32_t scope = 1; scope < index->scopes.count; scope++)
        if (index->scopes.items[scope].function == scope)
            list_function(uses, scope);
    for (size_t i = 0; i < model->tensors.count; i++)
        if (index->scopes.items[model->tensors.items[i].scope].outer)
            define_tensor(uses, &model->tensors.items[i]);

    tracer t = {.uses = uses, .cursor = ons_index_cursor(index)};
    uint32_t(*counts)[2] = ons_allocate_zeroed(index->heap, index->scopes.count, sizeof *counts);
    onnxsize_status status = counts ? ONNXSIZE_OK : ONS_NO_MEMORY(error);
    for (size_t i = 0; i < index->frames.count && status == ONNXSIZE_OK; i++) {
        const ons_frame *frame = &index->frames.items[i];
        if (frame->kind == ONS_GRAPH || frame->kind == ONS_FUNCTION)
            status = trace_scope(&t, frame, counts[frame->item], error);
    }
    ons_free(index->heap, counts);
    ons_cursor_free(&t.cursor);
    ONS_TRY(status);
    ons_values_resolve(&uses->values);
    follow_edges(uses);
    return uses->values.failed ? ONS_NO_MEMORY(error) : ONNXSIZE_OK;
}

void ons_uses_free(ons_uses *uses)
{
    const onnxsize_allocator *heap = &uses->model->heap;
    ons_values_free(&uses->values);
    ons_map_free(heap, &uses->functions);
    ons_free(heap, uses->edges.items);
    ons_free(heap, uses->pending.items);
}
