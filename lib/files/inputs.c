/* Listing a save's inputs from the origins of its tensors. */
#include "files/inputs.h"

#include "model/data_file.h"
#include "model/origin.h"

ons_claim ons_claim_on(const ons_inputs *inputs, const ons_stat *file)
{
    const ons_map_entry *entry = ons_map_find(&inputs->claims, 0, ons_identity_key(file));
    return entry && file->kind == ONS_REGULAR ? (ons_claim)entry->value : ONS_UNCLAIMED;
}

void ons_inputs_give_up(ons_inputs *inputs, const ons_stat *file)
{
    if (ons_claim_on(inputs, file) == ONS_HELD_DATA)
        ons_map_find(&inputs->claims, 0, ons_identity_key(file))->value = ONS_REPLACED_DATA;
}

static onnxsize_status claim_file(const ons_job *job, ons_inputs *inputs, const ons_stat *file,
                                  ons_claim claim)
{
    if (file->kind != ONS_REGULAR)
        return ONNXSIZE_OK;
    ons_map_entry *entry = ons_map_add(job->heap, &inputs->claims, 0, ons_identity_key(file));
    if (!entry)
        return ONS_NO_MEMORY(job->error);
    if (entry->value == ONS_NONE || entry->value < (uint32_t)claim)
        entry->value = (uint32_t)claim;
    return ONNXSIZE_OK;
}

static onnxsize_status add_input(const ons_job *job, ons_inputs *inputs, ons_input_file input,
                                 ons_claim claim)
{
    input.path = ons_arena_copy(job->heap, &inputs->paths, input.path, strlen(input.path));
    if (!input.path || !ONS_RESERVE(job->heap, inputs->files, 1))
        return ONS_NO_MEMORY(job->error);
    inputs->files.items[inputs->files.count++] = input;
    return claim_file(job, inputs, &input.stat, claim);
}

static onnxsize_status add_open_input(const ons_job *job, ons_inputs *inputs,
                                      const ons_disk_file *file, ons_claim claim)
{
    return add_input(job, inputs, (ons_input_file){file, file->path, file->stat}, claim);
}

onnxsize_status ons_inputs_keep(const ons_job *job, ons_inputs *inputs, const ons_file_place *place)
{
    return add_input(job, inputs, (ons_input_file){NULL, place->path, place->file}, ONS_KEPT_FILE);
}

/* Sets `*first` unless this model or file has been met before. */
static onnxsize_status meet(const ons_job *job, ons_inputs *inputs, const void *owner, bool *first)
{
    ons_map_entry *entry = ons_map_add(job->heap, &inputs->met, (uintptr_t)owner, ons_text_of(""));
    if (!entry)
        return ONS_NO_MEMORY(job->error);
    *first = entry->value == ONS_NONE;
    entry->value = 0;
    return ONNXSIZE_OK;
}

/* A source is replaced if the save leaves no model behind that needs its data files. */
static bool source_is_replaced(const ons_disk_file *source, const ons_file_place *destination)
{
    if (!source || !source->real || !ons_is_same_file(&destination->file, &source->stat))
        return false;
    if (destination->entry.kind != ONS_LINK)
        return destination->file.links == 1 || !strcmp(source->real, destination->path);
    /* The source is a link that is replaced. The model behind the link stays, and still needs the
     * data files if it is in the same folder. */
    const size_t folder = (size_t)(ons_path_name(source->path) - source->path);
    return !strcmp(source->path, destination->path) &&
           !(ons_path_name(source->real) == source->real + folder &&
             !memcmp(source->real, source->path, folder));
}

/* With the caller's resolver, the likeliest place of a model's file is beside the model. */
static onnxsize_status add_model_file(const ons_job *job, ons_inputs *inputs,
                                      const onnxsize_model *model, uint32_t file, ons_claim claim)
{
    const ons_file *listed = &model->index.files.items[file];
    const ons_disk_file *source = ons_disk_of(&model->index.source);
    const char *known = ons_model_file_path(model, file);
    bool first = false;
    ONS_TRY(meet(job, inputs, listed, &first));
    if (!first || (!known && !source))
        return ONNXSIZE_OK;
    ons_path path;
    if (known) {
        ons_path_set(&path, ons_text_of(known));
    } else {
        ons_path_folder(&path, source->path);
        ons_path_add(&path, ons_text_of(listed->location));
    }
    /* Windows would log in to a stranger's share just to look. */
    if (ONS_WINDOWS && listed->location[0] == '/')
        return ONNXSIZE_OK;
    ons_stat found;
    const int code = ons_path_look(path.text, true, &found);
    ONS_TRY(ons_path_status(ons_is_unreachable(code) ? 0 : code, "examine", path.text, job->error));
    return found.kind == ONS_REGULAR
               ? add_input(job, inputs, (ons_input_file){NULL, path.text, found}, claim)
               : ONNXSIZE_OK;
}

static onnxsize_status add_source(const ons_job *job, ons_inputs *inputs,
                                  const onnxsize_model *model, const ons_file_place *destination)
{
    const ons_disk_file *source = ons_disk_of(&model->index.source);
    const bool replaced = source_is_replaced(source, destination);
    const ons_claim claim = replaced ? ONS_REPLACED_DATA : source ? ONS_SOURCE_DATA : ONS_HELD_DATA;
    bool first = false;
    ONS_TRY(meet(job, inputs, model, &first));
    if (!first)
        return ONNXSIZE_OK;
    if (replaced && !inputs->saved_back)
        inputs->saved_back = model;
    if (source)
        ONS_TRY(add_open_input(job, inputs, source, ONS_SOURCE_MODEL));
    /* A model in memory needs only the data files that its tensors still come from. */
    for (uint32_t i = 0; i < model->index.files.count; i++)
        if (source || model->index.files.items[i].kind == ONNXSIZE_FILE_SIDE)
            ONS_TRY(add_model_file(job, inputs, model, i, claim));
    return ONNXSIZE_OK;
}

static onnxsize_status add_origin(const ons_job *job, ons_inputs *inputs, const ons_origin *origin,
                                  const ons_file_place *destination)
{
    if (origin->tensor->storage != ONNXSIZE_STORAGE_BOUND) {
        ONS_TRY(add_source(job, inputs, origin->model, destination));
        return origin->file == ONS_NONE
                   ? ONNXSIZE_OK
                   : add_model_file(job, inputs, origin->model, origin->file, ONS_HELD_DATA);
    }
    const ons_disk_file *bound =
        origin->payload.source ? ons_disk_of(origin->payload.source) : NULL;
    bool first = false;
    if (bound)
        ONS_TRY(meet(job, inputs, bound, &first));
    return first ? add_open_input(job, inputs, bound, ONS_BOUND_FILE) : ONNXSIZE_OK;
}

onnxsize_status ons_inputs_list(const ons_job *job, const onnxsize_model *model,
                                const ons_tensor *tensors, size_t count,
                                const ons_file_place *destination, ons_inputs *inputs)
{
    ONS_TRY(add_source(job, inputs, model, destination));
    const bool lists_own_files = ons_disk_of(&model->index.source);
    for (size_t i = 0; i < count; i++) {
        const bool bound = tensors[i].storage == ONNXSIZE_STORAGE_BOUND;
        if (bound ? tensors[i].flags & ONS_POINTER
                  : lists_own_files || tensors[i].storage != ONNXSIZE_STORAGE_EXTERNAL)
            continue;
        ons_origin origin;
        ons_origin_of(model, &tensors[i], &origin);
        ONS_TRY(add_origin(job, inputs, &origin, destination));
    }
    return claim_file(job, inputs, &destination->file, ONS_OLD_MODEL);
}

onnxsize_status ons_inputs_check(const ons_job *job, const ons_inputs *inputs)
{
    for (size_t i = 0; i < inputs->files.count; i++) {
        const ons_input_file *input = &inputs->files.items[i];
        if (input->stat.kind == ONS_REGULAR) {
            ONS_TRY(ons_file_check(input->open, input->path, &input->stat, job->error));
            continue;
        }
        ons_stat now;
        if (!ons_sys_stat(input->path, true, &now) && now.kind == ONS_REGULAR)
            return ONS_FAIL(job->error, ONNXSIZE_ERROR_REFUSED,
                            "the model refers to %s, which was missing and has appeared during the "
                            "save, so it may be another model's; save again",
                            ONS_PATH(input->path));
    }
    return ONNXSIZE_OK;
}

void ons_inputs_free(const ons_job *job, ons_inputs *inputs)
{
    ons_free(job->heap, inputs->files.items);
    ons_map_free(job->heap, &inputs->claims);
    ons_map_free(job->heap, &inputs->met);
    ons_arena_free(job->heap, &inputs->paths);
}
