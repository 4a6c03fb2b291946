/* The library says which files of a folder are models and which are unused. This keeps its answers.
 */
#include "folders.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "array.h"

typedef struct folder_visit {
    const char *folder;
    folder_contents *found;
} folder_visit;

/* A new string, or NULL. `folder` may be empty. */
static char *joined(const char *folder, const char *name)
{
    size_t size = strlen(folder) + strlen(name) + sizeof "/";
    char *path = malloc(size);
    if (path)
        (void)snprintf(path, size, "%s%s%s", folder, *system_base_name(folder) ? "/" : "", name);
    return path;
}

static int32_t add_model(folder_contents *found, const char *folder, const char *name)
{
    char **grown = array_grow(found->models, found->model_count, sizeof *grown);
    if (!grown)
        return ENOMEM;
    found->models = grown;
    grown[found->model_count] = joined(folder, name);
    return grown[found->model_count++] ? 0 : ENOMEM;
}

static int32_t keep_file(void *user, const onnxsize_file *file)
{
    const folder_visit *visit = user;
    folder_contents *found = visit->found;
    if (file->kind == ONNXSIZE_FILE_MODEL)
        return add_model(found, visit->folder, file->name);
    unused_file *grown = array_grow(found->unused, found->unused_count, sizeof *grown);
    if (!grown)
        return ENOMEM;
    found->unused = grown;
    grown[found->unused_count] = (unused_file){joined(visit->folder, file->name), file->bytes};
    return grown[found->unused_count++].path ? 0 : ENOMEM;
}

static bool add_argument(job *work, const char *path, folder_contents *found)
{
    if (is_dash(path) || !system_is_folder(path))
        return !add_model(found, "", path) || job_no_memory(work);
    size_t before = found->model_count;
    found->folder_count++;
    if (onnxsize_survey(path, &work->asked.open, keep_file, &(folder_visit){path, found},
                        &work->error))
        return false;
    if (found->model_count == before && !found->empty)
        found->empty = path;
    return true;
}

bool expand_folders(job *work, folder_contents *found)
{
    request *asked = &work->asked;
    for (size_t i = 0; i < asked->models.count; i++)
        if (!add_argument(work, asked->models.items[i], found))
            return false;
    if (!found->folder_count)
        return true;
    if (asked->data.count > 1)
        return job_set_error(work, ONNXSIZE_ERROR_ARGUMENT, "with a folder, give --data only once",
                             EINVAL);
    const char **items = calloc(found->model_count + 1, sizeof *items);
    if (!items)
        return job_no_memory(work);
    for (size_t i = 0; i < found->model_count; i++)
        items[i] = found->models[i];
    free(asked->models.items);
    asked->models = (path_list){items, found->model_count};
    asked->several = true;
    return true;
}

void folder_contents_free(folder_contents *found)
{
    for (size_t i = 0; i < found->model_count; i++)
        free(found->models[i]);
    for (size_t i = 0; i < found->unused_count; i++)
        free(found->unused[i].path);
    free(found->models);
    free(found->unused);
}

void print_unused_files(printer *out, const folder_contents *found)
{
    if (!found->unused_count)
        return;
    uint64_t total = 0;
    print_styled(out, BOLD, "\nNamed like data, and used by no model\n");
    for (size_t i = 0; i < found->unused_count; i++) {
        print_format(out, "  %*s  ", SIZE_COLUMNS, size_phrase(found->unused[i].bytes).text);
        print_text(out, found->unused[i].path);
        print(out, "\n");
        total += found->unused[i].bytes;
    }
    if (found->unused_count > 1)
        print_format(out, "  %*s  in these %s files\n", SIZE_COLUMNS, size_phrase(total).text,
                     count_phrase(found->unused_count).text);
}

void print_json_unused_files(printer *out, const folder_contents *found)
{
    print(out, ",\n  \"unused_files\": [");
    for (size_t i = 0; i < found->unused_count; i++) {
        print_json_item(out, i);
        print(out, "{\"name\": ");
        print_json(out, found->unused[i].path);
        print_json_count(out, "bytes", found->unused[i].bytes);
        print(out, "}");
    }
    print_json_list_end(out, found->unused_count);
}
