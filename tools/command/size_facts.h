/* What `size` finds out about one model, for its text and its JSON alike. */
#ifndef COMMAND_SIZE_FACTS_H
#define COMMAND_SIZE_FACTS_H

#include "input.h"

typedef struct type_total {
    uint64_t bytes;
    uint64_t count;
    int32_t type;
} type_total;

/* The first node that reads a tensor. */
typedef struct reading_node {
    const char *op_type; /* follows `name`, in the same allocation */
    char name[];
} reading_node;

typedef struct listed_tensor {
    uint64_t bytes;
    uint64_t index;
    reading_node *reader; /* NULL if no node reads it */
} listed_tensor;

typedef struct size_facts {
    const input *in;
    onnxsize_sizes sizes;
    uint64_t whole;           /* the size that counts as 100% */
    uint64_t alignable_bytes; /* of the raw tensors that are as large as the usual threshold */
    size_t count;             /* of the model's tensors */
    listed_tensor *tensors;   /* those to be shown, in their order */
    size_t shown;
    type_total *types; /* largest first */
    size_t type_count;
} size_facts;

/* Warns of tensors whose size is in doubt. `found` arrives zeroed; free it after a failure too. */
bool find_size_facts(job *work, input *in, size_facts *found);
void size_facts_free(size_facts *found);

/* `index` must be in range. */
onnxsize_bulk bulk_at(const onnxsize_model *model, uint64_t index);

#endif
