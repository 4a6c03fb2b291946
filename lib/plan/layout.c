/* One pass over the tensors, in order. Safetensors files take more passes, since they have no
 * padding and are aligned by the order of their tensors. */
#include "plan/layout.h"

#include "model/measure.h"
#include "plan/padding.h"
#include "rules/web.h"
#include "schema/fields.h"
#include "schema/tensor_encode.h"

/* A cache line for any tensor; for a large one, a boundary that every system can map. */
enum { SMALL_ALIGNMENT = 64, LARGE_ALIGNMENT = 64 * 1024, LARGE_TENSOR = 1024 * 1024 };

typedef struct pass {
    ons_layout *layout;
    const ons_request *request;
    ons_shard current;
    ons_shard next;      /* the shard as it will be if the tensor at hand moves */
    uint64_t named;      /* the shard that the namer last made a name for */
    uint64_t shard_size; /* or 0 */
    bool safetensors;    /* shards count a header, since `location` names a safetensors file */
} pass;

void ons_layout_init(ons_layout *layout, const ons_request *request)
{
    *layout = (ons_layout){.request = request,
                           .namer = {.request = request, .needed = &layout->candidates.files},
                           .safetensors = {.request = request, .text = {.heap = request->heap}},
                           .appending = {.output = ONS_NONE}};
    const ons_layout *appended = request->destination.appended;
    if (appended) {
        layout->appending = appended->appending;
        layout->namer.earlier = &appended->namer;
        layout->namer.name_is_free = appended->namer.name_is_free;
        layout->namer.user = appended->namer.user;
    }
}

onnxsize_status ons_layout_begin(ons_layout *layout, ons_slot *slots)
{
    const ons_request *r = layout->request;
    layout->slots = slots;
    layout->sizes = ons_allocate(r->heap, ons_model_frame_count(r->model), sizeof *layout->sizes);
    if (!layout->sizes)
        return ONS_NO_MEMORY(r->error);
    return ons_candidates_list_side_files(&layout->candidates, r);
}

void ons_layout_free(ons_layout *layout)
{
    const onnxsize_allocator *heap = layout->request->heap;
    ons_candidates_free(&layout->candidates, heap);
    ons_namer_free(&layout->namer);
    ons_safetensors_free(&layout->safetensors);
    ons_free(heap, layout->sizes);
    ons_free(heap, layout->homes);
}

static uint64_t alignment(const ons_request *r, const ons_tensor *tensor)
{
    if (r->options.align)
        return r->options.align;
    return tensor->bytes < LARGE_TENSOR ? SMALL_ALIGNMENT : LARGE_ALIGNMENT;
}

static uint64_t aligned(const ons_request *r, const ons_tensor *tensor, uint64_t offset)
{
    const uint64_t unit = alignment(r, tensor);
    return unit & (unit - 1) ? ons_round_up(offset, unit) : (offset + unit - 1) & ~(unit - 1);
}

/* The largest power of two that divides a tensor's size, capped at the alignment that it wants.
 * If tensors lie end to end in falling order of this number, each starts at a multiple of its own.
 */
static uint64_t packed_alignment(const ons_request *r, const ons_tensor *tensor)
{
    const uint64_t wanted = alignment(r, tensor);
    const uint64_t bits =
        tensor->bytes | ons_max(wanted & (0 - wanted), SMALL_ALIGNMENT) | LARGE_ALIGNMENT;
    return bits & (0 - bits);
}

/* Adds a tensor to a shard of a safetensors file, and sets `*size` to the most that the file would
 * then take. */
static onnxsize_status add_entry(const pass *p, size_t index, ons_shard *to, uint64_t *size)
{
    const ons_tensor *tensor = &p->request->tensors[index];
    ONS_TRY(ons_safetensors_entry_size(&p->layout->safetensors, index, p->shard_size, size));
    to->bytes += tensor->bytes;
    to->header += *size;
    to->padding =
        ons_max(ons_max(to->padding, SMALL_ALIGNMENT), packed_alignment(p->request, tensor));
    *size = ons_round_up(ONS_SAFETENSORS_START + to->header, to->padding) + to->bytes;
    return ONNXSIZE_OK;
}

/* Sets `p->next` to the shard that a tensor would fall in, with that tensor added. */
static onnxsize_status find_shard(pass *p, size_t index, bool alone)
{
    const ons_tensor *tensor = &p->request->tensors[index];
    ons_shard *next = &p->next;
    for (*next = p->current;; *next = (ons_shard){.number = next->number + 1, .output = ONS_NONE}) {
        const bool empty = !next->bytes;
        uint64_t size = 0;
        if (p->safetensors)
            ONS_TRY(add_entry(p, index, next, &size));
        else
            size = next->bytes = aligned(p->request, tensor, next->bytes) + tensor->bytes;
        if (empty || (!alone && size <= p->shard_size))
            return ONNXSIZE_OK;
    }
}

/* Finds the place that a tensor would get, after those that have one. It changes no output. */
static onnxsize_status find_room(pass *p, size_t index, ons_slot *slot)
{
    const onnxsize_plan_options *options = &p->request->options;
    const bool alone = options->flags & ONNXSIZE_PLAN_FILE_PER_TENSOR;
    ons_shard *next = &p->next;
    if (alone || p->shard_size)
        ONS_TRY(find_shard(p, index, alone));
    ons_namer *namer = &p->layout->namer;
    if (alone || ons_namer_names_each_tensor(namer) ||
        (next->output == ONS_NONE && next->number != p->named)) {
        ONS_TRY(ons_namer_name(namer, index, next->number, &next->output));
        p->named = next->number;
    }
    slot->output = next->output;
    slot->offset = slot->output == ONS_NONE ? 0
                                            : aligned(p->request, &p->request->tensors[index],
                                                      namer->outputs.items[slot->output].bytes);
    return ONNXSIZE_OK;
}

/* Takes the place that find_room found. */
static onnxsize_status take_room(pass *p, size_t index, ons_slot *slot)
{
    ons_namer *namer = &p->layout->namer;
    if (slot->output == ONS_NONE)
        ONS_TRY(ons_namer_add(namer, &p->next.output));
    slot->output = p->next.output;
    if (p->next.bytes)
        p->current = p->next;
    namer->outputs.items[slot->output].bytes = slot->offset + p->request->tensors[index].bytes;
    return ONNXSIZE_OK;
}

/* What a tensor takes in the model if it lies in this slot, whose output may be yet to be added. */
static uint64_t size_outside(const ons_layout *layout, size_t index, const ons_slot *slot)
{
    const ons_tensor *tensor = &layout->request->tensors[index];
    const char *name = slot->placement == ONNXSIZE_PLACEMENT_MEMORY ? ONS_ADDRESS_LOCATION
                       : slot->file != ONS_NONE   ? layout->candidates.files.items[slot->file].name
                       : slot->output != ONS_NONE ? layout->namer.outputs.items[slot->output].name
                                                  : layout->namer.name.items;
    return tensor->kept + ons_reference_size(strlen(name), slot->offset, tensor->bytes) +
           (ons_request_located(layout->request, index) ? ONS_LOCATED_SIZE : 0);
}

/* Moves a tensor out of the model, unless its TensorProto, with a reference in place of the data,
 * would have `bound` bytes or more. */
static onnxsize_status move_out(pass *p, size_t index, uint64_t bound)
{
    ons_layout *layout = p->layout;
    const ons_candidate *candidate = &layout->candidates.items[index];
    uint32_t *home = layout->homes ? &layout->homes[layout->candidates.equals[index]] : NULL;
    ons_slot slot = layout->slots[index];
    slot.placement = ONNXSIZE_PLACEMENT_EXTERNAL;
    const ons_slot *written = ons_request_written(p->request, index);
    if (written) {
        slot.output = written->output;
        slot.offset = written->offset;
    } else if (candidate->file != ONS_NONE) {
        slot.file = candidate->file;
        slot.offset = candidate->offset;
    } else if (home && *home != ONS_NONE) {
        slot.output = layout->slots[*home].output;
        slot.offset = layout->slots[*home].offset;
        slot.shares = *home;
    } else {
        ONS_TRY(find_room(p, index, &slot));
    }
    const uint64_t size = size_outside(layout, index, &slot);
    if (size >= bound)
        return ONNXSIZE_OK;

    if (!written && slot.file == ONS_NONE && slot.shares == ONS_NONE) {
        ONS_TRY(take_room(p, index, &slot));
        if (home)
            *home = (uint32_t)index;
    }
    layout->slots[index] = slot;
    layout->sizes[p->request->tensors[index].frame] = size;
    return ONNXSIZE_OK;
}

/* For a tensor whose rule is a tier. */
static uint8_t reason_for(const ons_layout *layout, size_t index, bool selected)
{
    const ons_request *r = layout->request;
    const ons_candidate *candidate = &layout->candidates.items[index];
    const ons_slot *slot = &layout->slots[index];
    const bool moved = slot->placement == ONNXSIZE_PLACEMENT_EXTERNAL;
    if (selected && !moved)
        return ONNXSIZE_REASON_TINY;
    if (candidate->rule != ONS_MAY_MOVE)
        return moved ? ONNXSIZE_REASON_LAST_RESORT : candidate->reason;
    if (!moved)
        return layout->choice.single_file ? ONNXSIZE_REASON_SINGLE_FILE
                                          : ONNXSIZE_REASON_BELOW_THRESHOLD;
    if (slot->file != ONS_NONE)
        return ONNXSIZE_REASON_REFERRED;
    return r->tensors[index].bytes >= r->options.threshold ? ONNXSIZE_REASON_THRESHOLD
                                                           : ONNXSIZE_REASON_TO_FIT;
}

static onnxsize_status lay_out_tensor(pass *p, size_t index)
{
    static const ons_candidate stays = {
        .file = ONS_NONE, .rule = ONS_STAYS, .reason = ONNXSIZE_REASON_SINGLE_FILE};
    ons_layout *layout = p->layout;
    const ons_tensor *tensor = &p->request->tensors[index];
    const ons_candidate *candidate =
        layout->candidates.items ? &layout->candidates.items[index] : &stays;
    const uint8_t rule = candidate->rule;
    ons_slot *slot = &layout->slots[index];
    uint64_t *size = &layout->sizes[tensor->frame];
    *slot = (ons_slot){.offset = ONNXSIZE_NONE,
                       .output = ONS_NONE,
                       .file = ONS_NONE,
                       .shares = ONS_NONE,
                       .placement = ONNXSIZE_PLACEMENT_INLINE,
                       .reason = candidate->reason};
    if (layout->homes)
        layout->homes[index] = ONS_NONE;
    if (rule == ONS_KEEPS || rule == ONS_ADDRESSED) {
        slot->file = candidate->file;
        slot->offset = candidate->offset;
        slot->placement =
            slot->file == ONS_NONE ? ONNXSIZE_PLACEMENT_MEMORY : ONNXSIZE_PLACEMENT_EXTERNAL;
        if (rule == ONS_ADDRESSED)
            *size = size_outside(layout, index, slot);
        return ONNXSIZE_OK;
    }
    *size = ons_inline_size(tensor);
    if (rule == ONS_STAYS)
        return ONNXSIZE_OK;
    if (rule == ONS_MOVES)
        return move_out(p, index, UINT64_MAX);
    const ons_cutoff cutoff = layout->choice.tiers[rule - ONS_MAY_MOVE];
    const bool selected =
        tensor->bytes > cutoff.bytes || (tensor->bytes == cutoff.bytes && index < cutoff.ties);
    if (selected) {
        const uint64_t staying = *size == ONS_UNTOUCHED
                                     ? p->request->model->index.frames.items[tensor->frame].size
                                     : *size;
        ONS_TRY(move_out(p, index, layout->choice.thrifty ? staying : UINT64_MAX));
    }
    slot->reason = reason_for(layout, index, selected);
    return ONNXSIZE_OK;
}

static bool is_in_safetensors(const ons_layout *layout, const ons_slot *slot)
{
    return slot->output != ONS_NONE && layout->namer.outputs.items[slot->output].safetensors;
}

/* Gives the tensors of safetensors files their offsets after the header, and each of `files` its
 * sizes. */
static onnxsize_status pack_tensors(ons_layout *layout, ons_shard *files)
{
    const ons_request *r = layout->request;
    for (uint64_t unit = LARGE_ALIGNMENT; unit; unit /= 2) {
        for (size_t i = 0; i < r->count; i++) {
            ons_slot *slot = &layout->slots[i];
            if (!is_in_safetensors(layout, slot) || slot->shares != ONS_NONE ||
                packed_alignment(r, &r->tensors[i]) != unit)
                continue;
            ons_shard *file = &files[slot->output];
            uint64_t entry = 0;
            ONS_TRY(ons_safetensors_entry_size(&layout->safetensors, i, file->bytes, &entry));
            slot->offset = file->bytes;
            file->bytes += r->tensors[i].bytes;
            file->header += entry;
            file->padding = ons_max(file->padding, ons_max(unit, SMALL_ALIGNMENT));
        }
    }
    return ONNXSIZE_OK;
}

/* Replaces the offsets that the pass gave the tensors of safetensors files. */
static onnxsize_status pack_safetensors(ons_layout *layout)
{
    const ons_request *r = layout->request;
    ons_shard *files = ons_allocate_zeroed(r->heap, layout->namer.outputs.count, sizeof *files);
    const onnxsize_status status = files ? pack_tensors(layout, files) : ONS_NO_MEMORY(r->error);
    for (size_t i = 0; status == ONNXSIZE_OK && i < r->count; i++) {
        ons_slot *slot = &layout->slots[i];
        if (!is_in_safetensors(layout, slot))
            continue;
        const ons_shard *file = &files[slot->output];
        const uint64_t start = ons_round_up(ONS_SAFETENSORS_START + file->header, file->padding);
        layout->namer.outputs.items[slot->output].bytes = start + file->bytes;
        slot->offset =
            slot->shares == ONS_NONE ? start + slot->offset : layout->slots[slot->shares].offset;
        layout->sizes[r->tensors[i].frame] = size_outside(layout, i, slot);
    }
    ons_free(r->heap, files);
    return status;
}

/* Makes room in a single file's weights for the padding that aligns them. */
static onnxsize_status pad_tensors(ons_layout *layout)
{
    const ons_request *r = layout->request;
    ons_cursor cursor = ons_index_cursor(&r->model->index);
    onnxsize_status status = ONNXSIZE_OK;
    for (size_t i = 0; i < r->count && status == ONNXSIZE_OK; i++) {
        const ons_tensor *tensor = &r->tensors[i];
        ons_slot *slot = &layout->slots[i];
        slot->padded = slot->placement == ONNXSIZE_PLACEMENT_INLINE &&
                       ons_wants_alignment(r, tensor) && ons_can_pad(tensor);
        if (slot->padded)
            status = ons_size_with_padding(r, tensor, &cursor, &layout->sizes[tensor->frame]);
    }
    ons_cursor_free(&cursor);
    return status;
}

uint64_t ons_shard_limit(const onnxsize_plan_options *options)
{
    if (options->target != ONNXSIZE_TARGET_WEB)
        return ons_min(options->shard_size, ONS_MAX_BYTES);
    return options->shard_size ? ons_min(options->shard_size, ONS_WEB_BYTES) : ONS_WEB_BYTES;
}

/* A pass begins where a writer left off, if one has appended anything. */
static pass begin_pass(ons_layout *layout)
{
    const onnxsize_plan_options *options = &layout->request->options;
    return (pass){.layout = layout,
                  .request = layout->request,
                  .current = layout->appending,
                  .next = layout->appending,
                  .named = UINT64_MAX,
                  .shard_size = ons_shard_limit(options),
                  .safetensors = options->shard_size && ons_is_safetensors_name(options->location)};
}

onnxsize_status ons_layout_append(ons_layout *layout, size_t index, ons_slot *slot)
{
    if (!layout->namer.outputs.count)
        ONS_TRY(ons_namer_restart(&layout->namer));
    pass p = begin_pass(layout);
    ONS_TRY(find_room(&p, index, slot));
    ONS_TRY(take_room(&p, index, slot));
    layout->appending = p.next;
    ons_output *output = &layout->namer.outputs.items[slot->output];
    output->written = output->bytes;
    return ONNXSIZE_OK;
}

onnxsize_status ons_lay_out(ons_layout *layout, const ons_choice *choice)
{
    const ons_request *r = layout->request;
    if (layout->candidates.equals && !layout->homes &&
        !(layout->homes = ons_allocate(r->heap, r->count, sizeof *layout->homes)))
        return ONS_NO_MEMORY(r->error);
    layout->choice = *choice;
    ONS_TRY(ons_namer_restart(&layout->namer));
    ons_sizes_clear(r->model, layout->sizes);
    pass p = begin_pass(layout);
    for (size_t i = 0; i < r->count; i++)
        ONS_TRY(lay_out_tensor(&p, i));
    if (choice->single_file && r->options.align)
        ONS_TRY(pad_tensors(layout));
    ons_output *outputs = layout->namer.outputs.items;
    for (size_t i = 1; i < layout->namer.outputs.count; i++) {
        if (outputs[i].safetensors) {
            ONS_TRY(pack_safetensors(layout));
            break;
        }
    }
    outputs[0].bytes = ons_sizes_resize(r->model, layout->sizes);
    return ONNXSIZE_OK;
}
