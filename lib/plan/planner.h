/* The state that the steps of planning share, and that the finished plan no longer needs. */
#ifndef ONS_PLAN_PLANNER_H
#define ONS_PLAN_PLANNER_H

#include "model/origin.h"
#include "plan/plan.h"

static inline const void *ons_tensor_memory(const onnxsize_model *model, const ons_tensor *tensor)
{
    ons_origin origin;
    ons_origin_of(model, tensor, &origin);
    return ons_origin_memory(&origin);
}

/* What the planner may do with a tensor. */
enum {
    ONS_STAYS, /* inline */
    ONS_MAY_MOVE,
    ONS_LAST_RESORT,
    ONS_MOVES, /* the caller said so */
    ONS_KEEPS, /* its reference */
    ONS_ADDRESSED
};

/* Selects the tensors that are larger than `bytes`, and those as large with an index below `ties`.
 */
typedef struct ons_cutoff {
    uint64_t bytes;
    uint64_t ties;
} ons_cutoff;

/* Which tensors to move. */
typedef struct ons_choice {
    ons_cutoff safe;
    ons_cutoff last_resort;
    bool thrifty; /* leave any tensor inline whose reference would be larger */
} ons_choice;

typedef struct ons_planner {
    const onnxsize_model *model;
    const onnxsize_allocator *heap;
    onnxsize_plan *plan;
    onnxsize_plan_options options;
    onnxsize_error *error;
    uint8_t *classes; /* NULL until they are needed */
    uint8_t *rules;
    uint32_t *twins;      /* the first tensor with the same bytes as each; NULL if all differ */
    uint32_t *homes;      /* by that first tensor: the one whose bytes are stored */
    uint64_t *sizes;      /* of the frames, from the last layout */
    bool single_file;     /* the last layout moved nothing, by choice */
    ons_map files;        /* data file names in lower case, to outputs */
    ons_bytes name;       /* the last that was made */
    uint64_t named_shard; /* and for which shard */
    ons_bytes key;        /* scratch */
} ons_planner;

/* Decides every tensor's place, and leaves a layout within the limit. */
onnxsize_status ons_place(ons_planner *planner);

/* Fills `twins`, for the tensors that must move, and those of `least` bytes or more that may. */
onnxsize_status ons_find_twins(ons_planner *planner, uint64_t least);

/* Sets the slots, the outputs with their sizes, and `sizes`, for one choice. */
onnxsize_status ons_lay_out(ons_planner *planner, const ons_choice *choice);

/* Sets `name` to the location for a tensor in this shard, and `*output` to the output that has it
 * already, or to ONS_NONE. */
onnxsize_status ons_name_file(ons_planner *planner, size_t tensor, uint64_t shard,
                              uint32_t *output);

/* Adds an output for the name that ons_name_file last made. */
onnxsize_status ons_add_file(ons_planner *planner, uint32_t *output);

/* Turns the last layout into extents. */
onnxsize_status ons_splice(ons_planner *planner);

/* Fails, saying why the last layout, the smallest, is over the limit, and what would help. */
onnxsize_status ons_too_large(ons_planner *planner, uint64_t smallest, const char *advice);

/* Warns of what the last layout does that may surprise. */
onnxsize_status ons_plan_warnings(ons_planner *planner);

#endif
