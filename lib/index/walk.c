/* One walk over the source, with a stack of its own, that records every tensor and the frames
 * around it. It checks the structure of the messages on the way, and reads no data. */
#include "index/walk.h"

#include "index/bulk.h"
#include "index/plain.h"
#include "index/tensor_scan.h"
#include "schema/iterator.h"

enum {
    MESSAGES_IN_TENSOR =
        1 << ONS_TENSOR_SEGMENT | 1 << ONS_TENSOR_EXTERNAL | 1 << ONS_TENSOR_METADATA
};

/* For each message and field, 1 plus the slot of a label that the field fills; 0 if it fills none.
 */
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
    uint64_t own_bytes; /* an attribute's bytes, apart from its tensors and graphs */
    uint32_t frame;     /* its own if it is `framed`, or else the nearest one around it */
    uint32_t scope;
    uint32_t label;
    uint32_t graphs[2];    /* the scopes of its graph fields; only TrainingInfo has two */
    uint32_t tensors_read; /* a bit for each field whose single tensor has been read */
    bool has_output;       /* a node's first output has come */
    bool framed;
    uint8_t unread; /* a bit for each slot of `text` that is not yet copied to the label */
    bool keep;      /* keep its frame even if it holds no other frame */
    struct {
        uint64_t offset;
        uint64_t size;
    } text[ONS_LABEL_SLOTS];
} level;

typedef struct walk {
    ons_index *index;
    onnxsize_error *error;
    ONS_ARRAY(level) levels;
    level *top; /* the innermost; at first a blank one, which is no message */
    ons_cursor cursor;
    ons_scan scan;
} walk;

/* How many messages the walk is inside. */
static size_t depth_of(const walk *w)
{
    return w->levels.count - 1;
}

static onnxsize_status read_slot(walk *w, const level *message, int slot, ons_text *text)
{
    ons_field field; /* only its content is read */
    field.offset = message->text[slot].offset;
    field.value = message->text[slot].size;
    if (field.value >= UINT32_MAX)
        return ONS_NO_MEMORY(w->error);
    return ons_scan_text(&w->scan, &field, UINT64_MAX, text);
}

/* Copies the names that a message has shown so far to its label. The walk notes only where names
 * lie until it knows that the message's frame will be kept. */
static onnxsize_status read_label(walk *w, level *message)
{
    ons_index *index = w->index;
    if (message->unread && !message->label) {
        message->label = (uint32_t)index->labels.count;
        if (!ONS_INDEX_PUSH(index, index->labels, w->error))
            return ONNXSIZE_ERROR_MEMORY;
    }
    for (int slot = 0; message->unread; slot++, message->unread >>= 1) {
        if (!(message->unread & 1))
            continue;
        ons_text text;
        ONS_TRY(read_slot(w, message, slot, &text));
        ons_label *label = &index->labels.items[message->label];
        label->size[slot] = (uint32_t)text.size;
        label->text[slot] = ons_arena_copy(index->heap, &index->arena, text.data, text.size);
        if (!label->text[slot])
            return ONS_NO_MEMORY(w->error);
    }
    return ONNXSIZE_OK;
}

/* Appends a frame for a field of the innermost message. The root frame is its own parent. */
static onnxsize_status push_frame(walk *w, const ons_field *field, uint8_t kind)
{
    ons_index *index = w->index;
    ons_frame *frame = ONS_INDEX_PUSH(index, index->frames, w->error);
    if (!frame)
        return ONNXSIZE_ERROR_MEMORY;
    frame->offset = field->offset;
    frame->size = field->end - field->offset;
    frame->parent = w->top->frame;
    frame->kind = kind;
    frame->number = (uint8_t)field->number;
    frame->tag = (uint8_t)(field->offset - field->start - field->prefix);
    frame->prefix = field->prefix;
    const bool is_default = kind == ONS_ATTRIBUTE && w->top->it.message == ONS_FUNCTION;
    frame->within =
        index->frames.items[frame->parent].within | (kind == ONS_FUNCTION   ? ONS_IN_FUNCTION
                                                     : kind == ONS_TRAINING ? ONS_IN_TRAINING
                                                     : is_default           ? ONS_IN_DEFAULT
                                                                            : 0);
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
    return ons_past_limit(index, "levels of nested messages", index->options.max_depth, "max_depth",
                          field->start, w->error);
}

/* Reads the tensor in `field`. If the field is `single` (not repeated) and comes again later in its
 * message, protobuf merges those pieces into one tensor, and so do we. */
static onnxsize_status read_tensor(walk *w, const ons_field *field, bool single, ons_tensor *tensor)
{
    const size_t depth = depth_of(w);
    ons_iterator rest = {0};
    if (single) {
        /* If only the attribute's type follows, there is no other piece. */
        rest = w->top->it;
        const ons_view bytes = ons_cursor_held(&w->cursor, field->offset, rest.end);
        if (ONS_FAST_PATHS && bytes.data && rest.end - field->offset == bytes.size &&
            ons_is_attribute_type(
                (ons_view){bytes.data + field->value, bytes.size - (size_t)field->value}) &&
            ons_plain_tensor(w->index, (ons_view){bytes.data, (size_t)field->value}, field->offset,
                             tensor))
            return note_depth(w, depth, field);
    }
    ons_scan_begin(&w->scan);
    ONS_TRY(ons_scan_fields(&w->scan, field));
    while (ons_next(&rest)) {
        if (rest.number == field->number) {
            w->scan.fields.flags |= ONS_SPLIT;
            ONS_TRY(ons_scan_fields(&w->scan, &rest.field));
        }
    }
    ONS_TRY(rest.status);
    ONS_TRY(note_depth(w, depth + !!(w->scan.fields.numbers & MESSAGES_IN_TENSOR), field));
    return ons_scan_end(&w->scan, tensor);
}

static onnxsize_status add_tensor(walk *w, const ons_field *field, bool single)
{
    ons_index *index = w->index;
    const size_t depth = depth_of(w);
    ONS_TRY(ons_index_room(index, index->tensors.count, "tensors", w->error));
    const uint32_t frame = (uint32_t)index->frames.count;
    ONS_TRY(push_frame(w, field, ONS_TENSOR));
    index->frames.items[frame].item = (uint32_t)index->tensors.count;

    ons_tensor *tensor = ONS_INDEX_PUSH(index, index->tensors, w->error);
    if (!tensor)
        return ONNXSIZE_ERROR_MEMORY;
    ONS_TRY(read_tensor(w, field, single, tensor));
    tensor->frame = frame;
    tensor->scope = w->top->scope;
    tensor->flags |= depth == ONS_PROTOBUF_DEPTH ? ONS_AT_DEPTH : 0;
    if (tensor->kept >= ONS_LEAST_BULK)
        ons_note_bulk(index, tensor->kept, frame, 0);
    return ONNXSIZE_OK;
}

/* Gives a graph or a function its scope: a new one, or that of the graph's first piece. */
static onnxsize_status enter_scope(walk *w, level *message, const ons_field *field)
{
    ons_index *index = w->index;
    level *parent = message - 1;
    const bool single = !(parent->it.rule & ONS_REPEATED);
    uint32_t *first = &parent->graphs[field->number == ONS_TRAINING_ALGORITHM];
    uint32_t scope = single ? *first : 0;
    if (!scope) {
        scope = (uint32_t)index->scopes.count;
        ONS_TRY(ons_index_room(index, scope - 1, "graphs and functions", w->error));
        ons_scope *added = ONS_INDEX_PUSH(index, index->scopes, w->error);
        if (!added)
            return ONNXSIZE_ERROR_MEMORY;
        added->frame = message->frame;
        added->outer = parent->scope;
        added->function = message->it.message == ONS_FUNCTION
                              ? scope
                              : index->scopes.items[parent->scope].function;
    }
    if (single)
        *first = scope;
    if (message->it.message == ONS_GRAPH && parent->it.message <= ONS_MODEL) {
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

/* Steps into the message that the present field holds, which is a `kind`. */
static onnxsize_status enter(walk *w, uint8_t kind, bool framed)
{
    ONS_TRY(note_depth(w, depth_of(w), &w->top->it.field));
    const uint32_t frame = framed ? (uint32_t)w->index->frames.count : w->top->frame;
    if (framed)
        ONS_TRY(push_frame(w, &w->top->it.field, kind));
    level *message = w->top = ONS_INDEX_PUSH(w->index, w->levels, w->error);
    if (!message)
        return ONNXSIZE_ERROR_MEMORY;
    const ons_field *field = &message[-1].it.field;
    message->it = ons_iterate(&w->cursor, kind, field->offset, field->end, w->error);
    message->framed = framed;
    message->frame = frame;
    message->scope = message[-1].scope;
    return kind == ONS_GRAPH || kind == ONS_FUNCTION ? enter_scope(w, message, field) : ONNXSIZE_OK;
}

static onnxsize_status note_input(walk *w, level *input)
{
    ons_index *index = w->index;
    ons_text name;
    ONS_TRY(read_slot(w, input, ONS_NAME, &name));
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
    level *message = w->top--;
    w->levels.count--;
    if (!message->framed)
        return ONNXSIZE_OK;
    if (message->it.message == ONS_VALUE_INFO)
        ONS_TRY(note_input(w, message));
    if (message->own_bytes >= ONS_LEAST_BULK)
        message->keep |= ons_note_bulk(index, message->own_bytes, message->frame, 0);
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
static onnxsize_status note_outermost(walk *w, const level *message)
{
    ons_index *index = w->index;
    const ons_field *field = &message->it.field;
    const uint8_t number = message->it.number;
    if (message->it.message == ONS_GRAPH && message->scope == index->graph) {
        if (number == ONS_GRAPH_NODE)
            index->nodes_end = field->end;
        if (number && number <= ONS_GRAPH_INITIALIZER) {
            index->anchor = field->end;
            index->anchor_frame = message->frame;
        }
    } else if (message->it.message == ONS_MODEL) {
        index->has_opset |= number == ONS_MODEL_OPSET;
        if (number == ONS_MODEL_IR_VERSION) {
            index->ir_version = field->value;
            /* The last version wins, so drop an earlier one's frame if nothing follows it. */
            index->frames.count -=
                index->version_frame && index->version_frame + (size_t)1 == index->frames.count;
            index->version_frame = (uint32_t)index->frames.count;
            return push_frame(w, field, ONS_IR_VERSION);
        }
    }
    return ONNXSIZE_OK;
}

/* How many bytes the fast paths take from the front of `bytes`, where a field of `message` holds a
 * `kind`. They are not used where they could reach a new greatest depth, or a tensor at protobuf's
 * depth limit, since only the walk notes those. */
static size_t take_plain_fields(walk *w, const level *message, uint8_t kind, ons_view bytes)
{
    ons_index *index = w->index;
    const uint64_t offset = message->it.field.start;
    const size_t depth = depth_of(w);
    const size_t value_depth = depth + 2; /* of the tensor in the attribute of a node */
    if (kind == ONS_TENSOR)
        return message->it.message == ONS_GRAPH && depth != ONS_PROTOBUF_DEPTH
                   ? ons_plain_initializers(index, bytes, offset, message->frame)
                   : 0;
    size_t size = 0;
    if (kind == ONS_NODE && value_depth <= index->depth && value_depth != ONS_PROTOBUF_DEPTH)
        size = ons_plain_constants(index, bytes, offset, message->frame);
    return size ? size : ons_plain_run(bytes, kind, index->depth + 1 - depth);
}

/* Tries the fast paths from the present field on. If they take any fields, moves the present
 * field's end to theirs, so that the walk goes on after them. */
static bool pass_plain_fields(walk *w, level *message, uint8_t kind)
{
    ons_field *field = &message->it.field;
    /* The walk is inside a node only because the fast paths have refused it. If its last field is
     * all that is left, that field is probably why, and trying it again would waste time. */
    if (depth_of(w) > w->index->depth || message->it.message == ONS_ATTRIBUTE ||
        (message->it.message == ONS_NODE && message->it.end == field->end))
        return false;
    const ons_view bytes = ons_cursor_held(&w->cursor, field->start, message->it.end);
    const size_t size = bytes.size ? take_plain_fields(w, message, kind, bytes) : 0;
    if (!size)
        return false;
    field->end = field->start + size;
    w->cursor.last = field->end;
    return true;
}

/* A field of the innermost message that is a tensor, or may hold one. */
static onnxsize_status visit_holder(walk *w, const ons_field *field, uint8_t kind, bool single)
{
    level *message = w->top;
    if (message->it.message == ONS_ATTRIBUTE) {
        /* Copy the node's and attribute's names now. After a large tensor they would have to be
         * read again. */
        ONS_TRY(read_label(w, message - 1));
        ONS_TRY(read_label(w, message));
    }
    if (kind != ONS_TENSOR)
        return enter(w, kind, true);
    const uint32_t bit = single ? UINT32_C(1) << field->number : 0;
    if (message->tensors_read & bit)
        return ONNXSIZE_OK;
    message->tensors_read |= bit;
    return add_tensor(w, field, single);
}

/* Records what the index needs from the present field of the innermost message. */
static onnxsize_status visit(walk *w)
{
    level *message = w->top;
    const ons_iterator *it = &message->it;
    const ons_field *field = &it->field;
    const uint8_t kind = it->rule & ONS_UNOPENED ? 0 : ons_rule_message(it->rule);
    const bool input = it->message == ONS_GRAPH && it->number == ONS_GRAPH_INPUT;
    const bool passed = ONS_FAST_PATHS && kind && !input && pass_plain_fields(w, message, kind);
    if (depth_of(w) <= 2)
        ONS_TRY(note_outermost(w, message));
    if (passed)
        return ONNXSIZE_OK;
    if (kind && kind <= ONS_TENSOR)
        return visit_holder(w, field, kind, !(it->rule & ONS_REPEATED));

    const uint64_t bytes = field->end - field->start;
    if (it->message == ONS_ATTRIBUTE)
        message->own_bytes += bytes;
    else if (bytes >= ONS_LEAST_BULK && it->message < ONS_TENSOR)
        message->keep |= ons_note_bulk(w->index, bytes, message->frame, field->number);
    const bool named = message->framed && it->number < sizeof *label_slots;
    const int slot = named ? label_slots[it->message][it->number] - 1 : -1;
    /* If a name comes twice the last wins, as in protobuf. Of a node's outputs we keep the first.
     */
    if (slot >= 0 && !(slot == ONS_OUTPUT && message->has_output)) {
        message->has_output |= slot == ONS_OUTPUT;
        message->text[slot].offset = field->offset;
        message->text[slot].size = field->value;
        message->unread |= (uint8_t)(1 << slot);
    }
    /* A node that may name a side file keeps its frame. */
    if (slot == ONS_OP_TYPE && field->value == strlen(ONS_CONTEXT_OP)) {
        ons_text op;
        ONS_TRY(ons_scan_text(&w->scan, field, UINT64_MAX, &op));
        message->keep |= !memcmp(op.data, ONS_CONTEXT_OP, op.size);
    }
    return kind ? enter(w, kind, input) : ONNXSIZE_OK;
}

static onnxsize_status walk_source(walk *w)
{
    ons_index *index = w->index;
    if (!ONS_INDEX_PUSH(index, index->labels, w->error) ||
        !ONS_INDEX_PUSH(index, index->scopes, w->error) ||
        !(w->top = ONS_INDEX_PUSH(index, w->levels, w->error)))
        return ONNXSIZE_ERROR_MEMORY;
    index->scopes.items[0].path = "model";

    ons_field *field = &w->top->it.field;
    field->end = field->value = index->source.size;
    if (index->options.root == ONNXSIZE_ROOT_TENSOR)
        return add_tensor(w, field, false);
    ONS_TRY(enter(w, index->options.root == ONNXSIZE_ROOT_GRAPH ? ONS_GRAPH : ONS_MODEL, true));
    while (depth_of(w)) {
        ons_iterator *it = &w->top->it;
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
