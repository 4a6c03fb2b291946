/* Sizes as people type them, in exact integer arithmetic. What could be read two ways is refused.
 */
#include "base/arith.h"
#include "base/error.h"

#define DIGITS "0123456789"

enum { GROUP_DIGITS = 3 }; /* between two commas */

/* Every space of Unicode counts, since a size is often copied from a web page or a document. */
static bool is_space(uint32_t code)
{
    static const struct {
        uint16_t first, last;
    } spaces[] = {{'\t', '\r'},     {0x1c, ' '},      {0x85, 0x85},     {0xa0, 0xa0},
                  {0x1680, 0x1680}, {0x2000, 0x200b}, {0x2028, 0x2029}, {0x202f, 0x202f},
                  {0x205f, 0x205f}, {0x3000, 0x3000}, {0xfeff, 0xfeff}};
    for (size_t i = 0; i < ONS_LENGTH(spaces); i++)
        if (code >= spaces[i].first && code <= spaces[i].last)
            return true;
    return false;
}

static const char *skip_spaces(const char *text)
{
    for (size_t left = strlen(text), length = 0; left; text += length, left -= length) {
        length = ons_utf8_length((ons_text){text, left});
        uint32_t code = (uint8_t)*text & (length > 1 ? 0x7fU >> length : 0xffU);
        for (size_t i = 1; i < length; i++)
            code = code << 6 | ((uint8_t)text[i] & 0x3fU);
        if (!length || !is_space(code))
            break;
    }
    return text;
}

/* Whether `text` is this word, in any letter case, and then only spaces. */
static bool is_word(const char *text, const char *word)
{
    return ons_begins_alike(text, ons_text_of(word)) && !*skip_spaces(text + strlen(word));
}

/* The bytes in the unit that `text` names, or 0. */
static uint64_t unit_of(const char *text)
{
    if (is_word(text, "") || is_word(text, "b") || is_word(text, "byte") || is_word(text, "bytes"))
        return 1;
    uint64_t binary = 1;
    uint64_t decimal = 1;
    for (const char *letter = "kmgt"; *letter; letter++) {
        binary *= 1024;
        decimal *= 1000;
        if (ons_lower(*text) != *letter)
            continue;
        if (is_word(text + 1, "b"))
            return decimal;
        if (is_word(text + 1, "") || is_word(text + 1, "i") || is_word(text + 1, "ib"))
            return binary;
    }
    return 0;
}

/* Reads digits, with commas where the library itself prints them. False if they overflow. */
static bool read_whole(const char **text, uint64_t *value)
{
    const char *at = *text;
    const size_t digits = strspn(at, DIGITS);
    const bool may_group = digits && digits <= GROUP_DIGITS && *at != '0';
    for (*value = 0;; at++) {
        if (*at == ',' && may_group && strspn(at + 1, DIGITS) == GROUP_DIGITS)
            continue;
        if (*at < '0' || *at > '9')
            break;
        const uint64_t digit = (uint64_t)(*at - '0');
        if (*value > (UINT64_MAX - digit) / 10)
            return false;
        *value = *value * 10 + digit;
    }
    *text = at;
    return true;
}

/* Returns NULL, or what is wrong. A fraction of a byte is dropped. */
static const char *read_size(const char *text, uint64_t *bytes)
{
    static const char too_large[] = "it is too large";
    const char *start = skip_spaces(text);
    uint64_t whole = 0;
    text = start;
    if (!read_whole(&text, &whole))
        return too_large;
    const bool has_point = *text == '.';
    const char *fraction = text + has_point;
    size_t places = strspn(fraction, DIGITS);
    const uint64_t unit = unit_of(skip_spaces(fraction + places));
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

onnxsize_status onnxsize_parse_size(const char *text, uint64_t *bytes, onnxsize_error *error)
{
    if (!text || !bytes)
        return ONS_NULL_ARGUMENT(error);
    const char *fault = read_size(text, bytes);
    if (fault)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "%s is not a size: %s",
                        ONS_NAME(ons_text_of(text)), fault);
    return ONNXSIZE_OK;
}
