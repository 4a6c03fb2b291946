/* A model's structure: its message in one piece of memory, perhaps with the content of its tensors
 * left out. Whatever is parsed from it stays valid, and reading it needs no call that can fail. */
#ifndef ONS_GRAPH_STRUCTURE_H
#define ONS_GRAPH_STRUCTURE_H

#include "index/records.h"
#include "wire/source.h"

typedef struct ons_structure {
    const uint8_t *bytes; /* the source's own, or those of `copy` or `mapped` */
    size_t size;
    uint8_t *copy;
    ons_mapped_file *mapped;
    uint64_t *tensors; /* where the content of each of the index's tensors begins, in order */
    size_t tensor_count;
} ons_structure;

/* `structure` is all zeros. Free it whether or not this succeeds. */
onnxsize_status ons_structure_read(ons_structure *structure, const ons_index *index,
                                   onnxsize_error *error);
void ons_structure_free(ons_structure *structure, const onnxsize_allocator *heap);

/* The tensor whose content begins at `offset`, or ONNXSIZE_NONE. `guess` is tried first. */
uint64_t ons_structure_tensor_at(const ons_structure *structure, uint64_t offset, size_t guess);

#endif
