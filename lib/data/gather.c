/* A view is copied a line at a time, along its last axis. Where another axis lies closer together
 * in memory, as in a transpose, that would fetch a cache line for each element. Whole rows of such
 * a view go through a tile instead: read along the near axis, written along the last.
 *
 * Vector instructions only make transposing the tile faster. Define ONS_PORTABLE to leave them
 * out. */
#include "data/gather.h"

#include "base/arith.h"

#include <string.h>

#if !defined(__OPTIMIZE_SIZE__) && !defined(ONS_PORTABLE) && defined(__has_builtin) &&             \
    (defined(__SSE2__) || defined(__ARM_NEON))
#if __has_builtin(__builtin_shufflevector)
#define ONS_GATHER_VECTORS
#endif
#endif

enum {
    /* A tile of 16 KiB stays in any first-level cache, and is read and written in whole cache
     * lines, so strides that are powers of two cannot make it thrash. */
    TILE_COLUMNS = 64,
    TILE_COLUMN_BYTES = 256,
    /* With fewer rows, the extra copy through a tile costs more than it saves. */
    TILE_LEAST_ROWS = 8,
    /* Prefetch this many columns ahead, which hides the wait for memory. */
    TILE_AHEAD = 16,
    PREFETCH_TO_LEVEL_2 = 2,
    CACHE_LINE = 64,
    VECTOR_BYTES = 16
};

/* One element of a view. The offset wraps, so stepping past an edge is harmless. */
typedef struct gather_place {
    uint64_t offset;
    uint64_t index[ONS_GATHER_RANK];
} gather_place;

bool ons_strided_init(ons_strided *view, const onnxsize_payload *payload, size_t element)
{
    size_t rank = 0;
    for (size_t axis = 0; axis < payload->rank; axis++) {
        const uint64_t dim = (uint64_t)payload->dims[axis];
        const int64_t stride = payload->strides[axis];
        if (dim == 1)
            continue;
        if (rank && (uint64_t)view->strides[rank - 1] == (uint64_t)stride * dim)
            view->dims[rank - 1] *= dim;
        else
            view->dims[rank++] = dim;
        view->strides[rank - 1] = stride;
    }
    if (!rank) {
        view->dims[0] = rank = 1;
        view->strides[0] = (int64_t)element;
    }
    view->data = payload->data;
    view->element = element;
    view->rank = rank;
    return rank > 1 || view->strides[0] != (int64_t)element;
}

/* Moves on by `steps` along an axis, at most to its end, and from there to the next line. */
static inline void gather_step(const ons_strided *view, gather_place *place, size_t axis,
                               uint64_t steps)
{
    for (;; axis--, steps = 1) {
        place->offset += steps * (uint64_t)view->strides[axis];
        place->index[axis] += steps;
        if (place->index[axis] < view->dims[axis] || !axis)
            return;
        place->offset -= view->dims[axis] * (uint64_t)view->strides[axis];
        place->index[axis] = 0;
    }
}

static inline void gather_each(uint8_t *out, const uint8_t *in, ptrdiff_t stride, size_t count,
                               size_t element)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * element, in + (ptrdiff_t)i * stride, element);
}

/* A constant size turns each memcpy into one move. */
static void gather_line(uint8_t *out, const uint8_t *in, ptrdiff_t stride, size_t count,
                        size_t element)
{
    if (stride == (ptrdiff_t)element)
        memcpy(out, in, count * element);
    else if (element == 1)
        gather_each(out, in, stride, count, 1);
    else if (element == 2)
        gather_each(out, in, stride, count, 2);
    else if (element == 4)
        gather_each(out, in, stride, count, 4);
    else if (element == 8)
        gather_each(out, in, stride, count, 8);
    else
        gather_each(out, in, stride, count, element);
}

#ifdef ONS_GATHER_VECTORS

typedef uint8_t gather_vector __attribute__((vector_size(VECTOR_BYTES)));

/* Interleaves the elements of two vectors. */
static inline __attribute__((always_inline)) void gather_zip(gather_vector pair[2], gather_vector a,
                                                             gather_vector b, size_t element)
{
#define ONS_PICK(...) __builtin_shufflevector(a, b, __VA_ARGS__)
    if (element == 1) {
        pair[0] = ONS_PICK(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        pair[1] = ONS_PICK(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    } else if (element == 2) {
        pair[0] = ONS_PICK(0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23);
        pair[1] = ONS_PICK(8, 9, 24, 25, 10, 11, 26, 27, 12, 13, 28, 29, 14, 15, 30, 31);
    } else {
        pair[0] = ONS_PICK(0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23);
        pair[1] = ONS_PICK(8, 9, 10, 11, 24, 25, 26, 27, 12, 13, 14, 15, 28, 29, 30, 31);
    }
#undef ONS_PICK
}

/* Writes as many rows of a tile as a vector has elements, a square at a time. Zipping a square's
 * two halves, once for each halving of its side, transposes it. */
static inline __attribute__((always_inline)) void
gather_squares(uint8_t *out, size_t pitch, const uint8_t *tile, size_t columns, size_t element)
{
    const size_t side = VECTOR_BYTES / element;
    for (size_t column = 0; column < columns; column += side) {
        gather_vector square[VECTOR_BYTES];
        gather_vector zipped[VECTOR_BYTES];
#pragma GCC unroll 16
        for (size_t i = 0; i < side; i++)
            memcpy(&square[i], tile + (column + i) * TILE_COLUMN_BYTES, VECTOR_BYTES);
#pragma GCC unroll 4
        for (size_t left = side; left > 1; left /= 2) {
#pragma GCC unroll 8
            for (size_t i = 0; i < side / 2; i++)
                gather_zip(&zipped[2 * i], square[i], square[i + side / 2], element);
#pragma GCC unroll 16
            for (size_t i = 0; i < side; i++)
                square[i] = zipped[i];
        }
#pragma GCC unroll 16
        for (size_t i = 0; i < side; i++)
            memcpy(out + i * pitch + column * element, &square[i], VECTOR_BYTES);
    }
}

#endif

/* Reads one column of a tile. It also prefetches a later column, `soon`, which the processor cannot
 * predict. */
static inline void gather_column(uint8_t *out, const uint8_t *in, ptrdiff_t stride, size_t rows,
                                 size_t element, const uint8_t *soon)
{
#ifdef ONS_GATHER_VECTORS
    const size_t size = rows * element;
    if (stride == (ptrdiff_t)element && size >= CACHE_LINE) {
        /* Copy pieces of a fixed size, of which the last may overlap. gcc turns a short memcpy of
         * variable size into a slow string instruction. */
        for (size_t at = 0; at < size - CACHE_LINE; at += CACHE_LINE) {
            __builtin_prefetch(soon + at, 0, PREFETCH_TO_LEVEL_2);
            memcpy(out + at, in + at, CACHE_LINE);
        }
        __builtin_prefetch(soon + size - CACHE_LINE, 0, PREFETCH_TO_LEVEL_2);
        __builtin_prefetch(soon + size - 1, 0, PREFETCH_TO_LEVEL_2);
        memcpy(out + size - CACHE_LINE, in + size - CACHE_LINE, CACHE_LINE);
        return;
    }
#endif
    (void)soon;
    gather_line(out, in, stride, rows, element);
}

/* Writes out a tile's rows, `pitch` bytes apart. */
static void gather_turn(uint8_t *out, size_t pitch, const uint8_t *tile, size_t rows,
                        size_t columns, size_t element)
{
    size_t row = 0;
#ifdef ONS_GATHER_VECTORS
    const size_t side = VECTOR_BYTES / element;
    for (; element <= 4 && columns % side == 0 && row + side <= rows; row += side) {
        if (element == 1)
            gather_squares(out + row * pitch, pitch, tile + row, columns, 1);
        else if (element == 2)
            gather_squares(out + row * pitch, pitch, tile + row * 2, columns, 2);
        else
            gather_squares(out + row * pitch, pitch, tile + row * 4, columns, 4);
    }
#endif
    for (; row < rows; row++)
        gather_line(out + row * pitch, tile + row * element, TILE_COLUMN_BYTES, columns, element);
}

/* Copies `rows` steps of the near axis, each of `width` elements, and moves `place` past them. */
static void gather_rows(const ons_strided *view, gather_place *place, size_t near_axis, size_t rows,
                        size_t width, uint8_t *out)
{
    uint8_t tile[TILE_COLUMNS * TILE_COLUMN_BYTES];
    const size_t element = view->element;
    const size_t last = view->rank - 1;
    const ptrdiff_t stride = (ptrdiff_t)view->strides[near_axis];
    for (size_t done = 0; done < width; done += TILE_COLUMNS) {
        const size_t columns = ons_clamp(width - done, TILE_COLUMNS);
        for (size_t column = 0; column < columns; column++) {
            const uint8_t *in = view->data + (ptrdiff_t)place->offset;
            const bool more = place->index[last] + TILE_AHEAD < view->dims[last];
            gather_column(tile + column * TILE_COLUMN_BYTES, in, stride, rows, element,
                          more ? in + TILE_AHEAD * (ptrdiff_t)view->strides[last] : in);
            gather_step(view, place, last, 1);
        }
        gather_turn(out + done * element, width * element, tile, rows, columns, element);
    }
    /* Walking the columns has passed the first row. */
    gather_step(view, place, near_axis, rows - 1);
}

static uint64_t gather_distance(int64_t stride)
{
    return stride < 0 ? 0 - (uint64_t)stride : (uint64_t)stride;
}

void ons_gather(const ons_strided *view, uint64_t first, size_t count, uint8_t *out)
{
    const size_t element = view->element;
    const size_t last = view->rank - 1;
    gather_place place;
    size_t near_axis = last;
    uint64_t width = 1; /* elements in one step of the near axis */
    uint64_t inner = 1;

    place.offset = 0;
    for (size_t axis = view->rank; axis--; inner *= view->dims[axis]) {
        const int64_t stride = view->strides[axis];
        place.index[axis] = first / inner % view->dims[axis];
        place.offset += place.index[axis] * (uint64_t)stride;
        if (stride && view->dims[axis] >= TILE_LEAST_ROWS &&
            gather_distance(stride) < gather_distance(view->strides[near_axis])) {
            near_axis = axis;
            width = inner;
        }
    }

    while (count) {
        size_t done = 0;
        if (near_axis != last && first % width == 0) {
            const uint64_t left = view->dims[near_axis] - place.index[near_axis];
            const size_t rows =
                ons_clamp(ons_min(left, count / width), TILE_COLUMN_BYTES / element);
            if (rows > 1) {
                gather_rows(view, &place, near_axis, rows, (size_t)width, out);
                done = rows * (size_t)width;
            }
        }
        if (!done) {
            done = ons_clamp(view->dims[last] - place.index[last], count);
            gather_line(out, view->data + (ptrdiff_t)place.offset, (ptrdiff_t)view->strides[last],
                        done, element);
            gather_step(view, &place, last, done);
        }
        first += done;
        count -= done;
        out += done * element;
    }
}
