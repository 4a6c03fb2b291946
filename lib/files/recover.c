/* The folder may have changed in any way since the kill, so each file is judged again. */
#include "files/recover.h"

#include "files/file_sort.h"
#include "files/folder_lock.h"
#include "files/swap.h"
#include "wire/cursor.h"

typedef struct recovery {
    const ons_job *job;
    const ons_stage *stage;
    ons_stat sealed; /* the list of names, which was written after every new file */
    char *names;
    ons_changes changes;
    ons_survey surveys[2]; /* one to learn what to lock, and one under the lock */
    ons_folder_lock lock;
    ons_path new_path;
    ons_path old_path;
} recovery;

static onnxsize_status cannot_finish(const recovery *r, const char *why, const char *path)
{
    return ONS_FAIL(
        r->job->error, ONNXSIZE_ERROR_INTERRUPTED,
        "a save was interrupted, and cannot be finished because %s%s; take what you need "
        "from %s, then remove it",
        why, path ? ONS_PATH(ons_name_from(r->stage->folder, path)) : "",
        ONS_PATH(r->stage->path.text));
}

static onnxsize_status look_at_staged(const recovery *r, const char *prefix, size_t number,
                                      ons_path *path, ons_file_place *place)
{
    place->path = ons_stage_file(r->stage, prefix, number, path);
    return ons_place_look(r->job, place);
}

static onnxsize_status read_names(recovery *r, const char *path)
{
    const ons_job *job = r->job;
    onnxsize_source source;
    ONS_TRY(ons_disk_open(job->heap, path, path, &source, job->error));
    const size_t size = ons_clamp(source.size, SIZE_MAX);
    char *names = r->names = ons_allocate(job->heap, source.size, 1);
    const onnxsize_status status =
        names ? ons_source_read(&source, 0, names, size, job->error) : ONS_NO_MEMORY(job->error);
    ons_disk_close(&source);
    ONS_TRY(status);
    bool whole = size && !names[size - 1] && ons_path_name(names) == names;
    for (size_t at = 0; whole && at < size; at += strlen(names + at) + 1)
        if ((whole = names[at] != '\0'))
            ONS_TRY(ons_changes_add(job, r->stage->folder, names + at, 0, ONS_NONE, &r->changes));
    return whole ? ONNXSIZE_OK : cannot_finish(r, "its list of names is damaged", NULL);
}

/* A file that is still in the stage must not harm a model. One that is in place already may have
 * been overwritten since, and is taken to be if a model has come to use it. */
static onnxsize_status judge_again(recovery *r, const ons_survey *survey, size_t number)
{
    const ons_job *job = r->job;
    ons_new_file *file = &r->changes.files.items[number];
    const ons_file_place *place = &file->place;
    ons_file_place agreed;
    ons_file_place staged;
    ons_file_place aside;
    ONS_TRY(ons_place_look(job, &file->place));
    ONS_TRY(look_at_staged(r, ONS_STAGE_AGREED, number, &r->new_path, &agreed));
    ONS_TRY(look_at_staged(r, ONS_STAGE_NEW, number, &r->new_path, &staged));
    ONS_TRY(look_at_staged(r, ONS_STAGE_OLD, number, &r->old_path, &aside));
    const bool placed = staged.entry.kind == ONS_ABSENT;
    const bool in_the_way = !placed && place->entry.kind != ONS_ABSENT;
    const bool newer = place->entry.modified > r->sealed.modified;
    bool safetensors = false;
    if (in_the_way && newer && place->file.kind == ONS_REGULAR)
        ONS_TRY(ons_is_safetensors_file(job, place, &safetensors));
    if (safetensors || (in_the_way && aside.entry.kind != ONS_ABSENT))
        return cannot_finish(r, "another file has taken the place of ", place->path);
    ons_verdict_on_place verdict;
    const ons_new_bytes bytes = {.path = placed ? place->path : staged.path};
    ONS_TRY(ons_judge_place(job, survey, place, in_the_way ? place : &aside, &bytes, &verdict));
    if (!verdict.model)
        return ONNXSIZE_OK;
    const bool accepted = agreed.entry.kind != ONS_ABSENT && !newer;
    if ((placed && newer) || (ons_effect_harms(verdict.effect) && !accepted))
        return cannot_finish(
            r, placed ? "one of its files now belongs to the model " : "it would change the model ",
            verdict.model->path);
    file->effect = in_the_way ? ONS_HARMLESS : ONS_UNUSED;
    return ONNXSIZE_OK;
}

static onnxsize_status finish_renames(recovery *r)
{
    const ons_job *job = r->job;
    const ons_survey_scope scope = {r->stage->folder, r->names, &r->changes.touched, NULL};
    const ons_places *old_files = &r->surveys[0].old_files;
    ONS_TRY(ons_survey_take(job, &scope, NULL, &r->surveys[0]));
    ONS_TRY(ons_changes_touch(job, old_files->items, old_files->count, &r->changes));
    ONS_TRY(ons_folder_lock_take(job, &r->changes.touched, &r->lock));
    ONS_TRY(ons_survey_take(job, &scope, &r->surveys[0], &r->surveys[1]));
    for (size_t i = 0; i < r->changes.files.count; i++)
        ONS_TRY(judge_again(r, &r->surveys[1], i));
    return ons_swap_finish(job, r->stage, &r->changes);
}

static onnxsize_status finish_killed_save(recovery *r)
{
    onnxsize_error *error = r->job->error;
    const char *stage = r->stage->path.text;
    ons_file_place found;
    ONS_TRY(look_at_staged(r, ONS_STAGE_NEW, 0, &r->new_path, &found));
    if (found.entry.kind != ONS_ABSENT)
        ONS_TRY(ons_path_examine(ons_path_join(&r->new_path, stage, ONS_STAGE_NAMES), false,
                                 &r->sealed, error));
    if (r->sealed.kind == ONS_ABSENT)
        return ONNXSIZE_OK;
    ONS_TRY(read_names(r, r->new_path.text));
    if (r->changes.files.items[0].place.entry.kind != ONS_ABSENT) {
        ONS_TRY(look_at_staged(r, ONS_STAGE_OLD, 0, &r->old_path, &found));
        return found.entry.kind == ONS_ABSENT
                   ? ONNXSIZE_OK
                   : cannot_finish(r, "another file has taken the model's place", NULL);
    }
    return finish_renames(r);
}

onnxsize_status ons_stage_begin(const ons_job *job, ons_stage *stage, const char *name)
{
    /* Allocated first, so that running out of memory leaves no stage that was never looked at. */
    recovery *r = ons_allocate_zeroed(job->heap, 1, sizeof *r);
    if (!r)
        return ONS_NO_MEMORY(job->error);
    r->job = job;
    r->stage = stage;
    onnxsize_status status = ons_stage_take(job, stage, name);
    if (status == ONNXSIZE_OK)
        status = finish_killed_save(r);
    if (status != ONNXSIZE_OK && status != ONNXSIZE_ERROR_INTERRUPTED && r->names)
        ons_error_prefix(job->error,
                         "cannot finish the interrupted save in %s: ", ONS_PATH(stage->path.text));
    ons_folder_lock_release(job, &r->lock);
    ons_survey_free(job, &r->surveys[1]);
    ons_survey_free(job, &r->surveys[0]);
    ons_changes_free(job, &r->changes);
    ons_free(job->heap, r->names);
    ons_free(job->heap, r);
    ONS_TRY(status);
    return ons_stage_empty(job, stage);
}
