/* Stand-ins for what a caller supplies: an allocator, a sink, a source and a folder of files. Each
 * counts its use, can be made to fail, and ends the program if the library breaks its contract. */
#ifndef TESTS_DOUBLES_H
#define TESTS_DOUBLES_H

#include <onnxsize.h>

#include <stdbool.h>

#include "message.h"

enum { FAULT_CODE = -77 };

/* Fails call number `at`, counting from 1, of all that share it. */
typedef struct fault {
    uint64_t at;
    uint64_t calls;
} fault;

/* What a callback should return: 0, or FAULT_CODE. Accepts NULL. */
int32_t fault_next(fault *plan);
bool fault_struck(const fault *plan);

typedef struct heap {
    fault fault;
    size_t blocks;
    size_t bytes;
    size_t peak;
} heap;

onnxsize_allocator heap_allocator(heap *counts);

/* A sink that keeps what it gets. */
typedef struct capture {
    message bytes;
    fault *fault;
    size_t calls;
    size_t largest;
    bool failed;
} capture;

int32_t capture_write(void *user, const void *bytes, size_t size);

/* A message behind a read callback. */
typedef struct feed {
    const message *bytes;
    fault *fault;
    size_t most; /* bytes in one call; 0: any */
    uint64_t calls;
    uint64_t total;
    uint64_t furthest;
} feed;

int32_t feed_read(void *user, uint64_t offset, void *buffer, size_t *size);
onnxsize_source feed_source(feed *from);

enum { MOST_FILES = 24, LONGEST_NAME = 256 };

/* Files in memory, behind a resolver. */
typedef struct folder {
    struct folder_file {
        char name[LONGEST_NAME];
        message bytes;
        feed feed;
    } files[MOST_FILES];
    size_t count;
    fault *fault;     /* for resolving and reading */
    bool by_callback; /* else sources are memory */
    size_t asked;
    size_t open;
} folder;

/* A new, empty file. */
message *folder_add(folder *files, const char *name);
struct folder_file *folder_find(folder *files, const char *name);
int32_t folder_resolve(void *user, const char *location, onnxsize_source *source,
                       onnxsize_error *error);
void folder_close(void *user, onnxsize_source *source);
void folder_free(folder *files);

/* Whether the text is not empty, is valid UTF-8, and has no control characters. */
bool is_showable(const char *text);

#endif
