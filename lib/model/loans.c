/* The loans form a tree, in which the digits of a key's hash choose the child at each level. A new
 * loan always becomes a leaf and nothing ever moves, so adding one sets a single pointer. */
#include "model/loans.h"

#include "base/arith.h"

static bool is_same_key(const ons_loan_key *a, const ons_loan_key *b)
{
    return a->what[0] == b->what[0] && !memcmp(a, b, sizeof *a);
}

/* The place that holds the loan with this key, or else the empty place where it belongs. */
static const ons_once *place_of(const ons_loans *loans, const ons_loan_key *key, ons_loan **found)
{
    uint64_t hash = key->kind;
    for (size_t i = 0; i < ONS_LENGTH(key->what); i++)
        hash = ons_mix(hash, key->what[i]);
    const ons_once *place = &loans->root;
    for (; (*found = ons_once_get(place)) != NULL; hash /= ONS_LOAN_CHILDREN) {
        if (is_same_key(&(*found)->key, key))
            break;
        place = &(*found)->children[hash % ONS_LOAN_CHILDREN];
    }
    return place;
}

void *ons_loans_find(const ons_loans *loans, const ons_loan_key *key)
{
    ons_loan *found = NULL;
    place_of(loans, key, &found);
    return found;
}

static void free_loan(ons_loan *loan, const onnxsize_allocator *heap)
{
    if (loan->release)
        loan->release(loan, heap);
    ons_free(heap, loan);
}

void *ons_loans_add(const ons_loans *loans, const onnxsize_allocator *heap, ons_loan *loan)
{
    for (ons_loan *found = NULL;;) {
        const ons_once *place = place_of(loans, &loan->key, &found);
        if (found) {
            free_loan(loan, heap);
            return found;
        }
        if (ons_once_set(place, loan) == loan)
            return loan;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): a hash has 32 digits, and beyond them only child 0 is used */
static void free_tree(ons_loan *loan, const onnxsize_allocator *heap)
{
    while (loan) {
        ons_loan *next = loan->children[0].value;
        for (size_t i = 1; i < ONS_LOAN_CHILDREN; i++)
            free_tree(loan->children[i].value, heap);
        free_loan(loan, heap);
        loan = next;
    }
}

void ons_loans_free(ons_loans *loans, const onnxsize_allocator *heap)
{
    free_tree(loans->root.value, heap);
    loans->root.value = NULL;
}
