/* Locking a stage, swapping its files with the old ones, and recovering after a kill. */
#include "files/stage.h"

#include "base/arith.h"
#include "disk/file.h"
#include "wire/cursor.h"

#define STAGE_SUFFIX ".onnxsize-save"
#define NEW_PREFIX "new-"
#define OLD_PREFIX "old-"
#define NAMES_FILE "names"

enum {
    /* The stage's name must fit wherever the model's does, even in eCryptfs's 143 bytes. Models
     * whose names agree this far share a stage, and take turns. */
    LONGEST_STAGE_STEM = 120,
    /* Two seconds let short saves queue up, and nobody hangs behind one that is suspended. */
    LOCK_TRIES = 200,
    LOCK_PAUSE_MILLISECONDS = 10
};

const char *ons_stage_path(ons_path *path, const char *model)
{
    const char *name = ons_path_name(model);
    size_t size = ons_clamp(strlen(name), LONGEST_STAGE_STEM);
    while (size && ((uint8_t)name[size] & 0xc0) == 0x80)
        size--;
    ons_path_set(path, (ons_text){model, (size_t)(name - model)});
    ons_path_add(path, ons_text_of("."));
    ons_path_add(path, (ons_text){name, size});
    return ons_path_add(path, ons_text_of(STAGE_SUFFIX));
}

void ons_stage_init(ons_stage *stage, const char *folder, const char *name)
{
    stage->folder = folder;
    stage->lock.file = stage->lock.owner = ONS_CLOSED;
    ons_stage_path(&stage->path, name);
    ons_path_prefix(&stage->path, folder);
}

/* The path of a file in the stage, which lasts until the next one. */
static const char *inside(ons_stage *stage, const char *name)
{
    return ons_path_join(&stage->inside, stage->path.text, name);
}

static const char *numbered(const ons_stage *stage, const char *prefix, uint64_t number,
                            ons_path *path)
{
    char digits[ONS_MAX_DIGITS];
    ons_path_join(path, stage->path.text, prefix);
    return ons_path_add(path, ons_decimal(number, digits));
}

const char *ons_stage_file(const ons_stage *stage, uint64_t output, ons_path *path)
{
    return numbered(stage, NEW_PREFIX, output, path);
}

onnxsize_status ons_stage_add(ons_stage *stage, const char *name)
{
    ons_staged *file = ONS_PUSH(stage->heap, stage->files);
    if (!file)
        return ONS_NO_MEMORY(stage->error);
    *file = (ons_staged){name, 0};
    return ONNXSIZE_OK;
}

onnxsize_status ons_stage_destination(const ons_stage *stage, const char *name, ons_path *entry)
{
    ons_path_join(entry, stage->folder, name);
    if (ons_path_name(name) != name)
        ONS_TRY(ons_path_status(ons_path_entry(entry->text, entry), "save", name, stage->error));
    if (ons_path_is_under(entry->text, stage->folder) && !strstr(entry->text, "/../") &&
        !ons_path_is_under(entry->text, stage->path.text))
        return ONNXSIZE_OK;
    return ONS_FAIL(stage->error, ONNXSIZE_ERROR_REFUSED,
                    "%s leads to %s, which is no place for a data file; choose a location inside "
                    "the model's folder",
                    ONS_PATH(name), ONS_PATH(entry->text));
}

/* ---- Swapping ------------------------------------------------------------------------------- */

static onnxsize_status is_there(const ons_stage *stage, const char *path, bool *there)
{
    ons_stat found;
    const onnxsize_status status = ons_path_examine(path, false, &found, stage->error);
    *there = found.kind != ONS_ABSENT;
    return status;
}

/* Moves a file, if there is one, to a name that is free. Two names that the file system takes for
 * one, by case or by Unicode form, are caught here. */
static int move_if_there(const char *from, const char *to, bool *moved)
{
    ons_stat found;
    int code = ons_path_look(from, false, &found);
    if (code || found.kind == ONS_ABSENT)
        return code;
    if (found.kind == ONS_FOLDER)
        return EISDIR;
    *moved = true;
    code = ons_path_look(to, false, &found);
    return code ? code : found.kind != ONS_ABSENT ? EEXIST : ons_sys_rename(from, to);
}

/* The four moves of a file. Each does nothing if it has been made already, and the last two undo
 * the first two, so the stage can be finished from wherever a kill stops it. */
typedef enum stage_move { OLD_OUT, NEW_IN, NEW_OUT, OLD_IN } stage_move;

static onnxsize_status make_move(ons_stage *stage, size_t output, stage_move move)
{
    const char *staged = ons_stage_file(stage, output, &stage->inside);
    const char *place = stage->outside.text;
    const bool outward = move == OLD_OUT || move == NEW_OUT;
    if (outward) {
        bool new_is_staged = false;
        ONS_TRY(is_there(stage, staged, &new_is_staged));
        if (new_is_staged != (move == OLD_OUT))
            return ONNXSIZE_OK;
    }
    if (move == OLD_OUT || move == OLD_IN) {
        bool old_is_staged = false;
        ONS_TRY(
            is_there(stage, numbered(stage, OLD_PREFIX, output, &stage->inside), &old_is_staged));
        if (old_is_staged != (move == OLD_IN))
            return ONNXSIZE_OK;
    }
    ONS_TRY(ons_stage_destination(stage, stage->files.items[output].name, &stage->outside));
    bool moved = false;
    const int code = move_if_there(outward ? place : staged, outward ? staged : place, &moved);
    stage->holds_old |= outward && moved;
    return ons_path_status(code, "replace", place, stage->error);
}

/* The path of the folder that the first `size` bytes of `name` stand for. */
static const char *subfolder(ons_stage *stage, const char *name, size_t size)
{
    ons_path_set(&stage->outside, (ons_text){name, size});
    return ons_path_prefix(&stage->outside, stage->folder);
}

onnxsize_status ons_stage_make_subfolders(ons_stage *stage)
{
    for (size_t i = 1; i < stage->files.count; i++) {
        ons_staged *file = &stage->files.items[i];
        if (strchr(file->name, '/'))
            ONS_TRY(ons_stage_destination(stage, file->name, &stage->outside));
        for (const char *slash = file->name; (slash = strchr(slash + 1, '/')) != NULL;) {
            const size_t size = (size_t)(slash - file->name);
            const int code = ons_sys_make_folder(subfolder(stage, file->name, size), false);
            if (!code && !file->made)
                file->made = size;
            if (code != EEXIST)
                ONS_TRY(
                    ons_path_status(code, "create the folder", stage->outside.text, stage->error));
        }
    }
    return ONNXSIZE_OK;
}

static void remove_subfolders(ons_stage *stage, const ons_staged *file)
{
    for (size_t size = strlen(file->name); file->made && size >= file->made; size--)
        if (file->name[size] == '/')
            (void)ons_sys_remove_folder(subfolder(stage, file->name, size));
}

static onnxsize_status sync_folder(const ons_stage *stage, const char *path)
{
    return ons_path_status(stage->sync ? ons_sys_sync_folder(path) : 0, "sync", path, stage->error);
}

onnxsize_status ons_stage_sync_folders(ons_stage *stage)
{
    for (size_t i = 1; i < stage->files.count; i++) {
        const char *name = stage->files.items[i].name;
        for (const char *slash = name; (slash = strchr(slash + 1, '/')) != NULL;)
            ONS_TRY(sync_folder(stage, subfolder(stage, name, (size_t)(slash - name))));
    }
    return sync_folder(stage, stage->folder);
}

/* The syncs keep the model's two moves on either side of all the others through a power cut. */
static onnxsize_status swap_forward(ons_stage *stage)
{
    const size_t count = stage->files.count;
    ONS_TRY(make_move(stage, 0, OLD_OUT));
    ONS_TRY(sync_folder(stage, stage->folder));
    for (size_t i = 1; i < count; i++)
        ONS_TRY(make_move(stage, i, OLD_OUT));
    ONS_TRY(ons_stage_make_subfolders(stage));
    for (size_t i = 1; i < count; i++)
        ONS_TRY(make_move(stage, i, NEW_IN));
    ONS_TRY(ons_stage_sync_folders(stage));
    ONS_TRY(make_move(stage, 0, NEW_IN));
    return sync_folder(stage, stage->folder);
}

static onnxsize_status swap_back(ons_stage *stage)
{
    for (size_t i = 0; i < stage->files.count; i++)
        ONS_TRY(make_move(stage, i, NEW_OUT));
    for (size_t i = stage->files.count; i--;)
        remove_subfolders(stage, &stage->files.items[i]);
    for (size_t i = stage->files.count; i--;)
        ONS_TRY(make_move(stage, i, OLD_IN));
    return ONNXSIZE_OK;
}

/* ---- Committing ----------------------------------------------------------------------------- */

onnxsize_status ons_stage_try_rename(ons_stage *stage)
{
    ons_handle handle = ONS_CLOSED;
    const char *to = ons_path_join(&stage->outside, stage->path.text, OLD_PREFIX "trial");
    int code = ons_sys_open(inside(stage, NEW_PREFIX "trial"), ONS_TO_WRITE, &handle);
    (void)ons_sys_close(&handle);
    if (!code)
        code = ons_sys_rename(stage->inside.text, to);
    if (!code)
        code = ons_sys_remove(to);
    return ons_path_status(code, "rename files in", stage->folder, stage->error);
}

static onnxsize_status write_names(ons_stage *stage)
{
    ons_bytes names = {0};
    for (size_t i = 0; i < stage->files.count; i++) {
        const char *name = stage->files.items[i].name;
        if (!ons_bytes_append(stage->heap, &names, name, strlen(name) + 1)) {
            ons_free(stage->heap, names.items);
            return ONS_NO_MEMORY(stage->error);
        }
    }
    ons_handle handle = ONS_CLOSED;
    const char *draft = ons_path_join(&stage->outside, stage->path.text, NEW_PREFIX NAMES_FILE);
    int code = ons_sys_open(draft, ONS_TO_WRITE, &handle);
    if (!code && stage->folder_stat.shared)
        ons_sys_share_file(handle);
    for (size_t done = 0, size = 0; !code && done < names.count; done += size) {
        size = names.count - done;
        code = ons_sys_write(handle, done, names.items + done, &size);
        code = code == EINTR ? 0 : code;
    }
    ons_free(stage->heap, names.items);
    if (!code && stage->sync)
        code = ons_sys_sync(handle);
    const int closed = ons_sys_close(&handle);
    if (!code)
        code = closed;
    if (!code)
        code = ons_sys_rename(draft, inside(stage, NAMES_FILE));
    ONS_TRY(ons_path_status(code, "write", draft, stage->error));
    return sync_folder(stage, stage->path.text);
}

onnxsize_status ons_stage_commit(ons_stage *stage)
{
    if (stage->files.count == 1) {
        const char *place =
            ons_path_join(&stage->outside, stage->folder, stage->files.items[0].name);
        const int code = ons_sys_rename(ons_stage_file(stage, 0, &stage->inside), place);
        stage->committed = !code;
        if (!code && sync_folder(stage, stage->folder) != ONNXSIZE_OK)
            (void)ons_warn(stage->options->report, stage->options->user, NULL,
                           "the model is saved, but a power cut could undo that: %s",
                           stage->error->message);
        /* Some Windows file systems can move an open file aside, but not replace it. */
        if (!ONS_WINDOWS || code != EACCES)
            return ons_path_status(code, "replace", place, stage->error);
    }
    ONS_TRY(write_names(stage));
    const onnxsize_status status = swap_forward(stage);
    stage->committed = status == ONNXSIZE_OK;
    if (status == ONNXSIZE_OK)
        return status;
    /* The first failure is the one to report. */
    onnxsize_error *error = stage->error;
    stage->error = NULL;
    stage->unfinished = swap_back(stage) != ONNXSIZE_OK;
    stage->error = error;
    if (stage->unfinished) {
        ons_error_append(stage->error,
                         "; the old files could not be put back either, but nothing is lost: keep "
                         "%s, and save again",
                         ONS_PATH(stage->path.text));
    }
    return status;
}

/* ---- Recovering ----------------------------------------------------------------------------- */

static onnxsize_status cannot_finish(const ons_stage *stage, const char *why)
{
    return ONS_FAIL(stage->error, ONNXSIZE_ERROR_INTERRUPTED,
                    "a save was interrupted, and cannot be finished because %s; take what you need "
                    "from %s, then remove it",
                    why, ONS_PATH(stage->path.text));
}

static onnxsize_status read_names(ons_stage *stage, const char *path, char **names)
{
    onnxsize_source source;
    ONS_TRY(ons_disk_open(stage->heap, path, path, &source, stage->error));
    const size_t size = ons_clamp(source.size, SIZE_MAX);
    *names = ons_allocate(stage->heap, source.size, 1);
    const onnxsize_status status = *names ? ons_source_read(&source, 0, *names, size, stage->error)
                                          : ONS_NO_MEMORY(stage->error);
    ons_disk_close(&source);
    ONS_TRY(status);
    bool whole = size && !(*names)[size - 1] && ons_path_name(*names) == *names;
    for (size_t at = 0; whole && at < size; at += strlen(*names + at) + 1) {
        whole = (*names)[at] != '\0';
        ONS_TRY(ons_stage_add(stage, *names + at));
    }
    return whole ? ONNXSIZE_OK : cannot_finish(stage, "its list of names is damaged");
}

static onnxsize_status finish_killed_save(ons_stage *stage, char **names)
{
    bool there = false;
    ONS_TRY(is_there(stage, ons_stage_file(stage, 0, &stage->inside), &there));
    if (there)
        ONS_TRY(is_there(stage, inside(stage, NAMES_FILE), &there));
    if (!there)
        return ONNXSIZE_OK;
    ONS_TRY(read_names(stage, stage->inside.text, names));
    ONS_TRY(is_there(stage, ons_path_join(&stage->outside, stage->folder, *names), &there));
    if (!there) {
        stage->sync = true;
        const onnxsize_status status = swap_forward(stage);
        if (status != ONNXSIZE_OK)
            ons_error_prefix(stage->error, "cannot finish the interrupted save in %s: ",
                             ONS_PATH(stage->path.text));
        return status;
    }
    ONS_TRY(is_there(stage, numbered(stage, OLD_PREFIX, 0, &stage->inside), &there));
    return there ? cannot_finish(stage, "another file has taken the model's place") : ONNXSIZE_OK;
}

static int remove_staged(void *user, const char *name)
{
    ons_stage *stage = user;
    if (!strcmp(name, stage->lock.owner_name))
        return 0;
    if (strncmp(name, NEW_PREFIX, strlen(NEW_PREFIX)) != 0 &&
        strncmp(name, OLD_PREFIX, strlen(OLD_PREFIX)) != 0 &&
        strncmp(name, NAMES_FILE, strlen(NAMES_FILE)) != 0)
        return 0;
    const int code = ons_sys_remove(inside(stage, name));
    return code == ENOENT ? 0 : code;
}

/* The names go first: with them, a stage that is half emptied would pass for one half swapped. */
static int empty_stage(ons_stage *stage)
{
    const int code = remove_staged(stage, NAMES_FILE);
    return code ? code : ons_sys_list(stage->path.text, remove_staged, stage);
}

/* One try. Whatever it fails with may pass, since another save can be removing the stage. */
static int try_lock(ons_stage *stage, bool made)
{
    ons_stat found;
    int code = ons_sys_stat(stage->path.text, false, &found);
    if (!code && found.kind != ONS_FOLDER)
        code = ENOTDIR;
    if (!code)
        code = ons_sys_stat(stage->folder, true, &stage->folder_stat);
    /* Whoever may replace the model may also finish or clear a save of it that was killed. */
    if (!code && stage->folder_stat.shared)
        ons_sys_share_folder(stage->path.text, stage->folder);
    if (!code)
        code = ons_sys_lock(stage->path.text, stage->folder_stat.shared, &stage->lock);
    /* Without locks, having made the folder is the only proof that no other save is using it. */
    if (code == ENOLCK && made)
        return 0;
    if (code)
        (void)ons_sys_close(&stage->lock.file);
    return code;
}

static onnxsize_status take_lock(ons_stage *stage, const char *name, uint64_t total)
{
    int code = 0;
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        const int making = ons_sys_make_folder(stage->path.text, true);
        if (making && making != EEXIST)
            return ons_path_status(making, "save in", stage->folder, stage->error);
        code = try_lock(stage, !making);
        if (!code)
            return ONNXSIZE_OK;
        /* Another user's save can be killed before it has opened its stage or its lock to us. */
        if (code == EACCES && stage->folder_stat.shared && tries == LOCK_TRIES / 2)
            (void)ons_sys_remove(inside(stage, ONS_LOCK_FILE));
        if (!making || code == EACCES)
            (void)ons_sys_remove_folder(stage->path.text);
        ONS_TRY(
            ons_progress(stage->options->progress, stage->options->user, 0, total, stage->error));
        ons_sys_sleep(LOCK_PAUSE_MILLISECONDS);
    }
    if (code == EBUSY)
        return ONS_FAIL(stage->error, ONNXSIZE_ERROR_REFUSED,
                        "another save to %s is running; wait for it, or choose another name",
                        ONS_PATH(name));
    const onnxsize_status status = ons_path_status(code, "lock", stage->path.text, stage->error);
    if (code == ENOLCK)
        ons_error_append(stage->error,
                         "; if no other save is running, remove that folder, or if the "
                         "model is missing move it all to a file system with locks");
    return status;
}

onnxsize_status ons_stage_begin(ons_stage *stage, const char *name, uint64_t total)
{
    stage->unfinished = true;
    ONS_TRY(take_lock(stage, name, total));
    char *names = NULL;
    const onnxsize_status status = finish_killed_save(stage, &names);
    ons_free(stage->heap, names);
    stage->files.count = 0;
    ONS_TRY(status);
    stage->unfinished = false;
    return ons_path_status(empty_stage(stage), "empty", stage->path.text, stage->error);
}

int ons_stage_end(ons_stage *stage)
{
    if (stage->lock.file == ONS_CLOSED)
        return 0;
    int code = 0;
    if (stage->committed && !stage->holds_old)
        code = stage->files.count > 1 ? remove_staged(stage, NAMES_FILE) : 0;
    else if (!stage->unfinished)
        code = empty_stage(stage);
    ons_sys_unlock(stage->path.text, &stage->lock);
    (void)ons_sys_remove_folder(stage->path.text);
    return code;
}

onnxsize_status ons_stage_explain(const char *model, onnxsize_error *error)
{
    ons_path stage;
    ons_stat found;
    ons_stage_path(&stage, model);
    if (ons_sys_stat(stage.text, false, &found))
        return ONNXSIZE_ERROR_NOT_FOUND;
    if (ons_sys_stat(ons_path_add(&stage, ons_text_of("/" NAMES_FILE)), false, &found) == ENOENT) {
        ons_error_append(error,
                         "; a save to it is still writing, or was killed before it was done");
        return ONNXSIZE_ERROR_NOT_FOUND;
    }
    return ONS_FAIL(
        error, ONNXSIZE_ERROR_INTERRUPTED,
        "a save to %s was interrupted while it put its files in place, or is doing so now; nothing "
        "is lost: keep %s, and save to this path, in place if you like, or call onnxsize_recover",
        ONS_PATH(model), ONS_PATH(ons_stage_path(&stage, model)));
}
