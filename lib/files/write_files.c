/* Turning new files into tasks for the workers. */
#include "files/write_files.h"

/* How many old files a direct save keeps open after emptying them. It opens the others twice. */
enum { MOST_KEPT_OPEN = 64 };

uint64_t ons_bytes_to_write(const ons_changes *changes)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < changes->files.count; i++)
        if (changes->files.items[i].effect != ONS_IDENTICAL)
            bytes += changes->files.items[i].bytes;
    return bytes;
}

const char *ons_permissions_for(const ons_file_place *place, const ons_file_place *model)
{
    return place->file.kind == ONS_REGULAR   ? place->path
           : model->file.kind == ONS_REGULAR ? model->path
                                             : NULL;
}

void ons_write_tasks_free(const ons_job *job, ons_write_tasks *tasks)
{
    for (size_t i = 0; i < tasks->count; i++)
        (void)ons_sys_close(&tasks->items[i].handle);
    ons_free(job->heap, tasks->items);
}

/* Appends the task of writing a new file at its own place. NULL if memory runs out. */
static ons_write_task *add_task(const ons_job *job, const ons_changes *changes, size_t number,
                                ons_write_tasks *tasks)
{
    const ons_new_file *file = &changes->files.items[number];
    ons_write_task *task = ONS_PUSH(job->heap, *tasks);
    if (task)
        *task = (ons_write_task){
            .name = file->name,
            .path = file->place.path,
            .like = ons_permissions_for(&file->place, &changes->files.items[0].place),
            .access = ONS_TO_OVERWRITE,
            .handle = ONS_CLOSED,
            .end = file->bytes,
            .output = (uint32_t)number,
            .side = file->side};
    return task;
}

/* ---- Into the stage ------------------------------------------------------------------------- */

static onnxsize_status list_staged(const ons_job *job, const ons_stage *stage,
                                   const onnxsize_plan *plan, const ons_changes *changes,
                                   ons_arena *paths, ons_write_tasks *tasks)
{
    ons_path path;
    for (size_t i = 0; i < changes->files.count; i++) {
        if (changes->files.items[i].effect == ONS_IDENTICAL)
            continue;
        ons_stage_file(stage, ONS_STAGE_NEW, i, &path);
        ons_write_task *task = add_task(job, changes, i, tasks);
        if (!task || !(task->path = ons_arena_copy(job->heap, paths, path.text, strlen(path.text))))
            return ONS_NO_MEMORY(job->error);
        /* Others can look into the stage, so a file is private until it gets its permissions. */
        task->access = task->like ? ONS_TO_WRITE_PRIVATE : ONS_TO_WRITE;
        task->start = i < plan->outputs.count ? plan->outputs.items[i].written : 0;
    }
    return ONNXSIZE_OK;
}

/* Finds out before the long write that there is no room. Reserved blocks also fill faster. */
static onnxsize_status reserve_room(const ons_job *job, const ons_stage *stage,
                                    const ons_write_tasks *tasks)
{
    const uint64_t room = ons_sys_free_space(stage->path.text);
    if (room < job->total - job->done) {
        const onnxsize_status status =
            ons_path_status(ENOSPC, "save in", stage->folder, job->error);
        ons_error_append(
            job->error,
            "; the new files need %s bytes while any old ones are still there, and %s are free",
            ONS_COUNT(job->total - job->done), ONS_COUNT(room));
        return status;
    }
    for (size_t i = 0; i < tasks->count; i++) {
        const ons_write_task *task = &tasks->items[i];
        if (task->end - task->start < ONS_RESERVED_BYTES)
            continue;
        ons_handle handle = ONS_CLOSED;
        int code = ons_sys_open(task->path, task->access, &handle);
        if (!code)
            code = ons_sys_reserve(handle, task->start, task->end - task->start);
        (void)ons_sys_close(&handle);
        ONS_TRY(ons_path_status(code, "write", task->name, job->error));
        ONS_TRY(ons_job_wait(job));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_write_staged(const ons_job *job, const ons_stage *stage,
                                 const onnxsize_plan *plan, const ons_changes *changes, bool sync)
{
    const bool copies = changes->files.count > plan->outputs.count;
    ons_job writer = *job;
    writer.total = ons_bytes_to_write(changes);
    ons_arena paths = {0};
    ons_write_tasks tasks = {0};
    onnxsize_status status = list_staged(job, stage, plan, changes, &paths, &tasks);
    if (status == ONNXSIZE_OK)
        status = reserve_room(&writer, stage, &tasks);
    const ons_writing writing = {.tasks = tasks.items,
                                 .count = tasks.count,
                                 .plan = plan,
                                 .thread_safe = plan->thread_safe &&
                                                (!copies || plan->model->resolver.thread_safe),
                                 .sync = sync};
    if (status == ONNXSIZE_OK)
        status = ons_run_workers(&writer, &writing);
    ons_write_tasks_free(job, &tasks);
    ons_arena_free(job->heap, &paths);
    return status;
}

/* ---- In place ------------------------------------------------------------------------------- */

/* Waits for the reader of a pipe. */
static onnxsize_status open_task(const ons_job *job, ons_write_task *task)
{
    int code = 0;
    do {
        ONS_TRY(ons_job_wait(job));
        code = ons_sys_open(task->path, task->access, &task->handle);
    } while (code == EINTR);
    return ons_path_status(code, "write", task->path, job->error);
}

onnxsize_status ons_open_in_place(const ons_job *job, const ons_changes *changes,
                                  ons_write_tasks *tasks)
{
    const size_t count = changes->files.count;
    for (size_t i = 1; i <= count; i++)
        if (changes->files.items[i % count].effect != ONS_IDENTICAL &&
            !add_task(job, changes, i % count, tasks))
            return ONS_NO_MEMORY(job->error);
    for (size_t i = 0; i < tasks->count; i++) {
        ons_write_task *task = &tasks->items[(i + tasks->count - 1) % tasks->count];
        const bool exists = changes->files.items[task->output].place.file.kind == ONS_REGULAR;
        if (exists)
            task->like = NULL;
        if (exists || !i)
            ONS_TRY(open_task(job, task));
        if (i >= MOST_KEPT_OPEN)
            (void)ons_sys_close(&task->handle);
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_write_in_place(const ons_job *job, const onnxsize_plan *plan,
                                   ons_write_tasks *tasks, bool sync)
{
    return ons_run_workers(job, &(ons_writing){.tasks = tasks->items,
                                               .count = tasks->count,
                                               .plan = plan,
                                               .in_order = true,
                                               .sync = sync});
}

onnxsize_status ons_write_to_stream(const ons_job *job, const char *path, const onnxsize_plan *plan)
{
    ons_write_task task = {.name = path,
                           .path = path,
                           .access = ONS_TO_STREAM,
                           .handle = ONS_CLOSED,
                           .end = plan->outputs.items[0].bytes,
                           .side = ONS_NONE};
    ONS_TRY(open_task(job, &task));
    return ons_write_in_place(job, plan, &(ons_write_tasks){&task, 1, 1}, false);
}
