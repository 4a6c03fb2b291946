/* Lending a tensor's raw bytes: where they lie if that is possible, and otherwise as a copy. A
 * file is mapped once and a tensor is copied once, however often they are asked for. */
#include "base/abi.h"
#include "model/binding.h"
#include "model/in_place.h"
#include "model/small_copies.h"
#include "model/tensor_reader.h"
#include "model/verify.h"

#define LARGEST_ALIGNMENT (1024 * ONS_MIB)

/* Every copy is aligned to this much, so one copy serves all the usual requests. */
enum { COPY_ALIGNMENT = 64 };

/* From this size on, reading a file into a copy is faster than faulting its pages in. */
#define LONG_COPY (64 * ONS_KIB)

/* Keeps a binding, and so the bytes that it may own, after its tensor is bound anew. */
typedef struct binding_loan {
    ons_loan loan;
    ons_tensor tensor;
} binding_loan;

static void release_binding(ons_loan *loan, const onnxsize_allocator *heap)
{
    (void)heap;
    ons_bindings_release(&((binding_loan *)loan)->tensor, 1);
}

static onnxsize_status keep_binding(const onnxsize_model *model, const ons_tensor *tensor,
                                    onnxsize_error *error)
{
    const ons_loan_key key = {ONS_LOAN_BINDING, {(uintptr_t)ons_binding_of(tensor)}};
    if (!ons_binding_of(tensor) || ons_loans_find(&model->loans, &key))
        return ONNXSIZE_OK;
    binding_loan *loan = ons_allocate(&model->heap, 1, sizeof *loan);
    if (!loan)
        return ONS_NO_MEMORY(error);
    *loan = (binding_loan){{.key = key, .release = release_binding}, *tensor};
    ons_bindings_hold(tensor, 1);
    ons_loans_add(&model->loans, &model->heap, &loan->loan);
    return ONNXSIZE_OK;
}

/* A copy follows its ons_loan in one block, after padding. */
static uint8_t *copy_in(ons_loan *loan, size_t align)
{
    uint8_t *after = (uint8_t *)(loan + 1);
    return after + (align - (uintptr_t)after % align) % align;
}

static onnxsize_status read_all(const onnxsize_model *model, const ons_tensor *tensor, uint8_t *out,
                                onnxsize_error *error)
{
    ons_tensor_reader reader;
    ons_tensor_reader_init(&reader, model);
    const onnxsize_status status = ons_tensor_reader_copy(&reader, tensor, out, error);
    ons_tensor_reader_free(&reader);
    return status;
}

/* Finds the copy that an earlier call made of the tensor as it is now, or gives the key for a new
 * one. A tensor's bytes change with its binding, or with the model's folder; the model keeps both,
 * so their addresses are never used twice. A plain pointer may have been bound again with new bytes
 * behind it, so there the bytes are compared, and each version has its own key. */
static ons_loan *find_copy(const onnxsize_model *model, const ons_tensor *tensor, size_t align,
                           ons_loan_key *key)
{
    const bool pointer = tensor->flags & ONS_POINTER;
    const void *binding = ons_binding_of(tensor);
    const void *giver = pointer ? tensor->data : binding ? binding : model->folder;
    for (uint64_t version = pointer;; version++) {
        *key = (ons_loan_key){ONS_LOAN_COPY, {tensor->frame, align, (uintptr_t)giver, version}};
        ons_loan *loan = ons_loans_find(&model->loans, key);
        if (!loan || !pointer || !tensor->bytes ||
            !memcmp(copy_in(loan, align), tensor->data, (size_t)tensor->bytes))
            return loan;
    }
}

/* `misaligned` is where the bytes lie, or NULL. */
static onnxsize_status make_copy(const onnxsize_model *model, const ons_tensor *tensor,
                                 const uint8_t *misaligned, size_t align, ons_loan **copy,
                                 onnxsize_error *error)
{
    ons_loan_key key;
    *copy = find_copy(model, tensor, align, &key);
    if (*copy)
        return ONNXSIZE_OK;
    if (!misaligned)
        ONS_TRY(ons_tensor_has_raw_bytes(model, tensor, error));
    ONS_TRY(keep_binding(model, tensor, error));
    ons_loan *loan = ons_allocate(&model->heap, sizeof *loan + align + tensor->bytes, 1);
    if (!loan)
        return ONS_NO_MEMORY(error);
    *loan = (ons_loan){.key = key};
    onnxsize_status status = ONNXSIZE_OK;
    if (misaligned && tensor->bytes < LONG_COPY)
        memcpy(copy_in(loan, align), misaligned, (size_t)tensor->bytes);
    else if (tensor->bytes)
        status = read_all(model, tensor, copy_in(loan, align), error);
    if (status == ONNXSIZE_OK)
        *copy = ons_loans_add(&model->loans, &model->heap, loan);
    else
        ons_free(&model->heap, loan);
    return status;
}

static onnxsize_status map_tensor(const onnxsize_model *model, const ons_tensor *tensor,
                                  size_t align, onnxsize_mapping *mapping, onnxsize_error *error)
{
    ons_origin origin;
    ons_origin_of(model, tensor, &origin);
    const uint8_t *data = NULL;
    if (tensor->bytes && ons_origin_is_raw(&origin)) {
        ONS_TRY(ons_tensor_has_raw_bytes(model, tensor, error));
        ONS_TRY(ons_about_tensor(ons_find_in_place(&origin, &data, error), ons_tensor_name(tensor),
                                 error));
    }
    *mapping = (onnxsize_mapping){.size = tensor->bytes, .data = data};
    if (data && (uintptr_t)data % align == 0)
        return origin.payload.data ? keep_binding(model, tensor, error) : ONNXSIZE_OK;
    /* An empty tensor takes this way too, so that its pointer is aligned and not NULL. */
    ons_loan *copy = NULL;
    align = align < COPY_ALIGNMENT ? COPY_ALIGNMENT : align;
    ONS_TRY(make_copy(model, tensor, data, align, &copy, error));
    mapping->data = copy_in(copy, align);
    mapping->copied = tensor->bytes != 0;
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_model_map(const onnxsize_model *model, uint64_t index, uint64_t align,
                                   onnxsize_mapping *mapping, onnxsize_error *error)
{
    if (!model || !mapping)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(index, model->tensors.count, "tensor", error));
    if (align & (align - 1) || align > LARGEST_ALIGNMENT)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "the alignment must be 0 or a power of two up to 1 GiB, and is %s",
                        ONS_COUNT(align));
    const ons_tensor *tensor = &model->tensors.items[index];
    onnxsize_mapping ours = {.copied = 1, .size = tensor->bytes};
    ONS_TRY(ons_small_copy(model, (size_t)index, (size_t)align, &ours.data, error));
    if (!ours.data)
        ONS_TRY(map_tensor(model, tensor, align ? (size_t)align : ons_element_alignment(tensor),
                           &ours, error));
    return ONS_STRUCT_OUT(onnxsize_mapping, mapping, &ours, error);
}
