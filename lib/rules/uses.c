/* A second walk, over the nodes alone, builds a graph of what feeds what. It holds only the few
 * nodes that matter, and a function is one piece of it for all of its calls. */
#include "rules/uses.h"

#include "rules/operands.h"
#include "schema/fields.h"

/* A vertex is a name or a position, within a scope, a function, or a node with subgraphs. The last
 * two, whose inputs and outputs are ports, go by their offset. */
enum { VALUE, PARAMETER, PORT_IN, PORT_OUT, SPACE_BITS = 2 };

typedef struct tracer {
    ons_uses *uses;
    onnxsize_error *error;
    ons_cursor cursor;
    uint32_t scope;
    char text[ONS_LABEL_SLOTS][ONS_LONGEST_SHARED_NAME];
} tracer;

static ons_text shortened(ons_text name)
{
    return (ons_text){name.data, ons_clamp(name.size, ONS_LONGEST_SHARED_NAME)};
}

static ons_map_entry *find_vertex(const ons_uses *uses, unsigned space, uint64_t id, ons_text name)
{
    return ons_map_find(&uses->names, id << SPACE_BITS | space, shortened(name));
}

/* After a failure to allocate this is ONS_NONE, which the functions below ignore. */
static uint32_t vertex(ons_uses *uses, unsigned space, uint64_t id, ons_text name)
{
    const onnxsize_allocator *heap = &uses->model->heap;
    const ons_map_entry *entry =
        !uses->failed && ONS_RESERVE(heap, uses->vertices, 1)
            ? ons_map_add(heap, &uses->names, id << SPACE_BITS | space, shortened(name))
            : NULL;
    uses->failed = !entry;
    if (!entry)
        return ONS_NONE;
    if (uses->vertices.count < uses->names.entries.count)
        uses->vertices.items[uses->vertices.count++] = (ons_vertex){0};
    return (uint32_t)(entry - uses->names.entries.items);
}

static uint32_t port(ons_uses *uses, unsigned space, uint64_t owner, uint32_t position)
{
    return vertex(uses, space, owner, (ons_text){(const char *)&position, sizeof position});
}

static void add_edge(ons_uses *uses, uint32_t from, uint32_t to)
{
    uses->failed = uses->failed || uses->edges.count == ONS_NONE ||
                   !ONS_RESERVE(&uses->model->heap, uses->edges, 1);
    if (uses->failed)
        return;
    uint32_t *first = &uses->names.entries.items[from].value;
    uses->edges.items[uses->edges.count] = (ons_edge){to, *first};
    *first = (uint32_t)uses->edges.count++;
    uses->vertices.items[from].defined = true;
}

static void pin(ons_uses *uses, uint32_t index, uint8_t reason)
{
    uses->failed = uses->failed || !ONS_RESERVE(&uses->model->heap, uses->pending, 1);
    if (uses->failed || uses->vertices.items[index].reason)
        return;
    uses->vertices.items[index].reason = reason;
    uses->pending.items[uses->pending.count++] = index;
}

static uint8_t reason_of(const ons_uses *uses, const ons_map_entry *entry)
{
    return entry ? uses->vertices.items[entry - uses->names.entries.items].reason : 0;
}

uint8_t ons_uses_value(const ons_uses *uses, uint32_t scope, ons_text name)
{
    return reason_of(uses, find_vertex(uses, VALUE, scope, name));
}

uint8_t ons_uses_parameter(const ons_uses *uses, uint32_t function, ons_text name)
{
    return reason_of(uses, find_vertex(uses, PARAMETER, function, name));
}

/* A function is known by its name, domain and overload: each is a key under the one before. */
static ons_text function_part(const ons_label *label, int name_slot, int part)
{
    const ons_text text = ons_label_text(label, part == ONS_NAME ? name_slot : part);
    return part == ONS_DOMAIN && ons_is_onnx_domain(text) ? ons_text_of("") : shortened(text);
}

static uint64_t tag_under(const ons_map *map, const ons_map_entry *entry)
{
    return entry ? (uint64_t)(entry - map->entries.items) + 1 : 0;
}

static void list_function(ons_uses *uses, uint32_t scope)
{
    const onnxsize_model *model = uses->model;
    const ons_label *label = &model->index.labels.items[model->index.scopes.items[scope].label];
    ons_map_entry *entry = NULL;
    for (int part = ONS_NAME; part <= ONS_OVERLOAD && !uses->failed; part++) {
        entry = ons_map_add(&model->heap, &uses->functions, tag_under(&uses->functions, entry),
                            function_part(label, ONS_NAME, part));
        uses->failed = !entry;
    }
    if (entry)
        entry->value = scope;
}

uint32_t ons_uses_callee(const ons_uses *uses, const ons_label *node)
{
    const ons_map_entry *entry = NULL;
    for (int part = ONS_NAME; part <= ONS_OVERLOAD; part++) {
        entry = ons_map_find(&uses->functions, tag_under(&uses->functions, entry),
                             function_part(node, ONS_OP_TYPE, part));
        if (!entry)
            return 0;
    }
    return entry->value;
}

/* Reads a field's text into a slot of `label`. */
static onnxsize_status read_name(tracer *t, const ons_field *field, ons_label *label, int slot)
{
    label->text[slot] = t->text[slot];
    label->size[slot] = (uint32_t)ons_clamp(field->value, sizeof t->text[slot]);
    return ons_cursor_read(&t->cursor, field->offset, t->text[slot], label->size[slot], t->error);
}

/* The vertex for the value that a field names. */
static onnxsize_status read_value(tracer *t, const ons_field *field, uint32_t *index)
{
    ons_label label = {0};
    ONS_TRY(read_name(t, field, &label, ONS_NAME));
    *index = vertex(t->uses, VALUE, t->scope, ons_label_text(&label, ONS_NAME));
    return ONNXSIZE_OK;
}

/* The last delimited field of this number in a message; all zeros if there is none. */
static onnxsize_status find_field(tracer *t, const ons_field *message, uint32_t number,
                                  ons_field *found)
{
    *found = (ons_field){0};
    for (ons_field field = {.end = message->offset}; field.end < message->end;) {
        ONS_TRY(ons_cursor_parse(&t->cursor, field.end, message->end, &field, t->error));
        if (ons_field_is_message(&field, number))
            *found = field;
    }
    return ONNXSIZE_OK;
}

/* What one node does to the uses. */
typedef struct node_role {
    uint32_t operands;
    uint32_t callee;
    uint64_t ports; /* their owner, if it is a call or has subgraphs */
    bool takes;     /* its inputs go to those ports */
    bool gives;     /* its outputs come from them */
    bool constant;
} node_role;

/* An attribute that stands for one of the enclosing function's. `output` is its node's first. */
static onnxsize_status trace_reference(tracer *t, const ons_field *attribute, const node_role *role,
                                       uint32_t output)
{
    ons_uses *uses = t->uses;
    ons_field field;
    ons_label label = {0};
    ONS_TRY(find_field(t, attribute, ONS_ATTRIBUTE_REFERENCE, &field));
    if (!field.value)
        return ONNXSIZE_OK;
    ONS_TRY(read_name(t, &field, &label, ONS_NAME));
    const uint32_t parameter =
        vertex(uses, PARAMETER, uses->model->index.scopes.items[t->scope].function,
               ons_label_text(&label, ONS_NAME));
    if (role->callee) {
        ONS_TRY(find_field(t, attribute, ONS_ATTRIBUTE_NAME, &field));
        ONS_TRY(read_name(t, &field, &label, ONS_NAME));
        add_edge(uses, vertex(uses, PARAMETER, role->callee, ons_label_text(&label, ONS_NAME)),
                 parameter);
    } else if (role->constant) {
        add_edge(uses, output, parameter);
    } else {
        pin(uses, parameter, ONNXSIZE_REASON_ATTRIBUTE);
    }
    return ONNXSIZE_OK;
}

static onnxsize_status trace_uses(tracer *t, const ons_field *node, const node_role *role,
                                  uint32_t output, bool references)
{
    ons_uses *uses = t->uses;
    uint32_t inputs = 0;
    uint32_t outputs = 0;
    uint32_t value = 0;
    for (ons_field field = {.end = node->offset}; field.end < node->end;) {
        ONS_TRY(ons_cursor_field(&t->cursor, field.end, node->end, &field, t->error));
        if (ons_field_is_message(&field, ONS_NODE_INPUT)) {
            const bool operand = inputs < 32 && role->operands >> inputs & 1;
            if (operand || role->takes)
                ONS_TRY(read_value(t, &field, &value));
            if (operand)
                pin(uses, value, ONNXSIZE_REASON_SHAPE_OPERAND);
            if (role->takes)
                add_edge(uses, port(uses, PORT_IN, role->ports, inputs), value);
            inputs++;
        } else if (role->gives && ons_field_is_message(&field, ONS_NODE_OUTPUT)) {
            ONS_TRY(read_value(t, &field, &value));
            add_edge(uses, value, port(uses, PORT_OUT, role->ports, outputs++));
        } else if (references && ons_field_is_message(&field, ONS_NODE_ATTRIBUTE)) {
            ONS_TRY(trace_reference(t, &field, role, output));
        }
    }
    return ONNXSIZE_OK;
}

/* Notes a Constant that holds a few floats with no tensor around them. */
static onnxsize_status trace_floats(tracer *t, const ons_field *attribute, const ons_field *output)
{
    if (attribute->value >= ONS_LEAST_BULK)
        return ONNXSIZE_OK;
    ons_field field;
    ons_label label = {0};
    uint32_t value = ONS_NONE;
    ONS_TRY(find_field(t, attribute, ONS_ATTRIBUTE_NAME, &field));
    ONS_TRY(read_name(t, &field, &label, ONS_NAME));
    const ons_text name = ons_label_text(&label, ONS_NAME);
    if (ons_text_is(name, "value_float") || ons_text_is(name, "value_floats"))
        ONS_TRY(read_value(t, output, &value));
    if (value != ONS_NONE)
        t->uses->vertices.items[value].floats = true;
    return ONNXSIZE_OK;
}

/* ONNX Runtime removes these where they change nothing, and then infers shapes again. */
static bool passes_input_on(ons_text op)
{
    return ons_text_is(op, "Identity") || ons_text_is(op, "Cast") || ons_text_is(op, "Dropout");
}

static onnxsize_status trace_node(tracer *t, const ons_field *node)
{
    const onnxsize_model *model = t->uses->model;
    ons_label label = {0};
    ons_field first[ONS_NODE_ATTRIBUTE + 1];
    first[ONS_NODE_INPUT] = first[ONS_NODE_OUTPUT] = first[ONS_NODE_ATTRIBUTE] = (ons_field){0};
    for (ons_field field = {.end = node->offset}; field.end < node->end;) {
        ONS_TRY(ons_cursor_field(&t->cursor, field.end, node->end, &field, t->error));
        if (field.wire != ONS_DELIMITED)
            continue;
        if ((field.number <= ONS_NODE_OUTPUT || field.number == ONS_NODE_ATTRIBUTE) &&
            !first[field.number].number)
            first[field.number] = field;

        const int slot = field.number == ONS_NODE_OP_TYPE    ? ONS_OP_TYPE
                         : field.number == ONS_NODE_DOMAIN   ? ONS_DOMAIN
                         : field.number == ONS_NODE_OVERLOAD ? ONS_OVERLOAD
                                                             : 0;
        if (slot)
            ONS_TRY(read_name(t, &field, &label, slot));
    }
    const ons_text domain = ons_label_text(&label, ONS_DOMAIN);
    const ons_text op =
        ons_is_onnx_domain(domain) ? ons_label_text(&label, ONS_OP_TYPE) : ons_text_of("");
    const uint32_t callee = ons_uses_callee(t->uses, &label);
    const node_role role = {
        .operands = ons_operand_inputs(domain, ons_label_text(&label, ONS_OP_TYPE)),
        .callee = callee,
        .ports = callee ? model->index.frames.items[model->index.scopes.items[callee].frame].offset
                        : node->offset,
        .takes = callee || ons_text_is(op, "Loop") || ons_text_is(op, "Scan") ||
                 ons_text_is(op, "SequenceMap"),
        .gives = callee || ons_text_is(op, "If"),
        .constant = ons_text_is(op, "Constant")};

    uint32_t input = 0;
    uint32_t output = 0;
    const bool passes = passes_input_on(op);
    const bool references =
        first[ONS_NODE_ATTRIBUTE].number && model->index.scopes.items[t->scope].function;
    if (role.constant)
        ONS_TRY(trace_floats(t, &first[ONS_NODE_ATTRIBUTE], &first[ONS_NODE_OUTPUT]));
    if (passes || (role.constant && references))
        ONS_TRY(read_value(t, &first[ONS_NODE_OUTPUT], &output));
    if (passes) {
        ONS_TRY(read_value(t, &first[ONS_NODE_INPUT], &input));
        add_edge(t->uses, output, input);
    }
    if (role.operands || role.takes || role.gives || references)
        return trace_uses(t, node, &role, output, references);
    return ONNXSIZE_OK;
}

/* A function, or one piece of a graph. `counts` holds the inputs and outputs of its scope so far.
 */
static onnxsize_status trace_scope(tracer *t, const ons_frame *frame, uint32_t counts[2])
{
    const onnxsize_model *model = t->uses->model;
    const ons_frame *parent = &model->index.frames.items[frame->parent];
    const bool function = frame->kind == ONS_FUNCTION;
    const bool has_ports = function || parent->kind == ONS_ATTRIBUTE;
    const uint64_t owner =
        function ? frame->offset : model->index.frames.items[parent->parent].offset;
    const uint32_t first_port = function ? ONS_FUNCTION_INPUT : ONS_GRAPH_INPUT;
    uint64_t end = frame->offset + frame->size;
    if (frame->item == model->index.graph)
        end = ons_min(end, model->index.nodes_end);

    t->scope = frame->item;
    for (ons_field field = {.end = frame->offset}; field.end < end;) {
        ONS_TRY(ons_cursor_field(&t->cursor, field.end, end, &field, t->error));
        if (ons_field_is_message(&field, function ? ONS_FUNCTION_NODE : ONS_GRAPH_NODE))
            ONS_TRY(trace_node(t, &field));
        const bool input = ons_field_is_message(&field, first_port);
        if (!has_ports || !(input || ons_field_is_message(&field, first_port + 1)))
            continue;
        ons_field name = field;
        uint32_t value = 0;
        if (!function)
            ONS_TRY(find_field(t, &field, ONS_VALUE_NAME, &name));
        ONS_TRY(read_value(t, &name, &value));
        const uint32_t other = port(t->uses, input ? PORT_IN : PORT_OUT, owner, counts[input]++);
        add_edge(t->uses, input ? value : other, input ? other : value);
    }
    return ONNXSIZE_OK;
}

/* A subgraph's own tensors hide outer values of the same name. */
static void define_tensor(ons_uses *uses, const ons_tensor *tensor)
{
    const ons_holders holders = ons_frame_holders(&uses->model->index, tensor->frame);
    if (!holders.constant && holders.kind != ONS_GRAPH)
        return;
    const ons_text name =
        holders.constant ? ons_label_text(holders.node, ONS_OUTPUT) : ons_tensor_name(tensor);
    const uint32_t index = vertex(uses, VALUE, tensor->scope, name);
    if (index != ONS_NONE)
        uses->vertices.items[index].defined = true;
}

static void spread(ons_uses *uses)
{
    const ons_scope *scopes = uses->model->index.scopes.items;
    while (uses->pending.count && !uses->failed) {
        const uint32_t index = uses->pending.items[--uses->pending.count];
        const ons_map_entry entry = uses->names.entries.items[index];
        const ons_vertex from = uses->vertices.items[index];
        uses->pins_floats |= from.floats;
        for (uint32_t edge = entry.value; edge != ONS_NONE; edge = uses->edges.items[edge].next)
            pin(uses, uses->edges.items[edge].to, from.reason);
        if (from.defined || entry.tag % (1 << SPACE_BITS) != VALUE)
            continue;
        /* It comes from the nearest outer scope that knows of it, or else from the outermost. */
        const ons_text name = {entry.key, entry.size};
        uint32_t outer = scopes[entry.tag >> SPACE_BITS].outer;
        while (scopes[outer].outer && !find_vertex(uses, VALUE, outer, name))
            outer = scopes[outer].outer;
        if (outer)
            pin(uses, vertex(uses, VALUE, outer, name), from.reason);
    }
}

onnxsize_status ons_uses_trace(ons_uses *uses, onnxsize_error *error)
{
    const onnxsize_model *model = uses->model;
    for (uint32_t scope = 1; scope < model->index.scopes.count; scope++)
        if (model->index.scopes.items[scope].function == scope)
            list_function(uses, scope);
    for (size_t i = 0; i < model->tensors.count; i++)
        if (model->index.scopes.items[model->tensors.items[i].scope].outer)
            define_tensor(uses, &model->tensors.items[i]);

    tracer t = {.uses = uses, .error = error, .cursor = ons_index_cursor(&model->index)};
    uint32_t(*counts)[2] =
        ons_allocate_zeroed(&model->heap, model->index.scopes.count, sizeof *counts);
    onnxsize_status status = counts ? ONNXSIZE_OK : ONS_NO_MEMORY(error);
    for (size_t i = 0; i < model->index.frames.count && status == ONNXSIZE_OK; i++) {
        const ons_frame *frame = &model->index.frames.items[i];
        if (frame->kind == ONS_GRAPH || frame->kind == ONS_FUNCTION)
            status = trace_scope(&t, frame, counts[frame->item]);
    }
    ons_free(&model->heap, counts);
    ons_cursor_free(&t.cursor);
    ONS_TRY(status);
    spread(uses);
    return uses->failed ? ONS_NO_MEMORY(error) : ONNXSIZE_OK;
}

void ons_uses_free(ons_uses *uses)
{
    const onnxsize_allocator *heap = &uses->model->heap;
    ons_map_free(heap, &uses->names);
    ons_map_free(heap, &uses->functions);
    ons_free(heap, uses->vertices.items);
    ons_free(heap, uses->edges.items);
    ons_free(heap, uses->pending.items);
}
