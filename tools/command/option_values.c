/* Choices and counts. A count is read as a size that has no unit. */
#include "option_values.h"

#include <ctype.h>
#include <onnxsize.h>
#include <stdio.h>
#include <string.h>

/* Also the no-break space, which comes along when a word is copied from a web page. */
static const char *skip_spaces(const char *text)
{
    for (;;) {
        text += strspn(text, " \t\r\n");
        if (strncmp(text, "\xC2\xA0", 2) != 0)
            return text;
        text += 2;
    }
}

/* Is `text` the first of these lower-case words, in any letter case, and then only spaces? */
static bool is_first_word(const char *text, const char *words)
{
    for (; *words && *words != '|'; text++, words++)
        if (*text != *words && *text != *words - 'a' + 'A')
            return false;
    return !*skip_spaces(text);
}

bool parse_choice(const char *text, const char *words, int32_t *choice)
{
    for (*choice = 0; !is_first_word(skip_spaces(text), words); ++*choice) {
        words = strchr(words, '|');
        if (!words)
            return false;
        words++;
    }
    return true;
}

const char *parse_count(const char *text, uint64_t most, uint64_t *count)
{
    const char *start = skip_spaces(text);
    size_t digits = strspn(start, "0123456789");
    bool plain = !*skip_spaces(start + strspn(start, "0123456789,"));
    if (plain && !onnxsize_parse_size(start, count, NULL))
        return *count > most ? "it is too large" : NULL;
    return digits && !*skip_spaces(start + digits) ? "it is too large"
                                                   : "write a whole number, such as 10";
}

bool is_size_unit(const char *text)
{
    char size[sizeof "1 bytes\r\n"];
    uint64_t bytes;
    return isalpha((unsigned char)text[0]) && text[1] &&
           snprintf(size, sizeof size, "1 %s", text) < (int)sizeof size &&
           !onnxsize_parse_size(size, &bytes, NULL);
}
