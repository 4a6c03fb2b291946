/* Arrays that grow at their end. */
#ifndef COMMAND_ARRAY_H
#define COMMAND_ARRAY_H

#include <stdlib.h>

/* Returns `items`, perhaps moved, with room for one after the first `count`; or NULL, and then
 * `items` is unchanged. An array that only ever grows by this call needs no stored capacity. */
static inline void *array_grow(void *items, size_t count, size_t item_size)
{
    if (count & (count + 1)) /* it is full at 0, 1, 3, 7 and so on */
        return items;
    return realloc(items, (2 * count + 1) * item_size);
}

#endif
