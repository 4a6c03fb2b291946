/* The window onto a source, and the parser of single fields. */
#include "wire/cursor.h"

/* Reading through a gap shorter than this costs less than another call of `read`. */
#define SHORT_JUMP (16 * ONS_KIB)

/* The largest windows. Where reads are cheap, the window stays small enough for the processor's
 * cache. Any other callback may cross a network, so it is called less often. */
#define FILE_WINDOW (256 * ONS_KIB)
#define CALLBACK_WINDOW (4 * ONS_MIB)

void ons_cursor_attach(ons_cursor *cursor, const onnxsize_source *source)
{
    const onnxsize_source old = cursor->source;
    cursor->source = source ? *source : (onnxsize_source){0};
    source = &cursor->source;
    if (source->data == old.data && source->read == old.read && source->user == old.user &&
        source->size == old.size)
        return;
    cursor->window = source->data;
    cursor->start = 0;
    cursor->size = source->data ? (size_t)source->size : 0;
    cursor->step = 0;
}

void ons_cursor_free(ons_cursor *cursor)
{
    ons_free(cursor->heap, cursor->buffer.items);
    *cursor = (ons_cursor){.heap = cursor->heap, .least = cursor->least};
}

static onnxsize_status refill(ons_cursor *cursor, uint64_t offset, size_t need, uint64_t soon,
                              onnxsize_error *error)
{
    const size_t least = cursor->least;
    const uint64_t jump = ons_max(offset, cursor->last) - ons_min(offset, cursor->last);
    const size_t grown = ons_clamp((uint64_t)cursor->step * 4, FILE_WINDOW);
    cursor->step = jump <= ons_max(SHORT_JUMP, least) && grown > least ? grown : least;

    const bool cheap = cursor->source.flags & ONNXSIZE_SOURCE_CHEAP;
    soon = ons_min(soon, cheap ? FILE_WINDOW : CALLBACK_WINDOW);
    const uint64_t wanted = ons_max(ons_max(need, soon), cursor->step);
    const size_t size = (size_t)ons_min(wanted, cursor->source.size - offset);
    cursor->size = 0;
    if (!ONS_RESERVE(cursor->heap, cursor->buffer, size))
        return ONS_NO_MEMORY(error);
    ONS_TRY(ons_source_read(&cursor->source, offset, cursor->buffer.items, size, error));
    cursor->window = (const uint8_t *)cursor->buffer.items;
    cursor->start = offset;
    cursor->size = size;
    return ONNXSIZE_OK;
}

onnxsize_status ons_cursor_view(ons_cursor *cursor, uint64_t offset, size_t need, uint64_t soon,
                                ons_view *view, onnxsize_error *error)
{
    need = ons_clamp(cursor->source.size - offset, need);
    if (offset < cursor->start || offset - cursor->start + need > cursor->size)
        ONS_TRY(refill(cursor, offset, need, soon, error));
    const size_t skip = (size_t)(offset - cursor->start);
    cursor->last = offset;
    *view = (ons_view){cursor->window + skip, cursor->size - skip};
    return ONNXSIZE_OK;
}

onnxsize_status ons_cursor_read(ons_cursor *cursor, uint64_t offset, void *buffer, size_t size,
                                onnxsize_error *error)
{
    if (size && offset >= cursor->start && offset - cursor->start + size <= cursor->size) {
        memcpy(buffer, cursor->window + (offset - cursor->start), size);
        cursor->last = offset;
        return ONNXSIZE_OK;
    }
    for (size_t done = 0; done < size;) {
        ons_view view;
        ONS_TRY(ons_cursor_view(cursor, offset + done, 1, size - done, &view, error));
        const size_t part = ons_clamp(size - done, view.size);
        memcpy((char *)buffer + done, view.data, part);
        done += part;
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_cursor_copy(ons_cursor *cursor, const ons_field *field, ons_bytes *bytes,
                                onnxsize_error *error)
{
    if (!ONS_RESERVE(cursor->heap, *bytes, field->value))
        return ONS_NO_MEMORY(error);
    char *to = bytes->items + bytes->count;
    bytes->count += (size_t)field->value;
    return ons_cursor_read(cursor, field->offset, to, (size_t)field->value, error);
}

size_t ons_varint_decode(ons_view view, uint64_t *value)
{
    uint64_t result = 0;
    for (size_t i = 0; i < view.size && i < ONS_LONGEST_VARINT; i++) {
        result |= (uint64_t)(view.data[i] & 0x7f) << (7 * i);
        if (view.data[i] < 0x80) {
            *value = result;
            return i + 1;
        }
    }
    return 0;
}

onnxsize_status ons_malformed(uint64_t offset, const char *why, onnxsize_error *error)
{
    return ONS_FAIL(error, ONNXSIZE_ERROR_FORMAT, "not valid protobuf at offset %s: %s",
                    ONS_COUNT(offset), why);
}

/* The field at `at` would reach `needed`, past the `end` of its message. */
static onnxsize_status overrun(const ons_cursor *cursor, uint64_t at, uint64_t end, uint64_t needed,
                               onnxsize_error *error)
{
    if (end < cursor->source.size || needed > ONS_MAX_BYTES)
        return ons_malformed(at, "a field is longer than the message that holds it", error);
    return ONS_FAIL(error, ONNXSIZE_ERROR_TRUNCATED,
                    "it ends at %s bytes but the field at offset %s needs %s; was the download or "
                    "the export cut short?",
                    ONS_COUNT(end), ONS_COUNT(at), ONS_COUNT(needed));
}

onnxsize_status ons_cursor_parse_flat(ons_cursor *cursor, uint64_t at, uint64_t end,
                                      ons_field *field, onnxsize_error *error)
{
    ons_view view;
    ONS_TRY(ons_cursor_view(cursor, at, (size_t)2 * ONS_LONGEST_VARINT, 0, &view, error));
    view.size = ons_clamp(end - at, view.size);

    uint64_t tag = 0;
    uint64_t value = 0;
    const size_t tag_size = ons_varint_decode(view, &tag);
    const uint8_t wire = tag & 7;
    if (tag_size && !ons_tag_is_valid(tag))
        return ons_malformed(at, "there is no such tag", error);
    const bool has_varint = wire == ONS_VARINT || wire == ONS_DELIMITED;
    const ons_view rest = {view.data + tag_size, view.size - tag_size};
    const size_t varint = tag_size && has_varint ? ons_varint_decode(rest, &value) : 0;
    const bool cut_off = has_varint && !varint;
    if (cut_off && rest.size >= ONS_LONGEST_VARINT)
        return ons_malformed(at, "a varint is too long", error);

    const uint8_t prefix = wire == ONS_DELIMITED ? (uint8_t)varint : 0;
    if (!has_varint)
        value = wire == ONS_FIXED64 ? 8 : wire == ONS_FIXED32 ? 4 : 0;
    const uint64_t offset = at + tag_size + prefix;
    const uint64_t size = wire == ONS_VARINT ? varint : ons_min(value, ONS_MAX_BYTES);
    if (cut_off || size > end - offset)
        return overrun(cursor, at, end, cut_off ? end + 1 : offset + size, error);
    *field = (ons_field){at, offset, offset + size, value, (uint32_t)(tag >> 3), wire, prefix};
    return ONNXSIZE_OK;
}

onnxsize_status ons_cursor_parse(ons_cursor *cursor, uint64_t at, uint64_t end, ons_field *field,
                                 onnxsize_error *error)
{
    /* ONNX has no groups, but unknown fields may be such. */
    uint32_t open[ONS_PROTOBUF_DEPTH];
    size_t depth = 0;
    ons_field inner;
    for (ons_field *next = field;; next = &inner) {
        /* If a group never ends, this fails when it runs out of bytes. */
        ONS_TRY(ons_cursor_parse_flat(cursor, at, end, next, error));
        if (next->wire == ONS_GROUP) {
            if (depth == ONS_LENGTH(open))
                return ons_malformed(at, "groups nest too deeply", error);
            open[depth++] = next->number;
        } else if (next->wire == ONS_GROUP_END && (!depth || open[--depth] != next->number)) {
            return ons_malformed(at, "a group ends that did not begin", error);
        }
        at = field->end = next->end;
        if (!depth)
            return ONNXSIZE_OK;
    }
}
