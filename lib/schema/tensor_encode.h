/* The fields of a TensorProto that the library writes: their size, and their bytes. */
#ifndef ONS_SCHEMA_TENSOR_ENCODE_H
#define ONS_SCHEMA_TENSOR_ENCODE_H

#include "wire/encode.h"

/* A StringStringEntryProto, as field `number`. */
void ons_encode_entry(ons_encoder *encoder, uint32_t number, ons_text key, ons_text value);

/* What precedes a tensor's data: its shape, its type, and its name unless `name.data` is NULL. */
void ons_encode_tensor_head(ons_encoder *encoder, int32_t type, const int64_t *dims, size_t rank,
                            ons_text name);
uint64_t ons_tensor_head_size(int32_t type, const int64_t *dims, size_t rank, ons_text name);

/* An extra key in a detached tensor's reference. It tells a loader that the original tensor had a
 * data_location field. Its size includes three tags and three lengths. */
#define ONS_LOCATED_KEY "data_location"
#define ONS_LOCATED_VALUE "DEFAULT"
enum { ONS_LOCATED_SIZE = 6 + sizeof(ONS_LOCATED_KEY ONS_LOCATED_VALUE) - 1 };

/* The fields that make a tensor refer to its data. */
uint64_t ons_reference_size(size_t location_size, uint64_t offset, uint64_t length);
void ons_encode_reference(ons_encoder *encoder, const char *location, uint64_t offset,
                          uint64_t length);

#endif
