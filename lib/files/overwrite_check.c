/* Judging each new file by what is at its place. */
#include "files/overwrite_check.h"

#include "disk/folder.h"
#include "files/needed_files.h"
#include "files/other_models.h"
#include "index/location.h"

static onnxsize_status refuse(ons_save *save, const ons_new_file *file, const char *what)
{
    save->name_taken = file->old.kind == ONS_REGULAR;
    return ONS_FAIL(save->error, ONNXSIZE_ERROR_REFUSED,
                    "cannot save %s: it is %s; choose another name or location (--location)",
                    ONS_PATH(file->name), what);
}

static onnxsize_status take_place(ons_save *save, uint32_t index)
{
    ons_new_file *file = &save->files.items[index];
    const size_t before = save->places.entries.count;
    if (!ons_save_note(save, &save->places, 0, ons_text_of(file->path)))
        return ONNXSIZE_ERROR_MEMORY;
    if (save->places.entries.count == before)
        return refuse(save, file, "also the place of another of the model's files");
    if (file->old.kind != ONS_REGULAR)
        return ONNXSIZE_OK;
    ons_map_entry *entry = ons_save_note(save, &save->replaced, 0, ons_identity_key(&file->old));
    if (!entry)
        return ONNXSIZE_ERROR_MEMORY;
    file->alike = entry->value;
    entry->value = index;
    return ONNXSIZE_OK;
}

static onnxsize_status check_claim(ons_save *save, const ons_new_file *file)
{
    static const char *const claimed[] = {
        [ONS_OLD_MODEL] = "the model's own file",
        [ONS_BOUND_FILE] = "a file that tensors are bound to",
        [ONS_REPLACED_DATA] = NULL,
        [ONS_SOURCE_DATA] = "a data file that the source, which this save does not replace, needs",
        [ONS_SOURCE_MODEL] = "the model's own file",
        [ONS_KEPT_FILE] = "a file that the new model keeps its references to"};
    const ons_map_entry *entry = ons_map_find(&save->claims, 0, ons_identity_key(&file->old));
    const ons_claim claim = entry ? (ons_claim)entry->value : ONS_OLD_MODEL;
    if (ons_save_is_direct(save) && claim != ONS_OLD_MODEL)
        return refuse(save, file,
                      "a file that the source needs, which direct (--direct) would destroy");
    const bool is_model = file == save->files.items;
    if (!entry || !claimed[claim] ||
        (is_model && (claim == ONS_OLD_MODEL || claim == ONS_SOURCE_MODEL)))
        return ONNXSIZE_OK;
    return refuse(save, file, claimed[claim]);
}

/* A safetensors file begins with the length of its header in 64 bits, and then that JSON object. */
static onnxsize_status check_not_safetensors(ons_save *save, const ons_new_file *file)
{
    enum { LENGTH_BYTES = 8 };
    uint8_t head[LENGTH_BYTES + 2] = {0};
    size_t size = sizeof head;
    ons_handle handle = ONS_CLOSED;
    int code = ons_sys_open(file->path, ONS_TO_READ, &handle);
    for (size_t done = 0; !code && size && done < ons_min(sizeof head, file->old.size);
         done += size) {
        size = sizeof head - done;
        code = ons_sys_read(handle, done, head + done, &size);
    }
    (void)ons_sys_close(&handle);
    ONS_TRY(ons_path_status(code == EACCES ? 0 : code, "examine", file->path, save->error));
    uint64_t length = 0;
    for (size_t i = LENGTH_BYTES; i--;)
        length = length << 8 | head[i];
    if (head[LENGTH_BYTES] != '{' || !head[LENGTH_BYTES + 1] ||
        !strchr("\"} \n", head[LENGTH_BYTES + 1]) || length < 2 ||
        length > file->old.size - LENGTH_BYTES)
        return ONNXSIZE_OK;
    return refuse(save, file, "a safetensors file, which is never replaced by bare data");
}

static onnxsize_status check_old_file(ons_save *save, uint32_t index)
{
    const ons_new_file *file = &save->files.items[index];
    if (file->is_link && !ons_sys_real_path(file->path, &save->real) &&
        ons_map_find(&save->places, 0, ons_text_of(save->real.text)))
        return refuse(save, file, "a link to another of the model's files");
    if (file->old.kind != ONS_ABSENT && file->old.kind != ONS_REGULAR)
        return refuse(save, file, file->old.kind == ONS_FOLDER ? "a folder" : "no regular file");
    if (file->old.kind == ONS_REGULAR)
        ONS_TRY(check_claim(save, file));
    if (ons_save_is_direct(save) && (file->is_link || file->old.links > 1))
        return refuse(save, file,
                      "a link, so direct (--direct) would change a file of another name");
    if (file->old.kind == ONS_REGULAR && index && index < save->plan->outputs.count &&
        !save->plan->outputs.items[index].safetensors)
        return check_not_safetensors(save, file);
    return ONNXSIZE_OK;
}

/* A rename cannot cross into another mount or volume, or replace a file that is mounted. */
static bool begins_another_volume(const char *folder, const void *outer)
{
    ons_stat found;
    return !ons_sys_stat(folder, false, &found) &&
           (found.identity[0] != *(const uint64_t *)outer || ons_sys_is_mount_point(folder));
}

static onnxsize_status check_way(ons_save *save, const ons_new_file *file)
{
    const size_t folder = strlen(save->folder.text);
    const char *path = ons_path_set(&save->path, ons_text_of(file->path));
    const int code = ons_save_is_direct(save)                                        ? 0
                     : file->old.kind == ONS_REGULAR && ons_sys_is_mount_point(path) ? EBUSY
                     : ons_path_find_folder(&save->path, folder, begins_another_volume,
                                            save->stage.folder_stat.identity)
                         ? EXDEV
                         : 0;
    ONS_TRY(ons_path_status(code, "rename a file onto the mount", path, save->error));
    ons_path_join(&save->path, save->folder.text, file->name);
    if (!ons_path_has_linked_folder(&save->path, folder) || file->side != ONS_NONE)
        return ONNXSIZE_OK;
    return ons_warn(save->options.report, save->options.user, save->error,
                    "%s lies in a folder that is a link, which onnx refuses; choose another "
                    "location (--location)",
                    ONS_PATH(file->name));
}

onnxsize_status ons_overwrite_check(ons_save *save)
{
    const ons_outputs *outputs = &save->plan->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        ONS_TRY(ons_add_new_file(save, outputs->items[i].name, outputs->items[i].bytes, ONS_NONE));
    ONS_TRY(ons_claim_inputs(save));
    ONS_TRY(ons_claim_kept_files(save));
    for (uint32_t i = 0; i < save->files.count; i++)
        ONS_TRY(take_place(save, i));
    for (uint32_t i = save->names_only; i < save->files.count; i++) {
        ONS_TRY(check_old_file(save, i));
        if (!save->names_only)
            ONS_TRY(check_way(save, &save->files.items[i]));
    }
    if (!save->replaced.entries.count || save->options.flags & ONNXSIZE_WRITE_FORCE)
        return ONNXSIZE_OK;
    return ons_other_models_check(save);
}

/* Where letter case is ignored, a new file can replace one of another spelling. */
static onnxsize_status report_unused(ons_save *save, const onnxsize_model *old)
{
    for (size_t i = 0; i < old->index.files.count; i++) {
        const ons_file *file = &old->index.files.items[i];
        ons_stat found;
        if (ons_folder_find(&save->path, save->folder.text, file->spelled) &
                (ONS_LOCATION_ESCAPES | ONS_LOCATION_INVALID) ||
            ons_map_find(&save->places, 0, ons_text_of(save->path.text)) ||
            ons_sys_stat(save->path.text, true, &found) ||
            ons_map_find(&save->replaced, 0, ons_identity_key(&found)))
            continue;
        const ons_map_entry *claim = ons_map_find(&save->claims, 0, ons_identity_key(&found));
        if (claim && claim->value == ONS_KEPT_FILE)
            continue;
        ONS_TRY(ons_warn(save->options.report, save->options.user, save->error,
                         "the replaced model used %s and the new one does not; delete it unless "
                         "another model needs it",
                         ONS_PATH(file->location)));
    }
    return ONNXSIZE_OK;
}

/* What is being replaced need not be a model at all. */
onnxsize_status ons_report_unused_files(ons_save *save)
{
    if (!save->options.report || save->files.items[0].old.kind != ONS_REGULAR)
        return ONNXSIZE_OK;
    if (save->in_place)
        return report_unused(save, save->plan->model);
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.allocator = save->heap;
    onnxsize_model *old = NULL;
    onnxsize_status status =
        onnxsize_model_open_file(save->files.items[0].path, &options, &old, save->error);
    if (status != ONNXSIZE_ERROR_MEMORY)
        status = old ? report_unused(save, old) : ONNXSIZE_OK;
    onnxsize_model_free(old);
    return status;
}
