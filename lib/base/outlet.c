/* Chunking and progress for a sink. */
#include "base/outlet.h"

#include "base/arith.h"

onnxsize_status ons_outlet_put(void *outlet, const void *bytes, size_t size, onnxsize_error *error)
{
    ons_outlet *out = outlet;
    const onnxsize_write_options *options = out->options;
    for (const char *next = bytes; size;) {
        const size_t chunk = ons_clamp(options->chunk_size, size);
        const int32_t code = out->sink(out->user, next, chunk);
        if (code)
            return ons_callback(code, "write", error);
        next += chunk;
        size -= chunk;
        out->done += chunk;
        if (out->done - out->reported >= ONS_MIB || out->done == out->total) {
            out->reported = out->done;
            ONS_TRY(ons_progress(options->progress, options->user, out->done, out->total, error));
        }
    }
    return ONNXSIZE_OK;
}
