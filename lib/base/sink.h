/* The caller's sink, fed in chunks that are never too large, with progress reported on the way. */
#ifndef ONS_BASE_SINK_H
#define ONS_BASE_SINK_H

#include "base/error.h"

typedef struct ons_sink {
    onnxsize_sink_fn sink;
    void *user;
    const onnxsize_write_options *options; /* from ons_write_options_in */
    uint64_t total;
    uint64_t done;
    uint64_t reported;
} ons_sink;

/* Passes the bytes on uncopied. `user` is an ons_sink. */
onnxsize_status ons_sink_put(void *user, const void *bytes, size_t size, onnxsize_error *error);

#endif
