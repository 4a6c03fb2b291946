/* Recognizes the files that people hand over by mistake, from their first bytes. */
#ifndef ONS_WIRE_SIGNATURES_H
#define ONS_WIRE_SIGNATURES_H

#include "wire/cursor.h"

typedef struct ons_signature {
    const char *what; /* ends the sentence "it is...", with the way out; NULL if nothing matches */
    bool certain;     /* weights would hardly ever begin this way by chance */
} ons_signature;

onnxsize_status ons_signature_of(const onnxsize_source *source, ons_signature *found,
                                 onnxsize_error *error);

/* If these first bytes are those of a safetensors file, where its header ends; otherwise 0. It
 * takes ONS_SAFETENSORS_HEAD bytes to tell. */
enum { ONS_SAFETENSORS_HEAD = 10 };
uint64_t ons_safetensors_data_start(ons_view head);

#endif
