/* The walk's fast paths, for the commonest forms of node, value and tensor when they lie whole in
 * memory. They change no result: whatever they do not take, the walk reads field by field. */
#ifndef ONS_INDEX_PLAIN_H
#define ONS_INDEX_PLAIN_H

#include "index/records.h"

/* A build for size leaves them out: they are a tenth of the code of a program that only
 * measures. */
#ifdef __OPTIMIZE_SIZE__
enum { ONS_FAST_PATHS = 0 };
#else
enum { ONS_FAST_PATHS = 1 };
#endif

/* Skips fields that the index has no use for, and returns their length. They must all have the
 * first one's tag, and hold valid messages of `kind` that nest no more than `levels` deep. */
size_t ons_plain_run(ons_view bytes, uint8_t kind, size_t levels);

/* Fills in `tensor` as ons_scan_end would, from its content `bytes` at `offset` in the source.
 * Returns false unless it is sound and has only a shape, a type, a name and one field of data. */
bool ons_plain_tensor(ons_index *index, ons_view bytes, uint64_t offset, ons_tensor *tensor);

/* Does what ons_tensor_note would for the strings at the front of `bytes`, which follow a string
 * that it has noted. Returns their length. */
size_t ons_plain_strings(ons_view bytes, ons_tensor_fields *fields);

/* Records the initializers at the front of `bytes`, which lie at `offset` in the graph of `frame`,
 * for as long as they are such tensors and the index's arrays have room. Returns their length. */
size_t ons_plain_initializers(ons_index *index, ons_view bytes, uint64_t offset, uint32_t frame);

/* The same for Constant nodes that hold such a tensor, in the graph or function of `frame`. */
size_t ons_plain_constants(ons_index *index, ons_view bytes, uint64_t offset, uint32_t frame);

/* Whether these bytes are exactly an attribute's `type` field, with a value of one byte. */
static inline bool ons_is_attribute_type(ons_view bytes)
{
    return bytes.size == 3 && bytes.data[0] == (uint8_t)(ONS_ATTRIBUTE_TYPE << 3) &&
           bytes.data[1] == 1 && bytes.data[2] < 0x80;
}

#endif
