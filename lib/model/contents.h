/* Finds tensors with equal raw bytes, in one model or several. Equal tensors are always compared
 * byte for byte. Samples and hashes only choose what to compare, so most tensors are read once or
 * hardly at all. */
#ifndef ONS_MODEL_CONTENTS_H
#define ONS_MODEL_CONTENTS_H

#include "model/tensor_reader.h"
#include "model/verify.h"

/* A tensor that has raw bytes, and its model. Both are borrowed. */
typedef struct ons_content {
    const onnxsize_model *model;
    const ons_tensor *tensor;
} ons_content;

/* It begins as ons_contents_init leaves it, and must not move. */
typedef struct ons_contents {
    const onnxsize_model *model; /* gives the allocator, and the total for progress */
    ons_meter meter;
    onnxsize_error *error;
    ONS_ARRAY(struct ons_listed_content) listed;
    ons_map groups;
    ons_tensor_reader readers[2];
} ons_contents;

void ons_contents_init(ons_contents *contents, const onnxsize_model *model,
                       onnxsize_progress_fn progress, void *user, onnxsize_error *error);
void ons_contents_free(ons_contents *contents);

/* Counts one of the first model's tensors as done, for progress. */
static inline void ons_contents_pass(ons_contents *contents, const ons_tensor *tensor)
{
    contents->meter.done += tensor->bytes;
}

/* Lists a tensor, to be found later. It is not read until one of its size is looked for. */
onnxsize_status ons_contents_add(ons_contents *contents, ons_content content);

/* Sets `*equal` to a listed tensor with the same bytes, or to all zeros. If there is none and `add`
 * is set, lists this one. */
onnxsize_status ons_contents_find(ons_contents *contents, ons_content content, bool add,
                                  ons_content *equal);

/* Compares two tensors of one size, listed or not. */
onnxsize_status ons_contents_compare(ons_contents *contents, ons_content a, ons_content b,
                                     bool *equal);

#endif
