/* A regular file as a source. Reading it fails once it has been written to. */
#ifndef ONS_DISK_FILE_H
#define ONS_DISK_FILE_H

#include "base/memory.h"
#include "platform/path.h"
#include "wire/source.h"

typedef struct ons_disk_file {
    ons_open_file core; /* first, so that a pointer to either is a pointer to both */
    onnxsize_allocator heap;
    ons_handle handle;
    ons_stat stat;    /* as it was opened */
    const char *real; /* with every link followed; NULL if it is known only by a descriptor */
    char path[];      /* absolute, and its last part may be a link */
} ons_disk_file;

/* Opens the absolute `path`, which messages call `name`. `real` is the same path with every link
 * followed. It may be NULL if the folders of `path` are known to be no links. Anything but a
 * regular file is refused without being opened. */
onnxsize_status ons_disk_open_at(const onnxsize_allocator *heap, const char *path, const char *real,
                                 const char *name, onnxsize_source *source, onnxsize_error *error);

static inline onnxsize_status ons_disk_open(const onnxsize_allocator *heap, const char *path,
                                            const char *name, onnxsize_source *source,
                                            onnxsize_error *error)
{
    return ons_disk_open_at(heap, path, NULL, name, source, error);
}

/* The same for a path as a caller gave it. */
onnxsize_status ons_disk_open_given(const onnxsize_allocator *heap, const char *path,
                                    onnxsize_source *source, onnxsize_error *error);
void ons_disk_close(const onnxsize_source *source);
void ons_disk_free(ons_disk_file *file);

/* The file behind a source, or NULL if it is not one of ours. */
static inline ons_disk_file *ons_disk_of(const onnxsize_source *source)
{
    return (ons_disk_file *)ons_source_file(source);
}

/* A hash of a file's identity, size and time. It is never 0. */
uint64_t ons_stat_stamp(const ons_stat *file);

/* Fails, saying that the file at `path` is not the one that was opened. */
onnxsize_status ons_file_changed(const char *path, onnxsize_error *error);

/* Fails unless a file has the identity, size and time that it had `before`. It looks at the `open`
 * file, or if that is NULL at whatever `path` leads to now. */
onnxsize_status ons_file_check(const ons_disk_file *open, const char *path, const ons_stat *before,
                               onnxsize_error *error);

/* Fails if the file's path leads to another file, or it has been written to, since it was opened.
 */
onnxsize_status ons_disk_check(const ons_disk_file *file, onnxsize_error *error);

/* Whether a save to `path` goes to a pipe, a device or an open descriptor, and what is there. */
int ons_is_stream(const char *path, ons_stat *found, bool *stream);

#endif
