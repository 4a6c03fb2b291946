/* Mapping each file once, and checking before each use that it has not changed. */
#include "model/in_place.h"

#include <limits.h>

#include "model/data_file.h"
#include "model/small_copies.h"

enum { MOMENT_MICROSECONDS = 8 };

typedef struct file_loan {
    ons_loan loan;
    ons_mapped_file *mapped;
    ons_hint checked; /* the moment at which the file was last found unchanged */
} file_loan;

/* What opening one of the model's data files gave. */
typedef struct data_file_loan {
    ons_loan loan;
    const uint8_t *data; /* the whole file; NULL if it can only be read */
    uint64_t size;
    file_loan *watched;   /* to check by its path before each use, or NULL */
    ons_data_file opened; /* stays open only if the resolver gave memory */
} data_file_loan;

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

/* Fails if a mapped file has changed: the one that is `open`, or else the one at its path.
 *
 * A check is a system call, which costs ten times as much as the rest of lending a tensor. So the
 * many small tensors of one model share a check if they are asked for in the same period of
 * MOMENT_MICROSECONDS. Little is lost by that, since a file can also change just after a check. */
static onnxsize_status check_unchanged(const ons_origin *origin, file_loan *loan,
                                       const ons_open_file *open, onnxsize_error *error)
{
    const ons_file_calls *calls = loan->mapped->calls;
    const long moment = (long)(calls->microseconds() / MOMENT_MICROSECONDS % LONG_MAX);
    if (ons_is_one_of_many_small(origin->model, origin->tensor) &&
        ons_hint_get(&loan->checked) == moment)
        return ONNXSIZE_OK;
    ONS_TRY(open ? calls->check(open, error) : calls->check_mapped(loan->mapped, error));
    ons_hint_set(&loan->checked, moment);
    return ONNXSIZE_OK;
}

/* Maps a file, unless the model has mapped it already under any name. Fails if it has changed. */
static onnxsize_status map_file(const ons_origin *origin, const ons_open_file *file,
                                file_loan **found, onnxsize_error *error)
{
    const onnxsize_model *model = origin->model;
    const ons_loan_key key = {ONS_LOAN_MAPPED_FILE, {file->stamp}};
    file_loan *loan = ons_loans_find(&model->loans, &key);
    if (!loan) {
        ONS_TRY(file->calls->check(file, error));
        loan = ons_allocate(&model->heap, 1, sizeof *loan);
        if (loan)
            *loan = (file_loan){
                {.key = key, .release = release_file}, file->calls->map(file, &model->heap), {-1}};
        if (!loan || !loan->mapped) {
            ons_free(&model->heap, loan);
            return ONS_NO_MEMORY(error);
        }
        loan = ons_loans_add(&model->loans, &model->heap, &loan->loan);
    }
    *found = loan;
    return check_unchanged(origin, loan, file, error);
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
    file_loan *whole = NULL;
    if (file)
        status = map_file(origin, file, &whole, error);
    ons_data_file_close(&loan->opened);
    if (status != ONNXSIZE_OK || !whole)
        return status;
    const ons_mapped_file *mapped = whole->mapped;
    loan->data = mapped->data;
    loan->size = ons_min(loan->size, mapped->size);
    /* A caller's resolver may remove its file on closing it, and then nobody can write to it. */
    if (model->folder || mapped->calls->check_mapped(mapped, NULL) == ONNXSIZE_OK)
        loan->watched = whole;
    return ONNXSIZE_OK;
}

/* The loan belongs to the model whose file it is, so a model that borrows tensors shares it. */
static onnxsize_status find_data_file(const ons_origin *origin, const data_file_loan **found,
                                      onnxsize_error *error)
{
    const onnxsize_model *model = origin->model;
    const ons_loan_key key = {ONS_LOAN_DATA_FILE, {origin->file, (uintptr_t)model->folder}};
    *found = ons_loans_find(&model->loans, &key);
    if (*found)
        return (*found)->watched ? check_unchanged(origin, (*found)->watched, NULL, error)
                                 : ONNXSIZE_OK;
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

onnxsize_status ons_find_in_place(const ons_origin *origin, const uint8_t **data,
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
        file_loan *loan = NULL;
        ONS_TRY(map_file(origin, ons_source_file(payload->source), &loan, error));
        whole = loan->mapped->data;
        size = loan->mapped->size;
    }
    if (whole && payload->offset + payload->size <= size)
        *data = whole + payload->offset;
    return ONNXSIZE_OK;
}
