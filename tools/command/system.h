/* What the command needs of the operating system, beyond the library. Every `int` result is 0 or
 * an errno value. */
#ifndef COMMAND_SYSTEM_H
#define COMMAND_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef intptr_t system_file;

enum { SYSTEM_INPUT, SYSTEM_OUTPUT, SYSTEM_ERRORS };
enum { SYSTEM_USUAL_COLUMNS = 80 }; /* for a terminal that does not tell its width */

typedef struct system_display {
    bool terminal;
    bool color;
    bool unicode;
    int columns;
} system_display;

/* Prepares the standard streams, and gives the arguments in UTF-8. */
int system_start(int *argc, char ***argv);

system_file system_standard(int stream);
system_display system_display_of(system_file file);

/* Reads lower `*size` to what they got, which is 0 at the end. A write takes every byte. */
int system_read(system_file file, void *buffer, size_t *size);
int system_read_at(system_file file, uint64_t offset, void *buffer, size_t *size);
int system_write(system_file file, const void *bytes, size_t size);

/* True, with its size, if this is a regular file whose position is 0. */
bool system_is_whole_file(system_file file, uint64_t *size);

/* Does what is written to `path` end up in this standard stream? "-" stands for standard output.
 * The null device keeps nothing, so it does not count. */
bool system_names_standard(const char *path, int stream);

/* Is this a pipe, a socket or a device, where a write can wait for ever and leaves no file? */
bool system_is_stream(const char *path);

bool system_is_folder(const char *path);

/* A file that vanishes with the process, however that ends. */
int system_temporary(system_file *file);

/* While interrupts are held, Ctrl-C and its kin only set a flag. Once it is set, system_write gives
 * up on a reader that takes nothing. */
void system_hold_interrupts(bool hold);
bool system_interrupted(void);

/* End the process as a shell expects of one that was interrupted, or whose reader has gone. */
void system_exit_interrupted(void);
void system_exit_unread(void);

/* The last part of a path. */
const char *system_base_name(const char *path);

double system_seconds(void);

#endif
