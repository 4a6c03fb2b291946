/* Entering and leaving a destination. */
#include "files/site.h"

#include "base/arith.h"
#include "files/recover.h"

ons_site *ons_site_new(const ons_job *job, const char *folder, const char *name)
{
    ons_site *site = ons_allocate_zeroed(job->heap, 1, sizeof *site);
    if (!site)
        return NULL;
    site->heap = *job->heap;
    site->job = *job;
    site->job.heap = &site->heap;
    site->job.error = &site->error;
    site->name = ons_path_name(ons_path_join(&site->path, folder ? folder : "", name));
    ons_stage_init(&site->stage, site->folder.text, site->name);
    return site;
}

static onnxsize_status find_site_folder(ons_site *site)
{
    const size_t size = (size_t)(site->name - site->path.text);
    ons_path given;
    /* A path that was cut at the limit must not be shortened into one that can be opened. */
    const bool cut = strlen(site->path.text) == ONS_PATH_TOO_LONG;
    ONS_TRY(ons_path_status(cut ? ENAMETOOLONG : 0, "save", site->path.text, &site->error));
    const onnxsize_status status = ons_path_real_folder(
        ons_path_set(&given, (ons_text){site->path.text, size}), &site->folder, &site->error);
    if (status != ONNXSIZE_OK)
        site->folder.text[0] = '\0';
    ons_stage_init(&site->stage, site->folder.text, site->name);
    return status;
}

static onnxsize_status survey_site(ons_site *site)
{
    const ons_survey_scope scope = {.folder = site->folder.text, .name = site->name};
    return ons_survey_take(&site->job, &scope, NULL, &site->survey);
}

onnxsize_status ons_site_look(ons_site *site)
{
    ONS_TRY(find_site_folder(site));
    return survey_site(site);
}

/* Finishes a killed save, if there is a stage. That of a running save is left to it. */
static onnxsize_status recover_site(ons_site *site)
{
    ons_stat found;
    ONS_TRY(ons_path_examine(site->stage.path.text, false, &found, &site->error));
    if (found.kind == ONS_ABSENT)
        return ONNXSIZE_OK;
    const onnxsize_status status = ons_stage_begin(&site->job, &site->stage, site->name);
    const bool running = status == ONNXSIZE_ERROR_REFUSED && !ons_stage_is_held(&site->stage);
    (void)ons_stage_end(&site->stage);
    return running ? ONNXSIZE_OK : status;
}

onnxsize_status ons_site_enter(ons_site *site)
{
    ONS_TRY(find_site_folder(site));
    ONS_TRY(ons_job_has(&site->job, ONNXSIZE_WRITE_DIRECT)
                ? recover_site(site)
                : ons_stage_begin(&site->job, &site->stage, site->name));
    return survey_site(site);
}

void ons_site_suggest_direct(ons_site *site, onnxsize_status status)
{
    static const int cannot_rename[] = {EXDEV, EBUSY, ENOSYS, ENOTSUP, EOPNOTSUPP, EPERM};
    const int code = site->error.code;
    if (status != ONNXSIZE_ERROR_IO || !*site->folder.text ||
        ons_job_has(&site->job, ONNXSIZE_WRITE_DIRECT))
        return;
    /* A file can be writable in a folder that is not. */
    ons_stat model;
    bool helps = (code == EACCES || code == EROFS) && !ons_stage_is_held(&site->stage) &&
                 !ons_sys_stat(site->path.text, true, &model);
    for (size_t i = 0; i < ONS_LENGTH(cannot_rename); i++)
        helps |= code == cannot_rename[i];
    if (helps)
        ons_error_append(&site->error,
                         "; where files cannot be renamed, %s writes them in place, with no "
                         "protection from a crash",
                         ons_job_spell(&site->job, "ONNXSIZE_WRITE_DIRECT"));
}

onnxsize_status ons_site_result(const ons_site *site, onnxsize_status status, onnxsize_error *error)
{
    if (status != ONNXSIZE_OK && error)
        *error = site->error;
    return status;
}

void ons_site_leave(ons_site *site, bool saved)
{
    if (ons_stage_end(&site->stage) && saved)
        (void)ons_warn(site->job.options.report, site->job.options.user, NULL,
                       "the model is saved, but %s could not be emptied; the next save will do it",
                       ONS_PATH(site->stage.path.text));
}

onnxsize_status ons_site_end(ons_site *site, onnxsize_status status, onnxsize_error *error)
{
    const onnxsize_allocator heap = site->heap;
    ons_site_leave(site, status == ONNXSIZE_OK);
    (void)ons_site_result(site, status, error);
    ons_survey_free(&site->job, &site->survey);
    ons_free(&heap, site);
    return status;
}

onnxsize_status onnxsize_recover(const char *path, const onnxsize_allocator *allocator,
                                 onnxsize_error *error)
{
    if (!path)
        return ONS_NULL_ARGUMENT(error);
    const onnxsize_allocator heap = ons_heap(allocator);
    ons_site *site = ons_site_new(&(ons_job){.heap = &heap}, NULL, path);
    if (!site)
        return ONS_NO_MEMORY(error);
    /* Nearly always there is no stage, and then the folder need not even exist. */
    ons_stat found;
    onnxsize_status status =
        ons_path_examine(ons_stage_of(&site->stage.path, path), false, &found, &site->error);
    if (status == ONNXSIZE_OK && found.kind != ONS_ABSENT) {
        status = find_site_folder(site);
        if (status == ONNXSIZE_OK)
            status = recover_site(site);
    }
    return ons_site_end(site, status, error);
}
