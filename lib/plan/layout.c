/* One pass over the tensors, in order, that gives each its file and offset and sizes the model. */
#include "plan/planner.h"

#include "model/measure.h"
#include "model/tensor_reader.h"
#include "schema/fields.h"
#include "schema/tensor_encode.h"

/* A cache line for any tensor; for a large one, a boundary that every system can map. */
enum { SMALL_ALIGNMENT = 64, LARGE_ALIGNMENT = 64 * 1024, LARGE_TENSOR = 1024 * 1024 };

/* The shard being filled. */
typedef struct shard {
    uint64_t number;
    uint64_t bytes;
    uint32_t output; /* if all of its tensors share one, and it has one yet */
} shard;

static bool selects(ons_cutoff cutoff, const ons_tensor *tensor, size_t index)
{
    return tensor->bytes > cutoff.bytes || (tensor->bytes == cutoff.bytes && index < cutoff.ties);
}

static uint64_t aligned(const ons_planner *p, const ons_tensor *tensor, uint64_t offset)
{
    if (p->options.align)
        return ons_round_up(offset, p->options.align);
    return tensor->bytes < LARGE_TENSOR ? ons_round_up(offset, SMALL_ALIGNMENT)
                                        : ons_round_up(offset, LARGE_ALIGNMENT);
}

/* Finds the place that a tensor would get, after the others. `*next` becomes its shard. */
static onnxsize_status find_room(ons_planner *p, size_t index, shard *next, ons_slot *slot)
{
    const ons_tensor *tensor = &p->plan->tensors[index];
    const uint64_t most = p->options.shard_size;
    uint64_t end = aligned(p, tensor, next->bytes) + tensor->bytes;
    if (next->bytes && (p->options.flags & ONNXSIZE_PLAN_FILE_PER_TENSOR || (most && end > most))) {
        *next = (shard){next->number + 1, 0, ONS_NONE};
        end = tensor->bytes;
    }
    next->bytes = end;
    const bool by_tensor = p->options.locate || p->options.flags & ONNXSIZE_PLAN_FILE_PER_TENSOR;
    if (by_tensor || (next->output == ONS_NONE && next->number != p->named_shard)) {
        ONS_TRY(ons_name_file(p, index, next->number, &next->output));
        p->named_shard = next->number;
    }
    slot->output = next->output;
    slot->offset = slot->output == ONS_NONE
                       ? 0
                       : aligned(p, tensor, p->plan->outputs.items[slot->output].bytes);
    return ONNXSIZE_OK;
}

/* Moves a tensor to a data file, and sets `*size` to what it then takes in the model. Does neither
 * unless that is less than `bound`. */
static onnxsize_status move_out(ons_planner *p, size_t index, uint64_t bound, shard *current,
                                uint64_t *size)
{
    onnxsize_plan *plan = p->plan;
    const ons_tensor *tensor = &plan->tensors[index];
    uint32_t *home = p->twins ? &p->homes[p->twins[index]] : NULL;
    ons_slot slot = plan->slots[index];
    shard next = *current;
    if (home && *home != ONS_NONE) {
        slot.output = plan->slots[*home].output;
        slot.offset = plan->slots[*home].offset;
        slot.shares = *home;
    } else {
        ONS_TRY(find_room(p, index, &next, &slot));
    }
    const size_t name_size =
        slot.output == ONS_NONE ? p->name.count : strlen(plan->outputs.items[slot.output].name);
    const uint64_t moved = tensor->kept + ons_reference_size(name_size, slot.offset, tensor->bytes);
    if (moved >= bound)
        return ONNXSIZE_OK;

    if (slot.output == ONS_NONE) {
        ONS_TRY(ons_add_file(p, &next.output));
        slot.output = next.output;
    }
    if (slot.shares == ONS_NONE) {
        plan->outputs.items[slot.output].bytes = slot.offset + tensor->bytes;
        if (home)
            *home = (uint32_t)index;
    }
    slot.placement = ONNXSIZE_PLACEMENT_EXTERNAL;
    plan->slots[index] = slot;
    *current = next;
    *size = moved;
    return ONNXSIZE_OK;
}

/* For a tensor whose place is the planner's to choose. */
static uint8_t reason_for(const ons_planner *p, size_t index, bool selected)
{
    const bool moved = p->plan->slots[index].placement == ONNXSIZE_PLACEMENT_EXTERNAL;
    if (selected && !moved)
        return ONNXSIZE_REASON_TINY;
    if (p->rules[index] == ONS_LAST_RESORT)
        return moved ? ONNXSIZE_REASON_LAST_RESORT : ONNXSIZE_REASON_NOT_LOADED;
    if (!moved)
        return p->single_file ? ONNXSIZE_REASON_SINGLE_FILE : ONNXSIZE_REASON_BELOW_THRESHOLD;
    return p->plan->tensors[index].bytes >= p->options.threshold ? ONNXSIZE_REASON_THRESHOLD
                                                                 : ONNXSIZE_REASON_TO_FIT;
}

static onnxsize_status lay_out_tensor(ons_planner *p, const ons_choice *choice, size_t index,
                                      shard *current)
{
    const ons_tensor *tensor = &p->plan->tensors[index];
    const uint8_t rule = p->rules[index];
    ons_slot *slot = &p->plan->slots[index];
    uint64_t *size = &p->sizes[tensor->frame];
    *slot = (ons_slot){ONNXSIZE_NONE, ONS_NONE, ONS_NONE, ONNXSIZE_PLACEMENT_INLINE, slot->reason};
    if (p->twins)
        p->homes[index] = ONS_NONE;
    if (rule == ONS_KEEPS) {
        slot->placement = tensor->storage == ONNXSIZE_STORAGE_MEMORY ? ONNXSIZE_PLACEMENT_MEMORY
                                                                     : ONNXSIZE_PLACEMENT_EXTERNAL;
        slot->offset = tensor->offset;
        return ONNXSIZE_OK;
    }
    if (rule == ONS_ADDRESSED) {
        slot->placement = ONNXSIZE_PLACEMENT_MEMORY;
        slot->offset = (uintptr_t)ons_tensor_memory(p->model, tensor);
        *size = tensor->kept +
                ons_reference_size(strlen(ONS_ADDRESS_LOCATION), slot->offset, tensor->bytes);
        return ONNXSIZE_OK;
    }
    *size = ons_inline_size(tensor);
    if (rule == ONS_STAYS)
        return ONNXSIZE_OK;
    if (rule == ONS_MOVES)
        return move_out(p, index, UINT64_MAX, current, size);
    const bool selected =
        selects(rule == ONS_MAY_MOVE ? choice->safe : choice->last_resort, tensor, index);
    if (selected) {
        const uint64_t staying =
            *size == ONS_UNTOUCHED ? p->model->index.frames.items[tensor->frame].size : *size;
        ONS_TRY(move_out(p, index, choice->thrifty ? staying : UINT64_MAX, current, size));
    }
    slot->reason = reason_for(p, index, selected);
    return ONNXSIZE_OK;
}

onnxsize_status ons_lay_out(ons_planner *p, const ons_choice *choice)
{
    onnxsize_plan *plan = p->plan;
    plan->outputs.count = 0;
    p->named_shard = UINT64_MAX;
    ons_arena_free(p->heap, &plan->names);
    ons_map_free(p->heap, &p->files);
    const char *name =
        ons_arena_copy(p->heap, &plan->names, p->options.name, strlen(p->options.name));
    if (!name || !ONS_RESERVE(p->heap, plan->outputs, 1))
        return ONS_NO_MEMORY(p->error);
    plan->outputs.items[plan->outputs.count++] = (ons_output){.name = name};

    shard current = {0, 0, ONS_NONE};
    ons_sizes_clear(p->model, p->sizes);
    for (size_t i = 0; i < plan->count; i++)
        ONS_TRY(lay_out_tensor(p, choice, i, &current));
    plan->outputs.items[0].bytes = ons_sizes_resize(p->model, p->sizes);
    return ONNXSIZE_OK;
}
