/* One pass matches the tensors that have both an added tensor's range and its name. A second judges
 * the other references into the writer's files. */
#include "writer/match.h"

#include <stdlib.h>

#include "model/data_file.h"

/* What is known of one of the model's files. */
typedef struct named_file {
    uint32_t output; /* the writer's that has its name, or ONS_NONE */
    bool sought;     /* `has_older` is known */
    bool has_older;  /* the model can open a file of its own by that name */
} named_file;

typedef struct matcher {
    const onnxsize_writer *writer;
    const onnxsize_model *model;
    named_file *files;
    bool *claimed; /* by entry of `added`: a tensor has its range and its name */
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

static onnxsize_status pair_files(const matcher *m)
{
    const ons_outputs *outputs = &m->writer->layout.namer.outputs;
    const ons_files *files = &m->model->index.files;
    ons_map by_name = {0};
    bool listed = true;
    for (uint32_t i = 1; listed && i < outputs->count; i++) {
        ons_map_entry *entry =
            ons_map_add(&m->writer->heap, &by_name, 0, ons_text_of(outputs->items[i].name));
        if (entry)
            entry->value = i;
        listed = entry;
    }
    for (size_t i = 0; i < files->count; i++) {
        const ons_map_entry *entry =
            ons_map_find(&by_name, 0, ons_text_of(files->items[i].location));
        m->files[i] = (named_file){.output = entry ? entry->value : ONS_NONE};
    }
    ons_map_free(&m->writer->heap, &by_name);
    return listed ? ONNXSIZE_OK : ONS_NO_MEMORY(m->error);
}

static bool refers_to_output(const matcher *m, const ons_tensor *tensor)
{
    return tensor->storage == ONNXSIZE_STORAGE_EXTERNAL && tensor->bytes && !tensor->defect &&
           m->files[tensor->file].output != ONS_NONE;
}

/* The added tensor that has exactly this one's range, or NULL. */
static const ons_added *find_range(matcher *m, const ons_tensor *tensor)
{
    const ons_added *all = m->writer->added.items;
    const size_t count = m->writer->added.count;
    if (!count)
        return NULL;
    const ons_added place = {.offset = tensor->offset, .output = m->files[tensor->file].output};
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

/* For a reference into a writer's file that does not have an added tensor's range and name. */
static onnxsize_status judge_reference(matcher *m, const ons_tensor *tensor,
                                       const ons_added **found)
{
    const char *location = m->model->index.files.items[tensor->file].location;
    const ons_added *added = find_range(m, tensor);
    ONS_TRY(seek_older(m, tensor->file));
    if (!m->files[tensor->file].has_older) {
        *found = added;
        if (added)
            return ONNXSIZE_OK;
        return ONS_FAIL(
            m->error, ONNXSIZE_ERROR_ARGUMENT,
            "it refers to %s bytes at offset %s of %s, and no such tensor was added; if "
            "it means an older file of that name, give that file's folder with %s",
            ONS_COUNT(tensor->bytes), ONS_COUNT(tensor->offset), ONS_PATH(location),
            ons_model_spell(m->model, "onnxsize_model_set_folder"));
    }
    if (!added || m->claimed[added - m->writer->added.items])
        return ONNXSIZE_OK;
    return ONS_FAIL(m->error, ONNXSIZE_ERROR_AMBIGUOUS,
                    "it refers to the range that %s was added at, and the model also has an older "
                    "%s; add each tensor under the name that it has in the model",
                    ONS_NAME(added_name(m, added)), ONS_PATH(location));
}

static onnxsize_status match_all(matcher *m, const ons_added **found)
{
    const ons_tensors *tensors = &m->model->tensors;
    ONS_TRY(pair_files(m));
    for (size_t i = 0; i < tensors->count; i++) {
        const ons_tensor *tensor = &tensors->items[i];
        const ons_added *added = refers_to_output(m, tensor) ? find_range(m, tensor) : NULL;
        const ons_text name = added ? added_name(m, added) : (ons_text){0};
        const bool named =
            added && name.size == tensor->name_size && !memcmp(name.data, tensor->name, name.size);
        found[i] = named ? added : NULL;
        if (named)
            m->claimed[added - m->writer->added.items] = true;
    }
    for (size_t i = 0; i < tensors->count; i++) {
        const ons_tensor *tensor = &tensors->items[i];
        if (!found[i] && refers_to_output(m, tensor))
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
    m.claimed = ons_allocate_zeroed(&writer->heap, writer->added.count, sizeof *m.claimed);
    const onnxsize_status status =
        m.files && m.claimed ? match_all(&m, found) : ONS_NO_MEMORY(error);
    ons_free(&writer->heap, m.files);
    ons_free(&writer->heap, m.claimed);
    return status;
}
