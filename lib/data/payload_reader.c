/* Bytes that are not raw as they lie pass through one block: fetched, then swapped or packed. */
#include "data/payload_reader.h"

#include "data/convert.h"

/* A transposed view uses whole cache lines only when a block spans many of its rows. Other blocks
 * stay in the processor's cache. */
#define STRIDED_BLOCK (4 * ONS_MIB)
#define PLAIN_BLOCK (256 * ONS_KIB)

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
    ons_free(reader->cursor.heap, reader->block.items);
    ons_cursor_free(&reader->cursor);
}

/* The payload's bytes before packing. */
static uint64_t unpacked_size(const onnxsize_payload *payload)
{
    uint64_t elements = payload->size;
    uint64_t bytes = 0;
    if (payload->flags & ONNXSIZE_PAYLOAD_UNPACKED)
        ons_type_size(payload->type, payload->dims, payload->rank, &elements, &bytes);
    return elements;
}

static onnxsize_status acquire(ons_payload_reader *reader, const onnxsize_payload *payload,
                               onnxsize_error *error)
{
    onnxsize_payload given = *payload;
    given.size = unpacked_size(payload);
    ONS_TRY(ons_callback(payload->acquire(payload->user, &given), "acquire", error));
    reader->acquired = true;
    reader->release = payload->release;
    reader->user = payload->user;
    given.struct_size = sizeof given;
    given.acquire = NULL;
    return ons_payload_in(&reader->in, &given, payload, error);
}

onnxsize_status ons_payload_reader_start_plain(ons_payload_reader *reader,
                                               const onnxsize_payload *payload,
                                               onnxsize_error *error)
{
    reader->in.payload = *payload;
    const onnxsize_payload *in = &reader->in.payload;
    if (in->size && !ons_payload_has_bytes(in))
        return ONS_FAIL(error, ONNXSIZE_ERROR_NO_DATA, "the payload has no bytes");

    const ons_type type = *ons_type_of(in->type);
    if (in->source) {
        ons_cursor_attach(&reader->cursor, in->source);
        reader->in.payload.source = &reader->cursor.source;
        if (in->flags & ONS_PAYLOAD_TYPED)
            ons_typed_init(&reader->typed, in->type, in->offset, in->source->size);
    }
    reader->block.count = 0;
    reader->in_size = unpacked_size(in);
    reader->pack_bits = in->flags & ONNXSIZE_PAYLOAD_UNPACKED ? type.bits : 0;
    reader->swap = in->flags & ONNXSIZE_PAYLOAD_BIG_ENDIAN && type.unit > 1 ? type.unit : 0;
    reader->gather = NULL;
    return ONNXSIZE_OK;
}

onnxsize_status ons_payload_reader_start(ons_payload_reader *reader,
                                         const onnxsize_payload *payload, onnxsize_error *error)
{
    const onnxsize_payload *in = &reader->in.payload;
    if (payload->acquire)
        ONS_TRY(acquire(reader, payload, error));
    ONS_TRY(ons_payload_reader_start_plain(reader, payload->acquire ? in : payload, error));
    if (in->strides && in->size &&
        ons_strided_init(&reader->view, in, (ons_type_of(in->type)->bits + 7U) / 8))
        reader->gather = ons_gather;
    return ONNXSIZE_OK;
}

bool ons_payload_reader_is_verbatim(const ons_payload_reader *reader)
{
    const onnxsize_payload *in = &reader->in.payload;
    return !reader->gather && !reader->swap && !reader->pack_bits && !in->read &&
           !(in->flags & ONS_PAYLOAD_TYPED);
}

/* Fills the block with the payload's bytes as they lie, before any swapping or packing. */
static onnxsize_status fetch(ons_payload_reader *reader, uint64_t offset, size_t size,
                             onnxsize_error *error)
{
    const onnxsize_payload *in = &reader->in.payload;
    uint8_t *out = (uint8_t *)reader->block.items;
    if (reader->gather) {
        reader->gather(&reader->view, offset / reader->view.element, size / reader->view.element,
                       out);
        return ONNXSIZE_OK;
    }
    if (in->flags & ONS_PAYLOAD_TYPED) {
        const size_t unit = reader->typed.type.unit;
        return ons_typed_read(&reader->typed, &reader->cursor, offset / unit, size / unit, out,
                              error);
    }
    if (in->source)
        return ons_cursor_read(&reader->cursor, in->offset + offset, out, size, error);
    const onnxsize_source direct = {.size = reader->in_size,
                                    .name = "the payload",
                                    .data = in->data,
                                    .read = in->read,
                                    .user = in->user};
    return ons_source_read(&direct, offset, out, size, error);
}

static onnxsize_status fill_block(ons_payload_reader *reader, uint64_t offset, uint64_t size,
                                  onnxsize_error *error)
{
    /* A block holds whole groups: one element, or four small ones, which end on a byte. */
    const unsigned bits = ons_type_of(reader->in.payload.type)->bits;
    const size_t in_group = reader->pack_bits ? 4 : bits < 8 ? 1 : bits / 8;
    const size_t out_group = reader->pack_bits ? in_group * bits / 8 : in_group;
    size = reader->gather
               ? ons_min(ons_max(size, PLAIN_BLOCK), STRIDED_BLOCK / in_group * out_group)
               : ons_min(size, PLAIN_BLOCK);
    const uint64_t first = offset / out_group;
    const uint64_t end = (offset + size + out_group - 1) / out_group;
    size_t made = (size_t)(ons_min(end * in_group, reader->in_size) - first * in_group);

    reader->block.count = 0;
    if (!ONS_RESERVE(reader->cursor.heap, reader->block, made))
        return ONS_NO_MEMORY(error);
    ONS_TRY(fetch(reader, first * in_group, made, error));
    uint8_t *block = (uint8_t *)reader->block.items;
    if (reader->swap)
        ons_swap(block, made, reader->swap);
    if (reader->pack_bits)
        made = ons_pack(block, block, made, reader->pack_bits);
    reader->block.count = made;
    reader->block_start = first * out_group;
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

onnxsize_status ons_payload_reader_copy(const onnxsize_allocator *heap,
                                        const onnxsize_payload *payload, char *out,
                                        onnxsize_error *error)
{
    if (ons_payload_is_pointer(payload)) {
        if (payload->size)
            memcpy(out, payload->data, (size_t)payload->size);
        return ONNXSIZE_OK;
    }
    ons_payload_reader reader;
    ons_payload_reader_init(&reader, heap, ONS_DEFAULT_READ_SIZE);
    onnxsize_status status = ons_payload_reader_start(&reader, payload, error);
    ons_view view = {0};
    for (uint64_t done = 0; status == ONNXSIZE_OK && done < payload->size; done += view.size) {
        status = ons_payload_reader_view(&reader, done, payload->size - done, &view, error);
        if (status == ONNXSIZE_OK)
            memcpy(out + done, view.data, view.size);
    }
    ons_payload_reader_free(&reader);
    return status;
}
