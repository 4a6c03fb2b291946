/* The printf of messages. It escapes what it writes, since text from a model can hold any bytes.
 *
 *     %s      a C string; in double quotes a long one loses its start, as a path can afford to
 *     %.*s    ONS_TEXT(text), which may hold NULs; a long one loses its end
 *     %llu    ONS_COUNT(number), with commas: 1,048,576
 *     %d      an int
 */
#ifndef ONS_BASE_FORMAT_H
#define ONS_BASE_FORMAT_H

#include <stdarg.h>
#include <stddef.h>

/* mingw's gcc would check `printf` against a C library that has no %llu. */
#if defined(__GNUC__) && !defined(__clang__)
#define ONS_FORMATS(format_, first) __attribute__((cold, format(gnu_printf, format_, first)))
#elif defined(__GNUC__)
#define ONS_FORMATS(format_, first) __attribute__((cold, format(printf, format_, first)))
#else
#define ONS_FORMATS(format_, first)
#endif

#define ONS_TEXT(text) (int)(text).size, (text).data /* evaluates it twice */
#define ONS_COUNT(number) ((unsigned long long)(number))

/* Adds to the C string in `out`, with "..." in place of what does not fit. */
void ons_format(char *out, size_t capacity, const char *format, va_list arguments)
    ONS_FORMATS(3, 0);

#endif
