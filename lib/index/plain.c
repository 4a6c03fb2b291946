/* These loops know tags of one byte and varints of one or two, and stop at any doubt. */
#include "index/plain.h"

#include "schema/fields.h"
#include "schema/types.h"

#define TAG(number, wire) ((number) << 3 | (wire))

enum {
    MOST_LEVELS = 5, /* from a value info down to its dimensions */
    MOST_DIMS = 4,
    LONGEST_HEAD = 3,
    /* A field whose content is shorter than this is no bulk. */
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
    /* A node is never bulk as a whole; only its fields can be. */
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

bool ons_plain_tensor(ons_index *index, ons_view bytes, uint64_t offset, ons_tensor *tensor)
{
    int64_t dims[MOST_DIMS];
    size_t rank = 0;
    uint64_t bits = 1; /* each dimension adds 14 to its width at most, so it cannot overflow */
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
        kept >= ONS_LEAST_BULK)
        return false;
    *tensor = (ons_tensor){.bytes = bits / 8,
                           .kept = kept,
                           .offset = offset + (size_t)((varints ? data : values) - bytes.data),
                           .type = type,
                           .storage = raw ? ONNXSIZE_STORAGE_RAW : ONNXSIZE_STORAGE_TYPED,
                           .flags = raw || varints ? 0 : ONS_VERBATIM};
    if (ons_tensor_set_name(index->heap, &index->arena, tensor, name, dims, rank, NULL) !=
        ONNXSIZE_OK)
        return false;
    index->tensor_bytes += tensor->bytes;
    return true;
}

size_t ons_plain_initializers(ons_index *index, ons_view bytes, uint64_t offset, uint32_t frame)
{
    const ons_frame graph = index->frames.items[frame];
    const uint8_t *at = bytes.data;
    const uint8_t *end = at + bytes.size;
    const uint64_t most_tensors = ons_min(index->tensors.capacity, index->options.max_tensors);
    const uint64_t most_frames = ons_min(index->frames.capacity, ONS_NONE);
    /* The arrays keep one place free, as ONS_RESERVE does. */
    while (index->tensors.count + 1 < most_tensors && index->frames.count + 1 < most_frames) {
        size_t size = 0;
        const uint8_t *content = after_head(at, end, &size);
        ons_tensor *tensor = &index->tensors.items[index->tensors.count];
        if (!content || *at != TAG(ONS_GRAPH_INITIALIZER, ONS_DELIMITED) ||
            size > (size_t)(end - content))
            break;
        const uint64_t begin = offset + (uint64_t)(content - bytes.data);
        if (!ons_plain_tensor(index, (ons_view){content, size}, begin, tensor))
            break;
        tensor->frame = (uint32_t)index->frames.count++;
        tensor->scope = graph.item;
        index->frames.items[tensor->frame] = (ons_frame){.offset = begin,
                                                         .size = size,
                                                         .parent = frame,
                                                         .item = (uint32_t)index->tensors.count++,
                                                         .kind = ONS_TENSOR,
                                                         .number = ONS_GRAPH_INITIALIZER,
                                                         .tag = 1,
                                                         .prefix = (uint8_t)(content - at - 1),
                                                         .within = graph.within};
        at = content + size;
    }
    return (size_t)(at - bytes.data);
}
