/* Numbers as people type them. Each parser returns NULL, or what is wrong with the text. */
#ifndef COMMAND_NUMBER_H
#define COMMAND_NUMBER_H

#include <stdbool.h>
#include <stdint.h>

/* 12, or 1,000,000. */
const char *parse_count(const char *text, uint64_t *count);

/* 4096, 64KiB, 1.5 GB, 2g. What is left of a byte is dropped. */
const char *parse_size(const char *text, uint64_t *bytes);

/* Is this a unit on its own, such as "GB"? One letter is not: it may as well be a file. */
bool is_size_unit(const char *text);

#endif
