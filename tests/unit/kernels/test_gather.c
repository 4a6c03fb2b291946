/* The strided gather against the definition of a view: one element at a time, from its index. */
#include "base/arith.h"
#include "data/gather.h"

#include "support.h"

enum { MOST_RANK = 6, MOST_ELEMENTS = 40000, RANGES = 6, VIEWS = 600 };

static const size_t element_sizes[] = {1, 2, 4, 8, 16};

typedef struct shape {
    uint32_t rank;
    int64_t dims[MOST_RANK];
    int64_t strides[MOST_RANK];
} shape;

static bool init(ons_strided *view, const shape *of, const void *data, size_t element)
{
    const onnxsize_payload payload = {
        .rank = of->rank, .dims = of->dims, .strides = of->strides, .data = data};
    return ons_strided_init(view, &payload, element);
}

static const uint8_t *element_at(const shape *of, const uint8_t *data, uint64_t number)
{
    for (size_t axis = of->rank; axis--; number /= (uint64_t)of->dims[axis])
        data += (ptrdiff_t)((int64_t)(number % (uint64_t)of->dims[axis]) * of->strides[axis]);
    return data;
}

static void check_range(uint64_t *seed, const shape *of, const uint8_t *data, size_t element,
                        uint64_t first, size_t count)
{
    ons_strided view;
    uint8_t *out = random_bytes(seed, count * element);
    init(&view, of, data, element);
    ons_gather(&view, first, count, out);
    for (size_t i = 0; i < count; i++)
        assert_memory_equal(out + i * element, element_at(of, data, first + i), element);
    free(out);
}

/* The whole view and some ranges, over memory that is no larger than the view reaches. */
static void check_view(uint64_t *seed, const shape *of, size_t element)
{
    size_t before = random_below(seed, 2);
    size_t after = element;
    size_t total = 1;
    for (size_t axis = 0; axis < of->rank; axis++) {
        const int64_t reach = (of->dims[axis] - 1) * of->strides[axis];
        *(reach < 0 ? &before : &after) += (size_t)llabs(reach);
        total *= (size_t)of->dims[axis];
    }
    uint8_t *memory = random_bytes(seed, before + after);
    check_range(seed, of, memory + before, element, 0, total);
    for (int i = 0; i < RANGES; i++) {
        const size_t first = random_below(seed, total);
        check_range(seed, of, memory + before, element, first, random_below(seed, total - first));
    }
    free(memory);
}

static void transposes_match_on_both_sides_of_every_tile_edge(void **state)
{
    static const int64_t heights[] = {2, 7, 8, 16, 17, 64, 65, 129, 258};
    static const int64_t widths[] = {2, 15, 16, 64, 65, 144};
    uint64_t seed = 1;
    (void)state;
    for (size_t e = 0; e < ONS_LENGTH(element_sizes); e++) {
        const int64_t size = (int64_t)element_sizes[e];
        for (size_t h = 0; h < ONS_LENGTH(heights); h++) {
            for (size_t w = 0; w < ONS_LENGTH(widths); w++) {
                const shape of = {2, {heights[h], widths[w]}, {size, heights[h] * size}};
                check_view(&seed, &of, element_sizes[e]);
            }
        }
    }
}

/* Axes in any order in memory, some of them reversed, stepped, padded or broadcast. */
static shape random_shape(uint64_t *seed, size_t element)
{
    shape of = {.rank = (uint32_t)random_below(seed, MOST_RANK + 1)};
    int64_t stride = (int64_t)element;
    size_t room = MOST_ELEMENTS;
    for (size_t placed = 0; placed < of.rank; placed++) {
        size_t axis = random_below(seed, of.rank);
        while (of.dims[axis])
            axis = (axis + 1) % of.rank;
        const size_t dim = 1 + random_below(seed, ons_clamp(room, random_below(seed, 2) ? 4 : 80));
        const size_t twist = random_below(seed, 12);
        room /= dim;
        stride += twist == 0 ? stride : twist == 1;
        of.dims[axis] = (int64_t)dim;
        if (twist != 2)
            of.strides[axis] = twist == 3 || twist == 4 ? -stride : stride;
        stride *= (int64_t)dim;
    }
    return of;
}

static void any_range_of_any_view_matches(void **state)
{
    uint64_t seed = 2;
    (void)state;
    for (size_t i = 0; i < VIEWS; i++) {
        const size_t element = element_sizes[i % ONS_LENGTH(element_sizes)];
        const shape of = random_shape(&seed, element);
        check_view(&seed, &of, element);
    }
}

static void elements_past_the_first_four_billion_are_found(void **state)
{
    const shape of = {3, {INT64_C(1) << 40, 24, 70}, {0, 2, 48}};
    uint64_t seed = 3;
    uint8_t *memory = random_bytes(&seed, (size_t)24 * 70 * 2);
    (void)state;
    check_range(&seed, &of, memory, 2, (UINT64_C(1) << 45) + 11, 9000);
    free(memory);
}

static void only_row_major_views_prove_contiguous(void **state)
{
    static const uint8_t data[1];
    ons_strided view;
    (void)state;
    assert_false(init(&view, &(shape){0, {0}, {0}}, data, 4));
    assert_false(init(&view, &(shape){2, {1, 1}, {0, -7}}, data, 4));
    assert_false(init(&view, &(shape){4, {2, 1, 3, 5}, {60, 999, 20, 4}}, data, 4));
    assert_true(init(&view, &(shape){2, {3, 5}, {24, 4}}, data, 4));
    assert_true(init(&view, &(shape){2, {3, 5}, {4, 12}}, data, 4));
    assert_true(init(&view, &(shape){1, {3}, {-4}}, data, 4));
    assert_true(init(&view, &(shape){1, {3}, {0}}, data, 4));
}

static void a_rank_of_hundreds_fits_when_most_dimensions_are_one(void **state)
{
    enum { RANK = 300 };
    static const uint8_t data[] = {1, 2, 3, 4, 5, 6};
    static const uint8_t transposed[] = {1, 4, 2, 5, 3, 6};
    int64_t dims[RANK];
    const int64_t strides[RANK] = {[100] = 1, [200] = 3};
    const onnxsize_payload payload = {.rank = RANK, .dims = dims, .strides = strides, .data = data};
    ons_strided view;
    uint8_t out[sizeof data];
    (void)state;
    for (size_t axis = 0; axis < RANK; axis++)
        dims[axis] = 1;
    dims[100] = 3;
    dims[200] = 2;
    assert_true(ons_strided_init(&view, &payload, 1));
    ons_gather(&view, 0, sizeof out, out);
    assert_memory_equal(out, transposed, sizeof out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transposes_match_on_both_sides_of_every_tile_edge),
        cmocka_unit_test(any_range_of_any_view_matches),
        cmocka_unit_test(elements_past_the_first_four_billion_are_found),
        cmocka_unit_test(only_row_major_views_prove_contiguous),
        cmocka_unit_test(a_rank_of_hundreds_fits_when_most_dimensions_are_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
