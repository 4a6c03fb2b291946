/* Nearly always each reference into a writer's file has an added tensor's range and name. Only if
 * one does not are the marks read, and every reference judged. */
#include "writer/match.h"

#include <stdlib.h>

#include "model/data_file.h"
#include "model/origin.h"

/* What is known of one of the model's files. */
typedef struct named_file {
    uint32_t output; /* the writer's that has its name, or ONS_NONE */
    bool sought;     /* `has_older` is known */
    bool has_older;  /* the model can open a file of its own by that name */
} named_file;

typedef struct matcher {
    const onnxsize_writer *writer;
    const onnxsize_model *model;
    ons_map outputs; /* the writer's, by name */
    named_file *files;
    bool *marked;  /* by tensor: its reference begins with its offset */
    bool *claimed; /* by entry of `added`: a marked reference has its range */
    size_t next;   /* the entry after the last that was found, which is the likeliest */
    onnxsize_error *error;
} matcher;

static int by_place(const void *first, const void *second)
{
    const ons_added *a = first;
    const ons_added *b = second;
    if (a->output != b->output)
        return a->output < b->output ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static uint32_t output_named(const matcher *m, const char *location)
{
    const ons_map_entry *entry = ons_map_find(&m->outputs, 0, ons_text_of(location));
    return entry ? entry->value : ONS_NONE;
}

static onnxsize_status pair_files(matcher *m)
{
    const ons_outputs *outputs = &m->writer->layout.namer.outputs;
    const ons_files *files = &m->model->index.files;
    for (uint32_t i = 1; i < outputs->count; i++) {
        ons_map_entry *entry =
            ons_map_add(&m->writer->heap, &m->outputs, 0, ons_text_of(outputs->items[i].name));
        if (!entry)
            return ONS_NO_MEMORY(m->error);
        entry->value = i;
    }
    for (size_t i = 0; i < files->count; i++)
        m->files[i] = (named_file){.output = output_named(m, files->items[i].location)};
    return ONNXSIZE_OK;
}

static bool refers_to_output(const matcher *m, const ons_tensor *tensor)
{
    return tensor->storage == ONNXSIZE_STORAGE_EXTERNAL && tensor->bytes && !tensor->defect &&
           m->files[tensor->file].output != ONS_NONE;
}

/* The added tensor that has exactly this one's range in that output, or NULL. */
static const ons_added *find_range(matcher *m, uint32_t output, const ons_tensor *tensor)
{
    const ons_added *all = m->writer->added.items;
    const size_t count = m->writer->added.count;
    if (!count)
        return NULL;
    const ons_added place = {.offset = tensor->offset, .output = output};
    const ons_added *added = m->next < count && !by_place(&place, &all[m->next])
                                 ? &all[m->next]
                                 : bsearch(&place, all, count, sizeof *all, by_place);
    if (!added)
        return NULL;
    m->next = (size_t)(added - all) + 1;
    return m->writer->tensors.items[added->tensor].bytes == tensor->bytes ? added : NULL;
}

static ons_text added_name(const matcher *m, const ons_added *added)
{
    return ons_tensor_name(&m->writer->tensors.items[added->tensor]);
}

static onnxsize_status seek_older(const matcher *m, uint32_t file)
{
    named_file *named = &m->files[file];
    if (named->sought)
        return ONNXSIZE_OK;
    ons_data_file opened;
    const onnxsize_status status = ons_data_file_open(&opened, m->model, file, NULL);
    ons_data_file_close(&opened);
    named->sought = true;
    /* An older file that is damaged or refused still counts: references may mean it. */
    named->has_older = status != ONNXSIZE_ERROR_NOT_FOUND && status != ONNXSIZE_ERROR_CALLBACK;
    return status == ONNXSIZE_ERROR_MEMORY ? ONS_NO_MEMORY(m->error) : ONNXSIZE_OK;
}

static bool has_added_name(const matcher *m, const ons_tensor *tensor, const ons_added *added)
{
    const ons_text name = added_name(m, added);
    return name.size == tensor->name_size && !memcmp(name.data, tensor->name, name.size);
}

static onnxsize_status read_mark(const ons_index *index, ons_cursor *cursor, uint32_t frame,
                                 bool *marked, onnxsize_error *error)
{
    ons_iterator it = ons_frame_iterator(index, frame, cursor, error);
    while (ons_next(&it)) {
        if (it.number != ONS_TENSOR_EXTERNAL)
            continue;
        ons_field parts[ONS_ENTRY_VALUE + 1];
        char key[sizeof "offset"] = {0};
        ONS_TRY(ons_last_fields(&it, parts, ONS_LENGTH(parts)));
        if (parts[ONS_ENTRY_KEY].value == sizeof key - 1)
            ONS_TRY(ons_source_read(&index->source, parts[ONS_ENTRY_KEY].offset, key,
                                    sizeof key - 1, error));
        *marked = !strcmp(key, "offset");
        break;
    }
    return it.status;
}

static onnxsize_status read_marks(const matcher *m)
{
    const ons_index *index = &m->model->index;
    ons_cursor cursor = ons_index_cursor(index);
    onnxsize_status status = ONNXSIZE_OK;
    for (size_t i = 0; status == ONNXSIZE_OK && i < index->tensors.count; i++) {
        const ons_tensor *tensor = &m->model->tensors.items[i];
        if (refers_to_output(m, tensor))
            status = read_mark(index, &cursor, tensor->frame, &m->marked[i], m->error);
    }
    ons_cursor_free(&cursor);
    return status;
}

/* Older references can have marks too, as those of an earlier writer do. A mark on a range that was
 * not added shows that, and then no mark counts. Two marks on one range may be such a case, unless
 * the older references are seen to have none. `found` has the added tensor of each one's range. */
static onnxsize_status claim_ranges(const matcher *m, const ons_added *const *found)
{
    const ons_tensors *tensors = &m->model->tensors;
    bool telling = true;
    bool all_marked = true;
    for (size_t i = 0; i < tensors->count; i++) {
        telling &= found[i] || !m->marked[i];
        all_marked &= m->marked[i] || !refers_to_output(m, &tensors->items[i]);
    }
    for (size_t i = 0; i < tensors->count; i++) {
        const ons_tensor *tensor = &tensors->items[i];
        m->marked[i] &= telling;
        if (!m->marked[i])
            continue;
        bool *claimed = &m->claimed[found[i] - m->writer->added.items];
        if (*claimed && all_marked) {
            ONS_TRY(seek_older(m, tensor->file));
            if (m->files[tensor->file].has_older)
                return ONS_FAIL(m->error, ONNXSIZE_ERROR_AMBIGUOUS,
                                "several tensors have the range that %s was added at, and some may "
                                "mean the older %s; if none does, leave out %s, and otherwise give "
                                "the writer another %s",
                                ONS_NAME(added_name(m, found[i])),
                                ONS_PATH(ons_model_file_name(m->model, tensor->file)),
                                ons_model_spell(m->model, "onnxsize_model_set_folder"),
                                ons_model_spell(m->model, "location"));
        }
        *claimed = true;
    }
    return ONNXSIZE_OK;
}

/* A reference that was detached after it was added would be read from an older file. */
static onnxsize_status check_not_detached(matcher *m, const ons_tensor *tensor)
{
    ons_origin origin;
    ons_origin_of(m->model, tensor, &origin);
    if (origin.file == ONS_NONE)
        return ONNXSIZE_OK;
    const ons_index *index = &origin.model->index;
    const char *location = index->files.items[origin.file].location;
    const ons_added *added = find_range(m, output_named(m, location), origin.tensor);
    if (!added)
        return ONNXSIZE_OK;
    bool marked = false;
    ons_cursor cursor = ons_index_cursor(index);
    const onnxsize_status status =
        read_mark(index, &cursor, origin.tensor->frame, &marked, m->error);
    ons_cursor_free(&cursor);
    if (status != ONNXSIZE_OK || !marked)
        return status;
    return ONS_FAIL(m->error, ONNXSIZE_ERROR_AMBIGUOUS,
                    "tensor %s was detached with a reference to where %s was added, and would be "
                    "read from an older %s; detach first and add afterwards, or give the writer "
                    "another %s",
                    ONS_NAME(ons_tensor_name(tensor)), ONS_NAME(added_name(m, added)),
                    ONS_PATH(location), ons_model_spell(m->model, "location"));
}

/* For a reference with no mark. `*found` is the added tensor of its range, if any, and is cleared
 * if the reference means an older file. */
static onnxsize_status judge_reference(const matcher *m, const ons_tensor *tensor,
                                       const ons_added **found)
{
    const ons_added *added = *found;
    const bool claimed = added && m->claimed[added - m->writer->added.items];
    if (added && !claimed && has_added_name(m, tensor, added))
        return ONNXSIZE_OK;
    const char *location = m->model->index.files.items[tensor->file].location;
    const char *give_folder = ons_model_spell(m->model, "onnxsize_model_set_folder");
    ONS_TRY(seek_older(m, tensor->file));
    const bool has_older = m->files[tensor->file].has_older;
    if (has_older && (!added || claimed)) {
        *found = NULL;
        return ONNXSIZE_OK;
    }
    if (!added)
        return ONS_FAIL(
            m->error, ONNXSIZE_ERROR_ARGUMENT,
            "it refers to %s bytes at offset %s of %s, and no such tensor was added; if "
            "it means an older file of that name, give that file's folder with %s",
            ONS_COUNT(tensor->bytes), ONS_COUNT(tensor->offset), ONS_PATH(location), give_folder);
    /* Tensors that are added with no name can only be known by their ranges. */
    if (!has_older && !claimed && !added_name(m, added).size)
        return ONNXSIZE_OK;
    ons_error_set(m->error, ONNXSIZE_ERROR_AMBIGUOUS,
                  "its range of %s is that of the added tensor %s, but it may mean an older file "
                  "of that name; ",
                  ONS_PATH(location), ONS_NAME(added_name(m, added)));
    if (!has_older)
        ons_error_append(m->error, "if so, give that file's folder with %s; otherwise ",
                         give_folder);
    ons_error_append(m->error,
                     "put \"offset\" first in the references to added tensors and in no others");
    if (has_older)
        ons_error_append(m->error, ", or give the writer another %s",
                         ons_model_spell(m->model, "location"));
    return ONNXSIZE_ERROR_AMBIGUOUS;
}

static onnxsize_status match_all(matcher *m, const ons_added **found)
{
    const ons_tensors *tensors = &m->model->tensors;
    bool all_named = true;
    ONS_TRY(pair_files(m));
    for (size_t i = 0; i < tensors->count; i++) {
        const ons_tensor *tensor = &tensors->items[i];
        const bool refers = refers_to_output(m, tensor);
        found[i] = refers ? find_range(m, m->files[tensor->file].output, tensor) : NULL;
        if (tensor->storage == ONNXSIZE_STORAGE_BOUND)
            ONS_TRY(check_not_detached(m, tensor));
        if (found[i] && tensor->flags & ONS_ALSO_RAW)
            return ONS_FAIL(m->error, ONNXSIZE_ERROR_FORMAT,
                            "tensor %s refers to bytes that were added, and has raw_data too; add "
                            "its new content, or clear its external_data and data_location",
                            ONS_NAME(ons_tensor_name(tensor)));
        all_named &= !refers || (found[i] && has_added_name(m, tensor, found[i]));
    }
    if (all_named)
        return ONNXSIZE_OK;
    ONS_TRY(read_marks(m));
    ONS_TRY(claim_ranges(m, found));
    for (size_t i = 0; i < tensors->count; i++) {
        const ons_tensor *tensor = &tensors->items[i];
        if (!m->marked[i] && refers_to_output(m, tensor))
            ONS_TRY(ons_about_tensor(judge_reference(m, tensor, &found[i]), ons_tensor_name(tensor),
                                     m->error));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_match_added(onnxsize_writer *writer, const onnxsize_model *model,
                                const ons_added **found, onnxsize_error *error)
{
    /* Only `locate` can send a tensor back to an earlier file. */
    if (writer->request.options.locate && writer->added.count)
        qsort(writer->added.items, writer->added.count, sizeof *writer->added.items, by_place);
    matcher m = {.writer = writer, .model = model, .error = error};
    m.files = ons_allocate(&writer->heap, model->index.files.count, sizeof *m.files);
    m.marked = ons_allocate_zeroed(&writer->heap, model->tensors.count, sizeof *m.marked);
    m.claimed = ons_allocate_zeroed(&writer->heap, writer->added.count, sizeof *m.claimed);
    const onnxsize_status status =
        m.files && m.marked && m.claimed ? match_all(&m, found) : ONS_NO_MEMORY(error);
    ons_map_free(&writer->heap, &m.outputs);
    ons_free(&writer->heap, m.files);
    ons_free(&writer->heap, m.marked);
    ons_free(&writer->heap, m.claimed);
    return status;
}
