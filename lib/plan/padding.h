/* Aligning weights inside a model file. Protobuf lets a scalar field repeat, and the last one wins,
 * so a tensor's data_type is repeated as padding, and the parsed message stays the same.
 *
 * Each aligned tensor gets the same number of bytes of it. Those that are not needed before its
 * data go after. So a tensor's size does not depend on where it lies, and neither do the lengths of
 * the messages around it, which in turn decide where it lies. */
#ifndef ONS_PLAN_PADDING_H
#define ONS_PLAN_PADDING_H

#include "plan/request.h"
#include "wire/encode.h"

/* Whether the options ask for this tensor to be aligned, if the plan is one file. */
static inline bool ons_wants_alignment(const ons_request *request, const ons_tensor *tensor)
{
    return request->options.align > 1 && tensor->bytes &&
           tensor->bytes >= request->options.threshold;
}

/* Whether padding can align an inline tensor: its bytes must lie raw, in one field. */
bool ons_can_pad(const ons_tensor *tensor);

/* Changes `*size`, which is that of an inline tensor or ONS_UNTOUCHED, to its size with new padding
 * in place of any that it has. `cursor` is on the source. */
onnxsize_status ons_size_with_padding(const ons_request *request, const ons_tensor *tensor,
                                      ons_cursor *cursor, uint64_t *size);

/* The bytes of padding that go before and after data which would otherwise begin at `offset`. */
typedef struct ons_padding {
    uint64_t before;
    uint64_t after;
} ons_padding;

ons_padding ons_padding_at(uint64_t offset, uint64_t align);

/* Encodes `size` bytes of padding, which may not be 1. */
void ons_encode_padding(ons_encoder *encoder, int32_t type, size_t size);

#endif
