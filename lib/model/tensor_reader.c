/* Keeping the right data files open while one tensor after another is read. */
#include "model/tensor_reader.h"

#include "model/defects.h"
#include "model/origin.h"

/* A caller's resolver may have to unpack a file each time, so files whose tensors alternate are
 * kept open. Files of a folder are not: they are cheap to open again, and descriptors are
 * scarce. */
enum { MOST_KEPT_OPEN = 128 };

void ons_tensor_reader_init(ons_tensor_reader *reader, const onnxsize_model *model)
{
    *reader = (ons_tensor_reader){.model = model};
    ons_payload_reader_init(&reader->bytes, &model->heap, (size_t)model->index.options.read_size);
}

void ons_tensor_reader_stop(ons_tensor_reader *reader)
{
    reader->tensor = NULL;
    ons_payload_reader_stop(&reader->bytes);
}

void ons_tensor_reader_free(ons_tensor_reader *reader)
{
    ons_payload_reader_free(&reader->bytes);
    ons_data_file_close(&reader->file);
    for (size_t i = 0; i < reader->other.count; i++)
        ons_data_file_close(&reader->other.items[i]);
    ons_free(reader->bytes.cursor.heap, reader->other.items);
}

static bool holds(const ons_data_file *file, const ons_origin *origin)
{
    return file->model == origin->model && file->file == origin->file;
}

static onnxsize_status turn_to_file(ons_tensor_reader *reader, const ons_origin *origin,
                                    onnxsize_error *error)
{
    ons_data_file *file = &reader->file;
    ons_tensor_reader_stop(reader);
    ons_cursor_attach(&reader->bytes.cursor, NULL);
    if (file->model && file->model->resolver.resolve && !reader->file_finished &&
        reader->other.count < MOST_KEPT_OPEN) {
        if (!ONS_RESERVE(reader->bytes.cursor.heap, reader->other, 1))
            return ONS_NO_MEMORY(error);
        reader->other.items[reader->other.count++] = *file;
        file->model = NULL;
    }
    ons_data_file_close(file);
    for (size_t i = 0; i < reader->other.count; i++) {
        if (holds(&reader->other.items[i], origin)) {
            *file = reader->other.items[i];
            reader->other.items[i] = reader->other.items[--reader->other.count];
            return ONNXSIZE_OK;
        }
    }
    return ons_data_file_open(file, origin->model, origin->file, error);
}

/* Completes an origin in a data file with that file's source. */
static onnxsize_status open_origin(ons_tensor_reader *reader, ons_origin *origin,
                                   onnxsize_error *error)
{
    if (origin->file == ONS_NONE)
        return ONNXSIZE_OK;
    if (!holds(&reader->file, origin))
        ONS_TRY(turn_to_file(reader, origin, error));
    origin->payload.source = &reader->file.source;
    reader->file_finished = origin->tensor->offset + origin->tensor->bytes ==
                            origin->model->index.files.items[origin->file].bytes;
    return ons_data_file_holds(&reader->file, origin->tensor, error);
}

onnxsize_status ons_tensor_reader_open_file(ons_tensor_reader *reader, const ons_tensor *tensor,
                                            onnxsize_error *error)
{
    ons_origin origin;
    ons_origin_of(reader->model, tensor, &origin);
    return ons_about_tensor(open_origin(reader, &origin, error), ons_tensor_name(tensor), error);
}

onnxsize_status ons_tensor_reader_start(ons_tensor_reader *reader, const ons_tensor *tensor,
                                        onnxsize_error *error)
{
    if (reader->tensor == tensor)
        return ONNXSIZE_OK;
    ons_tensor_reader_stop(reader);
    ONS_TRY(ons_tensor_has_data(reader->model, tensor, error));
    ons_origin origin;
    ons_origin_of(reader->model, tensor, &origin);
    onnxsize_status status = open_origin(reader, &origin, error);
    if (status == ONNXSIZE_OK)
        status = ons_origin_start(&origin, &reader->bytes, error);
    if (status == ONNXSIZE_OK)
        reader->tensor = tensor;
    return ons_about_tensor(status, ons_tensor_name(tensor), error);
}

onnxsize_status ons_tensor_reader_view(ons_tensor_reader *reader, const ons_tensor *tensor,
                                       uint64_t offset, uint64_t size, ons_view *view,
                                       onnxsize_error *error)
{
    ONS_TRY(ons_tensor_reader_start(reader, tensor, error));
    return ons_about_tensor(ons_payload_reader_view(&reader->bytes, offset, size, view, error),
                            ons_tensor_name(tensor), error);
}

onnxsize_status ons_tensor_reader_copy(ons_tensor_reader *reader, const ons_tensor *tensor,
                                       uint8_t *out, onnxsize_error *error)
{
    ONS_TRY(ons_tensor_reader_start(reader, tensor, error));
    const onnxsize_payload *payload = &reader->bytes.in.payload;
    if (payload->source && ons_payload_reader_is_verbatim(&reader->bytes))
        return ons_about_tensor(
            ons_source_read(payload->source, payload->offset, out, (size_t)tensor->bytes, error),
            ons_tensor_name(tensor), error);
    ons_view view;
    for (uint64_t done = 0; done < tensor->bytes; done += view.size) {
        ONS_TRY(ons_tensor_reader_view(reader, tensor, done, tensor->bytes - done, &view, error));
        memcpy(out + done, view.data, view.size);
    }
    return ONNXSIZE_OK;
}
