/* The only code that calls malloc or the caller's allocator. */
#include "base/memory.h"

#include <stdlib.h>

#include "base/arith.h"

enum { ARENA_ALIGNMENT = 8, FIRST_CAPACITY = 16 };

/* Far enough below SIZE_MAX that doubling it or adding a header cannot wrap. */
#define LARGEST_BLOCK (SIZE_MAX / 2 - ONS_MIB)

static void *reallocate(const onnxsize_allocator *heap, void *memory, uint64_t count, size_t size)
{
    if (count > LARGEST_BLOCK / size)
        return NULL;
    const size_t bytes = count ? (size_t)count * size : 1;
    return heap->reallocate ? heap->reallocate(heap->user, memory, bytes) : realloc(memory, bytes);
}

void *ons_allocate(const onnxsize_allocator *heap, uint64_t count, size_t size)
{
    return reallocate(heap, NULL, count, size);
}

void *ons_allocate_zeroed(const onnxsize_allocator *heap, uint64_t count, size_t size)
{
    void *memory = ons_allocate(heap, count, size);
    return memory ? memset(memory, 0, (size_t)count * size) : NULL;
}

void ons_free(const onnxsize_allocator *heap, void *memory)
{
    if (!heap->reallocate)
        free(memory);
    else if (memory)
        heap->reallocate(heap->user, memory, 0);
}

bool ons_array_reserve(const onnxsize_allocator *heap, void *array, uint64_t more, size_t size)
{
    ons_bytes any; /* every ONS_ARRAY has this layout */
    memcpy(&any, array, sizeof any);
    if (any.capacity - any.count > more)
        return true;
    if (more > LARGEST_BLOCK)
        return false;
    const uint64_t capacity =
        ons_max(any.count + more + 1, any.capacity + any.capacity / 2 + FIRST_CAPACITY);
    any.items = reallocate(heap, any.items, capacity, size);
    if (!any.items)
        return false;
    any.capacity = (size_t)capacity;
    memcpy(array, &any, sizeof any);
    return true;
}

bool ons_bytes_append(const onnxsize_allocator *heap, ons_bytes *bytes, const void *data,
                      size_t size)
{
    if (!ONS_RESERVE(heap, *bytes, size))
        return false;
    if (size)
        memcpy(bytes->items + bytes->count, data, size);
    bytes->count += size;
    return true;
}

void *ons_arena_allocate(const onnxsize_allocator *heap, ons_arena *arena, uint64_t size)
{
    if (size > LARGEST_BLOCK)
        return NULL;
    const size_t taken = (size_t)ons_round_up(size, ARENA_ALIGNMENT);
    if (taken >= arena->left) {
        /* Blocks grow with the arena, so a small model takes little memory and a large one takes
         * few blocks. */
        const size_t room = taken + ons_clamp(arena->total + ONS_KIB, ONS_MIB);
        char *block = ons_allocate(heap, ARENA_ALIGNMENT + room, 1);
        if (!block)
            return NULL;
        memcpy(block, &arena->blocks, sizeof arena->blocks);
        *arena = (ons_arena){block, block + ARENA_ALIGNMENT, room, arena->total + room};
    }
    void *memory = arena->next;
    arena->next += taken;
    arena->left -= taken;
    return memory;
}

void *ons_arena_copy(const onnxsize_allocator *heap, ons_arena *arena, const void *data,
                     size_t size)
{
    char *copy = ons_arena_allocate(heap, arena, (uint64_t)size + 1);
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

void ons_arena_free(const onnxsize_allocator *heap, ons_arena *arena)
{
    while (arena->blocks) {
        void *block = arena->blocks;
        memcpy(&arena->blocks, block, sizeof arena->blocks);
        ons_free(heap, block);
    }
    *arena = (ons_arena){0};
}
