/* Two tensors are equal if their bytes lie in the same place, which takes no read to find out, or
 * if their contents compare equal. */
#include "plan/dedup.h"

#include "model/contents.h"
#include "model/data_file.h"
#include "model/origin.h"

/* Sets `*first` to the first tensor that gets its bytes from the very same place, in the same way.
 */
static onnxsize_status first_in_place(const ons_request *r, ons_map *seen, uint32_t *first)
{
    const ons_tensor *tensor = &r->tensors[*first];
    /* Inline tensors never overlap, and the index knows whether those of a file do. */
    if (tensor->storage < ONNXSIZE_STORAGE_EXTERNAL ||
        (tensor->storage == ONNXSIZE_STORAGE_EXTERNAL &&
         !r->model->index.files.items[tensor->file].overlaps))
        return ONNXSIZE_OK;
    ons_origin origin;
    ons_origin_of(r->model, tensor, &origin);
    const onnxsize_payload *payload = &origin.payload;
    const onnxsize_source *source = payload->source;
    /* Nothing says that a callback gives two tensors the same bytes. */
    if (payload->read || payload->acquire || payload->rank > ONS_GATHER_RANK)
        return ONNXSIZE_OK;
    /* Everything besides the place that decides which bytes come out of it. */
    uint64_t facts[10 + 2 * ONS_GATHER_RANK];
    size_t count = 0;
    facts[count++] = tensor->bytes;
    facts[count++] = origin.encoding.typed;
    facts[count++] = (uint32_t)origin.encoding.cast_from;
    facts[count++] = origin.encoding.cast_from ? (uint32_t)payload->type : 0;
    facts[count++] = origin.encoding.cast_from && payload->flags & ONNXSIZE_PAYLOAD_SATURATE;
    if (origin.file != ONS_NONE) {
        origin.file = ons_first_spelling(origin.model, origin.file);
        facts[count++] = origin.file;
        facts[count++] = (uintptr_t)origin.model;
    } else if (!ons_origin_memory(&origin)) {
        facts[count++] = payload->flags;
        facts[count++] = (uint32_t)payload->type;
        facts[count++] = source ? (uintptr_t)source->read : 0;
        facts[count++] = source ? (uintptr_t)source->user : 0;
        facts[count++] = payload->strides != NULL;
        const bool shaped = payload->strides || payload->flags & ONNXSIZE_PAYLOAD_UNPACKED;
        for (size_t i = 0; shaped && i < payload->rank; i++) {
            facts[count++] = (uint64_t)payload->dims[i];
            facts[count++] = payload->strides ? (uint64_t)payload->strides[i] : 0;
        }
    }
    const uint64_t place = (uintptr_t)(source ? source->data : payload->data) + payload->offset;
    ons_map_entry *entry =
        ons_map_add(r->heap, seen, place, (ons_text){(const char *)facts, count * sizeof *facts});
    if (!entry)
        return ONS_NO_MEMORY(r->error);
    if (entry->value == ONS_NONE)
        entry->value = *first;
    *first = entry->value;
    return ONNXSIZE_OK;
}

static onnxsize_status pair_up(const ons_request *r, uint32_t index, uint32_t first,
                               uint32_t **equals)
{
    if (!*equals) {
        *equals = ons_allocate(r->heap, r->count, sizeof **equals);
        if (!*equals)
            return ONS_NO_MEMORY(r->error);
        for (uint32_t i = 0; i < r->count; i++)
            (*equals)[i] = i;
    }
    (*equals)[index] = (*equals)[first];
    return ONNXSIZE_OK;
}

static onnxsize_status find_all(const ons_request *r, const bool *among, ons_map *seen,
                                ons_contents *contents, uint32_t **equals)
{
    for (uint32_t i = 0; i < r->count; ons_contents_pass(contents, &r->tensors[i++])) {
        if (!among[i])
            continue;
        uint32_t first = i;
        ons_content equal = {NULL, NULL};
        if (!(r->options.flags & ONNXSIZE_PLAN_NO_SHARING))
            ONS_TRY(first_in_place(r, seen, &first));
        if (first == i && r->options.flags & ONNXSIZE_PLAN_DEDUP)
            ONS_TRY(
                ons_contents_find(contents, (ons_content){r->model, &r->tensors[i]}, true, &equal));
        if (equal.tensor)
            first = (uint32_t)(equal.tensor - r->tensors);
        if (first != i)
            ONS_TRY(pair_up(r, i, first, equals));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_find_equals(const ons_request *request, const bool *among, uint32_t **equals)
{
    ons_map seen = {0};
    ons_contents contents;
    ons_contents_init(&contents, request->model, request->options.progress, request->options.user,
                      request->error);
    const onnxsize_status status = find_all(request, among, &seen, &contents, equals);
    ons_contents_free(&contents);
    ons_map_free(request->heap, &seen);
    return status;
}
