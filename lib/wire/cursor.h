/* Reads a source at 64-bit offsets through a window, and protobuf fields from that. A field that
 * the cursor returns lies wholly inside its message.
 *
 * The window adapts: after a jump over a payload it reads little, and while reads follow one
 * another it grows. So weights are skipped, and many small fields cost few calls. */
#ifndef ONS_WIRE_CURSOR_H
#define ONS_WIRE_CURSOR_H

#include "base/arith.h"
#include "base/error.h"
#include "base/memory.h"
#include "wire/source.h"

enum {
    ONS_VARINT = 0,
    ONS_FIXED64 = 1,
    ONS_DELIMITED = 2,
    ONS_GROUP = 3,
    ONS_GROUP_END = 4,
    ONS_FIXED32 = 5
};
enum { ONS_LONGEST_VARINT = 10, ONS_DEFAULT_READ_SIZE = 512 };

/* Protobuf's parsers stop at this many levels of messages below the root. */
enum { ONS_PROTOBUF_DEPTH = 100 };

typedef struct ons_cursor {
    const onnxsize_allocator *heap;
    size_t least;  /* bytes to read after a jump */
    size_t step;   /* bytes to read ahead now */
    uint64_t last; /* the offset last asked for */
    const uint8_t *window;
    uint64_t start;
    size_t size;
    ons_bytes buffer;
    onnxsize_source source;
} ons_cursor;

/* Bytes that stay valid until the next call on whatever gave them. */
typedef struct ons_view {
    const uint8_t *data;
    size_t size;
} ons_view;

typedef struct ons_field {
    uint64_t start;  /* of the tag */
    uint64_t offset; /* of the value, after any length */
    uint64_t end;
    uint64_t value; /* a varint's value; for any other field except a group, `end - offset` */
    uint32_t number;
    uint8_t wire;
    uint8_t prefix; /* bytes in the length */
} ons_field;

/* A cursor begins as `{.heap = heap, .least = n}`, and can turn to another source at any time. It
 * keeps its window if the source is the same, so attach NULL before closing one. */
void ons_cursor_attach(ons_cursor *cursor, const onnxsize_source *source);
void ons_cursor_free(ons_cursor *cursor);

/* A view of at least `need` bytes at `offset`, or of fewer if the source ends first. It may be
 * longer. `soon` is how many bytes the caller expects to read from there, as a hint to read ahead.
 */
onnxsize_status ons_cursor_view(ons_cursor *cursor, uint64_t offset, size_t need, uint64_t soon,
                                ons_view *view, onnxsize_error *error);

/* As many of the bytes from `begin` to `end` as the window holds now, which may be none. */
static inline ons_view ons_cursor_held(const ons_cursor *cursor, uint64_t begin, uint64_t end)
{
    const uint64_t skip = begin - cursor->start;
    if (skip >= cursor->size)
        return (ons_view){NULL, 0};
    return (ons_view){cursor->window + skip, ons_clamp(end - begin, cursor->size - (size_t)skip)};
}

/* Copies `size` bytes that lie inside the source. */
onnxsize_status ons_cursor_read(ons_cursor *cursor, uint64_t offset, void *buffer, size_t size,
                                onnxsize_error *error);

/* Appends a delimited field's content to `bytes`. */
onnxsize_status ons_cursor_copy(ons_cursor *cursor, const ons_field *field, ons_bytes *bytes,
                                onnxsize_error *error);

/* Decodes one varint. Returns its length, or 0 if it is too long or runs past the view. */
size_t ons_varint_decode(ons_view view, uint64_t *value);

/* Whether a tag has a field number and a wire type that exist. */
static inline bool ons_tag_is_valid(uint64_t tag)
{
    return tag >= 8 && tag <= UINT32_MAX && (tag & 7) <= ONS_FIXED32;
}

/* Whether a packed run of `size` bytes ends inside a number of fixed width. */
static inline bool ons_splits_a_value(uint8_t wire, uint64_t size)
{
    return size & (wire == ONS_FIXED32 ? 3 : wire == ONS_FIXED64 ? 7 : 0);
}

/* Two reasons that several readers of packed fields give to ons_malformed. */
#define ONS_SPLIT_VALUE "a packed field ends inside a value"
#define ONS_BROKEN_VARINT "a value is cut off or too long"

/* Fails, saying that the bytes at `offset` are not protobuf, and `why`. */
onnxsize_status ons_malformed(uint64_t offset, const char *why, onnxsize_error *error);

/* One tag and its value. A group's start and its end each come as a field with no value. */
onnxsize_status ons_cursor_parse_flat(ons_cursor *cursor, uint64_t at, uint64_t end,
                                      ons_field *field, onnxsize_error *error);

/* The same, except that a whole group comes as one field. */
onnxsize_status ons_cursor_parse(ons_cursor *cursor, uint64_t at, uint64_t end, ons_field *field,
                                 onnxsize_error *error);

static inline bool ons_field_is_message(const ons_field *field, uint32_t number)
{
    return field->number == number && field->wire == ONS_DELIMITED;
}

#endif
