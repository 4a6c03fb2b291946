/* A plan: where each tensor goes, and each output as a list of extents. It never changes, and has
 * its own copy of the tensors, so binding the model again does not reach it. */
#ifndef ONS_PLAN_PLAN_H
#define ONS_PLAN_PLAN_H

#include "model/model.h"

enum { ONS_FROM_SOURCE, ONS_FROM_FRESH, ONS_FROM_TENSOR };

/* A run of an output. What lies between extents is padding. */
typedef struct ons_extent {
    uint64_t start;
    uint64_t size;
    uint64_t from; /* an offset in the source or in `fresh`, or a tensor's index */
    uint8_t kind;
} ons_extent;

typedef struct ons_output {
    const char *name;
    uint64_t bytes;
    size_t first; /* of its extents */
    size_t count;
} ons_output;

/* Where one tensor goes. */
typedef struct ons_slot {
    uint64_t offset; /* in `output` or the file that it keeps, or its address */
    uint32_t output; /* ONS_NONE if no output holds its raw bytes */
    uint32_t shares; /* ONS_NONE unless it refers to another tensor's bytes */
    uint8_t placement;
    uint8_t reason;
} ons_slot;

struct onnxsize_plan {
    const onnxsize_model *model;
    size_t count; /* of tensors and slots */
    ons_tensor *tensors;
    ons_slot *slots;
    ONS_ARRAY(ons_output) outputs;
    ons_arena names;
    ONS_ARRAY(ons_extent) extents;
    ons_bytes fresh;
    bool lacks_data;
    bool has_addresses;
    bool keeps_refs;  /* the new model needs data files of the source */
    bool thread_safe; /* every callback that writing may call allows several threads */
};

/* The first of an output's extents that ends after `offset`, or the end of them. */
const ons_extent *ons_plan_extent_at(const onnxsize_plan *plan, const ons_output *output,
                                     uint64_t offset);

/* Fails unless each tensor in this range of an output has data, and any file that holds it does. */
onnxsize_status ons_plan_verify_range(const onnxsize_plan *plan, const ons_output *output,
                                      uint64_t offset, uint64_t size, onnxsize_error *error);

#endif
