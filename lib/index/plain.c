/* These loops know tags of one byte and varints of one or two, and stop at any doubt. */
#include "index/plain.h"

#include "schema/fields.h"
#include "schema/types.h"

#define TAG(number, wire) ((number) << 3 | (wire))

enum {
    MOST_LEVELS = 5, /* from a value info down to its dimensions */
    MOST_DIMS = 8,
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

/* NOLINTNEXTLINE(misc-no-recursion): `levels` is at most MOST_LEVELS */
static bool is_plain(const uint8_t *at, const uint8_t *end, uint8_t kind, size_t levels)
{
    if (!levels || (kind != ONS_NODE && kind != ONS_ATTRIBUTE && kind <= ONS_TENSOR))
        return false;
    const uint8_t *rules = ons_schema[kind];
    while (at != end) {
        const unsigned tag = *at;
        size_t size = 0;
        /* An attribute's type is the one common field with two bytes of tag. */
        const uint8_t *next = after_head(at + (tag == TAG(ONS_ATTRIBUTE_TYPE, 0)), end, &size);
        if (next && (tag & (0x80 | 7)) == ONS_DELIMITED && tag >> 3) {
            if (size > (size_t)(end - next) || size >= SHORT_FIELD)
                return false;
            at = next + size;
            const uint8_t inner = rules[tag >> 3] & ONS_HOLDS;
            if (inner < ONS_SCALAR ? inner && !is_plain(next, at, inner, levels - 1)
                                   : size == strlen(ONS_CONTEXT_OP) &&
                                         !memcmp(next, ONS_CONTEXT_OP, strlen(ONS_CONTEXT_OP)))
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
    /* A node is never bulk as a whole; only its fields can be. */
    const size_t limit = kind == ONS_NODE ? SIZE_MAX : SHORT_FIELD;
    levels = ons_clamp(levels, MOST_LEVELS);
    for (size_t size = 0; at != end && *at == *bytes.data && *at < 0x80;) {
        const uint8_t *next = after_head(at, end, &size);
        if (!next || size > (size_t)(end - next) || size >= limit ||
            !is_plain(next, next + size, kind, levels))
            break;
        at = next + size;
    }
    return (size_t)(at - bytes.data);
}

/* Fills in a tensor if its fields are the plain ones, in the order that protobuf writes them. */
static inline bool read_tensor(ons_index *index, const uint8_t *begin, const uint8_t *end,
                               ons_tensor *tensor)
{
    int64_t dims[MOST_DIMS];
    size_t rank = 0;
    size_t value = 0;
    size_t name_size = 0;
    const uint8_t *at = begin;
    const uint8_t *next = after_head(at, end, &value);
    for (; next && *at == TAG(ONS_TENSOR_DIMS, ONS_VARINT) && rank < MOST_DIMS;
         next = after_head(at = next, end, &value))
        dims[rank++] = (int64_t)value;
    if (!next || *at != TAG(ONS_TENSOR_TYPE, ONS_VARINT))
        return false;
    const int32_t type = (int32_t)value;
    const uint8_t *name = after_head(next, end, &name_size);
    if (!name || *next != TAG(ONS_TENSOR_NAME, ONS_DELIMITED) || name_size > (size_t)(end - name))
        return false;
    at = name + name_size;
    const uint8_t *raw = after_head(at, end, &value);
    uint64_t elements = 0;
    uint64_t bytes = 0;
    /* Strings and unknown types have 0 bytes by their shape, so they fail here. */
    if (!raw || *at != TAG(ONS_TENSOR_RAW, ONS_DELIMITED) || value != (size_t)(end - raw) ||
        at - begin >= ONS_LEAST_BULK || !ons_type_size(type, dims, rank, &elements, &bytes) ||
        !bytes || bytes != value || bytes > ONS_MAX_BYTES - index->tensor_bytes)
        return false;
    *tensor = (ons_tensor){.bytes = bytes,
                           .kept = (uint64_t)(at - begin),
                           .type = type,
                           .storage = ONNXSIZE_STORAGE_RAW};
    const ons_text text = {(const char *)name, name_size};
    return ons_tensor_set_name(index->heap, &index->arena, tensor, text, dims, rank, NULL) ==
           ONNXSIZE_OK;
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
            size > (size_t)(end - content) || !read_tensor(index, content, content + size, tensor))
            break;
        const uint64_t begin = offset + (uint64_t)(content - bytes.data);
        tensor->offset = begin + size - tensor->bytes;
        tensor->frame = (uint32_t)index->frames.count++;
        tensor->scope = graph.item;
        index->tensor_bytes += tensor->bytes;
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
