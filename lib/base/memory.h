/* Allocation through the caller's allocator: single blocks, growing arrays and arenas. An all-zero
 * allocator, array or arena is ready for use. */
#ifndef ONS_BASE_MEMORY_H
#define ONS_BASE_MEMORY_H

#include "onnxsize.h"

#include "base/text.h"

/* A copy of the caller's allocator, which may be NULL. */
static inline onnxsize_allocator ons_heap(const onnxsize_allocator *allocator)
{
    return allocator ? *allocator : (onnxsize_allocator){NULL, NULL};
}

/* `count` items: uninitialized or zeroed. NULL on failure or overflow, never for a count of 0. */
void *ons_allocate(const onnxsize_allocator *heap, uint64_t count, size_t size);
void *ons_allocate_zeroed(const onnxsize_allocator *heap, uint64_t count, size_t size);
void ons_free(const onnxsize_allocator *heap, void *memory);

#define ONS_ARRAY(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

typedef ONS_ARRAY(char) ons_bytes;

bool ons_array_reserve(const onnxsize_allocator *heap, void *array, uint64_t more, size_t size);

/* Makes room for `more` items, which may move the others. False on failure. */
#define ONS_RESERVE(heap, array, more)                                                             \
    ons_array_reserve(heap, &(array), more, sizeof *(array).items)

/* Appends one uninitialized item and points to it. NULL on failure. */
#define ONS_PUSH(heap, array) (ONS_RESERVE(heap, array, 1) ? &(array).items[(array).count++] : NULL)

bool ons_bytes_append(const onnxsize_allocator *heap, ons_bytes *bytes, const void *data,
                      size_t size);

/* Many small blocks that never move and are freed together. */
typedef struct ons_arena {
    void *blocks;
    char *next;
    size_t left;
    size_t total;
} ons_arena;

/* Aligned for pointers and 64-bit integers. NULL on failure. */
void *ons_arena_allocate(const onnxsize_allocator *heap, ons_arena *arena, uint64_t size);

/* A copy with a NUL after it, aligned likewise. NULL on failure. */
void *ons_arena_copy(const onnxsize_allocator *heap, ons_arena *arena, const void *data,
                     size_t size);
void ons_arena_free(const onnxsize_allocator *heap, ons_arena *arena);

#endif
