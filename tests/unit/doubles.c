/* The caller's side of each callback. */
#include "doubles.h"

#include <stdlib.h>
#include <string.h>

int32_t fault_next(fault *plan)
{
    return plan && ++plan->calls == plan->at ? FAULT_CODE : 0;
}

bool fault_struck(const fault *plan)
{
    return plan->at && plan->calls >= plan->at;
}

/* Lies before each block, so that one which strays to the C library's free is caught. */
typedef union header {
    size_t size;
    max_align_t alignment;
} header;

static void *heap_reallocate(void *user, void *memory, size_t size)
{
    enum { DIRT = 0xa5, MOST_DIRT = 4096 }; /* so that nothing can rely on fresh zeros */
    heap *counts = user;
    header *block = memory ? (header *)memory - 1 : NULL;
    const size_t before = block ? block->size : 0;
    if (!size) {
        REQUIRE(block && counts->blocks);
        counts->blocks--;
        counts->bytes -= before;
        free(block);
        return NULL;
    }
    if (fault_next(&counts->fault))
        return NULL;
    block = realloc(block, sizeof *block + size);
    REQUIRE(block);
    block->size = size;
    if (size > before)
        memset((char *)(block + 1) + before, DIRT,
               size - before < MOST_DIRT ? size - before : MOST_DIRT);
    counts->blocks += !memory;
    counts->bytes += size - before;
    if (counts->bytes > counts->peak)
        counts->peak = counts->bytes;
    return block + 1;
}

onnxsize_allocator heap_allocator(heap *counts)
{
    return (onnxsize_allocator){heap_reallocate, counts};
}

int32_t capture_write(void *user, const void *bytes, size_t size)
{
    capture *out = user;
    REQUIRE(!out->failed);
    out->calls++;
    if (size > out->largest)
        out->largest = size;
    const int32_t code = fault_next(out->fault);
    out->failed = code != 0;
    if (!code)
        message_append(&out->bytes, bytes, size);
    return code;
}

int32_t feed_read(void *user, uint64_t offset, void *buffer, size_t *size)
{
    feed *from = user;
    from->calls++;
    const int32_t code = fault_next(from->fault);
    if (code)
        return code;
    const uint64_t end = message_size(from->bytes);
    const uint64_t left = offset < end ? end - offset : 0;
    if (*size > left)
        *size = (size_t)left;
    if (from->most && *size > from->most)
        *size = from->most;
    if (!*size)
        return 0;
    message_read(from->bytes, offset, buffer, *size);
    from->total += *size;
    if (offset + *size > from->furthest)
        from->furthest = offset + *size;
    return 0;
}

onnxsize_source feed_source(feed *from)
{
    return (onnxsize_source){.struct_size = sizeof(onnxsize_source),
                             .size = message_size(from->bytes),
                             .read = feed_read,
                             .user = from};
}

message *folder_add(folder *files, const char *name)
{
    REQUIRE(files->count < MOST_FILES && strlen(name) < LONGEST_NAME);
    REQUIRE(!folder_find(files, name));
    struct folder_file *file = &files->files[files->count++];
    *file = (struct folder_file){0};
    memcpy(file->name, name, strlen(name) + 1);
    return &file->bytes;
}

struct folder_file *folder_find(folder *files, const char *name)
{
    for (size_t i = 0; i < files->count; i++)
        if (!strcmp(files->files[i].name, name))
            return &files->files[i];
    return NULL;
}

/* Relative, with '/' between its parts, none of them empty, "." or "..". */
static bool is_clean_location(const char *location)
{
    for (const char *part = location;; part++) {
        const size_t size = strcspn(part, "/\\");
        if (size <= 2 && strspn(part, ".") >= size)
            return false;
        part += size;
        if (*part != '/')
            return !*part;
    }
}

int32_t folder_resolve(void *user, const char *location, onnxsize_source *source,
                       onnxsize_error *error)
{
    folder *files = user;
    REQUIRE(is_clean_location(location));
    REQUIRE(source->struct_size == sizeof *source && !source->size && !source->data);
    files->asked++;
    const int32_t code = fault_next(files->fault);
    if (code)
        return code;
    struct folder_file *file = folder_find(files, location);
    if (!file) {
        error->status = ONNXSIZE_ERROR_NOT_FOUND;
        memcpy(error->message, "not in this folder", sizeof "not in this folder");
        return 1;
    }
    file->feed.bytes = &file->bytes;
    file->feed.fault = files->fault;
    *source = feed_source(&file->feed);
    if (!files->by_callback) {
        source->data = file->bytes.data;
        source->read = NULL;
    }
    files->open++;
    return 0;
}

void folder_close(void *user, onnxsize_source *source)
{
    folder *files = user;
    REQUIRE(files->open && source->user);
    files->open--;
}

void folder_free(folder *files)
{
    REQUIRE(!files->open);
    while (files->count)
        message_free(&files->files[--files->count].bytes);
}

bool is_showable(const char *text)
{
    static const uint32_t least[] = {' ', 0xa0, 0x800, 0x10000}; /* for each length */
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        const unsigned lead = *next++;
        if ((lead & 0xc0) == 0x80 || lead >= 0xf8)
            return false;
        const unsigned more = (unsigned)((lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0));
        uint32_t point = lead & (0x7fU >> more);
        for (unsigned i = 0; i < more; i++) {
            if ((*next & 0xc0) != 0x80)
                return false;
            point = point << 6 | (*next++ & 0x3fU);
        }
        const bool surrogate = point >= 0xd800 && point < 0xe000;
        if (point < least[more] || point == 0x7f || surrogate || point > 0x10ffff)
            return false;
    }
    return *text;
}
