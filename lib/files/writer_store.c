/* A writer's files. Each byte goes once into the stage, and the commit is that of any save. So a
 * writer that is abandoned or killed has changed nothing outside its stage. */
#include "disk/file.h"
#include "files/commit.h"
#include "files/overwrite_check.h"
#include "files/plan_for_path.h"
#include "files/write_files.h"
#include "writer/store.h"

typedef struct stage_store {
    ons_site *site;
    ons_changes begun;   /* the model, and the data files so far */
    ons_write_task open; /* the file that was last written to */
    ons_path path;       /* of that, in the stage */
} stage_store;

/* A writer cannot know what its files will hold, so it takes no name that another model uses. */
static onnxsize_status check_name_is_free(const ons_site *site, const char *name, bool *free)
{
    const ons_job *job = &site->job;
    ons_arena arena = {0};
    ons_file_place place;
    const char *obstacle = NULL;
    onnxsize_status status = ons_place_for_new_file(job, site->folder.text, name, &arena, &place);
    if (status == ONNXSIZE_OK && place.file.kind == ONS_REGULAR)
        status = ons_find_obstacle(job, &(ons_inputs){0}, &place, ONS_AS_BARE_DATA, &obstacle);
    *free = status == ONNXSIZE_OK && !obstacle && !ons_survey_uses(&site->survey, &place) &&
            !ons_survey_suspects(&site->survey, &place);
    ons_arena_free(job->heap, &arena);
    return status;
}

static onnxsize_status stage_name_is_free(void *user, const char *name, bool *free,
                                          onnxsize_error *error)
{
    const stage_store *store = user;
    return ons_site_result(store->site, check_name_is_free(store->site, name, free), error);
}

/* Refuses now what the commit would refuse after all the writing. */
static onnxsize_status begin_file(stage_store *store, const char *name, ons_role role)
{
    const ons_site *site = store->site;
    ons_changes *begun = &store->begun;
    ONS_TRY(ons_changes_add(&site->job, site->folder.text, name, 0, ONS_NONE, begun));
    ons_new_file *file = &begun->files.items[begun->files.count - 1];
    return ons_check_new_file(&site->job, site->folder.text, &site->survey, &begun->inputs, file,
                              role, &(ons_new_bytes){0}, &file->effect);
}

static onnxsize_status stage_begin(void *user, uint32_t output, const char *name,
                                   onnxsize_error *error)
{
    stage_store *store = user;
    (void)output; /* they are begun in order */
    return ons_site_result(store->site, begin_file(store, name, ONS_AS_BARE_DATA), error);
}

static onnxsize_status close_output(stage_store *store, onnxsize_error *error)
{
    return ons_path_status(ons_sys_close(&store->open.handle), "write", store->open.name, error);
}

/* One file is open at a time, however many there are. */
static onnxsize_status turn_to_output(stage_store *store, uint32_t output, onnxsize_error *error)
{
    ons_write_task *task = &store->open;
    if (task->handle != ONS_CLOSED && task->output == output)
        return ONNXSIZE_OK;
    ONS_TRY(close_output(store, error));
    const ons_new_file *files = store->begun.files.items;
    task->name = files[output].name;
    task->output = output;
    task->path = ons_stage_file(&store->site->stage, ONS_STAGE_NEW, output, &store->path);
    task->access = ons_permissions_for(&files[output].place, &files[0].place) ? ONS_TO_WRITE_PRIVATE
                                                                              : ONS_TO_WRITE;
    return ons_path_status(ons_sys_open(task->path, task->access, &task->handle), "write",
                           task->name, error);
}

static onnxsize_status stage_write(void *user, uint32_t output, uint64_t offset, const void *bytes,
                                   size_t size, onnxsize_error *error)
{
    stage_store *store = user;
    ONS_TRY(turn_to_output(store, output, error));
    return ons_path_status(ons_write_all(store->open.handle, offset, bytes, size), "write",
                           store->open.name, error);
}

static onnxsize_status stage_write_payload(void *user, uint32_t output, uint64_t offset,
                                           const ons_payload *payload, bool thread_safe,
                                           uint64_t done, onnxsize_error *error)
{
    stage_store *store = user;
    ons_write_task *task = &store->open;
    const uint64_t size = payload->payload.size;
    ONS_TRY(turn_to_output(store, output, error));
    if (size >= ONS_RESERVED_BYTES)
        ONS_TRY(ons_path_status(ons_sys_reserve(task->handle, offset, size), "write", task->name,
                                error));
    task->start = offset;
    task->end = offset + size;
    ons_job job = store->site->job;
    job.done = done;
    const ons_payload_feed feed = {payload, ons_payload_reader_start, ons_payload_push};
    const ons_writing writing = {.tasks = task,
                                 .count = 1,
                                 .payload = &feed,
                                 .thread_safe = thread_safe,
                                 .sync = ons_changes_are_synced(&job, &store->begun)};
    return ons_site_result(store->site, ons_run_workers(&job, &writing), error);
}

static int32_t stage_read(void *user, uint32_t output, uint64_t offset, void *buffer, size_t *size)
{
    const stage_store *store = user;
    ons_path path;
    ons_handle handle = ONS_CLOSED;
    int code = ons_sys_open(ons_stage_file(&store->site->stage, ONS_STAGE_NEW, output, &path),
                            ONS_TO_READ, &handle);
    if (!code)
        code = ons_sys_read(handle, offset, buffer, size);
    (void)ons_sys_close(&handle);
    return code;
}

static onnxsize_status stage_commit(void *user, const onnxsize_plan *plan, onnxsize_error *error)
{
    stage_store *store = user;
    ONS_TRY(close_output(store, error));
    const onnxsize_status status = ons_commit_plan(store->site, plan);
    if (status == ONNXSIZE_OK)
        ons_site_leave(store->site, true);
    return ons_site_result(store->site, status, error);
}

static void stage_free(void *user)
{
    stage_store *store = user;
    ons_site *site = store->site;
    (void)ons_sys_close(&store->open.handle);
    ons_changes_free(&site->job, &store->begun);
    ons_free(site->job.heap, store);
    ons_site_leave(site, false);
    (void)ons_site_end(site, ONNXSIZE_OK, NULL);
}

static onnxsize_status open_store(stage_store *store)
{
    ons_site *site = store->site;
    const ons_job *job = &site->job;
    const char *path = site->path.text;
    ons_stat found;
    bool stream = false;
    if (ons_job_has(job, ONNXSIZE_WRITE_DIRECT))
        return ONS_FAIL(job->error, ONNXSIZE_ERROR_ARGUMENT,
                        "a writer changes nothing until it commits, so it cannot take %s",
                        ons_job_spell(job, "ONNXSIZE_WRITE_DIRECT"));
    ONS_TRY(ons_path_status(ons_is_stream(path, &found, &stream), "save", path, job->error));
    if (stream)
        return ONS_FAIL(job->error, ONNXSIZE_ERROR_ARGUMENT,
                        "%s is a pipe or a device, and a writer makes several files; give it a "
                        "path in a folder",
                        ONS_PATH(path));
    ONS_TRY(ons_site_enter(site));
    ONS_TRY(ons_stage_try_rename(job, &site->stage));
    return begin_file(store, site->name, ONS_AS_MODEL);
}

onnxsize_status onnxsize_writer_open_file(const char *path,
                                          const onnxsize_plan_options *plan_options,
                                          const onnxsize_write_options *write_options,
                                          onnxsize_writer **writer, onnxsize_error *error)
{
    if (writer)
        *writer = NULL;
    if (!path || !writer)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_plan_options planning;
    onnxsize_write_options writing;
    ONS_TRY(ons_check_model_path(path, error));
    ONS_TRY(ons_writer_options_in(&planning, &writing, plan_options, write_options,
                                  ons_path_name(path), __func__, error));
    const onnxsize_allocator heap = ons_heap(writing.allocator);
    const ons_job job = {.heap = &heap, .spellings = writing.spellings, .options = writing};
    stage_store *store = ons_allocate_zeroed(&heap, 1, sizeof *store);
    if (!store || !(store->site = ons_site_new(&job, NULL, path))) {
        ons_free(&heap, store);
        return ONS_NO_MEMORY(error);
    }
    store->open = (ons_write_task){.handle = ONS_CLOSED, .side = ONS_NONE};
    const onnxsize_status status = ons_site_result(store->site, open_store(store), error);
    if (status != ONNXSIZE_OK) {
        stage_free(store);
        return status;
    }
    const ons_store functions = {.name_is_free = stage_name_is_free,
                                 .begin = stage_begin,
                                 .write = stage_write,
                                 .write_payload = stage_write_payload,
                                 .read = stage_read,
                                 .commit = stage_commit,
                                 .free = stage_free,
                                 .user = store};
    return ons_writer_create(&functions, &planning, &writing, writer, error);
}
