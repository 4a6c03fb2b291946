/* A part remembers where its list goes on, so the reader keeps nothing for a list. */
#include "graph/list.h"

/* Without these inlining hints, a step through a list costs half as much again. */
#if defined(__GNUC__) && !defined(__OPTIMIZE_SIZE__)
#define ONS_ALWAYS_INLINE inline __attribute__((always_inline))
#define ONS_NEVER_INLINE __attribute__((noinline))
#else
#define ONS_ALWAYS_INLINE
#define ONS_NEVER_INLINE
#endif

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
    INSIDE = 0, /* an ons_span, in three words: where its own parts are */
    REST = 3,   /* likewise: what is left of its parent, after it */
    PARENT = 6, /* where its parent's span begins */
    DETAILS = 7 /* the message in that first span, and the flags below */
};

enum {
    MESSAGE = 0xff,
    SECOND_FIELD = 0x100, /* it came from the second field of its list */
    MAIN_GRAPH = 0x200,
    IN_PLAIN_LIST = 0x400, /* see next_in_plain_list */
    ONLY_NAME = 0x800      /* every other field is blank, and need not be made so again */
};

static ons_span span_at(const uint64_t *words)
{
    return (ons_span){words[0], words[1], words[2]};
}

static void put_span(uint64_t *words, ons_span span)
{
    words[0] = span.begin;
    words[1] = span.end;
    words[2] = span.next;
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

#define NO_PART "a part is NULL, or its struct_size is not set"
#define FOREIGN_PART "a part is neither zeroed nor one of this reader's"

static inline bool is_sized(const onnxsize_part *part)
{
    return part && part->struct_size >= sizeof *part;
}

static inline bool is_within(const onnxsize_graph_reader *reader, ons_span span)
{
    return span.end <= reader->structure.size && span.next <= reader->pieces.count;
}

static inline bool is_ours(const onnxsize_graph_reader *reader, const onnxsize_part *part)
{
    return is_within(reader, span_at(part->place + INSIDE)) &&
           (part->place[DETAILS] & MESSAGE) <= ONS_ENTRY;
}

bool ons_part_is_usable(onnxsize_graph_reader *reader, const onnxsize_part *part, const char *call)
{
    if (!is_sized(part))
        return refuse(reader, call, NO_PART);
    return !part->kind || is_ours(reader, part) || refuse(reader, call, FOREIGN_PART);
}

/* Makes `part` the one whose content is a `message`, or text if that is 0. */
static ONS_ALWAYS_INLINE void set_part(onnxsize_graph_reader *reader, int32_t kind, uint8_t message,
                                       ons_span content, uint64_t flags, onnxsize_part *part)
{
    flags |= !message && kind != ONNXSIZE_PART_STRING ? ONLY_NAME : 0;
    if (!(flags & part->place[DETAILS] & ONLY_NAME))
        ons_part_blank(part, kind);
    part->kind = kind;
    if (message) {
        ons_inside inside = {content, message};
        ons_part_fill(reader, &inside, part);
        content = inside.span;
        message = inside.message;
    } else {
        *(flags & ONLY_NAME ? &part->name : &part->text) =
            ons_text_between(reader, content.begin, content.end);
    }
    put_span(part->place + INSIDE, content);
    part->place[DETAILS] = message | flags;
}

/* Makes `part` the next field of this number in `rest`, which is a span of this `message`. */
static ONS_ALWAYS_INLINE bool next_repeated(onnxsize_graph_reader *reader, uint8_t message,
                                            uint8_t number, ons_span rest, int32_t kind,
                                            uint64_t flags, onnxsize_part *part)
{
    ons_field field;
    do {
        if (!ons_take_field(reader, &rest, message, &field))
            return false;
    } while (field.number != number);
    put_span(part->place + REST, rest);
    set_part(reader, kind, ons_rule_message(ons_schema[message][number]),
             (ons_span){field.offset, field.end, 0}, flags, part);
    return true;
}

/* One call's view of a list. */
typedef struct list {
    onnxsize_graph_reader *reader;
    ons_inside parent;
    int32_t kind;
    bool begun; /* `part` is in the list, and the one after it is wanted */
} list;

static bool next_in_source(const list *l, onnxsize_part *part)
{
    const uint8_t message = l->parent.message;
    const uint8_t *numbers = list_fields[message][l->kind];
    bool begun = l->begun;
    for (int step = begun && part->place[DETAILS] & SECOND_FIELD; step < STEPS && numbers[step];
         step++, begun = false) {
        const uint8_t number = numbers[step];
        const uint8_t rule = ons_schema[message][number];
        const uint64_t flags = step ? SECOND_FIELD : 0;
        ons_span span;
        if (rule & ONS_REPEATED) {
            span = begun ? span_at(part->place + REST)
                         : ons_narrow(l->reader, &l->parent.span, message, number);
            if (next_repeated(l->reader, message, number, span, l->kind, flags, part))
                return true;
        } else if (!begun &&
                   ons_single_field(l->reader, &l->parent.span, message, number, 0, &span)) {
            set_part(l->reader, l->kind, ons_rule_message(rule), span,
                     flags | (message == ONS_MODEL ? MAIN_GRAPH : 0), part);
            return true;
        }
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

static bool is_in_list(const onnxsize_graph_reader *reader, const onnxsize_part *part, int32_t kind,
                       uint64_t parent)
{
    return part->kind == kind && part->place[PARENT] == parent &&
           is_within(reader, span_at(part->place + REST));
}

static bool has_added_tensors(const onnxsize_graph_reader *reader)
{
    return reader->tensor_count > reader->structure.tensor_count;
}

static bool advance(onnxsize_graph_reader *reader, const onnxsize_part *parent, int32_t kind,
                    onnxsize_part *part, bool from_start, const char *call)
{
    static const int32_t root_kinds[ONS_TENSOR + 1] = {[ONS_MODEL] = ONNXSIZE_PART_MODEL,
                                                       [ONS_GRAPH] = ONNXSIZE_PART_GRAPH,
                                                       [ONS_TENSOR] = ONNXSIZE_PART_TENSOR};
    if (parent && (!ons_part_is_usable(reader, parent, call) || !parent->kind))
        return false;
    const ons_inside root = {{0, reader->structure.size, 0},
                             reader->model->index.frames.items[0].kind};
    list l = {reader, parent ? ons_part_inside(parent) : root, kind, false};
    const bool in_main = parent ? parent->place[DETAILS] & MAIN_GRAPH : root.message == ONS_GRAPH;
    const bool wants_root = !parent && kind == root_kinds[root.message];
    if (!wants_root && !can_hold(parent, l.parent.message, kind))
        return refuse(reader, call, "the parent is not one that holds parts of that kind");
    l.begun = !from_start && is_in_list(reader, part, kind, l.parent.span.begin);
    part->place[PARENT] = l.parent.span.begin;
    if (!l.begun)
        put_span(part->place + REST, (ons_span){0, 0, 0});
    if (!wants_root)
        return in_main && has_added_tensors(reader) ? next_in_main_graph(&l, part)
                                                    : next_in_source(&l, part);
    if (!l.begun)
        set_part(reader, kind, root.message, root.span, in_main ? MAIN_GRAPH : 0, part);
    return !l.begun;
}

static bool move_part(onnxsize_graph_reader *reader, const onnxsize_part *parent, int32_t kind,
                      onnxsize_part *part, bool from_start, const char *call)
{
    if (!is_sized(part))
        return reader && !ons_reader_failed(reader) && refuse(reader, call, NO_PART);
    if (reader && !ons_reader_failed(reader) &&
        advance(reader, parent, kind, part, from_start, call) && !ons_reader_failed(reader))
        return true;
    ons_part_blank(part, 0);
    return false;
}

/* Nearly every call is for a list in a node or a graph. Each of those is plain: one repeated field,
 * with none of the cases that move_part allows for. */
static ONS_ALWAYS_INLINE int32_t next_in_plain_list(onnxsize_graph_reader *reader, uint8_t message,
                                                    const onnxsize_part *parent, int32_t kind,
                                                    onnxsize_part *part)
{
    const uint8_t number = list_fields[message][kind][0];
    const ons_span inside = span_at(parent->place + INSIDE);
    if (!number || !is_within(reader, inside))
        return move_part(reader, parent, kind, part, false, "onnxsize_graph_next");
    const ons_span rest = is_in_list(reader, part, kind, inside.begin)
                              ? span_at(part->place + REST)
                              : ons_narrow(reader, &inside, message, number);
    part->place[PARENT] = inside.begin;
    if (next_repeated(reader, message, number, rest, kind, IN_PLAIN_LIST, part) &&
        !ons_reader_failed(reader))
        return 1;
    part->kind = 0;
    return 0;
}

static ONS_NEVER_INLINE int32_t next_in_node(onnxsize_graph_reader *reader,
                                             const onnxsize_part *node, int32_t kind,
                                             onnxsize_part *part)
{
    return next_in_plain_list(reader, ONS_NODE, node, kind, part);
}

static ONS_NEVER_INLINE int32_t next_in_graph(onnxsize_graph_reader *reader,
                                              const onnxsize_part *graph, int32_t kind,
                                              onnxsize_part *part)
{
    return next_in_plain_list(reader, ONS_GRAPH, graph, kind, part);
}

int32_t onnxsize_graph_next(onnxsize_graph_reader *reader, const onnxsize_part *parent,
                            int32_t kind, onnxsize_part *part)
{
    if (!reader || !is_sized(parent) || !is_sized(part) || (uint32_t)kind >= KINDS ||
        ons_reader_failed(reader))
        return move_part(reader, parent, kind, part, false, __func__);
    const uint64_t *place = part->place;
    if (part->kind == kind && place[DETAILS] & IN_PLAIN_LIST &&
        place[PARENT] == parent->place[INSIDE] && place[REST] == place[REST + 1] &&
        !place[REST + 2]) {
        part->kind = 0; /* it was the last */
        return 0;
    }
    if (parent->kind == ONNXSIZE_PART_NODE)
        return next_in_node(reader, parent, kind, part);
    if (parent->kind == ONNXSIZE_PART_GRAPH && !has_added_tensors(reader))
        return next_in_graph(reader, parent, kind, part);
    return move_part(reader, parent, kind, part, false, __func__);
}

int32_t onnxsize_graph_find(onnxsize_graph_reader *reader, const onnxsize_part *parent,
                            int32_t kind, const char *name, onnxsize_part *part)
{
    /* If `part` is also the parent, the first step of the search would overwrite that. */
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
