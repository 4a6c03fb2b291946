/* A walk over the nodes links each value to those that it comes from. If a value must be inline, so
 * must all that it links to. Only the few nodes that can pass that need on are recorded, and a
 * function is recorded once for all of its calls. */
#include "rules/uses.h"

#include "rules/node_walk.h"
#include "rules/operands.h"

/* Besides values, the table holds functions' attributes, and the input and output positions of
 * functions and of nodes with subgraphs. A position's owner is the offset of that message. */
enum { PARAMETER = ONS_SPACE_VALUE + 1, INPUT_POSITION, OUTPUT_POSITION };

typedef struct tracer {
    ons_uses *uses;
    ons_operators operators;
    /* Of the present node. */
    ons_operator known;
    uint32_t callee;
    uint64_t owner;  /* of its positions: the function that it calls, or else the node itself */
    ons_label label; /* its ONS_NAME slot holds the name last read */
    ons_node_walk walk;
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

/* After a failure to allocate a value may be ONS_NONE, so this and require_inline then do nothing.
 */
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

/* A value may have several reasons to be inline, and keeps the strongest. TARGET, which marks a
 * scale, is the weakest, since it holds only for a tensor of one element. ATTRIBUTE is next, since
 * the last resort can overrule it. */
static int strength(uint8_t reason)
{
    switch (reason) {
    case ONNXSIZE_REASON_TARGET:
        return 1;
    case ONNXSIZE_REASON_ATTRIBUTE:
        return 2;
    case ONNXSIZE_REASON_SHAPE_OPERAND:
        return 3;
    default:
        return 0;
    }
}

static void require_inline(ons_uses *uses, uint32_t value, uint8_t reason)
{
    uses->values.failed = uses->values.failed || !ONS_RESERVE(&uses->model->heap, uses->pending, 1);
    if (uses->values.failed)
        return;
    if (strength(reason) <= strength(uses->values.list.items[value].reason))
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
static ons_text read_name(tracer *t, const ons_field *field, int slot)
{
    const size_t size = ons_clamp(field->value, sizeof t->text[slot]);
    t->label.text[slot] = t->text[slot];
    t->label.size[slot] = (uint32_t)size;
    ons_node_walk_read(&t->walk, field, t->text[slot], size);
    return (ons_text){t->text[slot], size};
}

/* The value of the present scope that a field names. */
static uint32_t value_named(tracer *t, const ons_field *field)
{
    return ons_values_add(&t->uses->values, ONS_SPACE_VALUE, t->walk.scope,
                          read_name(t, field, ONS_NAME));
}

static uint32_t first_output(tracer *t)
{
    return value_named(t, &t->walk.fields[ONS_NODE_OUTPUT]);
}

/* A text field of the attribute that the walk is at. */
static ons_text attribute_text(tracer *t, uint8_t number)
{
    return read_name(t, ons_node_walk_inner(&t->walk, &t->walk.node, number), ONS_NAME);
}

/* Notes a Constant that holds a few floats with no tensor around them. */
static void trace_floats(tracer *t)
{
    const ons_text name = attribute_text(t, ONS_ATTRIBUTE_NAME);
    if (!ons_text_is(name, "value_float") && !ons_text_is(name, "value_floats"))
        return;
    const uint32_t value = first_output(t);
    if (value != ONS_NONE)
        t->uses->values.list.items[value].floats = t->uses->values.list.items[value].defined = true;
}

/* An attribute of a node in a function may stand for one of the function's own. */
static void trace_reference(tracer *t, uint32_t function)
{
    ons_uses *uses = t->uses;
    const ons_text reference = attribute_text(t, ONS_ATTRIBUTE_REFERENCE);
    if (!reference.size)
        return;
    const uint32_t parameter = ons_values_add(&uses->values, PARAMETER, function, reference);
    if (t->callee) {
        const ons_text name = attribute_text(t, ONS_ATTRIBUTE_NAME);
        add_edge(uses, ons_values_add(&uses->values, PARAMETER, t->callee, name), parameter);
    } else if (t->known.role == ONS_CONSTANT) {
        add_edge(uses, first_output(t), parameter);
    } else {
        require_inline(uses, parameter, ONNXSIZE_REASON_ATTRIBUTE);
    }
}

static void trace_input(tracer *t, uint32_t number)
{
    const bool operand = number < 32 && t->known.operands >> number & 1;
    const bool passed = t->known.role == ONS_PASSES_INPUT && !number;
    const bool forwarded = t->known.role == ONS_FORWARDS_INPUTS || t->callee;
    const bool scale = t->known.role == ONS_SCALES;
    if (!operand && !passed && !forwarded && !scale)
        return;
    const uint32_t value = value_named(t, &t->walk.node.field);
    if (operand)
        require_inline(t->uses, value, ONNXSIZE_REASON_SHAPE_OPERAND);
    if (scale)
        require_inline(t->uses, value, ONNXSIZE_REASON_TARGET);
    if (passed)
        add_edge(t->uses, first_output(t), value);
    if (forwarded)
        add_edge(t->uses, position(t->uses, INPUT_POSITION, t->owner, number), value);
}

static void trace_node(tracer *t)
{
    ons_node_walk *walk = &t->walk;
    const ons_index *index = walk->index;
    const uint32_t function = index->scopes.items[walk->scope].function;
    ons_node_walk_find_fields(walk);
    const ons_text op_type = read_name(t, &walk->fields[ONS_NODE_OP_TYPE], ONS_OP_TYPE);
    t->known = ons_operator_of(&t->operators,
                               read_name(t, &walk->fields[ONS_NODE_DOMAIN], ONS_DOMAIN), op_type);
    t->uses->has_matmul |= t->known.role == ONS_MULTIPLIES;
    if (t->known.role == ONS_MULTIPLIES || (t->known.role == ONS_SCALES && !t->uses->traces_scales))
        t->known.role = 0;
    read_name(t, &walk->fields[ONS_NODE_OVERLOAD], ONS_OVERLOAD);
    t->callee = ons_uses_callee(t->uses, &t->label);
    if (!t->known.operands && !t->known.role && !t->callee && !function)
        return;
    t->owner = t->callee ? index->frames.items[index->scopes.items[t->callee].frame].offset
                         : walk->outer.field.offset;
    for (uint32_t inputs = 0, outputs = 0; ons_node_walk_next_in_node(walk);) {
        const uint8_t number = walk->node.number;
        if (number == ONS_NODE_INPUT)
            trace_input(t, inputs++);
        if (number == ONS_NODE_OUTPUT && (t->known.role == ONS_FORWARDS_OUTPUTS || t->callee)) {
            const uint32_t value = value_named(t, &walk->node.field);
            add_edge(t->uses, value, position(t->uses, OUTPUT_POSITION, t->owner, outputs++));
        }
        if (number == ONS_NODE_ATTRIBUTE && t->known.role == ONS_CONSTANT &&
            walk->node.field.value < ONS_LEAST_BULK)
            trace_floats(t);
        if (number == ONS_NODE_ATTRIBUTE && function)
            trace_reference(t, function);
    }
}

/* Links an input or an output of a function or a subgraph to its position. `counts` has the
 * outputs and the inputs of its scope so far. */
static void trace_position(tracer *t, uint32_t counts[2])
{
    ons_node_walk *walk = &t->walk;
    const ons_frame *frames = walk->index->frames.items;
    const ons_frame *parent = &frames[walk->frame->parent];
    const bool function = walk->frame->kind == ONS_FUNCTION;
    const bool input = walk->outer.number == (function ? ONS_FUNCTION_INPUT : ONS_GRAPH_INPUT);
    const bool output = walk->outer.number == (function ? ONS_FUNCTION_OUTPUT : ONS_GRAPH_OUTPUT);
    if (!(function || parent->kind == ONS_ATTRIBUTE) || !(input || output))
        return;
    const uint32_t value = value_named(
        t, function ? &walk->outer.field : ons_node_walk_inner(walk, &walk->outer, ONS_VALUE_NAME));
    const uint64_t owner = (function ? walk->frame : &frames[parent->parent])->offset;
    const uint32_t other =
        position(t->uses, input ? INPUT_POSITION : OUTPUT_POSITION, owner, counts[input]++);
    add_edge(t->uses, input ? value : other, input ? other : value);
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
        uses->has_float_operand |= from.floats && from.reason != ONNXSIZE_REASON_TARGET;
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

    uint32_t(*counts)[2] = ons_allocate_zeroed(index->heap, index->scopes.count, sizeof *counts);
    if (!counts)
        return ONS_NO_MEMORY(error);
    tracer t = {.uses = uses};
    ons_operators_init(&t.operators);
    for (ons_node_walk_init(&t.walk, index, error); ons_node_walk_next(&t.walk);) {
        if (t.walk.at_node)
            trace_node(&t);
        else
            trace_position(&t, counts[t.walk.scope]);
    }
    ons_free(index->heap, counts);
    ons_cursor_free(&t.walk.cursor);
    ONS_TRY(t.walk.status);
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
