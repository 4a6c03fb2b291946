/* Locations are followed to their files, which are told apart by identity, so no spelling or link
 * hides a use. Weights are read only where another model uses a file that is to be replaced. */
#include "files/other_models.h"

#include "disk/folder.h"
#include "files/needed_files.h"
#include "index/location.h"
#include "index/ranges.h"

#define MODEL_SUFFIX ".onnx"

typedef struct model_scan {
    ons_save *save;
    onnxsize_status status;
    const char *name; /* of the other model */
    onnxsize_model *model;
    ons_file_ranges ranges; /* of that model, once they are needed */
    size_t range;           /* the first of the file that is looked at, or of a later one */
    bool reads_to_end;      /* it has a reference without a length, where onnx reads to the end */
} model_scan;

/* The last of the new files whose path leads to `found` now; its `alike` gives the others. */
static uint32_t last_replacing(const ons_save *save, const ons_stat *found)
{
    const ons_map_entry *entry = ons_map_find(&save->replaced, 0, ons_identity_key(found));
    return entry && found->kind == ONS_REGULAR ? entry->value : ONS_NONE;
}

/* Whether `save->path`, which leads to the same file as the new file's path, does so through that
 * entry. Replacing the entry does not reach other hard links, or the file behind a link. Where the
 * answer is in doubt, this gives `doubt`. */
static bool passes_through(ons_save *save, const ons_new_file *file, bool doubt)
{
    if (!strcmp(save->path.text, file->path))
        return true;
    if (file->is_link)
        return doubt && ons_path_is_link(save->path.text);
    if (file->old.links == 1)
        return true;
    if (ons_sys_real_path(save->path.text, &save->real))
        return doubt;
    /* The file system may ignore letter case. */
    const ons_text place = ons_text_of(file->path);
    return doubt ? ons_begins_alike(save->real.text, place) && !save->real.text[place.size]
                 : !strcmp(save->real.text, file->path);
}

static onnxsize_status refuse(const model_scan *scan, uint32_t index, const char *relation)
{
    ons_save *save = scan->save;
    save->name_taken = true;
    return ONS_FAIL(save->error, ONNXSIZE_ERROR_REFUSED,
                    "cannot save %s: the model %s %s, and would be damaged; choose another %s, "
                    "move that model to its own folder, or overrule this with force (--force)",
                    ONS_PATH(save->files.items[index].name), ONS_PATH(scan->name), relation,
                    index ? "location (--location)" : "name");
}

static onnxsize_status list_ranges(model_scan *scan)
{
    const ons_index *index = &scan->model->index;
    if (scan->ranges.count)
        return ONNXSIZE_OK;
    for (size_t i = 0; i < index->tensors.count; i++)
        scan->reads_to_end |= index->tensors.items[i].storage == ONNXSIZE_STORAGE_EXTERNAL &&
                              !(index->tensors.items[i].flags & ONS_STATES_LENGTH);
    return ons_index_ranges(index, &scan->ranges, scan->save->error);
}

static onnxsize_status compare_ranges(model_scan *scan, uint32_t used, uint32_t index,
                                      const onnxsize_source *old, onnxsize_reader *reader,
                                      bool *same)
{
    ons_save *save = scan->save;
    const uint64_t size = save->files.items[index].bytes;
    while (scan->range < scan->ranges.count && scan->ranges.items[scan->range].file < used)
        scan->range++;
    *same = true;
    for (size_t i = scan->range; *same && i < scan->ranges.count; i++) {
        const ons_file_range *range = &scan->ranges.items[i];
        if (range->file != used)
            break;
        const bool whole = range->end == UINT64_MAX;
        const uint64_t key[] = {range->start, whole ? size : range->end};
        *same = key[1] <= ons_min(size, old->size) &&
                (size == old->size || !(whole || scan->reads_to_end));
        /* Many models can use one range, and it is read once. */
        ons_map_entry *known =
            ons_save_note(save, &save->compared, index, (ons_text){(const char *)key, sizeof key});
        if (!known)
            return ONNXSIZE_ERROR_MEMORY;
        if (*same && known->value == ONS_NONE)
            ONS_TRY(ons_save_compare(save, old, NULL, reader, key[0], key[1], same));
        known->value = 0;
    }
    return ONNXSIZE_OK;
}

/* Fails unless new file `index` holds the bytes that the model uses of its file `used`. */
static onnxsize_status check_bytes(model_scan *scan, uint32_t used, uint32_t index)
{
    ons_save *save = scan->save;
    const ons_new_file *file = &save->files.items[index];
    onnxsize_source old = {0};
    onnxsize_reader *reader = NULL;
    bool same = false;
    save->name_taken = true; /* also if the new bytes cannot be had yet */
    ONS_TRY(list_ranges(scan));
    onnxsize_status status = ons_disk_open(save->heap, file->path, file->name, &old, save->error);
    if (status == ONNXSIZE_OK)
        status = onnxsize_reader_open_output(save->plan, index, &reader, save->error);
    if (status == ONNXSIZE_OK)
        status = compare_ranges(scan, used, index, &old, reader, &same);
    onnxsize_reader_free(reader);
    ons_disk_close(&old);
    if (status == ONNXSIZE_ERROR_IO && save->error->code == EACCES)
        status = ONNXSIZE_OK; /* bytes that we may not read count as different */
    ONS_TRY(status);
    save->name_taken = false;
    return same ? ONNXSIZE_OK : refuse(scan, index, "uses bytes of it that would change");
}

/* `save->path`, which leads to `found`, is one reading of the location of the model's file `used`.
 */
static onnxsize_status check_use(model_scan *scan, uint32_t used, const ons_stat *found)
{
    ons_save *save = scan->save;
    for (uint32_t i = last_replacing(save, found); i != ONS_NONE; i = save->files.items[i].alike)
        if ((i || !save->names_only) && passes_through(save, &save->files.items[i], true))
            ONS_TRY(check_bytes(scan, used, i));
    return ons_claim_file(save, found, ONS_KEPT_FILE); /* so that it is not reported as unused */
}

static onnxsize_status check_uses(model_scan *scan, const ons_stat *found)
{
    ons_save *save = scan->save;
    const ons_files *files = &scan->model->index.files;
    for (uint32_t i = last_replacing(save, found); i != ONS_NONE; i = save->files.items[i].alike)
        if (i && passes_through(save, &save->files.items[i], true))
            return refuse(scan, i, "is that file");
    for (uint32_t i = 0; i < files->count; i++) {
        const ons_file *file = &files->items[i];
        ons_stat data;
        ONS_TRY(ons_save_find(save, save->folder.text, file->spelled, &data));
        ONS_TRY(check_use(scan, i, &data));
        if (ONS_WINDOWS || !(file->form & ONS_LOCATION_CLIMBS))
            continue;
        /* ONNX Runtime follows a link before "..". */
        ons_folder_locate(&save->path, save->folder.text, file->spelled);
        ONS_TRY(ons_save_look(save, save->path.text, &data));
        ONS_TRY(check_use(scan, i, &data));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status check_model(model_scan *scan)
{
    ons_save *save = scan->save;
    onnxsize_error *error = save->error;
    const char *path = ons_path_join(&save->path, save->folder.text, scan->name);
    ons_stat found;
    ONS_TRY(ons_save_look(save, path, &found));
    /* A link to the model that is being replaced will lead to the new one. */
    if (found.kind != ONS_REGULAR || (ons_is_same_file(&found, &save->files.items[0].old) &&
                                      passes_through(save, &save->files.items[0], false)))
        return ONNXSIZE_OK;
    ONS_TRY(ons_save_wait(save));
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.allocator = save->heap;
    onnxsize_source source = {0};
    onnxsize_status status = ons_disk_open(save->heap, path, scan->name, &source, error);
    if (status == ONNXSIZE_OK)
        status = onnxsize_model_open(&source, &options, &scan->model, error);
    if (status == ONNXSIZE_OK)
        status = check_uses(scan, &found);
    else if (status == ONNXSIZE_ERROR_IO && ons_is_unreachable(error->code))
        status = ons_warn(save->options.report, save->options.user, error,
                          "%s cannot be read, so it is not known whether it uses a replaced file",
                          ONS_PATH(scan->name));
    else if (status != ONNXSIZE_ERROR_IO && status != ONNXSIZE_ERROR_MEMORY)
        status = ONNXSIZE_OK; /* it is no model that a reader could load */
    ons_free(save->heap, scan->ranges.items);
    onnxsize_model_free(scan->model);
    ons_disk_close(&source);
    return status;
}

static int visit_entry(void *user, const char *name)
{
    model_scan *scan = user;
    const ons_text suffix = ons_text_of(MODEL_SUFFIX);
    const size_t size = strlen(name);
    if (size < suffix.size || !ons_begins_alike(name + size - suffix.size, suffix))
        return 0;
    *scan = (model_scan){.save = scan->save, .name = name};
    scan->status = check_model(scan);
    return scan->status != ONNXSIZE_OK;
}

onnxsize_status ons_other_models_check(ons_save *save)
{
    model_scan scan = {.save = save};
    const int code = ons_sys_list(save->folder.text, visit_entry, &scan);
    ONS_TRY(scan.status);
    /* A folder can be writable and not readable. */
    return ons_path_status(code == EACCES ? 0 : code, "list", save->folder.text, save->error);
}
