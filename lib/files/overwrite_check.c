/* Turning what is at a place, and the survey's verdict on it, into a refusal in words. */
#include "files/overwrite_check.h"

#include "files/file_sort.h"
#include "model/data_file.h"

onnxsize_status ons_find_obstacle(const ons_job *job, const ons_inputs *inputs,
                                  const ons_file_place *place, ons_role role, const char **what)
{
    static const char *const claimed[] = {
        [ONS_UNCLAIMED] = NULL,
        [ONS_OLD_MODEL] = "the model's own file",
        [ONS_REPLACED_DATA] = NULL,
        [ONS_BOUND_FILE] = "a file that tensors are bound to",
        [ONS_HELD_DATA] = "a data file that the source, which is in memory, still needs",
        [ONS_SOURCE_DATA] = "a data file that the source, which this save does not replace, needs",
        [ONS_SOURCE_MODEL] = "the model's own file",
        [ONS_KEPT_FILE] = "a file that the new model keeps its references to"};
    const ons_entry_kind kind = place->file.kind;
    const ons_claim claim = ons_claim_on(inputs, &place->file);
    const bool own = role == ONS_AS_MODEL && (claim == ONS_OLD_MODEL || claim == ONS_SOURCE_MODEL);
    *what = kind == ONS_FOLDER                          ? "a folder"
            : kind != ONS_ABSENT && kind != ONS_REGULAR ? "no regular file"
            : own                                       ? NULL
                                                        : claimed[claim];
    bool safetensors = false;
    if (!*what && kind == ONS_REGULAR && role == ONS_AS_BARE_DATA)
        ONS_TRY(ons_is_safetensors_file(job, place, &safetensors));
    if (safetensors)
        *what = "a safetensors file, which is never replaced by bare data";
    return ONNXSIZE_OK;
}

static onnxsize_status refuse_place(const ons_job *job, const ons_new_file *file, const char *what)
{
    return ONS_FAIL(job->error, ONNXSIZE_ERROR_REFUSED,
                    "cannot save %s: it is %s; choose another name or %s", ONS_PATH(file->name),
                    what, ons_job_spell(job, "location"));
}

/* A direct save writes into the old file, so it reaches every name of that. */
static onnxsize_status check_direct(const ons_job *job, const ons_inputs *inputs,
                                    const ons_new_file *file)
{
    const ons_file_place *place = &file->place;
    const bool needed = ons_claim_on(inputs, &place->file) > ONS_OLD_MODEL;
    if (!needed && place->entry.kind != ONS_LINK &&
        (place->entry.kind != ONS_REGULAR || place->entry.links == 1))
        return ONNXSIZE_OK;
    return ONS_FAIL(
        job->error, ONNXSIZE_ERROR_REFUSED,
        "cannot save %s: it is %s %s would %s; choose another name or %s", ONS_PATH(file->name),
        needed ? "a file that the source needs, which" : "a link, so",
        ons_job_spell(job, "ONNXSIZE_WRITE_DIRECT"),
        needed ? "destroy" : "change a file of another name", ons_job_spell(job, "location"));
}

static onnxsize_status refuse_for_model(const ons_job *job, const char *folder,
                                        const ons_new_file *file, ons_role role,
                                        ons_verdict_on_place verdict)
{
    static const char *const relations[] = {
        [ONS_HARMLESS] = "uses it, and would be without it for a time",
        [ONS_CHANGES_BYTES] = "uses bytes of it that would change, and would be damaged",
        [ONS_FILLS_A_GAP] = "refers to a missing file of that name, and would get these bytes",
        [ONS_REPLACES_MODEL] = "is that file, and would be lost"};
    return ONS_FAIL(
        job->error, ONNXSIZE_ERROR_REFUSED,
        "cannot save %s: the model %s %s; choose another %s, %s, or overrule this with %s",
        ONS_PATH(file->name), ONS_PATH(ons_name_from(folder, verdict.model->path)),
        relations[verdict.effect],
        role == ONS_AS_MODEL || file->side != ONS_NONE ? "name or folder"
                                                       : ons_job_spell(job, "location"),
        verdict.model->staged ? "finish the interrupted save of that model"
                              : "move that model to its own folder",
        ons_job_spell(job, "ONNXSIZE_WRITE_FORCE"));
}

/* `in_one_step` says that the file can replace the old one by a single rename. */
static onnxsize_status check_place(const ons_job *job, const char *folder, const ons_survey *survey,
                                   const ons_inputs *inputs, const ons_new_file *file,
                                   ons_role role, const ons_new_bytes *bytes, bool in_one_step,
                                   ons_effect *effect)
{
    const char *obstacle = NULL;
    if (ons_job_has(job, ONNXSIZE_WRITE_DIRECT))
        ONS_TRY(check_direct(job, inputs, file));
    ONS_TRY(ons_find_obstacle(job, inputs, &file->place, role, &obstacle));
    if (obstacle)
        return refuse_place(job, file, obstacle);
    ons_verdict_on_place verdict;
    ONS_TRY(ons_judge_place(job, survey, &file->place, &file->place, bytes, &verdict));
    /* An identical file is still replaced if it is the model, whose rename is the commit, or if
     * its new copy has been written into the stage already. */
    if (verdict.effect == ONS_IDENTICAL && (role == ONS_AS_MODEL || bytes->path))
        verdict.effect = ONS_HARMLESS;
    const bool harms =
        ons_effect_harms(verdict.effect) || (verdict.effect == ONS_HARMLESS && !in_one_step);
    if (harms && !ons_job_has(job, ONNXSIZE_WRITE_FORCE))
        return refuse_for_model(job, folder, file, role, verdict);
    *effect = harms ? ONS_CHANGES_BYTES : verdict.effect;
    return ONNXSIZE_OK;
}

onnxsize_status ons_check_new_file(const ons_job *job, const char *folder, const ons_survey *survey,
                                   const ons_inputs *inputs, const ons_new_file *file,
                                   ons_role role, const ons_new_bytes *bytes, ons_effect *effect)
{
    return check_place(job, folder, survey, inputs, file, role, bytes, true, effect);
}

/* The old model is moved aside before any data file changes. So a single rename can replace it only
 * if no data file does. */
static onnxsize_status check_numbered(const ons_job *job, const char *folder,
                                      const ons_survey *survey, const onnxsize_plan *plan,
                                      const ons_new_bytes *bytes, size_t number,
                                      ons_changes *changes)
{
    ons_new_file *file = &changes->files.items[number];
    const bool bare = number < plan->outputs.count && !plan->outputs.items[number].safetensors;
    const ons_role role = !number ? ONS_AS_MODEL : bare ? ONS_AS_BARE_DATA : ONS_AS_OTHER_FILE;
    bool in_one_step = !ons_job_has(job, ONNXSIZE_WRITE_DIRECT);
    for (size_t i = 1; !number && i < changes->files.count; i++)
        in_one_step &= changes->files.items[i].effect == ONS_IDENTICAL;
    return check_place(job, folder, survey, &changes->inputs, file, role, bytes, in_one_step,
                       &file->effect);
}

/* ---- Before writing ------------------------------------------------------------------------- */

static onnxsize_status check_distinct(const ons_job *job, const ons_changes *changes,
                                      ons_map *taken)
{
    for (size_t i = 0; i < changes->files.count; i++) {
        const ons_new_file *file = &changes->files.items[i];
        ons_map_entry *entry = ons_places_add(job, taken, &file->place);
        if (!entry)
            return ONNXSIZE_ERROR_MEMORY;
        if (entry->value != ONS_NONE)
            return refuse_place(job, file, "also the place of another of the model's files");
        entry->value = (uint32_t)i;
    }
    for (size_t i = 0; i < changes->kept.count; i++) {
        const ons_map_entry *entry = ons_places_find(taken, &changes->kept.items[i]);
        if (entry && changes->files.items[entry->value].side == ONS_NONE)
            return refuse_place(job, &changes->files.items[entry->value],
                                "also the place of a file that the new model refers to");
    }
    for (size_t i = 0; i < changes->files.count; i++) {
        const ons_new_file *file = &changes->files.items[i];
        ons_path real;
        if (file->place.entry.kind == ONS_LINK && !ons_sys_real_path(file->place.path, &real) &&
            ons_places_find(taken,
                            &(ons_file_place){real.text, file->place.file, file->place.file}))
            return refuse_place(job, file, "a link to another of the model's files");
    }
    return ONNXSIZE_OK;
}

/* A rename cannot cross into another mount or volume, or replace a file that is mounted. */
static bool begins_another_volume(const char *folder, const void *outer)
{
    ons_stat found;
    return !ons_sys_stat(folder, false, &found) &&
           (found.identity[0] != ((const ons_stat *)outer)->identity[0] ||
            ons_sys_is_mount_point(folder));
}

static onnxsize_status check_way(const ons_job *job, const char *folder, const ons_new_file *file)
{
    const bool renamed = !ons_job_has(job, ONNXSIZE_WRITE_DIRECT) && file->effect != ONS_IDENTICAL;
    const bool in_subfolder = strchr(file->name, '/');
    ons_path path;
    ons_stat outer;
    ons_path_set(&path, ons_text_of(file->place.path));
    int code = 0;
    if (renamed && file->place.file.kind == ONS_REGULAR && ons_sys_is_mount_point(path.text))
        code = EBUSY;
    else if (renamed && in_subfolder && !ons_sys_stat(folder, true, &outer) &&
             ons_path_find_folder(&path, strlen(folder), begins_another_volume, &outer))
        code = EXDEV;
    ONS_TRY(ons_path_status(code, "rename a file onto the mount", path.text, job->error));
    ons_path_join(&path, folder, file->name);
    if (!ons_path_has_linked_folder(&path, strlen(folder)))
        return ONNXSIZE_OK;
    return ONS_JOB_WARN(job,
                        "%s lies in a folder that is a link, which onnx refuses; choose another %s",
                        ONS_PATH(file->name), ons_job_spell(job, "location"));
}

static onnxsize_status check_planned(const ons_job *job, const char *folder,
                                     const ons_survey *survey, const onnxsize_plan *plan,
                                     size_t number, ons_changes *changes)
{
    const ons_new_file *file = &changes->files.items[number];
    ons_data_file side = {0};
    ons_new_bytes bytes = {0};
    if (file->side != ONS_NONE) {
        ONS_TRY(ons_data_file_open(&side, plan->model, file->side, job->error));
        bytes.source = &side.source;
    } else if (!plan->outputs.items[number].written) {
        bytes = (ons_new_bytes){.plan = plan, .output = number};
    }
    const onnxsize_status status =
        check_numbered(job, folder, survey, plan, &bytes, number, changes);
    ons_data_file_close(&side);
    return status;
}

/* One warning, if a model that could not be judged may refer to a place that changes. */
static onnxsize_status warn_of_doubt(const ons_job *job, const char *folder,
                                     const ons_survey *survey, const ons_changes *changes)
{
    const bool matters = changes->files.count > 1 || ons_changes_replace(changes);
    for (size_t i = 0; matters && i < changes->files.count; i++) {
        const ons_surveyed *model = ons_survey_doubt(survey, &changes->files.items[i].place);
        if (model)
            return ONS_JOB_WARN(job,
                                "%s cannot be read, so it is not known whether a model there uses "
                                "a file that this save writes",
                                ONS_PATH(ons_name_from(folder, model->path)));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_check_before_writing(const ons_job *job, const char *folder,
                                         const ons_survey *survey, const onnxsize_plan *plan,
                                         ons_changes *changes)
{
    const size_t count = changes->files.count;
    ons_map taken = {0};
    const onnxsize_status status = check_distinct(job, changes, &taken);
    ons_map_free(job->heap, &taken);
    ONS_TRY(status);
    for (size_t i = 1; i <= count; i++) /* the model comes last */
        ONS_TRY(check_planned(job, folder, survey, plan, i % count, changes));
    for (size_t i = 0; i < count; i++) {
        const ons_new_file *file = &changes->files.items[i];
        ONS_TRY(check_way(job, folder, file));
        if (file->effect == ONS_IDENTICAL)
            ONS_TRY(ons_inputs_keep(job, &changes->inputs, &file->place));
    }
    return warn_of_doubt(job, folder, survey, changes);
}

/* ---- Before renaming ------------------------------------------------------------------------ */

static onnxsize_status check_staged(const ons_job *job, const ons_stage *stage,
                                    const ons_survey *survey, const onnxsize_plan *plan,
                                    ons_path *staged, ons_changes *changes)
{
    for (size_t i = 0; i < changes->files.count; i++) {
        ons_new_file *file = &changes->files.items[i];
        if (file->effect == ONS_IDENTICAL)
            continue;
        const ons_new_bytes bytes = {.path = ons_stage_file(stage, ONS_STAGE_NEW, i, staged)};
        ONS_TRY(ons_place_look(job, &file->place));
        ONS_TRY(check_numbered(job, stage->folder, survey, plan, &bytes, i, changes));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_check_before_renaming(const ons_job *job, const ons_stage *stage,
                                          const ons_survey *survey, const onnxsize_plan *plan,
                                          ons_changes *changes)
{
    ons_path *staged = ons_allocate(job->heap, 1, sizeof *staged);
    const onnxsize_status status = staged ? check_staged(job, stage, survey, plan, staged, changes)
                                          : ONS_NO_MEMORY(job->error);
    ons_free(job->heap, staged);
    ONS_TRY(status);
    return ons_inputs_check(job, &changes->inputs);
}
