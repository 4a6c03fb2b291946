/* Turning each kind of storage into a payload. */
#include "model/origin.h"

#include "data/payload.h"
#include "model/binding.h"
#include "schema/types.h"

/* Fills in an origin from its `tensor`, which has no binding. */
static void describe_storage(ons_origin *origin)
{
    const ons_tensor *tensor = origin->tensor;
    onnxsize_payload *payload = &origin->payload;
    *payload = (onnxsize_payload){.flags = ONNXSIZE_PAYLOAD_LITTLE_ENDIAN,
                                  .type = tensor->type,
                                  .rank = tensor->rank,
                                  .size = tensor->bytes,
                                  .dims = ons_tensor_dims(tensor)};
    switch (tensor->storage) {
    case ONNXSIZE_STORAGE_BOUND:
        payload->data = tensor->data;
        break;
    case ONNXSIZE_STORAGE_MEMORY:
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): planning and reading check it first */
        payload->data = (const void *)(uintptr_t)tensor->offset;
        if (tensor->flags & ONS_HOST_ORDER && ons_host_is_big_endian())
            payload->flags = ONNXSIZE_PAYLOAD_BIG_ENDIAN;
        break;
    case ONNXSIZE_STORAGE_EXTERNAL:
        origin->file = tensor->file;
        payload->offset = tensor->offset;
        break;
    case ONNXSIZE_STORAGE_RAW:
    case ONNXSIZE_STORAGE_TYPED:
        payload->source = &origin->model->index.source;
        payload->offset = tensor->offset;
        origin->encoding.typed =
            tensor->storage == ONNXSIZE_STORAGE_TYPED && !(tensor->flags & ONS_VERBATIM);
        if (origin->encoding.typed && ons_type_values_unpacked(tensor->type))
            payload->flags |= ONNXSIZE_PAYLOAD_UNPACKED;
        break;
    default:
        break;
    }
}

void ons_origin_of(const onnxsize_model *model, const ons_tensor *tensor, ons_origin *origin)
{
    const ons_binding *binding = ons_binding_of(tensor);
    const bool lent = binding && binding->from;
    origin->model = lent ? binding->from : model;
    origin->tensor = lent ? &binding->tensor : tensor;
    origin->file = ONS_NONE;
    origin->encoding = (ons_encoding){.cast_from = binding ? binding->cast_from : 0};
    origin->start = binding ? binding->start : ons_payload_reader_start_stored;
    if (binding && !lent)
        origin->payload = binding->payload;
    else
        describe_storage(origin);
    if (lent && binding->cast_from) {
        origin->payload.type = tensor->type;
        origin->payload.size = tensor->bytes;
        origin->payload.flags |= binding->saturate ? ONNXSIZE_PAYLOAD_SATURATE : 0;
    }
}

onnxsize_status ons_origin_start(const ons_origin *origin, ons_payload_reader *reader,
                                 onnxsize_error *error)
{
    const ons_payload settled = {.payload = origin->payload,
                                 .encoding = origin->encoding,
                                 .spellings = origin->model->index.options.spellings};
    return origin->start(reader, &settled, error);
}

bool ons_origin_is_raw(const ons_origin *origin)
{
    const onnxsize_payload *payload = &origin->payload;
    const uint32_t converted = ONNXSIZE_PAYLOAD_BIG_ENDIAN | ONNXSIZE_PAYLOAD_UNPACKED;
    return (payload->data || payload->source || origin->file != ONS_NONE) &&
           !(payload->flags & converted) && !payload->strides && !payload->acquire &&
           !origin->encoding.typed && !origin->encoding.cast_from;
}

const void *ons_origin_memory(const ons_origin *origin)
{
    const onnxsize_payload *payload = &origin->payload;
    const char *start = payload->source ? payload->source->data : payload->data;
    return start && ons_origin_is_raw(origin) ? start + payload->offset : NULL;
}

bool ons_origin_allows_threads(const ons_origin *origin)
{
    if (origin->file != ONS_NONE)
        return origin->model->resolver.thread_safe;
    return ons_payload_allows_threads(&origin->payload);
}
