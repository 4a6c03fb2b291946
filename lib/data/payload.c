/* The one place where a caller's payload is validated. */
#include "data/payload.h"

#include "base/abi.h"
#include "base/arith.h"
#include "data/cast.h"
#include "schema/types.h"

#define BYTE_ORDER_FLAGS (ONNXSIZE_PAYLOAD_LITTLE_ENDIAN | ONNXSIZE_PAYLOAD_BIG_ENDIAN)
#define CAST_FLAGS (ONNXSIZE_PAYLOAD_CAST | ONNXSIZE_PAYLOAD_SATURATE)

static onnxsize_status wrong(const char *why, onnxsize_error *error)
{
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "%s", why);
}

static onnxsize_status check_form(const onnxsize_payload *payload, onnxsize_error *error)
{
    const uint32_t known = BYTE_ORDER_FLAGS | ONNXSIZE_PAYLOAD_UNPACKED |
                           ONNXSIZE_PAYLOAD_THREAD_SAFE | ONNXSIZE_PAYLOAD_FLAT |
                           ONNXSIZE_PAYLOAD_COPY | CAST_FLAGS;
    if (payload->flags & ~known || (payload->flags & BYTE_ORDER_FLAGS) == BYTE_ORDER_FLAGS)
        return ons_check_option(false, "the payload's flags", error);
    if (!!payload->data + !!payload->read + !!payload->source > 1)
        return wrong("a payload takes only one of `data`, `read` and `source`", error);
    if (payload->strides && payload->read)
        return wrong("`strides` go only with `data` or `source`", error);
    if (payload->offset && !payload->source)
        return wrong("`offset` goes only with `source`", error);
    if (payload->type && payload->rank && !payload->dims)
        return wrong("the payload has a `rank` and no `dims`", error);
    return ONNXSIZE_OK;
}

/* Checks what the payload states of its type, and gives it the tensor's. */
static onnxsize_status adopt_type(ons_payload *ours, int32_t type, const ons_caller *caller,
                                  onnxsize_error *error)
{
    const int32_t stated = ours->payload.type;
    const bool asked = ours->payload.flags & CAST_FLAGS;
    ours->payload.type = type;
    if (!stated || stated == type)
        return ONNXSIZE_OK;
    if (asked && ons_can_cast(stated, type)) {
        ours->encoding.cast_from = stated;
        return ONNXSIZE_OK;
    }
    ons_error_set(error, ONNXSIZE_ERROR_ARGUMENT,
                  "it is %s but the payload is %s; convert the payload first", ons_type_name(type),
                  ons_type_name(stated));
    if (asked)
        ons_error_append(error, ", since only double, float, float16 and bfloat16 can be cast");
    else if (caller->cast_term && ons_can_cast(stated, type))
        ons_error_append(error, ", or ask for a cast with %s",
                         ons_spell(caller->spellings, caller->cast_term));
    return ONNXSIZE_ERROR_ARGUMENT;
}

/* Likewise for its shape. */
static onnxsize_status adopt_shape(onnxsize_payload *payload, bool stated,
                                   const onnxsize_payload *tensor, onnxsize_error *error)
{
    if (stated && (payload->rank != tensor->rank ||
                   (payload->dims && tensor->rank &&
                    memcmp(payload->dims, tensor->dims, tensor->rank * sizeof *tensor->dims) != 0)))
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "it has shape %s but the payload has %s; reshape or transpose the payload",
                        ONS_SHAPE(tensor->dims, tensor->rank),
                        payload->dims || !payload->rank ? ONS_SHAPE(payload->dims, payload->rank)
                                                        : "another rank");
    payload->rank = tensor->rank;
    payload->dims = tensor->dims;
    return ONNXSIZE_OK;
}

uint64_t ons_payload_held_size(const ons_payload *settled)
{
    const onnxsize_payload *payload = &settled->payload;
    if (settled->encoding.cast_from)
        return payload->size / (ons_type_of(payload->type)->bits / 8U) *
               (ons_type_of(settled->encoding.cast_from)->bits / 8U);
    uint64_t elements = payload->size;
    uint64_t bytes = 0;
    if (payload->flags & ONNXSIZE_PAYLOAD_UNPACKED)
        ons_type_size(payload->type, payload->dims, payload->rank, &elements, &bytes);
    return elements;
}

/* Checks `size`, if it is stated, and sets it to the raw bytes. */
static onnxsize_status settle_size(ons_payload *ours, const onnxsize_payload *tensor, bool stated,
                                   onnxsize_error *error)
{
    onnxsize_payload *payload = &ours->payload;
    const uint64_t given = payload->size;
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
    payload->size = bytes;
    const uint64_t held = ons_payload_held_size(ours);
    if (stated && given != held)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "the payload has %s bytes but %s%s needs %s", ONS_COUNT(given),
                        ons_type_name(ons_payload_held_type(ours)),
                        ONS_SHAPE(payload->dims, payload->rank), ONS_COUNT(held));
    return ONNXSIZE_OK;
}

/* Fails unless every element lies inside the payload's source. */
static onnxsize_status check_inside_source(const ons_payload *ours, onnxsize_error *error)
{
    const onnxsize_payload *payload = &ours->payload;
    uint64_t before = 0; /* bytes that it reaches back from its offset */
    uint64_t after = ons_payload_held_size(ours);
    if (payload->strides && after) {
        after = (ons_type_of(ons_payload_held_type(ours))->bits + 7U) / 8;
        for (size_t axis = 0; axis < payload->rank; axis++) {
            const uint64_t steps = (uint64_t)payload->dims[axis] - 1;
            const int64_t stride = payload->strides[axis];
            const uint64_t distance = stride < 0 ? 0 - (uint64_t)stride : (uint64_t)stride;
            uint64_t *reach = stride < 0 ? &before : &after;
            if (steps && distance > (ONS_MAX_BYTES - *reach) / steps)
                return wrong("the payload's `strides` are too large", error);
            *reach += steps * distance;
        }
    }
    if (before > payload->offset)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "its `strides` reach back %s bytes from offset %s, past its source's start",
                        ONS_COUNT(before), ONS_COUNT(payload->offset));
    if (after > ours->source.size || payload->offset > ours->source.size - after)
        return ONS_FAIL(error, ONNXSIZE_ERROR_TRUNCATED,
                        "its source ends at %s bytes but %s are needed from offset %s",
                        ONS_COUNT(ours->source.size), ONS_COUNT(after), ONS_COUNT(payload->offset));
    return ONNXSIZE_OK;
}

onnxsize_status ons_payload_settle(ons_payload *ours, const onnxsize_payload *theirs,
                                   const onnxsize_payload *tensor, const ons_caller *caller,
                                   onnxsize_error *error)
{
    onnxsize_payload *payload = &ours->payload;
    *payload = (onnxsize_payload){0};
    ours->encoding = (ons_encoding){0};
    ours->spellings = caller->spellings;
    ONS_TRY(ONS_STRUCT_IN(onnxsize_payload, payload, theirs, caller->call, error));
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
    if (tensor) {
        const bool shaped = payload->type || payload->strides || payload->dims;
        ONS_TRY(adopt_type(ours, tensor->type, caller, error));
        ONS_TRY(adopt_shape(payload, shaped, tensor, error));
    } else if (!payload->type) {
        payload->rank = 0;
    }
    ONS_TRY(settle_size(ours, tensor, stated, error));

    if (payload->source) {
        ONS_TRY(ons_source_in(&ours->source, payload->source, caller->call, error));
        payload->source = &ours->source;
        ONS_TRY(check_inside_source(ours, error));
    }
    if (payload->data && !payload->strides && ons_payload_held_size(ours) > SIZE_MAX / 2)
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

bool ons_payload_allows_threads(const onnxsize_payload *payload)
{
    const onnxsize_source *source = payload->source;
    if ((payload->read || payload->acquire) && !(payload->flags & ONNXSIZE_PAYLOAD_THREAD_SAFE))
        return false;
    return !source || source->data || source->flags & ONNXSIZE_SOURCE_THREAD_SAFE;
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
