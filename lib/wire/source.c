/* Calling a source's `read` until it has given every byte, and saying why if it cannot. */
#include "wire/source.h"

#include <errno.h>

#include "base/abi.h"

/* Read first and check afterwards. A write changes a file's time before its bytes, so the check
 * notices any write that the read saw. */
int32_t ons_open_file_read(void *user, uint64_t offset, void *buffer, size_t *size)
{
    const ons_open_file *file = user;
    const int32_t code = file->calls->read(user, offset, buffer, size);
    if (code)
        return code;
    return file->calls->check(file, NULL) == ONNXSIZE_OK ? 0 : EIO;
}

onnxsize_status ons_source_check(const onnxsize_source *source, onnxsize_error *error)
{
    const ons_open_file *file = ons_source_file(source);
    return file ? file->calls->check(file, error) : ONNXSIZE_OK;
}

onnxsize_source ons_source_unchecked(const onnxsize_source *source)
{
    const ons_open_file *file = ons_source_file(source);
    onnxsize_source unchecked = *source;
    if (file)
        unchecked.read = file->calls->read;
    return unchecked;
}

onnxsize_status ons_source_read(const onnxsize_source *source, uint64_t offset, void *buffer,
                                size_t size, onnxsize_error *error)
{
    const char *name = source->name ? source->name : "the source";
    if (source->data && size) {
        memcpy(buffer, (const char *)source->data + offset, size);
        return ONNXSIZE_OK;
    }
    for (size_t done = 0, got = 0; done < size; done += got) {
        got = size - done;
        const int32_t code = source->read(source->user, offset + done, (char *)buffer + done, &got);
        if (code == EIO)
            ONS_TRY(ons_source_check(source, error));
        if (code && source->flags & ONNXSIZE_SOURCE_ERRNO)
            return ONS_SYSTEM_FAILED(error, code, name);
        ONS_TRY(ons_callback(code, "read", error));
        ONS_TRY(ons_check_option(got <= size - done, "the read callback's size", error));
        if (!got)
            return ONS_FAIL(error, ONNXSIZE_ERROR_TRUNCATED,
                            "%s ends at %s bytes but had %s; was it changed while being read?",
                            name, ONS_COUNT(offset + done), ONS_COUNT(source->size));
    }
    return ONNXSIZE_OK;
}
