/* Making a plan, step by step, and answering questions about a finished one. */
#include "plan/planner.h"

#include "base/abi.h"
#include "model/binding.h"
#include "model/origin.h"
#include "model/tensor_reader.h"
#include "model/verify.h"

#define LARGEST_ALIGNMENT (1024 * ONS_MIB)

void onnxsize_plan_options_init(onnxsize_plan_options *options, size_t size)
{
    const onnxsize_plan_options defaults = {.threshold = 1024, .limit = ONNXSIZE_LIMIT};
    ons_struct_init(options, size, &defaults, sizeof defaults);
}

static onnxsize_status plan_options_in(onnxsize_plan_options *ours,
                                       const onnxsize_plan_options *theirs, onnxsize_error *error)
{
    onnxsize_plan_options_init(ours, sizeof *ours);
    ONS_TRY(ons_struct_in(ours, sizeof *ours, theirs, error));
    if (!ours->name)
        ours->name = "model.onnx";
    ONS_TRY(ons_check_option(ours->flags < 2 * ONNXSIZE_PLAN_ADDRESSES, "flags", error));
    ONS_TRY(
        ons_check_option((uint32_t)ours->external <= ONNXSIZE_EXTERNAL_NEVER, "external", error));
    ONS_TRY(ons_check_option(!ours->reserved, "reserved", error));
    ONS_TRY(ons_check_option(ours->align <= LARGEST_ALIGNMENT, "align", error));
    if (!*ours->name || strpbrk(ours->name, "/\\") || !strcmp(ours->name, ".") ||
        !strcmp(ours->name, ".."))
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "the model cannot be named %s; give a file's name, with no slash in it",
                        ONS_QUOTE_C(ours->name));
    return ONNXSIZE_OK;
}

static onnxsize_status verify_tensors(ons_planner *p)
{
    const onnxsize_model *model = p->model;
    ons_cursor cursor = ons_index_cursor(&model->index);
    onnxsize_status status = ONNXSIZE_OK;
    ons_meter meter = {.progress = p->options.progress, .user = p->options.user};
    for (size_t i = 0; i < model->tensors.count && status == ONNXSIZE_OK; i++) {
        status = ons_tensor_verify(model, &model->tensors.items[i], &cursor, &meter, p->error);
        meter.done += model->tensors.items[i].bytes;
    }
    ons_cursor_free(&cursor);
    return status;
}

static bool source_allows_threads(const onnxsize_source *source)
{
    return source->data || source->flags & ONNXSIZE_SOURCE_THREAD_SAFE;
}

/* Notes what a save needs to know. */
static void summarize(onnxsize_plan *plan)
{
    const onnxsize_model *model = plan->model;
    plan->thread_safe =
        source_allows_threads(&model->index.source) &&
        (!model->heap.reallocate || model->index.options.flags & ONNXSIZE_OPEN_THREAD_SAFE);
    for (size_t i = 0; i < plan->count; i++) {
        const ons_slot *slot = &plan->slots[i];
        plan->lacks_data |= plan->tensors[i].storage == ONNXSIZE_STORAGE_MISSING;
        plan->has_addresses |= slot->placement == ONNXSIZE_PLACEMENT_MEMORY;
        plan->keeps_refs |= slot->reason == ONNXSIZE_REASON_KEPT_REFERENCE;
        ons_origin origin;
        ons_origin_of(model, &plan->tensors[i], &origin);
        plan->thread_safe &= ons_origin_allows_threads(&origin);
    }
}

static onnxsize_placement describe_slot(const onnxsize_plan *plan, size_t index)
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
        placement.location =
            slot->output == ONS_NONE
                ? plan->model->index.files.items[plan->tensors[index].file].location
                : plan->outputs.items[slot->output].name;
    return placement;
}

static onnxsize_status make_plan(ons_planner *p)
{
    const onnxsize_model *model = p->model;
    onnxsize_plan *plan = p->plan;
    ONS_TRY(verify_tensors(p));
    const size_t count = model->tensors.count;
    plan->tensors = ons_allocate(p->heap, count, sizeof *plan->tensors);
    /* Until there are classes, zeros say that every tensor stays, in a single file. */
    plan->slots = ons_allocate_zeroed(p->heap, count, sizeof *plan->slots);
    p->rules = ons_allocate_zeroed(p->heap, count, sizeof *p->rules);
    p->sizes = ons_allocate(p->heap, ons_model_frame_count(model), sizeof *p->sizes);
    if (!plan->tensors || !plan->slots || !p->rules || !p->sizes)
        return ONS_NO_MEMORY(p->error);
    plan->count = count;
    if (count)
        memcpy(plan->tensors, model->tensors.items, count * sizeof *plan->tensors);
    ons_bindings_hold(plan->tensors, count);

    ONS_TRY(ons_place(p));
    ONS_TRY(ons_splice(p));
    summarize(plan);
    ONS_TRY(ons_plan_warnings(p));
    for (size_t i = 0; p->options.log && i < plan->count; i++) {
        const onnxsize_tensor tensor = ons_tensor_describe(model, &plan->tensors[i], i);
        const onnxsize_placement placement = describe_slot(plan, i);
        ONS_TRY(
            ons_callback(p->options.log(p->options.user, &tensor, &placement), "log", p->error));
    }
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_plan_create(const onnxsize_model *model,
                                     const onnxsize_plan_options *options, onnxsize_plan **plan,
                                     onnxsize_error *error)
{
    if (plan)
        *plan = NULL;
    if (!model || !plan)
        return ONS_NULL_ARGUMENT(error);
    ons_planner p = {.model = model, .heap = &model->heap, .error = error};
    ONS_TRY(plan_options_in(&p.options, options, error));
    p.plan = ons_allocate_zeroed(p.heap, 1, sizeof *p.plan);
    if (!p.plan)
        return ONS_NO_MEMORY(error);
    p.plan->model = model;
    const onnxsize_status status = make_plan(&p);
    if (status == ONNXSIZE_OK)
        *plan = p.plan;
    else
        onnxsize_plan_free(p.plan);
    ons_free(p.heap, p.classes);
    ons_free(p.heap, p.rules);
    ons_free(p.heap, p.twins);
    ons_free(p.heap, p.sizes);
    ons_free(p.heap, p.name.items);
    ons_free(p.heap, p.key.items);
    ons_map_free(p.heap, &p.files);
    return status;
}

void onnxsize_plan_free(onnxsize_plan *plan)
{
    if (!plan)
        return;
    const onnxsize_allocator *heap = &plan->model->heap;
    ons_bindings_release(plan->tensors, plan->count);
    ons_free(heap, plan->tensors);
    ons_free(heap, plan->slots);
    ons_free(heap, plan->outputs.items);
    ons_free(heap, plan->extents.items);
    ons_free(heap, plan->fresh.items);
    ons_arena_free(heap, &plan->names);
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
                                .name = plan->outputs.items[output].name};
    return ons_struct_out(file, &ours, sizeof ours, error);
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
    const onnxsize_placement placed = describe_slot(plan, (size_t)index);
    if (tensor)
        ONS_TRY(ons_struct_out(tensor, &described, sizeof described, error));
    return placement ? ons_struct_out(placement, &placed, sizeof placed, error) : ONNXSIZE_OK;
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
    onnxsize_status status = ONNXSIZE_OK;
    ons_tensor_reader reader;
    ons_tensor_reader_init(&reader, plan->model);
    for (size_t i = 0; i < plan->count && status == ONNXSIZE_OK; i++)
        status =
            verify_tensor(&reader, &plan->tensors[i], plan->slots[i].output != ONS_NONE, error);
    ons_tensor_reader_free(&reader);
    return status;
}
