/* Formats messages without the C library, which would neither escape nor group digits. */
#include "base/format.h"

#include "base/arith.h"
#include "base/text.h"

/* The most bytes that are shown of a name, with its escapes, and of a path. */
enum { LONGEST_NAME = 238, LONGEST_PATH = 180 };

typedef struct line {
    char *end;
    size_t room;
} line;

static void put_at_most(line *out, ons_text text, size_t most)
{
    if (out->room < sizeof "...")
        return;
    const size_t size = ons_escape(text, out->end, ons_clamp(most, out->room));
    out->end += size;
    out->room -= size;
}

static void put_text(line *out, const char *data, size_t size)
{
    put_at_most(out, (ons_text){data, size}, SIZE_MAX);
}

static void put_string(line *out, const char *string, bool quoted)
{
    const size_t size = strlen(string);
    if (quoted && size > LONGEST_PATH) {
        put_text(out, "...", strlen("..."));
        string += size - LONGEST_PATH;
        while (((uint8_t)*string & 0xc0) == 0x80)
            string++;
    }
    put_at_most(out, ons_text_of(string), quoted ? LONGEST_NAME : SIZE_MAX);
}

static void put_number(line *out, uint64_t number, bool commas)
{
    char buffer[ONS_MAX_DIGITS];
    const ons_text digits = ons_decimal(number, buffer);
    for (size_t i = 0; i < digits.size; i++) {
        put_text(out, ",", commas && i && (digits.size - i) % 3 == 0);
        put_text(out, digits.data + i, 1);
    }
}

void ons_format(char *out, size_t capacity, const char *format, va_list arguments)
{
    const size_t used = strlen(out);
    line rest = {out + used, capacity - used};
    for (const char *mark = NULL; (mark = strchr(format, '%')) != NULL;) {
        put_text(&rest, format, (size_t)(mark - format));
        format = mark + strlen(mark[1] == '.' || mark[1] == 'l' ? "%llu" : "%s");
        if (mark[1] == 's') {
            put_string(&rest, va_arg(arguments, const char *), *format == '"');
        } else if (mark[1] == '.') {
            const size_t size = (unsigned)va_arg(arguments, int);
            put_at_most(&rest, (ons_text){va_arg(arguments, const char *), size}, LONGEST_NAME);
        } else if (mark[1] == 'l') {
            put_number(&rest, va_arg(arguments, unsigned long long), true);
        } else {
            const int64_t number = va_arg(arguments, int);
            put_text(&rest, "-", number < 0);
            put_number(&rest, (uint64_t)(number < 0 ? -number : number), false);
        }
    }
    put_string(&rest, format, false);
}
