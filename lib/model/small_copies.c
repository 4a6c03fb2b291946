/* One loan holds the copies of a batch of tensors, which follow one another in the index. */
#include "model/small_copies.h"

enum { BATCH_TENSORS = 128 };

/* The copies follow it. Each takes at most twice ONS_SMALL_BYTES, with its padding. */
typedef struct batch_loan {
    ons_loan loan;
    uint16_t offsets[BATCH_TENSORS]; /* from the end of this struct */
} batch_loan;

_Static_assert(BATCH_TENSORS * 2 * ONS_SMALL_BYTES <= UINT16_MAX + 1, "the offsets must fit");

/* The alignment that a tensor's copy needs, or 0 if it gets no copy here. A mapped file begins at a
 * multiple of any such alignment, so there the offset alone decides. */
static size_t copy_alignment(const ons_index *index, const ons_tensor *tensor, size_t align)
{
    if (!ons_tensor_lies_raw(tensor) || !tensor->bytes || tensor->bytes > ONS_SMALL_BYTES)
        return 0;
    align = align ? align : ons_element_alignment(tensor);
    return ((uintptr_t)index->source.data + tensor->offset) & (align - 1) ? align : 0;
}

static onnxsize_status fill_batch(const ons_index *index, size_t first, size_t count, size_t align,
                                  batch_loan *batch, onnxsize_error *error)
{
    ons_cursor cursor = ons_index_cursor(index);
    uint8_t *const start = (uint8_t *)(batch + 1);
    uint8_t *next = start;
    onnxsize_status status = ONNXSIZE_OK;
    for (size_t i = 0; i < count && status == ONNXSIZE_OK; i++) {
        const ons_tensor *tensor = &index->tensors.items[first + i];
        const size_t needed = copy_alignment(index, tensor, align);
        if (!needed)
            continue;
        next += (0 - (uintptr_t)next) & (needed - 1);
        batch->offsets[i] = (uint16_t)(next - start);
        status = ons_cursor_read(&cursor, tensor->offset, next, (size_t)tensor->bytes, error);
        next += tensor->bytes;
    }
    ons_cursor_free(&cursor);
    return status;
}

static onnxsize_status make_batch(const onnxsize_model *model, size_t first, size_t align,
                                  ons_loan_key key, batch_loan **made, onnxsize_error *error)
{
    const ons_index *index = &model->index;
    const size_t count = ons_clamp(index->tensors.count - first, BATCH_TENSORS);
    uint64_t size = sizeof **made;
    for (size_t i = first; i < first + count; i++) {
        const size_t needed = copy_alignment(index, &index->tensors.items[i], align);
        size += needed ? needed - 1 + index->tensors.items[i].bytes : 0;
    }
    batch_loan *batch = ons_allocate(&model->heap, size, 1);
    if (!batch)
        return ONS_NO_MEMORY(error);
    batch->loan = (ons_loan){.key = key};
    const onnxsize_status status = fill_batch(index, first, count, align, batch, error);
    if (status == ONNXSIZE_OK)
        *made = ons_loans_add(&model->loans, &model->heap, &batch->loan);
    else
        ons_free(&model->heap, batch);
    return status;
}

onnxsize_status ons_small_copy(const onnxsize_model *model, size_t index, size_t align,
                               const void **copy, onnxsize_error *error)
{
    const onnxsize_source *source = &model->index.source;
    const ons_tensor *tensor = &model->tensors.items[index];
    *copy = NULL;
    /* A caller's callback is asked for no more than the tensor that is wanted. */
    if (!ons_is_one_of_many_small(model, tensor) || align > ONS_SMALL_BYTES ||
        !(source->data || ons_source_file(source)) || !copy_alignment(&model->index, tensor, align))
        return ONNXSIZE_OK;
    const size_t first = index - index % BATCH_TENSORS;
    const ons_loan_key key = {ONS_LOAN_SMALL_COPIES, {first, align}};
    batch_loan *batch = ons_loans_find(&model->loans, &key);
    const onnxsize_status status =
        batch ? ONNXSIZE_OK : make_batch(model, first, align, key, &batch, error);
    if (status != ONNXSIZE_OK)
        return ons_about_tensor(status, ons_tensor_name(tensor), error);
    *copy = (const uint8_t *)(batch + 1) + batch->offsets[index - first];
    return ONNXSIZE_OK;
}
