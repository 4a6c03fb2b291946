/* Text from a model can hold any bytes. These helpers make it fit to show. */
#ifndef ONS_BASE_TEXT_H
#define ONS_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct ons_text {
    const char *data;
    size_t size;
} ons_text;

static inline ons_text ons_text_of(const char *string)
{
    return (ons_text){string, strlen(string)};
}

bool ons_text_is(ons_text text, const char *string);

/* Lowers ASCII letters, whatever the locale. */
static inline char ons_lower(char c)
{
    return (char)((unsigned)(c - 'A') < 26 ? c | 0x20 : c);
}

/* Whether `text` begins with `start`, ignoring the case of ASCII letters. */
bool ons_begins_alike(const char *text, ons_text start);

enum { ONS_MAX_DIGITS = 20 }; /* of a uint64_t */

/* Writes `number` in decimal at the end of `digits`, with no NUL. */
ons_text ons_decimal(uint64_t number, char digits[ONS_MAX_DIGITS]);

/* The length of the UTF-8 character that starts `text`, or 0 if there is no valid one. */
size_t ons_utf8_length(ons_text text);

/* Copies `text` as a C string, with \xNN for control characters and invalid UTF-8, and "..." in
 * place of what does not fit. Returns its length. `capacity` is at least 4. */
size_t ons_escape(ons_text text, char *out, size_t capacity);

#endif
