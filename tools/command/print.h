/* Buffered output. Text from a model or a user goes through print_text or print_json, which make
 * any bytes safe; it is never part of a format, or an argument of one. */
#ifndef COMMAND_PRINT_H
#define COMMAND_PRINT_H

#include "system.h"

#if defined(__GNUC__)
#define FORMAT(index) __attribute__((format(printf, index, (index) + 1)))
#else
#define FORMAT(index)
#endif

#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum { PRINTER_BYTES = 64 * 1024 }; /* what a pipe takes in one write */

typedef struct printer {
    system_file file;
    system_display display;
    int error; /* errno value of the first failed write; nothing is written after it */
    size_t used;
    char buffer[PRINTER_BYTES];
} printer;

typedef enum style { PLAIN, BOLD, DIM, GOOD, BAD, CAUTION, ACCENT } style;

/* Returned by value, so that it lives to the end of the call that formats it. */
typedef struct phrase {
    char text[32];
} phrase;

phrase count_phrase(uint64_t number);               /* 1,048,576 */
phrase size_phrase(uint64_t bytes);                 /* 1.00 MiB; at most SIZE_COLUMNS wide */
phrase share_phrase(uint64_t part, uint64_t whole); /* 12.5%; at most SHARE_COLUMNS wide */
const char *plural(uint64_t count);                 /* "" or "s" */

enum { SIZE_COLUMNS = 8, SHARE_COLUMNS = 5 };

void printer_open(printer *out, int stream);
void printer_flush(printer *out);

/* For the command's own text. One call of print_format gives at most a long line. */
void print(printer *out, const char *text);
void print_format(printer *out, const char *format, ...) FORMAT(2);
void print_number(printer *out, uint64_t number);
void print_spaces(printer *out, int count);
void print_style(printer *out, style look);
void print_styled(printer *out, style look, const char *text);

/* A bar of `columns` that is filled as far as `part` is of `whole`. */
void print_bar(printer *out, style look, uint64_t part, uint64_t whole, int columns);

/* With \xNN for each byte of a control character, or of invalid UTF-8. */
void print_text(printer *out, const char *text);
void print_text_bytes(printer *out, const char *text, size_t size);

/* As a JSON string, with U+FFFD for invalid UTF-8. NULL is null. */
void print_json(printer *out, const char *text);
void print_json_bytes(printer *out, const char *text, size_t size);

/* `, "key": value`, in an object that already has a member. */
void print_json_member(printer *out, const char *key, const char *text);
void print_json_count(printer *out, const char *key, uint64_t number);

/* What goes before item `index` of a list, and after a list of `count`. Items get a line each. */
void print_json_item(printer *out, uint64_t index);
void print_json_list_end(printer *out, uint64_t count);

#endif
