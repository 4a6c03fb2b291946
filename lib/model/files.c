/* Telling the caller which files a model needs, and how much of each it uses. */
#include "base/abi.h"
#include "index/ranges.h"
#include "model/data_file.h"

uint64_t onnxsize_model_file_count(const onnxsize_model *model)
{
    return model ? model->index.files.count : 0;
}

onnxsize_status onnxsize_model_file(const onnxsize_model *model, uint64_t index,
                                    onnxsize_file *file, onnxsize_error *error)
{
    if (!model || !file)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(index, model->index.files.count, "file", error));
    const ons_file *needed = &model->index.files.items[index];
    ONS_TRY(ons_file_allowed(model, needed, error));
    const onnxsize_file ours = {.bytes = needed->bytes,
                                .name = ons_model_file_name(model, (uint32_t)index),
                                .path = ons_model_file_path(model, (uint32_t)index),
                                .kind = needed->kind,
                                .limit = ONNXSIZE_NONE};
    return ONS_STRUCT_OUT(onnxsize_file, file, &ours, error);
}

static onnxsize_status find_sizes(const onnxsize_model *model, uint64_t *sizes,
                                  onnxsize_error *error)
{
    for (uint32_t i = 0; i < model->index.files.count; i++) {
        ons_data_file opened;
        const onnxsize_status status = ons_data_file_open(&opened, model, i, NULL);
        if (status == ONNXSIZE_ERROR_MEMORY)
            return ONS_NO_MEMORY(error);
        sizes[i] = status == ONNXSIZE_OK ? opened.source.size : ONNXSIZE_NONE;
        ons_data_file_close(&opened);
    }
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_model_file_usage(const onnxsize_model *model, uint64_t *used,
                                          uint64_t *sizes, onnxsize_error *error)
{
    if (!model)
        return ONS_NULL_ARGUMENT(error);
    if (sizes)
        ONS_TRY(find_sizes(model, sizes, error));
    if (!used)
        return ONNXSIZE_OK;
    ons_file_ranges ranges = {0};
    const onnxsize_status status = ons_index_ranges(&model->index, &ranges, error);
    memset(used, 0, model->index.files.count * sizeof *used);
    for (size_t i = 0; status == ONNXSIZE_OK && i < ranges.count; i++) {
        const ons_file_range *range = &ranges.items[i];
        if (range->end != UINT64_MAX)
            used[range->file] += range->end - range->start;
        else if (sizes && sizes[range->file] != ONNXSIZE_NONE)
            used[range->file] = sizes[range->file];
    }
    ons_free(&model->heap, ranges.items);
    return status;
}
