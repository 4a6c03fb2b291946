/* Walking the runs of a typed field. An unpacked value is a run of one. */
#include "data/typed_reader.h"

#include "data/convert.h"
#include "schema/iterator.h"

void ons_typed_init(ons_typed *typed, int32_t type, uint64_t begin, uint64_t end)
{
    *typed = (ons_typed){*ons_type_of(type), begin, end, begin, begin, 0, NULL};
}

/* Skips up to `count` whole varints at the front of `*view`, and returns how many. */
static size_t skip_varints(ons_view *view, uint64_t count)
{
    /* A varint takes a byte or more, so this many bytes cannot hold too many. */
    ons_view part = {view->data, ons_clamp(count, view->size)};
    const size_t skipped = ons_varints_count(&part);
    view->size -= (size_t)(part.data - view->data);
    view->data = part.data;
    uint8_t unused = 0;
    return skipped ? skipped : ons_varints_decode(view, &unused, 1, 1);
}

/* Takes at least one value, and at most `count`, from the present run. */
static onnxsize_status take(ons_typed *typed, ons_cursor *cursor, uint64_t count, uint8_t *out,
                            onnxsize_error *error)
{
    const uint64_t left = typed->run_end - typed->at;
    const size_t unit = typed->type.unit;
    uint64_t taken = 0;
    uint64_t bytes = 0;
    if (ons_typed_wire(typed->type.field) == ONS_VARINT) {
        ons_view view;
        /* A reader that has positions may want only a short range, and must not read far past
         * it. */
        const uint64_t soon = typed->positions ? ons_min(left, count * ONS_LONGEST_VARINT) : left;
        ONS_TRY(ons_cursor_view(cursor, typed->at, ONS_LONGEST_VARINT, soon, &view, error));
        const size_t size = view.size = ons_clamp(left, view.size);
        taken =
            out ? ons_varints_decode(&view, out, (size_t)count, unit) : skip_varints(&view, count);
        bytes = size - view.size;
    } else {
        taken = ons_min(count, left / unit);
        bytes = taken * unit;
        if (out)
            ONS_TRY(ons_cursor_read(cursor, typed->at, out, (size_t)bytes, error));
    }
    if (!taken)
        return ons_malformed(typed->at, ONS_BROKEN_VARINT, error);
    typed->at += bytes;
    typed->index += taken;
    return ONNXSIZE_OK;
}

onnxsize_status ons_typed_advance(ons_typed *typed, ons_cursor *cursor, uint64_t count,
                                  uint8_t *out, onnxsize_error *error)
{
    const uint64_t first = typed->index;
    ons_iterator it = ons_iterate(cursor, ONS_TENSOR, typed->at, typed->end, error);
    for (uint64_t done = 0; done < count && typed->at < typed->end; done = typed->index - first) {
        if (typed->at < typed->run_end) {
            uint8_t *to = out ? out + done * typed->type.unit : NULL;
            ONS_TRY(take(typed, cursor, count - done, to, error));
            continue;
        }
        it.field.end = typed->at;
        if (!ons_next(&it))
            return it.status;
        typed->at = it.number == typed->type.field ? it.field.offset : it.field.end;
        typed->run_end = it.field.end;
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_typed_read(ons_typed *typed, ons_cursor *cursor, uint64_t first, size_t count,
                               uint8_t *out, onnxsize_error *error)
{
    const uint64_t step = typed->positions ? first / ONS_TYPED_STEP : 0;
    if (first < typed->index || step * ONS_TYPED_STEP > typed->index) {
        typed->index = step * ONS_TYPED_STEP;
        typed->at = step ? typed->positions[step].at : typed->begin;
        typed->run_end = step ? typed->positions[step].run_end : typed->begin;
    }
    ONS_TRY(ons_typed_advance(typed, cursor, first - typed->index, NULL, error));
    ONS_TRY(ons_typed_advance(typed, cursor, count, out, error));
    if (typed->index != first + count)
        return ons_malformed(typed->at, "the values run out", error);
    return ONNXSIZE_OK;
}
