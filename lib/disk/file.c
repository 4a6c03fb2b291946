/* Opening regular files, reading and mapping them, and noticing when they change. */
#include "disk/file.h"

#include "base/abi.h"
#include "base/arith.h"
#include "platform/file_map.h"

static int32_t read_file(void *user, uint64_t offset, void *buffer, size_t *size)
{
    const ons_disk_file *file = user;
    return file->handle == ONS_CLOSED ? EBADF : ons_sys_read(file->handle, offset, buffer, size);
}

static onnxsize_status check_open_file(const ons_open_file *core, onnxsize_error *error)
{
    const ons_disk_file *file = (const ons_disk_file *)core;
    if (file->handle == ONS_CLOSED)
        return ons_path_status(EBADF, "read", file->path, error);
    return ons_file_check(file, file->path, &file->stat, error);
}

/* A mapping keeps what it needs to check its file by name. */
typedef struct mapped_disk_file {
    ons_mapped_file core;
    ons_stat stat;
    char path[];
} mapped_disk_file;

static ons_mapped_file *map_open_file(const ons_open_file *core, const onnxsize_allocator *heap)
{
    const ons_disk_file *file = (const ons_disk_file *)core;
    const size_t path_size = strlen(file->path) + 1;
    mapped_disk_file *mapped = ons_allocate(heap, 1, sizeof *mapped + path_size);
    if (!mapped)
        return NULL;
    const uint64_t size = file->stat.size;
    const bool fits = size && size <= SIZE_MAX / 2;
    mapped->core =
        (ons_mapped_file){core->calls, fits ? ons_sys_map(file->handle, (size_t)size) : NULL, size};
    mapped->stat = file->stat;
    memcpy(mapped->path, file->path, path_size);
    return &mapped->core;
}

static onnxsize_status check_mapped_file(const ons_mapped_file *core, onnxsize_error *error)
{
    const mapped_disk_file *mapped = (const mapped_disk_file *)core;
    return ons_file_check(NULL, mapped->path, &mapped->stat, error);
}

static void unmap_file(ons_mapped_file *mapped, const onnxsize_allocator *heap)
{
    if (mapped->data)
        ons_sys_unmap(mapped->data, (size_t)mapped->size);
    ons_free(heap, mapped);
}

static const ons_file_calls disk_file_calls = {.read = read_file,
                                               .check = check_open_file,
                                               .map = map_open_file,
                                               .check_mapped = check_mapped_file,
                                               .unmap = unmap_file,
                                               .microseconds = ons_sys_microseconds};

uint64_t ons_stat_stamp(const ons_stat *file)
{
    const uint64_t facts[] = {file->identity[0], file->identity[1], file->identity[2], file->size,
                              file->modified};
    uint64_t stamp = 0;
    for (size_t i = 0; i < ONS_LENGTH(facts); i++)
        stamp = ons_mix(stamp, facts[i]);
    return stamp | 1;
}

static onnxsize_status check_regular(int code, const ons_stat *found, const char *name,
                                     onnxsize_error *error)
{
    ONS_TRY(ons_path_status(code, "open", name, error));
    if (found->kind == ONS_REGULAR)
        return ONNXSIZE_OK;
    if (found->kind == ONS_FOLDER) {
        ons_error_set(error, ONNXSIZE_ERROR_IO, "%s is a folder, where a file is needed",
                      ONS_PATH(name));
        if (error)
            error->code = EISDIR;
        return ONNXSIZE_ERROR_IO;
    }
    return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                    "%s is a pipe, a device or a socket, and only a regular file can be read; copy "
                    "its bytes to one",
                    ONS_PATH(name));
}

onnxsize_status ons_disk_open_at(const onnxsize_allocator *heap, const char *path, const char *real,
                                 const char *name, onnxsize_source *source, onnxsize_error *error)
{
    ons_stat found;
    int code = ons_sys_stat(path, false, &found);
    const bool is_link = found.kind == ONS_LINK;
    if (is_link)
        code = ons_sys_stat(path, true, &found);
    onnxsize_status status = check_regular(code, &found, name, error);
    if (is_link && code == ENOENT)
        ons_error_append(error, "; it is a link to a file that is gone");
    ONS_TRY(status);

    const bool resolves = is_link && !real;
    real = real ? real : path;
    const size_t path_size = strlen(path) + 1;
    const size_t name_size = strlen(name) + 1;
    const size_t real_size = resolves ? sizeof(ons_path) : strlen(real) + 1;
    ons_disk_file *file = ons_allocate(heap, 1, sizeof *file + path_size + name_size + real_size);
    if (!file)
        return ONS_NO_MEMORY(error);
    file->heap = *heap;
    file->handle = ONS_CLOSED;
    memcpy(file->path, path, path_size);
    name = memcpy(file->path + path_size, name, name_size);
    char *real_copy = file->path + path_size + name_size;
    if (resolves)
        code = ons_sys_real_path(path, (ons_path *)real_copy);
    else
        memcpy(real_copy, real, real_size);
    file->real = code ? NULL : real_copy;
    if (!code || code == ENOENT)
        code = ons_sys_open(path, ONS_TO_READ, &file->handle);
    if (!code)
        code = ons_sys_stat_open(file->handle, &file->stat);
    status = check_regular(code, &file->stat, name, error);
    if (status != ONNXSIZE_OK) {
        ons_disk_free(file);
        return status;
    }
    file->core = (ons_open_file){&disk_file_calls, ons_stat_stamp(&file->stat)};
    *source = (onnxsize_source){.struct_size = sizeof *source,
                                .flags = ONNXSIZE_SOURCE_THREAD_SAFE | ONNXSIZE_SOURCE_ERRNO |
                                         ONNXSIZE_SOURCE_CHEAP,
                                .size = file->stat.size,
                                .name = name,
                                .read = ons_open_file_read,
                                .user = file,
                                .path = file->real,
                                .handle = file->real ? file->handle : 0};
    if (is_link || file->stat.links > 1)
        source->flags |= ONNXSIZE_SOURCE_LINK;
    return ONNXSIZE_OK;
}

onnxsize_status ons_disk_open_given(const onnxsize_allocator *heap, const char *path,
                                    onnxsize_source *source, onnxsize_error *error)
{
    ons_path entry;
    ONS_TRY(ons_path_status(*path ? ons_path_entry(path, &entry) : ENOENT, "open", path, error));
    return ons_disk_open(heap, entry.text, path, source, error);
}

void ons_disk_free(ons_disk_file *file)
{
    if (!file)
        return;
    const onnxsize_allocator heap = file->heap;
    (void)ons_sys_close(&file->handle);
    ons_free(&heap, file);
}

void ons_disk_close(const onnxsize_source *source)
{
    ons_disk_free(ons_disk_of(source));
}

onnxsize_status ons_disk_check(const ons_disk_file *file, onnxsize_error *error)
{
    return ons_file_check(NULL, file->path, &file->stat, error);
}

onnxsize_status ons_file_check(const ons_disk_file *open, const char *path, const ons_stat *before,
                               onnxsize_error *error)
{
    ons_stat now;
    const int code = open ? ons_sys_stat_open(open->handle, &now) : ons_path_look(path, true, &now);
    ONS_TRY(ons_path_status(code, "examine", path, error));
    if (ons_is_same_file(&now, before) && now.size == before->size &&
        now.modified == before->modified)
        return ONNXSIZE_OK;
    return ons_file_changed(path, error);
}

onnxsize_status ons_file_changed(const char *path, onnxsize_error *error)
{
    return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                    "%s has been replaced or changed since it was opened, so its graph and its "
                    "weights may no longer belong together; open the model again",
                    ONS_PATH(path));
}

/* A name such as /dev/stdout stands for an open descriptor, and so counts as a stream even if that
 * is a regular file. Renaming a new file over the name would not reach the descriptor, and would
 * break the name for every other program. */
int ons_is_stream(const char *path, ons_stat *found, bool *stream)
{
    ons_path entry;
    int code = ons_path_look(path, true, found);
    *stream = found->kind == ONS_STREAM;
    if (ONS_WINDOWS || found->kind != ONS_REGULAR || (code = ons_path_entry(path, &entry)) != 0)
        return code;
    entry.text[ons_path_name(entry.text) - entry.text - 1] = '\0';
    *stream = !strcmp(entry.text, "/dev") || !strcmp(entry.text, "/dev/fd") ||
              (ons_path_is_under(entry.text, "/proc") && !strcmp(ons_path_name(entry.text), "fd"));
    return 0;
}

onnxsize_status onnxsize_source_open_file(const char *path, const onnxsize_allocator *allocator,
                                          onnxsize_source *source, onnxsize_error *error)
{
    if (!path || !source)
        return ONS_NULL_ARGUMENT(error);
    const onnxsize_allocator heap = ons_heap(allocator);
    onnxsize_source opened = {0};
    ONS_TRY(ONS_STRUCT_OUT(onnxsize_source, source, &opened, error));
    ONS_TRY(
        ons_check_option(source->struct_size >= offsetof(onnxsize_source, user) + sizeof(void *),
                         "a source's struct_size", error));
    ONS_TRY(ons_disk_open_given(&heap, path, &opened, error));
    return ONS_STRUCT_OUT(onnxsize_source, source, &opened, error);
}

void onnxsize_source_close_file(onnxsize_source *source)
{
    if (!source || !ons_disk_of(source))
        return;
    ons_disk_close(source);
    const onnxsize_source closed = {0};
    (void)ONS_STRUCT_OUT(onnxsize_source, source, &closed, NULL);
}
