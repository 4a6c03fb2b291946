/* Comparing and escaping text, and writing numbers. */
#include "base/text.h"

bool ons_text_is(ons_text text, const char *string)
{
    return text.size == strlen(string) && (!text.size || !memcmp(text.data, string, text.size));
}

ons_text ons_decimal(uint64_t number, char digits[ONS_MAX_DIGITS])
{
    size_t at = ONS_MAX_DIGITS;
    do {
        digits[--at] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    return (ons_text){digits + at, ONS_MAX_DIGITS - at};
}

bool ons_begins_alike(const char *text, ons_text start)
{
    for (size_t i = 0; i < start.size; i++)
        if (!text[i] || ons_lower(text[i]) != ons_lower(start.data[i]))
            return false;
    return true;
}

size_t ons_utf8_length(ons_text text)
{
    const uint8_t *bytes = (const uint8_t *)text.data;
    const uint8_t lead = bytes[0];
    if (lead < 0x80)
        return 1;
    const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc2 || lead > 0xf4 || length > text.size)
        return 0;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    const uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    const uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (bytes[1] < low || bytes[1] > high)
        return 0;
    for (size_t i = 2; i < length; i++)
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

size_t ons_escape(ons_text text, char *out, size_t capacity)
{
    static const char hex[] = "0123456789abcdef";
    enum { LONGEST_CHARACTER = 4 };
    size_t used = 0;
    while (text.size) {
        if (used + LONGEST_CHARACTER + sizeof "..." > capacity) {
            memcpy(out + used, "...", sizeof "...");
            return used + 3;
        }
        const uint8_t *bytes = (const uint8_t *)text.data;
        size_t length = ons_utf8_length(text);
        const bool c1_control = length == 2 && bytes[0] == 0xc2 && bytes[1] < 0xa0;
        if (length && bytes[0] >= ' ' && bytes[0] != 0x7f && !c1_control) {
            memcpy(out + used, bytes, length);
            used += length;
        } else {
            out[used++] = '\\';
            out[used++] = 'x';
            out[used++] = hex[bytes[0] >> 4];
            out[used++] = hex[bytes[0] & 15];
            length = 1;
        }
        text.data += length;
        text.size -= length;
    }
    out[used] = '\0';
    return used;
}
