/* Writes one payload to a sink, as raw bytes or as a TensorProto. */
#include "base/abi.h"
#include "base/sink.h"
#include "data/payload_reader.h"
#include "schema/fields.h"
#include "schema/tensor_encode.h"

/* Writes `head` and then the payload. Nothing is written until the payload has been acquired. */
static onnxsize_status pour(ons_payload_reader *reader, const ons_payload *settled,
                            const ons_bytes *head, ons_sink *out, onnxsize_error *error)
{
    const onnxsize_payload *payload = &settled->payload;
    ONS_TRY(ons_payload_reader_start(reader, settled, error));
    out->total = head->count + payload->size;
    ONS_TRY(ons_sink_put(out, head->items, head->count, error));
    ons_view view;
    for (uint64_t done = 0; done < payload->size; done += view.size) {
        ONS_TRY(ons_payload_reader_view(reader, done, payload->size - done, &view, error));
        ONS_TRY(ons_sink_put(out, view.data, view.size, error));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status settle(ons_payload *ours, const onnxsize_payload *theirs, bool proto,
                              const char *call, onnxsize_error *error)
{
    ONS_TRY(ons_payload_settle(ours, theirs, NULL, &(ons_caller){.call = call}, error));
    if (proto && ours->payload.type == ONNXSIZE_TYPE_UNDEFINED)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "a TensorProto needs a type and a shape; set them in the payload");
    return ONNXSIZE_OK;
}

static onnxsize_status write_stream(bool proto, const char *name, const onnxsize_payload *theirs,
                                    ons_sink *out, const char *call, onnxsize_error *error)
{
    ons_payload in;
    ONS_TRY(settle(&in, theirs, proto, call, error));
    in.spellings = out->options->spellings;
    const onnxsize_payload *payload = &in.payload;
    const onnxsize_allocator heap = ons_heap(out->options->allocator);
    ons_encoder head = {.heap = &heap};
    if (proto) {
        ons_encode_tensor_head(&head, payload->type, payload->dims, payload->rank,
                               name ? ons_text_of(name) : (ons_text){0});
        ons_encode_head(&head, ONS_TENSOR_RAW, payload->size);
    }
    ons_payload_reader reader;
    ons_payload_reader_init(&reader, &heap, ONS_DEFAULT_READ_SIZE);
    const onnxsize_status status =
        head.failed ? ONS_NO_MEMORY(error) : pour(&reader, &in, &head.bytes, out, error);
    ons_payload_reader_free(&reader);
    ons_free(&heap, head.bytes.items);
    return status;
}

static onnxsize_status named(onnxsize_status status, const char *name, onnxsize_error *error)
{
    return name ? ons_about_tensor(status, ons_text_of(name), error) : status;
}

onnxsize_status onnxsize_stream_write(const onnxsize_payload *payload, onnxsize_sink_fn sink,
                                      void *user, const onnxsize_write_options *options,
                                      onnxsize_error *error)
{
    if (!payload || !sink)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_write_options ours;
    ONS_TRY(ons_write_options_in(&ours, options, __func__, error));
    ons_sink out = {.sink = sink, .user = user, .options = &ours};
    return write_stream(false, NULL, payload, &out, __func__, error);
}

onnxsize_status onnxsize_stream_write_proto(const char *name, const onnxsize_payload *payload,
                                            onnxsize_sink_fn sink, void *user,
                                            const onnxsize_write_options *options,
                                            onnxsize_error *error)
{
    if (!payload || !sink)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_write_options ours;
    ONS_TRY(ons_write_options_in(&ours, options, __func__, error));
    ons_sink out = {.sink = sink, .user = user, .options = &ours};
    return named(write_stream(true, name, payload, &out, __func__, error), name, error);
}

onnxsize_status onnxsize_stream_proto_size(const char *name, const onnxsize_payload *payload,
                                           uint64_t *size, onnxsize_error *error)
{
    if (!payload || !size)
        return ONS_NULL_ARGUMENT(error);
    ons_payload in;
    ONS_TRY(named(settle(&in, payload, true, __func__, error), name, error));
    *size = ons_tensor_head_size(in.payload.type, in.payload.dims, in.payload.rank,
                                 name ? ons_text_of(name) : (ons_text){0}) +
            ons_field_size(ONS_TENSOR_RAW, in.payload.size);
    return ONNXSIZE_OK;
}
