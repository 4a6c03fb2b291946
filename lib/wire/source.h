/* Reading a source. If it is a file that the library opened, every read also checks that the file
 * has not been written to, and the file can be mapped. lib/disk supplies the calls for that, so the
 * core needs no operating system. */
#ifndef ONS_WIRE_SOURCE_H
#define ONS_WIRE_SOURCE_H

#include "base/error.h"

typedef struct ons_file_calls ons_file_calls;

/* A file that the library opened. It is the `user` of its source. */
typedef struct ons_open_file {
    const ons_file_calls *calls;
    uint64_t stamp; /* a hash of the file's identity, size and time when it was opened */
} ons_open_file;

/* A whole file in memory. It needs neither its ons_open_file nor a descriptor. */
typedef struct ons_mapped_file {
    const ons_file_calls *calls;
    const uint8_t *data; /* NULL if the system could not map the file */
    uint64_t size;
} ons_mapped_file;

struct ons_file_calls {
    onnxsize_read_fn read; /* with no check */
    /* Fails if the file has been written to since it was opened. */
    onnxsize_status (*check)(const ons_open_file *file, onnxsize_error *error);
    /* Gives NULL if memory runs out. */
    ons_mapped_file *(*map)(const ons_open_file *file, const onnxsize_allocator *heap);
    /* Fails unless the path that the file was opened by still leads to it, unchanged. */
    onnxsize_status (*check_mapped)(const ons_mapped_file *mapped, onnxsize_error *error);
    void (*unmap)(ons_mapped_file *mapped, const onnxsize_allocator *heap);
    uint64_t (*microseconds)(void); /* a steady clock */
};

/* The `read` of such a file's source. It gives EIO once the file has been written to. */
int32_t ons_open_file_read(void *user, uint64_t offset, void *buffer, size_t *size);

/* The file behind a source, or NULL if the source is memory or the caller's callback. */
static inline ons_open_file *ons_source_file(const onnxsize_source *source)
{
    return source->read == ons_open_file_read ? source->user : NULL;
}

/* Fails with ONNXSIZE_ERROR_REFUSED if the source is a file that has been written to. */
onnxsize_status ons_source_check(const onnxsize_source *source, onnxsize_error *error);

/* The same bytes without that check, for whoever reads many small pieces and checks at the end. */
onnxsize_source ons_source_unchecked(const onnxsize_source *source);

/* Reads exactly `size` bytes, which must lie within `source->size`. */
onnxsize_status ons_source_read(const onnxsize_source *source, uint64_t offset, void *buffer,
                                size_t size, onnxsize_error *error);

#endif
