/* Numbering files by their locations. */
#include "index/file_list.h"

#include "index/location.h"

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
    /* What these spellings lead to depends on the system and on what is in the folder. */
    const bool as_spelled = form & (ONS_LOCATION_WINDOWS_ONLY | ONS_LOCATION_CLIMBS);
    ons_map_entry *entry =
        ons_map_add(lister->heap, &lister->known, kind, as_spelled ? spelled : normal);
    if (!entry || !ONS_RESERVE(lister->heap, *files, 1))
        return ONS_NO_MEMORY(error);
    if (entry->value == ONS_NONE) {
        const char *copy = ons_arena_copy(lister->heap, lister->arena, normal.data, normal.size);
        const char *original =
            as_spelled ? ons_arena_copy(lister->heap, lister->arena, spelled.data, size) : copy;
        if (!copy || !original)
            return ONS_NO_MEMORY(error);
        entry->value = (uint32_t)files->count;
        files->items[files->count++] =
            (ons_file){.location = copy, .spelled = original, .kind = kind};
    }
    *file = entry->value;
    files->items[*file].form |= form;
    return ONNXSIZE_OK;
}
