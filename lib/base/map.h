/* A map that gives distinct keys the numbers 0, 1, 2... in the order they arrive. A key is a tag
 * and some bytes.
 *
 * It is a crit-bit tree, not a hash table: an operation's cost is bounded by the length of its own
 * key, so no choice of names can slow it down, and it needs no source of randomness. */
#ifndef ONS_BASE_MAP_H
#define ONS_BASE_MAP_H

#include "base/memory.h"

#define ONS_NONE UINT32_MAX /* no such entry, tensor or frame */

typedef struct ons_map_entry {
    uint64_t tag;
    const char *key;
    uint32_t size;
    uint32_t value; /* the caller's; ONS_NONE in a new entry */
    /* Each entry also stores one fork of the tree: the bit that it tests, and its two children. The
     * entry's own key is always somewhere under that fork. */
    uint32_t bit;
    uint32_t child[2];
} ons_map_entry;

/* All zeros is an empty map. */
typedef struct ons_map {
    ONS_ARRAY(ons_map_entry) entries;
    ons_arena keys;
    uint32_t root;
} ons_map;

/* The key's entry, or NULL. Entries move when the map grows. */
ons_map_entry *ons_map_find(const ons_map *map, uint64_t tag, ons_text key);

/* The key's entry, made with a copy of the key if it is new. NULL if memory runs out. */
ons_map_entry *ons_map_add(const onnxsize_allocator *heap, ons_map *map, uint64_t tag,
                           ons_text key);
void ons_map_free(const onnxsize_allocator *heap, ons_map *map);

#endif
