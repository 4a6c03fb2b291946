/* Recognizing a series of shards by its names, and a model's own data by its content. */
#include "files/kept_names.h"

#include <stdlib.h>

#include "files/file_sort.h"
#include "model/data_file.h"
#include "plan/create.h"
#include "plan/naming.h"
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

static bool is_one_series(const ons_kept_names *names)
{
    for (size_t i = 1; i < names->count; i++)
        if (!is_numbered_shard(names->items[0], names->items[i], i) &&
            !is_counted_shard(names->items[0], names->items[i]))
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
                                    const ons_kept_names *names, bool *own)
{
    ons_path *path = ons_allocate(site->job.heap, 1, sizeof *path);
    onnxsize_status status = path ? ONNXSIZE_OK : ONS_NO_MEMORY(site->job.error);
    for (size_t i = 0; status == ONNXSIZE_OK && *own && i < names->count; i++)
        status = is_own_data(site, inputs, names->items[i], path, own);
    ons_free(site->job.heap, path);
    return status;
}

onnxsize_status ons_find_kept_names(const ons_site *site, const ons_inputs *inputs,
                                    const onnxsize_plan_options *options, ons_kept_names *names)
{
    const onnxsize_model *home = inputs->saved_back;
    bool keeps = home && leaves_names_open(options);
    for (size_t i = 0; keeps && i < home->index.files.count; i++) {
        const ons_file *file = &home->index.files.items[i];
        if (file->kind != ONNXSIZE_FILE_DATA)
            continue;
        if (!ONS_RESERVE(site->job.heap, *names, 1))
            return ONS_NO_MEMORY(site->job.error);
        names->items[names->count++] = file->location;
        keeps = !file->form && ons_name_is_usable(file->location);
    }
    if (keeps && names->count) {
        qsort((void *)names->items, names->count, sizeof *names->items, by_length_and_text);
        keeps = is_one_series(names);
        ONS_TRY(are_own_data(site, inputs, names, &keeps));
    }
    if (!keeps)
        names->count = 0;
    return ONNXSIZE_OK;
}
