/* onnxsize_survey: the models under a folder, and the data files there that none of them uses. */
#include <stdlib.h>

#include "base/abi.h"
#include "disk/stage_path.h"
#include "files/file_sort.h"
#include "files/survey.h"

typedef struct folder_listing {
    ons_job job;
    ONS_ARRAY(const char *) folders; /* every one that has been found */
    const char *listed;              /* the one that is being listed */
    onnxsize_status status;          /* why that stopped */
    ons_places files;                /* that are named like a model or like data */
    ons_map interrupted;             /* paths of models that a killed save has moved aside */
    ons_survey survey;
    ons_arena paths;
    ons_path root;
    ons_path path;
    onnxsize_error error;
} folder_listing;

static onnxsize_status add_listed_file(folder_listing *listing, ons_file_place place)
{
    ONS_TRY(ons_place_keep(&listing->job, &listing->paths, &place));
    if (!ONS_RESERVE(listing->job.heap, listing->files, 1))
        return ONS_NO_MEMORY(&listing->error);
    listing->files.items[listing->files.count++] = place;
    return ONNXSIZE_OK;
}

/* A model that is missing because its save was killed is listed, so that opening it says so. */
static onnxsize_status add_staged_model(folder_listing *listing, const char *stage)
{
    ons_file_place place;
    ons_stat names;
    ons_path *path = &listing->path;
    ons_path_join(path, listing->listed, stage);
    if (ons_sys_stat(ons_path_add(path, ons_text_of("/" ONS_STAGE_NAMES)), false, &names))
        return ONNXSIZE_OK;
    ons_path_set(path, (ons_text){stage + 1, strlen(stage + 1) - strlen(ONS_STAGE_SUFFIX)});
    ons_path_prefix(path, listing->listed);
    ONS_TRY(ons_place_find(&listing->job, listing->listed, path, &place));
    if (place.entry.kind != ONS_ABSENT)
        return ONNXSIZE_OK;
    return ons_map_add(listing->job.heap, &listing->interrupted, 0, ons_text_of(place.path))
               ? add_listed_file(listing, place)
               : ONS_NO_MEMORY(&listing->error);
}

/* Links to folders are not followed, and hidden folders, such as those of git, are left out. */
static onnxsize_status add_listed_entry(folder_listing *listing, const char *name)
{
    const ons_job *job = &listing->job;
    if (name[0] == '.' && ons_name_ends_with(name + 1, ONS_STAGE_SUFFIX))
        return add_staged_model(listing, name);
    ons_file_place place;
    ons_path_join(&listing->path, listing->listed, name);
    ONS_TRY(ons_place_find(job, listing->listed, &listing->path, &place));
    if (place.entry.kind == ONS_FOLDER && name[0] != '.') {
        ONS_TRY(ons_place_keep(job, &listing->paths, &place));
        if (!ONS_RESERVE(job->heap, listing->folders, 1))
            return ONS_NO_MEMORY(job->error);
        listing->folders.items[listing->folders.count++] = place.path;
    }
    const bool file = place.file.kind == ONS_REGULAR ||
                      (place.entry.kind == ONS_LINK && place.file.kind == ONS_ABSENT);
    return file && (ons_model_mark(name) || ons_is_named_like_data(name))
               ? add_listed_file(listing, place)
               : ONNXSIZE_OK;
}

static int visit_listed(void *user, const char *name)
{
    folder_listing *listing = user;
    listing->status = add_listed_entry(listing, name);
    return listing->status != ONNXSIZE_OK;
}

static onnxsize_status list_tree(folder_listing *listing)
{
    listing->listed = listing->root.text;
    for (size_t next = 0;; listing->listed = listing->folders.items[next++]) {
        const int code = ons_sys_list(listing->listed, visit_listed, listing);
        ONS_TRY(listing->status);
        ONS_TRY(ons_path_status(next && (code == EACCES || code == ENOENT) ? 0 : code, "list",
                                listing->listed, &listing->error));
        if (next == listing->folders.count)
            return ONNXSIZE_OK;
    }
}

/* Whatever ends with ".onnx" is a model, so that a check of it says what is wrong with it. A file
 * in a text form is none, since no check could read it. */
static bool is_listed_model(const folder_listing *listing, const ons_file_place *place)
{
    const ons_surveyed *model = ons_survey_model_at(&listing->survey, place);
    const char *name = ons_path_name(place->path);
    /* macOS writes "._m.onnx" beside "m.onnx", for its attributes. */
    if (model && model->references.reading == ONS_NO_MODEL && !strncmp(name, "._", 2))
        return false;
    return ons_name_ends_with(name, ".onnx") ||
           (model && model->references.reading != ONS_NO_MODEL && !ons_is_text_model(name)) ||
           ons_map_find(&listing->interrupted, 0, ons_text_of(place->path));
}

static onnxsize_status find_unused_data(const folder_listing *listing, const ons_file_place *place,
                                        bool *unused)
{
    ons_file_sort sort = ONS_OTHER_FILE;
    if (place->file.kind == ONS_REGULAR && ons_is_named_like_data(ons_path_name(place->path)) &&
        !ons_survey_uses(&listing->survey, place) && !ons_survey_doubt(&listing->survey, place))
        ONS_TRY(ons_sort_file(&listing->job, place, &sort));
    *unused = sort == ONS_BARE_DATA;
    return ONNXSIZE_OK;
}

static onnxsize_status tell_of_file(const folder_listing *listing, const ons_file_place *place,
                                    int64_t kind, onnxsize_found_fn found, void *user)
{
    const onnxsize_file file = {.struct_size = sizeof file,
                                .bytes = place->file.size,
                                .name = ons_name_from(listing->root.text, place->path),
                                .path = place->path,
                                .kind = kind,
                                .limit = ONNXSIZE_NONE};
    return ons_callback(found(user, &file), "found", listing->job.error);
}

static int by_path(const void *first, const void *second)
{
    return strcmp(((const ons_file_place *)first)->path, ((const ons_file_place *)second)->path);
}

static onnxsize_status survey_tree(folder_listing *listing, const char *folder,
                                   const onnxsize_open_options *limits, onnxsize_found_fn found,
                                   void *user)
{
    ons_places *files = &listing->files;
    ONS_TRY(ons_path_real_folder(folder, &listing->root, &listing->error));
    ONS_TRY(list_tree(listing));
    if (!files->count)
        return ONNXSIZE_OK;
    qsort(files->items, files->count, sizeof *files->items, by_path);
    const ons_survey_scope scope = {
        .folder = listing->root.text, .places = files, .limits = limits};
    ONS_TRY(ons_survey_take(&listing->job, &scope, NULL, &listing->survey));
    for (size_t i = 0; i < files->count; i++)
        if (is_listed_model(listing, &files->items[i]))
            ONS_TRY(tell_of_file(listing, &files->items[i], ONNXSIZE_FILE_MODEL, found, user));
    for (size_t i = 0; i < files->count; i++) {
        bool unused = false;
        ONS_TRY(find_unused_data(listing, &files->items[i], &unused));
        if (unused)
            ONS_TRY(tell_of_file(listing, &files->items[i], ONNXSIZE_FILE_DATA, found, user));
    }
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_survey(const char *folder, const onnxsize_open_options *options,
                                onnxsize_found_fn found, void *user, onnxsize_error *error)
{
    if (!folder || !found)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_open_options known;
    onnxsize_open_options_init(&known, sizeof known);
    ONS_TRY(ONS_STRUCT_IN(onnxsize_open_options, &known, options, __func__, error));
    const onnxsize_allocator heap = ons_heap(known.allocator);
    folder_listing *listing = ons_allocate_zeroed(&heap, 1, sizeof *listing);
    if (!listing)
        return ONS_NO_MEMORY(error);
    listing->job = (ons_job){.heap = &heap, .spellings = known.spellings, .error = &listing->error};
    const onnxsize_status status = survey_tree(listing, folder, &known, found, user);
    if (status != ONNXSIZE_OK && error)
        *error = listing->error;
    ons_survey_free(&listing->job, &listing->survey);
    ons_map_free(&heap, &listing->interrupted);
    ons_arena_free(&heap, &listing->paths);
    ons_free(&heap, listing->files.items);
    ons_free(&heap, (void *)listing->folders.items);
    ons_free(&heap, listing);
    return status;
}
