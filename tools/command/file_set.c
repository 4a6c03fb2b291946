/* Two names are one file if the library finds the same real path for them. */
#include "file_set.h"

#include <stdlib.h>
#include <string.h>

#include "array.h"

/* `path` is where the library looks for the file, or NULL if it has nowhere to look. */
static bool add_file(file_set *set, const char *path, const char *name, uint64_t least_bytes)
{
    set_file *grown = array_grow(set->items, set->count, sizeof *grown);
    if (!grown)
        return false;
    set->items = grown;
    onnxsize_source source = {.struct_size = sizeof source};
    bool opened = path && !onnxsize_source_open_file(path, NULL, &source, NULL);
    const char *key = opened && source.path ? source.path : path ? path : name;
    size_t size = strlen(key) + 1;
    char *copy = malloc(size);
    if (copy)
        set->items[set->count++] = (set_file){.path = memcpy(copy, key, size),
                                              .bytes = opened ? source.size : least_bytes,
                                              .model = set->models};
    if (opened)
        onnxsize_source_close_file(&source);
    return copy != NULL;
}

bool file_set_add(job *work, file_set *set, const input *in)
{
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    if (onnxsize_model_measure(in->model, ONNXSIZE_LIMIT, &sizes, &work->error))
        return false;
    bool ok = add_file(set, in->path, "", sizes.model_bytes);
    for (size_t i = 0; ok && i < in->file_count; i++) {
        const onnxsize_file *file = &in->files[i].file;
        ok = add_file(set, file->path, file->name, file->bytes);
    }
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
