/* A plan: where each tensor goes, and each output as a list of extents. It never changes, and keeps
 * the tensors as they were, so a later bind on the model does not affect it. */
#ifndef ONS_PLAN_PLAN_H
#define ONS_PLAN_PLAN_H

#include "data/typed_reader.h"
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
    /* Of those bytes, the first ones that a writer had written before the plan was made. No extent
     * covers them. */
    uint64_t written;
    uint64_t limit; /* the most that it was allowed, or ONNXSIZE_NONE; set when it is published */
    size_t first;   /* of its extents */
    size_t count;
    bool safetensors;
} ons_output;

/* A file that the new model needs and the plan does not hold. */
typedef struct ons_needed_file {
    const char *name;
    uint64_t bytes;  /* the end of the last range that is referred to */
    uint64_t stamp;  /* as the destination gave it, or 0 */
    uint32_t listed; /* the model's own file, for a kept reference or a side file; or ONS_NONE */
    uint8_t kind;    /* ONNXSIZE_FILE_* */
} ons_needed_file;

typedef ONS_ARRAY(ons_needed_file) ons_needed_files;
typedef ONS_ARRAY(ons_output) ons_outputs;

/* Where one tensor goes. */
typedef struct ons_slot {
    uint64_t offset; /* in `output` or in `file`, or its address */
    uint32_t output; /* ONS_NONE if no output holds its raw bytes */
    uint32_t file;   /* the needed file that holds them instead, or ONS_NONE */
    uint32_t shares; /* ONS_NONE unless it refers to another tensor's bytes */
    uint8_t placement;
    uint8_t reason;
    bool padded; /* inline, and aligned by padding */
} ons_slot;

struct onnxsize_plan {
    const onnxsize_model *model;
    size_t count;              /* of tensors and slots */
    const ons_tensor *tensors; /* `edited`, or the index's own if the model had no edits */
    ons_tensor *edited;
    ons_slot *slots;
    const ons_typed_position **positions; /* by tensor; NULL if none has any */
    ons_outputs outputs;
    ons_needed_files files;
    ons_arena arena; /* for names and positions */
    ONS_ARRAY(ons_extent) extents;
    ons_bytes fresh;
    bool lacks_data;
    bool has_addresses;
    bool keeps_refs;  /* the new model needs data files of the source */
    bool thread_safe; /* every callback that writing may call allows several threads */
};

/* The public view of a tensor's slot. */
onnxsize_placement ons_plan_placement(const onnxsize_plan *plan, size_t index);

/* The first of an output's extents that ends after `offset`, or the end of them. */
const ons_extent *ons_plan_extent_at(const onnxsize_plan *plan, const ons_output *output,
                                     uint64_t offset);

/* Fails unless each tensor in this range of an output has data, and any file that holds it does. */
onnxsize_status ons_plan_verify_range(const onnxsize_plan *plan, const ons_output *output,
                                      uint64_t offset, uint64_t size, onnxsize_error *error);

#endif
