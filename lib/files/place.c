/* Finding places, following links one at a time, and keeping places in a map. */
#include "files/place.h"

#include "disk/folder.h"

enum { PLACE_BY_PATH, PLACE_BY_IDENTITY };

static bool leads_nowhere(int code)
{
    return ons_is_unreachable(code) || code == ELOOP || code == ENOENT;
}

static int look_at_place(ons_file_place *place)
{
    const int code = ons_path_look(place->path, false, &place->entry);
    place->file = place->entry;
    return place->entry.kind == ONS_LINK ? ons_path_look(place->path, true, &place->file) : code;
}

onnxsize_status ons_place_look(const ons_job *job, ons_file_place *place)
{
    return ons_path_status(look_at_place(place), "examine", place->path, job->error);
}

ons_text ons_folder_part(ons_text path)
{
    size_t size = path.size;
    while (size && path.data[size - 1] != '/')
        size--;
    const bool root = size == 1 || (ONS_WINDOWS && size == 3 && path.data[1] == ':');
    return (ons_text){path.data, size && !root ? size - 1 : size};
}

onnxsize_status ons_place_find(const ons_job *job, const char *folder, ons_path *path,
                               ons_file_place *place)
{
    *place = (ons_file_place){.path = path->text};
    const bool is_real = folder && ons_text_is(ons_folder_part(ons_text_of(path->text)), folder);
    int code = is_real ? 0 : ons_path_entry(path->text, path);
    if (!code)
        code = look_at_place(place);
    return ons_path_status(leads_nowhere(code) ? 0 : code, "examine", path->text, job->error);
}

onnxsize_status ons_place_locate(const ons_job *job, const char *folder, const char *spelled,
                                 ons_path *path, ons_file_place *place)
{
    /* Windows would log in to a stranger's share just to look. */
    if (ONS_WINDOWS && (spelled[0] == '/' || spelled[0] == '\\')) {
        *place = (ons_file_place){.path = ons_path_set(path, ons_text_of(spelled))};
        return ONNXSIZE_OK;
    }
    ons_folder_find(path, folder, spelled);
    return ons_place_find(job, folder, path, place);
}

/* Replaces the path of a link with the path that the link holds. */
static int step_through_link(ons_path *path)
{
    ons_path target;
    const int code = ons_sys_read_link(path->text, &target);
    if (code)
        return code;
    const bool absolute = ONS_WINDOWS || target.text[0] == '/';
    path->text[absolute ? 0 : ons_path_name(path->text) - path->text] = '\0';
    ons_path_add(path, ons_text_of(target.text));
    return 0;
}

onnxsize_status ons_place_follow(const ons_job *job, ons_path *path, ons_file_place *place)
{
    const int code = step_through_link(path);
    if (!code)
        return ons_place_find(job, NULL, path, place);
    *place = (ons_file_place){.path = path->text};
    return ons_path_status(leads_nowhere(code) ? 0 : code, "examine", path->text, job->error);
}

onnxsize_status ons_place_keep(const ons_job *job, ons_arena *arena, ons_file_place *place)
{
    place->path = ons_arena_copy(job->heap, arena, place->path, strlen(place->path));
    return place->path ? ONNXSIZE_OK : ONS_NO_MEMORY(job->error);
}

/* A file with one link has one place, so its identity stands for every spelling of that. */
static bool has_one_place(const ons_file_place *place)
{
    return place->entry.kind != ONS_ABSENT && place->entry.links == 1;
}

bool ons_is_same_place(const ons_file_place *a, const ons_file_place *b)
{
    return ons_is_same_file(&a->entry, &b->entry) &&
           (has_one_place(a) || !strcmp(a->path, b->path));
}

static ons_text lowered_path(const ons_file_place *place, ons_path *room)
{
    size_t size = 0;
    for (; place->path[size] && size < ONS_PATH_TOO_LONG; size++)
        room->text[size] = ons_lower(place->path[size]);
    return (ons_text){room->text, size};
}

ons_map_entry *ons_places_find(const ons_map *map, const ons_file_place *place)
{
    ons_path room;
    return has_one_place(place)
               ? ons_map_find(map, PLACE_BY_IDENTITY, ons_identity_key(&place->entry))
               : ons_map_find(map, PLACE_BY_PATH, lowered_path(place, &room));
}

ons_map_entry *ons_places_add(const ons_job *job, ons_map *map, const ons_file_place *place)
{
    ons_path room;
    ons_map_entry *entry =
        has_one_place(place)
            ? ons_map_add(job->heap, map, PLACE_BY_IDENTITY, ons_identity_key(&place->entry))
            : ons_map_add(job->heap, map, PLACE_BY_PATH, lowered_path(place, &room));
    if (!entry)
        ons_error_memory(job->error);
    return entry;
}
