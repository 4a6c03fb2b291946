/* Partial reads, short streams and progress. */
#include "data/stream_input.h"

#include "base/abi.h"

onnxsize_status ons_stream_input_init(ons_stream_input *input, uint64_t total,
                                      onnxsize_read_fn read, void *user,
                                      const onnxsize_write_options *options, const char *call,
                                      onnxsize_error *error)
{
    *input = (ons_stream_input){.read = read, .user = user, .total = total};
    return ons_write_options_in(&input->options, options, call, error);
}

static onnxsize_status too_short(uint64_t had, uint64_t needed, onnxsize_error *error)
{
    return ONS_FAIL(error, ONNXSIZE_ERROR_TRUNCATED,
                    "the stream ends at %s bytes but %s are needed; was it cut short?",
                    ONS_COUNT(had), ONS_COUNT(needed));
}

/* One call of `read`, which lowers `*size` to what it gave. */
static onnxsize_status draw(ons_stream_input *input, uint8_t *out, size_t *size,
                            onnxsize_error *error)
{
    const size_t asked = ons_clamp(input->options.chunk_size, *size);
    *size = asked;
    const int32_t code = input->read(input->user, input->done, out, size);
    if (code)
        return ons_callback(code, "read", error);
    if (*size > asked)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "the read callback gave more bytes than it was asked for");
    if (!*size && input->total != ONNXSIZE_NONE)
        return too_short(input->done, input->total, error);
    input->done += *size;
    if (*size && input->done - input->reported < ONS_MIB && input->done != input->total)
        return ONNXSIZE_OK;
    input->reported = input->done;
    return ons_progress(input->options.progress, input->options.user, input->done, input->total,
                        error);
}

onnxsize_status ons_stream_input_expect(const ons_stream_input *input, uint64_t size,
                                        onnxsize_error *error)
{
    const uint64_t end = ons_stream_input_offset(input) + size;
    return end <= input->total ? ONNXSIZE_OK : too_short(input->total, end, error);
}

onnxsize_status ons_stream_input_peek(ons_stream_input *input, onnxsize_error *error)
{
    if (input->ahead.size || input->done == input->total)
        return ONNXSIZE_OK;
    input->ahead =
        (ons_view){input->buffer, ons_clamp(input->total - input->done, sizeof input->buffer)};
    return draw(input, input->buffer, &input->ahead.size, error);
}

onnxsize_status ons_stream_input_take(ons_stream_input *input, uint8_t *out, uint64_t size,
                                      onnxsize_error *error)
{
    const uint64_t end = ons_stream_input_offset(input) + size;
    ONS_TRY(ons_stream_input_expect(input, size, error));
    while (size) {
        size_t got = ons_clamp(size, SIZE_MAX);
        if (out && !input->ahead.size && (size >= sizeof input->buffer || end == input->total)) {
            ONS_TRY(draw(input, out, &got, error));
        } else {
            ONS_TRY(ons_stream_input_peek(input, error));
            got = ons_clamp(size, input->ahead.size);
            if (out)
                memcpy(out, input->ahead.data, got);
            input->ahead = (ons_view){input->ahead.data + got, input->ahead.size - got};
        }
        if (!got)
            return too_short(input->done, end, error);
        size -= got;
        if (out)
            out += got;
    }
    return ONNXSIZE_OK;
}
