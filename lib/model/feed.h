/* Gets at the raw bytes of a model's tensors, however they are stored. A feed holds one payload
 * and one data file open at a time. */
#ifndef ONS_MODEL_FEED_H
#define ONS_MODEL_FEED_H

#include "model/model.h"
#include "tensor/tap.h"

/* A feed begins as ons_feed_init leaves it, and must not move. */
typedef struct ons_feed {
    const onnxsize_model *model;
    const ons_tensor *tensor; /* that the tap is on, or NULL */
    uint32_t file;            /* that `source` is, or ONS_NONE */
    onnxsize_source source;
    onnxsize_source resolved; /* as the resolver gave it */
    ons_tap tap;
} ons_feed;

void ons_feed_init(ons_feed *feed, const onnxsize_model *model);
void ons_feed_free(ons_feed *feed);

/* As ons_tap_view, after turning to the tensor if need be. `tensor` must stay where it is. */
onnxsize_status ons_feed_view(ons_feed *feed, const ons_tensor *tensor, uint64_t offset,
                              uint64_t size, ons_view *view, onnxsize_error *error);

/* Turns to a tensor, and lets go of it. */
onnxsize_status ons_feed_start(ons_feed *feed, const ons_tensor *tensor, onnxsize_error *error);
void ons_feed_stop(ons_feed *feed);

/* Opens an external tensor's file, and fails unless its bytes are there. Reads none of them. */
onnxsize_status ons_feed_open_file(ons_feed *feed, const ons_tensor *tensor, onnxsize_error *error);

/* Fails if the file's location, by its spelling, is not one that may be opened. */
onnxsize_status ons_file_allowed(const onnxsize_model *model, const ons_file *file,
                                 onnxsize_error *error);

/* Where a tensor's raw bytes lie in memory, whole and in order, or NULL. */
const void *ons_tensor_memory(const onnxsize_model *model, const ons_tensor *tensor);

#endif
