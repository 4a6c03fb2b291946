/* The first check spares a long write that would be refused. The one under the lock decides. */
#include "files/commit.h"

#include "files/folder_lock.h"
#include "files/kept_files.h"
#include "files/leftovers.h"
#include "files/overwrite_check.h"
#include "files/swap.h"
#include "files/write_files.h"
#include "model/data_file.h"
#include "model/origin.h"
#include "model/tensor_reader.h"
#include "plan/stream.h"

/* From this size on it pays to find out first whether the file system can rename at all. */
#define LONG_WRITE_BYTES ONS_MIB

static onnxsize_status check_can_be_saved(const onnxsize_plan *plan, onnxsize_error *error)
{
    if (plan->has_addresses)
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                        "this plan refers to addresses in this process, which mean nothing in a "
                        "file; plan without %s to save",
                        ons_model_spell(plan->model, "ONNXSIZE_PLAN_ADDRESSES"));
    for (size_t i = 0; i < plan->files.count; i++) {
        const ons_needed_file *file = &plan->files.items[i];
        if (file->name[0] == '#' && file->kind == ONNXSIZE_FILE_DATA)
            return ons_refuse_detached(plan->model, ONNXSIZE_ERROR_REFUSED, file->name, error);
    }
    return onnxsize_plan_verify(plan, error);
}

/* A new survey of the site, and of every place that the changes touch. */
static onnxsize_status survey_again(const ons_job *job, const ons_site *site,
                                    const ons_changes *changes, ons_survey *survey)
{
    const ons_survey_scope scope = {site->folder.text, site->name, &changes->touched, NULL};
    return ons_survey_take(job, &scope, &site->survey, survey);
}

static onnxsize_status list_changes(const ons_job *job, const ons_site *site,
                                    const onnxsize_plan *plan, ons_changes *changes)
{
    const ons_places *old_files = &site->survey.old_files;
    ONS_TRY(ons_changes_list(job, site->folder.text, plan, changes));
    /* A writer may replace the model that it reads. It took that model's names before it learned
     * that the committed message reads those files too, so that must not stop it now. */
    for (size_t i = 1; i < plan->outputs.count; i++) {
        const ons_file_place *place = &changes->files.items[i].place;
        if (plan->outputs.items[i].written && ons_survey_was_used(&site->survey, place))
            ons_inputs_give_up(&changes->inputs, &place->file);
    }
    return ons_changes_touch(job, old_files->items, old_files->count, changes);
}

/* The site's own survey will do, unless it may be out of date or the plan reaches further. */
static onnxsize_status check_changes(const ons_job *job, const ons_site *site, bool afresh,
                                     const onnxsize_plan *plan, ons_changes *changes)
{
    for (size_t i = 0; i < changes->touched.count; i++)
        afresh |= !ons_survey_covers(&site->survey, &changes->touched.items[i]);
    ons_survey fresh = {0};
    const ons_survey *survey = afresh ? &fresh : &site->survey;
    onnxsize_status status = afresh ? survey_again(job, site, changes, &fresh) : ONNXSIZE_OK;
    if (status == ONNXSIZE_OK)
        status = ons_settle_kept_files(job, site->folder.text, survey, plan, changes);
    if (status == ONNXSIZE_OK)
        status = ons_check_before_writing(job, site->folder.text, survey, plan, changes);
    ons_survey_free(job, &fresh);
    return status;
}

onnxsize_status ons_foresee_save(const ons_site *site, const onnxsize_plan *plan)
{
    ons_job job = site->job;
    job.options.report = NULL;
    ons_changes changes = {0};
    onnxsize_status status = list_changes(&job, site, plan, &changes);
    if (status == ONNXSIZE_OK)
        status = check_changes(&job, site, false, plan, &changes);
    ons_changes_free(&job, &changes);
    return status;
}

/* The site's job, with the progress of a plan that has yet to be written. */
static ons_job job_for(const ons_site *site, const onnxsize_plan *plan)
{
    ons_job job = site->job;
    job.done = job.total = 0;
    for (size_t i = 0; i < plan->outputs.count; i++) {
        job.done += plan->outputs.items[i].written;
        job.total += plan->outputs.items[i].bytes;
    }
    return job;
}

/* What comes after the writing, under the lock. A direct save has no renames left, only pruning. */
static onnxsize_status finish_save(const ons_job *job, ons_site *site, const onnxsize_plan *plan,
                                   bool sync, ons_changes *changes)
{
    const bool staged = !ons_job_has(job, ONNXSIZE_WRITE_DIRECT);
    ons_folder_lock lock = {0};
    ons_survey survey = {0};
    ons_places doomed = {0};
    onnxsize_status status = ons_folder_lock_take(job, &changes->touched, &lock);
    if (status == ONNXSIZE_OK)
        status = survey_again(job, site, changes, &survey);
    if (status == ONNXSIZE_OK && staged)
        status = ons_check_before_renaming(job, &site->stage, &survey, plan, changes);
    if (status == ONNXSIZE_OK && staged)
        status = ons_check_adopted_files(job, site->folder.text, &survey, changes);
    /* Before the commit, since the callback that is warned of leftovers may still fail. */
    if (status == ONNXSIZE_OK)
        status = ons_find_leftovers(job, site->folder.text, &survey, changes,
                                    &site->survey.old_files, &doomed);
    if (status == ONNXSIZE_OK && staged)
        status = ons_swap_commit(job, &site->stage, changes, sync);
    if (status == ONNXSIZE_OK)
        ons_prune(job, &doomed);
    ons_folder_lock_release(job, &lock);
    ons_free(job->heap, doomed.items);
    ons_survey_free(job, &survey);
    return status;
}

static onnxsize_status write_to_stage(const ons_job *job, const ons_site *site,
                                      const onnxsize_plan *plan, ons_changes *changes)
{
    /* Only a writer has bytes done by now. Its survey is as old as its first byte. */
    ONS_TRY(check_changes(job, site, job->done != 0, plan, changes));
    if (job->total - job->done >= LONG_WRITE_BYTES)
        ONS_TRY(ons_stage_try_rename(job, &site->stage));
    return ons_write_staged(job, &site->stage, plan, changes, ons_changes_are_synced(job, changes));
}

static onnxsize_status read_through(const ons_job *job, ons_tensor_reader *reader,
                                    const ons_tensor *tensor)
{
    ons_view view;
    for (uint64_t at = 0; at < tensor->bytes; at += view.size) {
        ONS_TRY(ons_tensor_reader_view(reader, tensor, at, tensor->bytes - at, &view, job->error));
        ONS_TRY(ons_job_wait(job));
    }
    return ONNXSIZE_OK;
}

/* A value that is too large for its cast must be found before a direct save empties the old files.
 * A payload that is acquired is left out, since making it twice may be costly. */
static onnxsize_status try_casts(const ons_job *job, const onnxsize_plan *plan)
{
    ons_tensor_reader *reader = ons_allocate(job->heap, 1, sizeof *reader);
    if (!reader)
        return ONS_NO_MEMORY(job->error);
    ons_tensor_reader_init(reader, plan->model);
    onnxsize_status status = ONNXSIZE_OK;
    for (size_t i = 0; i < plan->count && status == ONNXSIZE_OK; i++) {
        const ons_tensor *tensor = &plan->tensors[i];
        ons_origin origin;
        ons_origin_of(plan->model, tensor, &origin);
        const int32_t from = origin.encoding.cast_from;
        if (from && !ons_cast_is_exact(from, tensor->type) && !origin.payload.acquire &&
            !(origin.payload.flags & ONNXSIZE_PAYLOAD_SATURATE))
            status = read_through(job, reader, tensor);
    }
    ons_tensor_reader_free(reader);
    ons_free(job->heap, reader);
    return status;
}

/* The old files are emptied under the lock, so a save that means to refer to one sees it change. */
static onnxsize_status write_in_place(const ons_job *job, const ons_site *site,
                                      const onnxsize_plan *plan, ons_changes *changes)
{
    const char *folder = site->folder.text;
    ons_folder_lock lock = {0};
    ons_write_tasks tasks = {0};
    if (ons_changes_replace(changes))
        ONS_TRY(try_casts(job, plan));
    onnxsize_status status = ons_folder_lock_take(job, &changes->touched, &lock);
    if (status == ONNXSIZE_OK)
        status = check_changes(job, site, true, plan, changes);
    if (status == ONNXSIZE_OK)
        status = ons_make_subfolders(job, folder, changes);
    if (status == ONNXSIZE_OK)
        status = ons_open_in_place(job, changes, &tasks);
    ons_folder_lock_release(job, &lock);
    const bool sync = ons_changes_are_synced(job, changes);
    if (status == ONNXSIZE_OK)
        status = ons_write_in_place(job, plan, &tasks, sync);
    ons_write_tasks_free(job, &tasks);
    ONS_TRY(status);
    ONS_TRY(ons_inputs_check(job, &changes->inputs));
    return sync ? ons_sync_folders(job, folder, changes) : ONNXSIZE_OK;
}

static onnxsize_status write_and_finish(ons_site *site, const onnxsize_plan *plan,
                                        ons_changes *changes)
{
    ons_job job = job_for(site, plan);
    const bool direct = ons_job_has(&job, ONNXSIZE_WRITE_DIRECT);
    ONS_TRY(list_changes(&job, site, plan, changes));
    ONS_TRY(direct ? write_in_place(&job, site, plan, changes)
                   : write_to_stage(&job, site, plan, changes));
    if (direct && !site->survey.old_files.count)
        return ONNXSIZE_OK;
    job.done = job.total = ons_bytes_to_write(changes);
    return finish_save(&job, site, plan, ons_changes_are_synced(&job, changes), changes);
}

onnxsize_status ons_commit_plan(ons_site *site, const onnxsize_plan *plan)
{
    ONS_TRY(check_can_be_saved(plan, site->job.error));
    ons_changes changes = {0};
    const onnxsize_status status = write_and_finish(site, plan, &changes);
    ons_changes_free(&site->job, &changes);
    return status;
}

onnxsize_status ons_commit_to_stream(const ons_site *site, const ons_stat *found,
                                     const onnxsize_plan *plan)
{
    const ons_job job = job_for(site, plan);
    const char *path = site->path.text;
    if (ons_plan_fits_stream(plan, job.error) != ONNXSIZE_OK) {
        ons_error_prefix(job.error, "%s is a pipe or a device: ", ONS_PATH(path));
        return job.error->status;
    }
    ONS_TRY(check_can_be_saved(plan, job.error));
    ons_inputs inputs = {0};
    onnxsize_status status = ons_inputs_list(&job, plan->model, plan->tensors, plan->count,
                                             &(ons_file_place){.path = path}, &inputs);
    if (status == ONNXSIZE_OK && ons_claim_on(&inputs, found) != ONS_UNCLAIMED)
        status = ONS_FAIL(job.error, ONNXSIZE_ERROR_REFUSED,
                          "cannot save %s: it is a file of the source; save in place by the "
                          "model's own name",
                          ONS_PATH(path));
    if (status == ONNXSIZE_OK)
        status = ons_write_to_stream(&job, path, plan);
    if (status == ONNXSIZE_OK)
        status = ons_inputs_check(&job, &inputs);
    ons_inputs_free(&job, &inputs);
    return status;
}
