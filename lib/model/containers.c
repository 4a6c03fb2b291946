/* Listing the tensors of a container: a model's by opening it, and a safetensors file's by finding
 * each pair of offsets in its header. */
#include "model/containers.h"

#include "model/data_file.h"
#include "model/origin.h"
#include "wire/signatures.h"

static ons_text size_key(const uint64_t *size)
{
    return (ons_text){(const char *)size, sizeof *size};
}

static onnxsize_status add_range(ons_container *container, const onnxsize_allocator *heap,
                                 uint64_t offset, uint64_t size, onnxsize_error *error)
{
    return ons_map_add(heap, &container->ranges, offset, size_key(&size)) ? ONNXSIZE_OK
                                                                          : ONS_NO_MEMORY(error);
}

bool ons_container_allows(const ons_container *container, uint64_t offset, uint64_t size)
{
    return !container->what || ons_map_find(&container->ranges, offset, size_key(&size));
}

void ons_container_free(ons_container *container, const onnxsize_allocator *heap)
{
    ons_map_free(heap, &container->ranges);
}

/* ---- Safetensors ---------------------------------------------------------------------------- */

/* What is searched for, with white space left out. Each N stands for a number. */
static const char offsets_pattern[] = "\"data_offsets\":[N,N]";

typedef struct offsets_search {
    const char *next; /* in the pattern */
    uint64_t numbers[2];
    size_t count; /* of numbers that have ended */
} offsets_search;

/* Takes the header's next byte. Returns true if that completes a pair of offsets. */
static bool take_header_byte(offsets_search *search, char byte)
{
    if (byte == ' ' || byte == '\t' || byte == '\n' || byte == '\r')
        return false;
    if (*search->next == 'N') {
        uint64_t *number = &search->numbers[search->count];
        if (byte >= '0' && byte <= '9') {
            *number = ons_min(*number * 10 + (uint64_t)(byte - '0'), ONS_MAX_BYTES);
            return false;
        }
        search->count++;
        search->next++;
    }
    if (!*search->next || byte != *search->next)
        *search = (offsets_search){.next = offsets_pattern};
    if (byte == *search->next)
        search->next++;
    return !*search->next;
}

/* The offsets count from `data_start`, where the header ends. */
static onnxsize_status list_safetensors(ons_container *container, ons_cursor *cursor,
                                        uint64_t data_start, onnxsize_error *error)
{
    offsets_search search = {.next = offsets_pattern};
    const uint64_t *pair = search.numbers;
    ons_view view;
    for (uint64_t at = sizeof(uint64_t); at < data_start; at += view.size) {
        ONS_TRY(ons_cursor_view(cursor, at, 1, data_start - at, &view, error));
        view.size = ons_clamp(data_start - at, view.size);
        for (size_t i = 0; i < view.size; i++)
            if (take_header_byte(&search, (char)view.data[i]) && pair[0] < pair[1])
                ONS_TRY(add_range(container, cursor->heap, data_start + pair[0], pair[1] - pair[0],
                                  error));
    }
    container->what = "a safetensors file";
    return ONNXSIZE_OK;
}

/* ---- Models --------------------------------------------------------------------------------- */

static onnxsize_status list_model(ons_container *container, const onnxsize_allocator *heap,
                                  const onnxsize_source *source, onnxsize_error *error)
{
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.allocator = heap;
    onnxsize_model *model = NULL;
    /* A call that succeeds leaves the caller's error alone. */
    onnxsize_error ours;
    onnxsize_status status = onnxsize_model_open(source, &options, &model, &ours);
    if (status == ONNXSIZE_ERROR_FORMAT || status == ONNXSIZE_ERROR_TRUNCATED ||
        status == ONNXSIZE_ERROR_LIMIT)
        return ONNXSIZE_OK;
    if (status != ONNXSIZE_OK) {
        if (error)
            *error = ours;
        return status;
    }
    container->what = "a model";
    for (size_t i = 0; status == ONNXSIZE_OK && i < model->tensors.count; i++) {
        const ons_tensor *tensor = &model->tensors.items[i];
        if (ons_tensor_lies_raw(tensor))
            status = add_range(container, heap, tensor->offset, tensor->bytes, error);
    }
    onnxsize_model_free(model);
    return status;
}

onnxsize_status ons_container_read(ons_container *container, const onnxsize_allocator *heap,
                                   const onnxsize_source *source, onnxsize_error *error)
{
    *container = (ons_container){0};
    if (source->size < ONS_SAFETENSORS_HEAD)
        return ONNXSIZE_OK;
    ons_cursor cursor = {.heap = heap, .least = ONS_DEFAULT_READ_SIZE};
    ons_cursor_attach(&cursor, source);
    ons_view head = {NULL, 0};
    onnxsize_status status = ons_cursor_view(&cursor, 0, ONS_SAFETENSORS_HEAD, 0, &head, error);
    if (status == ONNXSIZE_OK) {
        const uint64_t data_start = ons_safetensors_data_start(head);
        status = data_start && data_start <= source->size
                     ? list_safetensors(container, &cursor, data_start, error)
                     : list_model(container, heap, source, error);
    }
    ons_cursor_free(&cursor);
    return status;
}

/* ---- A model's data files ------------------------------------------------------------------- */

static onnxsize_status read_data_file(ons_container *container, const onnxsize_allocator *heap,
                                      const ons_origin *origin, onnxsize_error *error)
{
    ons_data_file opened;
    onnxsize_status status = ons_data_file_open(&opened, origin->model, origin->file, NULL);
    if (status != ONNXSIZE_OK)
        return status == ONNXSIZE_ERROR_MEMORY ? ONS_NO_MEMORY(error) : ONNXSIZE_OK;
    status = ons_container_read(container, heap, &opened.source, error);
    ons_data_file_close(&opened);
    return status;
}

static onnxsize_status find_container(ons_containers *containers, const ons_origin *origin,
                                      const ons_container **found, onnxsize_error *error)
{
    const ons_text file = {(const char *)&origin->file, sizeof origin->file};
    ons_map_entry *entry =
        ons_map_add(containers->heap, &containers->numbers, (uintptr_t)origin->model, file);
    if (!entry || !ONS_RESERVE(containers->heap, containers->known, 1))
        return ONS_NO_MEMORY(error);
    if (entry->value == ONS_NONE) {
        entry->value = (uint32_t)containers->known.count;
        ons_container *added = &containers->known.items[containers->known.count++];
        *added = (ons_container){0};
        ONS_TRY(read_data_file(added, containers->heap, origin, error));
    }
    *found = &containers->known.items[entry->value];
    return ONNXSIZE_OK;
}

onnxsize_status ons_containers_check(ons_containers *containers, const onnxsize_model *model,
                                     const ons_tensor *tensor, onnxsize_error *error)
{
    if (tensor->storage != ONNXSIZE_STORAGE_EXTERNAL && tensor->storage != ONNXSIZE_STORAGE_BOUND)
        return ONNXSIZE_OK;
    ons_origin origin;
    ons_origin_of(model, tensor, &origin);
    /* A container begins with its own header, so a file that is used from byte 0 is plain data. */
    if (origin.file == ONS_NONE || !origin.tensor->bytes ||
        origin.model->index.files.items[origin.file].used_from_start)
        return ONNXSIZE_OK;
    const ons_container *container = NULL;
    const onnxsize_status status = find_container(containers, &origin, &container, error);
    if (status != ONNXSIZE_OK)
        return ons_about_tensor(status, ons_tensor_name(tensor), error);
    if (ons_container_allows(container, origin.tensor->offset, origin.tensor->bytes))
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_FORMAT,
                    "tensor %s: %s is %s, and has no tensor of %s bytes at offset %s; it has been "
                    "saved again since this model was made, so make this model from it again",
                    ONS_NAME(ons_tensor_name(tensor)),
                    ONS_PATH(ons_model_file_name(origin.model, origin.file)), container->what,
                    ONS_COUNT(origin.tensor->bytes), ONS_COUNT(origin.tensor->offset));
}

void ons_containers_free(ons_containers *containers)
{
    for (size_t i = 0; i < containers->known.count; i++)
        ons_container_free(&containers->known.items[i], containers->heap);
    ons_free(containers->heap, containers->known.items);
    ons_map_free(containers->heap, &containers->numbers);
}
