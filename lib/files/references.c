/* A model's references are the files of its index, and the locations of tensors that the index
 * finds doubtful. Readers may load those all the same, from any part of the file. */
#include "files/references.h"

#include "disk/file.h"
#include "index/location.h"
#include "index/ranges.h"
#include "model/model.h"

#define MODEL_MARK ".onnx"

typedef struct reference_lister {
    const ons_job *job;
    const ons_index *index;
    ons_arena *arena;
    ONS_ARRAY(ons_reference) found;
    ons_file_ranges ranges;
    ons_map doubtful; /* the locations that are listed as used whole */
    ons_bytes text;
    ons_cursor cursor;
} reference_lister;

const char *ons_model_mark(const char *name)
{
    while ((name = strchr(name, '.')) != NULL && !ons_begins_alike(name, ons_text_of(MODEL_MARK)))
        name++;
    return name;
}

bool ons_name_ends_with(const char *name, const char *ending)
{
    const size_t size = strlen(name);
    const ons_text end = ons_text_of(ending);
    return size >= end.size && ons_begins_alike(name + size - end.size, end);
}

bool ons_is_named_like_data(const char *name)
{
    const char *mark = ons_model_mark(name);
    if (!mark)
        return ons_name_ends_with(name, ".data");
    const char *rest = mark + strlen(MODEL_MARK);
    return !ons_name_ends_with(name, MODEL_MARK) &&
           (strstr(rest, ".data") || strstr(rest, "_data"));
}

static onnxsize_status add_reference(reference_lister *lister, ons_text spelled,
                                     ons_reference reference)
{
    const ons_job *job = lister->job;
    reference.spelled = ons_arena_copy(job->heap, lister->arena, spelled.data, spelled.size);
    if (!reference.spelled || !ONS_RESERVE(job->heap, lister->found, 1))
        return ONS_NO_MEMORY(job->error);
    reference.climbs = strstr(reference.spelled, "..");
    lister->found.items[lister->found.count++] = reference;
    return ONNXSIZE_OK;
}

/* Lists the index's files, which then have the same numbers in `found`. */
static onnxsize_status list_known_files(reference_lister *lister)
{
    const ons_index *index = lister->index;
    const ons_job *job = lister->job;
    if (!index->files.count)
        return ONNXSIZE_OK;
    ONS_TRY(ons_index_ranges(index, &lister->ranges, job->error));
    const size_t count = lister->ranges.count;
    const ons_file_range *ranges =
        count
            ? ons_arena_copy(job->heap, lister->arena, lister->ranges.items, count * sizeof *ranges)
            : NULL;
    if (count && !ranges)
        return ONS_NO_MEMORY(job->error);
    for (size_t file = 0, end = 0; file < index->files.count; file++) {
        const size_t first = end;
        while (end < count && ranges[end].file == file)
            end++;
        ons_reference reference = {0};
        if (end > first && ranges[end - 1].end != UINT64_MAX)
            reference = (ons_reference){.ranges = ranges + first, .range_count = end - first};
        ONS_TRY(add_reference(lister, ons_text_of(index->files.items[file].spelled), reference));
    }
    for (size_t i = 0; i < index->tensors.count; i++) {
        const ons_tensor *tensor = &index->tensors.items[i];
        if (tensor->storage == ONNXSIZE_STORAGE_EXTERNAL && !(tensor->flags & ONS_STATES_LENGTH))
            lister->found.items[tensor->file].reads_to_end = true;
    }
    return ONNXSIZE_OK;
}

static bool is_doubtful(const ons_tensor *tensor)
{
    return tensor->storage == ONNXSIZE_STORAGE_UNCLEAR ||
           (tensor->storage == ONNXSIZE_STORAGE_EXTERNAL &&
            tensor->flags & (ONS_FAULTY_KEYS | ONS_UNSIZED | ONS_ZERO_LENGTH));
}

static onnxsize_status read_entry_text(reference_lister *lister, const ons_field *field,
                                       ons_text *text)
{
    lister->text.count = 0;
    if (field->value && field->value <= lister->index->options.max_location)
        ONS_TRY(ons_cursor_copy(&lister->cursor, field, &lister->text, lister->job->error));
    *text = (ons_text){lister->text.count ? lister->text.items : "", lister->text.count};
    return ONNXSIZE_OK;
}

/* Lists every location in a tensor's frame. */
static onnxsize_status list_doubtful_files(reference_lister *lister, uint32_t frame)
{
    const ons_job *job = lister->job;
    ons_iterator it = ons_frame_iterator(lister->index, frame, &lister->cursor, job->error);
    while (ons_next(&it)) {
        if (it.number != ONS_TENSOR_EXTERNAL)
            continue;
        ons_field parts[ONS_ENTRY_VALUE + 1];
        ons_text text;
        ONS_TRY(ons_last_fields(&it, parts, ONS_LENGTH(parts)));
        ONS_TRY(read_entry_text(lister, &parts[ONS_ENTRY_KEY], &text));
        if (!ons_text_is(text, "location"))
            continue;
        ONS_TRY(read_entry_text(lister, &parts[ONS_ENTRY_VALUE], &text));
        ons_map_entry *entry = ons_map_add(job->heap, &lister->doubtful, 0, text);
        if (!entry)
            return ONS_NO_MEMORY(job->error);
        if (entry->value == ONS_NONE && text.size)
            ONS_TRY(add_reference(lister, text, (ons_reference){0}));
        entry->value = 0;
    }
    return it.status;
}

static onnxsize_status list_references(reference_lister *lister, ons_references *found)
{
    const ons_index *index = lister->index;
    ONS_TRY(list_known_files(lister));
    for (uint32_t i = 0; i < index->frames.count; i++) {
        const ons_frame *frame = &index->frames.items[i];
        if (frame->kind == ONS_TENSOR && is_doubtful(&index->tensors.items[frame->item]))
            ONS_TRY(list_doubtful_files(lister, i));
    }
    *found = (ons_references){.reading = ONS_KNOWN_MODEL, .count = lister->found.count};
    if (found->count &&
        !(found->items = ons_arena_copy(lister->job->heap, lister->arena, lister->found.items,
                                        found->count * sizeof *found->items)))
        return ONS_NO_MEMORY(lister->job->error);
    return ONNXSIZE_OK;
}

static onnxsize_status read_references(const ons_job *job, const onnxsize_model *model,
                                       ons_arena *arena, ons_references *found)
{
    reference_lister lister = {.job = job,
                               .index = &model->index,
                               .arena = arena,
                               .cursor = ons_index_cursor(&model->index)};
    const onnxsize_status status = list_references(&lister, found);
    ons_cursor_free(&lister.cursor);
    ons_free(job->heap, lister.found.items);
    ons_free(job->heap, lister.ranges.items);
    ons_free(job->heap, lister.text.items);
    ons_map_free(job->heap, &lister.doubtful);
    return status;
}

bool ons_is_text_model(const char *path)
{
    /* Not ".json": "m.onnx.json" is nearly always a model's settings. */
    static const char endings[][12] = {".onnxtxt",  ".onnxtext", ".onnxjson", ".textproto",
                                       ".prototxt", ".pbtxt",    ".txtpb"};
    for (size_t i = 0; i < ONS_LENGTH(endings); i++)
        if (ons_name_ends_with(path, endings[i]))
            return true;
    return false;
}

/* Whether opening `file` with these options would only make the index that the job's source has. */
static bool is_indexed_already(const ons_job *job, const onnxsize_source *file,
                               const onnxsize_open_options *options)
{
    const ons_disk_file *opened = job->source ? ons_disk_of(&job->source->index.source) : NULL;
    if (!opened || opened->handle == ONS_CLOSED ||
        opened->core.stamp != ons_source_file(file)->stamp)
        return false;
    const onnxsize_open_options *used = &job->source->index.options;
    return used->root == options->root && used->max_depth <= options->max_depth &&
           used->max_tensors <= options->max_tensors && used->max_location <= options->max_location;
}

onnxsize_status ons_references_read(const ons_job *job, const char *path,
                                    const onnxsize_open_options *limits, ons_arena *arena,
                                    ons_references *found)
{
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.allocator = job->heap;
    if (limits) {
        options.max_depth = limits->max_depth;
        options.max_tensors = limits->max_tensors;
        options.max_location = limits->max_location;
    }
    onnxsize_source source = {0};
    onnxsize_model *model = NULL;
    onnxsize_status status = ons_disk_open(job->heap, path, path, &source, job->error);
    if (status == ONNXSIZE_OK && is_indexed_already(job, &source, &options)) {
        status = read_references(job, job->source, arena, found);
    } else if (status == ONNXSIZE_OK) {
        status = onnxsize_model_open(&source, &options, &model, job->error);
        if (status == ONNXSIZE_OK)
            status = read_references(job, model, arena, found);
    }
    onnxsize_model_free(model);
    ons_disk_close(&source);
    if (status == ONNXSIZE_OK || status == ONNXSIZE_ERROR_MEMORY ||
        (status == ONNXSIZE_ERROR_IO && !ons_is_unreachable(job->error->code) &&
         job->error->code != EBUSY))
        return status;
    const bool broken = status == ONNXSIZE_ERROR_FORMAT || status == ONNXSIZE_ERROR_TRUNCATED;
    const bool no_model =
        status == ONNXSIZE_ERROR_NOT_FOUND ||
        (broken ? !ons_is_text_model(path) : ons_is_named_like_data(ons_path_name(path)));
    *found = (ons_references){.reading = no_model ? ONS_NO_MODEL : ONS_UNJUDGED_MODEL};
    return ONNXSIZE_OK;
}
