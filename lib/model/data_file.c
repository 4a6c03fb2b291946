/* Calling the resolver, and listing the files that it would be asked for. */
#include "model/data_file.h"

#include "base/abi.h"
#include "index/location.h"
#include "index/ranges.h"
#include "wire/signatures.h"

onnxsize_status ons_file_allowed(const onnxsize_model *model, const ons_file *file,
                                 onnxsize_error *error)
{
    if (file->form & ONS_LOCATION_ESCAPES && !model->resolver.any_location)
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                        "the location %s is outside the model's folder; if you trust the model, "
                        "allow the folder that it leads to (--allow-folder)",
                        ONS_QUOTE_C(file->location));
    if (file->form & ONS_LOCATION_INVALID)
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED, "the location %s cannot be a file's name",
                        ONS_QUOTE_C(file->location));
    return ONNXSIZE_OK;
}

static onnxsize_status resolve(const ons_resolver *resolver, const char *location,
                               onnxsize_source *source, onnxsize_error *error)
{
    if (!resolver->resolve)
        return ONS_FAIL(error, ONNXSIZE_ERROR_NOT_FOUND,
                        "its data is in %s, but the model has no folder; open it from its path, or "
                        "say where its data is (--data, base_dir, onnxsize_model_set_folder)",
                        ONS_QUOTE_C(location));
    *source = (onnxsize_source){.struct_size = sizeof *source};
    if (resolver->free) /* our own, which fails as any function of the library does */
        return resolver->resolve(resolver->user, location, source, error);
    onnxsize_error theirs;
    theirs.status = theirs.code = 0;
    theirs.message[0] = '\0';
    const int32_t code = resolver->resolve(resolver->user, location, source, &theirs);
    if (!code)
        return ONNXSIZE_OK;
    if (!theirs.status) {
        const onnxsize_status status = ons_callback(code, "resolve", error);
        ons_error_append(error, " on %s", ONS_QUOTE_C(location));
        return status;
    }
    theirs.message[sizeof theirs.message - 1] = '\0';
    ons_error_set(error, theirs.status, "%s", theirs.message);
    if (error)
        error->code = theirs.code ? theirs.code : code;
    return theirs.status;
}

/* A file of just the size that the model needs is taken on trust, unread. Any other may be the
 * wrong one, which its first bytes can tell. */
static onnxsize_status check_content(const ons_data_file *opened, onnxsize_error *error)
{
    const ons_file *file = &opened->model->index.files.items[opened->file];
    const uint64_t size = opened->source.size;
    ons_signature found = {NULL, false};
    if (size < file->bytes || (size > file->bytes && file->begins_with_numbers))
        ONS_TRY(ons_signature_of(&opened->source, &found, error));
    if (!found.what || (size > file->bytes && !found.certain))
        return ONNXSIZE_OK;
    return ONS_FAIL(error, size < file->bytes ? ONNXSIZE_ERROR_TRUNCATED : ONNXSIZE_ERROR_FORMAT,
                    "%s has %s bytes where the model needs %s, and is %s",
                    ONS_QUOTE_C(file->location), ONS_COUNT(size), ONS_COUNT(file->bytes),
                    found.what);
}

onnxsize_status ons_data_file_open(ons_data_file *opened, const onnxsize_model *model,
                                   uint32_t file, onnxsize_error *error)
{
    const ons_file *listed = &model->index.files.items[file];
    opened->model = NULL;
    ONS_TRY(ons_file_allowed(model, listed, error));
    ONS_TRY(resolve(&model->resolver, listed->location, &opened->resolved, error));
    opened->model = model;
    opened->file = file;
    onnxsize_status status = ons_source_in(&opened->source, &opened->resolved, error);
    opened->source.name = listed->location;
    if (status == ONNXSIZE_OK)
        status = check_content(opened, error);
    if (status != ONNXSIZE_OK)
        ons_data_file_close(opened);
    return status;
}

void ons_data_file_close(ons_data_file *opened)
{
    const onnxsize_model *model = opened->model;
    opened->model = NULL;
    if (model && model->resolver.close)
        model->resolver.close(model->resolver.user, &opened->resolved);
}

uint64_t onnxsize_model_file_count(const onnxsize_model *model)
{
    return model ? model->index.files.count : 0;
}

onnxsize_status onnxsize_model_file(const onnxsize_model *model, uint64_t index,
                                    onnxsize_file *file, onnxsize_error *error)
{
    if (!model || !file)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(index, model->index.files.count, "file", error));
    const ons_file *needed = &model->index.files.items[index];
    ONS_TRY(ons_file_allowed(model, needed, error));
    const onnxsize_file ours = {
        .bytes = needed->bytes, .name = needed->location, .kind = needed->kind};
    return ons_struct_out(file, &ours, sizeof ours, error);
}

static onnxsize_status find_sizes(const onnxsize_model *model, uint64_t *sizes,
                                  onnxsize_error *error)
{
    for (uint32_t i = 0; i < model->index.files.count; i++) {
        ons_data_file opened;
        const onnxsize_status status = ons_data_file_open(&opened, model, i, NULL);
        if (status == ONNXSIZE_ERROR_MEMORY)
            return ONS_NO_MEMORY(error);
        sizes[i] = status == ONNXSIZE_OK ? opened.source.size : ONNXSIZE_NONE;
        ons_data_file_close(&opened);
    }
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_model_file_usage(const onnxsize_model *model, uint64_t *used,
                                          uint64_t *sizes, onnxsize_error *error)
{
    if (!model)
        return ONS_NULL_ARGUMENT(error);
    if (sizes)
        ONS_TRY(find_sizes(model, sizes, error));
    if (!used)
        return ONNXSIZE_OK;
    ons_file_ranges ranges = {0};
    const onnxsize_status status = ons_index_ranges(&model->index, &ranges, error);
    memset(used, 0, model->index.files.count * sizeof *used);
    for (size_t i = 0; status == ONNXSIZE_OK && i < ranges.count; i++) {
        const ons_file_range *range = &ranges.items[i];
        if (range->end != UINT64_MAX)
            used[range->file] += range->end - range->start;
        else if (sizes && sizes[range->file] != ONNXSIZE_NONE)
            used[range->file] = sizes[range->file];
    }
    ons_free(&model->heap, ranges.items);
    return status;
}
