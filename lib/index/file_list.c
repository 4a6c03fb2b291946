/* Numbering files by their locations. */
#include "index/file_list.h"

#include "index/location.h"

onnxsize_status ons_list_file(ons_file_lister *lister, ons_bytes *location, uint8_t kind,
                              uint32_t *file, onnxsize_error *error)
{
    ons_files *files = lister->files;
    const uint8_t form = ons_location_normalize(location->items, &location->count);
    ons_map_entry *entry =
        ons_map_add(lister->heap, &lister->known, 0, (ons_text){location->items, location->count});
    if (!entry || !ONS_RESERVE(lister->heap, *files, 1))
        return ONS_NO_MEMORY(error);
    if (entry->value == ONS_NONE) {
        const char *copy = ons_arena_copy(lister->heap, lister->arena, entry->key, entry->size);
        if (!copy)
            return ONS_NO_MEMORY(error);
        entry->value = (uint32_t)files->count;
        files->items[files->count++] = (ons_file){.location = copy, .kind = kind};
    }
    *file = entry->value;
    files->items[*file].form |= form;
    return ONNXSIZE_OK;
}
