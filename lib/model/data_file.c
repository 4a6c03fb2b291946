/* Calling the resolver, and listing the files that it would be asked for. */
#include "model/data_file.h"

#include "base/abi.h"
#include "index/location.h"
#include "index/ranges.h"
#include "wire/signatures.h"

/* A file's faults are the ONS_LOCATION_* and ONS_FOUND_* bits that apply, and this one. */
enum { IS_LINK = 1 << 15, FOUND_BITS = 0xff00 };

onnxsize_status ons_location_allowed(const char *location, unsigned form, bool any_location,
                                     onnxsize_error *error)
{
    if (form & ONS_LOCATION_ESCAPES && !any_location)
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                        "the location %s is outside the model's folder; if you trust the model, "
                        "allow the folder that it leads to with allowed_dir (--allow-folder)",
                        ONS_PATH(location));
    if (form & ONS_LOCATION_INVALID)
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED, "the location %s cannot be a file's name",
                        ONS_PATH(location));
    return ONNXSIZE_OK;
}

/* Gives the name under which the file is found, or fails as ons_file_allowed does. */
static onnxsize_status find_name(const onnxsize_model *model, const ons_file *file,
                                 const char **name, onnxsize_error *error)
{
    const ons_resolver *resolver = &model->resolver;
    onnxsize_source source = {0};
    *name = file->location;
    if (resolver->free && file->form & (ONS_LOCATION_WINDOWS_ONLY | ONS_LOCATION_ESCAPES) &&
        !(file->form & ONS_LOCATION_INVALID)) {
        const onnxsize_status status =
            resolver->resolve(resolver->user, file->spelled, &source, NULL);
        if (status == ONNXSIZE_ERROR_MEMORY)
            return ONS_NO_MEMORY(error);
        if (status == ONNXSIZE_OK) {
            *name = source.flags & ONS_FOUND_AS_SPELLED ? file->spelled : file->location;
            resolver->close(resolver->user, &source);
            return ONNXSIZE_OK;
        }
    }
    return ons_location_allowed(file->location, file->form, resolver->any_location, error);
}

onnxsize_status ons_file_allowed(const onnxsize_model *model, const ons_file *file,
                                 onnxsize_error *error)
{
    const char *name = NULL;
    return find_name(model, file, &name, error);
}

onnxsize_status ons_file_first_spelling(const onnxsize_model *model, uint32_t *file,
                                        onnxsize_error *error)
{
    const ons_file *files = model->index.files.items;
    const uint32_t both[] = {*file, files[*file].first};
    for (size_t i = 0; both[0] != both[1] && i < ONS_LENGTH(both); i++) {
        const char *name = NULL;
        if (find_name(model, &files[both[i]], &name, NULL) == ONNXSIZE_ERROR_MEMORY)
            return ONS_NO_MEMORY(error);
        if (name != files[both[i]].location) /* a file has that very name */
            return ONNXSIZE_OK;
    }
    *file = both[1];
    return ONNXSIZE_OK;
}

static onnxsize_status call_resolver(const ons_resolver *resolver, const char *location,
                                     onnxsize_source *source, onnxsize_error *error)
{
    onnxsize_error theirs;
    theirs.status = theirs.code = 0;
    theirs.message[0] = '\0';
    const int32_t code = resolver->resolve(resolver->user, location, source, &theirs);
    if (!code)
        return ONNXSIZE_OK;
    if (!theirs.status) {
        const onnxsize_status status = ons_callback(code, "resolve", error);
        ons_error_append(error, " on %s", ONS_PATH(location));
        return status;
    }
    theirs.message[sizeof theirs.message - 1] = '\0';
    ons_error_set(error, theirs.status, "%s", theirs.message);
    if (error)
        error->code = theirs.code ? theirs.code : code;
    return theirs.status;
}

static onnxsize_status resolve(const ons_resolver *resolver, const ons_file *file,
                               onnxsize_source *source, onnxsize_error *error)
{
    const bool ours = resolver->resolve && resolver->free && !(file->form & ONS_LOCATION_INVALID);
    ONS_TRY(
        ons_location_allowed(file->location, file->form, ours || resolver->any_location, error));
    *source = (onnxsize_source){.struct_size = sizeof *source};
    if (resolver->resolve && !ours)
        return call_resolver(resolver, file->location, source, error);
    const onnxsize_status status =
        ours ? resolver->resolve(resolver->user, file->spelled, source, error)
             : ONS_FAIL(error, ONNXSIZE_ERROR_NOT_FOUND,
                        "its data is in %s, but the model has no folder; open it from its path",
                        ONS_PATH(file->location));
    if (status != ONNXSIZE_ERROR_NOT_FOUND)
        return status;
    if (file->location[0] == '#')
        return ONS_FAIL(error, status, ONS_DETACHED, file->location);
    ons_error_append(
        error, ", or say where its data is with base_dir (--data) or onnxsize_model_set_folder");
    return status;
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
                    "%s has %s bytes where the model needs %s, and is %s", ONS_PATH(file->location),
                    ONS_COUNT(size), ONS_COUNT(file->bytes), found.what);
}

onnxsize_status ons_data_file_open(ons_data_file *opened, const onnxsize_model *model,
                                   uint32_t file, onnxsize_error *error)
{
    const ons_file *listed = &model->index.files.items[file];
    opened->model = NULL;
    ONS_TRY(resolve(&model->resolver, listed, &opened->resolved, error));
    opened->model = model;
    opened->file = file;
    const uint32_t found = model->resolver.free ? opened->resolved.flags & FOUND_BITS : 0;
    const bool as_spelled = found & ONS_FOUND_AS_SPELLED;
    opened->resolved.flags ^= found;
    opened->faults = found | (found & ONS_FOUND_MOVED ? 0 : listed->form) |
                     (opened->resolved.flags & ONNXSIZE_SOURCE_LINK ? IS_LINK : 0);
    if (as_spelled)
        opened->faults &= ~(uint32_t)(ONS_LOCATION_BACKSLASHES | ONS_LOCATION_ESCAPES);
    onnxsize_status status =
        ons_source_in(&opened->source, &opened->resolved, "the resolve callback", error);
    opened->source.name = as_spelled ? listed->spelled : listed->location;
    if (status == ONNXSIZE_OK)
        status = check_content(opened, error);
    if (status != ONNXSIZE_OK)
        ons_data_file_close(opened);
    return status;
}

const char *ons_data_file_fault(ons_data_file *opened, int32_t *severity)
{
    static const struct {
        uint16_t bits;
        bool is_error;
        const char *text;
    } faults[] = {
        {IS_LINK, false, "is a symbolic or hard link, which ONNX Runtime follows and onnx refuses"},
        {ONS_FOUND_LINKED_FOLDER, false, "lies in a folder that is a link, which onnx refuses"},
        {ONS_LOCATION_ESCAPES | ONS_FOUND_OUTSIDE, true,
         "leaves the model's folder, which readers refuse"},
        {ONS_LOCATION_BACKSLASHES, true,
         "is spelled with backslashes, which readers follow only on Windows"},
        {ONS_LOCATION_FOLDER_END, true,
         "is spelled as a folder, with a slash after its name, which readers refuse"},
        {ONS_LOCATION_DOTS_PART, false, "has a part of only dots or spaces, which onnx refuses"},
        {ONS_FOUND_MISSING_FOLDER, false,
         "is reached by \"..\" from a folder that is not there, which ONNX Runtime refuses"},
    };
    for (size_t i = 0; i < ONS_LENGTH(faults); i++) {
        if (opened->faults & faults[i].bits) {
            opened->faults &= ~(uint32_t)faults[i].bits;
            *severity = faults[i].is_error ? ONNXSIZE_SEVERITY_ERROR : ONNXSIZE_SEVERITY_WARNING;
            return faults[i].text;
        }
    }
    return NULL;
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
    onnxsize_file ours = {.bytes = needed->bytes, .kind = needed->kind};
    ONS_TRY(find_name(model, needed, &ours.name, error));
    return ONS_STRUCT_OUT(onnxsize_file, file, &ours, error);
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
