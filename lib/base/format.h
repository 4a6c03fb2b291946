/* The parts of a message, which is formatted by vsnprintf. Each macro gives a string for "%s", and
 * that string lives to the end of the call that it is an argument of. */
#ifndef ONS_BASE_FORMAT_H
#define ONS_BASE_FORMAT_H

#include "onnxsize.h"

#include "base/text.h"

#ifdef __GNUC__
#define ONS_FORMATS(format_, first) __attribute__((cold, format(printf, format_, first)))
#else
#define ONS_FORMATS(format_, first)
#endif

typedef struct ons_phrase {
    char text[240];
} ons_phrase;

typedef struct ons_number {
    char text[sizeof "18,446,744,073,709,551,615"];
} ons_number;

/* A name from a model, escaped and in quotes. It may hold NULs. A long one loses its end. */
ons_phrase ons_quoted_name(ons_text name);
#define ONS_NAME(name) (ons_quoted_name(name).text)

/* A path or a location, escaped and in quotes. A long one loses its start. */
ons_phrase ons_quoted_path(const char *path);
#define ONS_PATH(path) (ons_quoted_path(path).text)

/* 1,048,576 */
ons_number ons_grouped(uint64_t number);
#define ONS_COUNT(number) (ons_grouped(number).text)

/* [2,3] */
ons_phrase ons_shape(const int64_t *dims, size_t rank);
#define ONS_SHAPE(dims, rank) (ons_shape(dims, rank).text)

/* What the caller calls an option. `term` is its name in onnxsize.h, and `spellings` may be NULL.
 */
const char *ons_spell(const onnxsize_spelling *spellings, const char *term);

#endif
