/* The one place where a caller's payload is distrusted. */
#include "data/payload.h"

#include "base/abi.h"
#include "base/arith.h"
#include "schema/types.h"

#define BYTE_ORDER_FLAGS (ONNXSIZE_PAYLOAD_LITTLE_ENDIAN | ONNXSIZE_PAYLOAD_BIG_ENDIAN)

static onnxsize_status wrong(const char *why, onnxsize_error *error)
{
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "%s", why);
}

static onnxsize_status check_form(const onnxsize_payload *payload, onnxsize_error *error)
{
    const uint32_t known = BYTE_ORDER_FLAGS | ONNXSIZE_PAYLOAD_UNPACKED |
                           ONNXSIZE_PAYLOAD_THREAD_SAFE | ONNXSIZE_PAYLOAD_FLAT |
                           ONNXSIZE_PAYLOAD_COPY;
    if (payload->flags & ~known || (payload->flags & BYTE_ORDER_FLAGS) == BYTE_ORDER_FLAGS)
        return ons_check_option(false, "the payload's flags", error);
    if (!!payload->data + !!payload->read + !!payload->source > 1)
        return wrong("a payload takes only one of `data`, `read` and `source`", error);
    if (payload->strides && (payload->read || payload->source))
        return wrong("`strides` go only with `data`", error);
    if (payload->offset && !payload->source)
        return wrong("`offset` goes only with `source`", error);
    if (payload->type && payload->rank && !payload->dims)
        return wrong("the payload has a `rank` and no `dims`", error);
    return ONNXSIZE_OK;
}

/* Checks what the payload states of type and shape, and gives it the tensor's. */
static onnxsize_status adopt_shape(onnxsize_payload *payload, const onnxsize_payload *tensor,
                                   onnxsize_error *error)
{
    if (payload->type && payload->type != tensor->type)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "it is %s but the payload is %s; convert the payload first",
                        ons_type_name(tensor->type), ons_type_name(payload->type));
    if ((payload->type || payload->strides || payload->dims) &&
        (payload->rank != tensor->rank ||
         (payload->dims && tensor->rank &&
          memcmp(payload->dims, tensor->dims, tensor->rank * sizeof *tensor->dims) != 0)))
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "it has shape %s but the payload has %s; reshape or transpose the payload",
                        ONS_SHAPE(tensor->dims, tensor->rank),
                        payload->dims || !payload->rank ? ONS_SHAPE(payload->dims, payload->rank)
                                                        : "another rank");
    payload->type = tensor->type;
    payload->rank = tensor->rank;
    payload->dims = tensor->dims;
    return ONNXSIZE_OK;
}

/* Sets `size` to the raw bytes, and `*held` to the bytes that the payload must hold for them. */
static onnxsize_status settle_size(onnxsize_payload *payload, const onnxsize_payload *tensor,
                                   bool stated, uint64_t *held, onnxsize_error *error)
{
    const unsigned bits = ons_type_of(payload->type)->bits;
    uint64_t elements = 0;
    uint64_t bytes = 0;
    if (payload->type == ONNXSIZE_TYPE_STRING)
        return wrong("strings have no raw bytes, so they cannot be a payload", error);
    if (!ons_type_size(payload->type, payload->dims, payload->type ? payload->rank : 0, &elements,
                       &bytes) ||
        payload->size > ONS_MAX_BYTES)
        return wrong("the payload's shape or size is negative or too large", error);
    if (!bits)
        bytes = tensor && tensor->size != ONNXSIZE_NONE ? tensor->size : payload->size;
    if (!bits || bits >= 8)
        payload->flags &= ~(uint32_t)ONNXSIZE_PAYLOAD_UNPACKED;
    const bool unpacked = payload->flags & ONNXSIZE_PAYLOAD_UNPACKED;
    if (payload->strides && bits < 8 && !unpacked)
        return wrong("`strides` need a known type, with whole bytes for each element", error);
    *held = unpacked ? elements : bytes;
    if (stated && payload->size != *held)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "the payload has %s bytes but %s%s needs %s", ONS_COUNT(payload->size),
                        ons_type_name(payload->type), ONS_SHAPE(payload->dims, payload->rank),
                        ONS_COUNT(*held));
    payload->size = bytes;
    return ONNXSIZE_OK;
}

onnxsize_status ons_payload_in(ons_payload *ours, const onnxsize_payload *theirs,
                               const onnxsize_payload *tensor, onnxsize_error *error)
{
    onnxsize_payload *payload = &ours->payload;
    *payload = (onnxsize_payload){0};
    ONS_TRY(ONS_STRUCT_IN(onnxsize_payload, payload, theirs, __func__, error));
    ONS_TRY(check_form(payload, error));
    const bool flat = payload->flags & ONNXSIZE_PAYLOAD_FLAT;
    const bool stated =
        payload->size || flat || !(payload->type || payload->strides || payload->acquire);
    if (flat) {
        if (!tensor || payload->strides)
            return wrong(
                "a flat payload has no shape, so it can only be bound, and without `strides`",
                error);
        payload->flags &= ~(uint32_t)ONNXSIZE_PAYLOAD_FLAT;
        payload->rank = tensor->rank;
        payload->dims = tensor->dims;
    }
    if (tensor)
        ONS_TRY(adopt_shape(payload, tensor, error));
    else if (!payload->type)
        payload->rank = 0;
    uint64_t held = 0;
    ONS_TRY(settle_size(payload, tensor, stated, &held, error));

    if (payload->source) {
        ONS_TRY(ons_source_in(&ours->source, payload->source, __func__, error));
        payload->source = &ours->source;
        if (held > ours->source.size || payload->offset > ours->source.size - held)
            return ONS_FAIL(error, ONNXSIZE_ERROR_TRUNCATED,
                            "its source ends at %s bytes but %s are needed from offset %s",
                            ONS_COUNT(ours->source.size), ONS_COUNT(held),
                            ONS_COUNT(payload->offset));
    }
    if (payload->data && !payload->strides && held > SIZE_MAX / 2)
        return wrong("the payload is larger than this system's memory", error);
    if (ons_type_of(payload->type)->unit <= 1) /* single bytes are the same in either order */
        payload->flags =
            (payload->flags & ~(uint32_t)BYTE_ORDER_FLAGS) | ONNXSIZE_PAYLOAD_LITTLE_ENDIAN;
    /* A payload still to be acquired may yet change its form, and so its default byte order. */
    if (!(payload->flags & BYTE_ORDER_FLAGS) && !payload->acquire)
        payload->flags |= !payload->source && ons_host_is_big_endian()
                              ? ONNXSIZE_PAYLOAD_BIG_ENDIAN
                              : ONNXSIZE_PAYLOAD_LITTLE_ENDIAN;
    return ONNXSIZE_OK;
}

const onnxsize_payload *ons_payload_keep(const onnxsize_allocator *heap, ons_arena *arena,
                                         const onnxsize_payload *payload)
{
    const size_t shape_size = payload->rank * sizeof *payload->dims;
    onnxsize_payload kept = *payload;
    if (kept.dims)
        kept.dims = ons_arena_copy(heap, arena, kept.dims, shape_size);
    if (kept.strides)
        kept.strides = ons_arena_copy(heap, arena, kept.strides, shape_size);
    if (kept.source)
        kept.source = ons_arena_copy(heap, arena, kept.source, sizeof *kept.source);
    const bool whole = !kept.dims == !payload->dims && !kept.strides == !payload->strides &&
                       !kept.source == !payload->source;
    return whole ? ons_arena_copy(heap, arena, &kept, sizeof kept) : NULL;
}
