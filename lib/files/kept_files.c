/* Comparing the file that a reference means with the one that it would lead to. */
#include "files/kept_files.h"

#include "disk/folder.h"
#include "model/data_file.h"

typedef enum likeness {
    SAME_CONTENT,
    OTHER_CONTENT, /* or nothing is at the destination */
    NOT_COMPARED   /* the source's own file cannot be opened */
} likeness;

typedef struct kept_file {
    const ons_job *job;
    const char *folder;
    const ons_survey *survey;
    const onnxsize_model *model;
    const ons_needed_file *needed;
    const ons_file_place *place;
} kept_file;

static bool is_side_file(const kept_file *kept)
{
    return kept->needed->kind == ONNXSIZE_FILE_SIDE;
}

/* Sets `*size` to that of the source's file, unless the result is NOT_COMPARED. */
static onnxsize_status compare_with_source(const kept_file *kept, likeness *found, uint64_t *size)
{
    const char *own = ons_model_file_path(kept->model, kept->needed->listed);
    const bool missing = kept->place->file.kind == ONS_ABSENT;
    ons_stat original = {0};
    *found = NOT_COMPARED;
    if (missing && !is_side_file(kept))
        return ONNXSIZE_OK;
    if (own && !missing && !ons_sys_stat(own, true, &original) &&
        ons_is_same_file(&original, &kept->place->file)) {
        *found = SAME_CONTENT;
        return ONNXSIZE_OK;
    }
    ons_data_file opened;
    onnxsize_status status =
        ons_data_file_open(&opened, kept->model, kept->needed->listed, kept->job->error);
    if (status != ONNXSIZE_OK) {
        const bool failed = status == ONNXSIZE_ERROR_MEMORY || status == ONNXSIZE_ERROR_IO ||
                            (status == ONNXSIZE_ERROR_REFUSED && is_side_file(kept));
        return failed ? status : ONNXSIZE_OK;
    }
    bool same = false;
    *size = opened.source.size;
    status =
        ons_place_holds(kept->job, kept->place, &(ons_new_bytes){.source = &opened.source}, &same);
    ons_data_file_close(&opened);
    *found = same ? SAME_CONTENT : OTHER_CONTENT;
    return status;
}

static onnxsize_status refuse_other_file(const kept_file *kept)
{
    const ons_job *job = kept->job;
    const bool side = is_side_file(kept);
    if (!side && ons_job_has(job, ONNXSIZE_WRITE_FORCE))
        return ONS_JOB_WARN(job,
                            "the saved model keeps its reference to %s, which is another file in "
                            "its new folder",
                            ONS_PATH(kept->needed->name));
    ons_error_set(job->error, ONNXSIZE_ERROR_REFUSED,
                  "the model needs %s, which is another file in the new folder; move that file, or "
                  "choose another folder",
                  ONS_PATH(kept->needed->name));
    if (!side)
        ons_error_append(job->error, ", or save without %s; %s overrules this",
                         ons_job_spell(job, "ONNXSIZE_PLAN_KEEP_REFS"),
                         ons_job_spell(job, "ONNXSIZE_WRITE_FORCE"));
    return ONNXSIZE_ERROR_REFUSED;
}

/* `use` may be NULL. */
static onnxsize_status refuse_uncompared(const ons_job *job, const char *folder,
                                         const ons_survey *survey, const ons_file_place *place,
                                         const ons_use *use)
{
    ons_error_set(
        job->error, ONNXSIZE_ERROR_REFUSED,
        "the model refers to %s, and its own file of that name is not found, so it cannot "
        "be compared with the one in the new folder",
        ONS_PATH(ons_name_from(folder, place->path)));
    if (use)
        ons_error_append(job->error, ", which the model %s uses",
                         ONS_PATH(ons_name_from(folder, survey->models.items[use->model].path)));
    ons_error_append(job->error, "; if that is the right file, name its folder with %s",
                     ons_job_spell(job, "onnxsize_model_set_folder"));
    return ONNXSIZE_ERROR_REFUSED;
}

/* A file of the right name is taken on trust, unless another model uses it. Nor is a side file that
 * the source's own folder has lost, since the one at the destination may be stale. */
static onnxsize_status adopt_uncompared(const kept_file *kept, ons_changes *changes)
{
    const ons_job *job = kept->job;
    const ons_use *use = ons_survey_uses(kept->survey, kept->place);
    const bool lost = is_side_file(kept) && ons_model_file_path(kept->model, kept->needed->listed);
    if (ons_job_has(job, ONNXSIZE_WRITE_FORCE))
        return use || lost
                   ? ONS_JOB_WARN(
                         job,
                         "the saved model refers to %s, which could not be compared with its own",
                         ONS_PATH(kept->needed->name))
                   : ONNXSIZE_OK;
    if (use || lost)
        return refuse_uncompared(job, kept->folder, kept->survey, kept->place, use);
    if (!ONS_RESERVE(job->heap, changes->adopted, 1))
        return ONS_NO_MEMORY(job->error);
    changes->adopted.items[changes->adopted.count++] = *kept->place;
    return ONNXSIZE_OK;
}

onnxsize_status ons_check_adopted_files(const ons_job *job, const char *folder,
                                        const ons_survey *survey, const ons_changes *changes)
{
    for (size_t i = 0; i < changes->adopted.count; i++) {
        const ons_file_place *place = &changes->adopted.items[i];
        const ons_use *use = ons_survey_uses(survey, place);
        if (use)
            return refuse_uncompared(job, folder, survey, place, use);
    }
    return ONNXSIZE_OK;
}

/* The replaced model's side file is overwritten only if the source's is newer. Otherwise someone
 * may have compiled it at the destination, and it would be lost. */
static bool is_outdated(const kept_file *kept)
{
    const char *own = ons_model_file_path(kept->model, kept->needed->listed);
    ons_stat original;
    return own && ons_survey_was_used(kept->survey, kept->place) &&
           !ons_sys_stat(own, true, &original) && original.modified > kept->place->file.modified;
}

static onnxsize_status settle_listed_file(const kept_file *kept, ons_changes *changes)
{
    const ons_job *job = kept->job;
    const bool missing = kept->place->file.kind == ONS_ABSENT;
    likeness found = NOT_COMPARED;
    uint64_t size = 0;
    ONS_TRY(compare_with_source(kept, &found, &size));
    if (found == OTHER_CONTENT && is_side_file(kept) && (missing || is_outdated(kept))) {
        const bool inside = ons_path_is_under(kept->place->path, kept->folder);
        const char *name =
            inside ? ons_name_from(kept->folder, kept->place->path) : kept->needed->name;
        return ons_changes_add(job, kept->folder, name, size, kept->needed->listed, changes);
    }
    ONS_TRY(ons_inputs_keep(job, &changes->inputs, kept->place));
    if (missing)
        return ONS_JOB_WARN(job,
                            "the saved model keeps its reference to %s, which is not found from "
                            "its new folder; copy that file there",
                            ONS_PATH(kept->needed->name));
    return found == SAME_CONTENT    ? ONNXSIZE_OK
           : found == OTHER_CONTENT ? refuse_other_file(kept)
                                    : adopt_uncompared(kept, changes);
}

static onnxsize_status settle_found_file(const kept_file *kept, ons_changes *changes)
{
    const uint64_t stamp = kept->needed->stamp;
    if (stamp && stamp != ons_stat_stamp(&kept->place->file))
        return ONS_FAIL(kept->job->error, ONNXSIZE_ERROR_REFUSED,
                        "the plan refers to %s, which has changed since or is not the file that it "
                        "was planned with; plan again for this folder",
                        ONS_PATH(kept->place->path));
    return ons_inputs_keep(kept->job, &changes->inputs, kept->place);
}

onnxsize_status ons_settle_kept_files(const ons_job *job, const char *folder,
                                      const ons_survey *survey, const onnxsize_plan *plan,
                                      ons_changes *changes)
{
    const ons_disk_file *source = ons_disk_of(&plan->model->index.source);
    /* Kept references are not opened, so nothing else would notice that they have gone stale. The
     * files were looked at earlier. If the source is unchanged now, no save had replaced them. */
    if (source && plan->keeps_refs)
        ONS_TRY(ons_disk_check(source, job->error));
    for (size_t i = 0; i < plan->files.count; i++) {
        const kept_file kept = {
            job, folder, survey, plan->model, &plan->files.items[i], &changes->kept.items[i]};
        ONS_TRY(kept.needed->listed == ONS_NONE ? settle_found_file(&kept, changes)
                                                : settle_listed_file(&kept, changes));
    }
    return ONNXSIZE_OK;
}
