/* What may be done with each tensor. The callbacks are asked here, and each only once. */
#ifndef ONS_PLAN_CANDIDATES_H
#define ONS_PLAN_CANDIDATES_H

#include "plan/request.h"

enum {
    ONS_STAYS, /* inline */
    /* The three ONS_MAY_MOVE rules are tiers: a tier's tensors move only if moving those of the
       tiers before it is not enough. */
    ONS_MAY_MOVE,
    ONS_MAY_MOVE_UNLOADED,
    ONS_MAY_MOVE_ATTRIBUTE,
    ONS_MOVES,    /* the caller said so */
    ONS_KEEPS,    /* it keeps the reference that it has */
    ONS_ADDRESSED /* it is referred to by its address */
};

enum { ONS_TIERS = 3 };

typedef struct ons_candidate {
    uint64_t offset; /* in `file`, or its address */
    uint32_t file;   /* where its bytes can be referred to, or ONS_NONE */
    uint8_t rule;
    uint8_t reason;      /* ONNXSIZE_REASON_*; if the rule is a tier, the layout may give another */
    uint8_t class_;      /* see rules/classify.h */
    bool referral_asked; /* the refer callback and the destination have been asked about it */
} ons_candidate;

/* Begins all zeros, which says that every tensor stays. */
typedef struct ons_candidates {
    ons_candidate *items;
    uint32_t *equals;       /* the first tensor with the same bytes as each; NULL if all differ */
    ons_needed_files files; /* that tensors may refer to, and the model's side files */
    bool prepared;          /* ons_candidates_prepare has run */
    uint64_t least;         /* the `least` that it was last given */
    ons_map known;          /* from a file's name to its number in `files` */
} ons_candidates;

/* Lists the side files, which the new model needs whatever becomes of its tensors. */
onnxsize_status ons_candidates_list_side_files(ons_candidates *candidates,
                                               const ons_request *request);

/* Gives each tensor its rule, unless that is done. It takes a walk over the nodes. */
onnxsize_status ons_candidates_rule(ons_candidates *candidates, const ons_request *request);

/* Also finds where the bytes already lie, and which are equal, for the tensors that must move and
 * those of `least` bytes or more that may. */
onnxsize_status ons_candidates_prepare(ons_candidates *candidates, const ons_request *request,
                                       uint64_t least);

static inline void ons_candidates_free(ons_candidates *candidates, const onnxsize_allocator *heap)
{
    ons_free(heap, candidates->items);
    ons_free(heap, candidates->equals);
    ons_free(heap, candidates->files.items);
    ons_map_free(heap, &candidates->known);
}

#endif
