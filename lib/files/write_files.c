/* Workers take ranges of the new files in turn, so that one huge tensor is shared out like many
 * small ones. The calling thread is the first worker, and the only one that reports progress. It
 * writes, while the others fill mappings where they can, so that none waits for the file's lock.
 *
 * A file has one descriptor, from its first byte to its sync. One that was opened later might not
 * be told that writing back has failed. */
#include "files/write_files.h"

#include "model/data_file.h"
#include "platform/mapped_write.h"
#include "write/push.h"

/* What a worker takes at a time: long enough for read-ahead and for a gather's blocks. */
#define RANGE_BYTES (8 * ONS_MIB)

/* One write: it fits a core's second-level cache together with its copy. */
#define PIECE_BYTES (256 * ONS_KIB)

_Static_assert(RANGE_BYTES % ONS_MAPPING_BYTES == 0 && ONS_MAPPING_BYTES % PIECE_BYTES == 0,
               "a piece lies in one mapping, and a mapping in one worker's range");

enum {
    MOST_CHOSEN_THREADS = 4, /* each holds its own buffers, and a disk keeps up with few */
    MOST_THREADS = 64
};

typedef struct write_job {
    ons_save *save;
    bool staged; /* or else each file is written in order, at its own path */
    bool threaded;
    ons_mutex mutex; /* guards what follows, the save's error, and the files' handles and counts */
    size_t turn;     /* how many files have been shared out whole */
    uint64_t offset; /* where the next range begins */
    uint64_t done;
    onnxsize_status status;
} write_job;

typedef struct write_worker {
    write_job *job;
    ons_thread thread;
    onnxsize_reader *reader;
    char *piece;
    ons_mapped_write mapping;
    ons_new_file *file;
    uint64_t offset;
    uint64_t reported;
    bool reports;
    bool cannot_clone;
    ons_path path;
    onnxsize_error error;
} write_worker;

/* Counts bytes as written, and fails if the work is to stop. */
static onnxsize_status count_written(write_worker *worker, size_t size, onnxsize_error *error)
{
    write_job *job = worker->job;
    const ons_save *save = job->save;
    const uint64_t range = worker->offset / RANGE_BYTES;
    worker->offset += size;
    if (worker->offset / RANGE_BYTES != range && save->sync) {
        ons_mapped_write_close(&worker->mapping);
        ons_sys_start_sync(worker->file->handle, range * RANGE_BYTES, RANGE_BYTES);
    }
    ons_sys_enter(&job->mutex);
    const uint64_t done = job->done += size;
    const onnxsize_status status = job->status;
    ons_sys_leave(&job->mutex);
    if (status != ONNXSIZE_OK)
        return status; /* another worker's, which has set the save's error */
    /* No bytes means a signal or a full pipe, which is a likely time for the caller to cancel. */
    if (!worker->reports || (size && done - worker->reported < ONS_MIB))
        return ONNXSIZE_OK;
    worker->reported = done;
    return ons_progress(save->options.progress, save->options.user, done, save->total, error);
}

static size_t piece_size(const write_worker *worker, uint64_t left)
{
    return ons_clamp(left, PIECE_BYTES - (size_t)(worker->offset % PIECE_BYTES));
}

static bool is_reserved(const ons_new_file *file)
{
    return file->bytes >= RANGE_BYTES;
}

static onnxsize_status write_pieces(void *user, const void *bytes, size_t size,
                                    onnxsize_error *error)
{
    write_worker *worker = user;
    const ons_new_file *file = worker->file;
    for (const char *next = bytes; size;) {
        size_t piece = piece_size(worker, size);
        const bool mapped = !worker->reports && is_reserved(file) &&
                            ons_mapped_write_put(&worker->mapping, file->handle, file->bytes,
                                                 worker->offset, next, piece);
        const int code =
            mapped ? 0
                   : ons_sys_write(file->handle, worker->job->staged ? worker->offset : ONS_NEXT,
                                   next, &piece);
        if (code != EINTR)
            ONS_TRY(ons_path_status(code, "write", file->name, error));
        ONS_TRY(count_written(worker, piece, error));
        next += piece;
        size -= piece;
    }
    return ONNXSIZE_OK;
}

/* Shares as many blocks as it can, up to a range's worth, on file systems such as XFS and Btrfs. */
static size_t clone_blocks(write_worker *worker, const ons_disk_file *from, uint64_t offset,
                           uint64_t left)
{
    const size_t size = ons_clamp(left - left % ONS_BLOCK_BYTES, RANGE_BYTES);
    if (!from || worker->cannot_clone || !worker->job->staged || size < PIECE_BYTES ||
        (offset | worker->offset) % ONS_BLOCK_BYTES)
        return 0;
    worker->cannot_clone =
        !ons_sys_clone(from->handle, offset, worker->file->handle, worker->offset, size);
    return worker->cannot_clone ? 0 : size;
}

static onnxsize_status copy_range(write_worker *worker, const onnxsize_source *source,
                                  uint64_t offset, uint64_t size, onnxsize_error *error)
{
    for (const uint64_t end = offset + size; offset < end;) {
        const size_t cloned = clone_blocks(worker, ons_disk_of(source), offset, end - offset);
        const size_t piece = cloned ? cloned : piece_size(worker, end - offset);
        if (cloned) {
            ONS_TRY(count_written(worker, cloned, error));
        } else {
            ONS_TRY(ons_source_read(source, offset, worker->piece, piece, error));
            ONS_TRY(write_pieces(worker, worker->piece, piece, error));
        }
        offset += piece;
    }
    return ONNXSIZE_OK;
}

/* A file is read a piece at a time. Other sources are left to the core, whose requests are larger.
 */
static onnxsize_status copy_from_file(void *user, const onnxsize_source *source, uint64_t offset,
                                      uint64_t *size, onnxsize_error *error)
{
    if (!ons_disk_of(source))
        *size = 0;
    return copy_range(user, source, offset, *size, error);
}

/* A file takes the permissions of the one that it replaces. A new one takes the model's, so that a
 * private model's weights stay private when they move out. NULL if there is neither. */
static const char *permissions_for(const write_job *job, const ons_new_file *file)
{
    const ons_new_file *model = job->save->files.items;
    if (file->old.kind == ONS_REGULAR)
        return job->staged ? file->path : NULL;
    return model->old.kind == ONS_REGULAR ? model->path : NULL;
}

/* Where a file is written. */
static const char *path_of(const write_job *job, const ons_new_file *file, ons_path *room)
{
    const ons_save *save = job->save;
    return job->staged ? ons_stage_file(&save->stage, (uint64_t)(file - save->files.items), room)
                       : file->path;
}

/* Others can look into the stage, so a file is private until it gets its permissions. */
static int open_file(const write_job *job, ons_new_file *file, ons_path *room)
{
    const ons_access access = !job->staged                 ? ONS_TO_OVERWRITE
                              : permissions_for(job, file) ? ONS_TO_WRITE_PRIVATE
                                                           : ONS_TO_WRITE;
    return ons_sys_open(path_of(job, file, room), access, &file->handle);
}

static int finish_file(write_worker *worker)
{
    ons_new_file *file = worker->file;
    const char *like = permissions_for(worker->job, file);
    int code = like ? ons_sys_copy_permissions(file->handle,
                                               path_of(worker->job, file, &worker->path), like)
                    : 0;
    if (!code && worker->job->save->sync)
        code = ons_sys_sync(file->handle);
    const int closed = ons_sys_close(&file->handle);
    return code ? code : closed;
}

/* Gives the worker a range of a file that is open, or no file when none is left. An empty file
 * still has one range, so that it is made. */
static int take_range(write_worker *worker, uint64_t *size)
{
    write_job *job = worker->job;
    const size_t count = job->save->files.count;
    int code = 0;
    worker->file = NULL;
    ons_sys_enter(&job->mutex);
    if (job->status == ONNXSIZE_OK && job->turn < count) {
        ons_new_file *file = worker->file =
            &job->save->files.items[(job->turn + !job->staged) % count];
        if (file->handle == ONS_CLOSED)
            code = open_file(job, file, &worker->path);
        worker->offset = job->offset;
        *size = ons_min(file->bytes - job->offset, job->threaded ? RANGE_BYTES : UINT64_MAX);
        job->offset += *size;
        if (code || job->offset == file->bytes) {
            job->turn = code ? count : job->turn + 1;
            job->offset = 0;
        }
    }
    ons_sys_leave(&job->mutex);
    return code;
}

static onnxsize_status write_range(write_worker *worker, uint64_t size, onnxsize_error *error)
{
    const ons_save *save = worker->job->save;
    if (worker->file->side == ONS_NONE) {
        const ons_target target = {write_pieces, copy_from_file, worker, false};
        ons_reader_turn(worker->reader, (uint64_t)(worker->file - save->files.items));
        return ons_reader_push(worker->reader, worker->offset, size, &target, error);
    }
    ons_data_file opened;
    ONS_TRY(ons_data_file_open(&opened, save->plan->model, worker->file->side, error));
    const onnxsize_status status = copy_range(worker, &opened.source, worker->offset, size, error);
    ons_data_file_close(&opened);
    return status;
}

static onnxsize_status write_ranges(write_worker *worker, onnxsize_error *error)
{
    write_job *job = worker->job;
    for (uint64_t size = 0;;) {
        const int code = take_range(worker, &size);
        if (!worker->file)
            return ONNXSIZE_OK;
        ONS_TRY(ons_path_status(code, "write", worker->file->name, error));
        const onnxsize_status status = write_range(worker, size, error);
        ons_mapped_write_close(&worker->mapping);
        ONS_TRY(status);
        ons_sys_enter(&job->mutex);
        const bool last = !(worker->file->unwritten -= size);
        ons_sys_leave(&job->mutex);
        if (last)
            ONS_TRY(ons_path_status(finish_file(worker), "write", worker->file->name, error));
        /* A sync takes long enough for the caller to want to cancel. */
        if (last && job->save->sync)
            ONS_TRY(count_written(worker, 0, error));
    }
}

static void run_worker(void *user)
{
    write_worker *worker = user;
    write_job *job = worker->job;
    const onnxsize_status status = write_ranges(worker, &worker->error);
    ons_sys_enter(&job->mutex);
    if (status != ONNXSIZE_OK && job->status == ONNXSIZE_OK) {
        job->status = status;
        *job->save->error = worker->error;
    }
    ons_sys_leave(&job->mutex);
}

static onnxsize_status prepare_worker(write_job *job, write_worker *worker)
{
    ons_save *save = job->save;
    worker->job = job;
    worker->thread = (ons_thread){.run = run_worker, .user = worker};
    worker->piece = ons_allocate(save->heap, ons_min(save->total, PIECE_BYTES), 1);
    if (!worker->piece)
        return ONS_NO_MEMORY(save->error);
    return onnxsize_reader_open_output(save->plan, 0, &worker->reader, save->error);
}

/* Closes every file, however it ends. */
static onnxsize_status run_workers(write_job *job, size_t count)
{
    ons_save *save = job->save;
    write_worker *workers = ons_allocate_zeroed(save->heap, count, sizeof *workers);
    job->status = workers ? ONNXSIZE_OK : ONS_NO_MEMORY(save->error);
    for (size_t i = 0; i < count && job->status == ONNXSIZE_OK; i++)
        job->status = prepare_worker(job, &workers[i]);
    if (job->status == ONNXSIZE_OK) {
        job->threaded = count > 1;
        workers[0].reports = true;
        size_t running = 1; /* a thread that cannot start leaves its share to the others */
        while (running < count && ons_sys_start(&workers[running].thread))
            running++;
        run_worker(&workers[0]);
        while (--running)
            ons_sys_join(&workers[running].thread);
    }
    for (size_t i = 0; i < save->files.count; i++)
        (void)ons_sys_close(&save->files.items[i].handle);
    for (size_t i = 0; workers && i < count; i++) {
        onnxsize_reader_free(workers[i].reader);
        ons_free(save->heap, workers[i].piece);
    }
    ons_free(save->heap, workers);
    ONS_TRY(job->status);
    return ons_progress(save->options.progress, save->options.user, save->total, save->total,
                        save->error);
}

static size_t count_threads(const ons_save *save)
{
    const onnxsize_plan *plan = save->plan;
    const bool copies = save->files.count > plan->outputs.count;
    if (!plan->thread_safe || (copies && !plan->model->resolver.thread_safe) ||
        save->total < 2 * RANGE_BYTES)
        return 1;
    const uint64_t count = save->options.threads
                               ? save->options.threads
                               : ons_min(ons_sys_processors(), MOST_CHOSEN_THREADS);
    return ons_clamp(ons_min(count, save->total / RANGE_BYTES), MOST_THREADS);
}

/* Finds out before the long write that there is no room. Blocks set aside are also filled faster.
 */
static onnxsize_status reserve_room(const write_job *job)
{
    ons_save *save = job->save;
    const uint64_t room = ons_sys_free_space(save->stage.path.text);
    if (room < save->total) {
        const onnxsize_status status =
            ons_path_status(ENOSPC, "save in", save->folder.text, save->error);
        ons_error_append(
            save->error,
            "; the new files need %s bytes while any old ones are still there, and %s are free",
            ONS_COUNT(save->total), ONS_COUNT(room));
        return status;
    }
    for (size_t i = 0; i < save->files.count; i++) {
        ons_new_file *file = &save->files.items[i];
        if (!is_reserved(file))
            continue;
        int code = open_file(job, file, &save->path);
        if (!code)
            code = ons_sys_reserve(file->handle, file->bytes);
        (void)ons_sys_close(&file->handle);
        ONS_TRY(ons_path_status(code, "write", file->name, save->error));
        ONS_TRY(ons_save_wait(save));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_write_staged(ons_save *save)
{
    write_job job = {.save = save, .staged = true, .mutex = ONS_MUTEX_INIT};
    ONS_TRY(reserve_room(&job));
    return run_workers(&job, count_threads(save));
}

onnxsize_status ons_write_direct(ons_save *save, ons_access access)
{
    write_job job = {.save = save, .mutex = ONS_MUTEX_INIT};
    ons_new_file *model = save->files.items;
    int code = 0;
    do {
        ONS_TRY(ons_save_wait(save));
        code = ons_sys_open(model->path, access, &model->handle);
    } while (code == EINTR);
    ONS_TRY(ons_path_status(code, "write", model->path, save->error));
    return run_workers(&job, 1);
}
