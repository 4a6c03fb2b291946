/* Makes a model's flow with the graph reader. Subgraphs wait on a stack of our own. */
#include "detach/flow.h"

/* Operators whose output is their first input, in another shape or type at most. */
static const char *const handing_on[] = {"Identity", "Cast",      "Dropout", "Expand",   "Flatten",
                                         "Reshape",  "Transpose", "Squeeze", "Unsqueeze"};

/* Operators that an optimizer bypasses if it takes one input for all zeros, or all ones. */
static const char *const with_unit[] = {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or"};

/* A graph or a function that is yet to be traced. */
typedef struct body {
    onnxsize_part part;
    uint32_t owner;    /* a subgraph's node; for a function or the main graph, its own vertex */
    uint32_t function; /* that it is or lies in */
    size_t visible;    /* how many of the definitions are those of the graphs around it */
} body;

/* A name that a graph defines. It may hide one of an outer graph, which is restored afterwards. */
typedef struct definition {
    uint32_t entry;  /* in the flow's `values` */
    uint32_t hidden; /* the vertex that it had before, or ONS_NONE */
} definition;

typedef struct tracer {
    ons_flow *flow;
    const onnxsize_allocator *heap;
    onnxsize_graph_reader *reader;
    bool no_memory; /* from then on, vertices and edges that cannot be made are left out */
    body at;        /* the one being traced */
    ONS_ARRAY(body) pending;
    ONS_ARRAY(definition) definitions;
    ons_map functions;  /* from domain, name and overload to a vertex */
    ons_map parameters; /* from a function's vertex and an attribute's name to a vertex */
    ons_bytes key;
} tracer;

static ons_text text_in(onnxsize_string string)
{
    return (ons_text){string.data, string.size};
}

static bool is_one_of(onnxsize_string string, const char *const *names, size_t count)
{
    while (count && !ons_text_is(text_in(string), names[count - 1]))
        count--;
    return count != 0;
}

static bool next_in(const tracer *t, const onnxsize_part *parent, int32_t kind, onnxsize_part *part)
{
    return !t->no_memory && onnxsize_graph_next(t->reader, parent, kind, part);
}

/* Passes on what was allocated, and notes if that is NULL. */
static void *noted(tracer *t, void *allocated)
{
    t->no_memory |= !allocated;
    return allocated;
}

static ons_vertex *vertex_at(const tracer *t, uint32_t number)
{
    return &t->flow->vertices.items[number];
}

static uint32_t add_vertex(tracer *t, ons_text name)
{
    ons_flow *flow = t->flow;
    ons_vertex *vertex =
        noted(t, flow->vertices.count < ONS_NONE ? ONS_PUSH(t->heap, flow->vertices) : NULL);
    if (!vertex)
        return ONS_FLOW_MAIN;
    *vertex = (ons_vertex){.name = name, .needs = ONS_NONE, .gives = ONS_NONE, .twin = ONS_NONE};
    return (uint32_t)flow->vertices.count - 1;
}

static void add_edge(tracer *t, uint32_t *first, uint32_t to, uint32_t gate)
{
    ons_flow *flow = t->flow;
    ons_flow_edge *edge =
        noted(t, flow->edges.count < ONS_NONE ? ONS_PUSH(t->heap, flow->edges) : NULL);
    if (!edge)
        return;
    *edge = (ons_flow_edge){to, *first, gate};
    *first = (uint32_t)flow->edges.count - 1;
}

static void add_need(tracer *t, uint32_t vertex, uint32_t needed)
{
    add_edge(t, &vertex_at(t, vertex)->needs, needed, ONS_NONE);
}

/* If `gate` is live, the count of `to` includes that of `from`. The main graph's count is 1. */
static void add_count(tracer *t, uint32_t to, uint32_t from, uint32_t gate)
{
    add_edge(t, &vertex_at(t, from)->gives, to, gate);
    vertex_at(t, to)->waiting++;
}

static void assume(tracer *t, uint32_t whole, uint32_t part)
{
    ons_assumption *assumption = noted(t, ONS_PUSH(t->heap, t->flow->assumptions));
    if (assumption)
        *assumption = (ons_assumption){whole, part};
}

static void push_body(tracer *t, const onnxsize_part *part, uint32_t owner, uint32_t function)
{
    body *later = noted(t, ONS_PUSH(t->heap, t->pending));
    if (later)
        *later = (body){*part, owner, function, t->definitions.count};
}

/* ---- Names ---------------------------------------------------------------------------------- */

static void define_as(tracer *t, onnxsize_string name, uint32_t vertex)
{
    ons_map *values = &t->flow->values;
    ons_map_entry *entry = noted(t, ons_map_add(t->heap, values, 0, text_in(name)));
    definition *made = entry ? noted(t, ONS_PUSH(t->heap, t->definitions)) : NULL;
    if (!made)
        return;
    *made = (definition){(uint32_t)(entry - values->entries.items), entry->value};
    entry->value = vertex;
    vertex_at(t, vertex)->in_main = t->at.owner == ONS_FLOW_MAIN;
}

static uint32_t define(tracer *t, onnxsize_string name)
{
    const uint32_t vertex = add_vertex(t, text_in(name));
    if (name.size)
        define_as(t, name, vertex);
    return vertex;
}

static void undefine_down_to(tracer *t, size_t count)
{
    while (t->definitions.count > count) {
        const definition *last = &t->definitions.items[--t->definitions.count];
        t->flow->values.entries.items[last->entry].value = last->hidden;
    }
}

static uint32_t look_up_value(const tracer *t, onnxsize_string name)
{
    const ons_map_entry *entry = ons_map_find(&t->flow->values, 0, text_in(name));
    return entry ? entry->value : ONS_NONE;
}

static ons_text function_key(tracer *t, const onnxsize_part *part, onnxsize_string name)
{
    const onnxsize_string pieces[] = {part->domain, name, part->overload};
    t->key.count = 0;
    for (size_t i = 0; i < ONS_LENGTH(pieces); i++)
        t->no_memory |= !ons_bytes_append(t->heap, &t->key, pieces[i].data, pieces[i].size) ||
                        !ons_bytes_append(t->heap, &t->key, "", 1);
    return (ons_text){t->key.items, t->key.count};
}

static uint32_t callee_of(tracer *t, const onnxsize_part *node)
{
    const ons_map_entry *entry =
        t->functions.entries.count
            ? ons_map_find(&t->functions, 0, function_key(t, node, node->op_type))
            : NULL;
    return entry ? entry->value : ONS_NONE;
}

static uint32_t parameter_of(tracer *t, uint32_t function, onnxsize_string name)
{
    ons_map_entry *entry = noted(t, ons_map_add(t->heap, &t->parameters, function, text_in(name)));
    if (entry && entry->value == ONS_NONE)
        entry->value = add_vertex(t, text_in(name));
    return entry ? entry->value : ONS_FLOW_MAIN;
}

/* ---- Tensors and nodes ---------------------------------------------------------------------- */

static void hold(const tracer *t, const onnxsize_part *tensor, uint32_t vertex)
{
    t->flow->holders[tensor->index] = (ons_holder){vertex, t->at.function};
}

/* What a node is, for its inputs and attributes. */
typedef struct operation {
    uint32_t node;
    uint32_t output; /* the first, or ONS_NONE */
    uint32_t callee; /* or ONS_NONE */
    bool constant;
    bool hands_on;
} operation;

/* The vertex whose count is that of an attribute's readers. */
static uint32_t attribute_readers(tracer *t, const operation *op, const onnxsize_part *attribute)
{
    if (op->callee != ONS_NONE)
        return parameter_of(t, op->callee, attribute->name);
    return op->constant ? op->output : ONS_FLOW_MAIN;
}

static void trace_attribute_tensor(tracer *t, const operation *op, const onnxsize_part *attribute,
                                   const onnxsize_part *tensor)
{
    const uint32_t vertex = add_vertex(t, text_in(attribute->name));
    if (op->constant) {
        vertex_at(t, vertex)->name = vertex_at(t, op->output)->name;
        vertex_at(t, vertex)->in_main = vertex_at(t, op->output)->in_main;
    }
    add_need(t, op->node, vertex);
    add_count(t, vertex, attribute_readers(t, op, attribute), op->node);
    hold(t, tensor, vertex);
}

static void trace_attribute(tracer *t, const operation *op, const onnxsize_part *attribute)
{
    onnxsize_part part = {.struct_size = sizeof part};
    onnxsize_part values = {.struct_size = sizeof values};
    if (attribute->reference.size) {
        const uint32_t parameter = parameter_of(t, t->at.function, attribute->reference);
        add_count(t, parameter, attribute_readers(t, op, attribute), op->node);
    }
    while (next_in(t, attribute, ONNXSIZE_PART_TENSOR, &part))
        trace_attribute_tensor(t, op, attribute, &part);
    while (next_in(t, attribute, ONNXSIZE_PART_SPARSE, &part))
        if (onnxsize_graph_find(t->reader, &part, ONNXSIZE_PART_TENSOR, NULL, &values))
            trace_attribute_tensor(t, op, attribute, &values);
    while (next_in(t, attribute, ONNXSIZE_PART_GRAPH, &part))
        push_body(t, &part, op->node, t->at.function);
}

static void trace_inputs(tracer *t, const operation *op, const onnxsize_part *node)
{
    onnxsize_part input = {.struct_size = sizeof input};
    for (uint32_t i = 0; next_in(t, node, ONNXSIZE_PART_INPUT, &input); i++) {
        const uint32_t value = look_up_value(t, input.name);
        if (value == ONS_NONE)
            continue;
        uint32_t readers = op->hands_on && !i ? op->output : ONS_FLOW_MAIN;
        if (op->callee != ONS_NONE && i < vertex_at(t, op->callee)->inputs)
            readers = op->callee + 1 + i;
        add_need(t, op->node, value);
        add_count(t, value, readers, op->node);
    }
}

/* The node's vertex is followed by those of its outputs. Returns the vertex after those. */
static uint32_t trace_node(tracer *t, const onnxsize_part *node, uint32_t vertex)
{
    const uint32_t outputs = vertex_at(t, vertex)->outputs;
    operation op = {.node = vertex, .output = vertex + 1, .callee = callee_of(t, node)};
    if (op.callee != ONS_NONE) {
        add_need(t, vertex, op.callee);
        add_count(t, op.callee, t->at.function, vertex);
        for (uint32_t i = 0; i < outputs; i++)
            assume(t, vertex, op.output + i);
        if (outputs < vertex_at(t, op.callee)->outputs)
            assume(t, vertex, add_vertex(t, ons_text_of("")));
    } else if (outputs && ons_is_onnx_domain(text_in(node->domain))) {
        op.constant = ons_text_is(text_in(node->op_type), "Constant");
        op.hands_on = outputs == 1 && is_one_of(node->op_type, handing_on, ONS_LENGTH(handing_on));
        vertex_at(t, vertex)->hands_on = op.hands_on;
        vertex_at(t, vertex)->has_unit = is_one_of(node->op_type, with_unit, ONS_LENGTH(with_unit));
    }
    trace_inputs(t, &op, node);
    onnxsize_part attribute = {.struct_size = sizeof attribute};
    while (next_in(t, node, ONNXSIZE_PART_ATTRIBUTE, &attribute))
        trace_attribute(t, &op, &attribute);
    return op.output + outputs;
}

/* ---- Graphs and functions ------------------------------------------------------------------- */

/* An initializer may hide an input of its name, whose default it is. */
static void define_sources(tracer *t)
{
    const onnxsize_part *at = &t->at.part;
    onnxsize_part part = {.struct_size = sizeof part};
    onnxsize_part values = {.struct_size = sizeof values};
    for (uint32_t i = 0; next_in(t, at, ONNXSIZE_PART_INPUT, &part); i++) {
        if (at->kind == ONNXSIZE_PART_GRAPH) {
            const uint32_t input = define(t, part.name);
            vertex_at(t, input)->is_input = t->at.owner == ONS_FLOW_MAIN;
        } else if (i < vertex_at(t, t->at.function)->inputs) {
            define_as(t, part.name, t->at.function + 1 + i);
        }
    }
    if (at->kind != ONNXSIZE_PART_GRAPH)
        return;
    while (next_in(t, at, ONNXSIZE_PART_TENSOR, &part))
        hold(t, &part, define(t, part.name));
    while (next_in(t, at, ONNXSIZE_PART_SPARSE, &part))
        if (onnxsize_graph_find(t->reader, &part, ONNXSIZE_PART_TENSOR, NULL, &values))
            hold(t, &values, define(t, values.name));
}

/* Every name is defined before any is looked up, so the nodes may be in any order. */
static void trace_body(tracer *t)
{
    const onnxsize_part *at = &t->at.part;
    onnxsize_part node = {.struct_size = sizeof node};
    onnxsize_part output = {.struct_size = sizeof output};
    undefine_down_to(t, t->at.visible);
    define_sources(t);
    uint32_t vertex = (uint32_t)t->flow->vertices.count;
    while (next_in(t, at, ONNXSIZE_PART_NODE, &node)) {
        const uint32_t added = add_vertex(t, text_in(node.op_type));
        vertex_at(t, added)->main_node = t->at.owner == ONS_FLOW_MAIN;
        while (next_in(t, &node, ONNXSIZE_PART_OUTPUT, &output)) {
            add_need(t, define(t, output.name), added);
            vertex_at(t, added)->outputs++;
        }
    }
    const size_t end = t->flow->vertices.count;
    while (vertex < end && next_in(t, at, ONNXSIZE_PART_NODE, &node))
        vertex = trace_node(t, &node, vertex);
    while (next_in(t, at, ONNXSIZE_PART_OUTPUT, &output)) {
        const uint32_t value = look_up_value(t, output.name);
        if (value != ONS_NONE && t->at.owner == ONS_FLOW_MAIN) {
            vertex_at(t, value)->is_output = true;
        } else if (value != ONS_NONE) {
            add_need(t, t->at.owner, value);
            add_count(t, value, ONS_FLOW_MAIN, t->at.owner);
        }
    }
}

/* Gives a function its vertex, and one for each input, so that calls can come before its body. */
static void declare_function(tracer *t, const onnxsize_part *function)
{
    onnxsize_part part = {.struct_size = sizeof part};
    const uint32_t vertex = add_vertex(t, text_in(function->name));
    while (next_in(t, function, ONNXSIZE_PART_INPUT, &part)) {
        assume(t, vertex, add_vertex(t, text_in(part.name)));
        vertex_at(t, vertex)->inputs++;
    }
    while (next_in(t, function, ONNXSIZE_PART_OUTPUT, &part))
        vertex_at(t, vertex)->outputs++;
    const ons_text key = function_key(t, function, function->name);
    ons_map_entry *entry = noted(t, ons_map_add(t->heap, &t->functions, 0, key));
    if (entry)
        entry->value = vertex;
    push_body(t, function, vertex, vertex);
}

/* Traces the functions, and then the main graph, so that its names are those left in `values`. */
static void trace_model(tracer *t)
{
    const int32_t root = t->flow->model->index.options.root;
    onnxsize_part part = {.struct_size = sizeof part};
    add_vertex(t, ons_text_of(""));
    if (root == ONNXSIZE_ROOT_TENSOR || !next_in(t, NULL, ONNXSIZE_PART_GRAPH, &part))
        return;
    push_body(t, &part, ONS_FLOW_MAIN, ONS_FLOW_MAIN);
    while (root == ONNXSIZE_ROOT_MODEL && next_in(t, NULL, ONNXSIZE_PART_FUNCTION, &part))
        declare_function(t, &part);
    size_t main_names = 0;
    while (t->pending.count && !t->no_memory) {
        t->at = t->pending.items[--t->pending.count];
        trace_body(t);
        if (t->at.owner == ONS_FLOW_MAIN)
            main_names = t->definitions.count;
    }
    undefine_down_to(t, main_names);
}

onnxsize_status ons_flow_trace(ons_flow *flow, const onnxsize_model *model, onnxsize_error *error)
{
    flow->model = model;
    ONS_TRY(onnxsize_graph_open(model, &flow->reader, error));
    flow->holders = ons_allocate(&model->heap, model->tensors.count, sizeof *flow->holders);
    if (!flow->holders)
        return ONS_NO_MEMORY(error);
    for (size_t i = 0; i < model->tensors.count; i++)
        flow->holders[i] = (ons_holder){ONS_NONE, ONS_NONE};
    tracer t = {.flow = flow, .heap = &model->heap, .reader = flow->reader};
    trace_model(&t);
    ons_free(t.heap, t.pending.items);
    ons_free(t.heap, t.definitions.items);
    ons_free(t.heap, t.key.items);
    ons_map_free(t.heap, &t.functions);
    ons_map_free(t.heap, &t.parameters);
    ONS_TRY(onnxsize_graph_status(flow->reader, error));
    if (!t.no_memory)
        flow->work = ons_allocate(t.heap, flow->vertices.count, sizeof *flow->work);
    return flow->work ? ONNXSIZE_OK : ONS_NO_MEMORY(error);
}

void ons_flow_free(ons_flow *flow)
{
    if (!flow->model)
        return;
    const onnxsize_allocator *heap = &flow->model->heap;
    onnxsize_graph_free(flow->reader);
    ons_free(heap, flow->vertices.items);
    ons_free(heap, flow->edges.items);
    ons_free(heap, flow->assumptions.items);
    ons_free(heap, flow->holders);
    ons_free(heap, flow->work);
    ons_map_free(heap, &flow->values);
}
