/* The caller's sink, fed in chunks that are never too large, with progress reported on the way. */
#ifndef ONS_BASE_OUTLET_H
#define ONS_BASE_OUTLET_H

#include "base/error.h"

typedef struct ons_outlet {
    onnxsize_sink_fn sink;
    void *user;
    const onnxsize_write_options *options; /* from ons_write_options_in */
    uint64_t total;
    uint64_t done;
    uint64_t reported;
} ons_outlet;

/* Passes the bytes on uncopied. `outlet` is an ons_outlet. */
onnxsize_status ons_outlet_put(void *outlet, const void *bytes, size_t size, onnxsize_error *error);

#endif
