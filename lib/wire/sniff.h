/* Recognizes the files that people hand over by mistake, from their first bytes. */
#ifndef ONS_WIRE_SNIFF_H
#define ONS_WIRE_SNIFF_H

#include "base/error.h"

typedef struct ons_sniffed {
    const char *what; /* ends the sentence "it is...", with the way out; NULL if nothing matches */
    bool certain;     /* weights would hardly ever begin this way by chance */
} ons_sniffed;

onnxsize_status ons_sniff(const onnxsize_source *source, ons_sniffed *found, onnxsize_error *error);

#endif
