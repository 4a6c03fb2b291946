/* References into a container: a model file or a safetensors file, as no_copy and share make them.
 * Whoever saves that file again may move its tensors, and the reference then names other bytes. So
 * such a reference is valid only while it is exactly the range of a tensor there. */
#ifndef ONS_MODEL_CONTAINERS_H
#define ONS_MODEL_CONTAINERS_H

#include "model/model.h"

typedef struct ons_container {
    const char *what; /* "a model" or "a safetensors file"; NULL if the file is plain data */
    ons_map ranges;   /* of its tensors */
} ons_container;

/* Finds out what a file is and where its tensors lie. Free the result even after a failure. */
onnxsize_status ons_container_read(ons_container *container, const onnxsize_allocator *heap,
                                   const onnxsize_source *source, onnxsize_error *error);

/* Whether a reference may name this range of the file. */
bool ons_container_allows(const ons_container *container, uint64_t offset, uint64_t size);
void ons_container_free(ons_container *container, const onnxsize_allocator *heap);

/* The data files that have been looked into, so that each is read once. Begins as {.heap = heap}.
 */
typedef struct ons_containers {
    const onnxsize_allocator *heap;
    ons_map numbers; /* from a model and one of its files to an item of `known` */
    ONS_ARRAY(ons_container) known;
} ons_containers;

/* Fails with ONNXSIZE_ERROR_FORMAT if the tensor's bytes are to come from a container that has no
 * such tensor. A file that cannot be opened passes, and is left for whoever reads it to report. */
onnxsize_status ons_containers_check(ons_containers *containers, const onnxsize_model *model,
                                     const ons_tensor *tensor, onnxsize_error *error);
void ons_containers_free(ons_containers *containers);

#endif
