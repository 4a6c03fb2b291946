/* Answering questions about a finished plan. */
#include "plan/plan.h"

#include "base/abi.h"
#include "model/binding.h"
#include "model/containers.h"
#include "model/tensor_reader.h"
#include "model/verify.h"

onnxsize_placement ons_plan_placement(const onnxsize_plan *plan, size_t index)
{
    const ons_slot *slot = &plan->slots[index];
    onnxsize_placement placement = {
        .struct_size = sizeof placement,
        .placement = slot->placement,
        .reason = slot->reason,
        .output = slot->output == ONS_NONE ? ONNXSIZE_NONE : slot->output,
        .offset = slot->offset,
        .shares = slot->shares == ONS_NONE ? ONNXSIZE_NONE : slot->shares};
    if (slot->placement == ONNXSIZE_PLACEMENT_EXTERNAL)
        placement.location = slot->output == ONS_NONE ? plan->files.items[slot->file].name
                                                      : plan->outputs.items[slot->output].name;
    return placement;
}

void onnxsize_plan_free(onnxsize_plan *plan)
{
    if (!plan)
        return;
    const onnxsize_allocator *heap = &plan->model->heap;
    if (plan->edited)
        ons_bindings_release(plan->edited, plan->count);
    ons_free(heap, plan->edited);
    ons_free(heap, plan->slots);
    ons_free(heap, plan->outputs.items);
    ons_free(heap, plan->extents.items);
    ons_free(heap, plan->fresh.items);
    ons_free(heap, plan->files.items);
    ons_free(heap, (void *)plan->positions);
    ons_arena_free(heap, &plan->arena);
    ons_free(heap, plan);
}

uint64_t onnxsize_plan_output_count(const onnxsize_plan *plan)
{
    return plan ? plan->outputs.count : 0;
}

onnxsize_status onnxsize_plan_output(const onnxsize_plan *plan, uint64_t output,
                                     onnxsize_file *file, onnxsize_error *error)
{
    if (!plan || !file)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(output, plan->outputs.count, "output", error));
    const onnxsize_file ours = {.bytes = plan->outputs.items[output].bytes,
                                .name = plan->outputs.items[output].name,
                                .kind = output ? ONNXSIZE_FILE_DATA : ONNXSIZE_FILE_MODEL,
                                .limit = plan->outputs.items[output].limit};
    return ONS_STRUCT_OUT(onnxsize_file, file, &ours, error);
}

uint64_t onnxsize_plan_file_count(const onnxsize_plan *plan)
{
    return plan ? plan->files.count : 0;
}

onnxsize_status onnxsize_plan_file(const onnxsize_plan *plan, uint64_t index, onnxsize_file *file,
                                   onnxsize_error *error)
{
    if (!plan || !file)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(index, plan->files.count, "file", error));
    const ons_needed_file *needed = &plan->files.items[index];
    const onnxsize_file ours = {
        .bytes = needed->bytes, .name = needed->name, .kind = needed->kind, .limit = ONNXSIZE_NONE};
    return ONS_STRUCT_OUT(onnxsize_file, file, &ours, error);
}

uint64_t onnxsize_plan_tensor_count(const onnxsize_plan *plan)
{
    return plan ? plan->count : 0;
}

onnxsize_status onnxsize_plan_tensor(const onnxsize_plan *plan, uint64_t index,
                                     onnxsize_tensor *tensor, onnxsize_placement *placement,
                                     onnxsize_error *error)
{
    if (!plan)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_index(index, plan->count, "tensor", error));
    const onnxsize_tensor described =
        ons_tensor_describe(plan->model, &plan->tensors[index], (size_t)index);
    const onnxsize_placement placed = ons_plan_placement(plan, (size_t)index);
    if (tensor)
        ONS_TRY(ONS_STRUCT_OUT(onnxsize_tensor, tensor, &described, error));
    return placement ? ONS_STRUCT_OUT(onnxsize_placement, placement, &placed, error) : ONNXSIZE_OK;
}

const ons_extent *ons_plan_extent_at(const onnxsize_plan *plan, const ons_output *output,
                                     uint64_t offset)
{
    const ons_extent *first = plan->extents.items + output->first;
    for (size_t count = output->count; count;) {
        const ons_extent *middle = first + count / 2;
        const bool before = middle->start + middle->size <= offset;
        first = before ? middle + 1 : first;
        count = before ? count - count / 2 - 1 : count / 2;
    }
    return first;
}

static onnxsize_status verify_tensor(ons_tensor_reader *reader, const ons_tensor *tensor, bool read,
                                     onnxsize_error *error)
{
    if (tensor->storage == ONNXSIZE_STORAGE_MISSING)
        return ons_tensor_has_data(reader->model, tensor, error);
    if (read && tensor->bytes)
        return ons_tensor_reader_open_file(reader, tensor, error);
    return ONNXSIZE_OK;
}

onnxsize_status ons_plan_verify_range(const onnxsize_plan *plan, const ons_output *output,
                                      uint64_t offset, uint64_t size, onnxsize_error *error)
{
    const ons_extent *end = plan->extents.items + output->first + output->count;
    onnxsize_status status = ONNXSIZE_OK;
    ons_tensor_reader reader;
    ons_tensor_reader_init(&reader, plan->model);
    for (const ons_extent *extent = ons_plan_extent_at(plan, output, offset);
         size && extent < end && extent->start < offset + size && status == ONNXSIZE_OK; extent++)
        if (extent->kind == ONS_FROM_TENSOR)
            status = verify_tensor(&reader, &plan->tensors[extent->from], true, error);
    ons_tensor_reader_free(&reader);
    return status;
}

onnxsize_status onnxsize_plan_verify(const onnxsize_plan *plan, onnxsize_error *error)
{
    if (!plan)
        return ONS_NULL_ARGUMENT(error);
    if (plan->outputs.items[0].written)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "this plan describes what a writer has written, and cannot give those "
                        "bytes again");
    onnxsize_status status = ONNXSIZE_OK;
    ons_tensor_reader reader;
    ons_tensor_reader_init(&reader, plan->model);
    ons_containers containers = {.heap = &plan->model->heap};
    for (size_t i = 0; i < plan->count && status == ONNXSIZE_OK; i++) {
        const ons_tensor *tensor = &plan->tensors[i];
        if (plan->slots[i].file == ONS_NONE)
            status = verify_tensor(&reader, tensor, plan->slots[i].output != ONS_NONE, error);
        if (status == ONNXSIZE_OK)
            status = ons_containers_check(&containers, plan->model, tensor, error);
    }
    ons_containers_free(&containers);
    ons_tensor_reader_free(&reader);
    return status;
}
