/* Listing the blobs of one repository in Hugging Face's cache. */
#include "disk/hub_cache.h"

#include "platform/path.h"

#define HEX_DIGITS "0123456789abcdef"
enum { PREFIX_DIGITS = 2, HASH_DIGITS = 64 };

typedef struct blob_listing {
    const onnxsize_allocator *heap;
    ons_map *blobs;
    ons_path own;    /* the repository's folder of blobs */
    ons_path shared; /* the cache's, ending in a slash; "" if it has none */
    ons_path entry;
    ons_path real;
} blob_listing;

static bool is_shared_blob(const char *real, const char *shared)
{
    if (!ons_path_is_under(real, shared))
        return false;
    const char *prefix = real + strlen(shared);
    if (strspn(prefix, HEX_DIGITS) != PREFIX_DIGITS || prefix[PREFIX_DIGITS] != '/')
        return false;
    const char *hash = prefix + PREFIX_DIGITS + 1;
    return strspn(hash, HEX_DIGITS) == HASH_DIGITS && !hash[HASH_DIGITS];
}

static int add_blob(void *user, const char *name)
{
    blob_listing *listing = user;
    const char *entry = ons_path_join(&listing->entry, listing->own.text, name);
    const char *real = listing->real.text;
    if (ons_sys_real_path(entry, &listing->real) ||
        (strcmp(real, entry) != 0 && !is_shared_blob(real, listing->shared.text)))
        return 0;
    return ons_map_add(listing->heap, listing->blobs, 0, ons_text_of(real)) ? 0 : ENOMEM;
}

onnxsize_status ons_hub_cache_blobs(const onnxsize_allocator *heap, const char *folder,
                                    ons_map *blobs, onnxsize_error *error)
{
    /* Find the first "models--NAME/snapshots/" in the path (or "datasets--", "spaces--"). A later
     * one could be part of a download, which must not be able to widen what is permitted. */
    const char *end = folder;
    const char *name = NULL;
    do {
        end = strstr(end + 1, "/snapshots/");
        if (!end)
            return ONNXSIZE_OK;
        for (name = end; name > folder && name[-1] != '/';)
            name--;
    } while (!strstr(name, "s--") || strstr(name, "s--") > end);
    blob_listing *listing = ons_allocate(heap, 1, sizeof *listing);
    if (!listing)
        return ONS_NO_MEMORY(error);
    listing->heap = heap;
    listing->blobs = blobs;
    ons_path_set(&listing->own, (ons_text){folder, (size_t)(end - folder)});
    ons_path_add(&listing->own, ons_text_of("/blobs"));
    ons_path_set(&listing->shared, (ons_text){folder, (size_t)(name - folder)});
    ons_path_add(&listing->shared, ons_text_of("blobs/"));
    ons_stat marker;
    ons_path_join(&listing->entry, listing->shared.text, ".huggingface-shared-blobs");
    if (ons_sys_stat(listing->entry.text, false, &marker) || marker.kind != ONS_REGULAR)
        listing->shared.text[0] = '\0';
    /* If the blobs cannot be listed, none is permitted, and opening one then reports that. */
    const int code = ons_sys_list(listing->own.text, add_blob, listing);
    ons_free(heap, listing);
    return code == ENOMEM ? ONS_NO_MEMORY(error) : ONNXSIZE_OK;
}
