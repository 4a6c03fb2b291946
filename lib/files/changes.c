/* Finding the places of a save's files. */
#include "files/changes.h"

#include "disk/stage_path.h"

static onnxsize_status find_new_place(const ons_job *job, const char *folder, const char *name,
                                      ons_path *path, ons_file_place *place)
{
    place->path = ons_path_join(path, folder, name);
    if (ons_path_name(name) != name)
        ONS_TRY(ons_path_status(ons_path_entry(path->text, path), "save", name, job->error));
    if (!ons_path_is_under(path->text, folder) || strstr(path->text, "/../") ||
        strstr(ons_name_from(folder, path->text), ONS_STAGE_SUFFIX "/"))
        return ONS_FAIL(job->error, ONNXSIZE_ERROR_REFUSED,
                        "%s leads to %s, which is no place for a data file; choose a location "
                        "inside the model's folder",
                        ONS_PATH(name), ONS_PATH(path->text));
    return ons_place_look(job, place);
}

onnxsize_status ons_place_for_new_file(const ons_job *job, const char *folder, const char *name,
                                       ons_arena *arena, ons_file_place *place)
{
    ons_path *path = ons_allocate(job->heap, 1, sizeof *path);
    onnxsize_status status =
        path ? find_new_place(job, folder, name, path, place) : ONS_NO_MEMORY(job->error);
    if (status == ONNXSIZE_OK)
        status = ons_place_keep(job, arena, place);
    ons_free(job->heap, path);
    return status;
}

static onnxsize_status append_places(const ons_job *job, ons_places *to,
                                     const ons_file_place *places, size_t count)
{
    if (count && !ONS_RESERVE(job->heap, *to, count))
        return ONS_NO_MEMORY(job->error);
    for (size_t i = 0; i < count; i++)
        to->items[to->count++] = places[i];
    return ONNXSIZE_OK;
}

onnxsize_status ons_changes_touch(const ons_job *job, const ons_file_place *places, size_t count,
                                  ons_changes *changes)
{
    return append_places(job, &changes->touched, places, count);
}

onnxsize_status ons_changes_add(const ons_job *job, const char *folder, const char *name,
                                uint64_t bytes, uint32_t side, ons_changes *changes)
{
    ons_new_file file = {.name = name, .bytes = bytes, .side = side};
    ONS_TRY(ons_place_for_new_file(job, folder, name, &changes->paths, &file.place));
    if (!ONS_RESERVE(job->heap, changes->files, 1))
        return ONS_NO_MEMORY(job->error);
    changes->files.items[changes->files.count++] = file;
    return ons_changes_touch(job, &file.place, 1, changes);
}

static onnxsize_status add_kept_place(const ons_job *job, const char *folder, const char *spelled,
                                      ons_path *path, ons_changes *changes)
{
    ons_file_place place;
    ONS_TRY(ons_place_locate(job, folder, spelled, path, &place));
    ONS_TRY(ons_place_keep(job, &changes->paths, &place));
    ONS_TRY(append_places(job, &changes->kept, &place, 1));
    ONS_TRY(ons_changes_touch(job, &place, 1, changes));
    if (place.entry.kind != ONS_LINK || ons_sys_real_path(place.path, path))
        return ONNXSIZE_OK;
    place = (ons_file_place){path->text, place.file, place.file};
    ONS_TRY(ons_place_keep(job, &changes->paths, &place));
    return ons_changes_touch(job, &place, 1, changes);
}

static onnxsize_status add_kept_places(const ons_job *job, const char *folder,
                                       const onnxsize_plan *plan, ons_changes *changes)
{
    ons_path *path = ons_allocate(job->heap, 1, sizeof *path);
    onnxsize_status status = path ? ONNXSIZE_OK : ONS_NO_MEMORY(job->error);
    for (size_t i = 0; status == ONNXSIZE_OK && i < plan->files.count; i++) {
        const ons_needed_file *needed = &plan->files.items[i];
        const char *spelled = needed->listed == ONS_NONE
                                  ? needed->name
                                  : plan->model->index.files.items[needed->listed].spelled;
        status = add_kept_place(job, folder, spelled, path, changes);
    }
    ons_free(job->heap, path);
    return status;
}

onnxsize_status ons_changes_list(const ons_job *job, const char *folder, const onnxsize_plan *plan,
                                 ons_changes *changes)
{
    for (size_t i = 0; i < plan->outputs.count; i++) {
        const ons_output *output = &plan->outputs.items[i];
        ONS_TRY(ons_changes_add(job, folder, output->name, output->bytes, ONS_NONE, changes));
    }
    ONS_TRY(add_kept_places(job, folder, plan, changes));
    return ons_inputs_list(job, plan->model, plan->tensors, plan->count,
                           &changes->files.items[0].place, &changes->inputs);
}

bool ons_changes_replace(const ons_changes *changes)
{
    for (size_t i = 0; i < changes->files.count; i++)
        if (changes->files.items[i].place.entry.kind != ONS_ABSENT &&
            changes->files.items[i].effect != ONS_IDENTICAL)
            return true;
    return false;
}

void ons_changes_free(const ons_job *job, ons_changes *changes)
{
    ons_free(job->heap, changes->files.items);
    ons_free(job->heap, changes->kept.items);
    ons_free(job->heap, changes->adopted.items);
    ons_free(job->heap, changes->touched.items);
    ons_inputs_free(job, &changes->inputs);
    ons_arena_free(job->heap, &changes->paths);
}
