/* Opening a model by its path, and its data files by their locations. A data file is read only if
 * it really lies in a permitted folder, and only while the model's path still holds that model. */
#include "disk/folder.h"

#include "base/abi.h"
#include "disk/file.h"
#include "disk/hub_cache.h"
#include "files/stage.h"
#include "index/location.h"
#include "model/data_file.h"

enum {
    MODEL_FOLDER,
    TARGET_FOLDER, /* where the model file really lives */
    ALLOWED_FOLDER,
    ROOTS, /* a location may lead into the folders above */
    MOVED_FILE = ROOTS,
    PATHS
};

typedef struct folder_resolver {
    onnxsize_allocator heap;
    const ons_disk_file *model; /* or NULL */
    const char *paths[PATHS];   /* absolute, or "" */
    const char *moved;          /* the spelling that MOVED_FILE stands in for, or NULL */
    ons_map blobs;              /* further real paths that a location may lead to */
    ons_arena arena;
} folder_resolver;

const char *ons_folder_locate(ons_path *path, const char *folder, const char *location)
{
    const bool absolute = location[0] == '/' || (ONS_WINDOWS && location[0] && location[1] == ':');
    return ons_path_join(path, absolute ? "" : folder, location);
}

static unsigned locate_as(ons_path *path, const char *folder, const char *spelled, bool windows)
{
    size_t size = strlen(ons_path_set(path, ons_text_of(spelled)));
    if (size == ONS_PATH_TOO_LONG) /* it was cut, and must not become short enough to open */
        return 0;
    const unsigned form = ons_location_normalize_as(path->text, &size, windows);
    path->text[size] = '\0';
    if (path->text[0] != '/' && !(ONS_WINDOWS && form & ONS_LOCATION_DRIVE))
        ons_path_prefix(path, folder);
    return form;
}

unsigned ons_folder_find(ons_path *path, const char *folder, const char *spelled)
{
    const unsigned form = locate_as(path, folder, spelled, true);
    if (ONS_WINDOWS || !(form & ONS_LOCATION_WINDOWS_ONLY))
        return form;
    const unsigned plain = locate_as(path, folder, spelled, false);
    ons_stat found;
    const int code = ons_path_look(path->text, false, &found);
    /* After another failure, opening this path reports it. */
    if (code ? code != ENAMETOOLONG && code != EINVAL : found.kind != ONS_ABSENT)
        return plain | ONS_FOUND_AS_SPELLED;
    return locate_as(path, folder, spelled, true);
}

static bool is_permitted(const folder_resolver *resolver, const char *real)
{
    for (int i = 0; i < ROOTS; i++)
        if (ons_path_is_under(real, resolver->paths[i]))
            return true;
    return ons_map_find(&resolver->blobs, 0, ons_text_of(real));
}

/* onnx takes "a/.." out of a location by its spelling, and ONNX Runtime asks the system, which
 * follows "a" if it is a link. `path` is onnx's reading. */
static onnxsize_status compare_readings(const char *folder, const char *spelled, const char *path,
                                        ons_path *scratch, uint32_t *found, onnxsize_error *error)
{
    ons_stat by_spelling;
    ons_stat by_system;
    ons_folder_locate(scratch, folder, spelled);
    ONS_TRY(ons_path_examine(path, true, &by_spelling, error));
    ONS_TRY(ons_path_examine(scratch->text, true, &by_system, error));
    *found |= by_system.kind == ONS_ABSENT ? ONS_FOUND_MISSING_FOLDER : 0;
    if (by_system.kind == ONS_ABSENT || ons_is_same_file(&by_spelling, &by_system))
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                    "the location %s has \"..\" after a link, so onnx and ONNX Runtime look for "
                    "different files; correct it, or name the right file as base_dir (--data)",
                    ONS_PATH(spelled));
}

static onnxsize_status open_location(const folder_resolver *resolver, const char *spelled,
                                     ons_path scratch[2], onnxsize_source *source,
                                     onnxsize_error *error)
{
    const char *folder = resolver->paths[MODEL_FOLDER];
    ons_path *path = &scratch[0];
    ons_path *real = &scratch[1];
    if (spelled == resolver->moved) {
        ONS_TRY(
            ons_disk_open(&resolver->heap, resolver->paths[MOVED_FILE], spelled, source, error));
        source->flags |= ONS_FOUND_MOVED;
        return ONNXSIZE_OK;
    }
    const unsigned form = ons_folder_find(path, folder, spelled);
    uint32_t found = form & ONS_FOUND_AS_SPELLED;
    ONS_TRY(ons_location_allowed(spelled, form, *resolver->paths[ALLOWED_FOLDER], error));
    if (!ONS_WINDOWS && form & ONS_LOCATION_CLIMBS && !(form & ONS_LOCATION_BACKSLASHES))
        ONS_TRY(compare_readings(folder, spelled, path->text, real, &found, error));
    /* Windows would log in to a stranger's share just to tell where it leads. */
    const bool remote = ONS_WINDOWS && path->text[0] == '/' && !is_permitted(resolver, path->text);
    const int code = remote ? 0 : ons_sys_real_path(path->text, real);
    const char *target = remote ? path->text : real->text;
    if (code) {
        const onnxsize_status status =
            ons_path_status(code, "open the data file", path->text, error);
        if (code == ENOENT)
            ons_error_append(error, "; a model's data files must be copied or downloaded with it");
        return status;
    }
    if (!is_permitted(resolver, target))
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                        "the data file %s leads to %s, outside the model's folder; if you trust "
                        "the model, allow that folder with allowed_dir (--allow-folder)",
                        ONS_PATH(spelled), ONS_PATH(target));
    ONS_TRY(ons_disk_open_at(&resolver->heap, path->text, target, spelled, source, error));
    if (form & ONS_LOCATION_ESCAPES)
        found |= ONS_FOUND_OUTSIDE;
    else if (ons_path_has_linked_folder(path, strlen(folder)))
        found |= ONS_FOUND_LINKED_FOLDER;
    source->flags |= found;
    return ONNXSIZE_OK;
}

static int32_t resolve_in_folder(void *user, const char *spelled, onnxsize_source *source,
                                 onnxsize_error *error)
{
    const folder_resolver *resolver = user;
    ons_path *scratch = ons_allocate(&resolver->heap, 2, sizeof *scratch);
    if (!scratch)
        return ONS_NO_MEMORY(error);
    const onnxsize_status status = open_location(resolver, spelled, scratch, source, error);
    ons_free(&resolver->heap, scratch);
    if (!resolver->model)
        return status;
    /* A save moves the model away before it touches a data file, and puts it back only after it has
     * put those back. So if the model is still in place, and the data file that we opened is too
     * after that, the two belong together. */
    onnxsize_status current = ons_disk_check(resolver->model, error);
    if (status != ONNXSIZE_OK)
        return current != ONNXSIZE_OK ? current : status;
    if (current == ONNXSIZE_OK)
        current = ons_disk_check(ons_disk_of(source), error);
    if (current != ONNXSIZE_OK)
        ons_disk_close(source);
    return current;
}

static void close_in_folder(void *user, onnxsize_source *source)
{
    (void)user;
    ons_disk_close(source);
}

static const folder_resolver *resolver_of(const onnxsize_model *model)
{
    return model->resolver.resolve == resolve_in_folder ? model->resolver.user : NULL;
}

const char *ons_folder_of(const onnxsize_model *model)
{
    const folder_resolver *resolver = resolver_of(model);
    return resolver ? resolver->paths[MODEL_FOLDER] : NULL;
}

const char *ons_folder_moved(const onnxsize_model *model, const char *spelled)
{
    const folder_resolver *resolver = resolver_of(model);
    return resolver && resolver->moved == spelled ? resolver->paths[MOVED_FILE] : NULL;
}

static void free_resolver(const onnxsize_allocator *heap, void *user)
{
    folder_resolver *resolver = user;
    ons_map_free(heap, &resolver->blobs);
    ons_arena_free(heap, &resolver->arena);
    ons_free(heap, resolver);
}

/* Finds the one data file of a model, which the caller says is at `path`. */
static onnxsize_status find_moved(const onnxsize_model *model, const char *path, const char **moved,
                                  onnxsize_error *error)
{
    size_t count = 0;
    for (size_t i = 0; i < model->index.files.count; i++) {
        const ons_file *file = &model->index.files.items[i];
        if (file->kind == ONNXSIZE_FILE_DATA && file->location[0] != '#') {
            *moved = file->spelled;
            count++;
        }
    }
    if (count <= 1)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                    "%s is one file, but the model has %s data files; give the folder that holds "
                    "them as base_dir (--data)",
                    ONS_PATH(path), ONS_COUNT(count));
}

/* With no folder `given`, a model keeps its own, and its moved file. `paths` begin as "". */
static onnxsize_status set_up_resolver(folder_resolver *resolver, const onnxsize_model *model,
                                       const char *given, const char *allowed,
                                       ons_path paths[PATHS], onnxsize_error *error)
{
    const ons_disk_file *file = resolver->model;
    const folder_resolver *last = resolver_of(model);
    ons_stat found = {0};
    if (given && *given)
        ONS_TRY(ons_path_examine(given, true, &found, error));
    if (found.kind == ONS_REGULAR) {
        ONS_TRY(find_moved(model, given, &resolver->moved, error));
        ONS_TRY(ons_path_status(ons_path_entry(given, &paths[MOVED_FILE]), "open", given, error));
    } else if (!given && last) {
        resolver->moved = last->moved;
        ons_path_set(&paths[MOVED_FILE], ons_text_of(last->paths[MOVED_FILE]));
    }
    if (given && found.kind != ONS_REGULAR)
        ONS_TRY(ons_path_real_folder(given, &paths[MODEL_FOLDER], error));
    else if (last)
        ons_path_set(&paths[MODEL_FOLDER], ons_text_of(last->paths[MODEL_FOLDER]));
    else if (file || given)
        ons_path_folder(&paths[MODEL_FOLDER], file ? file->path : paths[MOVED_FILE].text);
    else
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "this model did not come from a file, so it needs a folder");
    if (allowed)
        ONS_TRY(ons_path_real_folder(allowed, &paths[ALLOWED_FOLDER], error));
    const char *target = file ? file->real : NULL;
    /* Readers refuse the cache's links beside a model file that is not one of them. */
    if (model->index.files.count && (given || !target || strcmp(target, file->path) != 0))
        ONS_TRY(
            ons_hub_cache_blobs(&model->heap, paths[MODEL_FOLDER].text, &resolver->blobs, error));
    /* The folder of a blob also holds those of other repositories. */
    if (target && !ons_map_find(&resolver->blobs, 0, ons_text_of(target)))
        ons_path_folder(&paths[TARGET_FOLDER], target);
    for (int i = 0; i < PATHS; i++) {
        resolver->paths[i] =
            ons_arena_copy(&model->heap, &resolver->arena, paths[i].text, strlen(paths[i].text));
        if (!resolver->paths[i])
            return ONS_NO_MEMORY(error);
    }
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_model_set_folder(onnxsize_model *model, const char *folder,
                                          const char *allowed, onnxsize_error *error)
{
    if (!model)
        return ONS_NULL_ARGUMENT(error);
    const onnxsize_allocator *heap = &model->heap;
    folder_resolver *resolver = ons_allocate(heap, 1, sizeof *resolver);
    if (!resolver)
        return ONS_NO_MEMORY(error);
    *resolver = (folder_resolver){.heap = *heap, .model = ons_disk_of(&model->index.source)};
    ons_path *paths = ons_allocate_zeroed(heap, PATHS, sizeof *paths);
    const onnxsize_status status =
        paths ? set_up_resolver(resolver, model, folder, allowed, paths, error)
              : ONS_NO_MEMORY(error);
    ons_free(heap, paths);
    if (status != ONNXSIZE_OK)
        free_resolver(heap, resolver);
    else
        ons_model_set_resolver(model, &(ons_resolver){.resolve = resolve_in_folder,
                                                      .close = close_in_folder,
                                                      .user = resolver,
                                                      .free = free_resolver,
                                                      .any_location = allowed != NULL,
                                                      .thread_safe = true});
    return status;
}

/* NFS and older Windows keep a removed file for as long as it is open, and with it the stage of the
 * save that replaced it. Only an empty stage can be removed, and that does no save any harm. */
static void close_model_file(ons_disk_file *file)
{
    if (file->handle == ONS_CLOSED)
        return;
    ons_path stage;
    const bool replaced = ons_disk_check(file, NULL) != ONNXSIZE_OK;
    (void)ons_sys_close(&file->handle);
    if (replaced)
        (void)ons_sys_remove_folder(ons_stage_path(&stage, file->path));
}

static void free_model_file(const onnxsize_allocator *heap, void *file)
{
    (void)heap;
    close_model_file(file);
    ons_disk_free(file);
}

void onnxsize_model_close_file(onnxsize_model *model)
{
    if (model && model->free_source == free_model_file)
        close_model_file(model->source_owner);
}

onnxsize_status onnxsize_model_open_file(const char *path, const onnxsize_open_options *options,
                                         onnxsize_model **model, onnxsize_error *error)
{
    if (model)
        *model = NULL;
    if (!path || !model)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_open_options known;
    onnxsize_open_options_init(&known, sizeof known);
    ONS_TRY(ONS_STRUCT_IN(onnxsize_open_options, &known, options, __func__, error));
    const onnxsize_allocator heap = ons_heap(known.allocator);
    onnxsize_source source;
    onnxsize_status status = ons_disk_open_given(&heap, path, &source, error);
    if (status != ONNXSIZE_OK)
        return status == ONNXSIZE_ERROR_NOT_FOUND ? ons_stage_explain(path, error) : status;
    status = onnxsize_model_open(&source, &known, model, error);
    if (status != ONNXSIZE_OK) {
        ons_disk_close(&source);
        return status;
    }
    ons_model_own_source(*model, source.user, free_model_file);
    if (!known.resolve)
        status = onnxsize_model_set_folder(*model, NULL, NULL, error);
    if (status != ONNXSIZE_OK) {
        onnxsize_model_free(*model);
        *model = NULL;
    }
    return status;
}
