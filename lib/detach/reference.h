/* The location that stands for a detached weight: "#INDEX-KEY". onnx's tools take a location that
 * begins with '#' for memory, and leave it alone. */
#ifndef ONS_DETACH_REFERENCE_H
#define ONS_DETACH_REFERENCE_H

#include "model/model.h"

enum { ONS_LONGEST_KEY = 64 };

typedef struct ons_detached_text {
    char text[sizeof "#-" + ONS_MAX_DIGITS + ONS_LONGEST_KEY];
} ons_detached_text;

/* The caller's key, which may be NULL, checked. */
onnxsize_status ons_key_in(ons_text *ours, const char *theirs, onnxsize_error *error);

void ons_detached_write(ons_detached_text *location, uint64_t index, ons_text key);

/* What a tensor of a detached model refers to, and what it has been given since. */
typedef struct ons_detached {
    bool detached;   /* from whichever model */
    bool typed;      /* it also has typed values */
    uint64_t weight; /* its index in the model with this key; ONNXSIZE_NONE for any other tensor */
    ons_field raw;   /* its raw_data; all zeros if it has none */
} ons_detached;

/* Reads that for tensor `number` as it is in the source, which `cursor` is on. */
onnxsize_status ons_detached_read(const ons_index *index, size_t number, ons_text key,
                                  ons_cursor *cursor, ons_detached *reference,
                                  onnxsize_error *error);

#endif
