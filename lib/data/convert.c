/* Each conversion is a plain loop over bytes. A faster loop over 64-bit words runs first, gives the
 * same result, and leaves the last few bytes to the plain loop. A build for size, or with
 * ONS_PORTABLE defined, has the plain loops alone. */
#include "data/convert.h"

#include <string.h>

enum { VARINT_MORE = 0x80, VARINT_BITS = 7 };

#if defined(__GNUC__) && !defined(__OPTIMIZE_SIZE__) && !defined(ONS_PORTABLE)
#define ONS_CONVERT_WORDS

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define ONS_WORD_INLINE static inline __attribute__((always_inline))
#define ONS_EACH_BYTE UINT64_C(0x0101010101010101)
#define ONS_EACH_PAIR UINT64_C(0x0001000100010001)
#define ONS_EACH_HALF UINT64_C(0x0000000100000001)

enum {
    WORD_BYTES = 8,
    /* One bit of a word for each byte. */
    VARINT_BATCH = 64
};

ONS_WORD_INLINE uint64_t word_little(uint64_t word)
{
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_bswap64(word) : word;
}

ONS_WORD_INLINE uint64_t word_load(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word_little(word);
}

ONS_WORD_INLINE void word_store(uint8_t *bytes, uint64_t word, size_t size)
{
    word = word_little(word);
    memcpy(bytes, &word, size);
}

/* Joins the low `bits` of each byte: in pairs, then in fours, then all eight. */
ONS_WORD_INLINE uint64_t word_squeeze(uint64_t word, unsigned bits)
{
    const uint64_t ones = ONS_EACH_PAIR * ((UINT64_C(1) << bits) - 1);
    const uint64_t twos = ONS_EACH_HALF * ((UINT64_C(1) << 2 * bits) - 1);
    word = (word & ones) | (word & ones << 8) >> (8 - bits);
    word = (word & twos) | (word & twos << 16) >> (16 - 2 * bits);
    return (uint32_t)word | word >> 32 << 4 * bits;
}

/* Bit i is set if byte i of a batch has its continuation bit. */
ONS_WORD_INLINE uint64_t batch_more(const uint8_t *bytes)
{
    uint64_t more = 0;
#ifdef __SSE2__
    for (unsigned i = 0; i < VARINT_BATCH; i += sizeof(__m128i))
        more |= (uint64_t)_mm_movemask_epi8(_mm_loadu_si128((const void *)(bytes + i))) << i;
#else
    const uint64_t to_top_byte = UINT64_C(0x0102040810204080);
    for (unsigned i = 0; i < VARINT_BATCH; i += WORD_BYTES)
        more |= (word_load(bytes + i) >> VARINT_BITS & ONS_EACH_BYTE) * to_top_byte >> 56 << i;
#endif
    return more;
}

/* Bit i is set if the four bytes from byte i all have continuation bits. */
ONS_WORD_INLINE uint64_t batch_fours(uint64_t more)
{
    more &= more >> 1;
    return more & more >> 2;
}

/* Whether ten bytes in a row have continuation bits, which makes a varint too long. */
ONS_WORD_INLINE int batch_is_broken(uint64_t more)
{
    const uint64_t fours = batch_fours(more);
    return (fours & fours >> 4 & fours >> 6) != 0;
}

/* Counts varints in batches of a fixed step, so that no load depends on the one before. Batches
 * overlap by enough that any varint which is too long lies wholly in one of them. */
static size_t batches_count(ons_view *in)
{
    const size_t step = VARINT_BATCH - ONS_LONGEST_VARINT;
    size_t count = 0;
    size_t at = 0;
    for (; in->size - at >= VARINT_BATCH; at += step) {
        const uint64_t more = batch_more(in->data + at);
        if (batch_is_broken(more))
            break;
        /* Baseline x86-64 has no instruction that counts bits. */
        uint64_t ends = ~more << ONS_LONGEST_VARINT;
        ends -= ends >> 1 & ONS_EACH_BYTE * 0x55;
        ends = (ends & ONS_EACH_BYTE * 0x33) + (ends >> 2 & ONS_EACH_BYTE * 0x33);
        count += (size_t)(((ends + (ends >> 4)) & ONS_EACH_BYTE * 0x0f) * ONS_EACH_BYTE >> 56);
    }
    while (at && in->data[at - 1] >= VARINT_MORE)
        at--;
    in->data += at;
    in->size -= at;
    return count;
}

/* The groups of seven bits in a word's first four bytes, joined. */
ONS_WORD_INLINE uint32_t word_short_varint(uint64_t bytes)
{
    uint32_t word = (uint32_t)bytes & 0x7f7f7f7f;
    word -= (word & 0x7f007f00) >> 1;
    return (word & 0xffff) | word >> 16 << 2 * VARINT_BITS;
}

/* Decodes the varint at `bytes` with no branch on its length. Only the low `unit` bytes of the
 * result are valid. */
ONS_WORD_INLINE uint64_t word_varint(const uint8_t *bytes, size_t unit)
{
    const uint64_t word = word_load(bytes);
    const uint64_t ends = ~word & ONS_EACH_BYTE * VARINT_MORE;
    const uint64_t kept = word & (ends ^ (ends - 1));
    if (unit <= 4)
        return word_short_varint(kept) | (kept >> 4 & 0xf0000000);
    /* The value's top byte is seven bits of the ninth byte, and one of the tenth if there is one.
     */
    const uint64_t top = bytes[8] & (uint64_t)(bytes[9] << VARINT_BITS | 0x7f);
    return word_squeeze(kept, VARINT_BITS) | (top << 56 & (0 - (uint64_t)!ends));
}

/* Finds where all of a batch's varints end at once, so that decoding one need not wait for the one
 * before. Each value is stored as `wide` bytes, and the next overwrites those that are past its
 * `unit`. */
ONS_WORD_INLINE size_t batches_decode(ons_view *in, uint8_t *restrict out, size_t count,
                                      size_t unit, size_t wide)
{
    static const uint32_t first_bytes[] = {0, 0xff, 0xffff, 0xffffff, 0xffffffff};
    const uint8_t *restrict bytes = in->data;
    size_t size = in->size;
    size_t made = 0;
    while (size >= VARINT_BATCH + ONS_LONGEST_VARINT && count - made >= VARINT_BATCH + wide) {
        const uint64_t more = batch_more(bytes);
        uint64_t ends = ~more;
        size_t at = 0;
        if (!more) {
            for (; at < VARINT_BATCH; at++)
                word_store(out + made++ * unit, bytes[at], wide);
        } else if (!batch_fours(more)) {
            for (; ends; ends &= ends - 1) {
                const size_t end = (unsigned)__builtin_ctzll(ends) + 1;
                const uint64_t kept = word_load(bytes + at) & first_bytes[end - at];
                word_store(out + made++ * unit, word_short_varint(kept), wide);
                at = end;
            }
        } else if (batch_is_broken(more)) {
            break;
        } else {
            for (; ends; ends &= ends - 1) {
                word_store(out + made++ * unit, word_varint(bytes + at, wide), wide);
                at = (unsigned)__builtin_ctzll(ends) + 1;
            }
        }
        bytes += at;
        size -= at;
    }
    *in = (ons_view){bytes, size};
    return made;
}

#endif

void ons_swap(uint8_t *bytes, size_t size, size_t unit)
{
    size_t at = 0;
#ifdef ONS_CONVERT_WORDS
    for (; unit > 1 && WORD_BYTES % unit == 0 && size - at >= WORD_BYTES; at += WORD_BYTES) {
        const uint64_t low = ONS_EACH_PAIR * UINT8_MAX;
        const uint64_t word = word_load(bytes + at);
        const uint64_t back = __builtin_bswap64(word);
        const uint64_t pairs = (word & low) << 8 | (word >> 8 & low);
        const uint64_t halves = back << 32 | back >> 32;
        word_store(bytes + at, unit == 2 ? pairs : (unit == 4 ? halves : back), WORD_BYTES);
    }
#endif
    for (; unit > 1 && size - at >= unit; at += unit) {
        for (size_t low = at, high = at + unit - 1; low < high; low++, high--) {
            const uint8_t byte = bytes[low];
            bytes[low] = bytes[high];
            bytes[high] = byte;
        }
    }
}

size_t ons_pack(uint8_t *out, const uint8_t *in, size_t count, unsigned bits)
{
    size_t at = 0;
    size_t made = 0;
#ifdef ONS_CONVERT_WORDS
    /* Each step stores a whole word, so stop while the output still has room for one. */
    for (; (count - at) / WORD_BYTES >= WORD_BYTES; at += WORD_BYTES, made += bits)
        word_store(out + made, word_squeeze(word_load(in + at), bits), WORD_BYTES);
#endif
    unsigned held = 0;
    unsigned held_bits = 0;
    for (; at < count; at++) {
        held |= (in[at] & ((1U << bits) - 1)) << held_bits;
        held_bits += bits;
        if (held_bits >= 8) {
            out[made++] = (uint8_t)held;
            held >>= 8;
            held_bits -= 8;
        }
    }
    if (held_bits)
        out[made++] = (uint8_t)held;
    return made;
}

size_t ons_varints_decode(ons_view *in, uint8_t *out, size_t count, size_t unit)
{
    size_t made = 0;
#ifdef ONS_CONVERT_WORDS
    made = unit == WORD_BYTES ? batches_decode(in, out, count, WORD_BYTES, WORD_BYTES)
                              : batches_decode(in, out, count, unit, sizeof(uint32_t));
#endif
    for (; made < count; made++) {
        const size_t longest = ons_clamp(in->size, ONS_LONGEST_VARINT);
        uint64_t value = 0;
        size_t length = 0;
        do {
            if (length == longest)
                return made;
            value |= (uint64_t)(in->data[length] % VARINT_MORE) << length * VARINT_BITS;
        } while (in->data[length++] & VARINT_MORE);
        in->data += length;
        in->size -= length;
        for (size_t i = 0; i < unit; i++, value >>= 8)
            out[made * unit + i] = (uint8_t)value;
    }
    return made;
}

size_t ons_varints_count(ons_view *in)
{
    size_t count = 0;
    size_t whole = 0; /* bytes in the varints counted */
#ifdef ONS_CONVERT_WORDS
    count = batches_count(in);
#endif
    for (size_t at = 0; at < in->size && at - whole < ONS_LONGEST_VARINT; at++) {
        if (in->data[at] < VARINT_MORE) {
            whole = at + 1;
            count++;
        }
    }
    in->data += whole;
    in->size -= whole;
    return count;
}
