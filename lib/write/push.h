/* Pushing a range of an output to a target. Sinks, readers and saves all go through here. */
#ifndef ONS_WRITE_PUSH_H
#define ONS_WRITE_PUSH_H

#include "model/tensor_reader.h"
#include "plan/plan.h"

/* A place in an output's extents, or in one tensor's bytes. */
struct onnxsize_reader {
    const onnxsize_plan *plan; /* NULL when it reads `tensor` */
    const ons_output *output;
    uint64_t size;
    ons_tensor tensor;
    ons_cursor cursor; /* onto the model's source */
    ons_bytes joined;  /* small pieces on their way to a target */
    ons_tensor_reader tensors;
};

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

/* Pushes a range of the payload that a reader is on, with no piece joined to another. */
onnxsize_status ons_payload_push(ons_payload_reader *reader, uint64_t offset, uint64_t size,
                                 const ons_target *target, onnxsize_error *error);

/* Turns a reader from onnxsize_reader_open_output to another output of its plan. */
static inline void ons_reader_turn(onnxsize_reader *reader, uint64_t output)
{
    reader->output = &reader->plan->outputs.items[output];
    reader->size = reader->output->bytes;
}

#endif
