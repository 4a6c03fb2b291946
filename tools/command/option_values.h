/* Options' values as people type them. Sizes are parsed by the library. */
#ifndef COMMAND_OPTION_VALUES_H
#define COMMAND_OPTION_VALUES_H

#include <stdbool.h>
#include <stdint.h>

/* 12, or 1,000,000. Returns NULL, or what is wrong. */
const char *parse_count(const char *text, uint64_t most, uint64_t *count);

/* The position of `text` among `words`, such as "auto|always|never". False if it is none. */
bool parse_choice(const char *text, const char *words, int32_t *choice);

/* Is this a unit on its own, such as "GB"? One letter is not: it could be a file's name. */
bool is_size_unit(const char *text);

#endif
