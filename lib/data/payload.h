/* Checking the payloads that callers describe. A settled payload states its tensor's type, shape
 * and size, and, unless it is still to be acquired, its byte order. Other code relies on it without
 * checking again. */
#ifndef ONS_DATA_PAYLOAD_H
#define ONS_DATA_PAYLOAD_H

#include "base/error.h"
#include "base/memory.h"

/* How a settled payload's elements are stored, where its public fields cannot say it. */
typedef struct ons_encoding {
    int32_t cast_from; /* their type, if it is not the tensor's; else UNDEFINED */
    bool typed;        /* `source`, from `offset` on, holds a TensorProto's fields */
} ons_encoding;

/* Who gave a payload, for messages. */
typedef struct ons_caller {
    const char *call;                   /* the public function */
    const onnxsize_spelling *spellings; /* may be NULL */
    const char *cast_term;              /* the option that allows a cast; NULL if there is none */
} ons_caller;

#define ONS_CAST_TERM "ONNXSIZE_PAYLOAD_CAST"

/* A settled payload, with room for its source, which `payload.source` may point to. */
typedef struct ons_payload {
    onnxsize_payload payload;
    ons_encoding encoding;
    const onnxsize_spelling *spellings;
    onnxsize_source source;
} ons_payload;

/* Copies and settles the caller's payload. It must suit `tensor`, a payload of which only `type`,
 * `rank`, `dims` and `size` are read, the last being ONNXSIZE_NONE for a type that we cannot size.
 * With no `tensor` it stands alone. `dims` and `strides` are not copied. */
onnxsize_status ons_payload_settle(ons_payload *ours, const onnxsize_payload *theirs,
                                   const onnxsize_payload *tensor, const ons_caller *caller,
                                   onnxsize_error *error);

/* A copy of a checked payload and of what it points to, but for its bytes. NULL on failure. */
const onnxsize_payload *ons_payload_keep(const onnxsize_allocator *heap, ons_arena *arena,
                                         const onnxsize_payload *payload);

/* The type of a settled payload's elements as they lie. */
static inline int32_t ons_payload_held_type(const ons_payload *settled)
{
    return settled->encoding.cast_from ? settled->encoding.cast_from : settled->payload.type;
}

/* The bytes that those elements take with no gaps, before any packing or cast. */
uint64_t ons_payload_held_size(const ons_payload *settled);

/* False for a payload that gives only a type and a shape. */
static inline bool ons_payload_has_bytes(const onnxsize_payload *payload)
{
    return payload->data || payload->read || payload->source || payload->acquire;
}

/* Whether a settled payload's raw bytes, if it has any, are simply those at `data`. */
static inline bool ons_payload_is_in_memory(const ons_payload *settled)
{
    const onnxsize_payload *payload = &settled->payload;
    const uint32_t form =
        payload->flags & (ONNXSIZE_PAYLOAD_LITTLE_ENDIAN | ONNXSIZE_PAYLOAD_UNPACKED);
    return !payload->size ||
           (payload->data && !payload->strides && !payload->acquire &&
            !settled->encoding.cast_from && form == ONNXSIZE_PAYLOAD_LITTLE_ENDIAN);
}

/* Whether several threads may call a payload's callbacks at once. */
bool ons_payload_allows_threads(const onnxsize_payload *payload);

#endif
