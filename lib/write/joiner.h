/* Passes bytes on in order, with small pieces joined so that they cost few calls. */
#ifndef ONS_WRITE_JOINER_H
#define ONS_WRITE_JOINER_H

#include "wire/cursor.h"

/* The most that is joined. */
#define ONS_JOINED_BYTES (256 * ONS_KIB)

typedef struct ons_joiner {
    const onnxsize_allocator *heap;
    onnxsize_status (*write)(void *user, const void *bytes, size_t size, onnxsize_error *error);
    void *user;
    ons_bytes *waiting; /* borrowed */
} ons_joiner;

/* A large piece is passed on whole and uncopied, and with `uncopied` so is a small one. */
onnxsize_status ons_joiner_put(const ons_joiner *joiner, ons_view piece, bool uncopied,
                               onnxsize_error *error);

/* Adds zeros. */
onnxsize_status ons_joiner_pad(const ons_joiner *joiner, uint64_t size, onnxsize_error *error);

/* Passes on what is waiting. */
onnxsize_status ons_joiner_flush(const ons_joiner *joiner, onnxsize_error *error);

#endif
