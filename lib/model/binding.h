/* What a tensor is bound to, unless that is plain memory. A binding never changes. The model, its
 * plans and its readers share it, and the last to let go of it frees it. */
#ifndef ONS_MODEL_BINDING_H
#define ONS_MODEL_BINDING_H

#include "data/payload_reader.h"
#include "index/records.h"

typedef struct ons_binding {
    onnxsize_allocator heap;
    long holders;
    /* Always ons_payload_reader_start. Readers call it through this pointer so that a program that
     * never binds does not link it, which the size budgets need. */
    ons_start_fn start;
    const onnxsize_model *from; /* NULL unless the bytes are those of another model's tensor */
    int32_t cast_from;          /* the type of the elements, if it is not the tensor's */
    bool saturate;              /* only with `from`; a payload has its own flag */
    union {
        onnxsize_payload payload; /* settled; what it points to follows the binding */
        ons_tensor tensor;        /* of `from`; it has no binding of its own */
    };
} ons_binding;

/* The tensor's binding, or NULL if it has none. */
static inline ons_binding *ons_binding_of(const ons_tensor *tensor)
{
    const bool bound = tensor->storage == ONNXSIZE_STORAGE_BOUND && !(tensor->flags & ONS_POINTER);
    return bound ? tensor->binding : NULL;
}

/* A zeroed binding with one holder, and `extra` bytes after it. NULL if memory runs out. */
ons_binding *ons_binding_create(const onnxsize_allocator *heap, uint64_t extra);

/* Whoever copies tensors holds their bindings, and releases them afterwards. Any thread may. */
void ons_bindings_hold(const ons_tensor *tensors, size_t count);
void ons_bindings_release(const ons_tensor *tensors, size_t count);

#endif
