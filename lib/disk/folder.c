/* Giving a model its folder. This is the one place that decides the path of each of its files. */
#include "disk/folder.h"

#include "disk/hub_cache.h"
#include "disk/permitted.h"
#include "index/location.h"

/* What a new folder is made from. Its paths make it too large for a small stack. */
typedef struct folder_draft {
    ons_disk_folder *folder;
    const ons_disk_folder *earlier; /* the model's present folder, or NULL */
    const char *given;              /* the caller's folder or file, or NULL */
    bool given_is_file;
    ons_path paths[ONS_FOLDER_ROLES];
    ons_path path;
    onnxsize_error *error;
} folder_draft;

const char *ons_folder_of(const onnxsize_model *model)
{
    const ons_disk_folder *folder = (const ons_disk_folder *)model->folder;
    return folder ? folder->paths[ONS_DATA_FOLDER] : NULL;
}

static void free_folder(ons_folder *core)
{
    ons_disk_folder *folder = (ons_disk_folder *)core;
    const onnxsize_allocator *heap = &folder->model->heap;
    ons_map_free(heap, &folder->blobs);
    ons_arena_free(heap, &folder->arena);
    ons_free(heap, core->places);
    ons_free(heap, folder);
}

static onnxsize_status keep_path(const folder_draft *draft, const char *path, const char **kept)
{
    ons_disk_folder *folder = draft->folder;
    *kept = ons_arena_copy(&folder->model->heap, &folder->arena, path, strlen(path));
    return *kept ? ONNXSIZE_OK : ONS_NO_MEMORY(draft->error);
}

/* ---- The folders ---------------------------------------------------------------------------- */

static onnxsize_status choose_data_folder(folder_draft *draft, const ons_disk_file *model_file)
{
    ons_path *data = &draft->paths[ONS_DATA_FOLDER];
    if (draft->given && !draft->given_is_file)
        return ons_path_real_folder(draft->given, data, draft->error);
    if (draft->earlier) {
        ons_path_set(data, ons_text_of(draft->earlier->paths[ONS_DATA_FOLDER]));
    } else if (model_file) {
        ons_path_folder(data, model_file->path);
    } else if (draft->given) {
        const int code = ons_path_entry(draft->given, &draft->path);
        ONS_TRY(ons_path_status(code, "open", draft->given, draft->error));
        ons_path_folder(data, draft->path.text);
    } else {
        return ONS_FAIL(draft->error, ONNXSIZE_ERROR_ARGUMENT,
                        "this model did not come from a file, so it needs a folder; give one with "
                        "%s, where \".\" is the working directory",
                        ons_model_spell(draft->folder->model, ONS_TERM_FOLDER));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status choose_folders(folder_draft *draft, const char *allowed)
{
    ons_disk_folder *folder = draft->folder;
    const onnxsize_model *model = folder->model;
    const ons_disk_file *file = ons_disk_of(&model->index.source);
    ons_path *paths = draft->paths;
    ONS_TRY(choose_data_folder(draft, file));
    if (allowed)
        ONS_TRY(ons_path_real_folder(allowed, &paths[ONS_ALLOWED_FOLDER], draft->error));
    if (file)
        ons_path_folder(&paths[ONS_HOME_FOLDER], file->path);
    const char *target = file ? file->real : NULL;
    /* Readers follow the links of Hugging Face's cache only if the model file is such a link. */
    if (model->index.files.count && (draft->given || !target || strcmp(target, file->path) != 0))
        ONS_TRY(ons_hub_cache_blobs(&model->heap, paths[ONS_DATA_FOLDER].text, &folder->blobs,
                                    draft->error));
    /* If the model is a blob, its folder also holds other repositories' blobs: do not permit it. */
    if (target && !ons_map_find(&folder->blobs, 0, ons_text_of(target)))
        ons_path_folder(&paths[ONS_TARGET_FOLDER], target);
    for (int role = 0; role < ONS_FOLDER_ROLES; role++)
        ONS_TRY(keep_path(draft, paths[role].text, &folder->paths[role]));
    return ONNXSIZE_OK;
}

/* ---- The files ------------------------------------------------------------------------------ */

static bool is_data_file(const ons_file *file)
{
    return file->kind == ONNXSIZE_FILE_DATA && !ons_location_is_detached(file->location);
}

/* A file can stand in for the data only if the model has no more than one data file. */
static onnxsize_status check_one_data_file(const folder_draft *draft)
{
    const onnxsize_model *model = draft->folder->model;
    size_t count = 0;
    for (size_t i = 0; i < model->index.files.count; i++)
        count += is_data_file(&model->index.files.items[i]);
    if (count <= 1)
        return ONNXSIZE_OK;
    return ONS_FAIL(draft->error, ONNXSIZE_ERROR_ARGUMENT,
                    "%s is one file, but the model has %s data files; give %s the folder that "
                    "holds them",
                    ONS_PATH(draft->given), ONS_COUNT(count),
                    ons_model_spell(model, ONS_TERM_FOLDER));
}

/* Readers look for a side file beside the model, wherever the data has gone. So that is where it
 * is, unless only the data's folder has one. */
static bool stays_at_home(folder_draft *draft, const ons_file *file)
{
    const char *const *paths = draft->folder->paths;
    ons_stat found;
    if (file->kind != ONNXSIZE_FILE_SIDE || file->form & ONS_LOCATION_ESCAPES ||
        !*paths[ONS_HOME_FOLDER] || !strcmp(paths[ONS_HOME_FOLDER], paths[ONS_DATA_FOLDER]))
        return false;
    ons_folder_find(&draft->path, paths[ONS_HOME_FOLDER], file->spelled);
    if (!ons_sys_stat(draft->path.text, false, &found))
        return true;
    ons_folder_find(&draft->path, paths[ONS_DATA_FOLDER], file->spelled);
    return ons_sys_stat(draft->path.text, false, &found) != 0;
}

static onnxsize_status choose_place(folder_draft *draft, uint32_t number)
{
    const ons_disk_folder *folder = draft->folder;
    const ons_file *file = &folder->model->index.files.items[number];
    ons_place *place = &folder->core.places[number];
    if (file->form & ONS_LOCATION_INVALID) {
        place->form = file->form;
        return ONNXSIZE_OK;
    }
    if (draft->given_is_file && is_data_file(file)) {
        const int code = ons_path_entry(draft->given, &draft->path);
        ONS_TRY(ons_path_status(code, "open", draft->given, draft->error));
        place->named = true;
    } else {
        place->at_home = stays_at_home(draft, file);
        const char *base = folder->paths[place->at_home ? ONS_HOME_FOLDER : ONS_DATA_FOLDER];
        place->form = (uint8_t)ons_folder_find(&draft->path, base, file->spelled);
    }
    ONS_TRY(keep_path(draft, draft->path.text, &place->path));
    ons_permitted_remember(folder, number);
    return ONNXSIZE_OK;
}

static onnxsize_status choose_places(folder_draft *draft)
{
    ons_disk_folder *folder = draft->folder;
    const onnxsize_model *model = folder->model;
    const size_t count = model->index.files.count;
    ons_place *places = ons_allocate_zeroed(&model->heap, count, sizeof *places);
    folder->core.places = places;
    if (!places)
        return ONS_NO_MEMORY(draft->error);
    if (draft->given_is_file)
        ONS_TRY(check_one_data_file(draft));
    bool any_at_home = false;
    for (uint32_t i = 0; i < count; i++) {
        if (draft->earlier && !draft->given)
            places[i] = draft->earlier->core.places[i];
        else
            ONS_TRY(choose_place(draft, i));
        any_at_home |= places[i].at_home;
    }
    return any_at_home ? ons_hub_cache_blobs(&model->heap, folder->paths[ONS_HOME_FOLDER],
                                             &folder->blobs, draft->error)
                       : ONNXSIZE_OK;
}

static onnxsize_status fill_folder(folder_draft *draft, const char *allowed)
{
    ons_stat found = {0};
    if (draft->given)
        ONS_TRY(ons_path_examine(draft->given, true, &found, draft->error));
    draft->given_is_file = found.kind == ONS_REGULAR;
    ONS_TRY(choose_folders(draft, allowed));
    return choose_places(draft);
}

onnxsize_status onnxsize_model_set_folder(onnxsize_model *model, const char *folder,
                                          const char *allowed, onnxsize_error *error)
{
    if (!model)
        return ONS_NULL_ARGUMENT(error);
    /* An empty path is one that was left out. It never stands for the working directory. */
    folder = folder && *folder ? folder : NULL;
    allowed = allowed && *allowed ? allowed : NULL;
    ons_disk_folder *made = ons_allocate(&model->heap, 1, sizeof *made);
    if (!made)
        return ONS_NO_MEMORY(error);
    *made = (ons_disk_folder){.core = {.any_location = allowed != NULL,
                                       .open = ons_permitted_open,
                                       .close = ons_permitted_close,
                                       .free = free_folder},
                              .model = model};
    folder_draft *draft = ons_allocate_zeroed(&model->heap, 1, sizeof *draft);
    if (draft) {
        draft->folder = made;
        draft->earlier = (const ons_disk_folder *)model->folder;
        draft->given = folder;
        draft->error = error;
    }
    const onnxsize_status status = draft ? fill_folder(draft, allowed) : ONS_NO_MEMORY(error);
    ons_free(&model->heap, draft);
    if (status == ONNXSIZE_OK)
        ons_model_take_folder(model, &made->core);
    else
        free_folder(&made->core);
    return status;
}
