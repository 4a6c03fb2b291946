/* Opening and freeing a model, and listing what is in it. */
#include "model/model.h"

#include "base/abi.h"
#include "model/feed.h"
#include "wire/sniff.h"

/* A window larger than this would only waste memory. */
#define LARGEST_READ_SIZE (64 * ONS_MIB)

void onnxsize_open_options_init(onnxsize_open_options *options, size_t size)
{
    const onnxsize_open_options defaults = {.max_depth = 4096,
                                            .max_tensors = 8000000,
                                            .max_location = 4096,
                                            .read_size = ONS_DEFAULT_READ_SIZE};
    ons_struct_init(options, size, &defaults, sizeof defaults);
}

static onnxsize_status open_options_in(onnxsize_open_options *ours,
                                       const onnxsize_open_options *theirs, onnxsize_error *error)
{
    const uint32_t flags = ONNXSIZE_OPEN_TRUST_ADDRESSES | ONNXSIZE_OPEN_THREAD_SAFE;
    onnxsize_open_options_init(ours, sizeof *ours);
    ONS_TRY(ons_struct_in(ours, sizeof *ours, theirs, error));
    ours->read_size = ons_min(ours->read_size, LARGEST_READ_SIZE);
    ours->max_tensors = ons_min(ours->max_tensors, INT32_MAX);
    ONS_TRY(ons_check_option(!(ours->flags & ~flags), "flags", error));
    return ons_check_option((uint32_t)ours->root <= ONNXSIZE_ROOT_TENSOR, "root", error);
}

ons_cursor ons_model_cursor(const onnxsize_model *model)
{
    ons_cursor cursor = {.heap = &model->heap, .least = (size_t)model->options.read_size};
    ons_cursor_attach(&cursor, &model->source);
    return cursor;
}

onnxsize_status ons_model_room(const onnxsize_model *model, size_t count, const char *what,
                               onnxsize_error *error)
{
    if (count < model->options.max_tensors)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_LIMIT,
                    "there are more than %s %s; if that is meant, raise max_tensors",
                    ONS_COUNT(model->options.max_tensors), what);
}

onnxsize_status ons_tensor_set_name(onnxsize_model *model, ons_tensor *tensor, ons_text name,
                                    const int64_t *dims, size_t rank, onnxsize_error *error)
{
    const uint64_t size = (uint64_t)rank * sizeof *dims + name.size + 1;
    int64_t *copy =
        size < UINT32_MAX ? ons_arena_allocate(&model->heap, &model->arena, size) : NULL;
    if (!copy)
        return ONS_NO_MEMORY(error);
    for (size_t i = 0; i < rank; i++)
        copy[i] = dims[i];
    char *text = (char *)(copy + rank);
    if (name.size)
        memcpy(text, name.data, name.size);
    text[name.size] = '\0';
    tensor->name = text;
    tensor->name_size = (uint32_t)name.size;
    tensor->rank = (uint32_t)rank;
    return ONNXSIZE_OK;
}

/* Reads the source. If it is not ONNX, says what it is instead, where its first bytes tell. */
static onnxsize_status read_model(onnxsize_model *model, onnxsize_error *error)
{
    onnxsize_status status = ons_index(model, error);
    const bool lacks_graph = model->options.root == ONNXSIZE_ROOT_MODEL && !model->graph;
    if (status == ONNXSIZE_OK && (lacks_graph || !model->source.size))
        status = ONS_FAIL(error, ONNXSIZE_ERROR_FORMAT,
                          "not an ONNX model: there is no graph up to offset %s, where it ends; "
                          "was it cut short, or is its root a graph or a tensor?",
                          ONS_COUNT(model->source.size));
    if (status == ONNXSIZE_OK)
        return ons_describe(model, error);
    if (status == ONNXSIZE_ERROR_FORMAT || status == ONNXSIZE_ERROR_TRUNCATED) {
        ons_sniffed found;
        ONS_TRY(ons_sniff(&model->source, &found, error));
        if (found.what)
            status = ONS_FAIL(error, ONNXSIZE_ERROR_FORMAT, "no binary ONNX at offset 0: it is %s",
                              found.what);
    }
    if (model->source.name && status != ONNXSIZE_ERROR_IO)
        ons_error_prefix(error, "%s: ", model->source.name);
    return status;
}

onnxsize_status onnxsize_model_open(const onnxsize_source *source,
                                    const onnxsize_open_options *options, onnxsize_model **model,
                                    onnxsize_error *error)
{
    if (model)
        *model = NULL;
    if (!source || !model)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_open_options settings;
    ONS_TRY(open_options_in(&settings, options, error));
    const onnxsize_allocator heap = ons_heap(settings.allocator);
    onnxsize_model *opened = ons_allocate_zeroed(&heap, 1, sizeof *opened);
    if (!opened)
        return ONS_NO_MEMORY(error);
    opened->heap = heap;
    opened->options = settings;
    opened->options.allocator = NULL;
    opened->resolver_thread_safe = settings.flags & ONNXSIZE_OPEN_THREAD_SAFE;
    onnxsize_status status = ons_source_in(&opened->source, source, error);
    if (status == ONNXSIZE_OK)
        status = read_model(opened, error);
    if (status == ONNXSIZE_OK)
        *model = opened;
    else
        onnxsize_model_free(opened);
    return status;
}

onnxsize_status onnxsize_model_open_memory(const void *bytes, size_t size,
                                           const onnxsize_open_options *options,
                                           onnxsize_model **model, onnxsize_error *error)
{
    const onnxsize_source source = {.struct_size = sizeof source, .size = size, .data = bytes};
    return onnxsize_model_open(&source, options, model, error);
}

void onnxsize_model_free(onnxsize_model *model)
{
    if (!model)
        return;
    const onnxsize_allocator heap = model->heap;
    if (model->folder.free)
        model->folder.free(&heap, model->folder.state);
    if (model->owner.free)
        model->owner.free(&heap, model->owner.state);
    ons_arena_free(&heap, &model->arena);
    ons_free(&heap, model->frames.items);
    ons_free(&heap, model->labels.items);
    ons_free(&heap, model->scopes.items);
    ons_free(&heap, model->tensors.items);
    ons_free(&heap, model->files.items);
    ons_map_free(&heap, &model->inputs);
    ons_map_free(&heap, &model->names);
    ons_free(&heap, model);
}

onnxsize_tensor ons_tensor_describe(const onnxsize_model *model, const ons_tensor *tensor,
                                    size_t index)
{
    const bool external = tensor->storage == ONNXSIZE_STORAGE_EXTERNAL;
    return (onnxsize_tensor){.struct_size = sizeof(onnxsize_tensor),
                             .type = tensor->type,
                             .kind = tensor->kind,
                             .storage = tensor->storage,
                             .index = index,
                             .bytes = tensor->bytes,
                             .offset = external ? tensor->offset : 0,
                             .rank = tensor->rank,
                             .name_size = tensor->name_size,
                             .name = tensor->name,
                             .path = model->scopes.items[tensor->scope].path,
                             .dims = ons_tensor_dims(tensor),
                             .location =
                                 external ? model->files.items[tensor->file].location : NULL};
}

uint64_t onnxsize_model_tensor_count(const onnxsize_model *model)
{
    return model ? model->tensors.count : 0;
}

onnxsize_status onnxsize_model_tensor(const onnxsize_model *model, uint64_t index,
                                      onnxsize_tensor *tensor, onnxsize_error *error)
{
    if (!model || !tensor)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(index, model->tensors.count, "tensor", error));
    const onnxsize_tensor ours =
        ons_tensor_describe(model, &model->tensors.items[index], (size_t)index);
    return ons_struct_out(tensor, &ours, sizeof ours, error);
}

uint64_t onnxsize_model_bulk_count(const onnxsize_model *model)
{
    return model ? model->bulk_count : 0;
}

onnxsize_status onnxsize_model_bulk(const onnxsize_model *model, uint64_t index,
                                    onnxsize_bulk *bulk, onnxsize_error *error)
{
    if (!model || !bulk)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(index, model->bulk_count, "bulk", error));
    return ons_struct_out(bulk, &model->bulk[index].described, sizeof *bulk, error);
}

uint64_t onnxsize_model_file_count(const onnxsize_model *model)
{
    return model ? model->files.count : 0;
}

onnxsize_status onnxsize_model_file(const onnxsize_model *model, uint64_t index,
                                    onnxsize_file *file, onnxsize_error *error)
{
    if (!model || !file)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(index, model->files.count, "file", error));
    const ons_file *needed = &model->files.items[index];
    ONS_TRY(ons_file_allowed(model, needed, error));
    const onnxsize_file ours = {.bytes = needed->bytes, .name = needed->location};
    return ons_struct_out(file, &ours, sizeof ours, error);
}
