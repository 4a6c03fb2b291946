/* Opening and freeing a graph reader, and its one error. */
#include "graph/message.h"

static onnxsize_status prepare(onnxsize_graph_reader *reader, onnxsize_error *error)
{
    const onnxsize_model *model = reader->model;
    ONS_TRY(ons_structure_read(&reader->structure, &model->index, error));
    const onnxsize_source source = {.size = reader->structure.size,
                                    .data = reader->structure.bytes};
    ons_cursor_attach(&reader->cursor, &source);
    reader->iterator = ons_iterate(&reader->cursor, ONS_MODEL, 0, 0, &reader->error);
    for (unsigned message = ONS_MODEL; message <= ONS_ENTRY; message++)
        for (unsigned number = 1; number < 0x80 >> 3; number++)
            for (unsigned wire = ONS_VARINT; wire <= ONS_DELIMITED; wire += ONS_DELIMITED)
                reader->short_tags[message][number << 3 | wire] =
                    ons_field_rule((uint8_t)message, number, (uint8_t)wire);
    reader->tensor_count = model->tensors.count;
    for (size_t i = model->index.tensors.count; i < model->tensors.count; i++)
        if (!ons_map_add(&model->heap, &reader->replaced, 0,
                         ons_tensor_name(&model->tensors.items[i])))
            return ONS_NO_MEMORY(error);
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_graph_open(const onnxsize_model *model, onnxsize_graph_reader **reader,
                                    onnxsize_error *error)
{
    if (reader)
        *reader = NULL;
    if (!model || !reader)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_graph_reader *opened = ons_allocate_zeroed(&model->heap, 1, sizeof *opened);
    if (!opened)
        return ONS_NO_MEMORY(error);
    opened->model = model;
    const onnxsize_status status = prepare(opened, error);
    if (status == ONNXSIZE_OK)
        *reader = opened;
    else
        onnxsize_graph_free(opened);
    return status;
}

onnxsize_status onnxsize_graph_status(const onnxsize_graph_reader *reader, onnxsize_error *error)
{
    if (!reader)
        return ONS_NULL_ARGUMENT(error);
    if (error && ons_reader_failed(reader))
        *error = reader->error;
    return reader->error.status;
}

void onnxsize_graph_free(onnxsize_graph_reader *reader)
{
    if (!reader)
        return;
    const onnxsize_allocator *heap = &reader->model->heap;
    ons_structure_free(&reader->structure, heap);
    ons_free(heap, reader->pieces.items);
    ons_map_free(heap, &reader->merged);
    ons_map_free(heap, &reader->replaced);
    ons_free(heap, reader);
}
