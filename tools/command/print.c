/* Buffered output: numbers for people, bars, and text and JSON that are safe for any bytes. */
#include "print.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_DIGITS = 20 };     /* of a uint64_t */
enum { MAX_FORMATTED = 512 }; /* several lines of the command's own words */
enum { INVALID = 0x110000 };  /* one past the last code point */

void printer_open(printer *out, int stream)
{
    out->file = system_standard(stream);
    out->display = system_display_of(out->file);
}

void printer_flush(printer *out)
{
    if (out->used && !out->error)
        out->error = system_write(out->file, out->buffer, out->used);
    out->used = 0;
}

/* A piece is never split between two writes, as a Windows console needs whole characters. */
static void print_bytes(printer *out, const char *bytes, size_t size)
{
    if (size > sizeof out->buffer - out->used)
        printer_flush(out);
    if (size <= sizeof out->buffer) {
        memcpy(out->buffer + out->used, bytes, size);
        out->used += size;
    } else if (!out->error) {
        out->error = system_write(out->file, bytes, size);
    }
}

void print(printer *out, const char *text)
{
    print_bytes(out, text, strlen(text));
}

void print_format(printer *out, const char *format, ...)
{
    char text[MAX_FORMATTED];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print(out, text);
}

void print_number(printer *out, uint64_t number)
{
    char digits[MAX_DIGITS];
    size_t start = sizeof digits;
    do
        digits[--start] = (char)('0' + number % 10);
    while (number /= 10);
    print_bytes(out, digits + start, sizeof digits - start);
}

void print_spaces(printer *out, int count)
{
    for (; count > 0; count--)
        print_bytes(out, " ", 1);
}

void print_style(printer *out, style look)
{
    static const char *const codes[] = {
        [PLAIN] = "\033[0m",  [BOLD] = "\033[1m",       [DIM] = "\033[2m",    [GOOD] = "\033[1;32m",
        [BAD] = "\033[1;31m", [CAUTION] = "\033[1;33m", [ACCENT] = "\033[36m"};
    if (out->display.color)
        print(out, codes[look]);
}

void print_styled(printer *out, style look, const char *text)
{
    print_style(out, look);
    print(out, text);
    print_style(out, PLAIN);
}

void print_bar(printer *out, style look, uint64_t part, uint64_t whole, int columns)
{
    /* U+2589 to U+258F fill from seven eighths of a cell down to one; U+2588 fills it all. */
    char block[] = "\xE2\x96\x88";
    int steps = out->display.unicode ? 8 : 1;
    double share = part < whole ? (double)part / (double)whole : part != 0;
    int filled = (int)(share * columns * steps + 0.5);
    if (part && !filled && out->display.unicode)
        filled = 1;
    print_style(out, look);
    for (; filled > 0; filled -= steps, columns--) {
        if (filled < steps)
            block[2] = (char)(block[2] + steps - filled);
        print(out, out->display.unicode ? block : "#");
    }
    print_style(out, PLAIN);
    print_spaces(out, columns);
}

/* ---- Numbers for people --------------------------------------------------------------------- */

phrase count_phrase(uint64_t number)
{
    phrase result = {{0}};
    size_t start = sizeof result.text - 1;
    for (int digits = 0; number || !digits; digits++, number /= 10) {
        if (digits && digits % 3 == 0)
            result.text[--start] = ',';
        result.text[--start] = (char)('0' + number % 10);
    }
    memmove(result.text, result.text + start, sizeof result.text - start);
    return result;
}

/* Three significant digits. */
phrase size_phrase(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= (unit ? 999.5 : 1024) && unit + 1 < LENGTH(units); unit++)
        value /= 1024;
    int decimals = unit ? (value < 9.995) + (value < 99.95) : 0;
    phrase result;
    (void)snprintf(result.text, sizeof result.text, "%.*f %s", decimals, value, units[unit]);
    return result;
}

/* A percentage. Rounding never shows more than none as 0%, or less than all as 100%. */
phrase share_phrase(uint64_t part, uint64_t whole)
{
    if (!part)
        return (phrase){"0%"};
    if (part >= whole)
        return (phrase){"100%"};
    double percent = 100 * (double)part / (double)whole;
    phrase result = {"<0.1%"};
    if (percent >= 0.1)
        (void)snprintf(result.text, sizeof result.text, "%.1f%%", percent < 99.9 ? percent : 99.9);
    return result;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* ---- Text that can hold any bytes ----------------------------------------------------------- */

/* Decodes the character at `text` and returns its length. Where there is none, `*code` is INVALID
 * and the length is that of the longest start of one, as Unicode recommends. */
static size_t decode(const unsigned char *text, size_t size, uint32_t *code)
{
    unsigned lead = text[0];
    *code = lead < 0x80 ? lead : INVALID;
    if (lead < 0xC2 || lead > 0xF4)
        return 1;
    size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    /* The second byte rules out overlong forms, surrogates and what lies past U+10FFFF. */
    unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    uint32_t value = lead & (0x7FU >> length);
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xBF) {
        if (i == size || text[i] < low || text[i] > high)
            return i;
        value = value << 6 | (text[i] & 0x3FU);
    }
    *code = value;
    return length;
}

/* What a terminal would obey: C0 and C1 controls, line separators and changes of direction. */
static bool is_control(uint32_t code)
{
    return code < ' ' || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void print_escaped(printer *out, const char *text, size_t size, bool json)
{
    const unsigned char *bytes = (const unsigned char *)text;
    size_t printed = 0;
    for (size_t at = 0, length; at < size; at += length) {
        uint32_t code;
        length = decode(bytes + at, size - at, &code);
        bool syntax = json && (code == '"' || code == '\\');
        if (!syntax && code != INVALID && !is_control(code))
            continue;
        print_bytes(out, text + printed, at - printed);
        printed = at + length;
        if (syntax)
            print_format(out, "\\%c", (int)code);
        else if (json)
            print_format(out, "\\u%04x", code == INVALID ? 0xFFFDU : (unsigned)code);
        else
            for (size_t i = at; i < printed; i++)
                print_format(out, "\\x%02x", bytes[i]);
    }
    print_bytes(out, text + printed, size - printed);
}

void print_text(printer *out, const char *text)
{
    print_escaped(out, text, strlen(text), false);
}

void print_text_bytes(printer *out, const char *text, size_t size)
{
    print_escaped(out, text, size, false);
}

/* ---- JSON ----------------------------------------------------------------------------------- */

void print_json(printer *out, const char *text)
{
    if (text)
        print_json_bytes(out, text, strlen(text));
    else
        print(out, "null");
}

void print_json_bytes(printer *out, const char *text, size_t size)
{
    print(out, "\"");
    print_escaped(out, text, size, true);
    print(out, "\"");
}

static void print_json_key(printer *out, const char *key)
{
    print(out, ", \"");
    print(out, key);
    print(out, "\": ");
}

void print_json_member(printer *out, const char *key, const char *text)
{
    print_json_key(out, key);
    print_json(out, text);
}

void print_json_count(printer *out, const char *key, uint64_t number)
{
    print_json_key(out, key);
    print_number(out, number);
}

void print_json_item(printer *out, uint64_t index)
{
    print(out, index ? ",\n    " : "\n    ");
}

void print_json_list_end(printer *out, uint64_t count)
{
    print(out, count ? "\n  ]" : "]");
}
