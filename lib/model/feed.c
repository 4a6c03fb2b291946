/* Turning a tensor's storage into a payload, and opening data files through the resolver. */
#include "model/feed.h"

#include "base/abi.h"
#include "model/defect.h"
#include "model/location.h"
#include "wire/sniff.h"

void ons_feed_init(ons_feed *feed, const onnxsize_model *model)
{
    feed->model = model;
    feed->tensor = NULL;
    feed->file = ONS_NONE;
    ons_tap_init(&feed->tap, &model->heap, (size_t)model->options.read_size);
}

void ons_feed_stop(ons_feed *feed)
{
    feed->tensor = NULL;
    ons_tap_stop(&feed->tap);
}

static void close_file(ons_feed *feed)
{
    const onnxsize_open_options *options = &feed->model->options;
    if (feed->file == ONS_NONE)
        return;
    ons_feed_stop(feed);
    ons_cursor_attach(&feed->tap.cursor, NULL);
    feed->file = ONS_NONE;
    if (options->close)
        options->close(options->user, &feed->resolved);
}

void ons_feed_free(ons_feed *feed)
{
    close_file(feed);
    ons_tap_free(&feed->tap);
}

onnxsize_status ons_file_allowed(const onnxsize_model *model, const ons_file *file,
                                 onnxsize_error *error)
{
    if (file->form & ONS_LOCATION_ESCAPES && !model->any_location)
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED,
                        "the location %s is outside the model's folder; if you trust the model, "
                        "allow the folder that it leads to",
                        ONS_QUOTE_C(file->location));
    if (file->form & ONS_LOCATION_INVALID)
        return ONS_FAIL(error, ONNXSIZE_ERROR_REFUSED, "the location %s cannot be a file's name",
                        ONS_QUOTE_C(file->location));
    return ONNXSIZE_OK;
}

static onnxsize_status resolve(ons_feed *feed, uint32_t index, onnxsize_error *error)
{
    const onnxsize_open_options *options = &feed->model->options;
    const ons_file *file = &feed->model->files.items[index];
    ONS_TRY(ons_file_allowed(feed->model, file, error));
    if (!options->resolve)
        return ONS_FAIL(error, ONNXSIZE_ERROR_NOT_FOUND,
                        "its data is in %s, but the model has no folder; open it from its path, or "
                        "give it a folder or a resolver",
                        ONS_QUOTE_C(file->location));
    onnxsize_error said;
    said.status = said.code = 0;
    said.message[0] = '\0';
    feed->resolved = (onnxsize_source){.struct_size = sizeof feed->resolved};
    const int32_t code = options->resolve(options->user, file->location, &feed->resolved, &said);
    if (code && !said.status) {
        const onnxsize_status status = ons_callback(code, "resolve", error);
        ons_error_append(error, " on %s", ONS_QUOTE_C(file->location));
        return status;
    }
    if (code) {
        said.message[sizeof said.message - 1] = '\0';
        ons_error_set(error, said.status, "%s", said.message);
        /* Our own resolver's code only repeats its status. */
        if (error)
            error->code = said.code || feed->model->folder.state ? said.code : code;
        return said.status;
    }
    feed->file = index;
    ONS_TRY(ons_source_in(&feed->source, &feed->resolved, error));
    feed->source.name = file->location;
    return ONNXSIZE_OK;
}

/* A file of just the size that the model needs is taken on trust, unread. Any other may be the
 * wrong one, which its first bytes can tell. */
static onnxsize_status check_content(const ons_feed *feed, onnxsize_error *error)
{
    const ons_file *file = &feed->model->files.items[feed->file];
    const uint64_t size = feed->source.size;
    ons_sniffed found = {NULL, false};
    if (size < file->bytes || (size > file->bytes && file->begins_with_numbers))
        ONS_TRY(ons_sniff(&feed->source, &found, error));
    if (!found.what || (size > file->bytes && !found.certain))
        return ONNXSIZE_OK;
    return ONS_FAIL(error, size < file->bytes ? ONNXSIZE_ERROR_TRUNCATED : ONNXSIZE_ERROR_FORMAT,
                    "%s has %s bytes where the model needs %s, and is %s",
                    ONS_QUOTE_C(file->location), ONS_COUNT(size), ONS_COUNT(file->bytes),
                    found.what);
}

static onnxsize_status open_file(ons_feed *feed, const ons_tensor *tensor, onnxsize_error *error)
{
    if (feed->file != tensor->file) {
        close_file(feed);
        onnxsize_status status = resolve(feed, tensor->file, error);
        if (status == ONNXSIZE_OK)
            status = check_content(feed, error);
        if (status != ONNXSIZE_OK) {
            close_file(feed);
            return status;
        }
    }
    if (tensor->offset + tensor->bytes <= feed->source.size)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_TRUNCATED,
                    "%s ends at %s bytes but %s are needed; was the download cut short?",
                    ONS_QUOTE_C(feed->source.name), ONS_COUNT(feed->source.size),
                    ONS_COUNT(feed->model->files.items[feed->file].bytes));
}

onnxsize_status ons_feed_open_file(ons_feed *feed, const ons_tensor *tensor, onnxsize_error *error)
{
    return ons_about_tensor(open_file(feed, tensor, error), ons_tensor_name(tensor), error);
}

/* A trusted tensor's address. */
static const void *address_of(const ons_tensor *tensor)
{
    return (const void *)(uintptr_t)tensor->offset; /* NOLINT(performance-no-int-to-ptr) */
}

const void *ons_tensor_memory(const onnxsize_model *model, const ons_tensor *tensor)
{
    const onnxsize_source *source = &model->source;
    uint64_t offset = tensor->offset;
    if (tensor->flags & ONS_POINTER)
        return tensor->data;
    if (tensor->storage == ONNXSIZE_STORAGE_MEMORY)
        return tensor->flags & ONS_HOST_ORDER && ons_host_is_big_endian() ? NULL
                                                                          : address_of(tensor);
    if (tensor->storage == ONNXSIZE_STORAGE_BOUND) {
        if (tensor->payload->flags & (ONNXSIZE_PAYLOAD_BIG_ENDIAN | ONNXSIZE_PAYLOAD_UNPACKED) ||
            tensor->payload->acquire)
            return NULL;
        source = tensor->payload->source;
        offset = tensor->payload->offset;
    } else if (tensor->storage != ONNXSIZE_STORAGE_RAW && !(tensor->flags & ONS_VERBATIM)) {
        return NULL;
    }
    return source && source->data ? (const char *)source->data + offset : NULL;
}

static onnxsize_status start(ons_feed *feed, const ons_tensor *tensor, onnxsize_error *error)
{
    onnxsize_payload payload = {.type = tensor->type,
                                .rank = tensor->rank,
                                .size = tensor->bytes,
                                .dims = ons_tensor_dims(tensor)};
    if (tensor->flags & ONS_POINTER) {
        payload.data = tensor->data;
    } else if (tensor->storage == ONNXSIZE_STORAGE_BOUND) {
        payload = *tensor->payload;
    } else if (tensor->storage == ONNXSIZE_STORAGE_MEMORY) {
        payload.data = address_of(tensor);
        if (!ons_tensor_memory(feed->model, tensor))
            payload.flags = ONNXSIZE_PAYLOAD_BIG_ENDIAN;
    } else if (tensor->storage == ONNXSIZE_STORAGE_EXTERNAL) {
        ONS_TRY(open_file(feed, tensor, error));
        payload.source = &feed->source;
        payload.offset = tensor->offset;
    } else {
        payload.source = &feed->model->source;
        payload.offset = tensor->offset;
        if (tensor->storage == ONNXSIZE_STORAGE_TYPED && !(tensor->flags & ONS_VERBATIM))
            payload.flags =
                ONS_PAYLOAD_TYPED |
                (ons_type_values_unpacked(tensor->type) ? ONNXSIZE_PAYLOAD_UNPACKED : 0);
    }
    return ons_tap_start(&feed->tap, &payload, error);
}

onnxsize_status ons_feed_start(ons_feed *feed, const ons_tensor *tensor, onnxsize_error *error)
{
    if (feed->tensor == tensor)
        return ONNXSIZE_OK;
    ons_feed_stop(feed);
    ONS_TRY(ons_tensor_has_data(feed->model, tensor, error));
    ONS_TRY(ons_about_tensor(start(feed, tensor, error), ons_tensor_name(tensor), error));
    feed->tensor = tensor;
    return ONNXSIZE_OK;
}

onnxsize_status ons_feed_view(ons_feed *feed, const ons_tensor *tensor, uint64_t offset,
                              uint64_t size, ons_view *view, onnxsize_error *error)
{
    ONS_TRY(ons_feed_start(feed, tensor, error));
    return ons_about_tensor(ons_tap_view(&feed->tap, offset, size, view, error),
                            ons_tensor_name(tensor), error);
}
