/* A reader draws raw little-endian bytes from one payload at a time, whatever its form. Its memory
 * does not grow with the payload, and reading on from the last range is linear. */
#ifndef ONS_DATA_PAYLOAD_READER_H
#define ONS_DATA_PAYLOAD_READER_H

#include "data/cast.h"
#include "data/payload.h"
#include "data/source_gather.h"
#include "data/typed_reader.h"

struct ons_bound_steps;

/* A reader begins as ons_payload_reader_init leaves it, and must not move. */
typedef struct ons_payload_reader {
    bool acquired;
    void (*release)(void *user);
    void *user;
    /* The steps, besides `in.encoding`, that turn the stored elements into raw bytes. Each is 0 if
     * it is not needed. */
    bool strided;
    uint8_t swap;      /* bytes in each unit to reverse */
    uint8_t pack_bits; /* of each byte to keep */
    uint64_t held_size;
    ons_typed typed;
    ons_processor processor;
    ons_bytes uncast; /* the elements that `block` is cast from */
    ons_bytes block;  /* raw bytes, from block_start on */
    uint64_t block_start;
    ons_cursor cursor;
    ons_payload in; /* once it is started, this needs no acquiring */
    ons_strided view;
    ons_source_gather *from_source;      /* NULL until a view of a source needs it */
    const struct ons_bound_steps *steps; /* NULL until ons_payload_reader_start is called */
} ons_payload_reader;

static inline void ons_payload_reader_init(ons_payload_reader *reader,
                                           const onnxsize_allocator *heap, size_t read_size)
{
    *reader = (ons_payload_reader){.cursor = {.heap = heap, .least = read_size}};
}

/* Turns a new or stopped reader to a settled payload, and acquires it. */
onnxsize_status ons_payload_reader_start(ons_payload_reader *reader, const ons_payload *settled,
                                         onnxsize_error *error);

/* The same for a tensor as a model stores it, with no strides, cast or `acquire`. A program that
 * calls only this one links no code for those, which the size budgets need. */
onnxsize_status ons_payload_reader_start_stored(ons_payload_reader *reader,
                                                const ons_payload *settled, onnxsize_error *error);

typedef onnxsize_status (*ons_start_fn)(ons_payload_reader *reader, const ons_payload *settled,
                                        onnxsize_error *error);

/* At least one byte at `offset`, and at most `size`, a range that lies inside the payload.
 * Contiguous little-endian memory comes back whole and uncopied. */
onnxsize_status ons_payload_reader_view(ons_payload_reader *reader, uint64_t offset, uint64_t size,
                                        ons_view *view, onnxsize_error *error);

/* Whether the raw bytes lie, as they are, in `in.payload.data` or `in.payload.source`. */
bool ons_payload_reader_is_verbatim(const ons_payload_reader *reader);

/* Releases the payload, if it was acquired. */
void ons_payload_reader_stop(ons_payload_reader *reader);
void ons_payload_reader_free(ons_payload_reader *reader);

/* Copies all of a settled payload's raw bytes to `out`, through a reader of its own. */
onnxsize_status ons_payload_copy(const onnxsize_allocator *heap, const ons_payload *settled,
                                 char *out, onnxsize_error *error);

#endif
