/* A crit-bit tree. A key is read as symbols of nine bits: the bytes of its tag, then its own bytes
 * with PRESENT set, and then zeros. */
#include "base/map.h"

enum {
    TAG_BYTES = 8,
    PRESENT = 0x100, /* marks a byte of the key, so that a key differs from its own prefix */
    BIT_SLOTS = 16,  /* bit positions for each symbol, of which nine are used */
    LONGEST_KEY = UINT32_MAX / BIT_SLOTS - TAG_BYTES - 1
};

#define LEAF UINT32_C(0x80000000) /* in a link: the entry's key, not its fork */

static unsigned symbol(uint64_t tag, ons_text key, size_t at)
{
    if (at < TAG_BYTES)
        return (unsigned)(tag >> (8 * (TAG_BYTES - 1 - at))) & 0xff;
    at -= TAG_BYTES;
    return at < key.size ? PRESENT | (unsigned)(uint8_t)key.data[at] : 0;
}

static unsigned side(uint64_t tag, ons_text key, uint32_t bit)
{
    return (symbol(tag, key, bit / BIT_SLOTS) & ((unsigned)PRESENT >> (bit % BIT_SLOTS))) != 0;
}

/* An entry that shares the longest prefix with the key. If a fork tests a bit beyond the key's end,
 * every entry under it shares the same prefix with the key, so any will do. */
static ons_map_entry *closest(const ons_map *map, uint64_t tag, ons_text key)
{
    uint32_t link = map->root;
    while (!(link & LEAF)) {
        const ons_map_entry *fork = &map->entries.items[link];
        if (fork->bit / BIT_SLOTS > TAG_BYTES + key.size)
            break;
        link = fork->child[side(tag, key, fork->bit)];
    }
    return &map->entries.items[link & ~LEAF];
}

static bool holds(const ons_map_entry *entry, uint64_t tag, ons_text key)
{
    return entry->tag == tag && entry->size == key.size &&
           (!key.size || !memcmp(entry->key, key.data, key.size));
}

ons_map_entry *ons_map_find(const ons_map *map, uint64_t tag, ons_text key)
{
    if (!map->entries.count)
        return NULL;
    ons_map_entry *entry = closest(map, tag, key);
    return holds(entry, tag, key) ? entry : NULL;
}

static uint32_t first_difference(const ons_map_entry *entry, uint64_t tag, ons_text key)
{
    const ons_text other = {entry->key, entry->size};
    uint32_t at = 0;
    unsigned difference = 0;
    while (!(difference = symbol(tag, key, at) ^ symbol(entry->tag, other, at)))
        at++;
    uint32_t bit = at * BIT_SLOTS;
    for (; !(difference & PRESENT); difference <<= 1)
        bit++;
    return bit;
}

ons_map_entry *ons_map_add(const onnxsize_allocator *heap, ons_map *map, uint64_t tag, ons_text key)
{
    const uint32_t index = (uint32_t)map->entries.count;
    if (key.size > LONGEST_KEY || index == LEAF || !ONS_RESERVE(heap, map->entries, 1))
        return NULL;
    ons_map_entry *near = index ? closest(map, tag, key) : NULL;
    if (near && holds(near, tag, key))
        return near;
    const char *copy = ons_arena_copy(heap, &map->keys, key.data, key.size);
    if (!copy)
        return NULL;
    ons_map_entry *entry = &map->entries.items[map->entries.count++];
    *entry = (ons_map_entry){tag, copy, (uint32_t)key.size, ONS_NONE, 0, {0, 0}};
    if (!near) {
        map->root = LEAF;
        return entry;
    }
    entry->bit = first_difference(near, tag, key);
    uint32_t *link = &map->root;
    while (!(*link & LEAF) && map->entries.items[*link].bit < entry->bit) {
        ons_map_entry *fork = &map->entries.items[*link];
        link = &fork->child[side(tag, key, fork->bit)];
    }
    const unsigned mine = side(tag, key, entry->bit);
    entry->child[mine] = index | LEAF;
    entry->child[!mine] = *link;
    *link = index;
    return entry;
}

void ons_map_free(const onnxsize_allocator *heap, ons_map *map)
{
    ons_free(heap, map->entries.items);
    ons_arena_free(heap, &map->keys);
    *map = (ons_map){0};
}
