/* Reads a generated uint8 tensor from a stream, and writes it to a sink that checks every byte.
 *
 *     stream_round_trip HEAD SIZE CHUNK
 *
 * HEAD is what precedes the data in its TensorProto, in hex; if it is empty the stream is raw. */
#include <onnxsize.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The period is prime, so an offset that wraps at 2 or 4 GiB lands on other bytes. */
enum { PERIOD = 65521, LONGEST_HEAD = 64, HEX = 16, BYTE_BITS = 8 };
enum { TOO_LONG = 1, OUT_OF_ORDER, WRONG_BYTES };

typedef struct stream {
    uint8_t head[LONGEST_HEAD];
    uint8_t pattern[PERIOD];
    size_t head_size;
    uint64_t size;
    uint64_t chunk;
    uint64_t at;
    size_t phase;
    uint8_t *data;
} stream;

/* The stream's next bytes: at most `*size`, which is lowered. */
static const uint8_t *next_run(stream *s, size_t *size)
{
    const int in_head = s->at < s->head_size;
    const uint8_t *run = in_head ? s->head + s->at : s->pattern + s->phase;
    const size_t left = in_head ? s->head_size - (size_t)s->at : PERIOD - s->phase;
    if (*size > left)
        *size = left;
    s->at += *size;
    if (!in_head)
        s->phase = *size == left ? 0 : s->phase + *size;
    return run;
}

static int32_t generate(void *user, uint64_t offset, void *buffer, size_t *size)
{
    stream *s = user;
    if (offset != s->at)
        return OUT_OF_ORDER;
    if (*size > s->chunk || offset + *size > s->head_size + s->size)
        return TOO_LONG;
    const uint8_t *run = next_run(s, size);
    if (*size == 1)
        *(uint8_t *)buffer = *run; /* billions of calls to memcpy would be most of the test */
    else
        memcpy(buffer, run, *size);
    return 0;
}

static int32_t compare(void *user, const void *bytes, size_t size)
{
    stream *s = user;
    if (size > s->chunk)
        return TOO_LONG;
    for (const uint8_t *next = bytes; size;) {
        size_t step = size;
        const uint8_t *run = next_run(s, &step);
        if (step == 1 ? *next != *run : memcmp(next, run, step) != 0)
            return WRONG_BYTES;
        next += step;
        size -= step;
    }
    return 0;
}

static int32_t reserve(void *user, const onnxsize_tensor *tensor, void **data)
{
    const stream *s = user;
    *data = s->data;
    return tensor->bytes == s->size ? 0 : TOO_LONG;
}

static int round_trip(stream *s, onnxsize_error *error)
{
    onnxsize_write_options options;
    onnxsize_write_options_init(&options, sizeof options);
    options.chunk_size = s->chunk;
    const onnxsize_payload payload = {.struct_size = sizeof payload,
                                      .type = ONNXSIZE_TYPE_UINT8,
                                      .rank = 1,
                                      .dims = (const int64_t[]){(int64_t)s->size},
                                      .data = s->data};
    uint64_t total = s->size;
    if (s->head_size
            ? onnxsize_stream_proto_size(NULL, &payload, &total, error) ||
                  onnxsize_stream_read_proto(total, reserve, generate, s, &options, error)
            : onnxsize_stream_read(payload.type, s->data, total, generate, s, &options, error))
        return 1;
    s->at = s->phase = 0;
    if (s->head_size ? onnxsize_stream_write_proto(NULL, &payload, compare, s, &options, error)
                     : onnxsize_stream_write(&payload, compare, s, &options, error))
        return 1;
    return s->at != total || total != s->head_size + s->size;
}

int main(int argc, char **argv)
{
    static stream s;
    if (argc != 4 || strlen(argv[1]) / 2 > LONGEST_HEAD)
        return 2;
    for (const char *hex = argv[1]; hex[0] && hex[1]; hex += 2)
        s.head[s.head_size++] = (uint8_t)strtoul((const char[]){hex[0], hex[1], 0}, NULL, HEX);
    for (size_t i = 0; i < PERIOD; i++)
        s.pattern[i] = (uint8_t)(i + (i >> BYTE_BITS));
    s.size = strtoull(argv[2], NULL, 0);
    s.chunk = strtoull(argv[3], NULL, 0);
    s.data = malloc((size_t)s.size);
    onnxsize_error error = {.message = "no memory, or a wrong count of bytes"};
    const int failed = !s.data || round_trip(&s, &error);
    if (failed)
        (void)fprintf(stderr, "%s\n", error.message);
    free(s.data);
    return failed;
}
