/* Old files move into the stage, the model first, and new ones out of it, the model last. */
#include "files/swap.h"

typedef struct file_swap {
    const ons_job *job;
    const ons_stage *stage;
    const ons_changes *changes;
    bool sync;
    bool irrevocable; /* an old file has been replaced in one step, and is gone */
    size_t made[];    /* by file: the length of the first folder in its name that we made, or 0 */
} file_swap;

/* ---- Subfolders ----------------------------------------------------------------------------- */

/* The path of the folder that the first `size` bytes of `name` stand for. */
static const char *subfolder(const char *folder, const char *name, size_t size, ons_path *path)
{
    ons_path_set(path, (ons_text){name, size});
    return ons_path_prefix(path, folder);
}

/* `made` may be NULL. */
static onnxsize_status make_subfolders(const ons_job *job, const char *folder,
                                       const ons_changes *changes, size_t *made)
{
    ons_path path;
    for (size_t i = 1; i < changes->files.count; i++) {
        const char *name = changes->files.items[i].name;
        for (const char *slash = name; (slash = strchr(slash + 1, '/')) != NULL;) {
            const size_t size = (size_t)(slash - name);
            const int code = ons_sys_make_folder(subfolder(folder, name, size, &path), false);
            if (!code && made && !made[i])
                made[i] = size;
            if (code != EEXIST)
                ONS_TRY(ons_path_status(code, "create the folder", path.text, job->error));
        }
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_make_subfolders(const ons_job *job, const char *folder,
                                    const ons_changes *changes)
{
    return make_subfolders(job, folder, changes, NULL);
}

static void remove_subfolders(const file_swap *swap, size_t number)
{
    const char *name = swap->changes->files.items[number].name;
    ons_path path;
    for (size_t size = strlen(name); swap->made[number] && size >= swap->made[number]; size--)
        if (name[size] == '/')
            (void)ons_sys_remove_folder(subfolder(swap->stage->folder, name, size, &path));
}

static onnxsize_status sync_folder(const ons_job *job, const char *path)
{
    return ons_path_status(ons_sys_sync_folder(path), "sync", path, job->error);
}

onnxsize_status ons_sync_folders(const ons_job *job, const char *folder, const ons_changes *changes)
{
    ons_path path;
    for (size_t i = 1; i < changes->files.count; i++) {
        const char *name = changes->files.items[i].name;
        for (const char *slash = name; (slash = strchr(slash + 1, '/')) != NULL;)
            ONS_TRY(sync_folder(job, subfolder(folder, name, (size_t)(slash - name), &path)));
    }
    return sync_folder(job, folder);
}

/* ---- Moves ---------------------------------------------------------------------------------- */

static int find_entry(const char *path, bool *there)
{
    ons_stat found;
    const int code = ons_path_look(path, false, &found);
    *there = found.kind != ONS_ABSENT;
    return code;
}

/* Moves a file, if there is one, to a name that is free. Two names that the file system takes for
 * one, by case or by Unicode form, are caught here. */
static int move_if_there(const char *from, const char *to)
{
    ons_stat found;
    bool taken = false;
    int code = ons_path_look(from, false, &found);
    if (code || found.kind == ONS_ABSENT)
        return code;
    if (found.kind == ONS_FOLDER)
        return EISDIR;
    code = find_entry(to, &taken);
    return code ? code : taken ? EEXIST : ons_sys_rename(from, to);
}

/* The moves of a file. Each does nothing if it has been made already. NEW_OUT and OLD_IN undo the
 * first two. A file that another model uses gets NEW_OVER_OLD alone, so that it is never absent. */
typedef enum stage_move { OLD_OUT, NEW_IN, NEW_OUT, OLD_IN, NEW_OVER_OLD } stage_move;

static int try_move(file_swap *swap, size_t number, stage_move move)
{
    const char *place = swap->changes->files.items[number].place.path;
    ons_path staged;
    bool new_is_staged = false;
    bool old_is_staged = false;
    ons_stage_file(swap->stage, ONS_STAGE_NEW, number, &staged);
    if (move == NEW_IN)
        return move_if_there(staged.text, place);
    int code = move == OLD_IN ? 0 : find_entry(staged.text, &new_is_staged);
    if (code)
        return code;
    if (move == NEW_OUT)
        return new_is_staged ? 0 : move_if_there(place, staged.text);
    if (move == NEW_OVER_OLD) {
        code = new_is_staged ? ons_sys_rename(staged.text, place) : 0;
        swap->irrevocable |= !code;
        return code;
    }
    ons_stage_file(swap->stage, ONS_STAGE_OLD, number, &staged);
    if (move == OLD_IN)
        return move_if_there(staged.text, place);
    code = find_entry(staged.text, &old_is_staged);
    return code || old_is_staged || !new_is_staged ? code : move_if_there(place, staged.text);
}

static onnxsize_status make_move(file_swap *swap, size_t number, stage_move move,
                                 onnxsize_error *error)
{
    const ons_new_file *file = &swap->changes->files.items[number];
    const bool in_one_step = number && file->effect == ONS_HARMLESS;
    if (file->effect == ONS_IDENTICAL || in_one_step != (move == NEW_OVER_OLD))
        return ONNXSIZE_OK;
    return ons_path_status(try_move(swap, number, move), "replace", file->place.path, error);
}

static onnxsize_status move_data_files(file_swap *swap, stage_move move)
{
    for (size_t i = 1; i < swap->changes->files.count; i++)
        ONS_TRY(make_move(swap, i, move, swap->job->error));
    return ONNXSIZE_OK;
}

/* The syncs keep the model's two moves on either side of all the others through a power cut. */
static onnxsize_status swap_forward(file_swap *swap)
{
    const ons_job *job = swap->job;
    const char *folder = swap->stage->folder;
    ONS_TRY(make_move(swap, 0, OLD_OUT, job->error));
    if (swap->sync)
        ONS_TRY(sync_folder(job, folder));
    ONS_TRY(move_data_files(swap, OLD_OUT));
    ONS_TRY(make_subfolders(job, folder, swap->changes, swap->made));
    ONS_TRY(move_data_files(swap, NEW_IN));
    ONS_TRY(move_data_files(swap, NEW_OVER_OLD));
    if (swap->sync)
        ONS_TRY(ons_sync_folders(job, folder, swap->changes));
    ONS_TRY(make_move(swap, 0, NEW_IN, job->error));
    return swap->sync ? sync_folder(job, folder) : ONNXSIZE_OK;
}

/* It sets no error, since the first failure is the one to report. */
static onnxsize_status swap_back(file_swap *swap)
{
    const size_t count = swap->changes->files.count;
    for (size_t i = 0; i < count; i++)
        ONS_TRY(make_move(swap, i, NEW_OUT, NULL));
    for (size_t i = count; i--;)
        remove_subfolders(swap, i);
    for (size_t i = count; i--;)
        ONS_TRY(make_move(swap, i, OLD_IN, NULL));
    return ONNXSIZE_OK;
}

static file_swap *new_swap(const ons_job *job, const ons_stage *stage, const ons_changes *changes,
                           bool sync)
{
    file_swap *swap =
        ons_allocate_zeroed(job->heap, 1, sizeof *swap + changes->files.count * sizeof *swap->made);
    if (swap) {
        swap->job = job;
        swap->stage = stage;
        swap->changes = changes;
        swap->sync = sync;
    }
    return swap;
}

onnxsize_status ons_swap_finish(const ons_job *job, const ons_stage *stage,
                                const ons_changes *changes)
{
    file_swap *swap = new_swap(job, stage, changes, true);
    const onnxsize_status status = swap ? swap_forward(swap) : ONS_NO_MEMORY(job->error);
    ons_free(job->heap, swap);
    return status;
}

/* ---- Committing ----------------------------------------------------------------------------- */

static onnxsize_status seal_with_names(const file_swap *swap)
{
    const ons_job *job = swap->job;
    for (size_t i = 0; i < swap->changes->files.count; i++)
        if (swap->changes->files.items[i].effect != ONS_UNUSED)
            ONS_TRY(ons_stage_agree(job, swap->stage, i));
    ons_bytes names = {0};
    bool listed = true;
    for (size_t i = 0; listed && i < swap->changes->files.count; i++) {
        const char *name = swap->changes->files.items[i].name;
        listed = ons_bytes_append(job->heap, &names, name, strlen(name) + 1);
    }
    const onnxsize_status status =
        listed ? ons_stage_seal(job, swap->stage, (ons_text){names.items, names.count}, swap->sync)
               : ONS_NO_MEMORY(job->error);
    ons_free(job->heap, names.items);
    return status;
}

static onnxsize_status swap_or_undo(file_swap *swap, ons_stage *stage)
{
    ONS_TRY(seal_with_names(swap));
    const onnxsize_status status = swap_forward(swap);
    if (status != ONNXSIZE_OK && (swap->irrevocable || swap_back(swap) != ONNXSIZE_OK)) {
        ons_stage_leave_unfinished(stage);
        ons_error_append(swap->job->error,
                         "; the old files could not be put back either, but nothing is lost: keep "
                         "%s, and save again",
                         ONS_PATH(stage->path.text));
    }
    return status;
}

static int rename_model(const ons_stage *stage, const char *place)
{
    ons_path staged;
    return ons_sys_rename(ons_stage_file(stage, ONS_STAGE_NEW, 0, &staged), place);
}

onnxsize_status ons_swap_commit(const ons_job *job, ons_stage *stage, const ons_changes *changes,
                                bool sync)
{
    bool alone = true;
    for (size_t i = 1; i < changes->files.count; i++)
        alone &= changes->files.items[i].effect == ONS_IDENTICAL;
    if (alone) {
        const char *place = changes->files.items[0].place.path;
        const int code = rename_model(stage, place);
        if (!code && sync && sync_folder(job, stage->folder) != ONNXSIZE_OK)
            (void)ons_warn(job->options.report, job->options.user, NULL,
                           "the model is saved, but a power cut could undo that: %s",
                           job->error->message);
        /* Some Windows file systems can move an open file aside, but not replace it. */
        if (!ONS_WINDOWS || code != EACCES)
            return ons_path_status(code, "replace", place, job->error);
    }
    file_swap *swap = new_swap(job, stage, changes, sync);
    const onnxsize_status status = swap ? swap_or_undo(swap, stage) : ONS_NO_MEMORY(job->error);
    ons_free(job->heap, swap);
    return status;
}
