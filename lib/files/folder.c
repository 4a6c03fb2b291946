/* Opening a model by its path, and its data files by their locations. A data file is read only if
 * it really lies in a permitted folder, and only while the model's path still holds that model. */
#include "files/folder.h"

#include "base/abi.h"
#include "files/file.h"
#include "files/stage.h"
#include "model/model.h"

/* The folders that a location may lead into. */
enum { MODEL_FOLDER, TARGET_FOLDER /* where the model file really lives */, ALLOWED_FOLDER, ROOTS };

typedef struct folder_resolver {
    onnxsize_allocator heap;
    const ons_disk_file *model; /* or NULL */
    const char *roots[ROOTS];   /* real paths, or "" */
    char text[];
} folder_resolver;

const char *ons_folder_locate(ons_path *path, const char *folder, const char *location)
{
    const bool absolute = location[0] == '/' || (ONS_WINDOWS && location[0] && location[1] == ':');
    return ons_path_join(path, absolute ? "" : folder, location);
}

static bool is_permitted(const folder_resolver *resolver, const char *real)
{
    for (int i = 0; i < ROOTS; i++)
        if (ons_path_is_under(real, resolver->roots[i]))
            return true;
    return false;
}

static onnxsize_status open_location(const folder_resolver *resolver, const char *location,
                                     onnxsize_source *source, onnxsize_error *error)
{
    ons_path path;
    ons_path real;
    ons_folder_locate(&path, resolver->roots[MODEL_FOLDER], location);
    /* Windows would log in to a stranger's share just to tell where it leads. */
    const bool remote = ONS_WINDOWS && path.text[0] == '/' && !is_permitted(resolver, path.text);
    const int code = remote ? 0 : ons_sys_real_path(path.text, &real);
    const char *target = remote ? path.text : real.text;
    if (code) {
        const onnxsize_status status =
            ons_path_status(code, "open the data file", path.text, error);
        if (code == ENOENT)
            ons_error_append(error, "; a model's data files must be copied or downloaded with it");
        return status;
    }
    if (!is_permitted(resolver, target))
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                        "the data file %s leads to %s, outside the model's folder; if you trust "
                        "the model, allow that folder",
                        ONS_QUOTE_PATH(location), ONS_QUOTE_PATH(target));
    return ons_disk_open(&resolver->heap, path.text, location, source, error);
}

static int32_t resolve_in_folder(void *user, const char *location, onnxsize_source *source,
                                 onnxsize_error *error)
{
    const folder_resolver *resolver = user;
    const onnxsize_status status = open_location(resolver, location, source, error);
    if (!resolver->model)
        return status;
    /* A save moves the model away before it touches a data file, and puts it back only after it has
     * put those back. So a data file that is in place before and after the model is, is its own. */
    onnxsize_status current = ons_disk_check(resolver->model, true, error);
    if (status != ONNXSIZE_OK)
        return current != ONNXSIZE_OK ? current : status;
    if (current == ONNXSIZE_OK)
        current = ons_disk_check(ons_disk_of(source), true, error);
    if (current != ONNXSIZE_OK)
        ons_disk_close(source);
    return current;
}

static void close_in_folder(void *user, onnxsize_source *source)
{
    (void)user;
    ons_disk_close(source);
}

const char *ons_folder_of(const onnxsize_model *model)
{
    const folder_resolver *resolver =
        model->resolver.resolve == resolve_in_folder ? model->resolver.user : NULL;
    return resolver ? resolver->roots[MODEL_FOLDER] : NULL;
}

/* Fills in the real folders. With no `folder`, a model keeps its own, if it has one. */
static onnxsize_status find_roots(const onnxsize_model *model, const char *folder,
                                  const char *allowed, ons_path roots[ROOTS], onnxsize_error *error)
{
    const ons_disk_file *file = ons_disk_of(&model->index.source);
    for (int i = 0; i < ROOTS; i++)
        roots[i].text[0] = '\0';
    if (file) {
        ons_path real;
        ons_path_folder(&roots[MODEL_FOLDER], file->path);
        /* A file known only by its descriptor has no real path. */
        const int code = ons_sys_real_path(file->path, &real);
        if (code != ENOENT)
            ONS_TRY(ons_path_status(code, "open", file->path, error));
        if (!code)
            ons_path_folder(&roots[TARGET_FOLDER], real.text);
    }
    if (folder)
        ONS_TRY(ons_path_real_folder(folder, &roots[MODEL_FOLDER], error));
    else if (ons_folder_of(model))
        ons_path_set(&roots[MODEL_FOLDER], ons_text_of(ons_folder_of(model)));
    else if (!file)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "this model did not come from a file, so it needs a folder");
    return allowed ? ons_path_real_folder(allowed, &roots[ALLOWED_FOLDER], error) : ONNXSIZE_OK;
}

onnxsize_status onnxsize_model_set_folder(onnxsize_model *model, const char *folder,
                                          const char *allowed, onnxsize_error *error)
{
    if (!model)
        return ONS_NULL_ARGUMENT(error);
    ons_path roots[ROOTS];
    ONS_TRY(find_roots(model, folder, allowed, roots, error));
    size_t size = sizeof(folder_resolver);
    for (int i = 0; i < ROOTS; i++)
        size += strlen(roots[i].text) + 1;
    folder_resolver *resolver = ons_allocate(&model->heap, 1, size);
    if (!resolver)
        return ONS_NO_MEMORY(error);
    resolver->heap = model->heap;
    resolver->model = ons_disk_of(&model->index.source);
    char *next = resolver->text;
    for (int i = 0; i < ROOTS; i++, next += size) {
        size = strlen(roots[i].text) + 1;
        resolver->roots[i] = memcpy(next, roots[i].text, size);
    }
    ons_model_set_resolver(model, &(ons_resolver){.resolve = resolve_in_folder,
                                                  .close = close_in_folder,
                                                  .user = resolver,
                                                  .free = ons_free,
                                                  .any_location = allowed != NULL,
                                                  .thread_safe = true});
    return ONNXSIZE_OK;
}

/* NFS and older Windows keep a removed file for as long as it is open, and with it the stage of the
 * save that replaced it. Only an empty stage can be removed, and that does no save any harm. */
static void close_model_file(const onnxsize_allocator *heap, void *state)
{
    (void)heap;
    ons_disk_file *file = state;
    ons_path folder;
    ons_path stage;
    ons_stage_path(&stage, ons_path_folder(&folder, file->path), ons_path_name(file->path));
    const bool replaced = ons_disk_check(file, true, NULL) != ONNXSIZE_OK;
    ons_disk_free(file);
    if (replaced)
        (void)ons_sys_remove_folder(stage.text);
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
    ONS_TRY(ons_struct_in(&known, sizeof known, options, error));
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
    ons_model_own_source(*model, source.user, close_model_file);
    if (!known.resolve)
        status = onnxsize_model_set_folder(*model, NULL, NULL, error);
    if (status != ONNXSIZE_OK) {
        onnxsize_model_free(*model);
        *model = NULL;
    }
    return status;
}
