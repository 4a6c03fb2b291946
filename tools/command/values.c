/* Choices, and counts and sizes in exact integer arithmetic. What could be read two ways is
 * refused. */
#include "values.h"

#include <stddef.h>
#include <string.h>

#define DIGITS "0123456789"

enum { GROUP_DIGITS = 3 }; /* between two commas */

static const char too_large[] = "it is too large";

/* Also the no-break space, which comes along when a size is copied from a web page. */
static const char *skip_spaces(const char *text)
{
    for (;;) {
        text += strspn(text, " \t\r\n");
        if (strncmp(text, "\xC2\xA0", 2) != 0)
            return text;
        text += 2;
    }
}

/* Is `text` this lower-case word, which ends at a NUL or a '|', in any case, and then only spaces?
 */
static bool is_word(const char *text, const char *word)
{
    for (; *word && *word != '|'; text++, word++)
        if (*text != *word && *text != *word - 'a' + 'A')
            return false;
    return !*skip_spaces(text);
}

bool parse_choice(const char *text, const char *words, int32_t *choice)
{
    for (*choice = 0; !is_word(skip_spaces(text), words); ++*choice) {
        words = strchr(words, '|');
        if (!words)
            return false;
        words++;
    }
    return true;
}

/* The bytes in the unit that `text` names, or 0. */
static uint64_t unit_of(const char *text)
{
    if (is_word(text, "") || is_word(text, "b") || is_word(text, "byte") || is_word(text, "bytes"))
        return 1;
    uint64_t binary = 1;
    uint64_t decimal = 1;
    for (const char *letter = "kKmMgGtT"; *letter; letter += 2) {
        binary *= 1024;
        decimal *= 1000;
        if (*text != letter[0] && *text != letter[1])
            continue;
        if (is_word(text + 1, "b"))
            return decimal;
        if (is_word(text + 1, "") || is_word(text + 1, "i") || is_word(text + 1, "ib"))
            return binary;
    }
    return 0;
}

/* Reads digits, with commas where the command itself prints them. False if they overflow. */
static bool read_whole(const char **text, uint64_t *value)
{
    const char *at = *text;
    size_t digits = strspn(at, DIGITS);
    bool may_group = digits && digits <= GROUP_DIGITS && *at != '0';
    for (*value = 0;; at++) {
        if (*at == ',' && may_group && strspn(at + 1, DIGITS) == GROUP_DIGITS)
            continue;
        if (*at < '0' || *at > '9')
            break;
        uint64_t digit = (uint64_t)(*at - '0');
        if (*value > (UINT64_MAX - digit) / 10)
            return false;
        *value = *value * 10 + digit;
    }
    *text = at;
    return true;
}

const char *parse_count(const char *text, uint64_t *count)
{
    const char *start = skip_spaces(text);
    text = start;
    if (!read_whole(&text, count))
        return too_large;
    return text == start || *skip_spaces(text) ? "write a whole number, such as 10" : NULL;
}

const char *parse_size(const char *text, uint64_t *bytes)
{
    const char *start = skip_spaces(text);
    uint64_t whole;
    text = start;
    if (!read_whole(&text, &whole))
        return too_large;
    bool has_point = *text == '.';
    const char *fraction = text + has_point;
    size_t places = strspn(fraction, DIGITS);
    uint64_t unit = unit_of(skip_spaces(fraction + places));
    /* In much of the world 1,500 GB is one and a half. */
    if (unit != 1 && strchr(start, ','))
        return "write a fraction with a point, such as 1.5GB, and no commas before a unit";
    if (!unit || (text == start && !places))
        return "write a size such as 4096, 64KiB, 1.5GB or 2g";
    if (unit == 1 && has_point)
        return "a fraction needs a unit, as in 1.5GB";

    uint64_t part = 0;
    while (places--)
        part = (part + (uint64_t)(fraction[places] - '0') * unit) / 10;
    if (whole > (UINT64_MAX - part) / unit)
        return too_large;
    *bytes = whole * unit + part;
    return NULL;
}

bool is_size_unit(const char *text)
{
    return strlen(text) > 1 && skip_spaces(text) == text && unit_of(text);
}
