/* Files are told apart by what they are and not by how they are spelled, so no link or other path
 * to one gets round these checks. */
#include "files/overwrite_check.h"

#include "files/file.h"
#include "files/folder.h"
#include "index/location.h"
#include "model/origin.h"
#include "plan/plan.h"

/* Why an output may not land on a file. */
typedef enum file_claim { SOURCE_DATA, MODEL_FILE, BOUND_FILE, KEPT_FILE } file_claim;

static ons_text identity_key(const ons_stat *file)
{
    return (ons_text){(const char *)&file->identity[1], sizeof file->identity[1]};
}

/* A file keeps its first claim, unless the new model itself needs it. */
static onnxsize_status claim_file(ons_overwrite_check *check, const ons_stat *file,
                                  file_claim claim)
{
    if (file->kind != ONS_REGULAR)
        return ONNXSIZE_OK;
    ons_map_entry *entry =
        ons_map_add(&check->model->heap, &check->claims, file->identity[0], identity_key(file));
    if (!entry)
        return ONS_NO_MEMORY(check->error);
    if (entry->value == ONS_NONE || claim == KEPT_FILE)
        entry->value = claim;
    return ONNXSIZE_OK;
}

static onnxsize_status examine(const ons_overwrite_check *check, const char *path, bool follow,
                               ons_stat *found)
{
    return ons_path_status(ons_path_look(path, follow, found), "examine", path, check->error);
}

/* Whether the destination is this very entry, and not another hard link to its file. */
static onnxsize_status is_destination(const ons_overwrite_check *check, const char *path,
                                      bool *same)
{
    ons_stat ours;
    ons_stat theirs;
    ONS_TRY(examine(check, check->destination.text, false, &ours));
    ONS_TRY(examine(check, path, false, &theirs));
    *same = ons_is_same_file(&ours, &theirs) &&
            (ours.links == 1 || !strcmp(path, check->destination.text));
    return ONNXSIZE_OK;
}

/* A save is in place if it leaves no model behind that needs the source's data files. */
static onnxsize_status find_in_place(ons_overwrite_check *check, const ons_disk_file *source)
{
    if (!source || !ons_is_same_file(&check->old_model, &source->stat))
        return ONNXSIZE_OK;
    ons_path real;
    ONS_TRY(ons_path_status(ons_sys_real_path(source->path, &real), "examine", source->path,
                            check->error));
    ONS_TRY(is_destination(check, real.text, &check->in_place));
    /* Replacing a link will do, unless the model behind it lives among the same data files. */
    const size_t folder = (size_t)(ons_path_name(source->path) - source->path);
    if (check->in_place || (ons_path_name(real.text) == real.text + folder &&
                            !memcmp(real.text, source->path, folder)))
        return ONNXSIZE_OK;
    return is_destination(check, source->path, &check->in_place);
}

/* A location that cannot be followed is left for the plan to complain of, if it is read at all. */
static onnxsize_status examine_location(const ons_overwrite_check *check, const char *folder,
                                        const char *location, ons_stat *found)
{
    *found = (ons_stat){0};
    ons_path path;
    if (!folder || (ONS_WINDOWS && location[0] == '/'))
        return ONNXSIZE_OK;
    const int code = ons_path_look(ons_folder_locate(&path, folder, location), true, found);
    const bool unreachable = code == ENAMETOOLONG || code == EACCES || code == EINVAL;
    return ons_path_status(unreachable ? 0 : code, "examine", path.text, check->error);
}

static onnxsize_status claim_kept(ons_overwrite_check *check, const char *location,
                                  const ons_stat *original)
{
    ons_stat found;
    ons_path entry;
    ONS_TRY(examine_location(check, check->stage->folder, location, &found));
    ONS_TRY(claim_file(check, &found, KEPT_FILE));
    ons_folder_locate(&entry, check->stage->folder, location);
    if (!ons_map_add(&check->model->heap, &check->entries, 0, ons_text_of(entry.text)))
        return ONS_NO_MEMORY(check->error);
    const bool missing = found.kind != ONS_REGULAR;
    if (!missing && (original->kind == ONS_ABSENT || ons_is_same_file(&found, original)))
        return ONNXSIZE_OK;
    return ons_warn(check->options->report, check->options->user, check->error,
                    "the saved model keeps its reference to %s, %s", ONS_QUOTE_PATH(location),
                    missing ? "which is not found from its new folder; copy that file there"
                            : "which is another file in its new folder; make sure it is a copy");
}

static onnxsize_status claim_sources(ons_overwrite_check *check, const ons_disk_file *source)
{
    const onnxsize_model *model = check->model;
    ons_path beside;
    const char *folder = ons_folder_of(model);
    if (source) {
        ONS_TRY(claim_file(check, &source->stat, MODEL_FILE));
        folder = folder ? folder : ons_path_folder(&beside, source->path);
    }
    for (size_t i = 0; i < model->index.files.count; i++) {
        const char *location = model->index.files.items[i].location;
        ons_stat found;
        ONS_TRY(examine_location(check, folder, location, &found));
        ONS_TRY(claim_file(check, &found, SOURCE_DATA));
        if (check->plan->keeps_refs)
            ONS_TRY(claim_kept(check, location, &found));
    }
    for (size_t i = 0; i < check->plan->count; i++) {
        const ons_tensor *tensor = &check->plan->tensors[i];
        ons_origin origin;
        ons_origin_of(model, tensor, &origin);
        const bool ranged =
            origin.tensor->storage == ONNXSIZE_STORAGE_BOUND && origin.payload.source;
        const ons_disk_file *bound = ranged ? ons_disk_of(origin.payload.source) : NULL;
        if (bound)
            ONS_TRY(claim_file(check, &bound->stat, BOUND_FILE));
    }
    return claim_file(check, &check->old_model, MODEL_FILE);
}

static onnxsize_status refuse_name(const ons_overwrite_check *check, const char *name,
                                   const char *what)
{
    return ONS_FAIL(check->error, ONNXSIZE_ERROR_REFUSED,
                    "cannot save %s: it is %s; choose another name or location",
                    ONS_QUOTE_PATH(name), what);
}

static onnxsize_status check_claim(const ons_overwrite_check *check, size_t output,
                                   const ons_stat *file)
{
    static const char *const claimed[] = {
        [SOURCE_DATA] = "a data file that the source, which this save does not replace, needs",
        [MODEL_FILE] = "the model's own file",
        [BOUND_FILE] = "a file that tensors are bound to",
        [KEPT_FILE] = "a data file that the new model keeps its references to"};
    const char *name = check->plan->outputs.items[output].name;
    if (file->kind == ONS_ABSENT)
        return ONNXSIZE_OK;
    if (file->kind != ONS_REGULAR)
        return refuse_name(check, name, file->kind == ONS_FOLDER ? "a folder" : "no regular file");
    const ons_map_entry *claim =
        ons_map_find(&check->claims, file->identity[0], identity_key(file));
    if (!claim || (claim->value == SOURCE_DATA && check->in_place) ||
        (claim->value == MODEL_FILE && !output))
        return ONNXSIZE_OK;
    return refuse_name(check, name, claimed[claim->value]);
}

static onnxsize_status enter_output(ons_overwrite_check *check, size_t output)
{
    const char *name = check->plan->outputs.items[output].name;
    ons_path path;
    ONS_TRY(ons_stage_destination(check->stage, name, &path, check->error));
    const size_t before = check->entries.entries.count;
    ons_map_entry *entry =
        ons_map_add(&check->model->heap, &check->entries, 0, ons_text_of(path.text));
    if (!entry)
        return ONS_NO_MEMORY(check->error);
    entry->value = (uint32_t)output;
    if (check->entries.entries.count == before)
        return refuse_name(check, name, "also the place of another of the model's files");
    return ONNXSIZE_OK;
}

static onnxsize_status check_output(ons_overwrite_check *check, const ons_map_entry *entry)
{
    ons_stat found;
    ONS_TRY(examine(check, entry->key, false, &found));
    if (found.kind != ONS_ABSENT && !ons_map_add(&check->model->heap, &check->replaced,
                                                 found.identity[0], identity_key(&found)))
        return ONS_NO_MEMORY(check->error);
    if (found.kind == ONS_LINK) {
        ons_path real;
        if (!ons_sys_real_path(entry->key, &real) &&
            ons_map_find(&check->entries, 0, ons_text_of(real.text)))
            return refuse_name(check, check->plan->outputs.items[entry->value].name,
                               "a link to another of the model's files");
        ONS_TRY(examine(check, entry->key, true, &found));
    }
    return check_claim(check, entry->value, &found);
}

/* Where letter case is ignored, an output can replace a file of another spelling. */
static onnxsize_status report_unused(const ons_overwrite_check *check, const onnxsize_model *old)
{
    for (size_t i = 0; i < old->index.files.count; i++) {
        const ons_file *file = &old->index.files.items[i];
        ons_path entry;
        ons_stat found;
        if (file->form & (ONS_LOCATION_ESCAPES | ONS_LOCATION_INVALID) ||
            ons_stage_destination(check->stage, file->location, &entry, NULL) != ONNXSIZE_OK ||
            ons_map_find(&check->entries, 0, ons_text_of(entry.text)) ||
            ons_sys_stat(entry.text, false, &found) ||
            ons_map_find(&check->replaced, found.identity[0], identity_key(&found)))
            continue;
        ONS_TRY(ons_warn(check->options->report, check->options->user, check->error,
                         "the replaced model used %s and the new one does not; delete it unless "
                         "another model needs it",
                         ONS_QUOTE_PATH(file->location)));
    }
    return ONNXSIZE_OK;
}

/* What is being replaced need not be a model at all. */
onnxsize_status ons_overwrite_check_report_unused(const ons_overwrite_check *check)
{
    if (!check->options->report || check->old_model.kind != ONS_REGULAR)
        return ONNXSIZE_OK;
    if (check->in_place)
        return report_unused(check, check->model);
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.allocator = &check->model->heap;
    onnxsize_model *old = NULL;
    onnxsize_status status =
        onnxsize_model_open_file(check->destination.text, &options, &old, NULL);
    if (status == ONNXSIZE_ERROR_MEMORY)
        return ONS_NO_MEMORY(check->error);
    status = old ? report_unused(check, old) : ONNXSIZE_OK;
    onnxsize_model_free(old);
    return status;
}

onnxsize_status ons_overwrite_check_run(ons_overwrite_check *check)
{
    const ons_disk_file *source = ons_disk_of(&check->model->index.source);
    ons_path_join(&check->destination, check->stage->folder, check->plan->outputs.items[0].name);
    ONS_TRY(examine(check, check->destination.text, true, &check->old_model));
    /* Kept references are never opened, so nothing else would notice that they have gone stale. */
    if (source && check->plan->keeps_refs)
        ONS_TRY(ons_disk_check(source, true, check->error));
    ONS_TRY(find_in_place(check, source));
    ONS_TRY(claim_sources(check, source));
    const size_t kept = check->entries.entries.count;
    for (size_t i = 0; i < check->plan->outputs.count; i++)
        ONS_TRY(enter_output(check, i));
    for (size_t i = kept; i < check->entries.entries.count; i++)
        ONS_TRY(check_output(check, &check->entries.entries.items[i]));
    return ONNXSIZE_OK;
}

void ons_overwrite_check_free(ons_overwrite_check *check)
{
    ons_map_free(&check->model->heap, &check->claims);
    ons_map_free(&check->model->heap, &check->entries);
    ons_map_free(&check->model->heap, &check->replaced);
}
