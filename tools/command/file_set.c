/* Two names are one file if the library finds the same real path for them. */
#include "file_set.h"

#include <stdlib.h>
#include <string.h>

#include "array.h"

/* A new string: the first `size` bytes of `folder`, a slash if `separate`, and `name`. */
static char *join(const char *folder, size_t size, bool separate, const char *name)
{
    size_t name_size = strlen(name) + 1;
    char *path = malloc(size + separate + name_size);
    if (path) {
        memcpy(path, folder, size);
        path[size] = '/';
        memcpy(path + size + separate, name, name_size);
    }
    return path;
}

static bool add_path(file_set *set, const char *path, uint64_t least_bytes)
{
    set_file *grown = array_grow(set->items, set->count, sizeof *grown);
    if (!grown)
        return false;
    set->items = grown;
    onnxsize_source source = {.struct_size = sizeof source};
    bool opened = !onnxsize_source_open_file(path, NULL, &source, NULL);
    set_file added = {.path = join("", 0, false, opened && source.path ? source.path : path),
                      .bytes = opened ? source.size : least_bytes,
                      .model = set->models};
    if (opened)
        onnxsize_source_close_file(&source);
    if (added.path)
        set->items[set->count++] = added;
    return added.path != NULL;
}

static bool is_file(const char *path)
{
    onnxsize_source source = {.struct_size = sizeof source};
    if (onnxsize_source_open_file(path, NULL, &source, NULL))
        return false;
    onnxsize_source_close_file(&source);
    return true;
}

static bool add_needed(file_set *set, const input *in, const onnxsize_file *file)
{
    bool data_is_file = in->data && is_file(in->data);
    if (data_is_file && file->kind == ONNXSIZE_FILE_DATA)
        return add_path(set, in->data, file->bytes);
    const char *model = in->path ? in->path : "";
    char *path = NULL;
    if (file->name[0] == '/')
        path = join("", 0, false, file->name);
    else if (in->data && !data_is_file)
        path = join(in->data, strlen(in->data), true, file->name);
    else
        path = join(model, (size_t)(system_base_name(model) - model), false, file->name);
    bool added = path && add_path(set, path, file->bytes);
    free(path);
    return added;
}

bool file_set_add(job *work, file_set *set, const input *in)
{
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    if (onnxsize_model_measure(in->model, ONNXSIZE_LIMIT, &sizes, &work->error))
        return false;
    bool ok = add_path(set, in->path ? in->path : "", sizes.model_bytes);
    for (size_t i = 0; ok && i < in->file_count; i++)
        ok = add_needed(set, in, &in->files[i].file);
    set->models++;
    return ok || job_no_memory(work);
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const set_file *)left)->path, ((const set_file *)right)->path);
}

void file_set_merge(file_set *set)
{
    if (!set->count)
        return;
    qsort(set->items, set->count, sizeof *set->items, by_path);
    set_file *last = set->items;
    for (const set_file *next = last + 1; next < set->items + set->count; next++) {
        if (by_path(last, next) != 0) {
            *++last = *next;
            continue;
        }
        last->common |= last->model != next->model;
        last->bytes = next->bytes > last->bytes ? next->bytes : last->bytes;
        free(next->path);
    }
    set->count = (size_t)(last - set->items) + 1;
}

void file_set_free(file_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(set->items[i].path);
    free(set->items);
}
