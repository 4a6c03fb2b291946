/* Workers take ranges of the new files in turn, so that one huge tensor is shared out like many
 * small ones. The calling thread is the first worker, and the only one that reports progress. It
 * writes, while the others fill mappings where they can, so that none waits for the file's lock.
 *
 * A file has one descriptor, from its first byte to its sync. One that was opened later might not
 * be told that writing back has failed. */
#include "files/workers.h"

#include "disk/file.h"
#include "model/data_file.h"
#include "platform/mapped_write.h"

/* What a worker takes at a time: long enough for read-ahead and for a gather's blocks. */
#define RANGE_BYTES (8 * ONS_MIB)

/* What is copied from a file at a time: it fits a core's second-level cache together with its copy.
 */
#define PIECE_BYTES (256 * ONS_KIB)

_Static_assert(RANGE_BYTES % ONS_MAPPING_BYTES == 0 && ONS_MAPPING_BYTES % PIECE_BYTES == 0,
               "a piece lies in one mapping, and a mapping in one worker's range");

enum {
    MOST_CHOSEN_THREADS = 4, /* each holds its own buffers, and a disk keeps up with few */
    MOST_THREADS = 64
};

typedef struct write_crew {
    const ons_job *job;
    const ons_writing *writing;
    uint64_t bytes;       /* of all the tasks */
    uint64_t range_bytes; /* ranges end at multiples of this */
    ons_mutex mutex;      /* guards what follows, the job's error, and the tasks' handles */
    uint64_t *unwritten;  /* by task */
    size_t turn;          /* how many tasks have been shared out whole */
    uint64_t shared;      /* and how many bytes of the next */
    uint64_t done;
    onnxsize_status status;
} write_crew;

typedef struct write_worker {
    write_crew *crew;
    ons_thread thread;
    onnxsize_reader *reader; /* of the plan */
    ons_payload_reader payload;
    char *piece;
    ons_mapped_write mapping;
    ons_write_task *task;
    uint64_t offset;
    uint64_t unsynced; /* where the bytes begin that are not yet on their way to the disk */
    uint64_t reported;
    bool reports;
    bool reads_disk; /* so it waits for that more than for the file's lock, and maps nothing */
    bool cannot_clone;
    onnxsize_error error;
} write_worker;

static void start_writing_back(write_worker *worker)
{
    ons_mapped_write_close(&worker->mapping);
    ons_sys_start_sync(worker->task->handle, worker->unsynced, worker->offset - worker->unsynced);
    worker->unsynced = worker->offset;
}

/* Counts bytes as written, and fails if the work is to stop. */
static onnxsize_status count_written(write_worker *worker, size_t size, onnxsize_error *error)
{
    write_crew *crew = worker->crew;
    const ons_job *job = crew->job;
    const uint64_t unit = ons_min(crew->range_bytes, RANGE_BYTES);
    worker->offset += size;
    if (crew->writing->sync && worker->offset / unit != worker->unsynced / unit)
        start_writing_back(worker);
    ons_sys_enter(&crew->mutex);
    const uint64_t done = crew->done += size;
    const onnxsize_status status = crew->status;
    ons_sys_leave(&crew->mutex);
    if (status != ONNXSIZE_OK)
        return status; /* another worker's, which has set the job's error */
    /* No bytes means a signal or a full pipe, which is a likely time for the caller to cancel. */
    if (!worker->reports || (size && done - worker->reported < ONS_MIB))
        return ONNXSIZE_OK;
    worker->reported = done;
    return ons_progress(job->options.progress, job->options.user, job->done + done,
                        job->done + crew->bytes, error);
}

/* As much of what is `left` as lies before the file's next multiple of `unit`. */
static size_t piece_size(const write_worker *worker, uint64_t left, size_t unit)
{
    return ons_clamp(left, unit - (size_t)(worker->offset % unit));
}

static onnxsize_status write_pieces(void *user, const void *bytes, size_t size,
                                    onnxsize_error *error)
{
    write_worker *worker = user;
    const ons_write_task *task = worker->task;
    const bool maps =
        !worker->reports && !worker->reads_disk && task->end - task->start >= ONS_RESERVED_BYTES;
    for (const char *next = bytes; size;) {
        /* A write of a whole huge page lets the system cache it as one, which is quickest. */
        size_t piece = piece_size(worker, size, ONS_MAPPING_BYTES);
        const uint64_t at = worker->crew->writing->in_order ? ONS_NEXT : worker->offset;
        const bool mapped = maps && ons_mapped_write_put(&worker->mapping, task->handle, task->end,
                                                         at, next, piece);
        const int code = mapped ? 0 : ons_sys_write(task->handle, at, next, &piece);
        if (code != EINTR)
            ONS_TRY(ons_path_status(code, "write", task->name, error));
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
    if (!from || worker->cannot_clone || worker->crew->writing->in_order || size < PIECE_BYTES ||
        (offset | worker->offset) % ONS_BLOCK_BYTES)
        return 0;
    worker->cannot_clone =
        !ons_sys_clone(from->handle, offset, worker->task->handle, worker->offset, size);
    return worker->cannot_clone ? 0 : size;
}

static onnxsize_status copy_range(write_worker *worker, const onnxsize_source *source,
                                  uint64_t offset, uint64_t size, onnxsize_error *error)
{
    const ons_disk_file *file = ons_disk_of(source);
    if (file && size >= ONS_MIB && !ons_sys_is_cached(file->handle, offset + size - 1)) {
        ons_sys_expect_sequential(file->handle);
        worker->reads_disk = true;
    }
    for (const uint64_t end = offset + size; offset < end;) {
        const size_t cloned = clone_blocks(worker, file, offset, end - offset);
        const size_t piece = cloned ? cloned : piece_size(worker, end - offset, PIECE_BYTES);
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

/* A file is read a piece at a time. Other sources are left to the core, which asks for more. */
static onnxsize_status copy_from_file(void *user, const onnxsize_source *source, uint64_t offset,
                                      uint64_t *size, onnxsize_error *error)
{
    if (!ons_disk_of(source))
        *size = 0;
    return copy_range(user, source, offset, *size, error);
}

static onnxsize_status write_range(write_worker *worker, uint64_t size, onnxsize_error *error)
{
    const ons_writing *writing = worker->crew->writing;
    const ons_write_task *task = worker->task;
    const ons_target target = {.write = write_pieces, .copy = copy_from_file, .user = worker};
    if (writing->payload)
        return writing->payload->push(&worker->payload, worker->offset - task->start, size, &target,
                                      error);
    if (task->side == ONS_NONE) {
        ons_reader_turn(worker->reader, task->output);
        return ons_reader_push(worker->reader, worker->offset, size, &target, error);
    }
    ons_data_file opened;
    ONS_TRY(ons_data_file_open(&opened, writing->plan->model, task->side, error));
    const onnxsize_status status = copy_range(worker, &opened.source, worker->offset, size, error);
    ons_data_file_close(&opened);
    return status;
}

static int finish_file(ons_write_task *task, bool sync)
{
    int code = task->like ? ons_sys_copy_permissions(task->handle, task->path, task->like) : 0;
    if (!code && sync)
        code = ons_sys_sync(task->handle);
    const int closed = ons_sys_close(&task->handle);
    return code ? code : closed;
}

/* Gives the worker a range of a file that is open, or no task when none is left. A task with no
 * bytes still has one range, so that its file is made and finished. */
static int take_range(write_worker *worker, uint64_t *size)
{
    write_crew *crew = worker->crew;
    const size_t count = crew->writing->count;
    int code = 0;
    worker->task = NULL;
    ons_sys_enter(&crew->mutex);
    if (crew->status == ONNXSIZE_OK && crew->turn < count) {
        ons_write_task *task = worker->task = &crew->writing->tasks[crew->turn];
        if (task->handle == ONS_CLOSED)
            code = ons_sys_open(task->path, task->access, &task->handle);
        const uint64_t offset = worker->offset = worker->unsynced = task->start + crew->shared;
        *size = ons_min(task->end - offset, crew->range_bytes - offset % crew->range_bytes);
        crew->shared += *size;
        if (code || offset + *size == task->end) {
            crew->turn = code ? count : crew->turn + 1;
            crew->shared = 0;
        }
    }
    ons_sys_leave(&crew->mutex);
    return code;
}

static onnxsize_status write_ranges(write_worker *worker, onnxsize_error *error)
{
    write_crew *crew = worker->crew;
    const ons_writing *writing = crew->writing;
    for (uint64_t size = 0;;) {
        const int code = take_range(worker, &size);
        ons_write_task *task = worker->task;
        if (!task)
            return ONNXSIZE_OK;
        ONS_TRY(ons_path_status(code, "write", task->name, error));
        const onnxsize_status status = write_range(worker, size, error);
        ons_mapped_write_close(&worker->mapping);
        ONS_TRY(status);
        ons_sys_enter(&crew->mutex);
        const bool last = !(crew->unwritten[task - writing->tasks] -= size);
        ons_sys_leave(&crew->mutex);
        if (!last || writing->payload)
            continue;
        ONS_TRY(ons_path_status(finish_file(task, writing->sync), "write", task->name, error));
        /* A sync takes long enough for the caller to want to cancel. */
        if (writing->sync)
            ONS_TRY(count_written(worker, 0, error));
    }
}

static void run_worker(void *user)
{
    write_worker *worker = user;
    write_crew *crew = worker->crew;
    const onnxsize_status status = write_ranges(worker, &worker->error);
    ons_sys_enter(&crew->mutex);
    if (status != ONNXSIZE_OK && crew->status == ONNXSIZE_OK) {
        crew->status = status;
        *crew->job->error = worker->error;
    }
    ons_sys_leave(&crew->mutex);
}

static onnxsize_status prepare_worker(write_crew *crew, write_worker *worker)
{
    const ons_job *job = crew->job;
    const ons_writing *writing = crew->writing;
    worker->crew = crew;
    worker->thread = (ons_thread){.run = run_worker, .user = worker};
    ons_payload_reader_init(&worker->payload, job->heap, ONS_DEFAULT_READ_SIZE);
    worker->piece = ons_allocate(job->heap, ons_min(crew->bytes, PIECE_BYTES), 1);
    if (!worker->piece)
        return ONS_NO_MEMORY(job->error);
    return writing->payload
               ? writing->payload->start(&worker->payload, writing->payload->settled, job->error)
               : onnxsize_reader_open_output(writing->plan, 0, &worker->reader, job->error);
}

static size_t count_threads(const write_crew *crew)
{
    const uint32_t asked = crew->job->options.threads;
    if (!crew->writing->thread_safe || crew->writing->in_order || crew->bytes < 2 * RANGE_BYTES)
        return 1;
    const uint64_t count = asked ? asked : ons_min(ons_sys_processors(), MOST_CHOSEN_THREADS);
    return ons_clamp(ons_min(count, crew->bytes / RANGE_BYTES), MOST_THREADS);
}

static void run_crew(write_crew *crew, write_worker *workers, size_t count)
{
    crew->range_bytes = count == 1 ? UINT64_MAX : RANGE_BYTES;
    for (size_t i = 0; i < crew->writing->count; i++)
        crew->unwritten[i] = crew->writing->tasks[i].end - crew->writing->tasks[i].start;
    for (size_t i = 0; i < count && crew->status == ONNXSIZE_OK; i++)
        crew->status = prepare_worker(crew, &workers[i]);
    if (crew->status != ONNXSIZE_OK)
        return;
    workers[0].reports = true;
    size_t running = 1; /* a thread that cannot start leaves its share to the others */
    while (running < count && ons_sys_start(&workers[running].thread))
        running++;
    run_worker(&workers[0]);
    while (--running)
        ons_sys_join(&workers[running].thread);
}

onnxsize_status ons_run_workers(const ons_job *job, const ons_writing *writing)
{
    write_crew crew = {.job = job, .writing = writing, .mutex = ONS_MUTEX_INIT};
    for (size_t i = 0; i < writing->count; i++)
        crew.bytes += writing->tasks[i].end - writing->tasks[i].start;
    const size_t count = count_threads(&crew);
    write_worker *workers = ons_allocate_zeroed(job->heap, count, sizeof *workers);
    crew.unwritten =
        workers ? ons_allocate(job->heap, writing->count, sizeof *crew.unwritten) : NULL;
    if (crew.unwritten)
        run_crew(&crew, workers, count);
    else
        crew.status = ONS_NO_MEMORY(job->error);
    for (size_t i = 0; writing->plan && i < writing->count; i++)
        (void)ons_sys_close(&writing->tasks[i].handle);
    for (size_t i = 0; workers && i < count && workers[i].crew; i++) {
        onnxsize_reader_free(workers[i].reader);
        ons_payload_reader_free(&workers[i].payload);
        ons_free(job->heap, workers[i].piece);
    }
    ons_free(job->heap, crew.unwritten);
    ons_free(job->heap, workers);
    ONS_TRY(crew.status);
    const uint64_t done = job->done + crew.bytes;
    return ons_progress(job->options.progress, job->options.user, done, done, job->error);
}
