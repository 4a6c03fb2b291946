/* Making, locking, sealing and removing a stage. */
#include "files/stage.h"

/* Two seconds let short saves queue up, and nobody hangs behind one that is suspended. */
enum { LOCK_TRIES = 200, LOCK_PAUSE_MILLISECONDS = 10 };

void ons_stage_init(ons_stage *stage, const char *folder, const char *name)
{
    stage->folder = folder;
    stage->lock = (ons_lock){.file = ONS_CLOSED, .owner = ONS_CLOSED};
    ons_stage_of(&stage->path, name);
    ons_path_prefix(&stage->path, folder);
}

const char *ons_stage_file(const ons_stage *stage, const char *prefix, uint64_t number,
                           ons_path *path)
{
    char digits[ONS_MAX_DIGITS];
    ons_path_join(path, stage->path.text, prefix);
    return ons_path_add(path, ons_decimal(number, digits));
}

static int remove_inside(const ons_stage *stage, const char *name)
{
    ons_path path;
    const int code = ons_sys_remove(ons_path_join(&path, stage->path.text, name));
    return code == ENOENT ? 0 : code;
}

/* ---- Taking --------------------------------------------------------------------------------- */

/* One try. Whatever it fails with may pass, since another save can be removing the stage. */
static int try_lock(ons_stage *stage, bool made)
{
    ons_stat found;
    int code = ons_sys_stat(stage->path.text, false, &found);
    if (!code && found.kind != ONS_FOLDER)
        code = ENOTDIR;
    if (!code)
        code = ons_sys_stat(stage->folder, true, &found);
    if (code)
        return code;
    /* Whoever may replace the model may also finish or clear a save of it that was killed. */
    stage->shared = found.shared;
    if (stage->shared)
        ons_sys_share_folder(stage->path.text, stage->folder);
    code = ons_sys_lock(stage->path.text, stage->shared, &stage->lock);
    /* Without locks, having made the folder is the only proof that no other save is using it. */
    if (code == ENOLCK && made)
        return 0;
    if (code)
        (void)ons_sys_close(&stage->lock.file);
    return code;
}

onnxsize_status ons_stage_take(const ons_job *job, ons_stage *stage, const char *name)
{
    int code = 0;
    stage->unfinished = true;
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        const int making = ons_sys_make_folder(stage->path.text, true);
        if (making && making != EEXIST)
            return ons_path_status(making, "save in", stage->folder, job->error);
        code = try_lock(stage, !making);
        if (!code)
            return ONNXSIZE_OK;
        /* Another user's save can be killed before it has opened its stage or its lock to us. */
        if (code == EACCES && stage->shared && tries == LOCK_TRIES / 2)
            (void)remove_inside(stage, ONS_LOCK_FILE);
        if (!making || code == EACCES)
            (void)ons_sys_remove_folder(stage->path.text);
        ONS_TRY(ons_job_wait(job));
        ons_sys_sleep(LOCK_PAUSE_MILLISECONDS);
    }
    if (code == EBUSY)
        return ONS_FAIL(job->error, ONNXSIZE_ERROR_REFUSED,
                        "another save to %s is running; wait for it, or choose another name",
                        ONS_PATH(name));
    const onnxsize_status status = ons_path_status(code, "lock", stage->path.text, job->error);
    if (code == ENOLCK)
        ons_error_append(job->error, "; if no other save is running, remove that folder, or if the "
                                     "model is missing move it all to a file system with locks");
    return status;
}

/* ---- Sealing -------------------------------------------------------------------------------- */

static int write_small_file(const ons_stage *stage, const char *path, ons_text bytes, bool sync)
{
    ons_handle handle = ONS_CLOSED;
    int code = ons_sys_open(path, ONS_TO_WRITE, &handle);
    if (!code && stage->shared)
        ons_sys_share_file(handle);
    if (!code)
        code = ons_write_all(handle, 0, bytes.data, bytes.size);
    if (!code && sync)
        code = ons_sys_sync(handle);
    const int closed = ons_sys_close(&handle);
    return code ? code : closed;
}

/* Writes a small file under the name `draft`, and then gives it its own. */
static int write_and_rename(const ons_stage *stage, const char *draft, const char *name,
                            ons_text bytes, bool sync)
{
    ons_path from;
    ons_path to;
    const int code =
        write_small_file(stage, ons_path_join(&from, stage->path.text, draft), bytes, sync);
    return code ? code : ons_sys_rename(from.text, ons_path_join(&to, stage->path.text, name));
}

onnxsize_status ons_stage_try_rename(const ons_job *job, const ons_stage *stage)
{
    const int code = write_and_rename(stage, ONS_STAGE_NEW "trial", ONS_STAGE_OLD "trial",
                                      ons_text_of(""), false);
    return ons_path_status(code, "rename files in", stage->folder, job->error);
}

onnxsize_status ons_stage_agree(const ons_job *job, const ons_stage *stage, uint64_t number)
{
    ons_path path;
    ons_stage_file(stage, ONS_STAGE_AGREED, number, &path);
    return ons_path_status(write_small_file(stage, path.text, ons_text_of(""), false), "write",
                           path.text, job->error);
}

onnxsize_status ons_stage_seal(const ons_job *job, const ons_stage *stage, ons_text names,
                               bool sync)
{
    const char *path = stage->path.text;
    const int code =
        write_and_rename(stage, ONS_STAGE_NEW ONS_STAGE_NAMES, ONS_STAGE_NAMES, names, sync);
    ONS_TRY(ons_path_status(code, "write the list of names in", path, job->error));
    return ons_path_status(sync ? ons_sys_sync_folder(path) : 0, "sync", path, job->error);
}

/* ---- Emptying ------------------------------------------------------------------------------- */

static int remove_staged(void *user, const char *name)
{
    static const char *const prefixes[] = {ONS_STAGE_NEW, ONS_STAGE_OLD, ONS_STAGE_NAMES};
    const ons_stage *stage = user;
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (!strncmp(name, prefixes[i], strlen(prefixes[i])) &&
            strcmp(name, stage->lock.owner_name) != 0)
            return remove_inside(stage, name);
    return 0;
}

/* Removes `names` first. Otherwise a kill here would look like a kill during the renames. */
static int remove_staged_files(ons_stage *stage)
{
    const int code = remove_inside(stage, ONS_STAGE_NAMES);
    return code ? code : ons_sys_list(stage->path.text, remove_staged, stage);
}

onnxsize_status ons_stage_empty(const ons_job *job, ons_stage *stage)
{
    stage->unfinished = false;
    return ons_path_status(remove_staged_files(stage), "empty", stage->path.text, job->error);
}

int ons_stage_end(ons_stage *stage)
{
    if (!ons_stage_is_held(stage))
        return 0;
    const int code = stage->unfinished ? 0 : remove_staged_files(stage);
    ons_sys_unlock(stage->path.text, &stage->lock);
    (void)ons_sys_remove_folder(stage->path.text);
    return code;
}
