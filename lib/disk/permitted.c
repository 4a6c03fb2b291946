/* Following a file's path to where it really leads, and judging what is there. */
#include "disk/permitted.h"

#include "disk/locate.h"
#include "index/location.h"

/* Too large for a small stack. */
typedef struct two_paths {
    ons_path path;
    ons_path real;
} two_paths;

static bool is_permitted(const ons_disk_folder *folder, const ons_place *place, const char *real)
{
    for (int role = 0; role < ONS_FOLDER_ROLES; role++)
        if ((role != ONS_HOME_FOLDER || place->at_home) &&
            ons_path_is_under(real, folder->paths[role]))
            return true;
    return ons_map_find(&folder->blobs, 0, ons_text_of(real));
}

/* onnx removes "a/.." from a location as text. ONNX Runtime leaves it to the system, which follows
 * "a" if it is a link. Fails if the two would read different files. */
static onnxsize_status compare_readings(const ons_disk_folder *folder, const char *spelled,
                                        const char *onnx_path, const char *system_path,
                                        uint32_t *found, onnxsize_error *error)
{
    ons_stat by_text;
    ons_stat by_system;
    ONS_TRY(ons_path_examine(onnx_path, true, &by_text, error));
    ONS_TRY(ons_path_examine(system_path, true, &by_system, error));
    *found |= by_system.kind == ONS_ABSENT ? ONS_FOUND_MISSING_FOLDER : 0;
    if (by_system.kind == ONS_ABSENT || ons_is_same_file(&by_text, &by_system))
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                    "the location %s has \"..\" after a link, so onnx and ONNX Runtime look for "
                    "different files; correct it, or name the right file with %s",
                    ONS_PATH(spelled), ons_model_spell(folder->model, ONS_TERM_FOLDER));
}

/* Sets `real` to where a place's path leads. Fails unless that is permitted. */
static onnxsize_status follow(const ons_disk_folder *folder, const ons_place *place,
                              const char *spelled, ons_path *real, onnxsize_error *error)
{
    /* Resolving a network path would make Windows log in to that share, which may be a
     * stranger's. */
    const bool remote =
        ONS_WINDOWS && place->path[0] == '/' && !is_permitted(folder, place, place->path);
    const int code = remote ? 0 : ons_sys_real_path(place->path, real);
    if (code) {
        const onnxsize_status status =
            ons_path_status(code, "open the data file", place->path, error);
        if (code == ENOENT)
            ons_error_append(error, "; a model's data files must be copied or downloaded with it");
        return status;
    }
    if (!remote && is_permitted(folder, place, real->text))
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                    "the data file %s leads to %s, outside the model's folder; if you trust "
                    "the model, allow that folder with %s",
                    ONS_PATH(spelled), ONS_PATH(remote ? place->path : real->text),
                    ons_model_spell(folder->model, ONS_TERM_ALLOWED));
}

static onnxsize_status open_place(const ons_disk_folder *folder, uint32_t file, two_paths *room,
                                  onnxsize_source *source, uint32_t *found, onnxsize_error *error)
{
    const onnxsize_allocator *heap = &folder->model->heap;
    const ons_place *place = &folder->core.places[file];
    const char *spelled = folder->model->index.files.items[file].spelled;
    if (place->named)
        return ons_disk_open(heap, place->path, spelled, source, error);
    const char *base = folder->paths[place->at_home ? ONS_HOME_FOLDER : ONS_DATA_FOLDER];
    if (!ONS_WINDOWS && place->form & ONS_LOCATION_CLIMBS &&
        !(place->form & ONS_LOCATION_BACKSLASHES))
        ONS_TRY(compare_readings(folder, spelled, place->path,
                                 ons_folder_locate(&room->path, base, spelled), found, error));
    ONS_TRY(follow(folder, place, spelled, &room->real, error));
    ONS_TRY(ons_disk_open_at(heap, place->path, room->real.text, spelled, source, error));
    ons_path_set(&room->path, ons_text_of(place->path));
    if (!(place->form & ONS_LOCATION_ESCAPES) &&
        ons_path_has_linked_folder(&room->path, strlen(base)))
        *found |= ONS_FOUND_LINKED_FOLDER;
    return ONNXSIZE_OK;
}

/* Whether this is the first file that was seen at a place. One that is too short for the model is
 * not remembered, since its download may still finish. */
static bool is_first_seen(const ons_disk_folder *folder, uint32_t file, const ons_stat *seen)
{
    const ons_once *first = &folder->core.places[file].stamp;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is only compared */
    void *stamp = (void *)(uintptr_t)ons_stat_stamp(seen);
    if (seen->size && seen->size >= folder->model->index.files.items[file].bytes)
        return ons_once_set(first, stamp) == stamp;
    return !ons_once_get(first);
}

void ons_permitted_remember(const ons_disk_folder *folder, uint32_t file)
{
    const ons_place *place = &folder->core.places[file];
    ons_stat seen;
    /* A location that leads outside is not touched until it has been judged. */
    if (place->path && !(place->form & ONS_LOCATION_ESCAPES) &&
        !ons_sys_stat(place->path, true, &seen) && seen.kind == ONS_REGULAR)
        (void)is_first_seen(folder, file, &seen);
}

/* A save moves the old model away before it touches a data file, and brings the new model in last.
 * So if the model is still in place after we have opened a data file, and that file is still in
 * place after that, the two belong together. */
static onnxsize_status check_opened(const ons_disk_folder *folder, uint32_t file,
                                    const ons_disk_file *opened, onnxsize_error *error)
{
    const ons_disk_file *model_file = ons_disk_of(&folder->model->index.source);
    if (model_file) {
        ONS_TRY(ons_disk_check(model_file, error));
        ONS_TRY(ons_disk_check(opened, error));
    }
    return is_first_seen(folder, file, &opened->stat) ? ONNXSIZE_OK
                                                      : ons_file_changed(opened->path, error);
}

onnxsize_status ons_permitted_open(const ons_folder *core, uint32_t file, onnxsize_source *source,
                                   uint32_t *found, onnxsize_error *error)
{
    const ons_disk_folder *folder = (const ons_disk_folder *)core;
    two_paths *room = ons_allocate(&folder->model->heap, 1, sizeof *room);
    if (!room)
        return ONS_NO_MEMORY(error);
    onnxsize_status status = open_place(folder, file, room, source, found, error);
    ons_free(&folder->model->heap, room);
    if (status != ONNXSIZE_OK) {
        /* If the model has been replaced, that is the better explanation. */
        const ons_disk_file *model_file = ons_disk_of(&folder->model->index.source);
        if (model_file)
            ONS_TRY(ons_disk_check(model_file, error));
        return status;
    }
    status = check_opened(folder, file, ons_disk_of(source), error);
    if (status != ONNXSIZE_OK)
        ons_disk_close(source);
    return status;
}

void ons_permitted_close(void *user, onnxsize_source *source)
{
    (void)user;
    ons_disk_close(source);
}
