/* Elements that are not stored as raw bytes are converted a block at a time: they are fetched, put
 * in little-endian order, and then packed or cast. */
#include "data/payload_reader.h"

#include "data/convert.h"

/* A transposed view uses whole cache lines only when a block spans many of its rows. A view of a
 * source needs less, since source_gather.c holds many rows itself. Other blocks stay in the
 * processor's cache. */
#define STRIDED_BLOCK (4 * ONS_MIB)
#define STRIDED_SOURCE_BLOCK ONS_MIB
#define PLAIN_BLOCK (256 * ONS_KIB)

/* From this size on, a block is read straight from its source and not through the cursor. */
#define LONG_READ (64 * ONS_KIB)

/* What only a caller's payload needs. It is reached through pointers for the sake of the size
 * budgets: see ons_payload_reader_start_stored. */
struct ons_bound_steps {
    onnxsize_status (*gather)(ons_payload_reader *reader, uint64_t offset, size_t size,
                              uint64_t soon, uint8_t *out, onnxsize_error *error);
    onnxsize_status (*cast)(ons_payload_reader *reader, const uint8_t *held, uint64_t first,
                            size_t *count, onnxsize_error *error);
    void (*free_gather)(ons_source_gather *gather);
};

void ons_payload_reader_stop(ons_payload_reader *reader)
{
    if (!reader->acquired)
        return;
    reader->acquired = false;
    ons_cursor_attach(&reader->cursor, NULL);
    if (reader->release)
        reader->release(reader->user);
}

void ons_payload_reader_free(ons_payload_reader *reader)
{
    ons_payload_reader_stop(reader);
    if (reader->from_source)
        reader->steps->free_gather(reader->from_source);
    ons_free(reader->cursor.heap, reader->uncast.items);
    ons_free(reader->cursor.heap, reader->block.items);
    ons_cursor_free(&reader->cursor);
}

/* The callback gets the payload with the type and size that its caller stated. */
static onnxsize_status acquire(ons_payload_reader *reader, const ons_payload *settled,
                               onnxsize_error *error)
{
    const onnxsize_payload *payload = &settled->payload;
    const int32_t type = ons_payload_held_type(settled);
    const uint64_t size = ons_payload_held_size(settled);
    onnxsize_payload given = *payload;
    given.type = type;
    given.size = size;
    ONS_TRY(ons_callback(payload->acquire(payload->user, &given), "acquire", error));
    reader->acquired = true;
    reader->release = payload->release;
    reader->user = payload->user;
    given.struct_size = sizeof given;
    given.acquire = NULL;
    if (ons_can_cast(given.type, type) && given.size == size &&
        !(given.flags & ONNXSIZE_PAYLOAD_FLAT))
        given.size = 0; /* it has changed the type and left the old type's size */
    const ons_caller caller = {"the acquire callback", settled->spellings, ONS_CAST_TERM};
    return ons_payload_settle(&reader->in, &given, payload, &caller, error);
}

static onnxsize_status start_view(ons_payload_reader *reader, onnxsize_error *error)
{
    const onnxsize_payload *in = &reader->in.payload;
    const size_t element = (ons_type_of(ons_payload_held_type(&reader->in))->bits + 7U) / 8;
    reader->strided = in->strides && in->size && ons_strided_init(&reader->view, in, element);
    if (!reader->strided || !in->source)
        return ONNXSIZE_OK;
    if (!in->source->data)
        return ons_source_gather_start(&reader->from_source, &reader->cursor, in->offset,
                                       &reader->view, error);
    reader->view.data = (const uint8_t *)in->source->data + in->offset;
    return ONNXSIZE_OK;
}

/* As fetch, for a view. */
static onnxsize_status gather_view(ons_payload_reader *reader, uint64_t offset, size_t size,
                                   uint64_t soon, uint8_t *out, onnxsize_error *error)
{
    const size_t element = reader->view.element;
    if (!reader->view.data)
        return ons_source_gather_read(reader->from_source, offset / element, size / element,
                                      soon / element, out, error);
    ons_gather(&reader->view, offset / element, size / element, out);
    return ONNXSIZE_OK;
}

/* Casts `*count` elements, from number `first`, into the block. At a value that is too large it
 * stops and lowers `*count`. So the error comes only when that value itself is asked for. */
static onnxsize_status cast_block(ons_payload_reader *reader, const uint8_t *held, uint64_t first,
                                  size_t *count, onnxsize_error *error)
{
    const onnxsize_payload *in = &reader->in.payload;
    const ons_cast cast = {reader->in.encoding.cast_from, in->type,
                           (in->flags & ONNXSIZE_PAYLOAD_SATURATE) != 0};
    *count =
        ons_cast_elements(cast, &reader->processor, (uint8_t *)reader->block.items, held, *count);
    if (*count)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                    "element %s is too large for %s, and would become infinite; keep the tensor as "
                    "%s, or clamp such values with %s",
                    ONS_COUNT(first), ons_type_name(cast.to), ons_type_name(cast.from),
                    ons_spell(reader->in.spellings, "ONNXSIZE_PAYLOAD_SATURATE"));
}

onnxsize_status ons_payload_reader_start_stored(ons_payload_reader *reader,
                                                const ons_payload *settled, onnxsize_error *error)
{
    if (settled != &reader->in)
        reader->in = *settled;
    onnxsize_payload *in = &reader->in.payload;
    if (in->size && !ons_payload_has_bytes(in))
        return ONS_FAIL(error, ONNXSIZE_ERROR_NO_DATA, "the payload has no bytes");

    const int32_t held_type = ons_payload_held_type(&reader->in);
    const ons_type type = *ons_type_of(held_type);
    if (in->source) {
        ons_cursor_attach(&reader->cursor, in->source);
        in->source = &reader->cursor.source;
        if (reader->in.encoding.typed)
            ons_typed_init(&reader->typed, held_type, in->offset, in->source->size);
    }
    reader->block.count = 0;
    reader->held_size = ons_payload_held_size(&reader->in);
    reader->pack_bits = in->flags & ONNXSIZE_PAYLOAD_UNPACKED ? type.bits : 0;
    reader->swap = in->flags & ONNXSIZE_PAYLOAD_BIG_ENDIAN && type.unit > 1 ? type.unit : 0;
    reader->strided = false;
    return ONNXSIZE_OK;
}

onnxsize_status ons_payload_reader_start(ons_payload_reader *reader, const ons_payload *settled,
                                         onnxsize_error *error)
{
    static const struct ons_bound_steps steps = {gather_view, cast_block, ons_source_gather_free};
    reader->steps = &steps;
    if (settled->payload.acquire) {
        ONS_TRY(acquire(reader, settled, error));
        settled = &reader->in;
    }
    ONS_TRY(ons_payload_reader_start_stored(reader, settled, error));
    return start_view(reader, error);
}

/* Whether the elements lie in order, little-endian, in `data` or `source`. */
static bool lies_in_order(const ons_payload_reader *reader)
{
    return !reader->strided && !reader->swap && !reader->in.payload.read &&
           !reader->in.encoding.typed;
}

bool ons_payload_reader_is_verbatim(const ons_payload_reader *reader)
{
    return lies_in_order(reader) && !reader->pack_bits && !reader->in.encoding.cast_from;
}

/* Copies a range of the elements as they lie. `soon` bytes from `offset` are going to be read. */
static onnxsize_status fetch(ons_payload_reader *reader, uint64_t offset, size_t size,
                             uint64_t soon, uint8_t *out, onnxsize_error *error)
{
    const onnxsize_payload *in = &reader->in.payload;
    if (reader->strided)
        return reader->steps->gather(reader, offset, size, soon, out, error);
    if (reader->in.encoding.typed) {
        const size_t unit = reader->typed.type.unit;
        return ons_typed_read(&reader->typed, &reader->cursor, offset / unit, size / unit, out,
                              error);
    }
    if (in->source && in->source->flags & ONNXSIZE_SOURCE_CHEAP && size >= LONG_READ)
        return ons_source_read(in->source, in->offset + offset, out, size, error);
    if (in->source)
        return ons_cursor_read(&reader->cursor, in->offset + offset, out, size, error);
    const onnxsize_source direct = {.size = reader->held_size,
                                    .name = "the payload",
                                    .data = in->data,
                                    .read = in->read,
                                    .user = in->user};
    return ons_source_read(&direct, offset, out, size, error);
}

/* Points `*held` to a range of the elements, in order and little-endian: where they lie in memory,
 * or else in `room`. */
static onnxsize_status view_held(ons_payload_reader *reader, uint64_t offset, size_t size,
                                 uint64_t soon, ons_bytes *room, const uint8_t **held,
                                 onnxsize_error *error)
{
    const onnxsize_payload *in = &reader->in.payload;
    const uint8_t *memory = in->source ? in->source->data : in->data;
    if (memory && lies_in_order(reader)) {
        *held = memory + in->offset + offset;
        return ONNXSIZE_OK;
    }
    if (!ONS_RESERVE(reader->cursor.heap, *room, size))
        return ONS_NO_MEMORY(error);
    uint8_t *copy = (uint8_t *)room->items;
    ONS_TRY(fetch(reader, offset, size, soon, copy, error));
    if (reader->swap)
        ons_swap(copy, size, reader->swap);
    *held = copy;
    return ONNXSIZE_OK;
}

/* The fewest whole elements that also make whole raw bytes. A block holds whole groups. */
typedef struct element_group {
    size_t held; /* bytes as they lie */
    size_t raw;
} element_group;

static element_group group_of_payload(const ons_payload_reader *reader)
{
    const unsigned bits = ons_type_of(reader->in.payload.type)->bits;
    if (!bits)
        return (element_group){1, 1};
    if (bits < 8) /* four elements of 2, 4 or 6 bits end on a byte */
        return (element_group){reader->pack_bits ? 4 : bits / 2, bits / 2};
    return (element_group){ons_type_of(ons_payload_held_type(&reader->in))->bits / 8U, bits / 8};
}

static uint64_t groups_in_block(const ons_payload_reader *reader, element_group group,
                                uint64_t wanted)
{
    const size_t plain = PLAIN_BLOCK / group.raw;
    const size_t each = group.held + (reader->in.encoding.cast_from ? group.raw : 0);
    if (!reader->strided)
        return ons_min(wanted, plain);
    if (!reader->view.data)
        return ons_min(wanted, STRIDED_SOURCE_BLOCK / each);
    return ons_min(ons_max(wanted, plain), STRIDED_BLOCK / each);
}

static onnxsize_status fill_block(ons_payload_reader *reader, uint64_t offset, uint64_t size,
                                  onnxsize_error *error)
{
    const element_group group = group_of_payload(reader);
    const bool casts = reader->in.encoding.cast_from;
    const uint64_t first = offset / group.raw;
    const uint64_t wanted = (offset + size + group.raw - 1) / group.raw - first;
    const uint64_t groups = groups_in_block(reader, group, wanted);
    const uint64_t start = first * group.held;
    size_t made = (size_t)ons_min(groups * group.held, reader->held_size - start);

    const uint8_t *held = NULL;
    reader->block.count = 0;
    if (!ONS_RESERVE(reader->cursor.heap, reader->block,
                     casts ? made / group.held * group.raw : made))
        return ONS_NO_MEMORY(error);
    ONS_TRY(view_held(reader, start, made, wanted * group.held,
                      casts ? &reader->uncast : &reader->block, &held, error));
    if (casts) {
        made /= group.held;
        ONS_TRY(reader->steps->cast(reader, held, first, &made, error));
        made *= group.raw;
    } else if (reader->pack_bits) {
        made = ons_pack((uint8_t *)reader->block.items, held, made, reader->pack_bits);
    }
    reader->block.count = made;
    reader->block_start = first * group.raw;
    return ONNXSIZE_OK;
}

onnxsize_status ons_payload_reader_view(ons_payload_reader *reader, uint64_t offset, uint64_t size,
                                        ons_view *view, onnxsize_error *error)
{
    const onnxsize_payload *in = &reader->in.payload;
    if (!ons_payload_reader_is_verbatim(reader)) {
        if (offset < reader->block_start || offset - reader->block_start >= reader->block.count)
            ONS_TRY(fill_block(reader, offset, size, error));
        const size_t skip = (size_t)(offset - reader->block_start);
        *view = (ons_view){(const uint8_t *)reader->block.items + skip, reader->block.count - skip};
    } else if (in->source) {
        ONS_TRY(ons_cursor_view(&reader->cursor, in->offset + offset, 1, size, view, error));
    } else {
        *view = (ons_view){(const uint8_t *)in->data + offset, SIZE_MAX};
    }
    view->size = ons_clamp(size, view->size);
    return ONNXSIZE_OK;
}

onnxsize_status ons_payload_copy(const onnxsize_allocator *heap, const ons_payload *settled,
                                 char *out, onnxsize_error *error)
{
    const uint64_t size = settled->payload.size;
    if (ons_payload_is_in_memory(settled)) {
        if (size)
            memcpy(out, settled->payload.data, (size_t)size);
        return ONNXSIZE_OK;
    }
    ons_payload_reader reader;
    ons_payload_reader_init(&reader, heap, ONS_DEFAULT_READ_SIZE);
    onnxsize_status status = ons_payload_reader_start(&reader, settled, error);
    ons_view view = {0};
    for (uint64_t done = 0; status == ONNXSIZE_OK && done < size; done += view.size) {
        status = ons_payload_reader_view(&reader, done, size - done, &view, error);
        if (status == ONNXSIZE_OK)
            memcpy(out + done, view.data, view.size);
    }
    ons_payload_reader_free(&reader);
    return status;
}
