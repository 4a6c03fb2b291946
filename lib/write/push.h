/* Pushing a range of an output to something other than a caller's sink. */
#ifndef ONS_WRITE_PUSH_H
#define ONS_WRITE_PUSH_H

#include "onnxsize.h"

#include <stdbool.h>

/* Takes an output's bytes in order. */
typedef struct ons_target {
    /* Small pieces arrive joined. A large one in memory arrives whole, however large. */
    onnxsize_status (*write)(void *user, const void *bytes, size_t size, onnxsize_error *error);
    /* If not NULL, is offered each large run that lies as it is in a source. It lowers `*size` to
     * what it has taken; the rest goes to `write`. */
    onnxsize_status (*copy)(void *user, const onnxsize_source *source, uint64_t offset,
                            uint64_t *size, onnxsize_error *error);
    void *user;
    bool keep_pointers; /* pass on even a small bound pointer uncopied */
} ons_target;

/* Pushes a range that lies inside the reader's output, all of it before returning. A reader keeps
 * its place and its open data file, so ranges in rising order cost no more than one long one. */
onnxsize_status ons_reader_push(onnxsize_reader *reader, uint64_t offset, uint64_t size,
                                const ons_target *target, onnxsize_error *error);

/* Turns a reader from onnxsize_reader_open_output to another output of its plan. */
void ons_reader_turn(onnxsize_reader *reader, uint64_t output);

#endif
