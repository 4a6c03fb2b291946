/* The one loop that turns extents into bytes. */
#include "write/push.h"

#include "write/joiner.h"

typedef struct pusher {
    onnxsize_reader *reader;
    const ons_target *target;
    ons_joiner joiner;
    onnxsize_error *error;
} pusher;

static onnxsize_status put(const pusher *p, ons_view view, bool uncopied)
{
    return ons_joiner_put(&p->joiner, view, uncopied, p->error);
}

static bool is_worth_offering(const ons_target *target, const onnxsize_source *source,
                              uint64_t size)
{
    return target->copy && source && !source->data && size >= ONS_JOINED_BYTES;
}

/* Lets the target copy a run straight from the source that holds it. Sets `*taken`. */
static onnxsize_status offer(const pusher *p, const onnxsize_source *source, uint64_t offset,
                             uint64_t size, uint64_t *taken)
{
    *taken = 0;
    if (!is_worth_offering(p->target, source, size))
        return ONNXSIZE_OK;
    ONS_TRY(ons_joiner_flush(&p->joiner, p->error));
    *taken = size;
    return p->target->copy(p->target->user, source, offset, taken, p->error);
}

static onnxsize_status push_source(const pusher *p, uint64_t offset, uint64_t size)
{
    ons_cursor *cursor = &p->reader->cursor;
    uint64_t done = 0;
    ONS_TRY(offer(p, &cursor->source, offset, size, &done));
    for (ons_view view; done < size; done += view.size) {
        ONS_TRY(ons_cursor_view(cursor, offset + done, 1, size - done, &view, p->error));
        view.size = ons_clamp(size - done, view.size);
        ONS_TRY(put(p, view, false));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status push_tensor(const pusher *p, const ons_tensor *tensor,
                                   const ons_typed_position *positions, uint64_t offset,
                                   uint64_t size)
{
    if (tensor->flags & ONS_POINTER)
        return put(p, (ons_view){(const uint8_t *)tensor->data + offset, (size_t)size},
                   p->target->keep_pointers);
    ons_tensor_reader *tensors = &p->reader->tensors;
    const onnxsize_payload *payload = &tensors->bytes.in.payload;
    uint64_t done = 0;
    ONS_TRY(ons_tensor_reader_start(tensors, tensor, p->error));
    ons_tensor_reader_set_positions(tensors, positions);
    const bool verbatim = ons_payload_reader_is_verbatim(&tensors->bytes);
    if (verbatim)
        ONS_TRY(offer(p, payload->source, payload->offset + offset, size, &done));
    for (ons_view view; done < size; done += view.size) {
        ONS_TRY(
            ons_tensor_reader_view(tensors, tensor, offset + done, size - done, &view, p->error));
        ONS_TRY(put(p, view, verbatim && payload->data && p->target->keep_pointers));
    }
    if (offset + size == tensor->bytes)
        ons_tensor_reader_stop(tensors);
    return ONNXSIZE_OK;
}

static onnxsize_status push_extents(const pusher *p, uint64_t at, uint64_t end)
{
    const onnxsize_plan *plan = p->reader->plan;
    if (at < p->reader->output->written)
        return ONS_FAIL(p->error, ONNXSIZE_ERROR_ARGUMENT,
                        "a writer has written %s, and its plan only describes it; open that file",
                        ONS_PATH(p->reader->output->name));
    for (const ons_extent *extent = ons_plan_extent_at(plan, p->reader->output, at); at < end;) {
        /* An output never ends with padding, so there is an extent ahead. */
        if (at < extent->start) {
            const uint64_t zeros = ons_min(end, extent->start) - at;
            ONS_TRY(ons_joiner_pad(&p->joiner, zeros, p->error));
            at += zeros;
            continue;
        }
        const uint64_t skip = at - extent->start;
        const uint64_t size = ons_min(end - at, extent->size - skip);
        const uint8_t *fresh = (const uint8_t *)plan->fresh.items;
        if (extent->kind == ONS_FROM_TENSOR)
            ONS_TRY(push_tensor(p, &plan->tensors[extent->from],
                                plan->positions ? plan->positions[extent->from] : NULL, skip,
                                size));
        else if (extent->kind == ONS_FROM_SOURCE)
            ONS_TRY(push_source(p, extent->from + skip, size));
        else
            ONS_TRY(put(p, (ons_view){fresh + extent->from + skip, (size_t)size}, false));
        at += size;
        extent++;
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_payload_push(ons_payload_reader *reader, uint64_t offset, uint64_t size,
                                 const ons_target *target, onnxsize_error *error)
{
    const onnxsize_payload *payload = &reader->in.payload;
    uint64_t done = 0;
    if (ons_payload_reader_is_verbatim(reader) &&
        is_worth_offering(target, payload->source, size)) {
        done = size;
        ONS_TRY(
            target->copy(target->user, payload->source, payload->offset + offset, &done, error));
    }
    for (ons_view view; done < size; done += view.size) {
        ONS_TRY(ons_payload_reader_view(reader, offset + done, size - done, &view, error));
        ONS_TRY(target->write(target->user, view.data, view.size, error));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_reader_push(onnxsize_reader *reader, uint64_t offset, uint64_t size,
                                const ons_target *target, onnxsize_error *error)
{
    const pusher p = {
        reader, target, {reader->cursor.heap, target->write, target->user, &reader->joined}, error};
    if (!size)
        return ONNXSIZE_OK;
    reader->joined.count = 0;
    ONS_TRY(reader->plan ? push_extents(&p, offset, offset + size)
                         : push_tensor(&p, &reader->tensor, NULL, offset, size));
    return ons_joiner_flush(&p.joiner, error);
}
