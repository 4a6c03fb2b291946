/* Taking sized structs from the caller and handing them back. */
#include "base/abi.h"

#include "base/arith.h"

/* No struct of ours will reach this size, so a larger `struct_size` was never set. */
enum { LARGEST_STRUCT = 4096 };

static onnxsize_status stated_size(const void *theirs, size_t *size, const char *type,
                                   const char *call, onnxsize_error *error)
{
    uint32_t stated = 0;
    memcpy(&stated, theirs, sizeof stated);
    *size = stated;
    if (stated && stated <= LARGEST_STRUCT && stated % sizeof(void *) == 0)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                    "%s was given an %s whose struct_size is %s; set it to sizeof(%s)", call, type,
                    ONS_COUNT(stated), type);
}

onnxsize_status ons_struct_in(void *ours, size_t size, const void *theirs, const char *type,
                              const char *call, onnxsize_error *error)
{
    if (!theirs)
        return ONNXSIZE_OK;
    size_t their_size = 0;
    ONS_TRY(stated_size(theirs, &their_size, type, call, error));
    for (size_t i = size; i < their_size; i++)
        if (((const char *)theirs)[i])
            return ONS_FAIL(
                error, ONNXSIZE_ERROR_ARGUMENT,
                "%s was given an %s that sets a field, at byte %s, that needs a later libonnxsize",
                call, type, ONS_COUNT(i));
    memcpy(ours, theirs, ons_clamp(their_size, size));
    const uint32_t our_size = (uint32_t)size;
    memcpy(ours, &our_size, sizeof our_size);
    return ONNXSIZE_OK;
}

onnxsize_status ons_struct_out(void *theirs, const void *ours, size_t size, const char *type,
                               const char *call, onnxsize_error *error)
{
    size_t their_size = 0;
    ONS_TRY(stated_size(theirs, &their_size, type, call, error));
    const size_t skip = sizeof(uint32_t);
    memcpy((char *)theirs + skip, (const char *)ours + skip, ons_clamp(their_size, size) - skip);
    return ONNXSIZE_OK;
}

void ons_struct_init(void *theirs, size_t their_size, const void *defaults, size_t size)
{
    const uint32_t stated = (uint32_t)their_size;
    if (!theirs || their_size < sizeof stated || their_size > LARGEST_STRUCT)
        return;
    memset(theirs, 0, their_size);
    memcpy(theirs, defaults, ons_clamp(their_size, size));
    memcpy(theirs, &stated, sizeof stated);
}

onnxsize_status ons_check_option(bool valid, const char *name, onnxsize_error *error)
{
    if (valid)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "the value of %s is out of range", name);
}

void onnxsize_write_options_init(onnxsize_write_options *options, size_t size)
{
    const onnxsize_write_options defaults = {.chunk_size = ONS_MIB};
    ons_struct_init(options, size, &defaults, sizeof defaults);
}

onnxsize_status ons_write_options_in(onnxsize_write_options *ours,
                                     const onnxsize_write_options *theirs, const char *call,
                                     onnxsize_error *error)
{
    onnxsize_write_options_init(ours, sizeof *ours);
    ONS_TRY(ONS_STRUCT_IN(onnxsize_write_options, ours, theirs, call, error));
    ONS_TRY(ons_check_option(ours->chunk_size > 0, "chunk_size", error));
    ONS_TRY(ons_check_option(!ours->reserved, "reserved", error));
    ONS_TRY(ons_check_option(ours->flags < 2 * ONNXSIZE_WRITE_PRUNE, "flags", error));
    return ons_check_option((uint32_t)ours->sync <= ONNXSIZE_SYNC_NEVER, "sync", error);
}

onnxsize_status ons_source_in(onnxsize_source *ours, const onnxsize_source *theirs,
                              const char *call, onnxsize_error *error)
{
    const uint32_t flags = ONNXSIZE_SOURCE_THREAD_SAFE | ONNXSIZE_SOURCE_ERRNO |
                           ONNXSIZE_SOURCE_LINK | ONNXSIZE_SOURCE_CHEAP;
    *ours = (onnxsize_source){0};
    ONS_TRY(ONS_STRUCT_IN(onnxsize_source, ours, theirs, call, error));
    if (ours->size && !ours->data && !ours->read)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "a source needs `data` or `read`");
    ONS_TRY(ons_check_option(!(ours->flags & ~flags), "a source's flags", error));
    return ons_check_option(ours->size <=
                                ons_min(ours->data ? SIZE_MAX : UINT64_MAX, ONS_MAX_BYTES),
                            "a source's size", error);
}

uint32_t onnxsize_version(void)
{
    return ONNXSIZE_VERSION;
}
