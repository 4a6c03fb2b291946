/* Opens a model's file through the folder or resolver that owns it, and checks what it holds. */
#include "model/data_file.h"

#include "base/abi.h"
#include "index/location.h"
#include "wire/signatures.h"

/* ---- Where a file is ------------------------------------------------------------------------ */

/* The model that opens this file, and the file's number there: a side file may be borrowed. */
static ons_lent_file owner_of(const onnxsize_model *model, uint32_t file)
{
    const bool lent = model->lent_files && model->lent_files[file].model;
    return lent ? model->lent_files[file] : (ons_lent_file){model, file};
}

/* NULL if the file's owner has no folder. */
static const ons_place *place_of(const onnxsize_model *model, uint32_t file)
{
    const ons_lent_file owner = owner_of(model, file);
    return owner.model->folder ? &owner.model->folder->places[owner.file] : NULL;
}

const char *ons_model_file_path(const onnxsize_model *model, uint32_t file)
{
    const ons_place *place = place_of(model, file);
    return place ? place->path : NULL;
}

static bool is_found_as_spelled(const onnxsize_model *model, uint32_t file)
{
    const ons_place *place = place_of(model, file);
    return place && place->form & ONS_LOCATION_AS_SPELLED;
}

const char *ons_model_file_name(const onnxsize_model *model, uint32_t file)
{
    const ons_file *listed = &model->index.files.items[file];
    return is_found_as_spelled(model, file) ? listed->spelled : listed->location;
}

uint32_t ons_first_spelling(const onnxsize_model *model, uint32_t file)
{
    const uint32_t first = model->index.files.items[file].first;
    return is_found_as_spelled(model, file) || is_found_as_spelled(model, first) ? file : first;
}

onnxsize_status ons_file_allowed(const onnxsize_model *model, const ons_file *file,
                                 onnxsize_error *error)
{
    const ons_lent_file owner = owner_of(model, (uint32_t)(file - model->index.files.items));
    const ons_folder *folder = owner.model->folder;
    const unsigned form = folder ? folder->places[owner.file].form : file->form;
    if (form & ONS_LOCATION_ESCAPES && !(folder && folder->any_location))
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                        "the location %s is outside the model's folder; if you trust the model, "
                        "allow the folder that it leads to with %s",
                        ONS_PATH(file->location), ons_model_spell(model, ONS_TERM_ALLOWED));
    if (form & ONS_LOCATION_INVALID)
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED, "the location %s cannot be a file's name",
                        ONS_PATH(file->location));
    return ONNXSIZE_OK;
}

/* ---- Borrowed side files -------------------------------------------------------------------- */

/* Fills `names` with the side files that `from` has a way to open. */
static bool list_side_files(const onnxsize_allocator *heap, const onnxsize_model *from,
                            ons_map *names)
{
    for (uint32_t i = 0; i < from->index.files.count; i++) {
        const ons_file *file = &from->index.files.items[i];
        const onnxsize_model *owner = owner_of(from, i).model;
        if (file->kind != ONNXSIZE_FILE_SIDE || !(owner->folder || owner->resolver.resolve))
            continue;
        ons_map_entry *entry = ons_map_add(heap, names, 0, ons_text_of(file->spelled));
        if (!entry)
            return false;
        entry->value = i;
    }
    return true;
}

onnxsize_status ons_model_borrow_side_files(onnxsize_model *model, const onnxsize_model *from,
                                            onnxsize_error *error)
{
    const ons_files *files = &model->index.files;
    ons_map names = {0};
    bool done = list_side_files(&model->heap, from, &names);
    if (done && names.entries.count && !model->lent_files) {
        model->lent_files =
            ons_allocate_zeroed(&model->heap, files->count, sizeof *model->lent_files);
        done = model->lent_files;
    }
    for (uint32_t i = 0; done && names.entries.count && i < files->count; i++) {
        const ons_map_entry *entry = ons_map_find(&names, 0, ons_text_of(files->items[i].spelled));
        if (entry && files->items[i].kind == ONNXSIZE_FILE_SIDE) {
            model->lent_files[i] = owner_of(from, entry->value);
            model->resolver.thread_safe &= from->resolver.thread_safe;
        }
    }
    ons_map_free(&model->heap, &names);
    return done ? ONNXSIZE_OK : ONS_NO_MEMORY(error);
}

/* ---- Opening -------------------------------------------------------------------------------- */

onnxsize_status ons_refuse_detached(const onnxsize_model *model, onnxsize_status status,
                                    const char *location, onnxsize_error *error)
{
    return ONS_FAIL(error, status,
                    "the data is at %s, which is no file: the model was detached from its weights, "
                    "so give them back with %s",
                    ONS_PATH(location), ons_model_spell(model, "onnxsize_model_attach"));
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

/* Fills in `resolved`, the way to close it, and what the folder found. */
static onnxsize_status ask_owner(ons_data_file *opened, const onnxsize_model *model,
                                 uint32_t number, onnxsize_error *error)
{
    const char *location = model->index.files.items[number].location;
    const ons_lent_file owner = owner_of(model, number);
    const ons_folder *folder = owner.model->folder;
    const ons_resolver *resolver = &owner.model->resolver;
    *opened = (ons_data_file){.file = number,
                              .resolved = {.struct_size = sizeof opened->resolved},
                              .close = folder ? folder->close : resolver->close,
                              .close_user = resolver->user};
    if (resolver->resolve)
        return call_resolver(resolver, location, &opened->resolved, error);
    const onnxsize_status status =
        folder ? folder->open(folder, owner.file, &opened->resolved, &opened->faults, error)
               : ONS_FAIL(error, ONNXSIZE_ERROR_NOT_FOUND,
                          "its data is in %s, but the model has no folder; open it from its path",
                          ONS_PATH(location));
    if (status != ONNXSIZE_ERROR_NOT_FOUND)
        return status;
    if (ons_location_is_detached(location))
        return ons_refuse_detached(model, status, location, error);
    ons_error_append(error, ", or say where its data is with %s",
                     ons_model_spell(model, ONS_TERM_FOLDER));
    return status;
}

/* The ONS_LOCATION_* flags that apply to the file as it was found. */
static unsigned form_as_found(const onnxsize_model *model, uint32_t number)
{
    const ons_place *place = place_of(model, number);
    const unsigned form = model->index.files.items[number].form;
    if (place && place->named)
        return 0;
    if (!is_found_as_spelled(model, number))
        return form;
    return (form & ~(unsigned)(ONS_LOCATION_BACKSLASHES | ONS_LOCATION_ESCAPES)) |
           (place->form & ONS_LOCATION_ESCAPES);
}

/* A file of exactly the size that the model needs is not read here. One of any other size may be
 * the wrong file, so its first bytes are compared with the formats that we know. */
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
    opened->model = NULL;
    ONS_TRY(ons_file_allowed(model, &model->index.files.items[file], error));
    ONS_TRY(ask_owner(opened, model, file, error));
    opened->model = model;
    opened->faults |= form_as_found(model, file) |
                      (opened->resolved.flags & ONNXSIZE_SOURCE_LINK ? ONS_FOUND_LINK : 0);
    onnxsize_status status =
        ons_source_in(&opened->source, &opened->resolved, "the resolve callback", error);
    opened->source.name = ons_model_file_name(model, file);
    if (status == ONNXSIZE_OK)
        status = check_content(opened, error);
    if (status != ONNXSIZE_OK)
        ons_data_file_close(opened);
    return status;
}

onnxsize_status ons_data_file_holds(const ons_data_file *opened, const ons_tensor *tensor,
                                    onnxsize_error *error)
{
    const onnxsize_source *source = &opened->source;
    if (tensor->offset + tensor->bytes <= source->size)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_TRUNCATED,
                    "%s ends at %s bytes but %s are needed; was the download cut short?",
                    ONS_PATH(source->name), ONS_COUNT(source->size),
                    ONS_COUNT(opened->model->index.files.items[opened->file].bytes));
}

const char *ons_data_file_fault(ons_data_file *opened, int32_t *severity)
{
    static const struct {
        uint16_t bits;
        bool is_error;
        const char *text;
    } faults[] = {
        {ONS_FOUND_LINK, false,
         "is a symbolic or hard link, which ONNX Runtime follows and onnx refuses"},
        {ONS_FOUND_LINKED_FOLDER, false, "lies in a folder that is a link, which onnx refuses"},
        {ONS_LOCATION_ESCAPES, true, "leaves the model's folder, which readers refuse"},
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
    const bool is_open = opened->model;
    opened->model = NULL;
    if (is_open && opened->close)
        opened->close(opened->close_user, &opened->resolved);
}
