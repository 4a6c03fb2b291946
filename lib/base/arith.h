/* Arithmetic on sizes. */
#ifndef ONS_BASE_ARITH_H
#define ONS_BASE_ARITH_H

#include <stddef.h>
#include <stdint.h>

/* No source, offset or total of tensors may pass 1 EiB. That is checked where they come in, and
 * leaves room to add a few of them, or to count their bits, without overflow. */
#define ONS_MAX_BYTES (UINT64_C(1) << 60)

#define ONS_KIB ((size_t)1024)
#define ONS_MIB (1024 * ONS_KIB)

#define ONS_LENGTH(array) (sizeof(array) / sizeof *(array))

static inline uint64_t ons_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t ons_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* As much of `wanted` as there is room for. */
static inline size_t ons_clamp(uint64_t wanted, size_t room)
{
    return wanted < room ? (size_t)wanted : room;
}

static inline uint64_t ons_round_up(uint64_t value, uint64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

/* Stirs a word into a hash. It spreads bits well, and is no defence against chosen input. */
static inline uint64_t ons_mix(uint64_t hash, uint64_t word)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ word) * golden_ratio;
    return hash ^ hash >> 32;
}

#endif
