/* Saving a plan to files: lock, check, write beside the destination, and only then replace. */
#include "base/abi.h"
#include "files/needed_files.h"
#include "files/overwrite_check.h"
#include "files/write_files.h"
#include "model/data_file.h"

/* From this size on it pays to find out first whether the file system can rename at all. */
#define LONG_WRITE_BYTES ONS_MIB

/* The checks before any write. */
static onnxsize_status prepare(ons_save *save)
{
    ONS_TRY(onnxsize_plan_verify(save->plan, save->error));
    ONS_TRY(ons_overwrite_check(save));
    const int32_t sync = save->options.sync;
    save->sync = save->stage.sync =
        sync == ONNXSIZE_SYNC_AUTO ? save->replaces : sync == ONNXSIZE_SYNC_ALWAYS;
    for (size_t i = 0; i < save->files.count; i++)
        ONS_TRY(ons_stage_add(&save->stage, save->files.items[i].name));
    return ONNXSIZE_OK;
}

/* During a long write a model can be renamed, or another saved. Either changes the folder's time.
 */
static onnxsize_status check_again_if_changed(ons_save *save)
{
    ons_stat now;
    ONS_TRY(ons_save_look(save, save->folder.text, &now));
    if (now.modified == save->stage.folder_stat.modified)
        return ONNXSIZE_OK;
    const onnxsize_write_options options = save->options;
    save->options.report = NULL;
    save->options.progress = NULL;
    ons_save_reset(save);
    const onnxsize_status status = ons_overwrite_check(save);
    save->options = options;
    return status;
}

static onnxsize_status stage_and_commit(ons_save *save)
{
    ONS_TRY(prepare(save));
    if (save->total >= LONG_WRITE_BYTES)
        ONS_TRY(ons_stage_try_rename(&save->stage));
    ONS_TRY(ons_write_staged(save));
    ONS_TRY(ons_check_inputs(save));
    ONS_TRY(check_again_if_changed(save));
    /* As late as can be, since it invites deleting files, but while a callback may still fail. */
    ONS_TRY(ons_report_unused_files(save));
    return ons_stage_commit(&save->stage);
}

/* What mounts, buckets and their kin fail with. */
static bool needs_direct(int code)
{
    static const int16_t codes[] = {EXDEV, EBUSY, ENOSYS, ENOTSUP, EOPNOTSUPP, EPERM};
    for (size_t i = 0; i < ONS_LENGTH(codes); i++)
        if (code == codes[i])
            return true;
    return false;
}

static onnxsize_status save_through_stage(ons_save *save, bool model_exists)
{
    const ons_outputs *outputs = &save->plan->outputs;
    onnxsize_error *error = save->error;
    uint64_t total = 0;
    for (size_t i = 0; i < outputs->count; i++)
        total += outputs->items[i].bytes;
    onnxsize_status status = ons_stage_begin(&save->stage, outputs->items[0].name, total);
    /* A file can be writable in a folder that is not. */
    const bool only_the_file = status == ONNXSIZE_ERROR_IO && model_exists &&
                               (error->code == EACCES || error->code == EROFS);
    if (status == ONNXSIZE_OK)
        status = stage_and_commit(save);
    if (status == ONNXSIZE_ERROR_IO && (only_the_file || needs_direct(error->code)))
        ons_error_append(error, "; where files cannot be renamed, direct (--direct) writes them in "
                                "place, with no protection from a crash");
    if (ons_stage_end(&save->stage) && status == ONNXSIZE_OK)
        (void)ons_warn(save->options.report, save->options.user, NULL,
                       "the model is saved, but %s could not be emptied; the next save will do it",
                       ONS_PATH(save->stage.path.text));
    return status;
}

static onnxsize_status save_directly(ons_save *save)
{
    ons_path_join(&save->path, save->folder.text, save->plan->outputs.items[0].name);
    ONS_TRY(onnxsize_recover(save->path.text, save->heap, save->error));
    ONS_TRY(prepare(save));
    ONS_TRY(ons_report_unused_files(save));
    ONS_TRY(ons_stage_make_subfolders(&save->stage));
    ONS_TRY(ons_write_direct(save, ONS_TO_OVERWRITE));
    ONS_TRY(ons_check_inputs(save));
    return ons_stage_sync_folders(&save->stage);
}

static onnxsize_status save_to_stream(ons_save *save, const ons_stat *found)
{
    const onnxsize_plan *plan = save->plan;
    const char *path = save->folder.text;
    if (plan->outputs.count > 1)
        return ONS_FAIL(save->error, ONNXSIZE_ERROR_REFUSED,
                        "%s is a pipe or a device, which cannot take this model's %s files; save "
                        "to a folder, or keep every tensor inline",
                        ONS_PATH(path), ONS_COUNT(plan->outputs.count));
    ONS_TRY(onnxsize_plan_verify(plan, save->error));
    ONS_TRY(ons_push_new_file(save, path, path, plan->outputs.items[0].bytes, ONS_NONE));
    ONS_TRY(ons_claim_inputs(save));
    if (ons_map_find(&save->claims, 0, ons_identity_key(found)))
        return ONS_FAIL(
            save->error, ONNXSIZE_ERROR_REFUSED,
            "cannot save %s: it is a file of the source; save in place by the model's own name",
            ONS_PATH(path));
    ONS_TRY(ons_write_direct(save, ONS_TO_STREAM));
    return ons_check_inputs(save);
}

static onnxsize_status check_can_be_saved(const onnxsize_plan *plan, onnxsize_error *error)
{
    if (plan->has_addresses)
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                        "this plan refers to addresses in this process, which mean nothing in a "
                        "file; plan without ONNXSIZE_PLAN_ADDRESSES to save");
    for (size_t i = 0; i < plan->files.count; i++)
        if (plan->files.items[i].name[0] == '#' && plan->files.items[i].kind == ONNXSIZE_FILE_DATA)
            return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED, ONS_DETACHED, plan->files.items[i].name);
    return ONNXSIZE_OK;
}

static onnxsize_status save_in(ons_save *save, const char *folder)
{
    ONS_TRY(check_can_be_saved(save->plan, save->error));
    /* A stream has no folder, so its path takes that place. */
    const char *path = ons_path_join(&save->folder, folder, save->plan->outputs.items[0].name);
    ons_stat found;
    bool stream = false;
    ONS_TRY(ons_path_status(ons_is_stream(path, &found, &stream), "save", path, save->error));
    if (stream)
        return save_to_stream(save, &found);
    ONS_TRY(ons_save_set_folder(save, folder));
    return ons_save_is_direct(save) ? save_directly(save)
                                    : save_through_stage(save, found.kind == ONS_REGULAR);
}

/* The folder is `path` itself, or with `of_model` the one that it lies in. */
static onnxsize_status save_plan(const onnxsize_plan *plan, const char *path, bool of_model,
                                 const onnxsize_write_options *options, onnxsize_error *error)
{
    onnxsize_write_options known;
    ONS_TRY(ons_write_options_in(&known, options, __func__, error));
    ons_save *save = ons_save_new(plan, &known);
    if (!save)
        return ONS_NO_MEMORY(error);
    return ons_save_end(save, save_in(save, of_model ? ons_path_folder(&save->path, path) : path),
                        error);
}

onnxsize_status onnxsize_plan_save(const onnxsize_plan *plan, const char *folder,
                                   const onnxsize_write_options *options, onnxsize_error *error)
{
    return plan && folder ? save_plan(plan, folder, false, options, error)
                          : ONS_NULL_ARGUMENT(error);
}

onnxsize_status onnxsize_model_save(const onnxsize_model *model, const char *path,
                                    const onnxsize_plan_options *plan_options,
                                    const onnxsize_write_options *write_options,
                                    onnxsize_plan **plan, onnxsize_error *error)
{
    if (plan)
        *plan = NULL;
    if (!model || !path)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_plan *made = NULL;
    ONS_TRY(onnxsize_model_plan(model, path, plan_options, &made, error));
    const onnxsize_status status = save_plan(made, path, true, write_options, error);
    if (plan && status == ONNXSIZE_OK)
        *plan = made;
    else
        onnxsize_plan_free(made);
    return status;
}

onnxsize_status onnxsize_save(const char *from, const char *to,
                              const onnxsize_plan_options *plan_options,
                              const onnxsize_write_options *write_options, onnxsize_error *error)
{
    if (!from || !to)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_write_options known;
    ONS_TRY(ons_write_options_in(&known, write_options, __func__, error));
    ONS_TRY(onnxsize_recover(to, known.allocator, error));
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.allocator = known.allocator;
    onnxsize_model *model = NULL;
    ONS_TRY(onnxsize_model_open_file(from, &options, &model, error));
    const onnxsize_status status =
        onnxsize_model_save(model, to, plan_options, &known, NULL, error);
    onnxsize_model_free(model);
    return status;
}
