/* Checking the payloads that callers describe. A settled payload states its tensor's type, shape
 * and size, and, unless it is still to be acquired, its byte order. Nothing else doubts it. */
#ifndef ONS_DATA_PAYLOAD_H
#define ONS_DATA_PAYLOAD_H

#include "base/error.h"
#include "base/memory.h"

/* Ours alone: `source`, from `offset` on, holds a TensorProto's fields, with typed values. */
#define ONS_PAYLOAD_TYPED UINT32_C(0x10000)

/* A payload with room for its source, which `payload.source` then points to. */
typedef struct ons_payload {
    onnxsize_payload payload;
    onnxsize_source source;
} ons_payload;

/* Copies and settles the caller's payload. It must suit `tensor`, a payload of which only `type`,
 * `rank`, `dims` and `size` are read, the last being ONNXSIZE_NONE for a type that we cannot size.
 * With no `tensor` it stands alone. `dims` and `strides` are not copied. */
onnxsize_status ons_payload_in(ons_payload *ours, const onnxsize_payload *theirs,
                               const onnxsize_payload *tensor, onnxsize_error *error);

/* A copy of a checked payload and of what it points to, but for its bytes. NULL on failure. */
const onnxsize_payload *ons_payload_keep(const onnxsize_allocator *heap, ons_arena *arena,
                                         const onnxsize_payload *payload);

/* False for a payload that gives only a type and a shape. */
static inline bool ons_payload_has_bytes(const onnxsize_payload *payload)
{
    return payload->data || payload->read || payload->source || payload->acquire;
}

/* Whether a settled payload's raw bytes, if it has any, are simply those at `data`. */
static inline bool ons_payload_is_pointer(const onnxsize_payload *payload)
{
    const uint32_t form =
        payload->flags & (ONNXSIZE_PAYLOAD_LITTLE_ENDIAN | ONNXSIZE_PAYLOAD_UNPACKED);
    return !payload->size || (payload->data && !payload->strides && !payload->acquire &&
                              form == ONNXSIZE_PAYLOAD_LITTLE_ENDIAN);
}

#endif
