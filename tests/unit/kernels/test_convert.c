/* The conversions against their definitions, taken one bit or one byte at a time. */
#include "data/convert.h"

#include "support.h"

/* Several of the largest step that any loop takes, so that each meets every remainder. */
enum { MOST_BYTES = 800, VARINTS = 300 };

static const size_t units[] = {1, 2, 4, 8};

static void swapping_reverses_each_unit(void **state)
{
    uint64_t seed = 1;
    (void)state;
    for (size_t unit = 1; unit <= 16; unit *= 2) {
        for (size_t size = 0; size < MOST_BYTES; size += unit) {
            uint8_t *before = random_bytes(&seed, size);
            uint8_t *after = copy_of(before, size);
            ons_swap(after, size, unit);
            for (size_t i = 0; i < size; i++)
                assert_int_equal(after[i], before[i ^ (unit - 1)]);
            free(before);
            free(after);
        }
    }
}

static void packing_keeps_the_low_bits_in_order_and_pads_with_zeros(void **state)
{
    uint64_t seed = 2;
    (void)state;
    for (unsigned bits = 2; bits <= 6; bits += 2) {
        for (size_t count = 0; count < MOST_BYTES; count++) {
            const size_t size = (count * bits + 7) / 8;
            uint8_t expected[MOST_BYTES] = {0};
            uint8_t *in = random_bytes(&seed, count);
            uint8_t *out = random_bytes(&seed, size);
            for (size_t bit = 0; bit < count * bits; bit++)
                expected[bit / 8] |= (uint8_t)((in[bit / bits] >> bit % bits & 1) << bit % 8);
            assert_int_equal(ons_pack(out, in, count, bits), size);
            assert_memory_equal(out, expected, size);
            assert_int_equal(ons_pack(in, in, count, bits), size);
            assert_memory_equal(in, expected, size);
            free(in);
            free(out);
        }
    }
}

/* Varints made of random bits, so some are padded and some tenth bytes hold more than fits. */
typedef struct varints {
    uint8_t bytes[VARINTS * ONS_LONGEST_VARINT];
    size_t starts[VARINTS + 1];
    uint8_t values[VARINTS][8];
    size_t count;
} varints;

static void append(varints *all, uint64_t *seed, size_t length)
{
    uint8_t *bytes = all->bytes + all->starts[all->count];
    uint8_t *value = all->values[all->count];
    memset(value, 0, sizeof *all->values);
    for (size_t i = 0; i < length; i++)
        bytes[i] = (uint8_t)(random_below(seed, 0x80) | (i + 1 < length ? 0x80 : 0));
    for (size_t bit = 0; bit < 64 && bit < 7 * length; bit++)
        value[bit / 8] |= (uint8_t)((bytes[bit / 7] >> bit % 7 & 1) << bit % 8);
    all->starts[all->count + 1] = all->starts[all->count] + length;
    all->count++;
}

/* Offers `size` bytes and room for `room` values, and requires the first `expected` of them.
 * Where room is not what stops decoding, counting must stop at the same place. */
static void check_decode(const varints *all, size_t size, size_t room, size_t expected)
{
    if (room == VARINTS) {
        uint8_t *bytes = copy_of(all->bytes, size);
        ons_view in = {bytes, size};
        assert_int_equal(ons_varints_count(&in), expected);
        assert_ptr_equal(in.data, bytes + all->starts[expected]);
        assert_int_equal(in.size, size - all->starts[expected]);
        free(bytes);
    }
    for (size_t u = 0; u < ONS_LENGTH(units); u++) {
        uint64_t seed = 0;
        uint8_t *bytes = copy_of(all->bytes, size);
        uint8_t *out = random_bytes(&seed, room * units[u]);
        ons_view in = {bytes, size};
        assert_int_equal(ons_varints_decode(&in, out, room, units[u]), expected);
        assert_ptr_equal(in.data, bytes + all->starts[expected]);
        assert_int_equal(in.size, size - all->starts[expected]);
        for (size_t i = 0; i < expected; i++)
            assert_memory_equal(out + i * units[u], all->values[i], units[u]);
        free(bytes);
        free(out);
    }
}

static void varints_of_every_mix_of_lengths_decode_and_count(void **state)
{
    static varints all;
    uint64_t seed = 4;
    (void)state;
    for (size_t least = 1; least <= ONS_LONGEST_VARINT; least++) {
        for (size_t most = least; most <= ONS_LONGEST_VARINT; most++) {
            for (all.count = 0; all.count < VARINTS;)
                append(&all, &seed, least + random_below(&seed, most - least + 1));
            check_decode(&all, all.starts[VARINTS], VARINTS, VARINTS);
        }
    }
}

static void both_stop_at_the_count_and_before_a_cut(void **state)
{
    static varints all;
    uint64_t seed = 5;
    (void)state;
    while (all.count < VARINTS)
        append(&all, &seed, all.count < 140 ? 1 : 1 + random_below(&seed, ONS_LONGEST_VARINT));
    for (size_t whole = 0; whole < VARINTS; whole++) {
        check_decode(&all, all.starts[VARINTS], whole, whole);
        for (size_t size = all.starts[whole]; size < all.starts[whole + 1]; size++)
            check_decode(&all, size, VARINTS, whole);
    }
}

static void both_stop_before_a_varint_that_is_too_long(void **state)
{
    static const size_t lengths[] = {ONS_LONGEST_VARINT + 1, VARINTS};
    static varints all;
    uint64_t seed = 6;
    (void)state;
    for (size_t i = 0; i < ONS_LENGTH(lengths); i++) {
        for (size_t bad = 0; bad < VARINTS; bad++) {
            for (all.count = 0; all.count < VARINTS;)
                append(&all, &seed, all.count == bad ? lengths[i] : 1 + random_below(&seed, 2));
            check_decode(&all, all.starts[VARINTS], VARINTS, bad);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(swapping_reverses_each_unit),
        cmocka_unit_test(packing_keeps_the_low_bits_in_order_and_pads_with_zeros),
        cmocka_unit_test(varints_of_every_mix_of_lengths_decode_and_count),
        cmocka_unit_test(both_stop_at_the_count_and_before_a_cut),
        cmocka_unit_test(both_stop_before_a_varint_that_is_too_long),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
