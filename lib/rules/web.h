/* The limits of the web target, which planning and checking share. */
#ifndef ONS_RULES_WEB_H
#define ONS_RULES_WEB_H

#include "onnxsize.h"

#include "base/arith.h"

/* The most bytes in a browser's buffer, and the most data files that transformers.js loads. */
#define ONS_WEB_BYTES UINT64_C(0x7fe00000)
enum { ONS_WEB_FILES = 100 };

/* The limit of a model file for an ONNXSIZE_TARGET_*, given the caller's. */
static inline uint64_t ons_target_limit(int32_t target, uint64_t limit)
{
    return target == ONNXSIZE_TARGET_WEB ? ons_min(limit, ONS_WEB_BYTES) : limit;
}

#endif
