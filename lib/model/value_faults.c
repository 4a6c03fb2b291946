/* Reading a tensor's values in order to judge them. */
#include "model/value_faults.h"

#include "data/typed_reader.h"
#include "model/data_file.h"
#include "schema/fields.h"

enum { BATCH = 256 };

static onnxsize_status read_values(ons_typed *typed, ons_cursor *cursor, bool bools,
                                   onnxsize_error *error)
{
    const unsigned bits = 8U * typed->type.unit;
    uint8_t batch[BATCH][sizeof(uint32_t)];
    typed->type.unit = sizeof *batch; /* keep all 32 bits of each value */
    while (typed->at < typed->end) {
        const uint64_t first = typed->index;
        ONS_TRY(ons_typed_advance(typed, cursor, BATCH, *batch, error));
        for (size_t i = 0; i < typed->index - first; i++) {
            const uint8_t *b = batch[i];
            const uint32_t value = (uint32_t)b[3] << 24 | (uint32_t)(b[2] << 16 | b[1] << 8 | b[0]);
            if (bools ? ons_bool_is_unclear(value) : value >> bits)
                return ONS_FAIL(error, ONNXSIZE_ERROR_FORMAT, "%s; export the model again",
                                bools ? ONS_UNCLEAR_BOOL
                                      : "a value has more bits than its type, which ONNX Runtime "
                                        "refuses");
        }
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_tensor_values_fit(const onnxsize_model *model, const ons_tensor *tensor,
                                      onnxsize_error *error)
{
    /* All readers agree on an integer that is too wide: they keep its low bits. They differ only on
     * bools, and on floats of 16 bits or fewer. */
    const bool bools = tensor->type == ONNXSIZE_TYPE_BOOL;
    if (tensor->storage != ONNXSIZE_STORAGE_TYPED ||
        ons_type_of(tensor->type)->field != ONS_TENSOR_INT32S ||
        !(bools || strstr(ons_type_name(tensor->type), "float")))
        return ONNXSIZE_OK;
    const ons_frame *frame = &model->index.frames.items[tensor->frame];
    ons_typed typed;
    ons_typed_init(&typed, tensor->type, frame->offset, frame->offset + frame->size);
    ons_cursor cursor = ons_index_cursor(&model->index);
    const onnxsize_status status = read_values(&typed, &cursor, bools, error);
    ons_cursor_free(&cursor);
    return ons_about_tensor(status, ons_tensor_name(tensor), error);
}

onnxsize_status ons_tensor_has_unclear_bool(const onnxsize_model *model, const ons_tensor *tensor,
                                            bool *unclear, onnxsize_error *error)
{
    *unclear = false;
    if (tensor->type != ONNXSIZE_TYPE_BOOL)
        return ONNXSIZE_OK;
    /* A call that succeeds leaves the caller's error alone. */
    onnxsize_error ours;
    const onnxsize_status status = ons_tensor_values_fit(model, tensor, &ours);
    *unclear = status == ONNXSIZE_ERROR_FORMAT;
    if (status == ONNXSIZE_OK || *unclear)
        return ONNXSIZE_OK;
    if (error)
        *error = ours;
    return status;
}

/* `cursors` are on the model's source and on the data file. */
static onnxsize_status compare_copies(const ons_index *index, const ons_tensor *tensor,
                                      ons_cursor cursors[2], onnxsize_error *error)
{
    ons_field raw;
    ONS_TRY(ons_last_field(ons_frame_iterator(index, tensor->frame, cursors, error), ONS_TENSOR_RAW,
                           &raw));
    bool equal = raw.value == tensor->bytes && tensor->offset + raw.value <= cursors[1].source.size;
    for (uint64_t done = 0; equal && done < raw.value;) {
        const uint64_t left = raw.value - done;
        ons_view inside;
        ons_view outside;
        ONS_TRY(ons_cursor_view(&cursors[0], raw.offset + done, 1, left, &inside, error));
        ONS_TRY(ons_cursor_view(&cursors[1], tensor->offset + done, 1, left, &outside, error));
        const size_t size = ons_clamp(ons_min(left, inside.size), outside.size);
        equal = !memcmp(inside.data, outside.data, size);
        done += size;
    }
    if (equal)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_FORMAT,
                    "it has data in two places, raw_data and %s, and they differ; clear one",
                    ONS_PATH(cursors[1].source.name));
}

onnxsize_status ons_tensor_copies_agree(const onnxsize_model *model, const ons_tensor *tensor,
                                        onnxsize_error *error)
{
    if (tensor->storage != ONNXSIZE_STORAGE_EXTERNAL || !(tensor->flags & ONS_ALSO_RAW))
        return ONNXSIZE_OK;
    ons_data_file file;
    onnxsize_status status = ons_data_file_open(&file, model, tensor->file, error);
    if (status == ONNXSIZE_OK) {
        ons_cursor cursors[2];
        cursors[0] = cursors[1] = ons_index_cursor(&model->index);
        ons_cursor_attach(&cursors[1], &file.source);
        status = compare_copies(&model->index, tensor, cursors, error);
        ons_cursor_free(&cursors[0]);
        ons_cursor_free(&cursors[1]);
        ons_data_file_close(&file);
    }
    return ons_about_tensor(status, ons_tensor_name(tensor), error);
}
