/* Opening a model by its path, and closing its file. */
#include "base/abi.h"
#include "disk/file.h"
#include "disk/stage_path.h"
#include "model/model.h"

/* Adds to the error for a missing model what the stage beside it shows, if there is one. */
static onnxsize_status explain_missing(const char *model, onnxsize_error *error)
{
    ons_path stage;
    ons_stat found;
    if (ons_sys_stat(ons_stage_of(&stage, model), false, &found))
        return ONNXSIZE_ERROR_NOT_FOUND;
    const char *names = ons_path_add(&stage, ons_text_of("/" ONS_STAGE_NAMES));
    if (ons_sys_stat(names, false, &found) == ENOENT) {
        ons_error_append(error,
                         "; a save to it is still writing, or was killed before it was done");
        return ONNXSIZE_ERROR_NOT_FOUND;
    }
    return ONS_FAIL(
        error, ONNXSIZE_ERROR_INTERRUPTED,
        "a save to %s was interrupted while it put its files in place, or is doing so now; nothing "
        "is lost: keep %s, and save to this path, in place if you like, or call onnxsize_recover",
        ONS_PATH(model), ONS_PATH(ons_stage_of(&stage, model)));
}

/* A save that replaces a model moves the old file into its stage and removes it there. On NFS and
 * older Windows that file stays for as long as it is open, and so the stage stays too. Once the
 * file is closed and unmapped the stage is empty, and removing an empty stage harms no other save.
 */
static void close_model_file(ons_disk_file *file)
{
    ons_path stage;
    const bool replaced = ons_disk_check(file, NULL) != ONNXSIZE_OK;
    (void)ons_sys_close(&file->handle);
    if (replaced)
        (void)ons_sys_remove_folder(ons_stage_of(&stage, file->path));
}

static void free_model_file(const onnxsize_allocator *heap, void *file)
{
    (void)heap;
    close_model_file(file);
    ons_disk_free(file);
}

void onnxsize_model_close_file(onnxsize_model *model)
{
    if (model && model->free_source == free_model_file)
        close_model_file(model->source_owner);
}

onnxsize_status onnxsize_model_open_file(const char *path, const onnxsize_open_options *options,
                                         onnxsize_model **model, onnxsize_error *error)
{
    if (model)
        *model = NULL;
    if (!path || !model)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_open_options known;
    onnxsize_open_options_init(&known, sizeof known);
    ONS_TRY(ONS_STRUCT_IN(onnxsize_open_options, &known, options, __func__, error));
    const onnxsize_allocator heap = ons_heap(known.allocator);
    onnxsize_source source;
    onnxsize_status status = ons_disk_open_given(&heap, path, &source, error);
    if (status != ONNXSIZE_OK)
        return status == ONNXSIZE_ERROR_NOT_FOUND ? explain_missing(path, error) : status;
    status = onnxsize_model_open(&source, &known, model, error);
    if (status != ONNXSIZE_OK) {
        ons_disk_close(&source);
        return status;
    }
    ons_model_own_source(*model, source.user, free_model_file);
    if (!known.resolve)
        status = onnxsize_model_set_folder(*model, NULL, NULL, error);
    if (status != ONNXSIZE_OK) {
        onnxsize_model_free(*model);
        *model = NULL;
    }
    return status;
}
