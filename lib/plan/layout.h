/* For one choice of which tensors move, gives each its file and offset, and sizes every output. */
#ifndef ONS_PLAN_LAYOUT_H
#define ONS_PLAN_LAYOUT_H

#include "plan/candidates.h"
#include "plan/naming.h"
#include "plan/safetensors.h"

/* Selects the tensors that are larger than `bytes`, and those as large with an index below `ties`.
 */
typedef struct ons_cutoff {
    uint64_t bytes;
    uint64_t ties;
} ons_cutoff;

/* Which tensors to move. */
typedef struct ons_choice {
    ons_cutoff tiers[ONS_TIERS];
    bool thrifty;     /* leave any tensor inline whose reference would be larger */
    bool single_file; /* none is selected, since one file is wanted */
} ons_choice;

/* The shard being filled. */
typedef struct ons_shard {
    uint64_t number;
    uint64_t bytes;
    uint64_t header;  /* of a safetensors file: no less than its entries will take */
    uint64_t padding; /* of a safetensors file: what its header's size will be a multiple of */
    uint32_t output;  /* the file of its last tensor, or ONS_NONE */
} ons_shard;

/* A layout points into itself, so it must not be copied or moved. Only layout.c writes it, except
 * that the candidates and the namer are changed by their own functions. */
typedef struct ons_layout {
    const ons_request *request;
    ons_slot *slots; /* by tensor, and borrowed; a `file` is one of the candidates' */
    uint64_t *sizes; /* by frame */
    uint32_t *homes; /* for each set of equal tensors, at the index of its first: the one that is
                        stored */
    ons_candidates candidates;
    ons_namer namer; /* has the outputs */
    ons_safetensors safetensors;
    ons_choice choice;
    ons_shard appending; /* as ons_layout_append left it */
} ons_layout;

void ons_layout_init(ons_layout *layout, const ons_request *request);

/* Makes it ready to lay tensors out in `slots`. */
onnxsize_status ons_layout_begin(ons_layout *layout, ons_slot *slots);
void ons_layout_free(ons_layout *layout);

/* Replaces the last layout. */
onnxsize_status ons_lay_out(ons_layout *layout, const ons_choice *choice);

/* For a writer, on a layout that is only initialized: gives a tensor, which has bytes, the place
 * after those of earlier calls, and counts it as written. Sets the slot's `output` and `offset`. */
onnxsize_status ons_layout_append(ons_layout *layout, size_t index, ons_slot *slot);

static inline uint64_t ons_layout_model_bytes(const ons_layout *layout)
{
    return layout->namer.outputs.items[0].bytes;
}

/* The most bytes in a shard, or 0 if there are no shards. */
uint64_t ons_shard_limit(const onnxsize_plan_options *options);

#endif
