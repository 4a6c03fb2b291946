/* What onnxsize_model_map has lent to its callers: mappings and copies, kept until the model is
 * freed. Any number of threads may look for loans and add them at once. */
#ifndef ONS_MODEL_LOANS_H
#define ONS_MODEL_LOANS_H

#include "base/memory.h"
#include "model/shared.h"

enum {
    ONS_LOAN_MAPPED_FILE,
    ONS_LOAN_DATA_FILE,
    ONS_LOAN_BINDING,
    ONS_LOAN_COPY,
    ONS_LOAN_SMALL_COPIES
};

typedef struct ons_loan_key {
    uint64_t kind;    /* ONS_LOAN_* */
    uint64_t what[4]; /* tells it from others of its kind */
} ons_loan_key;

enum { ONS_LOAN_CHILDREN = 4 };

/* The first member of a block from the model's allocator. */
typedef struct ons_loan {
    ons_loan_key key;
    /* Lets go of what the block holds, before the block is freed. May be NULL. */
    void (*release)(struct ons_loan *loan, const onnxsize_allocator *heap);
    ons_once children[ONS_LOAN_CHILDREN];
} ons_loan;

/* All zeros is an empty set. */
typedef struct ons_loans {
    ons_once root;
} ons_loans;

/* The loan with this key, or NULL. */
void *ons_loans_find(const ons_loans *loans, const ons_loan_key *key);

/* Takes over a loan whose children are zero, and returns it. If another thread has added that key
 * first, frees this loan and returns that thread's. */
void *ons_loans_add(const ons_loans *loans, const onnxsize_allocator *heap, ons_loan *loan);

void ons_loans_free(ons_loans *loans, const onnxsize_allocator *heap);

#endif
