/* What a writer knows between its calls. Only this folder reads or writes it. */
#ifndef ONS_WRITER_STATE_H
#define ONS_WRITER_STATE_H

#include "data/payload_reader.h"
#include "plan/layout.h"
#include "write/joiner.h"
#include "writer/store.h"

/* The end of a message that begins with a file's name, or with the option that gave it. */
#define ONS_NO_SAFETENSORS                                                                         \
    "cannot be a safetensors file, which lists its tensors before their bytes; choose another "    \
    "name"

/* Where an added tensor's bytes were written. */
typedef struct ons_added {
    uint64_t offset;
    uint32_t output;
    uint32_t tensor;  /* among the writer's */
    const char *copy; /* of the bytes, if the store cannot read them back and they are kept */
} ons_added;

typedef enum ons_writer_phase {
    ONS_WRITER_OPEN,
    ONS_WRITER_BROKEN, /* a file lacks bytes that were promised to it */
    ONS_WRITER_COMMITTED
} ons_writer_phase;

struct onnxsize_writer {
    onnxsize_allocator heap;
    ons_store store;
    ons_writer_phase phase;
    onnxsize_write_options options;

    /* The planner lays the added tensors out as the initializers of an otherwise empty model. */
    onnxsize_model *empty;
    ons_tensors tensors;
    ons_request request;
    ons_layout layout;
    ONS_ARRAY(ons_added) added; /* the tensors that have bytes */
    ons_arena arena;            /* for names and copies */
    size_t copied_integers;     /* bytes of the larger copies */

    ons_payload_reader reader;
    ONS_ARRAY(uint64_t) stored; /* by data file, from 0: the bytes given to the store */
    uint32_t output;            /* that the last tensor went to */
    ons_bytes waiting;          /* small pieces on the way there */
    ons_joiner joiner;
    uint64_t done; /* bytes of all tensors so far */
    uint64_t reported;
};

/* Fails unless the writer can still be added to or committed. */
onnxsize_status ons_writer_is_open(const onnxsize_writer *writer, onnxsize_error *error);

/* Gives the store the small pieces that are waiting. */
onnxsize_status ons_writer_flush(onnxsize_writer *writer, onnxsize_error *error);

#endif
