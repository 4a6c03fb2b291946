/* Recognizes the files that people hand over by mistake, from their first bytes. */
#ifndef ONS_WIRE_SIGNATURES_H
#define ONS_WIRE_SIGNATURES_H

#include "base/error.h"

typedef struct ons_signature {
    const char *what; /* ends the sentence "it is...", with the way out; NULL if nothing matches */
    bool certain;     /* weights would hardly ever begin this way by chance */
} ons_signature;

onnxsize_status ons_signature_of(const onnxsize_source *source, ons_signature *found,
                                 onnxsize_error *error);

#endif
