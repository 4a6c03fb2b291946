/* One rule casts every pair of types, in integers, so that neither the processor nor the caller's
 * floating-point modes can change a bit. Vector code casts ordinary values first. NaNs, overflows
 * and the last few elements are left to this rule. */
#include "data/cast.h"

#include "base/arith.h"
#include "data/cast_vectors.h"

#if defined(__GNUC__) && !defined(__OPTIMIZE_SIZE__)
#define ONS_FOR_EACH_PAIR static inline __attribute__((always_inline))
#else
#define ONS_FOR_EACH_PAIR static
#endif

/* Below this many elements, casting takes less time than asking the processor for its features. */
enum { WORTH_ASKING = 2048 };

typedef struct float_format {
    unsigned bytes; /* 0 if the type is none of the four */
    unsigned fraction_bits;
    int bias;
} float_format;

ONS_FOR_EACH_PAIR float_format format_of(int32_t type)
{
    switch (type) {
    case ONNXSIZE_TYPE_DOUBLE:
        return (float_format){8, 52, 1023};
    case ONNXSIZE_TYPE_FLOAT:
        return (float_format){4, 23, 127};
    case ONNXSIZE_TYPE_FLOAT16:
        return (float_format){2, 10, 15};
    case ONNXSIZE_TYPE_BFLOAT16:
        return (float_format){2, 7, 127};
    default:
        return (float_format){0, 0, 0};
    }
}

bool ons_can_cast(int32_t from, int32_t to)
{
    return from != to && format_of(from).bytes && format_of(to).bytes;
}

bool ons_cast_is_exact(int32_t from, int32_t to)
{
    return format_of(from).bytes < format_of(to).bytes;
}

ONS_FOR_EACH_PAIR uint64_t infinity_of(float_format format)
{
    return (uint64_t)(2 * format.bias + 1) << format.fraction_bits;
}

/* Shifts right, rounding to nearest with ties to even. A negative `shift` shifts left. */
ONS_FOR_EACH_PAIR uint64_t shift_rounded(uint64_t value, int shift)
{
    if (shift <= 0)
        return value << -shift;
    return (value + (UINT64_C(1) << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

/* The new fraction of a NaN. It keeps its leading bits, except between the two 16-bit types and
 * into BFLOAT16, and becomes quiet unless FLOAT16 is involved or a BFLOAT16 becomes a FLOAT. */
static uint64_t nan_fraction(int32_t from, int32_t to, uint64_t fraction)
{
    const unsigned from_bits = format_of(from).fraction_bits;
    const unsigned to_bits = format_of(to).fraction_bits;
    const uint64_t quiet = (UINT64_C(1) << to_bits) / 2;
    if (to == ONNXSIZE_TYPE_BFLOAT16 ||
        (to == ONNXSIZE_TYPE_FLOAT16 && from == ONNXSIZE_TYPE_BFLOAT16))
        return quiet;
    fraction =
        from_bits > to_bits ? fraction >> (from_bits - to_bits) : fraction << (to_bits - from_bits);
    if (to == ONNXSIZE_TYPE_FLOAT16 || from == ONNXSIZE_TYPE_FLOAT16 ||
        (to == ONNXSIZE_TYPE_FLOAT && from == ONNXSIZE_TYPE_BFLOAT16))
        return ons_max(fraction, 1);
    return fraction | quiet;
}

/* Converts a finite magnitude. If it is too large, the result is at least `infinity_of(to)`. */
ONS_FOR_EACH_PAIR uint64_t cast_finite(float_format from, float_format to, uint64_t magnitude)
{
    const uint64_t leading_one = UINT64_C(1) << from.fraction_bits;
    const int shift = (int)from.fraction_bits - (int)to.fraction_bits;
    uint64_t digits = magnitude & (leading_one - 1);
    int exponent = (int)(magnitude >> from.fraction_bits) - from.bias + to.bias;
    if (magnitude >= leading_one) {
        digits |= leading_one;
    } else if (magnitude) {
        for (exponent++; digits < leading_one; exponent--)
            digits *= 2;
    } else {
        return 0;
    }
    /* The leading one, and any carry from rounding, add to the exponent. */
    if (exponent >= 1)
        return ((uint64_t)(exponent - 1) << to.fraction_bits) + shift_rounded(digits, shift);
    const int subnormal_shift = shift + 1 - exponent;
    return subnormal_shift < 64 ? shift_rounded(digits, subnormal_shift) : 0;
}

ONS_FOR_EACH_PAIR uint64_t load_little(const uint8_t *in, unsigned bytes)
{
    uint64_t value = in[0] | (uint64_t)in[1] << 8;
    if (bytes > 2)
        value |= (uint64_t)in[2] << 16 | (uint64_t)in[3] << 24;
    if (bytes > 4)
        value |= (uint64_t)in[4] << 32 | (uint64_t)in[5] << 40 | (uint64_t)in[6] << 48 |
                 (uint64_t)in[7] << 56;
    return value;
}

ONS_FOR_EACH_PAIR void store_little(uint8_t *out, uint64_t value, unsigned bytes)
{
    out[0] = (uint8_t)value, out[1] = (uint8_t)(value >> 8);
    if (bytes > 2)
        out[2] = (uint8_t)(value >> 16), out[3] = (uint8_t)(value >> 24);
    if (bytes > 4) {
        out[4] = (uint8_t)(value >> 32), out[5] = (uint8_t)(value >> 40);
        out[6] = (uint8_t)(value >> 48), out[7] = (uint8_t)(value >> 56);
    }
}

ONS_FOR_EACH_PAIR size_t cast_pair(ons_cast cast, uint8_t *out, const uint8_t *in, size_t count)
{
    const float_format from = format_of(cast.from);
    const float_format to = format_of(cast.to);
    const uint64_t sign = UINT64_C(1) << (8 * from.bytes - 1);
    for (size_t i = 0; i < count; i++) {
        const uint64_t value = load_little(in + i * from.bytes, from.bytes);
        const uint64_t magnitude = value & (sign - 1);
        uint64_t result = infinity_of(to);
        if (magnitude < infinity_of(from)) {
            result = cast_finite(from, to, magnitude);
            if (result >= infinity_of(to) && !cast.saturate)
                return i;
            result = ons_min(result, infinity_of(to) - 1);
        } else if (magnitude > infinity_of(from)) {
            result |= nan_fraction(cast.from, cast.to, magnitude - infinity_of(from));
        }
        store_little(out + i * to.bytes, result | value / sign << (8 * to.bytes - 1), to.bytes);
    }
    return count;
}

/* With constant types, a build for speed gives each pair a loop of its own. */
ONS_FOR_EACH_PAIR size_t cast_from(int32_t from, ons_cast cast, uint8_t *out, const uint8_t *in,
                                   size_t count)
{
    const bool saturate = cast.saturate;
    if (cast.to == from)
        return 0;
    if (cast.to == ONNXSIZE_TYPE_DOUBLE)
        return cast_pair((ons_cast){from, ONNXSIZE_TYPE_DOUBLE, saturate}, out, in, count);
    if (cast.to == ONNXSIZE_TYPE_FLOAT)
        return cast_pair((ons_cast){from, ONNXSIZE_TYPE_FLOAT, saturate}, out, in, count);
    if (cast.to == ONNXSIZE_TYPE_FLOAT16)
        return cast_pair((ons_cast){from, ONNXSIZE_TYPE_FLOAT16, saturate}, out, in, count);
    return from == ONNXSIZE_TYPE_BFLOAT16
               ? 0
               : cast_pair((ons_cast){from, ONNXSIZE_TYPE_BFLOAT16, saturate}, out, in, count);
}

static size_t cast_each(ons_cast cast, uint8_t *out, const uint8_t *in, size_t count)
{
    if (cast.from == ONNXSIZE_TYPE_DOUBLE)
        return cast_from(ONNXSIZE_TYPE_DOUBLE, cast, out, in, count);
    if (cast.from == ONNXSIZE_TYPE_FLOAT)
        return cast_from(ONNXSIZE_TYPE_FLOAT, cast, out, in, count);
    if (cast.from == ONNXSIZE_TYPE_FLOAT16)
        return cast_from(ONNXSIZE_TYPE_FLOAT16, cast, out, in, count);
    return cast_from(ONNXSIZE_TYPE_BFLOAT16, cast, out, in, count);
}

size_t ons_cast_elements(ons_cast cast, ons_processor *processor, uint8_t *out, const uint8_t *in,
                         size_t count)
{
    if (!processor->asked && count >= WORTH_ASKING)
        *processor = (ons_processor){true, ons_has_cast_vectors()};
    if (!processor->has_vectors || cast.from == ONNXSIZE_TYPE_DOUBLE ||
        cast.to == ONNXSIZE_TYPE_DOUBLE)
        return cast_each(cast, out, in, count);

    const size_t in_size = format_of(cast.from).bytes;
    const size_t out_size = format_of(cast.to).bytes;
    size_t done = 0;
    while (done < count) {
        done += ons_cast_groups(cast.from, cast.to, out + done * out_size, in + done * in_size,
                                count - done);
        const size_t group = ons_clamp(count - done, ONS_CAST_GROUP);
        const size_t made = cast_each(cast, out + done * out_size, in + done * in_size, group);
        done += made;
        if (made < group)
            break;
    }
    return done;
}
