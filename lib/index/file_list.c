/* Numbering files by their locations. */
#include "index/file_list.h"

#include "index/location.h"

/* Locations such as "a\\b" and "x/../a/b" are listed apart from "a/b", and yet probably name the
 * same file. This sets the newest file's `first` to the earliest with its normalized location.
 * Returns false if memory runs out. */
static bool link_spellings(ons_file_lister *lister, bool as_spelled)
{
    enum { ANY_SPELLING = 256 }; /* plus a file's kind: the tag of the entries that hold `first` */
    ons_file *files = lister->files->items;
    const uint32_t last = (uint32_t)lister->files->count - 1;
    const ons_text location = ons_text_of(files[last].location);
    const uint64_t tag = ANY_SPELLING + (uint64_t)files[last].kind;
    ons_map_entry *odd = as_spelled ? ons_map_add(lister->heap, &lister->known, tag, location)
                                    : ons_map_find(&lister->known, tag, location);
    if (odd && odd->value == ONS_NONE) {
        const ons_map_entry *plain = ons_map_find(&lister->known, files[last].kind, location);
        odd->value = plain ? plain->value : last;
    }
    const uint32_t first = files[last].first = odd ? odd->value : last;
    if (first != last)
        files[first].overlaps = files[last].overlaps = true;
    return odd || !as_spelled;
}

onnxsize_status ons_list_file(ons_file_lister *lister, ons_bytes *location, uint8_t kind,
                              uint32_t *file, onnxsize_error *error)
{
    ons_files *files = lister->files;
    const size_t size = location->count;
    if (!ONS_RESERVE(lister->heap, *location, size))
        return ONS_NO_MEMORY(error);
    const ons_text spelled = {memcpy(location->items + size, location->items, size), size};
    const uint8_t form = ons_location_normalize(location->items, &location->count);
    const ons_text normal = {location->items, location->count};
    /* Where such a location leads depends on the system and the folder, so keep its spelling. */
    const bool as_spelled = form & (ONS_LOCATION_WINDOWS_ONLY | ONS_LOCATION_CLIMBS);
    ons_map_entry *entry =
        ons_map_add(lister->heap, &lister->known, kind, as_spelled ? spelled : normal);
    if (!entry || !ONS_RESERVE(lister->heap, *files, 1))
        return ONS_NO_MEMORY(error);
    *file = entry->value;
    if (*file == ONS_NONE) {
        const char *copy = ons_arena_copy(lister->heap, lister->arena, normal.data, normal.size);
        const char *original =
            as_spelled ? ons_arena_copy(lister->heap, lister->arena, spelled.data, size) : copy;
        if (!copy || !original)
            return ONS_NO_MEMORY(error);
        *file = entry->value = (uint32_t)files->count;
        files->items[files->count++] =
            (ons_file){.location = copy, .spelled = original, .kind = kind};
        if (!link_spellings(lister, as_spelled))
            return ONS_NO_MEMORY(error);
    }
    files->items[*file].form |= form;
    return ONNXSIZE_OK;
}
