/* Making and freeing the state of a save, and the small steps that several files take on it. */
#include "files/save_state.h"

#include "disk/folder.h"

#define COMPARED_BYTES (128 * ONS_KIB)

ons_save *ons_save_new(const onnxsize_plan *plan, const onnxsize_write_options *options)
{
    ons_save *save = ons_allocate_zeroed(&plan->model->heap, 1, sizeof *save);
    if (save) {
        save->plan = plan;
        save->heap = save->stage.heap = &plan->model->heap;
        save->error = save->stage.error = &save->failure;
        save->options = *options;
        save->stage.options = &save->options;
    }
    return save;
}

onnxsize_status ons_save_set_folder(ons_save *save, const char *folder)
{
    ONS_TRY(ons_path_real_folder(folder, &save->folder, save->error));
    ons_stage_init(&save->stage, save->folder.text, save->plan->outputs.items[0].name);
    return ONNXSIZE_OK;
}

void ons_save_reset(ons_save *save)
{
    ons_map *const maps[] = {&save->claims, &save->places, &save->replaced, &save->compared};
    for (size_t i = 0; i < ONS_LENGTH(maps); i++) {
        ons_map_free(save->heap, maps[i]);
        *maps[i] = (ons_map){0};
    }
    save->files.count = save->inputs.count = 0;
    save->total = 0;
}

onnxsize_status ons_save_end(ons_save *save, onnxsize_status status, onnxsize_error *error)
{
    if (status != ONNXSIZE_OK && error)
        *error = save->failure;
    ons_save_reset(save);
    ons_arena_free(save->heap, &save->paths);
    ons_free(save->heap, save->stage.files.items);
    ons_free(save->heap, save->files.items);
    ons_free(save->heap, save->inputs.items);
    ons_free(save->heap, save);
    return status;
}

onnxsize_status ons_save_look(ons_save *save, const char *path, ons_stat *found)
{
    const int code = ons_path_look(path, true, found);
    return ons_path_status(ons_is_unreachable(code) ? 0 : code, "examine", path, save->error);
}

onnxsize_status ons_save_find(ons_save *save, const char *folder, const char *spelled,
                              ons_stat *found)
{
    *found = (ons_stat){0};
    ons_folder_find(&save->path, folder, spelled);
    /* Windows would log in to a stranger's share just to look. */
    if (ONS_WINDOWS && (spelled[0] == '/' || spelled[0] == '\\'))
        return ONNXSIZE_OK;
    return ons_save_look(save, save->path.text, found);
}

ons_map_entry *ons_save_note(ons_save *save, ons_map *map, uint64_t tag, ons_text key)
{
    ons_map_entry *entry = ons_map_add(save->heap, map, tag, key);
    if (!entry)
        ons_error_memory(save->error);
    return entry;
}

onnxsize_status ons_save_wait(ons_save *save)
{
    return ons_progress(save->options.progress, save->options.user, 0, save->total, save->error);
}

onnxsize_status ons_save_compare(ons_save *save, const onnxsize_source *old,
                                 const onnxsize_source *source, onnxsize_reader *reader,
                                 uint64_t start, uint64_t end, bool *same)
{
    onnxsize_error *error = save->error;
    const size_t room = ons_clamp(end - start, COMPARED_BYTES);
    char *bytes = ons_allocate(save->heap, 2, room);
    onnxsize_status status = bytes ? ONNXSIZE_OK : ONS_NO_MEMORY(error);
    *same = true;
    for (size_t size = 0; status == ONNXSIZE_OK && *same && start < end; start += size) {
        size = ons_clamp(end - start, room);
        status = source ? ons_source_read(source, start, bytes, size, error)
                        : onnxsize_reader_read(reader, start, bytes, &size, error);
        if (status == ONNXSIZE_OK)
            status = ons_source_read(old, start, bytes + room, size, error);
        *same = status == ONNXSIZE_OK && !memcmp(bytes, bytes + room, size);
        if (*same && start % ONS_MIB < size)
            status = ons_save_wait(save);
    }
    ons_free(save->heap, bytes);
    return status;
}
