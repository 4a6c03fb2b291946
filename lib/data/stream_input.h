/* The caller's sequential stream: asked in order, in chunks that are never too large, and never
 * past its stated end. Small things are read ahead; large ones go straight to their place. */
#ifndef ONS_DATA_STREAM_INPUT_H
#define ONS_DATA_STREAM_INPUT_H

#include "wire/cursor.h"

/* One call of `read` gives hundreds of varints, and the buffer is still small enough for a stack.
 */
enum { ONS_STREAM_BUFFER = 2048 };

typedef struct ons_stream_input {
    onnxsize_read_fn read;
    void *user;
    onnxsize_write_options options;
    uint64_t total; /* ONNXSIZE_NONE if the stream's end decides */
    uint64_t done;  /* bytes that `read` has given */
    uint64_t reported;
    ons_view ahead; /* the last of those, still to be taken */
    uint8_t buffer[ONS_STREAM_BUFFER];
} ons_stream_input;

onnxsize_status ons_stream_input_init(ons_stream_input *input, uint64_t total,
                                      onnxsize_read_fn read, void *user,
                                      const onnxsize_write_options *options, const char *call,
                                      onnxsize_error *error);

/* How many bytes have been taken. */
static inline uint64_t ons_stream_input_offset(const ons_stream_input *input)
{
    return input->done - input->ahead.size;
}

/* Fails if `size` more bytes would pass the stated end. */
onnxsize_status ons_stream_input_expect(const ons_stream_input *input, uint64_t size,
                                        onnxsize_error *error);

/* Makes sure that `ahead` has a byte, unless the stream has ended where it was meant to. */
onnxsize_status ons_stream_input_peek(ons_stream_input *input, onnxsize_error *error);

/* Takes exactly `size` bytes. With no `out` they are skipped. */
onnxsize_status ons_stream_input_take(ons_stream_input *input, uint8_t *out, uint64_t size,
                                      onnxsize_error *error);

#endif
