/* Bytes that are not raw as they lie pass through one block: fetched, then swapped or packed. */
#include "tensor/tap.h"

#include "tensor/convert.h"

/* A transposed view uses whole cache lines only when a block spans many of its rows. Other blocks
 * stay in the processor's cache. */
#define STRIDED_BLOCK (4 * ONS_MIB)
#define PLAIN_BLOCK (256 * ONS_KIB)

void ons_tap_init(ons_tap *tap, const onnxsize_allocator *heap, size_t read_size)
{
    *tap = (ons_tap){.cursor = {.heap = heap, .least = read_size}};
}

void ons_tap_stop(ons_tap *tap)
{
    if (!tap->acquired)
        return;
    tap->acquired = false;
    ons_cursor_attach(&tap->cursor, NULL);
    if (tap->release)
        tap->release(tap->user);
}

void ons_tap_free(ons_tap *tap)
{
    ons_tap_stop(tap);
    ons_free(tap->cursor.heap, tap->block.items);
    ons_cursor_free(&tap->cursor);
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

static onnxsize_status acquire(ons_tap *tap, const onnxsize_payload *payload, onnxsize_error *error)
{
    onnxsize_payload given = *payload;
    given.size = unpacked_size(payload);
    ONS_TRY(ons_callback(payload->acquire(payload->user, &given), "acquire", error));
    tap->acquired = true;
    tap->release = payload->release;
    tap->user = payload->user;
    given.struct_size = sizeof given;
    given.acquire = NULL;
    return ons_payload_in(&tap->in, &given, payload, error);
}

onnxsize_status ons_tap_start(ons_tap *tap, const onnxsize_payload *payload, onnxsize_error *error)
{
    ons_tap_stop(tap);
    if (payload->acquire)
        ONS_TRY(acquire(tap, payload, error));
    else
        tap->in.payload = *payload;
    const onnxsize_payload *in = &tap->in.payload;
    if (in->size && !ons_payload_has_bytes(in))
        return ONS_FAIL(error, ONNXSIZE_ERROR_NO_DATA, "the payload has no bytes");

    const ons_type type = ons_type_of(in->type);
    if (in->source) {
        ons_cursor_attach(&tap->cursor, in->source);
        tap->in.payload.source = &tap->cursor.source;
        if (in->flags & ONS_PAYLOAD_TYPED)
            ons_typed_init(&tap->typed, in->type, in->offset, in->source->size);
    }
    tap->block.count = 0;
    tap->in_size = unpacked_size(in);
    tap->pack_bits = in->flags & ONNXSIZE_PAYLOAD_UNPACKED ? type.bits : 0;
    tap->swap = in->flags & ONNXSIZE_PAYLOAD_BIG_ENDIAN && type.unit > 1 ? type.unit : 0;
    tap->strided =
        in->strides && in->size && ons_strided_init(&tap->view, in, (type.bits + 7U) / 8);
    return ONNXSIZE_OK;
}

bool ons_tap_is_verbatim(const ons_tap *tap)
{
    const onnxsize_payload *in = &tap->in.payload;
    return !tap->strided && !tap->swap && !tap->pack_bits && !in->read &&
           !(in->flags & ONS_PAYLOAD_TYPED);
}

/* Fills the block with the payload's bytes as they lie, before any swapping or packing. */
static onnxsize_status fetch(ons_tap *tap, uint64_t offset, size_t size, onnxsize_error *error)
{
    const onnxsize_payload *in = &tap->in.payload;
    uint8_t *out = (uint8_t *)tap->block.items;
    if (tap->strided) {
        ons_gather(&tap->view, offset / tap->view.element, size / tap->view.element, out);
        return ONNXSIZE_OK;
    }
    if (in->flags & ONS_PAYLOAD_TYPED) {
        const size_t unit = tap->typed.type.unit;
        return ons_typed_read(&tap->typed, &tap->cursor, offset / unit, size / unit, out, error);
    }
    if (in->source)
        return ons_cursor_read(&tap->cursor, in->offset + offset, out, size, error);
    const onnxsize_source direct = {.size = tap->in_size,
                                    .name = "the payload",
                                    .data = in->data,
                                    .read = in->read,
                                    .user = in->user};
    return ons_source_read(&direct, offset, out, size, error);
}

static onnxsize_status fill_block(ons_tap *tap, uint64_t offset, uint64_t size,
                                  onnxsize_error *error)
{
    /* A block holds whole groups: one element, or four small ones, which end on a byte. */
    const unsigned bits = ons_type_of(tap->in.payload.type).bits;
    const size_t in_group = tap->pack_bits ? 4 : bits < 8 ? 1 : bits / 8;
    const size_t out_group = tap->pack_bits ? in_group * bits / 8 : in_group;
    size = tap->strided ? ons_min(ons_max(size, PLAIN_BLOCK), STRIDED_BLOCK / in_group * out_group)
                        : ons_min(size, PLAIN_BLOCK);
    const uint64_t first = offset / out_group;
    const uint64_t end = (offset + size + out_group - 1) / out_group;
    size_t made = (size_t)(ons_min(end * in_group, tap->in_size) - first * in_group);

    tap->block.count = 0;
    if (!ONS_RESERVE(tap->cursor.heap, tap->block, made))
        return ONS_NO_MEMORY(error);
    ONS_TRY(fetch(tap, first * in_group, made, error));
    uint8_t *block = (uint8_t *)tap->block.items;
    if (tap->swap)
        ons_swap(block, made, tap->swap);
    if (tap->pack_bits)
        made = ons_pack(block, block, made, tap->pack_bits);
    tap->block.count = made;
    tap->block_start = first * out_group;
    return ONNXSIZE_OK;
}

onnxsize_status ons_tap_view(ons_tap *tap, uint64_t offset, uint64_t size, ons_view *view,
                             onnxsize_error *error)
{
    const onnxsize_payload *in = &tap->in.payload;
    if (!ons_tap_is_verbatim(tap)) {
        if (offset < tap->block_start || offset - tap->block_start >= tap->block.count)
            ONS_TRY(fill_block(tap, offset, size, error));
        const size_t skip = (size_t)(offset - tap->block_start);
        *view = (ons_view){(const uint8_t *)tap->block.items + skip, tap->block.count - skip};
    } else if (in->source) {
        ONS_TRY(ons_cursor_view(&tap->cursor, in->offset + offset, 1, size, view, error));
    } else {
        *view = (ons_view){(const uint8_t *)in->data + offset, SIZE_MAX};
    }
    view->size = ons_clamp(size, view->size);
    return ONNXSIZE_OK;
}

onnxsize_status ons_tap_copy(const onnxsize_allocator *heap, const onnxsize_payload *payload,
                             char *out, onnxsize_error *error)
{
    if (ons_payload_is_pointer(payload)) {
        if (payload->size)
            memcpy(out, payload->data, (size_t)payload->size);
        return ONNXSIZE_OK;
    }
    ons_tap tap;
    ons_tap_init(&tap, heap, ONS_DEFAULT_READ_SIZE);
    onnxsize_status status = ons_tap_start(&tap, payload, error);
    ons_view view = {0};
    for (uint64_t done = 0; status == ONNXSIZE_OK && done < payload->size; done += view.size) {
        status = ons_tap_view(&tap, done, payload->size - done, &view, error);
        if (status == ONNXSIZE_OK)
            memcpy(out + done, view.data, view.size);
    }
    ons_tap_free(&tap);
    return status;
}
