/* Only the needed files that the last layout refers to are kept, and the slots are renumbered. */
#include "plan/publish.h"

static bool copy_name(const onnxsize_allocator *heap, onnxsize_plan *plan, const char **name)
{
    *name = ons_arena_copy(heap, &plan->arena, *name, strlen(*name));
    return *name;
}

/* `*number` is the number in the plan of the candidates' file `file`. If it is ONS_NONE, this adds
 * that file to the plan and sets it. */
static bool publish_file(const ons_layout *layout, onnxsize_plan *plan, uint32_t *number,
                         uint32_t file)
{
    if (*number != ONS_NONE)
        return true;
    *number = (uint32_t)plan->files.count;
    ons_needed_file *copy = &plan->files.items[plan->files.count++];
    *copy = layout->candidates.files.items[file];
    return copy_name(layout->request->heap, plan, &copy->name);
}

/* A tensor that is larger than a shard is allowed a file of its own size. */
static uint64_t data_limit(const ons_request *r, const ons_output *output)
{
    const uint64_t limit = ons_shard_limit(&r->options);
    return limit ? ons_max(limit, output->bytes) : ONNXSIZE_NONE;
}

onnxsize_status ons_layout_publish(const ons_layout *layout, onnxsize_plan *plan)
{
    const ons_request *r = layout->request;
    const ons_outputs *outputs = &layout->namer.outputs;
    const ons_needed_files *files = &layout->candidates.files;
    plan->outputs.count = plan->files.count = 0;
    uint32_t *numbers = ons_allocate(r->heap, files->count, sizeof *numbers);
    bool done = numbers && ONS_RESERVE(r->heap, plan->outputs, outputs->count) &&
                (!files->count || ONS_RESERVE(r->heap, plan->files, files->count));
    if (done)
        memset(numbers, 0xff, files->count * sizeof *numbers);
    for (size_t i = 0; done && i < outputs->count; i++) {
        ons_output *output = &plan->outputs.items[plan->outputs.count++];
        *output = outputs->items[i];
        output->limit = i ? data_limit(r, output) : r->options.limit;
        done = copy_name(r->heap, plan, &output->name);
    }
    for (size_t i = 0; done && files->count && i < r->count; i++) {
        ons_slot *slot = &plan->slots[i];
        if (slot->file == ONS_NONE)
            continue;
        done = publish_file(layout, plan, &numbers[slot->file], slot->file);
        slot->file = numbers[slot->file];
        uint64_t *bytes = &plan->files.items[slot->file].bytes;
        *bytes = ons_max(*bytes, r->tensors[i].bytes ? slot->offset + r->tensors[i].bytes : 0);
    }
    for (uint32_t i = 0; done && i < files->count; i++)
        if (files->items[i].kind == ONNXSIZE_FILE_SIDE)
            done = publish_file(layout, plan, &numbers[i], i);
    ons_free(r->heap, numbers);
    return done ? ONNXSIZE_OK : ONS_NO_MEMORY(r->error);
}
