/* Saving a plan to files: lock, check, write beside the destination, and only then replace. */
#include "base/abi.h"
#include "files/file.h"
#include "files/overwrite_check.h"
#include "files/write_files.h"
#include "plan/plan.h"

/* A file takes the permissions of the one it replaces. A new data file takes the model's, so that a
 * private model's weights stay private when they move out. */
static int finish_output(const onnxsize_plan *plan, const ons_stage *stage, size_t output)
{
    ons_path like;
    ons_stat old;
    ons_path_join(&like, stage->folder, plan->outputs.items[output].name);
    int code = ons_path_look(like.text, true, &old);
    if (!code && output && old.kind != ONS_REGULAR)
        code = ons_path_look(ons_path_join(&like, stage->folder, plan->outputs.items[0].name), true,
                             &old);
    if (code || (old.kind != ONS_REGULAR && !stage->sync))
        return code;
    ons_path path;
    ons_handle handle = ONS_CLOSED;
    code = ons_sys_open(ons_stage_file(stage, output, &path), ONS_TO_WRITE, &handle);
    if (!code && old.kind == ONS_REGULAR)
        code = ons_sys_copy_permissions(handle, path.text, like.text);
    if (!code && stage->sync)
        code = ons_sys_sync(handle);
    const int closed = ons_sys_close(&handle);
    return code ? code : closed;
}

static onnxsize_status stage_and_commit(ons_overwrite_check *check, uint64_t total,
                                        onnxsize_error *error)
{
    const onnxsize_plan *plan = check->plan;
    const onnxsize_write_options *options = check->options;
    ons_stage *stage = check->stage;
    for (size_t i = 0; i < plan->outputs.count; i++)
        ONS_TRY(ons_stage_add(stage, plan->outputs.items[i].name, error));
    ONS_TRY(onnxsize_plan_verify(plan, error));
    ONS_TRY(ons_overwrite_check_run(check));
    const bool replaces = check->replaced.entries.count > 0;
    stage->sync =
        options->sync == ONNXSIZE_SYNC_AUTO ? replaces : options->sync == ONNXSIZE_SYNC_ALWAYS;
    ONS_TRY(ons_write_stage(plan, stage, total, options, error));
    const ons_disk_file *source = ons_disk_of(&plan->model->index.source);
    if (source)
        ONS_TRY(ons_disk_check(source, false, error));
    for (size_t i = 0; i < plan->outputs.count && (replaces || stage->sync); i++) {
        ONS_TRY(ons_path_status(finish_output(plan, stage, i), "write", plan->outputs.items[i].name,
                                error));
        ONS_TRY(ons_progress(options->progress, options->user, total, total, error));
    }
    /* As late as can be, since it invites deleting files, but while a callback may still fail. */
    ONS_TRY(ons_overwrite_check_report_unused(check));
    return ons_stage_commit(stage, options, error);
}

static onnxsize_status save_through_stage(const onnxsize_plan *plan, const char *folder,
                                          const onnxsize_write_options *options,
                                          onnxsize_error *error)
{
    uint64_t total = 0;
    for (size_t i = 0; i < plan->outputs.count; i++)
        total += plan->outputs.items[i].bytes;
    ons_stage stage = {.heap = &plan->model->heap, .folder = folder};
    ons_overwrite_check check = {
        .plan = plan, .model = plan->model, .stage = &stage, .options = options, .error = error};
    onnxsize_status status =
        ons_stage_begin(&stage, plan->outputs.items[0].name, options, total, error);
    if (status == ONNXSIZE_OK)
        status = stage_and_commit(&check, total, error);
    ons_overwrite_check_free(&check);
    if (ons_stage_end(&stage) && status == ONNXSIZE_OK)
        (void)ons_warn(options->report, options->user, NULL,
                       "the model is saved, but %s could not be emptied; the next save will do it",
                       ONS_QUOTE_PATH(stage.path.text));
    return status;
}

/* A name such as /dev/stdout stands for an open file, whatever its kind. Replacing the name would
 * miss that file and harm the system. */
static bool names_open_files(const char *folder)
{
    return !strcmp(folder, "/dev") || !strcmp(folder, "/dev/fd") ||
           (ons_path_is_under(folder, "/proc") && !strcmp(ons_path_name(folder), "fd"));
}

static onnxsize_status save_to_stream(const onnxsize_plan *plan, const char *path,
                                      const ons_stat *found, const onnxsize_write_options *options,
                                      onnxsize_error *error)
{
    const ons_disk_file *source = ons_disk_of(&plan->model->index.source);
    if (source && ons_is_same_file(found, &source->stat))
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                        "cannot save %s: it is the source; save in place by the file's own name",
                        ONS_QUOTE_PATH(path));
    if (plan->outputs.count > 1)
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                        "%s is a pipe or a device, which cannot take this model's %s files; save "
                        "to a folder, or keep every tensor inline",
                        ONS_QUOTE_PATH(path), ONS_COUNT(plan->outputs.count));
    ONS_TRY(onnxsize_plan_verify(plan, error));
    return ons_write_stream(plan, path, options, error);
}

onnxsize_status onnxsize_plan_save(const onnxsize_plan *plan, const char *folder,
                                   const onnxsize_write_options *options, onnxsize_error *error)
{
    if (!plan || !folder)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_write_options known;
    ONS_TRY(ons_write_options_in(&known, options, error));
    if (plan->has_addresses)
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                        "this plan refers to addresses in this process, which mean nothing in a "
                        "file; plan without ONNXSIZE_PLAN_ADDRESSES to save");
    const char *name = plan->outputs.items[0].name;
    ons_path path;
    ons_stat found;
    ONS_TRY(ons_path_status(ons_path_look(ons_path_join(&path, folder, name), true, &found), "save",
                            path.text, error));
    if (found.kind == ONS_STREAM)
        return save_to_stream(plan, path.text, &found, &known, error);
    ons_path real;
    ONS_TRY(ons_path_real_folder(folder, &real, error));
    if (found.kind == ONS_REGULAR && names_open_files(real.text))
        return save_to_stream(plan, path.text, &found, &known, error);
    return save_through_stage(plan, real.text, &known, error);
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
    ons_path folder;
    const onnxsize_status status =
        onnxsize_plan_save(made, ons_path_folder(&folder, path), write_options, error);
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
    ONS_TRY(ons_write_options_in(&known, write_options, error));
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
