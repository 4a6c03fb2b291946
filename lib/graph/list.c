/* A part remembers where its list goes on, so the reader keeps nothing for a list. */
#include "graph/list.h"

enum { KINDS = ONNXSIZE_PART_DIM + 1, STEPS = 2 };

/* The fields that hold each kind of part in each message. A list is the first, then the second. */
static const uint8_t list_fields[ONS_ENTRY + 1][KINDS][STEPS] = {
    [ONS_MODEL] = {[ONNXSIZE_PART_OPSET] = {ONS_MODEL_OPSET},
                   [ONNXSIZE_PART_METADATA] = {ONS_MODEL_METADATA},
                   [ONNXSIZE_PART_FUNCTION] = {ONS_MODEL_FUNCTION},
                   [ONNXSIZE_PART_GRAPH] = {ONS_MODEL_GRAPH}},
    [ONS_FUNCTION] = {[ONNXSIZE_PART_OPSET] = {ONS_FUNCTION_OPSET},
                      [ONNXSIZE_PART_METADATA] = {ONS_FUNCTION_METADATA},
                      [ONNXSIZE_PART_NODE] = {ONS_FUNCTION_NODE},
                      [ONNXSIZE_PART_INPUT] = {ONS_FUNCTION_INPUT},
                      [ONNXSIZE_PART_OUTPUT] = {ONS_FUNCTION_OUTPUT},
                      [ONNXSIZE_PART_VALUE_INFO] = {ONS_FUNCTION_VALUE_INFO},
                      [ONNXSIZE_PART_ATTRIBUTE] = {ONS_FUNCTION_DEFAULT},
                      [ONNXSIZE_PART_PARAMETER] = {ONS_FUNCTION_PARAMETER}},
    [ONS_GRAPH] = {[ONNXSIZE_PART_METADATA] = {ONS_GRAPH_METADATA},
                   [ONNXSIZE_PART_NODE] = {ONS_GRAPH_NODE},
                   [ONNXSIZE_PART_INPUT] = {ONS_GRAPH_INPUT},
                   [ONNXSIZE_PART_OUTPUT] = {ONS_GRAPH_OUTPUT},
                   [ONNXSIZE_PART_VALUE_INFO] = {ONS_GRAPH_VALUE_INFO},
                   [ONNXSIZE_PART_TENSOR] = {ONS_GRAPH_INITIALIZER},
                   [ONNXSIZE_PART_SPARSE] = {ONS_GRAPH_SPARSE_INITIALIZER}},
    [ONS_NODE] = {[ONNXSIZE_PART_METADATA] = {ONS_NODE_METADATA},
                  [ONNXSIZE_PART_INPUT] = {ONS_NODE_INPUT},
                  [ONNXSIZE_PART_OUTPUT] = {ONS_NODE_OUTPUT},
                  [ONNXSIZE_PART_ATTRIBUTE] = {ONS_NODE_ATTRIBUTE}},
    [ONS_ATTRIBUTE] = {[ONNXSIZE_PART_GRAPH] = {ONS_ATTRIBUTE_GRAPH, ONS_ATTRIBUTE_GRAPHS},
                       [ONNXSIZE_PART_TENSOR] = {ONS_ATTRIBUTE_TENSOR, ONS_ATTRIBUTE_TENSORS},
                       [ONNXSIZE_PART_SPARSE] = {ONS_ATTRIBUTE_SPARSE, ONS_ATTRIBUTE_SPARSES},
                       [ONNXSIZE_PART_STRING] = {ONS_ATTRIBUTE_STRING, ONS_ATTRIBUTE_STRINGS},
                       [ONNXSIZE_PART_TYPE] = {ONS_ATTRIBUTE_TYPE_PROTO,
                                               ONS_ATTRIBUTE_TYPE_PROTOS}},
    [ONS_SPARSE] = {[ONNXSIZE_PART_TENSOR] = {ONS_SPARSE_VALUES, ONS_SPARSE_INDICES}},
    [ONS_SEQUENCE_OF] = {[ONNXSIZE_PART_TYPE] = {ONS_TYPE_ELEMENT}},
    [ONS_MAP_OF] = {[ONNXSIZE_PART_TYPE] = {ONS_TYPE_MAP_VALUE}},
    [ONS_DIMS] = {[ONNXSIZE_PART_DIM] = {ONS_SHAPE_DIM}},
};

/* What a part's `place` holds. */
enum {
    INSIDE = 0,  /* three words: the span of its ons_inside */
    REST = 3,    /* three words: the span in which its list goes on */
    PARENT = 6,  /* where its parent's span begins */
    DETAILS = 7, /* the message of its ons_inside, and the flags below */
    MESSAGE = 0xff,
    SECOND_FIELD = 0x100, /* it came from the second field of its list */
    MAIN_GRAPH = 0x200
};

static ons_span span_at(const uint64_t *words)
{
    return (ons_span){words[0], words[1], words[2]};
}

static void put_span(uint64_t *words, const ons_span *span)
{
    words[0] = span->begin;
    words[1] = span->end;
    words[2] = span->next;
}

ons_inside ons_part_inside(const onnxsize_part *part)
{
    return (ons_inside){span_at(part->place + INSIDE), (uint8_t)(part->place[DETAILS] & MESSAGE)};
}

static bool refuse(onnxsize_graph_reader *reader, const char *call, const char *why)
{
    ons_error_set(&reader->error, ONNXSIZE_ERROR_ARGUMENT, "%s: %s", call, why);
    return false;
}

static bool is_within(const onnxsize_graph_reader *reader, const uint64_t *span)
{
    return span_at(span).end <= reader->structure.size &&
           span_at(span).next <= reader->pieces.count;
}

bool ons_part_is_usable(onnxsize_graph_reader *reader, const onnxsize_part *part, const char *call)
{
    if (!part || part->struct_size < sizeof *part)
        return refuse(reader, call, "a part is NULL, or its struct_size is not set");
    if (part->kind &&
        (!is_within(reader, part->place + INSIDE) || !is_within(reader, part->place + REST) ||
         (part->place[DETAILS] & MESSAGE) > ONS_ENTRY))
        return refuse(reader, call, "a part is neither zeroed nor one of this reader's");
    return true;
}

/* One call's view of a list. */
typedef struct list {
    onnxsize_graph_reader *reader;
    ons_inside parent;
    bool in_main_graph;
    int32_t kind;
    bool begun; /* `part` is in the list, and the one after it is wanted */
} list;

static void set_part(const list *l, ons_inside *inside, const ons_span *rest, uint64_t flags,
                     onnxsize_part *part)
{
    ons_part_blank(part, l->kind);
    ons_part_fill(l->reader, inside, part);
    put_span(part->place + INSIDE, &inside->span);
    put_span(part->place + REST, rest);
    part->place[PARENT] = l->parent.span.begin;
    part->place[DETAILS] = inside->message | flags;
}

/* Finds the next field of this number in `rest`, and moves that past it. */
static bool next_field(const list *l, uint8_t number, ons_span *rest, ons_span *content)
{
    if (rest->begin == rest->end && !rest->next)
        return false;
    ons_fields fields = ons_fields_of(l->reader, rest, l->parent.message);
    while (ons_fields_next(l->reader, &fields)) {
        if (fields.it.number == number) {
            *content = (ons_span){fields.it.field.offset, fields.it.field.end, 0};
            *rest = (ons_span){fields.it.field.end, fields.it.end, fields.next};
            return true;
        }
    }
    return false;
}

static bool next_in_source(const list *l, onnxsize_part *part)
{
    const uint8_t message = l->parent.message;
    const uint8_t *numbers = list_fields[message][l->kind];
    bool begun = l->begun;
    for (int step = begun && part->place[DETAILS] & SECOND_FIELD; step < STEPS && numbers[step];
         step++, begun = false) {
        const uint8_t number = numbers[step];
        const uint8_t rule = ons_schema[message][number];
        ons_inside inside = {.message = ons_rule_message(rule)};
        ons_span rest = {0, 0, 0};
        if (rule & ONS_REPEATED) {
            rest = begun ? span_at(part->place + REST)
                         : ons_narrow(l->reader, &l->parent.span, message, number);
            if (!next_field(l, number, &rest, &inside.span))
                continue;
        } else if (begun || !ons_single_field(l->reader, &l->parent.span, message, number, 0,
                                              &inside.span)) {
            continue;
        }
        const bool is_main = message == ONS_MODEL && l->kind == ONNXSIZE_PART_GRAPH;
        set_part(l, &inside, &rest, (step ? SECOND_FIELD : 0) | (is_main ? MAIN_GRAPH : 0), part);
        return true;
    }
    return false;
}

/* The main graph has gained the initializers that were added, and lost the inputs that they
 * replace. */
static bool next_in_main_graph(list *l, onnxsize_part *part)
{
    const onnxsize_graph_reader *reader = l->reader;
    for (; next_in_source(l, part); l->begun = true) {
        const ons_text name = {part->name.data, part->name.size};
        if (l->kind != ONNXSIZE_PART_INPUT || !ons_map_find(&reader->replaced, 0, name))
            return true;
    }
    const uint64_t added =
        ons_max(reader->model->index.tensors.count, l->begun ? part->index + 1 : 0);
    if (l->kind != ONNXSIZE_PART_TENSOR || added >= reader->tensor_count)
        return false;
    ons_part_blank(part, l->kind);
    ons_part_fill_tensor(reader->model, added, part);
    memset(part->place, 0, sizeof part->place);
    part->place[PARENT] = l->parent.span.begin;
    return true;
}

static bool can_hold(const onnxsize_part *parent, uint8_t message, int32_t kind)
{
    if (kind <= 0 || kind >= KINDS)
        return false;
    if (list_fields[message][kind][0])
        return true;
    /* Whether a value has dimensions or an inner type depends on the model, not on the caller. */
    const int32_t of = parent ? parent->kind : 0;
    const bool typed = of == ONNXSIZE_PART_INPUT || of == ONNXSIZE_PART_OUTPUT ||
                       of == ONNXSIZE_PART_VALUE_INFO || of == ONNXSIZE_PART_TYPE;
    return typed && (kind == ONNXSIZE_PART_TYPE || kind == ONNXSIZE_PART_DIM);
}

static bool advance(onnxsize_graph_reader *reader, const onnxsize_part *parent, int32_t kind,
                    onnxsize_part *part, bool from_start, const char *call)
{
    static const int32_t root_kinds[ONS_TENSOR + 1] = {[ONS_MODEL] = ONNXSIZE_PART_MODEL,
                                                       [ONS_GRAPH] = ONNXSIZE_PART_GRAPH,
                                                       [ONS_TENSOR] = ONNXSIZE_PART_TENSOR};
    list l = {.reader = reader, .kind = kind};
    if (!parent) {
        l.parent =
            (ons_inside){{0, reader->structure.size, 0}, reader->model->index.frames.items[0].kind};
        l.in_main_graph = l.parent.message == ONS_GRAPH;
    } else if (ons_part_is_usable(reader, parent, call) && parent->kind) {
        l.parent = ons_part_inside(parent);
        l.in_main_graph = parent->place[DETAILS] & MAIN_GRAPH;
    } else {
        return false;
    }
    l.begun = !from_start && part->kind == kind && part->place[PARENT] == l.parent.span.begin;
    if (!parent && kind == root_kinds[l.parent.message]) {
        ons_inside root = l.parent;
        if (!l.begun)
            set_part(&l, &root, &(ons_span){0, 0, 0}, l.in_main_graph ? MAIN_GRAPH : 0, part);
        return !l.begun;
    }
    if (!can_hold(parent, l.parent.message, kind))
        return refuse(reader, call, "the parent is not one that holds parts of that kind");
    const bool edited = l.in_main_graph && reader->tensor_count > reader->structure.tensor_count;
    return edited ? next_in_main_graph(&l, part) : next_in_source(&l, part);
}

static bool move_part(onnxsize_graph_reader *reader, const onnxsize_part *parent, int32_t kind,
                      onnxsize_part *part, bool from_start, const char *call)
{
    if (reader && !ons_reader_failed(reader) && ons_part_is_usable(reader, part, call) &&
        advance(reader, parent, kind, part, from_start, call) && !ons_reader_failed(reader))
        return true;
    if (part && part->struct_size >= sizeof *part)
        ons_part_blank(part, 0);
    return false;
}

int32_t onnxsize_graph_next(onnxsize_graph_reader *reader, const onnxsize_part *parent,
                            int32_t kind, onnxsize_part *part)
{
    return move_part(reader, parent, kind, part, false, __func__);
}

int32_t onnxsize_graph_find(onnxsize_graph_reader *reader, const onnxsize_part *parent,
                            int32_t kind, const char *name, onnxsize_part *part)
{
    /* `part` may be the parent, which the search must not lose. */
    onnxsize_part copy;
    if (parent && parent == part && parent->struct_size >= sizeof copy) {
        copy = *parent;
        parent = &copy;
    }
    for (bool first = true; move_part(reader, parent, kind, part, first, __func__); first = false)
        if (!name || ons_text_is((ons_text){part->name.data, part->name.size}, name))
            return 1;
    return 0;
}
