/* Files are told apart by identity and not by spelling, so no link or other path hides one. */
#include "files/needed_files.h"

#include "disk/folder.h"
#include "files/refer.h"
#include "model/data_file.h"
#include "model/origin.h"

onnxsize_status ons_claim_file(ons_save *save, const ons_stat *file, ons_claim reason)
{
    if (file->kind != ONS_REGULAR)
        return ONNXSIZE_OK;
    ons_map_entry *entry = ons_save_note(save, &save->claims, 0, ons_identity_key(file));
    if (!entry)
        return ONNXSIZE_ERROR_MEMORY;
    if (entry->value == ONS_NONE || entry->value < (uint32_t)reason)
        entry->value = (uint32_t)reason;
    return ONNXSIZE_OK;
}

/* A copy of `save->path` that lasts as long as the save, or NULL. */
static const char *keep_path(ons_save *save)
{
    return ons_arena_copy(save->heap, &save->paths, save->path.text, strlen(save->path.text));
}

onnxsize_status ons_push_new_file(ons_save *save, const char *name, const char *path,
                                  uint64_t bytes, uint32_t side)
{
    ons_new_file *file = path ? ONS_PUSH(save->heap, save->files) : NULL;
    if (!file)
        return ONS_NO_MEMORY(save->error);
    *file = (ons_new_file){.name = name,
                           .path = path,
                           .bytes = bytes,
                           .side = side,
                           .alike = ONS_NONE,
                           .handle = ONS_CLOSED,
                           .unwritten = bytes};
    save->total += bytes;
    return ONNXSIZE_OK;
}

onnxsize_status ons_add_new_file(ons_save *save, const char *name, uint64_t bytes, uint32_t side)
{
    onnxsize_error *error = save->error;
    ONS_TRY(ons_stage_destination(&save->stage, name, &save->path));
    const char *path = keep_path(save);
    ONS_TRY(ons_push_new_file(save, name, path, bytes, side));
    ons_new_file *file = &save->files.items[save->files.count - 1];
    ONS_TRY(ons_path_examine(path, false, &file->old, error));
    save->replaces |= file->old.kind != ONS_ABSENT;
    file->is_link = file->old.kind == ONS_LINK;
    return file->is_link ? ons_path_examine(path, true, &file->old, error) : ONNXSIZE_OK;
}

/* ---- Inputs --------------------------------------------------------------------------------- */

static onnxsize_status add_input(ons_save *save, const ons_disk_file *open, const ons_stat *stat,
                                 ons_claim reason)
{
    if (stat->kind != ONS_REGULAR)
        return ONNXSIZE_OK;
    const char *path = open ? open->path : keep_path(save);
    ons_input_file *input = path ? ONS_PUSH(save->heap, save->inputs) : NULL;
    if (!input)
        return ONS_NO_MEMORY(save->error);
    *input = (ons_input_file){open, path, *stat};
    return ons_claim_file(save, stat, reason);
}

/* Looks at one of a model's files, and leaves its path in `save->path`. With the caller's resolver
 * the likeliest place is beside the model. */
static onnxsize_status look_at_file(ons_save *save, const onnxsize_model *model, size_t file,
                                    ons_stat *found)
{
    const char *spelled = model->index.files.items[file].spelled;
    const ons_disk_file *source = ons_disk_of(&model->index.source);
    const char *moved = ons_folder_moved(model, spelled);
    const char *folder = ons_folder_of(model);
    *found = (ons_stat){0};
    if (moved)
        return ons_save_look(save, ons_path_set(&save->path, ons_text_of(moved)), found);
    if (!folder && source)
        folder = ons_path_folder(&save->real, source->path);
    return folder ? ons_save_find(save, folder, spelled, found) : ONNXSIZE_OK;
}

/* A source is replaced if the save leaves no model behind that needs its data files. */
static bool is_replaced(const ons_save *save, const ons_disk_file *source)
{
    const ons_new_file *model = &save->files.items[0];
    if (!source || !source->real || !ons_is_same_file(&model->old, &source->stat))
        return false;
    if (!model->is_link)
        return model->old.links == 1 || !strcmp(source->real, model->path);
    /* Replacing a link will do, unless the model behind it lives among the same data files. */
    const size_t folder = (size_t)(ons_path_name(source->path) - source->path);
    return !strcmp(source->path, model->path) &&
           !(ons_path_name(source->real) == source->real + folder &&
             !memcmp(source->real, source->path, folder));
}

static onnxsize_status claim_model(ons_save *save, const onnxsize_model *model)
{
    const ons_disk_file *source = ons_disk_of(&model->index.source);
    const bool replaced = is_replaced(save, source);
    if (model == save->plan->model)
        save->in_place = replaced;
    if (source)
        ONS_TRY(add_input(save, source, &source->stat, ONS_SOURCE_MODEL));
    for (size_t i = 0; i < model->index.files.count; i++) {
        ons_stat found;
        ONS_TRY(look_at_file(save, model, i, &found));
        ONS_TRY(add_input(save, NULL, &found, replaced ? ONS_REPLACED_DATA : ONS_SOURCE_DATA));
    }
    return ONNXSIZE_OK;
}

/* Sets `*first` unless this model or file has been met before. */
static onnxsize_status meet(ons_save *save, const void *owner, bool *first)
{
    ons_map_entry *entry = ons_save_note(save, &save->claims, (uintptr_t)owner, ons_text_of(""));
    if (!entry)
        return ONNXSIZE_ERROR_MEMORY;
    *first = entry->value == ONS_NONE;
    entry->value = 0;
    return ONNXSIZE_OK;
}

onnxsize_status ons_claim_inputs(ons_save *save)
{
    const onnxsize_plan *plan = save->plan;
    ONS_TRY(claim_model(save, plan->model));
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->tensors[i].storage != ONNXSIZE_STORAGE_BOUND)
            continue;
        ons_origin origin;
        ons_origin_of(plan->model, &plan->tensors[i], &origin);
        const bool ranged =
            origin.tensor->storage == ONNXSIZE_STORAGE_BOUND && origin.payload.source;
        const ons_disk_file *bound = ranged ? ons_disk_of(origin.payload.source) : NULL;
        if (!bound && (ranged || origin.model == plan->model))
            continue;
        bool first = false;
        ONS_TRY(meet(save, bound ? (const void *)bound : origin.model, &first));
        if (first)
            ONS_TRY(bound ? add_input(save, bound, &bound->stat, ONS_BOUND_FILE)
                          : claim_model(save, origin.model));
    }
    return ons_claim_file(save, &save->files.items[0].old, ONS_OLD_MODEL);
}

onnxsize_status ons_check_inputs(ons_save *save)
{
    for (size_t i = 0; i < save->inputs.count; i++) {
        const ons_input_file *input = &save->inputs.items[i];
        ONS_TRY(ons_file_check(input->open, input->path, &input->stat, save->error));
    }
    return ONNXSIZE_OK;
}

/* ---- What the new model needs --------------------------------------------------------------- */

/* Whether the file at `save->path` has the same content as the one that is opened. */
static onnxsize_status is_copy(ons_save *save, const ons_data_file *opened, bool *same)
{
    onnxsize_source there;
    ONS_TRY(ons_disk_open(save->heap, save->path.text, save->path.text, &there, save->error));
    const onnxsize_status status =
        there.size == opened->source.size
            ? ons_save_compare(save, &there, &opened->source, NULL, 0, there.size, same)
            : ONNXSIZE_OK;
    ons_disk_close(&there);
    return status;
}

/* The model has `original` under this name, and the new folder has `found`, at `save->path`. */
static onnxsize_status reconcile(ons_save *save, const ons_needed_file *needed,
                                 const ons_stat *original, const ons_stat *found)
{
    const onnxsize_model *model = save->plan->model;
    const bool side = needed->kind == ONNXSIZE_FILE_SIDE;
    const bool missing = found->kind == ONS_ABSENT;
    const char *folder = ons_folder_of(model);
    const bool stays = folder && !strcmp(folder, save->folder.text);
    ons_data_file opened = {0};
    onnxsize_status status = ONNXSIZE_ERROR_NOT_FOUND;
    if (side ? !stays : !missing && original->kind != ONS_ABSENT)
        status = ons_data_file_open(&opened, model, needed->listed, save->error);
    if (status == ONNXSIZE_ERROR_MEMORY || status == ONNXSIZE_ERROR_IO ||
        (side && status == ONNXSIZE_ERROR_REFUSED))
        return status;
    bool same = !opened.model && original->kind == ONS_ABSENT;
    const bool copied = missing && opened.model;
    status = copied ? ons_add_new_file(save, opened.source.name, opened.source.size, needed->listed)
             : opened.model ? is_copy(save, &opened, &same)
                            : ONNXSIZE_OK;
    ons_data_file_close(&opened);
    if (status != ONNXSIZE_OK || copied || (same && !missing))
        return status;
    if (missing || (!side && save->options.flags & ONNXSIZE_WRITE_FORCE))
        return ons_warn(save->options.report, save->options.user, save->error,
                        "the saved model keeps its reference to %s, which is %s",
                        ONS_PATH(needed->name),
                        missing ? "not found from its new folder; copy that file there"
                                : "another file in its new folder");
    return ONS_FAIL(
        save->error, ONNXSIZE_ERROR_REFUSED,
        "the model needs %s, which is another file in the new folder; move that file, or choose "
        "another folder%s",
        ONS_PATH(needed->name),
        side ? "" : ", or save without keep_refs (--keep-refs); force (--force) overrules this");
}

onnxsize_status ons_claim_kept_files(ons_save *save)
{
    const onnxsize_plan *plan = save->plan;
    const ons_disk_file *source = ons_disk_of(&plan->model->index.source);
    /* Kept references are not opened, so nothing else would notice that they have gone stale. */
    if (source && plan->keeps_refs)
        ONS_TRY(ons_disk_check(source, save->error));
    for (size_t i = 0; i < plan->files.count; i++) {
        const ons_needed_file *needed = &plan->files.items[i];
        const bool listed = needed->listed != ONS_NONE;
        ons_stat original = {0};
        ons_stat found;
        if (listed)
            ONS_TRY(look_at_file(save, plan->model, needed->listed, &original));
        const char *spelled =
            listed ? plan->model->index.files.items[needed->listed].spelled : needed->name;
        ONS_TRY(ons_save_find(save, save->folder.text, spelled, &found));
        if (needed->stamp && needed->stamp != ons_file_stamp(&found))
            return ONS_FAIL(save->error, ONNXSIZE_ERROR_REFUSED,
                            "the plan refers to %s, which has changed since or is not the file "
                            "that it was planned with; plan again for this folder",
                            ONS_PATH(save->path.text));
        ONS_TRY(add_input(save, NULL, &found, ONS_KEPT_FILE));
        /* A side file that is copied takes its place as a new file. */
        if ((needed->kind != ONNXSIZE_FILE_SIDE || found.kind != ONS_ABSENT) &&
            !ons_save_note(save, &save->places, 0, ons_text_of(save->path.text)))
            return ONNXSIZE_ERROR_MEMORY;
        if (listed && !save->names_only && !ons_is_same_file(&found, &original))
            ONS_TRY(reconcile(save, needed, &original, &found));
    }
    return ONNXSIZE_OK;
}
