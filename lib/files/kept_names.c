/* Recognizing a series of shards by its names, and a model's own data by its content. */
#include "files/kept_names.h"

#include <stdlib.h>

#include "files/file_sort.h"
#include "model/origin.h"
#include "plan/create.h"
#include "plan/safetensors.h"

#define DIGITS "0123456789"

static bool leaves_names_open(const onnxsize_plan_options *options)
{
    const uint32_t naming = ONNXSIZE_PLAN_FILE_PER_TENSOR | ONNXSIZE_PLAN_KEEP_REFS;
    return !options->location && !options->locate && !options->shard_size && !options->refer &&
           !(options->flags & naming) && !ons_options_need_folder(options) &&
           options->target != ONNXSIZE_TARGET_WEB && options->external != ONNXSIZE_EXTERNAL_NEVER;
}

/* "w_9" comes before "w_10". */
static int by_length_and_text(const void *first, const void *second)
{
    const char *a = *(const char *const *)first;
    const char *b = *(const char *const *)second;
    return strlen(a) != strlen(b) ? (strlen(a) < strlen(b) ? -1 : 1) : strcmp(a, b);
}

/* Our own form: "w", "w_1", "w_2", with any ".safetensors" after the number. */
static bool is_numbered_shard(const char *first, const char *name, size_t number)
{
    char room[ONS_MAX_DIGITS];
    const ons_text stem = ons_location_stem(first);
    const ons_text digits = ons_decimal(number, room);
    return !strncmp(name, first, stem.size) && name[stem.size] == '_' &&
           !strncmp(name + stem.size + 1, digits.data, digits.size) &&
           !strcmp(name + stem.size + 1 + digits.size, first + stem.size);
}

/* The form of onnx-ir and Hugging Face: "w-00001-of-00003.data". */
static bool is_counted_shard(const char *first, const char *name)
{
    size_t same = 0;
    while (first[same] && first[same] == name[same])
        same++;
    const size_t end = same + strspn(first + same, DIGITS);
    return end == same + strspn(name + same, DIGITS) && !strcmp(first + end, name + end) &&
           !strncmp(first + end, "-of-", strlen("-of-"));
}

static bool is_one_series(const ons_kept_names *kept)
{
    for (size_t i = 1; i < kept->names.count; i++)
        if (!is_numbered_shard(kept->names.items[0], kept->names.items[i], i) &&
            !is_counted_shard(kept->names.items[0], kept->names.items[i]))
            return false;
    return true;
}

/* Whether the file under a name is data of the model's own: not another model, another model's
 * data, or a checkpoint. One that bears the model's name is its own, even if a backup uses it. */
static onnxsize_status is_own_data(const ons_site *site, const ons_inputs *inputs, const char *name,
                                   ons_path *path, bool *own)
{
    const char *folder = site->folder.text;
    ons_file_place place;
    ons_file_sort sort = ONS_OTHER_FILE;
    *own = false;
    ons_path_join(path, folder, name);
    if (ons_path_has_linked_folder(path, strlen(folder)))
        return ONNXSIZE_OK;
    ONS_TRY(ons_place_find(&site->job, folder, path, &place));
    if (ons_claim_on(inputs, &place.file) != ONS_REPLACED_DATA ||
        (ons_survey_uses(&site->survey, &place) &&
         strncmp(ons_path_name(name), site->name, strlen(site->name)) != 0))
        return ONNXSIZE_OK;
    ONS_TRY(ons_sort_file(&site->job, &place, &sort));
    *own = sort != ONS_OTHER_FILE && (sort != ONS_BARE_DATA) == ons_is_safetensors_name(name);
    return ONNXSIZE_OK;
}

static onnxsize_status are_own_data(const ons_site *site, const ons_inputs *inputs,
                                    const ons_kept_names *kept, bool *own)
{
    ons_path *path = ons_allocate(site->job.heap, 1, sizeof *path);
    onnxsize_status status = path ? ONNXSIZE_OK : ONS_NO_MEMORY(site->job.error);
    for (size_t i = 0; status == ONNXSIZE_OK && *own && i < kept->names.count; i++)
        status = is_own_data(site, inputs, kept->names.items[i], path, own);
    ons_free(site->job.heap, path);
    return status;
}

/* The number of the kept name that one of the old model's files has. */
static uint32_t shard_of(const ons_kept_names *kept, const onnxsize_model *home, uint32_t file)
{
    const char *const *found = bsearch((const void *)&home->index.files.items[file].location,
                                       (const void *)kept->names.items, kept->names.count,
                                       sizeof *kept->names.items, by_length_and_text);
    return found ? (uint32_t)(found - kept->names.items) : 0;
}

/* A tensor stays in the shard that its bytes come from. One with new bytes takes the shard of the
 * old tensor of its name, and any other that of the tensor before it. */
static onnxsize_status assign_shards(const ons_job *job, const onnxsize_model *home,
                                     const onnxsize_model *model, ons_map *files,
                                     ons_kept_names *kept)
{
    for (size_t i = 0; i < home->index.tensors.count; i++) {
        const ons_tensor *tensor = &home->index.tensors.items[i];
        if (tensor->storage != ONNXSIZE_STORAGE_EXTERNAL)
            continue;
        ons_map_entry *entry = ons_map_add(job->heap, files, 0, ons_tensor_name(tensor));
        if (!entry)
            return ONS_NO_MEMORY(job->error);
        entry->value = tensor->file;
    }
    uint32_t shard = 0;
    for (size_t i = 0; i < model->tensors.count; i++) {
        const ons_tensor *tensor = &model->tensors.items[i];
        const ons_map_entry *namesake = ons_map_find(files, 0, ons_tensor_name(tensor));
        ons_origin origin;
        ons_origin_of(model, tensor, &origin);
        if (origin.model == home && origin.file != ONS_NONE)
            shard = shard_of(kept, home, origin.file);
        else if (namesake)
            shard = shard_of(kept, home, namesake->value);
        kept->shards[i] = shard;
    }
    return ONNXSIZE_OK;
}

/* Lists the old model's data files, and sets `*keeps` if their names are to be kept. */
static onnxsize_status list_old_names(const ons_site *site, const ons_inputs *inputs,
                                      ons_kept_names *kept, bool *keeps)
{
    const ons_files *files = &inputs->saved_back->index.files;
    for (size_t i = 0; i < files->count; i++) {
        const ons_file *file = &files->items[i];
        if (file->kind != ONNXSIZE_FILE_DATA)
            continue;
        if (file->form || !ons_name_is_usable(file->location))
            return ONNXSIZE_OK;
        if (!ONS_RESERVE(site->job.heap, kept->names, 1))
            return ONS_NO_MEMORY(site->job.error);
        kept->names.items[kept->names.count++] = file->location;
    }
    if (!kept->names.count)
        return ONNXSIZE_OK;
    qsort((void *)kept->names.items, kept->names.count, sizeof *kept->names.items,
          by_length_and_text);
    *keeps = is_one_series(kept);
    return are_own_data(site, inputs, kept, keeps);
}

onnxsize_status ons_find_kept_names(const ons_site *site, const ons_inputs *inputs,
                                    const onnxsize_model *model,
                                    const onnxsize_plan_options *options, ons_kept_names *kept)
{
    const ons_job *job = &site->job;
    bool keeps = false;
    if (inputs->saved_back && leaves_names_open(options))
        ONS_TRY(list_old_names(site, inputs, kept, &keeps));
    if (!keeps) {
        kept->names.count = 0;
        return ONNXSIZE_OK;
    }
    kept->shards = ons_allocate_zeroed(job->heap, model->tensors.count, sizeof *kept->shards);
    if (!kept->shards)
        return ONS_NO_MEMORY(job->error);
    ons_map files = {0};
    const onnxsize_status status = kept->names.count > 1
                                       ? assign_shards(job, inputs->saved_back, model, &files, kept)
                                       : ONNXSIZE_OK;
    ons_map_free(job->heap, &files);
    return status;
}

void ons_kept_names_free(const ons_job *job, ons_kept_names *kept)
{
    ons_free(job->heap, (void *)kept->names.items);
    ons_free(job->heap, kept->shards);
}

onnxsize_status ons_warn_of_lost_names(const ons_kept_names *kept,
                                       const onnxsize_plan_options *options,
                                       const onnxsize_plan *plan, onnxsize_error *error)
{
    if (!kept->names.count || plan->outputs.count == 1)
        return ONNXSIZE_OK;
    const char *old = kept->names.items[0];
    const char *name = plan->outputs.items[1].name;
    if (!strcmp(name, old) || ons_is_safetensors_name(old))
        return ONNXSIZE_OK;
    /* The planner has warned already if the usual name is in use too. */
    if (strncmp(name + strlen(options->name), ".data", strlen(".data")) != 0)
        return ONNXSIZE_OK;
    return ons_warn(options->report, options->user, error,
                    "%s is in use in that folder, so the data is in %s", ONS_PATH(old),
                    ONS_PATH(name));
}
