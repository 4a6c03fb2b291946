/* Values that several threads may use at once. They are how a call on a const model keeps what it
 * has found, with no lock and no operating system. */
#ifndef ONS_MODEL_SHARED_H
#define ONS_MODEL_SHARED_H

#include <stddef.h>

/* C11's atomics are optional, and MSVC lacks them. */
#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#endif

/* A pointer that begins as NULL and is set once, by whichever thread comes first. */
typedef struct ons_once {
    void *value;
} ons_once;

/* Sets the pointer unless it is set already. Returns what it holds now. */
static inline void *ons_once_set(const ons_once *once, void *value)
{
    void **slot = (void **)&once->value;
#if defined(_MSC_VER) && !defined(__clang__)
    void *before = _InterlockedCompareExchangePointer(slot, value, NULL);
#else
    void *before = NULL;
    __atomic_compare_exchange_n(slot, &before, value, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
#endif
    return before ? before : value;
}

static inline void *ons_once_get(const ons_once *once)
{
#if defined(_MSC_VER) && !defined(__clang__)
    return ons_once_set(once, NULL);
#else
    return __atomic_load_n(&once->value, __ATOMIC_ACQUIRE);
#endif
}

/* A number that any thread may replace. It orders no other access to memory. */
typedef struct ons_hint {
    volatile long value;
} ons_hint;

static inline long ons_hint_get(const ons_hint *hint)
{
#if defined(_MSC_VER) && !defined(__clang__)
    return hint->value;
#else
    return __atomic_load_n(&hint->value, __ATOMIC_RELAXED);
#endif
}

static inline void ons_hint_set(ons_hint *hint, long value)
{
#if defined(_MSC_VER) && !defined(__clang__)
    hint->value = value;
#else
    __atomic_store_n(&hint->value, value, __ATOMIC_RELAXED);
#endif
}

#endif
