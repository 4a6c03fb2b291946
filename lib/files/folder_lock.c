/* A save takes all of its folders or none, so two saves never wait for each other. */
#include "files/folder_lock.h"

enum {
    /* The holder only surveys, renames and syncs folders. A minute lets many saves queue up on a
     * busy disk, none of which wants to lose what it has written. */
    FOLDER_LOCK_TRIES = 12000,
    FOLDER_LOCK_PAUSE_MILLISECONDS = 5
};

enum { FOLDER_BY_PATH, FOLDER_BY_IDENTITY };

/* Sets `*copy` to the map's copy of a key that is new, and else to NULL. */
static onnxsize_status note_folder(const ons_job *job, ons_folder_lock *lock, uint64_t tag,
                                   ons_text key, const char **copy)
{
    ons_map_entry *entry = ons_map_add(job->heap, &lock->known, tag, key);
    if (!entry)
        return ONS_NO_MEMORY(job->error);
    *copy = entry->value == ONS_NONE ? entry->key : NULL;
    entry->value = 0;
    return ONNXSIZE_OK;
}

/* Lists the folder of a place or, if that is yet to be made, the nearest one above it. */
static onnxsize_status list_folder_of(const ons_job *job, const ons_file_place *place,
                                      ons_folder_lock *lock)
{
    ons_locked_folder folder = {.path = place->path, .handle = ONS_CLOSED};
    while (folder.stat.kind != ONS_FOLDER) {
        const ons_text above = ons_folder_part(ons_text_of(folder.path));
        ONS_TRY(note_folder(job, lock, FOLDER_BY_PATH, above, &folder.path));
        if (!folder.path)
            return ONNXSIZE_OK;
        const int code = ons_path_look(folder.path, true, &folder.stat);
        ONS_TRY(ons_path_status(ons_is_unreachable(code) ? 0 : code, "examine", folder.path,
                                job->error));
    }
    const char *is_new = NULL;
    ONS_TRY(note_folder(job, lock, FOLDER_BY_IDENTITY, ons_identity_key(&folder.stat), &is_new));
    if (is_new && !ONS_RESERVE(job->heap, lock->folders, 1))
        return ONS_NO_MEMORY(job->error);
    if (is_new)
        lock->folders.items[lock->folders.count++] = folder;
    return ONNXSIZE_OK;
}

static void unlock_folders(ons_folder_lock *lock)
{
    for (size_t i = 0; i < lock->folders.count; i++)
        ons_sys_unlock_folder(&lock->folders.items[i].handle);
}

/* After a failure it holds none, and `*failed` is the folder that it could not have. */
static int try_folders(ons_folder_lock *lock, const char **failed)
{
    for (size_t i = 0; i < lock->folders.count; i++) {
        ons_locked_folder *folder = &lock->folders.items[i];
        const int code = ons_sys_lock_folder(folder->path, &folder->stat, &folder->handle);
        if (code && code != ENOLCK) {
            *failed = folder->path;
            unlock_folders(lock);
            return code;
        }
    }
    return 0;
}

onnxsize_status ons_folder_lock_take(const ons_job *job, const ons_places *places,
                                     ons_folder_lock *lock)
{
    for (size_t i = 0; i < places->count; i++)
        ONS_TRY(list_folder_of(job, &places->items[i], lock));
    const char *failed = "";
    for (int tries = 0; tries < FOLDER_LOCK_TRIES; tries++) {
        const int code = try_folders(lock, &failed);
        if (code != EBUSY)
            return ons_path_status(code, "lock", failed, job->error);
        ONS_TRY(ons_job_wait(job));
        ons_sys_sleep(FOLDER_LOCK_PAUSE_MILLISECONDS);
    }
    return ONS_FAIL(job->error, ONNXSIZE_ERROR_REFUSED,
                    "another save, or another program, has kept the folder %s locked for a minute; "
                    "let it finish, and save again",
                    ONS_PATH(failed));
}

void ons_folder_lock_release(const ons_job *job, ons_folder_lock *lock)
{
    unlock_folders(lock);
    ons_free(job->heap, lock->folders.items);
    ons_map_free(job->heap, &lock->known);
}
