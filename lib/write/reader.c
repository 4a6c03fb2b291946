/* Opening readers, and pulling from them. */
#include "base/abi.h"
#include "model/binding.h"
#include "model/origin.h"
#include "model/verify.h"
#include "write/push.h"

static onnxsize_status new_reader(const onnxsize_model *model, onnxsize_reader **reader,
                                  onnxsize_error *error)
{
    *reader = ons_allocate_zeroed(&model->heap, 1, sizeof **reader);
    if (!*reader)
        return ONS_NO_MEMORY(error);
    (*reader)->cursor = ons_index_cursor(&model->index);
    ons_tensor_reader_init(&(*reader)->tensors, model);
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_reader_open_output(const onnxsize_plan *plan, uint64_t output,
                                            onnxsize_reader **reader, onnxsize_error *error)
{
    if (reader)
        *reader = NULL;
    if (!plan || !reader)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(output, plan->outputs.count, "output", error));
    ONS_TRY(new_reader(plan->model, reader, error));
    (*reader)->plan = plan;
    ons_reader_turn(*reader, output);
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_reader_open_tensor(const onnxsize_model *model, uint64_t index,
                                            onnxsize_reader **reader, onnxsize_error *error)
{
    if (reader)
        *reader = NULL;
    if (!model || !reader)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(index, model->tensors.count, "tensor", error));
    const ons_tensor *tensor = &model->tensors.items[index];
    ONS_TRY(ons_tensor_has_raw_bytes(model, tensor, error));
    ONS_TRY(new_reader(model, reader, error));
    ons_bindings_hold(tensor, 1);
    (*reader)->tensor = *tensor;
    (*reader)->size = tensor->bytes;
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_reader_open_range(const onnxsize_model *model, uint64_t index,
                                           onnxsize_range *range, onnxsize_reader **reader,
                                           onnxsize_error *error)
{
    if (reader)
        *reader = NULL;
    if (!model || !range || !reader)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(onnxsize_reader_open_tensor(model, index, reader, error));
    onnxsize_reader *opened = *reader;
    onnxsize_range found = {.size = opened->size};
    ons_origin origin;
    ons_origin_of(model, &opened->tensor, &origin);
    onnxsize_status status = ONNXSIZE_OK;
    if (opened->size && ons_origin_is_raw(&origin)) {
        status = ons_tensor_reader_open_file(&opened->tensors, &opened->tensor, error);
        if (origin.file != ONS_NONE)
            origin.payload.source = &opened->tensors.file.source;
        else if (origin.payload.source)
            status = ons_source_check(origin.payload.source, error);
        found.offset = origin.payload.offset;
        found.source = origin.payload.source;
        found.data = ons_origin_memory(&origin);
    }
    if (status == ONNXSIZE_OK)
        status = ONS_STRUCT_OUT(onnxsize_range, range, &found, error);
    if (status != ONNXSIZE_OK) {
        onnxsize_reader_free(opened);
        *reader = NULL;
    }
    return status;
}

void onnxsize_reader_free(onnxsize_reader *reader)
{
    if (!reader)
        return;
    const onnxsize_allocator *heap = reader->cursor.heap;
    ons_tensor_reader_free(&reader->tensors);
    ons_bindings_release(&reader->tensor, 1);
    ons_cursor_free(&reader->cursor);
    ons_free(heap, reader->joined.items);
    ons_free(heap, reader);
}

/* A pull is a push to a target that fills the caller's buffer. `user` points to the next byte. */
static onnxsize_status fill_from_memory(void *user, const void *bytes, size_t size,
                                        onnxsize_error *error)
{
    char **next = user;
    (void)error;
    memcpy(*next, bytes, size);
    *next += size;
    return ONNXSIZE_OK;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): other targets lower `*size` */
static onnxsize_status fill_from_source(void *user, const onnxsize_source *source, uint64_t offset,
                                        uint64_t *size, onnxsize_error *error)
{
    char **next = user;
    ONS_TRY(ons_source_read(source, offset, *next, (size_t)*size, error));
    *next += *size;
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_reader_read(onnxsize_reader *reader, uint64_t offset, void *buffer,
                                     size_t *size, onnxsize_error *error)
{
    if (!reader || !size || (!buffer && *size))
        return ONS_NULL_ARGUMENT(error);
    char *next = buffer;
    const ons_target target = {fill_from_memory, fill_from_source, &next, true};
    *size = offset < reader->size ? ons_clamp(reader->size - offset, *size) : 0;
    return ons_reader_push(reader, offset, *size, &target, error);
}
