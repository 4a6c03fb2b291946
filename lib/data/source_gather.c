/* The view is taken a slab at a time: some whole steps of one axis, such as a few hundred rows of a
 * transposed matrix. A slab is read into memory in the source's order with its gaps left out, and
 * ons_gather then puts that copy in row-major order. */
#include "data/source_gather.h"

#include "wire/source.h"

/* A transposed matrix costs a read for each column of each slab, so slabs are large. */
#define SLAB_BYTES (4 * ONS_MIB)

/* In a very wide one, such as a vocabulary's matrix, each read would then give only a few bytes.
 * Its slab grows until a read gives SHORTEST_RUN, or it is WIDE_SLAB_BYTES large. */
#define SHORTEST_RUN ((size_t)128)
#define WIDE_SLAB_BYTES (16 * ONS_MIB)

/* The most that one read takes. */
#define SPAN_BYTES (256 * ONS_KIB)

/* A gap this short costs less to read than another call does. */
#define SHORT_GAP (2 * ONS_KIB)

struct ons_source_gather {
    const ons_cursor *cursor;
    const ons_strided *view;
    onnxsize_source source; /* a file is checked for changes once for each slab, not each read */
    uint64_t offset;
    uint64_t first; /* the elements of the view that the slab holds */
    uint64_t end;
    ons_bytes bytes;   /* of the slab */
    ons_bytes span;    /* one read, with its gaps */
    ons_strided slab;  /* in the view's order, over `bytes` */
    ons_strided lying; /* the slab's axes in the source's order: the longest stride first */
    ons_strided part;  /* the piece of `lying` that one read takes, over `span` */
    uint8_t axes[ONS_GATHER_RANK]; /* the slab's axis for each of `lying` */
};

onnxsize_status ons_source_gather_start(ons_source_gather **gather, const ons_cursor *cursor,
                                        uint64_t offset, const ons_strided *view,
                                        onnxsize_error *error)
{
    if (!*gather)
        *gather = ons_allocate_zeroed(cursor->heap, 1, sizeof **gather);
    if (!*gather)
        return ONS_NO_MEMORY(error);
    (*gather)->cursor = cursor;
    (*gather)->source = ons_source_unchecked(&cursor->source);
    (*gather)->view = view;
    (*gather)->offset = offset;
    (*gather)->first = (*gather)->end = 0;
    return ONNXSIZE_OK;
}

void ons_source_gather_free(ons_source_gather *gather)
{
    const onnxsize_allocator *heap = gather->cursor->heap;
    ons_free(heap, gather->bytes.items);
    ons_free(heap, gather->span.items);
    ons_free(heap, gather);
}

/* How many steps of an axis, each of `step` elements, a slab takes if `wanted` will be read. */
static uint64_t steps_in_slab(const ons_strided *view, size_t axis, uint64_t step, uint64_t wanted)
{
    const uint64_t step_bytes = step * view->element;
    const uint64_t most = SLAB_BYTES / step_bytes;
    uint64_t steps = (wanted + step - 1) / step;
    if (steps > most + most / 8 + 1) /* a little more is allowed, to spare another slab */
        steps = most;
    const bool transposed = axis + 1 < view->rank && view->strides[axis] == (int64_t)view->element;
    if (transposed && wanted * view->element >= SPAN_BYTES)
        steps = ons_max(steps, ons_min(SHORTEST_RUN / view->element, WIDE_SLAB_BYTES / step_bytes));
    return steps;
}

/* Shapes the slab that holds element `first`, and gives it the view's strides. Returns how many
 * elements it has, and sets `g->first`. */
static uint64_t choose_slab(ons_source_gather *g, uint64_t first, uint64_t soon)
{
    const ons_strided *view = g->view;
    const uint64_t room = SLAB_BYTES / view->element;
    size_t axis = view->rank - 1;
    uint64_t step = 1; /* elements in one step of that axis */
    for (; axis && step * view->dims[axis] <= room; axis--)
        step *= view->dims[axis];
    const uint64_t steps = ons_min(steps_in_slab(view, axis, step, first % step + soon),
                                   view->dims[axis] - first / step % view->dims[axis]);
    g->slab.element = view->element;
    g->slab.rank = view->rank - axis;
    memcpy(g->slab.dims, view->dims + axis, g->slab.rank * sizeof *view->dims);
    memcpy(g->slab.strides, view->strides + axis, g->slab.rank * sizeof *view->strides);
    g->slab.dims[0] = steps;
    g->first = first - first % step;
    return steps * step;
}

/* Where an element of a view lies, from the first one. The result wraps if it is negative. */
static uint64_t offset_of_element(const ons_strided *view, uint64_t element)
{
    uint64_t offset = 0;
    for (size_t axis = view->rank; axis--; element /= view->dims[axis])
        offset += element % view->dims[axis] * (uint64_t)view->strides[axis];
    return offset;
}

/* Sets `lying` from the slab, with every stride made positive and those of 0 left out. Returns
 * where the slab's lowest element lies, from its first one. */
static uint64_t sort_axes(ons_source_gather *g)
{
    ons_strided *lying = &g->lying;
    uint64_t lowest = 0;
    lying->element = g->slab.element;
    lying->rank = 0;
    for (size_t axis = 0; axis < g->slab.rank; axis++) {
        const int64_t stride = g->slab.strides[axis];
        const int64_t distance = stride < 0 ? -stride : stride;
        if (!stride)
            continue;
        if (stride < 0)
            lowest += (g->slab.dims[axis] - 1) * (uint64_t)stride;
        size_t at = lying->rank++;
        for (; at && lying->strides[at - 1] < distance; at--) {
            lying->strides[at] = lying->strides[at - 1];
            lying->dims[at] = lying->dims[at - 1];
            g->axes[at] = g->axes[at - 1];
        }
        lying->strides[at] = distance;
        lying->dims[at] = g->slab.dims[axis];
        g->axes[at] = (uint8_t)axis;
    }
    return lowest;
}

/* Makes the slab a view of `bytes`, which are to hold `lying` with no gaps. Returns their size, or
 * 0 if memory runs out. */
static size_t point_at_copy(ons_source_gather *g)
{
    size_t size = g->slab.element;
    size_t first = 0;
    for (size_t at = g->lying.rank; at--; size *= (size_t)g->lying.dims[at]) {
        int64_t *stride = &g->slab.strides[g->axes[at]];
        if (*stride < 0)
            first += (size_t)(g->lying.dims[at] - 1) * size;
        *stride = *stride < 0 ? -(int64_t)size : (int64_t)size;
    }
    if (!ONS_RESERVE(g->cursor->heap, g->bytes, size))
        return 0;
    g->slab.data = (const uint8_t *)g->bytes.items + first;
    return size;
}

/* Sets `part` to the innermost axes of `lying` that fit one read. Only the outermost of them may be
 * cut short, and this returns its whole length. */
static uint64_t choose_part(ons_source_gather *g)
{
    const ons_strided *lying = &g->lying;
    const uint64_t gap = ons_max(SHORT_GAP, g->cursor->least);
    uint64_t span = lying->element;
    for (size_t axis = lying->rank; axis--;) {
        const uint64_t stride = (uint64_t)lying->strides[axis];
        const uint64_t fitting = stride <= span + gap ? (SPAN_BYTES - span) / stride + 1 : 1;
        if (axis && fitting >= lying->dims[axis]) {
            span += (lying->dims[axis] - 1) * stride;
            continue;
        }
        g->part.element = lying->element;
        g->part.rank = lying->rank - axis;
        memcpy(g->part.dims, lying->dims + axis, g->part.rank * sizeof *lying->dims);
        memcpy(g->part.strides, lying->strides + axis, g->part.rank * sizeof *lying->strides);
        g->part.dims[0] = ons_min(fitting, lying->dims[axis]);
        return lying->dims[axis];
    }
    g->part = (ons_strided){.element = lying->element, .rank = 1, .dims = {1}};
    return 1;
}

/* Reads `part` from `offset` to `out`, with no gaps, and sets `*size` to the bytes that makes. */
static onnxsize_status read_part(ons_source_gather *g, uint64_t offset, uint8_t *out, size_t *size,
                                 onnxsize_error *error)
{
    ons_strided *part = &g->part;
    size_t span = *size = part->element;
    bool contiguous = true;
    for (size_t axis = part->rank; axis--; *size *= (size_t)part->dims[axis]) {
        contiguous &= part->dims[axis] == 1 || part->strides[axis] == (int64_t)*size;
        span += (size_t)((part->dims[axis] - 1) * (uint64_t)part->strides[axis]);
    }
    if (contiguous)
        return ons_source_read(&g->source, offset, out, *size, error);
    if (!ONS_RESERVE(g->cursor->heap, g->span, span))
        return ONS_NO_MEMORY(error);
    ONS_TRY(ons_source_read(&g->source, offset, g->span.items, span, error));
    part->data = (const uint8_t *)g->span.items;
    ons_gather(part, 0, *size / part->element, out);
    return ONNXSIZE_OK;
}

static onnxsize_status read_slab(ons_source_gather *g, uint64_t first, uint64_t soon,
                                 onnxsize_error *error)
{
    g->end = 0;
    const uint64_t count = choose_slab(g, first, soon);
    const uint64_t start = g->offset + offset_of_element(g->view, g->first) + sort_axes(g);
    const size_t size = point_at_copy(g);
    if (!size)
        return ONS_NO_MEMORY(error);
    const uint64_t steps = choose_part(g);
    const uint64_t steps_at_once = g->part.dims[0];
    uint64_t step = 0;
    for (size_t done = 0, made = 0; done < size; done += made) {
        g->part.dims[0] = ons_min(steps_at_once, steps - step);
        ONS_TRY(read_part(g, start + offset_of_element(&g->lying, done / g->lying.element),
                          (uint8_t *)g->bytes.items + done, &made, error));
        step = (step + g->part.dims[0]) % steps;
    }
    ONS_TRY(ons_source_check(&g->cursor->source, error));
    g->end = g->first + count;
    return ONNXSIZE_OK;
}

onnxsize_status ons_source_gather_read(ons_source_gather *gather, uint64_t first, size_t count,
                                       uint64_t soon, uint8_t *out, onnxsize_error *error)
{
    const size_t element = gather->view->element;
    /* A caller that reads on in short ranges is likely to keep doing so. */
    const bool reads_on = first && first >= gather->first && first <= gather->end && soon <= count;
    const uint64_t stop = first + ons_max(reads_on ? SLAB_BYTES / element : soon, count);
    while (count) {
        if (first < gather->first || first >= gather->end)
            ONS_TRY(read_slab(gather, first, stop - first, error));
        const size_t done = ons_clamp(gather->end - first, count);
        ons_gather(&gather->slab, first - gather->first, done, out);
        first += done;
        count -= done;
        out += done * element;
    }
    return ONNXSIZE_OK;
}
