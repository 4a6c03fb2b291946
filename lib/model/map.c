/* Lending a tensor's raw bytes: where they lie if that is possible, and otherwise as a copy. A
 * file is mapped once and a tensor is copied once, however often they are asked for. */
#include "base/abi.h"
#include "model/binding.h"
#include "model/origin.h"
#include "model/tensor_reader.h"
#include "model/verify.h"

#define LARGEST_ALIGNMENT (1024 * ONS_MIB)

/* Every copy is aligned to this much, so one copy serves all the usual requests. */
enum { COPY_ALIGNMENT = 64 };

/* From this size on, reading a file into a copy is faster than faulting its pages in. */
#define LONG_COPY (64 * ONS_KIB)

/* The first word of a loan's key. */
enum { MAPPED_FILE, DATA_FILE, BINDING, COPY, LOAN_KINDS };

/* ---- Bytes in place ------------------------------------------------------------------------- */

typedef struct file_loan {
    ons_loan loan;
    ons_mapped_file *mapped;
} file_loan;

/* What opening one of the model's data files gave. */
typedef struct data_file_loan {
    ons_loan loan;
    const uint8_t *data; /* the whole file; NULL if it can only be read */
    uint64_t size;
    const ons_mapped_file *watched; /* to check before each use, or NULL */
    ons_data_file opened;           /* stays open only if the resolver gave memory */
} data_file_loan;

/* Keeps a binding, and so the bytes that it may own, after its tensor is bound anew. */
typedef struct binding_loan {
    ons_loan loan;
    ons_tensor tensor;
} binding_loan;

static void release_file(ons_loan *loan, const onnxsize_allocator *heap)
{
    ons_mapped_file *mapped = ((file_loan *)loan)->mapped;
    mapped->calls->unmap(mapped, heap);
}

static void release_data_file(ons_loan *loan, const onnxsize_allocator *heap)
{
    (void)heap;
    ons_data_file_close(&((data_file_loan *)loan)->opened);
}

static void release_binding(ons_loan *loan, const onnxsize_allocator *heap)
{
    (void)heap;
    ons_bindings_release(&((binding_loan *)loan)->tensor, 1);
}

/* Maps a file, unless the model has mapped it already under any name. Fails if it has changed. */
static onnxsize_status map_file(const onnxsize_model *model, const ons_open_file *file,
                                const ons_mapped_file **mapped, onnxsize_error *error)
{
    ONS_TRY(file->calls->check(file, error));
    const ons_loan_key key = {{MAPPED_FILE, file->stamp, 0}};
    file_loan *loan = ons_loans_find(&model->loans, key);
    if (!loan) {
        loan = ons_allocate(&model->heap, 1, sizeof *loan);
        if (loan)
            *loan = (file_loan){{.key = key, .release = release_file},
                                file->calls->map(file, &model->heap)};
        if (!loan || !loan->mapped) {
            ons_free(&model->heap, loan);
            return ONS_NO_MEMORY(error);
        }
        loan = ons_loans_add(&model->loans, &model->heap, &loan->loan);
    }
    *mapped = loan->mapped;
    return ONNXSIZE_OK;
}

/* A file that is too short for the tensor is not kept, since its download may still finish. */
static onnxsize_status open_data_file(const ons_origin *origin, data_file_loan *loan,
                                      onnxsize_error *error)
{
    const onnxsize_model *model = origin->model;
    ONS_TRY(ons_data_file_open(&loan->opened, model, origin->file, error));
    onnxsize_status status = ons_data_file_holds(&loan->opened, origin->tensor, error);
    if (status != ONNXSIZE_OK) {
        ons_data_file_close(&loan->opened);
        return status;
    }
    loan->data = loan->opened.source.data;
    loan->size = loan->opened.source.size;
    if (loan->data)
        return ONNXSIZE_OK;
    const ons_open_file *file = ons_source_file(&loan->opened.source);
    const ons_mapped_file *mapped = NULL;
    if (file)
        status = map_file(model, file, &mapped, error);
    ons_data_file_close(&loan->opened);
    if (!mapped)
        return status;
    loan->data = mapped->data;
    loan->size = ons_min(loan->size, mapped->size);
    /* A caller's resolver may remove its file on closing it, and then nobody can write to it. */
    if (model->folder || mapped->calls->check_mapped(mapped, NULL) == ONNXSIZE_OK)
        loan->watched = mapped;
    return ONNXSIZE_OK;
}

/* The loan belongs to the model whose file it is, so a model that borrows tensors shares it. */
static onnxsize_status find_data_file(const ons_origin *origin, const data_file_loan **found,
                                      onnxsize_error *error)
{
    const onnxsize_model *model = origin->model;
    const ons_loan_key key = {{DATA_FILE, origin->file, (uintptr_t)model->folder}};
    *found = ons_loans_find(&model->loans, key);
    if (*found) {
        const ons_mapped_file *watched = (*found)->watched;
        return watched ? watched->calls->check_mapped(watched, error) : ONNXSIZE_OK;
    }
    data_file_loan *loan = ons_allocate(&model->heap, 1, sizeof *loan);
    if (!loan)
        return ONS_NO_MEMORY(error);
    *loan = (data_file_loan){.loan = {.key = key, .release = release_data_file}};
    const onnxsize_status status = open_data_file(origin, loan, error);
    if (status == ONNXSIZE_OK)
        *found = ons_loans_add(&model->loans, &model->heap, &loan->loan);
    else
        ons_free(&model->heap, loan);
    return status;
}

/* Sets `*data` to where a raw origin's bytes lie, or leaves it NULL if they can only be read. That
 * includes a file that is too short, which reading then reports. */
static onnxsize_status find_in_place(const ons_origin *origin, const uint8_t **data,
                                     onnxsize_error *error)
{
    const onnxsize_payload *payload = &origin->payload;
    const uint8_t *whole = NULL;
    uint64_t size = 0;
    *data = ons_origin_memory(origin);
    if (*data)
        return ONNXSIZE_OK;
    if (origin->file != ONS_NONE) {
        const data_file_loan *loan = NULL;
        ONS_TRY(find_data_file(origin, &loan, error));
        whole = loan->data;
        size = loan->size;
    } else if (ons_source_file(payload->source)) {
        const ons_mapped_file *mapped = NULL;
        ONS_TRY(map_file(origin->model, ons_source_file(payload->source), &mapped, error));
        whole = mapped->data;
        size = mapped->size;
    }
    if (whole && payload->offset + payload->size <= size)
        *data = whole + payload->offset;
    return ONNXSIZE_OK;
}

static onnxsize_status keep_binding(const onnxsize_model *model, const ons_tensor *tensor,
                                    onnxsize_error *error)
{
    const ons_loan_key key = {{BINDING, (uintptr_t)ons_binding_of(tensor), 0}};
    if (!ons_binding_of(tensor) || ons_loans_find(&model->loans, key))
        return ONNXSIZE_OK;
    binding_loan *loan = ons_allocate(&model->heap, 1, sizeof *loan);
    if (!loan)
        return ONS_NO_MEMORY(error);
    *loan = (binding_loan){{.key = key, .release = release_binding}, *tensor};
    ons_bindings_hold(tensor, 1);
    ons_loans_add(&model->loans, &model->heap, &loan->loan);
    return ONNXSIZE_OK;
}

/* ---- Copies --------------------------------------------------------------------------------- */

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

/* Finds the copy that an earlier call made of the tensor as it is bound now, or gives the key for a
 * new one. A binding's address tells it from any other, since keep_binding keeps it. A plain
 * pointer may have been bound again with new bytes behind it, so those are compared. */
static ons_loan *find_copy(const onnxsize_model *model, const ons_tensor *tensor, size_t align,
                           ons_loan_key *key)
{
    const bool pointer = tensor->flags & ONS_POINTER;
    const void *binding = ons_binding_of(tensor);
    *key = (ons_loan_key){{COPY + LOAN_KINDS * (uint64_t)align, tensor->frame,
                           pointer ? 1 : (uintptr_t)(binding ? binding : model->folder)}};
    for (;; key->words[1] += UINT64_C(1) << 32) {
        ons_loan *loan = ons_loans_find(&model->loans, *key);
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

/* ---- The call ------------------------------------------------------------------------------- */

static onnxsize_status map_tensor(const onnxsize_model *model, const ons_tensor *tensor,
                                  size_t align, onnxsize_mapping *mapping, onnxsize_error *error)
{
    ons_origin origin;
    ons_origin_of(model, tensor, &origin);
    const uint8_t *data = NULL;
    if (tensor->bytes && ons_origin_is_raw(&origin)) {
        ONS_TRY(ons_tensor_has_raw_bytes(model, tensor, error));
        ONS_TRY(
            ons_about_tensor(find_in_place(&origin, &data, error), ons_tensor_name(tensor), error));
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
    onnxsize_mapping ours;
    ONS_TRY(map_tensor(model, tensor, align ? (size_t)align : ons_element_alignment(tensor), &ours,
                       error));
    return ONS_STRUCT_OUT(onnxsize_mapping, mapping, &ours, error);
}
