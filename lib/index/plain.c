/* These loops read only tags of one byte and varints of one or two. On meeting anything else, or
 * any fault, they stop and leave it to the walk. */
#include "index/plain.h"

#include "schema/fields.h"
#include "schema/types.h"

#define TAG(number, wire) ((number) << 3 | (wire))

enum {
    MOST_LEVELS = 5, /* from a value info down to its dimensions */
    MOST_DIMS = 4,
    LONGEST_HEAD = 3,
    /* A field with less content than this is too small to be noted as bulk. */
    SHORT_FIELD = ONS_LEAST_BULK - LONGEST_HEAD
};

/* Reads the varint after the tag at `at`, and returns what follows it, or NULL. */
static inline const uint8_t *after_head(const uint8_t *at, const uint8_t *end, size_t *value)
{
    if (end - at < 2)
        return NULL;
    *value = at[1];
    if (*value < 0x80)
        return at + 2;
    if (end - at < LONGEST_HEAD || at[2] >= 0x80)
        return NULL;
    *value += ((size_t)at[2] << 7) - 0x80;
    return at + LONGEST_HEAD;
}

static inline bool may_be_plain(uint8_t kind)
{
    return kind == ONS_NODE || kind == ONS_ATTRIBUTE || kind > ONS_TENSOR;
}

static inline bool is_context_op(const uint8_t *text, size_t size)
{
    return size == strlen(ONS_CONTEXT_OP) && !memcmp(text, ONS_CONTEXT_OP, strlen(ONS_CONTEXT_OP));
}

/* Passes over the short strings at the front of a message, which are most of a node. */
static inline const uint8_t *after_strings(const uint8_t *at, const uint8_t *end, uint8_t kind)
{
    const uint8_t *rules = ons_schema[kind];
    while (end - at >= 2) {
        const size_t size = at[1];
        if ((at[0] & (0x80 | 7)) != ONS_DELIMITED || (rules[at[0] >> 3] & ONS_HOLDS) < ONS_SCALAR ||
            size >= 0x80 || size + 2 > (size_t)(end - at) || is_context_op(at + 2, size))
            break;
        at += 2 + size;
    }
    return at;
}

/* NOLINTNEXTLINE(misc-no-recursion): `levels` is at most MOST_LEVELS */
static bool is_plain(const uint8_t *at, const uint8_t *end, uint8_t kind, size_t levels)
{
    if (!levels || !may_be_plain(kind))
        return false;
    while (at != end) {
        const unsigned tag = *at;
        size_t size = 0;
        /* An attribute's type is the one common field with two bytes of tag. */
        const uint8_t *next = after_head(at + (tag == TAG(ONS_ATTRIBUTE_TYPE, 0)), end, &size);
        if (next && (tag & (0x80 | 7)) == ONS_DELIMITED && tag >> 3) {
            if (size > (size_t)(end - next) || size >= SHORT_FIELD || is_context_op(next, size))
                return false;
            at = next + size;
            const uint8_t inner = ons_rule_message(ons_schema[kind][tag >> 3]);
            if (inner && !is_plain(next, at, inner, levels - 1))
                return false;
        } else if (tag == TAG(ONS_ATTRIBUTE_FLOAT, ONS_FIXED32) && end - at > 4) {
            at += 1 + sizeof(float);
        } else if (next && !(tag & 7) && tag &&
                   (tag < 0x80 || (tag == TAG(ONS_ATTRIBUTE_TYPE, 0) && at[1] == 1))) {
            at = next;
        } else {
            return false;
        }
    }
    return true;
}

size_t ons_plain_run(ons_view bytes, uint8_t kind, size_t levels)
{
    const uint8_t *at = bytes.data;
    const uint8_t *end = at + bytes.size;
    const uint8_t tag = *at;
    if (tag >= 0x80 || !may_be_plain(kind))
        return 0;
    /* Bulk is noted for a node's fields and never for the whole node, so a node may be long. */
    const size_t limit = kind == ONS_NODE ? SIZE_MAX : SHORT_FIELD;
    for (size_t size = 0;;) {
        const uint8_t *content = after_head(at, end, &size);
        if (!content || *at != tag || size > (size_t)(end - content) || size >= limit)
            break;
        const uint8_t *rest = after_strings(content, content + size, kind);
        if (rest != content + size &&
            !is_plain(rest, content + size, kind, ons_clamp(levels, MOST_LEVELS)))
            break;
        at = content + size;
    }
    return (size_t)(at - bytes.data);
}

/* Whether the arena can give this many bytes without growing. The fast paths never allocate, since
 * they have no way to report a failure. */
static inline bool arena_has_room(const ons_index *index, size_t size)
{
    return size + sizeof(uint64_t) <= index->arena.left;
}

bool ons_plain_tensor(ons_index *index, ons_view bytes, uint64_t offset, ons_tensor *tensor)
{
    int64_t dims[MOST_DIMS];
    size_t rank = 0;
    uint64_t bits = 1; /* four dimensions below 2^14, times at most 128, fit in 64 bits */
    int32_t type = 0;
    ons_text name = {0};
    const uint8_t *data = NULL; /* the tag of the one field of data */
    const uint8_t *values = NULL;
    size_t size = 0;
    for (const uint8_t *at = bytes.data, *end = at + bytes.size, *next = NULL; at != end;
         at = next) {
        size_t value = 0;
        if (!(next = after_head(at, end, &value)))
            return false;
        if (*at == TAG(ONS_TENSOR_DIMS, ONS_VARINT) && rank < MOST_DIMS) {
            dims[rank++] = (int64_t)value;
            bits *= value;
            continue;
        }
        if (*at == TAG(ONS_TENSOR_TYPE, ONS_VARINT) && !type) { /* a repeat may be padding */
            type = (int32_t)value;
            continue;
        }
        if ((*at & (0x80 | 7)) != ONS_DELIMITED || value > (size_t)(end - next))
            return false;
        if (*at == TAG(ONS_TENSOR_NAME, ONS_DELIMITED)) {
            name = (ons_text){(const char *)next, value};
        } else if (!data) {
            data = at;
            values = next;
            size = value;
        } else {
            return false;
        }
        next += value;
    }
    const ons_type element = *ons_type_of(type);
    bits *= element.bits;
    if (!size || !bits || bits % 8 || bits / 8 > ONS_MAX_BYTES - index->tensor_bytes)
        return false;
    const bool raw = *data >> 3 == ONS_TENSOR_RAW;
    const bool varints = !raw && ons_typed_wire(element.field) == ONS_VARINT;
    const size_t kept = bytes.size - (size_t)(values + size - data);
    if ((!raw && *data >> 3 != element.field) || (!varints && bits / 8 != size) ||
        kept >= ONS_LEAST_BULK || !arena_has_room(index, rank * sizeof *dims + name.size + 1))
        return false;
    *tensor = (ons_tensor){.bytes = bits / 8,
                           .kept = kept,
                           .offset = offset + (size_t)((varints ? data : values) - bytes.data),
                           .type = type,
                           .storage = raw ? ONNXSIZE_STORAGE_RAW : ONNXSIZE_STORAGE_TYPED,
                           .flags = raw || varints ? 0 : ONS_VERBATIM};
    (void)ons_tensor_set_name(index->heap, &index->arena, tensor, name, dims, rank, NULL);
    index->tensor_bytes += tensor->bytes;
    return true;
}

/* Whether the index's arrays can take one more tensor and these others without growing. Each array
 * keeps one place free, as ONS_RESERVE does. */
static inline bool has_room(const ons_index *index, size_t frames, size_t labels)
{
    return index->tensors.count + 1 <
               ons_min(index->tensors.capacity, index->options.max_tensors) &&
           index->frames.count + frames < ons_min(index->frames.capacity, ONS_NONE) &&
           index->labels.count + labels < ons_min(index->labels.capacity, ONS_NONE);
}

/* A delimited field with a tag of one byte. */
typedef struct plain_field {
    const uint8_t *tag;
    const uint8_t *content;
    size_t size;
} plain_field;

/* Takes such a field off the front of what lies from `*at` to `end`. */
static inline bool take_field(const uint8_t **at, const uint8_t *end, plain_field *field)
{
    field->tag = *at;
    field->content = after_head(*at, end, &field->size);
    if (!field->content || (**at & (0x80 | 7)) != ONS_DELIMITED ||
        field->size > (size_t)(end - field->content))
        return false;
    *at = field->content + field->size;
    return true;
}

size_t ons_plain_strings(ons_view bytes, ons_tensor_fields *fields)
{
    const uint8_t *at = bytes.data;
    const uint8_t *end = at + bytes.size;
    uint64_t count = 0;
    uint64_t size = 0;
    plain_field string;
    for (; at != end && *at == TAG(ONS_TENSOR_STRINGS, ONS_DELIMITED) &&
           take_field(&at, end, &string);
         count++)
        size += string.size;
    fields->typed_runs += count;
    fields->typed_bytes += size;
    return (size_t)(at - bytes.data);
}

/* Bytes of the source that lie in memory, and the index to record them in. */
typedef struct plain_window {
    ons_index *index;
    const uint8_t *data;
    uint64_t offset; /* of `data` */
} plain_window;

static inline uint64_t offset_of(const plain_window *window, plain_field field)
{
    return window->offset + (uint64_t)(field.content - window->data);
}

/* Returns the new frame's number. */
static inline uint32_t add_frame(const plain_window *window, plain_field field, uint8_t kind,
                                 uint32_t parent, size_t item)
{
    ons_index *index = window->index;
    index->frames.items[index->frames.count] =
        (ons_frame){.offset = offset_of(window, field),
                    .size = field.size,
                    .parent = parent,
                    .item = (uint32_t)item,
                    .kind = kind,
                    .number = *field.tag >> 3,
                    .tag = 1,
                    .prefix = (uint8_t)(field.content - field.tag - 1),
                    .within = index->frames.items[parent].within};
    return (uint32_t)index->frames.count++;
}

/* Fills in the record after the index's last tensor, which keep_tensor then adds to the index. */
static inline bool read_next_tensor(const plain_window *window, plain_field field)
{
    ons_index *index = window->index;
    return ons_plain_tensor(index, (ons_view){field.content, field.size}, offset_of(window, field),
                            &index->tensors.items[index->tensors.count]);
}

static inline void keep_tensor(const plain_window *window, plain_field field, uint32_t parent,
                               uint32_t scope)
{
    ons_tensors *tensors = &window->index->tensors;
    ons_tensor *tensor = &tensors->items[tensors->count];
    tensor->frame = add_frame(window, field, ONS_TENSOR, parent, tensors->count++);
    tensor->scope = scope;
}

size_t ons_plain_initializers(ons_index *index, ons_view bytes, uint64_t offset, uint32_t frame)
{
    const plain_window window = {index, bytes.data, offset};
    const uint32_t scope = index->frames.items[frame].item;
    const uint8_t *taken = bytes.data;
    plain_field field;
    for (const uint8_t *at = taken;
         has_room(index, 1, 0) && take_field(&at, bytes.data + bytes.size, &field) &&
         *field.tag == TAG(ONS_GRAPH_INITIALIZER, ONS_DELIMITED) &&
         read_next_tensor(&window, field);
         taken = at)
        keep_tensor(&window, field, frame, scope);
    return (size_t)(taken - bytes.data);
}

/* ---- Constant nodes ------------------------------------------------------------------------- */

typedef struct plain_constant {
    plain_field name; /* the content of these two is NULL if the node lacks them */
    plain_field output;
    plain_field attribute;
    plain_field tensor;
} plain_constant;

static inline bool holds_text(plain_field field, const char *text, size_t size)
{
    return field.size == size && !memcmp(field.content, text, size);
}

#define HOLDS(field, literal) holds_text(field, literal, sizeof(literal) - 1)

/* Whether an attribute is exactly the name "value", a tensor and a type. */
static inline bool split_value(plain_field attribute, plain_field *tensor)
{
    const uint8_t *at = attribute.content;
    const uint8_t *end = at + attribute.size;
    plain_field name;
    return take_field(&at, end, &name) && *name.tag == TAG(ONS_ATTRIBUTE_NAME, ONS_DELIMITED) &&
           HOLDS(name, "value") && take_field(&at, end, tensor) &&
           *tensor->tag == TAG(ONS_ATTRIBUTE_TENSOR, ONS_DELIMITED) &&
           ons_is_attribute_type((ons_view){at, (size_t)(end - at)});
}

/* Whether a node is a Constant with nothing else to record than its name, output and value. */
static inline bool split_constant(plain_field node, plain_constant *parts)
{
    const uint8_t *end = node.content + node.size;
    bool constant = false;
    *parts = (plain_constant){0};
    plain_field field;
    for (const uint8_t *at = node.content; at != end;) {
        if (!take_field(&at, end, &field))
            return false;
        const unsigned number = *field.tag >> 3;
        if (number == ONS_NODE_ATTRIBUTE && !parts->attribute.content)
            parts->attribute = field;
        else if (field.size >= SHORT_FIELD)
            return false;
        else if (number == ONS_NODE_OUTPUT && !parts->output.content)
            parts->output = field;
        else if (number == ONS_NODE_NAME)
            parts->name = field;
        else if (number == ONS_NODE_OP_TYPE && HOLDS(field, "Constant"))
            constant = true;
        else if (number != ONS_NODE_DOC && (number != ONS_NODE_DOMAIN || field.size))
            return false;
    }
    return constant && parts->attribute.content && split_value(parts->attribute, &parts->tensor);
}

/* Copies a text to `room`, with a NUL, and returns what is left of the room. */
static inline char *set_label_text(ons_label *label, int slot, plain_field text, char *room)
{
    label->text[slot] = room;
    label->size[slot] = (uint32_t)text.size;
    if (text.size)
        memcpy(room, text.content, text.size);
    room[text.size] = '\0';
    return room + text.size + 1;
}

static bool add_constant(const plain_window *window, plain_field node, uint32_t parent)
{
    static const ons_label constant = {.text[ONS_OP_TYPE] = "Constant",
                                       .size[ONS_OP_TYPE] = sizeof "Constant" - 1};
    static const ons_label value = {.text[ONS_NAME] = "value",
                                    .size[ONS_NAME] = sizeof "value" - 1};
    ons_index *index = window->index;
    plain_constant parts;
    if (!split_constant(node, &parts))
        return false;
    const size_t size = parts.name.size + parts.output.size + 2;
    char *room =
        arena_has_room(index, size) ? ons_arena_allocate(index->heap, &index->arena, size) : NULL;
    if (!room || !read_next_tensor(window, parts.tensor))
        return false;
    const size_t label = index->labels.count;
    ons_label *labels = &index->labels.items[label];
    index->labels.count += 2;
    labels[0] = constant;
    labels[1] = value;
    set_label_text(labels, ONS_OUTPUT, parts.output,
                   set_label_text(labels, ONS_NAME, parts.name, room));
    const uint32_t node_frame = add_frame(window, node, ONS_NODE, parent, label);
    const uint32_t value_frame =
        add_frame(window, parts.attribute, ONS_ATTRIBUTE, node_frame, label + 1);
    keep_tensor(window, parts.tensor, value_frame, index->frames.items[parent].item);
    return true;
}

size_t ons_plain_constants(ons_index *index, ons_view bytes, uint64_t offset, uint32_t frame)
{
    const plain_window window = {index, bytes.data, offset};
    const uint8_t *at = bytes.data;
    const uint8_t *taken = at;
    plain_field node;
    while (has_room(index, 3, 2) && take_field(&at, bytes.data + bytes.size, &node) &&
           *node.tag == *bytes.data && add_constant(&window, node, frame))
        taken = at;
    return (size_t)(taken - bytes.data);
}
