/* Workers take ranges of the outputs in turn, so that one huge tensor is shared out like many small
 * ones. The calling thread is the first worker, and the only one that reports progress. It writes,
 * while the others go through windows where they can, so that none waits for the file's lock. */
#include "files/write_files.h"

#include "base/arith.h"
#include "files/file.h"
#include "plan/plan.h"
#include "platform/mapped_write.h"
#include "wire/cursor.h"
#include "write/push.h"

/* What a worker takes at a time: long enough for read-ahead and for a gather's blocks. */
#define RANGE_BYTES (8 * ONS_MIB)

/* One write: it fits a core's second-level cache together with its copy. */
#define PIECE_BYTES (256 * ONS_KIB)

_Static_assert(RANGE_BYTES % ONS_MAPPING_BYTES == 0 && ONS_MAPPING_BYTES % PIECE_BYTES == 0,
               "a piece lies in one window, and a window in one worker's range");

enum {
    MOST_CHOSEN_THREADS = 4, /* each holds its own buffers, and a disk keeps up with few */
    MOST_THREADS = 64
};

typedef struct write_job {
    const onnxsize_plan *plan;
    const ons_stage *stage; /* NULL for a stream */
    const onnxsize_write_options *options;
    onnxsize_error *error;
    uint64_t total;
    bool threaded;
    ons_mutex mutex; /* guards `*error` and what follows */
    size_t output;   /* where the next range begins */
    uint64_t offset;
    uint64_t done;
    onnxsize_status status;
} write_job;

typedef struct write_worker {
    write_job *job;
    ons_thread thread;
    onnxsize_reader *reader;
    char *piece;
    ons_handle handle;
    ons_mapped_write window;
    size_t output;
    uint64_t offset;
    uint64_t reported;
    bool reports;
    bool cannot_clone;
} write_worker;

static onnxsize_status write_status(const write_job *job, size_t output, int code,
                                    onnxsize_error *error)
{
    return ons_path_status(code, "write", job->plan->outputs.items[output].name, error);
}

/* Counts bytes as written, and fails if the work is to stop. */
static onnxsize_status count_written(write_worker *worker, size_t size, onnxsize_error *error)
{
    write_job *job = worker->job;
    const uint64_t range = worker->offset / RANGE_BYTES;
    worker->offset += size;
    if (worker->offset / RANGE_BYTES != range && job->stage && job->stage->sync)
        ons_sys_start_sync(worker->handle, range * RANGE_BYTES, RANGE_BYTES);
    ons_sys_enter(&job->mutex);
    const uint64_t done = job->done += size;
    const onnxsize_status status = job->status;
    ons_sys_leave(&job->mutex);
    if (status != ONNXSIZE_OK)
        return ONS_FAIL(error, status, "stopped");
    /* No bytes means a signal, which is a likely time for the caller to cancel. */
    if (!worker->reports || (size && done - worker->reported < ONS_MIB))
        return ONNXSIZE_OK;
    worker->reported = done;
    return ons_progress(job->options->progress, job->options->user, done, job->total, error);
}

static size_t piece_size(const write_worker *worker, uint64_t left)
{
    return ons_clamp(left, PIECE_BYTES - (size_t)(worker->offset % PIECE_BYTES));
}

static bool is_reserved(uint64_t file_size)
{
    return file_size >= RANGE_BYTES;
}

/* Gives 0 or an errno value, and lowers `*size` to what it wrote. */
static int write_piece(write_worker *worker, const char *bytes, size_t *size)
{
    const write_job *job = worker->job;
    const uint64_t file_size = job->plan->outputs.items[worker->output].bytes;
    if (!worker->reports && is_reserved(file_size) &&
        ons_mapped_write_put(&worker->window, worker->handle, file_size, worker->offset, bytes,
                             *size))
        return 0;
    return ons_sys_write(worker->handle, job->stage ? worker->offset : ONS_NEXT, bytes, size);
}

static onnxsize_status write_pieces(void *user, const void *bytes, size_t size,
                                    onnxsize_error *error)
{
    write_worker *worker = user;
    const write_job *job = worker->job;
    for (const char *next = bytes; size;) {
        size_t piece = piece_size(worker, size);
        const int code = write_piece(worker, next, &piece);
        if (code != EINTR)
            ONS_TRY(write_status(job, worker->output, code, error));
        ONS_TRY(count_written(worker, piece, error));
        next += piece;
        size -= piece;
    }
    return ONNXSIZE_OK;
}

/* Shares as many blocks as it can, up to a range's worth, on file systems such as XFS and Btrfs. */
static size_t clone_blocks(write_worker *worker, const ons_disk_file *file, uint64_t offset,
                           uint64_t left)
{
    const size_t size = ons_clamp(left - left % ONS_BLOCK_BYTES, RANGE_BYTES);
    if (worker->cannot_clone || !worker->job->stage || size < PIECE_BYTES ||
        (offset | worker->offset) % ONS_BLOCK_BYTES)
        return 0;
    worker->cannot_clone =
        !ons_sys_clone(file->handle, offset, worker->handle, worker->offset, size);
    return worker->cannot_clone ? 0 : size;
}

/* A file is read a piece at a time. Other sources may prefer the core's larger requests. */
static onnxsize_status copy_pieces(void *user, const onnxsize_source *source, uint64_t offset,
                                   uint64_t *size, onnxsize_error *error)
{
    write_worker *worker = user;
    const ons_disk_file *file = ons_disk_of(source);
    if (!file)
        *size = 0;
    for (uint64_t done = 0; done < *size;) {
        const size_t cloned = clone_blocks(worker, file, offset + done, *size - done);
        if (cloned) {
            ONS_TRY(count_written(worker, cloned, error));
            done += cloned;
            continue;
        }
        const size_t piece = piece_size(worker, *size - done);
        ONS_TRY(ons_source_read(source, offset + done, worker->piece, piece, error));
        ONS_TRY(write_pieces(worker, worker->piece, piece, error));
        done += piece;
    }
    return ONNXSIZE_OK;
}

static onnxsize_status close_output(write_worker *worker, onnxsize_error *error)
{
    ons_mapped_write_close(&worker->window);
    return write_status(worker->job, worker->output, ons_sys_close(&worker->handle), error);
}

/* Gives false when no range is left. An empty output still has one, so that its file is made. */
static bool take_range(write_job *job, size_t *output, uint64_t *offset, uint64_t *size)
{
    ons_sys_enter(&job->mutex);
    const bool taken = job->status == ONNXSIZE_OK && job->output < job->plan->outputs.count;
    if (taken) {
        const uint64_t bytes = job->plan->outputs.items[job->output].bytes;
        *output = job->output;
        *offset = job->offset;
        *size = bytes - job->offset;
        if (job->threaded)
            *size = ons_min(*size, RANGE_BYTES);
        job->offset += *size;
        if (job->offset == bytes) {
            job->output++;
            job->offset = 0;
        }
    }
    ons_sys_leave(&job->mutex);
    return taken;
}

static onnxsize_status write_ranges(write_worker *worker, onnxsize_error *error)
{
    write_job *job = worker->job;
    const ons_target target = {write_pieces, copy_pieces, worker, false};
    size_t output = 0;
    uint64_t size = 0;
    while (take_range(job, &output, &worker->offset, &size)) {
        if (job->stage && (worker->handle == ONS_CLOSED || output != worker->output)) {
            ONS_TRY(close_output(worker, error));
            ons_path path;
            ons_stage_file(job->stage, output, &path);
            const int code = ons_sys_open(path.text, ONS_TO_WRITE, &worker->handle);
            ONS_TRY(write_status(job, output, code, error));
            worker->output = output;
            ons_reader_turn(worker->reader, output);
        }
        ONS_TRY(ons_reader_push(worker->reader, worker->offset, size, &target, error));
    }
    return close_output(worker, error);
}

static void run_worker(void *user)
{
    write_worker *worker = user;
    write_job *job = worker->job;
    onnxsize_error error;
    const onnxsize_status status = write_ranges(worker, &error);
    (void)close_output(worker, NULL);
    ons_sys_enter(&job->mutex);
    if (status != ONNXSIZE_OK && job->status == ONNXSIZE_OK) {
        job->status = status;
        if (job->error)
            *job->error = error;
    }
    ons_sys_leave(&job->mutex);
}

static onnxsize_status prepare_worker(write_job *job, write_worker *worker, onnxsize_error *error)
{
    worker->job = job;
    worker->thread = (ons_thread){.run = run_worker, .user = worker};
    worker->piece = ons_allocate(&job->plan->model->heap, ons_min(job->total, PIECE_BYTES), 1);
    if (!worker->piece)
        return ONS_NO_MEMORY(error);
    return onnxsize_reader_open_output(job->plan, 0, &worker->reader, error);
}

/* Takes over `stream`, which may be ONS_CLOSED. */
static onnxsize_status run_workers(write_job *job, size_t count, ons_handle stream)
{
    const onnxsize_allocator *heap = &job->plan->model->heap;
    write_worker *workers = ons_allocate_zeroed(heap, count, sizeof *workers);
    onnxsize_status status = workers ? ONNXSIZE_OK : ONS_NO_MEMORY(job->error);
    for (size_t i = 0; i < count && status == ONNXSIZE_OK; i++) {
        workers[i].handle = stream;
        status = prepare_worker(job, &workers[i], job->error);
    }
    if (status == ONNXSIZE_OK) {
        job->threaded = count > 1;
        workers[0].reports = true;
        size_t running = 1; /* a thread that cannot start leaves its share to the others */
        while (running < count && ons_sys_start(&workers[running].thread))
            running++;
        run_worker(&workers[0]);
        while (--running)
            ons_sys_join(&workers[running].thread);
        status = job->status;
    } else {
        (void)ons_sys_close(&stream);
    }
    for (size_t i = 0; workers && i < count; i++) {
        onnxsize_reader_free(workers[i].reader);
        ons_free(heap, workers[i].piece);
    }
    ons_free(heap, workers);
    ONS_TRY(status);
    return ons_progress(job->options->progress, job->options->user, job->total, job->total,
                        job->error);
}

static size_t count_threads(const write_job *job)
{
    uint64_t count = job->options->threads;
    if (!count)
        count = ons_min(ons_sys_processors(), MOST_CHOSEN_THREADS);
    count = ons_min(count, job->plan->thread_safe ? job->total / RANGE_BYTES : 1);
    return ons_clamp(ons_max(count, 1), MOST_THREADS);
}

/* Finds out before the long write that there is no room. Blocks set aside are also filled faster.
 */
static onnxsize_status reserve_room(const write_job *job, onnxsize_error *error)
{
    const uint64_t room = ons_sys_free_space(job->stage->path.text);
    if (room < job->total) {
        const onnxsize_status status =
            ons_path_status(ENOSPC, "save in", job->stage->folder, error);
        ons_error_append(error,
                         "; the new files need %s bytes while any old ones are still there, and %s "
                         "are free",
                         ONS_COUNT(job->total), ONS_COUNT(room));
        return status;
    }
    for (size_t i = 0; i < job->plan->outputs.count; i++) {
        const uint64_t bytes = job->plan->outputs.items[i].bytes;
        if (!is_reserved(bytes))
            continue;
        ons_path path;
        ons_handle handle = ONS_CLOSED;
        int code = ons_sys_open(ons_stage_file(job->stage, i, &path), ONS_TO_WRITE, &handle);
        if (!code)
            code = ons_sys_reserve(handle, bytes);
        (void)ons_sys_close(&handle);
        ONS_TRY(write_status(job, i, code, error));
        ONS_TRY(ons_progress(job->options->progress, job->options->user, 0, job->total, error));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_write_stage(const onnxsize_plan *plan, const ons_stage *stage, uint64_t total,
                                const onnxsize_write_options *options, onnxsize_error *error)
{
    write_job job = {.plan = plan,
                     .stage = stage,
                     .options = options,
                     .error = error,
                     .total = total,
                     .mutex = ONS_MUTEX_INIT};
    ONS_TRY(reserve_room(&job, error));
    return run_workers(&job, count_threads(&job), ONS_CLOSED);
}

onnxsize_status ons_write_stream(const onnxsize_plan *plan, const char *path,
                                 const onnxsize_write_options *options, onnxsize_error *error)
{
    write_job job = {.plan = plan,
                     .options = options,
                     .error = error,
                     .total = plan->outputs.items[0].bytes,
                     .mutex = ONS_MUTEX_INIT};
    ons_handle stream = ONS_CLOSED;
    int code = 0;
    while ((code = ons_sys_open(path, ONS_TO_STREAM, &stream)) == EINTR)
        ONS_TRY(ons_progress(options->progress, options->user, 0, job.total, error));
    ONS_TRY(ons_path_status(code, "write", path, error));
    return run_workers(&job, 1, stream);
}
