/* Casts give what arithmetic gives, with vectors and without, and both give the same NaNs.
 *
 *     test_cast            every 16-bit value, and the floats and doubles around each rounding
 *     test_cast vectors    the same, and fails if this processor has no vectors to test
 *     test_cast every      every float, in the way that this processor casts it */
#include "data/cast.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/cast_vectors.h"

enum { VALUES = 1 << 16, SIGN = 0x8000, BATCH = 1 << 14, UNTOUCHED = 0xa5 };
enum {
    DOUBLE = ONNXSIZE_TYPE_DOUBLE,
    FLOAT = ONNXSIZE_TYPE_FLOAT,
    FLOAT16 = ONNXSIZE_TYPE_FLOAT16,
    BFLOAT16 = ONNXSIZE_TYPE_BFLOAT16
};

#define REQUIRE(holds, detail) ((holds) ? (void)0 : give_up(#holds, __LINE__, (uint64_t)(detail)))

static void give_up(const char *what, int line, uint64_t detail)
{
    (void)fprintf(stderr, "line %d: %s, at %llx\n", line, what, (unsigned long long)detail);
    exit(EXIT_FAILURE);
}

static ons_processor with_vectors = {true, false};
static ons_processor without = {true, false};

static size_t size_of(int32_t type)
{
    return type == DOUBLE ? 8 : type == FLOAT ? 4 : 2;
}

static unsigned infinity(int32_t type)
{
    return type == FLOAT16 ? 0x7c00 : 0x7f80;
}

/* The values of a 16-bit type by their magnitudes, from its definition: steps that double with each
 * exponent. At its infinity this is the value that the next step would give. */
static const double *ladder(int32_t type)
{
    static double ladders[2][SIGN];
    double *values = ladders[type == FLOAT16];
    const unsigned steps = type == FLOAT16 ? 1024 : 128;
    double step = type == FLOAT16 ? 0x1p-24 : 0x1p-133;
    for (unsigned i = 1; i <= infinity(type); i++) {
        values[i] = values[i - 1] + step;
        step *= i >= 2 * steps && i % steps == 0 ? 2 : 1;
    }
    return values;
}

/* The magnitude of the nearest value, or of the even one of two. It saturates. */
static unsigned nearest(int32_t type, const double *values, double value)
{
    unsigned low = 0;
    for (unsigned high = infinity(type); high - low > 1;) {
        const unsigned middle = (low + high) / 2;
        *(values[middle] <= value ? &low : &high) = middle;
    }
    const double tie = (values[low] + values[low + 1]) / 2;
    const unsigned found = low + (value > tie || (value == tie && low % 2));
    return found - (found == infinity(type));
}

static uint64_t bits_of(int32_t type, double value)
{
    const float narrow = (float)value;
    uint32_t short_bits = 0;
    uint64_t long_bits = 0;
    memcpy(&short_bits, &narrow, sizeof narrow);
    memcpy(&long_bits, &value, sizeof value);
    return type == FLOAT ? short_bits : long_bits;
}

static void put(uint8_t *bytes, int32_t type, size_t index, uint64_t value)
{
    for (size_t i = 0; i < size_of(type); i++)
        bytes[index * size_of(type) + i] = (uint8_t)(value >> 8 * i);
}

static uint64_t get(const uint8_t *bytes, int32_t type, size_t index)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size_of(type); i++)
        value |= (uint64_t)bytes[index * size_of(type) + i] << 8 * i;
    return value;
}

/* Room for three values of any type around each 16-bit one, from an odd address. */
static uint8_t buffers[3][3 * VALUES * 8 + 2];
static uint8_t *const input = buffers[0] + 1;

/* Saturates `count` of `input` in both ways, which must agree and write no further. */
static const uint8_t *cast_both(int32_t from, int32_t to, size_t count)
{
    const size_t size = count * size_of(to);
    for (int way = 1; way <= 2; way++) {
        buffers[way][1 + size] = UNTOUCHED;
        REQUIRE(ons_cast_elements((ons_cast){from, to, true}, way == 1 ? &without : &with_vectors,
                                  buffers[way] + 1, input, count) == count,
                way);
        REQUIRE(buffers[way][1 + size] == UNTOUCHED, way);
    }
    REQUIRE(!memcmp(buffers[1] + 1, buffers[2] + 1, size), from << 8 | to);
    return buffers[2] + 1;
}

static void every_16_bit_value(int32_t from, int32_t to)
{
    const bool narrow = size_of(to) == 2;
    const double *values = ladder(from);
    const double *targets = narrow ? ladder(to) : NULL;
    const uint64_t top = narrow ? infinity(to) : to == FLOAT ? 0x7f800000 : UINT64_C(0x7ff) << 52;
    const uint64_t sign = UINT64_C(1) << (8 * size_of(to) - 1);
    for (unsigned i = 0; i < VALUES; i++)
        put(input, from, i, i);
    const uint8_t *out = cast_both(from, to, VALUES);
    for (unsigned i = 0; i < VALUES; i++) {
        const unsigned magnitude = i % SIGN;
        const uint64_t got = get(out, to, i) ^ (i & SIGN ? sign : 0);
        if (magnitude >= infinity(from))
            REQUIRE(magnitude == infinity(from) ? got == top : got > top && got < sign, i);
        else if (narrow)
            REQUIRE(got == nearest(to, targets, values[magnitude]), i);
        else
            REQUIRE(got == bits_of(to, values[magnitude]), i);
    }
}

static void around_every_tie(int32_t from, int32_t to)
{
    const double *values = ladder(to);
    const uint64_t sign = UINT64_C(1) << (8 * size_of(from) - 1);
    for (unsigned i = 0; i < 3 * infinity(to); i++) {
        const uint64_t tie = bits_of(from, (values[i / 3] + values[i / 3 + 1]) / 2);
        put(input, from, i, (tie - 1 + i % 3) | (i % 5 ? 0 : sign));
    }
    const uint8_t *out = cast_both(from, to, 3 * (size_t)infinity(to));
    for (unsigned i = 0; i < 3 * infinity(to); i++) {
        const unsigned up = i / 3 + (i % 3 == 2 || (i % 3 == 1 && i / 3 % 2));
        REQUIRE(get(out, to, i) == ((up - (up == infinity(to))) | (i % 5 ? 0 : SIGN)), i);
    }
}

static void any_bits_and_any_length_agree(int32_t from, int32_t to)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < VALUES; i++) {
        seed = seed * UINT64_C(6364136223846793005) + 1;
        put(input, from, i, seed >> 32);
    }
    cast_both(from, to, VALUES);
    for (size_t count = 0; count <= 3 * ONS_CAST_GROUP; count++)
        cast_both(from, to, count);
}

static void it_stops_before_what_would_become_infinite(int32_t to)
{
    enum { COUNT = 4 * ONS_CAST_GROUP + 3 };
    const double *values = ladder(to);
    const uint64_t tie = bits_of(FLOAT, (values[infinity(to) - 1] + values[infinity(to)]) / 2);
    for (size_t at = 0; at < COUNT; at++) {
        for (size_t i = 0; i < COUNT; i++)
            put(input, FLOAT, i, i == at ? tie : i == 9 ? 0xff800000 : tie - 1);
        const ons_cast cast = {FLOAT, to, false};
        REQUIRE(ons_cast_elements(cast, &with_vectors, buffers[1], input, COUNT) == at, at);
        REQUIRE(ons_cast_elements(cast, &without, buffers[1], input, COUNT) == at, at);
    }
}

/* The floats that give one result lie in a row, up to the tie with the next. This is fast only
 * because it takes the host to be little-endian. */
static void every_float(int32_t to, uint32_t sign)
{
    static uint32_t floats[BATCH];
    static uint16_t halves[BATCH];
    const double *values = ladder(to);
    const uint32_t float_infinity = 0x7f800000;
    uint32_t next = 0;
    for (unsigned result = 0; result <= infinity(to) + 1; result++) {
        const bool nan = result > infinity(to);
        uint32_t end = nan ? UINT32_C(1) << 31 : float_infinity + (result == infinity(to));
        if (result + 1 < infinity(to))
            end =
                (uint32_t)bits_of(FLOAT, (values[result] + values[result + 1]) / 2) + !(result % 2);
        while (next < end) {
            const uint32_t count = end - next < BATCH ? end - next : BATCH;
            const uint32_t padded = (count + 15) / 16 * 16; /* lets the compiler use vectors */
            for (uint32_t i = 0; i < padded; i++)
                floats[i] = (next + i) | sign;
            ons_cast_elements((ons_cast){FLOAT, to, true}, &with_vectors, (uint8_t *)halves,
                              (const uint8_t *)floats, count);
            const uint16_t first = (uint16_t)(halves[0] ^ sign >> 16);
            REQUIRE(nan ? first > infinity(to) && first < SIGN : first == result, next);
            REQUIRE(nan || !memcmp(halves, halves + 1, (count - 1) * sizeof *halves), next);
            for (uint32_t i = 0; nan && i < count; i++)
                REQUIRE(halves[i] % SIGN > infinity(to), next + i);
            next += count;
        }
    }
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    with_vectors.has_vectors = ons_has_cast_vectors();
    REQUIRE(with_vectors.has_vectors || strcmp(mode, "vectors") != 0, 0);
    for (int turn = 0; turn < 2; turn++) {
        const int32_t type = turn ? FLOAT16 : BFLOAT16;
        if (!strcmp(mode, "every")) {
            every_float(type, 0);
            every_float(type, UINT32_C(1) << 31);
            continue;
        }
        every_16_bit_value(type, turn ? BFLOAT16 : FLOAT16);
        every_16_bit_value(type, FLOAT);
        every_16_bit_value(type, DOUBLE);
        around_every_tie(FLOAT, type);
        around_every_tie(DOUBLE, type);
        any_bits_and_any_length_agree(FLOAT, type);
        any_bits_and_any_length_agree(type, FLOAT);
        it_stops_before_what_would_become_infinite(type);
    }
    return EXIT_SUCCESS;
}
