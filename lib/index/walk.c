/* One walk over the source, with a stack of its own, that records every tensor and the frames
 * around it. It checks the structure of the messages on the way, and reads no data. */
#include "index/walk.h"

#include "index/plain.h"
#include "index/tensor_scan.h"
#include "schema/iterator.h"

enum {
    MESSAGES_IN_TENSOR =
        1 << ONS_TENSOR_SEGMENT | 1 << ONS_TENSOR_EXTERNAL | 1 << ONS_TENSOR_METADATA
};

/* The fields that go into a label, each as its slot plus 1. */
static const uint8_t label_slots[ONS_VALUE_INFO + 1][ONS_FUNCTION_OVERLOAD + 1] = {
    [ONS_FUNCTION] = {[ONS_FUNCTION_NAME] = 1 + ONS_NAME,
                      [ONS_FUNCTION_DOMAIN] = 1 + ONS_DOMAIN,
                      [ONS_FUNCTION_OVERLOAD] = 1 + ONS_OVERLOAD},
    [ONS_NODE] = {[ONS_NODE_OUTPUT] = 1 + ONS_OUTPUT,
                  [ONS_NODE_NAME] = 1 + ONS_NAME,
                  [ONS_NODE_OP_TYPE] = 1 + ONS_OP_TYPE,
                  [ONS_NODE_DOMAIN] = 1 + ONS_DOMAIN,
                  [ONS_NODE_OVERLOAD] = 1 + ONS_OVERLOAD},
    [ONS_ATTRIBUTE] = {[ONS_ATTRIBUTE_NAME] = 1 + ONS_NAME},
    [ONS_VALUE_INFO] = {[ONS_VALUE_NAME] = 1 + ONS_NAME},
};

/* A message that the walk is inside. */
typedef struct level {
    ons_iterator it;
    uint64_t own_bytes; /* an attribute's, outside tensors and graphs */
    uint32_t frame;     /* its own, or for a message that gets none, the nearest one around it */
    uint32_t scope;
    uint32_t label;
    uint32_t graphs[2]; /* scopes of its single graphs */
    uint32_t seen;      /* single tensors, by field number; in a node, outputs */
    bool framed;
    uint8_t unread; /* slots whose text is still only in the source */
    bool keep;      /* its frame stays, even with nothing inside it */
    struct {
        uint64_t offset;
        uint64_t size;
    } text[ONS_LABEL_SLOTS];
} level;

typedef struct walk {
    ons_index *index;
    onnxsize_error *error;
    ons_cursor cursor;
    ons_scan scan;
    ONS_ARRAY(level) levels;
} walk;

static level *innermost(const walk *w)
{
    return &w->levels.items[w->levels.count - 1];
}

/* Keeps the largest pieces that are not tensors, in order. Returns whether this one is among them.
 */
static bool note_bulk(ons_index *index, uint64_t bytes, uint32_t frame, uint32_t number)
{
    size_t at = index->bulk_count;
    if (at == ONS_MOST_BULK && bytes <= index->bulk[--at].bytes)
        return false;
    index->bulk_count = at + 1;
    for (; at && index->bulk[at - 1].bytes < bytes; at--)
        index->bulk[at] = index->bulk[at - 1];
    index->bulk[at] = (ons_bulk){.bytes = bytes, .frame = frame, .number = number};
    return true;
}

/* Copies the names that a message has shown so far. Most messages never need theirs. */
static onnxsize_status read_label(walk *w, level *message)
{
    ons_index *index = w->index;
    if (message->unread && !message->label) {
        if (!ONS_RESERVE(index->heap, index->labels, 1))
            return ONS_NO_MEMORY(w->error);
        message->label = (uint32_t)index->labels.count;
        index->labels.items[index->labels.count++] = (ons_label){0};
    }
    for (int slot = 0; message->unread; slot++, message->unread >>= 1) {
        if (!(message->unread & 1))
            continue;
        const uint64_t size = message->text[slot].size;
        char *text =
            size < UINT32_MAX ? ons_arena_allocate(index->heap, &index->arena, size + 1) : NULL;
        if (!text)
            return ONS_NO_MEMORY(w->error);
        text[size] = '\0';
        ONS_TRY(
            ons_cursor_read(&w->cursor, message->text[slot].offset, text, (size_t)size, w->error));
        index->labels.items[message->label].text[slot] = text;
        index->labels.items[message->label].size[slot] = (uint32_t)size;
    }
    return ONNXSIZE_OK;
}

static onnxsize_status push_frame(walk *w, const ons_field *field, uint8_t kind, uint32_t *number)
{
    ons_index *index = w->index;
    if (index->frames.count == ONS_NONE || !ONS_RESERVE(index->heap, index->frames, 1))
        return ONS_NO_MEMORY(w->error);
    *number = (uint32_t)index->frames.count++;
    ons_frame *frame = &index->frames.items[*number];
    *frame = (ons_frame){.offset = field->offset,
                         .size = field->end - field->offset,
                         .kind = kind,
                         .number = (uint8_t)field->number,
                         .tag = (uint8_t)(field->offset - field->start - field->prefix),
                         .prefix = field->prefix};
    if (*number) {
        frame->parent = innermost(w)->frame;
        const ons_frame *parent = &index->frames.items[frame->parent];
        const bool is_default = kind == ONS_ATTRIBUTE && parent->kind == ONS_FUNCTION;
        frame->within = (uint8_t)(parent->within | (kind == ONS_FUNCTION ? ONS_IN_FUNCTION : 0) |
                                  (kind == ONS_TRAINING ? ONS_IN_TRAINING : 0) |
                                  (is_default ? ONS_IN_DEFAULT : 0));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status note_depth(walk *w, size_t depth, const ons_field *field)
{
    ons_index *index = w->index;
    if (depth <= index->depth)
        return ONNXSIZE_OK;
    index->depth = (uint32_t)depth;
    if (depth <= index->options.max_depth)
        return ONNXSIZE_OK;
    return ons_past_limit("levels of nested messages", index->options.max_depth, "depth",
                          field->start, w->error);
}

/* Takes in any later pieces of a single tensor, which protobuf would merge with the first. */
static onnxsize_status scan_later_pieces(walk *w)
{
    ons_iterator it = innermost(w)->it;
    for (const uint8_t number = it.number; ons_next(&it);) {
        if (it.number == number) {
            w->scan.fields.flags |= ONS_SPLIT;
            ONS_TRY(ons_scan_fields(&w->scan, &it.field));
        }
    }
    return it.status;
}

static onnxsize_status add_tensor(walk *w, const ons_field *field, bool single)
{
    ons_index *index = w->index;
    const size_t depth = w->levels.count;
    ONS_TRY(ons_index_room(index, index->tensors.count, "tensors", w->error));
    uint32_t frame = 0;
    ONS_TRY(push_frame(w, field, ONS_TENSOR, &frame));
    index->frames.items[frame].item = (uint32_t)index->tensors.count;

    ons_scan_begin(&w->scan);
    ONS_TRY(ons_scan_fields(&w->scan, field));
    if (single)
        ONS_TRY(scan_later_pieces(w));
    ONS_TRY(note_depth(w, depth + !!(w->scan.fields.numbers & MESSAGES_IN_TENSOR), field));
    w->scan.fields.flags |= depth == ONS_PROTOBUF_DEPTH ? ONS_AT_DEPTH : 0;

    ons_tensor *tensor = ONS_PUSH(index->heap, index->tensors);
    if (!tensor)
        return ONS_NO_MEMORY(w->error);
    *tensor = (ons_tensor){.frame = frame, .scope = depth ? innermost(w)->scope : 0};
    ONS_TRY(ons_scan_end(&w->scan, tensor));
    if (tensor->kept >= ONS_LEAST_BULK)
        note_bulk(index, tensor->kept, frame, 0);
    return ONNXSIZE_OK;
}

/* Gives a graph or a function its scope: a new one, or that of the graph's first piece. */
static onnxsize_status enter_scope(walk *w, level *message, const ons_field *field, bool single)
{
    ons_index *index = w->index;
    level *parent = w->levels.count ? innermost(w) : NULL;
    uint32_t *first =
        parent && single ? &parent->graphs[field->number == ONS_TRAINING_ALGORITHM] : NULL;
    uint32_t scope = first ? *first : 0;
    if (!scope) {
        ONS_TRY(ons_index_room(index, index->scopes.count - 1, "graphs and functions", w->error));
        if (!ONS_RESERVE(index->heap, index->scopes, 1))
            return ONS_NO_MEMORY(w->error);
        scope = (uint32_t)index->scopes.count++;
        const uint32_t outer = message->scope;
        const uint32_t function =
            message->it.message == ONS_FUNCTION ? scope : index->scopes.items[outer].function;
        index->scopes.items[scope] = (ons_scope){NULL, message->frame, outer, function, 0};
    }
    if (first)
        *first = scope;
    if (message->it.message == ONS_GRAPH && (!parent || parent->it.message == ONS_MODEL)) {
        if (!index->graph) {
            index->anchor = field->offset;
            index->anchor_frame = message->frame;
        }
        index->graph = scope;
        index->graph_bytes += field->value;
    }
    index->frames.items[message->frame].item = message->scope = scope;
    message->keep = true;
    return ONNXSIZE_OK;
}

/* Turns to the message in `field`, which is a copy since the levels may move. */
static onnxsize_status enter(walk *w, ons_field field, uint8_t kind, bool framed, bool single)
{
    const size_t depth = w->levels.count;
    ONS_TRY(note_depth(w, depth, &field));
    if (!ONS_RESERVE(w->index->heap, w->levels, 1))
        return ONS_NO_MEMORY(w->error);
    level *message = &w->levels.items[depth];
    memset(message, 0, offsetof(level, text));
    message->it = ons_iterate(&w->cursor, kind, field.offset, field.end, w->error);
    message->framed = framed;
    if (depth) {
        message->frame = message[-1].frame;
        message->scope = message[-1].scope;
    }
    if (framed)
        ONS_TRY(push_frame(w, &field, kind, &message->frame));
    if (kind == ONS_GRAPH || kind == ONS_FUNCTION)
        ONS_TRY(enter_scope(w, message, &field, single));
    w->levels.count++;
    return ONNXSIZE_OK;
}

static onnxsize_status note_input(walk *w, level *input)
{
    ons_index *index = w->index;
    ons_field field = {0};
    if (input->unread)
        field = (ons_field){.offset = input->text[ONS_NAME].offset,
                            .value = input->text[ONS_NAME].size};
    ons_text name;
    ONS_TRY(ons_scan_text(&w->scan, &field, UINT64_MAX, &name));
    ons_map_entry *entry = ons_map_add(index->heap, &index->inputs, input->scope, name);
    if (!entry)
        return ONS_NO_MEMORY(w->error);
    input->unread = 0;
    input->keep = input->scope == index->graph && entry->value == ONS_NONE;
    if (input->keep)
        entry->value = input->frame;
    return ONNXSIZE_OK;
}

/* Ends a message, and drops its frame if there is nothing in it to edit or to name. */
static onnxsize_status leave(walk *w)
{
    ons_index *index = w->index;
    level *message = &w->levels.items[--w->levels.count];
    if (!message->framed)
        return ONNXSIZE_OK;
    if (message->it.message == ONS_VALUE_INFO)
        ONS_TRY(note_input(w, message));
    if (message->own_bytes >= ONS_LEAST_BULK)
        message->keep |= note_bulk(index, message->own_bytes, message->frame, 0);
    if (!message->keep && message->frame && index->frames.count == (size_t)message->frame + 1) {
        index->frames.count--;
        return ONNXSIZE_OK;
    }
    ONS_TRY(read_label(w, message));
    if (message->it.message == ONS_FUNCTION)
        index->scopes.items[message->scope].label = message->label;
    else if (message->it.message != ONS_GRAPH)
        index->frames.items[message->frame].item = message->label;
    return ONNXSIZE_OK;
}

/* Notes what adding an initializer, and checking, need to know of the outermost messages. */
static onnxsize_status note_outermost(walk *w, const level *message, const ons_field *field)
{
    ons_index *index = w->index;
    if (message->it.message == ONS_GRAPH && message->scope == index->graph) {
        if (field->wire == ONS_DELIMITED &&
            (field->number <= ONS_GRAPH_NAME || field->number == ONS_GRAPH_INITIALIZER)) {
            index->anchor = field->end;
            index->anchor_frame = message->frame;
            index->nodes_end = field->number == ONS_GRAPH_NODE ? field->end : index->nodes_end;
        }
    } else if (message->it.message == ONS_MODEL) {
        index->has_opset |= ons_field_is_message(field, ONS_MODEL_OPSET);
        if (field->number == ONS_MODEL_IR_VERSION && field->wire == ONS_VARINT) {
            index->ir_version = field->value;
            /* Only the last one counts. */
            index->frames.count -=
                index->version_frame && index->version_frame + (size_t)1 == index->frames.count;
            return push_frame(w, field, ONS_IR_VERSION, &index->version_frame);
        }
    }
    return ONNXSIZE_OK;
}

/* Tries the fast paths, from the present field on, which holds a `kind`. If they take any fields,
 * stretches the present one to their end. They leave a message that would set a new depth. */
static bool pass_plain_fields(walk *w, level *message, uint8_t kind)
{
    const ons_cursor *cursor = &w->cursor;
    ons_field *field = &message->it.field;
    const size_t depth = w->levels.count;
    if (field->start < cursor->start || field->end - cursor->start > cursor->size ||
        depth > w->index->depth || message->it.message == ONS_ATTRIBUTE)
        return false;
    const size_t skip = (size_t)(field->start - cursor->start);
    const ons_view bytes = {cursor->window + skip,
                            ons_clamp(message->it.end - field->start, cursor->size - skip)};
    size_t size = 0;
    if (kind != ONS_TENSOR)
        size = ons_plain_run(bytes, kind, w->index->depth + 1 - depth);
    else if (message->it.message == ONS_GRAPH && depth != ONS_PROTOBUF_DEPTH)
        size = ons_plain_initializers(w->index, bytes, field->start, message->frame);
    if (!size)
        return false;
    field->end = field->start + size;
    w->cursor.last = field->end;
    return true;
}

/* A field of the innermost message that is a tensor, or may hold one. */
static onnxsize_status visit_holder(walk *w, const ons_field *field, uint8_t kind, bool single)
{
    level *message = innermost(w);
    if (message->it.message == ONS_ATTRIBUTE) {
        /* These names are in the window now, and will be far behind once the payload is passed. */
        ONS_TRY(read_label(w, message - 1));
        ONS_TRY(read_label(w, message));
    }
    if (kind != ONS_TENSOR)
        return enter(w, *field, kind, true, single);
    const uint32_t bit = single ? UINT32_C(1) << field->number : 0;
    if (message->seen & bit)
        return ONNXSIZE_OK;
    message->seen |= bit;
    return add_tensor(w, field, single);
}

/* The present field of the innermost message. */
static onnxsize_status visit(walk *w)
{
    level *message = innermost(w);
    const ons_iterator *it = &message->it;
    const ons_field *field = &it->field;
    const uint8_t kind = it->rule & ONS_UNOPENED ? 0 : ons_rule_message(it->rule);
    const bool input = it->message == ONS_GRAPH && it->number == ONS_GRAPH_INPUT;
    const bool passed = kind && !input && pass_plain_fields(w, message, kind);
    if (w->levels.count <= 2)
        ONS_TRY(note_outermost(w, message, field));
    if (passed)
        return ONNXSIZE_OK;
    if (kind && kind <= ONS_TENSOR)
        return visit_holder(w, field, kind, !(it->rule & ONS_REPEATED));

    const uint64_t bytes = field->end - field->start;
    if (it->message == ONS_ATTRIBUTE)
        message->own_bytes += bytes;
    else if (bytes >= ONS_LEAST_BULK && it->message < ONS_TENSOR)
        message->keep |= note_bulk(w->index, bytes, message->frame, field->number);
    const bool named = message->framed && it->number < sizeof *label_slots;
    const int slot = named ? label_slots[it->message][it->number] - 1 : -1;
    /* The last of a name wins, as in protobuf, but a node goes by its first output. */
    if (slot >= 0 && !(slot == ONS_OUTPUT && message->seen++)) {
        message->text[slot].offset = field->offset;
        message->text[slot].size = field->value;
        message->unread |= (uint8_t)(1 << slot);
    }
    /* A node that may name a side file keeps its frame. */
    if (slot == ONS_OP_TYPE && field->value == strlen(ONS_CONTEXT_OP)) {
        ons_text op;
        ONS_TRY(ons_scan_text(&w->scan, field, UINT64_MAX, &op));
        message->keep |= ons_text_is(op, ONS_CONTEXT_OP);
    }
    return kind ? enter(w, *field, kind, input, false) : ONNXSIZE_OK;
}

static onnxsize_status walk_source(walk *w)
{
    ons_index *index = w->index;
    if (!ONS_RESERVE(index->heap, index->labels, 1) || !ONS_RESERVE(index->heap, index->scopes, 1))
        return ONS_NO_MEMORY(w->error);
    index->labels.items[index->labels.count++] = (ons_label){0};
    index->scopes.items[index->scopes.count++] = (ons_scope){.path = "model"};

    const ons_field field = {.end = index->source.size, .value = index->source.size};
    if (index->options.root == ONNXSIZE_ROOT_TENSOR)
        return add_tensor(w, &field, false);
    const uint8_t root = index->options.root == ONNXSIZE_ROOT_GRAPH ? ONS_GRAPH : ONS_MODEL;
    ONS_TRY(enter(w, field, root, true, false));
    while (w->levels.count) {
        ons_iterator *it = &innermost(w)->it;
        ONS_TRY(ons_next(it) ? visit(w) : it->status != ONNXSIZE_OK ? it->status : leave(w));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_index_walk(ons_index *index, onnxsize_error *error)
{
    walk w = {.index = index, .error = error, .cursor = ons_index_cursor(index)};
    ons_scan_init(&w.scan, index, &w.cursor, error);
    const onnxsize_status status = walk_source(&w);
    ons_free(index->heap, w.levels.items);
    ons_scan_free(&w.scan);
    ons_cursor_free(&w.cursor);
    return status;
}
