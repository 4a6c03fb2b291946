/* The fields that make a tensor refer to its data: their size, and their bytes. */
#ifndef ONS_PLAN_REFERENCE_H
#define ONS_PLAN_REFERENCE_H

#include "wire/encode.h"

uint64_t ons_reference_size(size_t location_size, uint64_t offset, uint64_t length);
void ons_encode_reference(ons_encoder *encoder, const char *location, uint64_t offset,
                          uint64_t length);

#endif
