/* A group is widened to float, which is exact, and narrowed from there. Each processor supplies
 * those two steps and a comparison. None of them depends on whether the caller's thread flushes
 * subnormals to zero. */
#include "data/cast_vectors.h"

#if defined(ONS_PORTABLE)
#elif defined(_WIN32) && defined(__GNUC__) && !defined(__clang__) && !defined(__OPTIMIZE__)
/* Unoptimized code keeps vectors on the stack, and gcc for Windows does not align them there. */
#elif defined(__x86_64__) && defined(__GNUC__) && !defined(_MSC_VER)
#define ONS_CAST_AVX2
#define ONS_CAST_TARGET __attribute__((target("avx2,f16c")))
#define ONS_CAST_STEP static inline __attribute__((always_inline)) ONS_CAST_TARGET
#include <cpuid.h>
#include <immintrin.h>
#elif defined(_M_X64) && !defined(_M_ARM64EC) && !defined(__clang__)
#define ONS_CAST_AVX2
#define ONS_CAST_TARGET
#define ONS_CAST_STEP static __forceinline
#include <intrin.h>
#elif defined(__aarch64__) && defined(__ARM_NEON) && defined(__GNUC__) && !defined(__ARM_BIG_ENDIAN)
#define ONS_CAST_NEON
#define ONS_CAST_TARGET
#define ONS_CAST_STEP static inline __attribute__((always_inline))
#include <arm_neon.h>
#endif

/* As the bits of a float: the largest magnitude that stays finite in each type. */
enum {
    FINITE_AS_FLOAT = 0x7f7fffff,
    FINITE_AS_FLOAT16 = 0x477fefff,
    FINITE_AS_BFLOAT16 = 0x7f7f7fff,
    MAGNITUDE_BITS = 0x7fffffff,
    UNDER_HALF_A_BFLOAT16_STEP = 0x7fff
};

#ifdef ONS_CAST_AVX2

typedef __m256i float_group;

bool ons_has_cast_vectors(void)
{
    enum { SAVES_STATE = 1 << 27, AVX = 1 << 28, F16C = 1 << 29, AVX2 = 1 << 5, SAVES_YMM = 6 };
    enum { BASIC = SAVES_STATE | AVX | F16C, EXTENDED_LEAF = 7 };
#ifdef _MSC_VER
    int basic[4];
    int extended[4];
    __cpuid(basic, 0);
    if (basic[0] < EXTENDED_LEAF)
        return false;
    __cpuid(basic, 1);
    __cpuidex(extended, EXTENDED_LEAF, 0);
    return (basic[2] & BASIC) == BASIC && extended[1] & AVX2 &&
           (_xgetbv(0) & SAVES_YMM) == SAVES_YMM;
#else
    unsigned a = 0;
    unsigned b = 0;
    unsigned c = 0;
    unsigned d = 0;
    if (!__get_cpuid_count(EXTENDED_LEAF, 0, &a, &b, &c, &d) || !(b & AVX2))
        return false;
    __cpuid(1, a, b, c, d);
    if ((c & BASIC) != BASIC)
        return false;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & SAVES_YMM) == SAVES_YMM;
#endif
}

ONS_CAST_STEP float_group group_widen(int32_t type, const uint8_t *in)
{
    if (type == ONNXSIZE_TYPE_FLOAT)
        return _mm256_loadu_si256((const void *)in);
    const __m128i halves = _mm_loadu_si128((const void *)in);
    if (type == ONNXSIZE_TYPE_FLOAT16)
        return _mm256_castps_si256(_mm256_cvtph_ps(halves));
    return _mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16);
}

ONS_CAST_STEP bool group_exceeds(float_group group, int32_t largest)
{
    const __m256i magnitudes = _mm256_and_si256(group, _mm256_set1_epi32(MAGNITUDE_BITS));
    return _mm256_movemask_epi8(_mm256_cmpgt_epi32(magnitudes, _mm256_set1_epi32(largest))) != 0;
}

ONS_CAST_STEP void group_narrow(int32_t type, uint8_t *out, float_group group)
{
    if (type == ONNXSIZE_TYPE_FLOAT) {
        _mm256_storeu_si256((void *)out, group);
    } else if (type == ONNXSIZE_TYPE_FLOAT16) {
        _mm_storeu_si128((void *)out,
                         _mm256_cvtps_ph(_mm256_castsi256_ps(group), _MM_FROUND_TO_NEAREST_INT));
    } else {
        const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(group, 16), _mm256_set1_epi32(1));
        const __m256i bias = _mm256_add_epi32(odd, _mm256_set1_epi32(UNDER_HALF_A_BFLOAT16_STEP));
        const __m256i rounded = _mm256_srli_epi32(_mm256_add_epi32(group, bias), 16);
        _mm_storeu_si128((void *)out, _mm_packus_epi32(_mm256_castsi256_si128(rounded),
                                                       _mm256_extracti128_si256(rounded, 1)));
    }
}

#elif defined(ONS_CAST_NEON)

typedef struct float_group {
    uint32x4_t low;
    uint32x4_t high;
} float_group;

bool ons_has_cast_vectors(void)
{
    return true;
}

ONS_CAST_STEP uint32x4_t four_widen(int32_t type, uint16x4_t halves)
{
    if (type == ONNXSIZE_TYPE_FLOAT16)
        return vreinterpretq_u32_f32(vcvt_f32_f16(vreinterpret_f16_u16(halves)));
    return vshll_n_u16(halves, 16);
}

ONS_CAST_STEP float_group group_widen(int32_t type, const uint8_t *in)
{
    const uint8x16_t first = vld1q_u8(in);
    if (type == ONNXSIZE_TYPE_FLOAT)
        return (float_group){vreinterpretq_u32_u8(first), vreinterpretq_u32_u8(vld1q_u8(in + 16))};
    const uint16x8_t halves = vreinterpretq_u16_u8(first);
    return (float_group){four_widen(type, vget_low_u16(halves)),
                         four_widen(type, vget_high_u16(halves))};
}

ONS_CAST_STEP bool group_exceeds(float_group group, int32_t largest)
{
    const uint32x4_t mask = vdupq_n_u32(MAGNITUDE_BITS);
    return vmaxvq_u32(vmaxq_u32(vandq_u32(group.low, mask), vandq_u32(group.high, mask))) >
           (uint32_t)largest;
}

ONS_CAST_STEP uint16x4_t four_narrow(int32_t type, uint32x4_t floats)
{
    if (type == ONNXSIZE_TYPE_FLOAT16)
        return vreinterpret_u16_f16(vcvt_f16_f32(vreinterpretq_f32_u32(floats)));
    const uint32x4_t odd = vandq_u32(vshrq_n_u32(floats, 16), vdupq_n_u32(1));
    return vaddhn_u32(floats, vaddq_u32(odd, vdupq_n_u32(UNDER_HALF_A_BFLOAT16_STEP)));
}

ONS_CAST_STEP void group_narrow(int32_t type, uint8_t *out, float_group group)
{
    if (type == ONNXSIZE_TYPE_FLOAT) {
        vst1q_u8(out, vreinterpretq_u8_u32(group.low));
        vst1q_u8(out + 16, vreinterpretq_u8_u32(group.high));
    } else {
        vst1q_u8(out, vreinterpretq_u8_u16(vcombine_u16(four_narrow(type, group.low),
                                                        four_narrow(type, group.high))));
    }
}

#endif

#ifdef ONS_CAST_STEP

ONS_CAST_STEP size_t cast_groups(int32_t from, int32_t to, uint8_t *out, const uint8_t *in,
                                 size_t count)
{
    const size_t in_size = from == ONNXSIZE_TYPE_FLOAT ? 4 : 2;
    const size_t out_size = to == ONNXSIZE_TYPE_FLOAT ? 4 : 2;
    const int32_t largest = to == ONNXSIZE_TYPE_FLOAT     ? FINITE_AS_FLOAT
                            : to == ONNXSIZE_TYPE_FLOAT16 ? FINITE_AS_FLOAT16
                                                          : FINITE_AS_BFLOAT16;
    size_t done = 0;
    for (; count - done >= ONS_CAST_GROUP; done += ONS_CAST_GROUP) {
        const float_group group = group_widen(from, in + done * in_size);
        if (group_exceeds(group, largest))
            break;
        group_narrow(to, out + done * out_size, group);
    }
    return done;
}

/* With constant types, each pair gets a loop of its own. */
ONS_CAST_TARGET size_t ons_cast_groups(int32_t from, int32_t to, uint8_t *out, const uint8_t *in,
                                       size_t count)
{
#define ONS_CAST_PAIR(FROM, TO)                                                                    \
    if (from == ONNXSIZE_TYPE_##FROM && to == ONNXSIZE_TYPE_##TO)                                  \
    return cast_groups(ONNXSIZE_TYPE_##FROM, ONNXSIZE_TYPE_##TO, out, in, count)
    ONS_CAST_PAIR(FLOAT, FLOAT16);
    ONS_CAST_PAIR(FLOAT, BFLOAT16);
    ONS_CAST_PAIR(FLOAT16, FLOAT);
    ONS_CAST_PAIR(FLOAT16, BFLOAT16);
    ONS_CAST_PAIR(BFLOAT16, FLOAT);
    ONS_CAST_PAIR(BFLOAT16, FLOAT16);
#undef ONS_CAST_PAIR
    return 0;
}

#else

bool ons_has_cast_vectors(void)
{
    return false;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the other definition writes to `out` */
size_t ons_cast_groups(int32_t from, int32_t to, uint8_t *out, const uint8_t *in, size_t count)
{
    (void)from, (void)to, (void)out, (void)in, (void)count;
    return 0;
}

#endif
