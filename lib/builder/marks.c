/* Noting the builder's payloads, and binding them at the end. */
#include "builder/marks.h"

#include "data/payload.h"
#include "model/model.h"

typedef struct mark {
    ons_link link;
    enum { UNBOUND, RAW, PAYLOAD } kind;
    union {
        size_t count; /* of unbound tensors in a row */
        const void *raw;
        const onnxsize_payload *payload;
    };
} mark;

static void append(ons_draft *draft, uint32_t field, mark added)
{
    mark *kept = ons_arena_allocate(draft->heap, &draft->arena, sizeof *kept);
    if (!kept) {
        draft->failed = true;
        return;
    }
    *kept = added;
    ons_chain_append(ons_draft_marks(draft, field), &kept->link);
}

void ons_mark_unbound(ons_draft *draft, uint32_t field)
{
    mark *last = (mark *)ons_draft_marks(draft, field)->last;
    if (last && last->kind == UNBOUND)
        last->count++;
    else
        append(draft, field, (mark){.kind = UNBOUND, .count = 1});
}

void ons_mark_raw(ons_draft *draft, uint32_t field, const void *bytes)
{
    append(draft, field, (mark){.kind = RAW, .raw = bytes});
}

void ons_mark_payload(ons_draft *draft, uint32_t field, const onnxsize_payload *payload)
{
    const onnxsize_payload *kept = ons_payload_keep(draft->heap, &draft->arena, payload);
    if (kept)
        append(draft, field, (mark){.kind = PAYLOAD, .payload = kept});
    else
        draft->failed = true;
}

onnxsize_status ons_marks_bind(onnxsize_model *model, const ons_link *marks, onnxsize_error *error)
{
    for (size_t index = 0; marks; marks = marks->next) {
        const mark *each = (const mark *)marks;
        if (each->kind == UNBOUND)
            index += each->count;
        else if (each->kind == RAW)
            ons_model_set_pointer(model, index++, each->raw);
        else
            ONS_TRY(onnxsize_model_bind_at(model, index++, each->payload, error));
    }
    return ONNXSIZE_OK;
}
