/* The tensor stream readers on any bytes. The result must not depend on how the stream is cut up,
 * must agree with opening the same bytes as a model, and must survive being written and read again.
 * The steps are settings. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

enum { CHUNK, PARTIAL, SIZED, SHORTER, LONGER, RAW_TYPE, SETTINGS };

const char *const fuzz_words[SETTINGS] = {"chunk",   "partial", "sized",
                                          "shorter", "longer",  "raw_type"};
const size_t fuzz_word_count = SETTINGS;

enum { MOST_DIMS = 64, FIXED_MEMORY = 8 << 20, MEMORY_PER_BYTE = 32 };

/* One reading of a stream. */
typedef struct reading {
    feed feed;
    size_t chunk;
    int32_t type;
    uint64_t rank;
    int64_t dims[MOST_DIMS];
    message bytes;
} reading;

static int32_t read_in_order(void *user, uint64_t offset, void *buffer, size_t *size)
{
    reading *it = user;
    REQUIRE(offset == it->feed.furthest && *size && *size <= it->chunk);
    return feed_read(&it->feed, offset, buffer, size);
}

/* The room is exact, and dirty in a way that differs from one reading to the next. */
static void *make_room(reading *it, size_t size)
{
    REQUIRE(!it->bytes.data);
    it->bytes.data = malloc(size ? size : 1);
    REQUIRE(it->bytes.data);
    it->bytes.size = size;
    return memset(it->bytes.data, (int)(it->chunk & 0xff), size);
}

static int32_t reserve(void *user, const onnxsize_tensor *tensor, void **data)
{
    reading *it = user;
    REQUIRE(!tensor->name[tensor->name_size]);
    if (tensor->bytes > MOST_BYTES || tensor->rank > MOST_DIMS)
        return FAULT_CODE;
    it->type = tensor->type;
    it->rank = tensor->rank;
    for (size_t i = 0; i < tensor->rank; i++)
        it->dims[i] = tensor->dims[i];
    *data = make_room(it, (size_t)tensor->bytes);
    return 0;
}

/* Reads a TensorProto, or raw bytes if there is a `raw_type`. */
static onnxsize_status read_stream(reading *it, uint64_t size, int32_t raw_type)
{
    heap counts = {0};
    const onnxsize_allocator allocator = heap_allocator(&counts);
    onnxsize_write_options options;
    onnxsize_write_options_init(&options, sizeof options);
    options.chunk_size = it->chunk = it->chunk ? it->chunk : (size_t)options.chunk_size;
    options.allocator = &allocator;
    onnxsize_error error;
    const onnxsize_status status =
        raw_type ? onnxsize_stream_read(raw_type, make_room(it, (size_t)size), size, read_in_order,
                                        it, &options, &error)
                 : onnxsize_stream_read_proto(size, reserve, read_in_order, it, &options, &error);
    REQUIRE(!counts.blocks && counts.peak <= FIXED_MEMORY + MEMORY_PER_BYTE * it->feed.bytes->size);
    REQUIRE(it->feed.furthest <= size);
    if (!explained(status, &error))
        REQUIRE(it->bytes.data &&
                it->feed.furthest == (size == ONNXSIZE_NONE ? it->feed.bytes->size : size));
    return status;
}

static onnxsize_payload payload_of(const reading *it)
{
    return (onnxsize_payload){.struct_size = sizeof(onnxsize_payload),
                              .type = it->type,
                              .rank = (uint32_t)it->rank,
                              .size = it->bytes.size,
                              .dims = it->dims,
                              .data = it->bytes.data};
}

static void require_model_agrees(const reading *it)
{
    static uint8_t bytes[MOST_BYTES + 1];
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.root = ONNXSIZE_ROOT_TENSOR;
    onnxsize_model *model = NULL;
    onnxsize_reader *reader = NULL;
    size_t size = sizeof bytes;
    if (!onnxsize_model_open_memory(it->feed.bytes->data, (size_t)it->feed.furthest, &options,
                                    &model, NULL) &&
        !onnxsize_reader_open_tensor(model, 0, &reader, NULL) &&
        !onnxsize_reader_read(reader, 0, bytes, &size, NULL)) {
        const onnxsize_payload payload = payload_of(it);
        capture raw = {0};
        REQUIRE(!onnxsize_stream_write(&payload, capture_write, &raw, NULL, NULL));
        REQUIRE(same_bytes(&raw.bytes, &(message){.data = bytes, .size = size}));
        message_free(&raw.bytes);
    }
    onnxsize_reader_free(reader);
    onnxsize_model_free(model);
}

static void require_round_trip(const reading *it)
{
    const onnxsize_payload payload = payload_of(it);
    capture out = {0};
    uint64_t size = 0;
    REQUIRE(!onnxsize_stream_proto_size("t", &payload, &size, NULL));
    REQUIRE(!onnxsize_stream_write_proto("t", &payload, capture_write, &out, NULL, NULL));
    REQUIRE(out.bytes.size == size);
    reading again = {.feed.bytes = &out.bytes};
    REQUIRE(!read_stream(&again, size, 0));
    REQUIRE(again.type == it->type && again.rank == it->rank);
    REQUIRE(!memcmp(again.dims, it->dims, sizeof it->dims) && same_bytes(&again.bytes, &it->bytes));
    message_free(&again.bytes);
    message_free(&out.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned settings[SETTINGS];
    read_settings(data, size, settings);
    message body = body_of(data, size);
    const int32_t raw_type = (int32_t)settings[RAW_TYPE];
    const uint64_t stated = settings[SIZED] || raw_type
                                ? body.size - settings[SHORTER] % (body.size + 1) + settings[LONGER]
                                : ONNXSIZE_NONE;
    reading whole = {.feed.bytes = &body};
    reading pieces = {.feed = {.bytes = &body, .most = settings[PARTIAL]},
                      .chunk = settings[CHUNK] + 1};
    const onnxsize_status status = read_stream(&whole, stated, raw_type);
    REQUIRE(read_stream(&pieces, stated, raw_type) == status);
    REQUIRE(status || same_bytes(&whole.bytes, &pieces.bytes));
    if (!status && !raw_type) {
        require_model_agrees(&whole);
        require_round_trip(&whole);
    }
    message_free(&whole.bytes);
    message_free(&pieces.bytes);
    message_free(&body);
    return 0;
}
