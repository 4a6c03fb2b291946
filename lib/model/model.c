/* Opening and freeing a model, and listing its tensors and its bulk. */
#include "model/model.h"

#include "base/abi.h"
#include "index/bulk.h"
#include "index/index.h"
#include "model/binding.h"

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
                                       const onnxsize_open_options *theirs, const char *call,
                                       onnxsize_error *error)
{
    const uint32_t flags = ONNXSIZE_OPEN_TRUST_ADDRESSES | ONNXSIZE_OPEN_THREAD_SAFE;
    onnxsize_open_options_init(ours, sizeof *ours);
    ONS_TRY(ONS_STRUCT_IN(onnxsize_open_options, ours, theirs, call, error));
    ours->read_size = ons_min(ours->read_size, LARGEST_READ_SIZE);
    ours->max_tensors = ons_min(ours->max_tensors, INT32_MAX);
    ONS_TRY(ons_check_option(!(ours->flags & ~flags), "flags", error));
    return ons_check_option((uint32_t)ours->root <= ONNXSIZE_ROOT_TENSOR, "root", error);
}

static onnxsize_status open_model(const onnxsize_source *source,
                                  const onnxsize_open_options *options, const char *call,
                                  onnxsize_model **model, onnxsize_error *error)
{
    if (model)
        *model = NULL;
    if (!source || !model)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_open_options settings;
    ONS_TRY(open_options_in(&settings, options, call, error));
    onnxsize_source checked;
    ONS_TRY(ons_source_in(&checked, source, call, error));
    const onnxsize_allocator heap = ons_heap(settings.allocator);
    onnxsize_model *opened = ons_allocate_zeroed(&heap, 1, sizeof *opened);
    if (!opened)
        return ONS_NO_MEMORY(error);
    opened->heap = heap;
    opened->resolver = (ons_resolver){.resolve = settings.resolve,
                                      .close = settings.close,
                                      .user = settings.user,
                                      .thread_safe = settings.flags & ONNXSIZE_OPEN_THREAD_SAFE};
    settings.allocator = NULL;
    const onnxsize_status status =
        ons_index_open(&opened->index, &opened->heap, &checked, &settings, error);
    opened->tensors = opened->index.tensors;
    opened->tensors.capacity = 0;
    opened->tensor_bytes = opened->index.tensor_bytes;
    if (status == ONNXSIZE_OK)
        *model = opened;
    else
        onnxsize_model_free(opened);
    return status;
}

onnxsize_status onnxsize_model_open(const onnxsize_source *source,
                                    const onnxsize_open_options *options, onnxsize_model **model,
                                    onnxsize_error *error)
{
    return open_model(source, options, __func__, model, error);
}

onnxsize_status onnxsize_model_open_memory(const void *bytes, size_t size,
                                           const onnxsize_open_options *options,
                                           onnxsize_model **model, onnxsize_error *error)
{
    const onnxsize_source source = {.struct_size = sizeof source, .size = size, .data = bytes};
    return open_model(&source, options, __func__, model, error);
}

void ons_model_take_folder(onnxsize_model *model, ons_folder *folder)
{
    folder->earlier = model->folder;
    model->folder = folder;
    model->resolver = (ons_resolver){.thread_safe = true};
}

void onnxsize_model_free(onnxsize_model *model)
{
    if (!model)
        return;
    const onnxsize_allocator heap = model->heap;
    ons_loans_free(&model->loans, &heap);
    while (model->folder) {
        ons_folder *folder = model->folder;
        model->folder = folder->earlier;
        folder->free(folder);
    }
    ons_free(&heap, model->lent_files);
    if (model->free_source)
        model->free_source(&heap, model->source_owner);
    if (model->tensors.capacity) {
        ons_bindings_release(model->tensors.items, model->tensors.count);
        ons_free(&heap, model->tensors.items);
    }
    ons_index_free(&model->index);
    ons_arena_free(&heap, &model->added_names);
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
                             .path = model->index.scopes.items[tensor->scope].path,
                             .dims = ons_tensor_dims(tensor),
                             .location =
                                 external ? model->index.files.items[tensor->file].location : NULL};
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
    return ONS_STRUCT_OUT(onnxsize_tensor, tensor, &ours, error);
}

uint64_t onnxsize_model_bulk_count(const onnxsize_model *model)
{
    return model ? model->index.bulk_count : 0;
}

onnxsize_status onnxsize_model_bulk(const onnxsize_model *model, uint64_t index,
                                    onnxsize_bulk *bulk, onnxsize_error *error)
{
    if (!model || !bulk)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(index, model->index.bulk_count, "bulk", error));
    const onnxsize_bulk ours = ons_index_bulk(&model->index, (size_t)index);
    return ONS_STRUCT_OUT(onnxsize_bulk, bulk, &ours, error);
}
