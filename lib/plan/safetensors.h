/* Data files in the safetensors format: the length of a JSON header, that header, and tensors with
 * no gaps between them. docs/placement.md gives the form of names and types. */
#ifndef ONS_PLAN_SAFETENSORS_H
#define ONS_PLAN_SAFETENSORS_H

#include "plan/request.h"
#include "wire/encode.h"

#define ONS_SAFETENSORS_ENDING ".safetensors"

/* The header's length, and its opening brace. Each entry ends with a comma or the closing one. */
enum { ONS_SAFETENSORS_START = 9 };

/* Writes header entries. Begins as `{.request = request, .text = {.heap = heap}}`. */
typedef struct ons_safetensors {
    const ons_request *request;
    bool *numbered;   /* by tensor: its key ends with its index; NULL until the first entry */
    ons_encoder text; /* to measure entries in */
} ons_safetensors;

/* Accepts NULL. */
bool ons_is_safetensors_name(const char *name);

/* The part of a location that a shard's number is appended to: all of it, except an ending
 * ".safetensors". */
static inline ons_text ons_location_stem(const char *location)
{
    const size_t ending = ons_is_safetensors_name(location) ? strlen(ONS_SAFETENSORS_ENDING) : 0;
    return (ons_text){location, strlen(location) - ending};
}

/* The bytes that a tensor adds to a header, if it lies at `offset` after that header. */
onnxsize_status ons_safetensors_entry_size(ons_safetensors *writer, size_t tensor, uint64_t offset,
                                           uint64_t *size);

/* Encodes the header for `count` extents, in order and all measured before. It fills the room
 * before the first. */
onnxsize_status ons_safetensors_header(const ons_safetensors *writer, const ons_extent *extents,
                                       size_t count, ons_encoder *out);

static inline void ons_safetensors_free(ons_safetensors *writer)
{
    ons_free(writer->request->heap, writer->numbered);
    ons_free(writer->request->heap, writer->text.bytes.items);
}

#endif
