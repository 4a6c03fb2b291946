/* Names, numbers, shapes and options as messages show them. */
#include "base/format.h"

#include <stdio.h>

/* `before` goes between the opening quote and the text. */
static ons_phrase quoted(const char *before, ons_text text)
{
    ons_phrase phrase;
    size_t used = (size_t)snprintf(phrase.text, sizeof phrase.text, "\"%s", before);
    used += ons_escape(text, phrase.text + used, sizeof phrase.text - used - 1);
    memcpy(phrase.text + used, "\"", sizeof "\"");
    return phrase;
}

ons_phrase ons_quoted_name(ons_text name)
{
    return quoted("", name);
}

ons_phrase ons_quoted_path(const char *path)
{
    enum { LONGEST = 180 };
    const size_t size = strlen(path);
    if (size <= LONGEST)
        return quoted("", ons_text_of(path));
    const char *end = path + size - LONGEST;
    while (((uint8_t)*end & 0xc0) == 0x80) /* the middle of a UTF-8 character */
        end++;
    return quoted("...", ons_text_of(end));
}

ons_number ons_grouped(uint64_t number)
{
    char buffer[ONS_MAX_DIGITS];
    const ons_text digits = ons_decimal(number, buffer);
    ons_number grouped;
    char *out = grouped.text;
    for (size_t i = 0; i < digits.size; i++) {
        if (i && (digits.size - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits.data[i];
    }
    *out = '\0';
    return grouped;
}

ons_phrase ons_shape(const int64_t *dims, size_t rank)
{
    ons_phrase phrase;
    char *out = phrase.text;
    const char *last = phrase.text + sizeof phrase.text - ONS_MAX_DIGITS - sizeof ",-...]";
    *out++ = '[';
    size_t i = 0;
    for (; i < rank && out < last; i++) {
        char buffer[ONS_MAX_DIGITS];
        const uint64_t bits = (uint64_t)dims[i];
        const ons_text digits = ons_decimal(dims[i] < 0 ? 0 - bits : bits, buffer);
        if (i)
            *out++ = ',';
        if (dims[i] < 0)
            *out++ = '-';
        memcpy(out, digits.data, digits.size);
        out += digits.size;
    }
    const char *end = i < rank ? "...]" : "]";
    memcpy(out, end, strlen(end) + 1);
    return phrase;
}

const char *ons_spell(const onnxsize_spelling *spellings, const char *term)
{
    for (; spellings && spellings->term; spellings++)
        if (spellings->spelling && !strcmp(spellings->term, term))
            return spellings->spelling;
    return term;
}
