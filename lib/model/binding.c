/* Counting the holders of bindings. */
#include "model/binding.h"

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#endif

/* Returns the new count. C11's atomics are optional, and MSVC lacks them. */
static long count_holders(ons_binding *binding, long change)
{
#if defined(_MSC_VER) && !defined(__clang__)
    return _InterlockedExchangeAdd(&binding->holders, change) + change;
#else
    return __atomic_add_fetch(&binding->holders, change, __ATOMIC_ACQ_REL);
#endif
}

ons_binding *ons_binding_create(const onnxsize_allocator *heap, uint64_t extra)
{
    ons_binding *binding = ons_allocate(heap, sizeof *binding + extra, 1);
    if (binding)
        *binding = (ons_binding){.heap = *heap, .holders = 1, .start = ons_payload_reader_start};
    return binding;
}

void ons_bindings_hold(const ons_tensor *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ons_binding_of(&tensors[i]))
            count_holders(tensors[i].binding, 1);
}

void ons_bindings_release(const ons_tensor *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ons_binding *binding = ons_binding_of(&tensors[i]);
        if (binding && !count_holders(binding, -1)) {
            const onnxsize_allocator heap = binding->heap;
            ons_free(&heap, binding);
        }
    }
}
