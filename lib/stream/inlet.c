/* Partial reads, short streams and progress. */
#include "stream/inlet.h"

#include "base/abi.h"

onnxsize_status ons_inlet_init(ons_inlet *inlet, uint64_t total, onnxsize_read_fn read, void *user,
                               const onnxsize_write_options *options, onnxsize_error *error)
{
    *inlet = (ons_inlet){.read = read, .user = user, .total = total};
    return ons_write_options_in(&inlet->options, options, error);
}

static onnxsize_status too_short(uint64_t had, uint64_t needed, onnxsize_error *error)
{
    return ONS_FAIL(error, ONNXSIZE_ERROR_TRUNCATED,
                    "the stream ends at %s bytes but %s are needed; was it cut short?",
                    ONS_COUNT(had), ONS_COUNT(needed));
}

/* One call of `read`, which lowers `*size` to what it gave. */
static onnxsize_status draw(ons_inlet *inlet, uint8_t *out, size_t *size, onnxsize_error *error)
{
    const size_t asked = ons_clamp(inlet->options.chunk_size, *size);
    *size = asked;
    const int32_t code = inlet->read(inlet->user, inlet->done, out, size);
    if (code)
        return ons_callback(code, "read", error);
    if (*size > asked)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "the read callback gave more bytes than it was asked for");
    if (!*size && inlet->total != ONNXSIZE_NONE)
        return too_short(inlet->done, inlet->total, error);
    inlet->done += *size;
    if (*size && inlet->done - inlet->reported < ONS_MIB && inlet->done != inlet->total)
        return ONNXSIZE_OK;
    inlet->reported = inlet->done;
    return ons_progress(inlet->options.progress, inlet->options.user, inlet->done, inlet->total,
                        error);
}

onnxsize_status ons_inlet_expect(const ons_inlet *inlet, uint64_t size, onnxsize_error *error)
{
    const uint64_t end = ons_inlet_offset(inlet) + size;
    return end <= inlet->total ? ONNXSIZE_OK : too_short(inlet->total, end, error);
}

onnxsize_status ons_inlet_peek(ons_inlet *inlet, onnxsize_error *error)
{
    if (inlet->ahead.size || inlet->done == inlet->total)
        return ONNXSIZE_OK;
    inlet->ahead =
        (ons_view){inlet->buffer, ons_clamp(inlet->total - inlet->done, sizeof inlet->buffer)};
    return draw(inlet, inlet->buffer, &inlet->ahead.size, error);
}

onnxsize_status ons_inlet_take(ons_inlet *inlet, uint8_t *out, uint64_t size, onnxsize_error *error)
{
    const uint64_t end = ons_inlet_offset(inlet) + size;
    ONS_TRY(ons_inlet_expect(inlet, size, error));
    while (size) {
        size_t got = ons_clamp(size, SIZE_MAX);
        if (out && !inlet->ahead.size && (size >= sizeof inlet->buffer || end == inlet->total)) {
            ONS_TRY(draw(inlet, out, &got, error));
        } else {
            ONS_TRY(ons_inlet_peek(inlet, error));
            got = ons_clamp(size, inlet->ahead.size);
            if (out)
                memcpy(out, inlet->ahead.data, got);
            inlet->ahead = (ons_view){inlet->ahead.data + got, inlet->ahead.size - got};
        }
        if (!got)
            return too_short(inlet->done, end, error);
        size -= got;
        if (out)
            out += got;
    }
    return ONNXSIZE_OK;
}
