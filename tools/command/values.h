/* Options' values as people type them. A number's parser returns NULL, or what is wrong. */
#ifndef COMMAND_VALUES_H
#define COMMAND_VALUES_H

#include <stdbool.h>
#include <stdint.h>

/* 12, or 1,000,000. */
const char *parse_count(const char *text, uint64_t *count);

/* 4096, 64KiB, 1.5 GB, 2g. What is left of a byte is dropped. */
const char *parse_size(const char *text, uint64_t *bytes);

/* The position of `text` among `words`, such as "auto|always|never". False if it is none. */
bool parse_choice(const char *text, const char *words, int32_t *choice);

/* Is this a unit on its own, such as "GB"? One letter is not: it may as well be a file. */
bool is_size_unit(const char *text);

#endif
