/* Turning each kind of storage into a payload. */
#include "model/origin.h"

#include "data/payload.h"
#include "model/binding.h"
#include "schema/types.h"

void ons_origin_of(const onnxsize_model *model, const ons_tensor *tensor, ons_origin *origin)
{
    const ons_binding *binding = ons_binding_of(tensor);
    if (binding && binding->from) {
        model = binding->from;
        tensor = &binding->tensor;
        binding = NULL;
    }
    origin->model = model;
    origin->tensor = tensor;
    origin->file = ONS_NONE;
    onnxsize_payload *payload = &origin->payload;
    if (binding) {
        *payload = binding->payload;
        return;
    }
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
        payload->source = &model->index.source;
        payload->offset = tensor->offset;
        if (tensor->storage == ONNXSIZE_STORAGE_TYPED && !(tensor->flags & ONS_VERBATIM))
            payload->flags |=
                ONS_PAYLOAD_TYPED |
                (ons_type_values_unpacked(tensor->type) ? ONNXSIZE_PAYLOAD_UNPACKED : 0);
        break;
    default:
        break;
    }
}

bool ons_origin_is_raw(const ons_origin *origin)
{
    const onnxsize_payload *payload = &origin->payload;
    const uint32_t converted =
        ONNXSIZE_PAYLOAD_BIG_ENDIAN | ONNXSIZE_PAYLOAD_UNPACKED | ONS_PAYLOAD_TYPED;
    return (payload->data || payload->source || origin->file != ONS_NONE) &&
           !(payload->flags & converted) && !payload->strides && !payload->acquire;
}

const void *ons_origin_memory(const ons_origin *origin)
{
    const onnxsize_payload *payload = &origin->payload;
    const char *start = payload->source ? payload->source->data : payload->data;
    return start && ons_origin_is_raw(origin) ? start + payload->offset : NULL;
}

bool ons_origin_allows_threads(const ons_origin *origin)
{
    const onnxsize_payload *payload = &origin->payload;
    const onnxsize_source *source = payload->source;
    if (origin->file != ONS_NONE)
        return origin->model->resolver.thread_safe;
    if ((payload->read || payload->acquire) && !(payload->flags & ONNXSIZE_PAYLOAD_THREAD_SAFE))
        return false;
    return !source || source->data || source->flags & ONNXSIZE_SOURCE_THREAD_SAFE;
}
