/* Chunking and progress for a sink. */
#include "base/sink.h"

#include "base/arith.h"

onnxsize_status ons_sink_put(void *user, const void *bytes, size_t size, onnxsize_error *error)
{
    ons_sink *out = user;
    const onnxsize_write_options *options = out->options;
    /* Progress is reported between chunks, so with a progress callback they are kept small. */
    const uint64_t most =
        options->progress ? ons_min(options->chunk_size, 8 * ONS_MIB) : options->chunk_size;
    for (const char *next = bytes; size;) {
        const size_t chunk = ons_clamp(most, size);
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
