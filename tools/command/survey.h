/* What `size` finds out about one model, for its text and its JSON alike. */
#ifndef COMMAND_SURVEY_H
#define COMMAND_SURVEY_H

#include "input.h"

typedef struct listed_tensor {
    uint64_t bytes;
    uint64_t index;
} listed_tensor;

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

typedef struct survey {
    const input *in;
    onnxsize_sizes sizes;
    uint64_t whole;           /* what shares are taken of */
    uint64_t alignable_bytes; /* of the raw tensors that are as large as the usual threshold */
    listed_tensor *tensors;   /* in the order in which to list them */
    size_t count;
    size_t shown;
    reading_node **readers; /* by a tensor's index; NULL if no node reads it or it is not shown */
    type_total *types;      /* largest first */
    size_t type_count;
} survey;

/* Warns of tensors whose size is in doubt. `found` arrives zeroed; free it after a failure too. */
bool survey_model(job *work, input *in, survey *found);
void survey_free(survey *found);

/* `index` must be in range. */
onnxsize_bulk bulk_at(const onnxsize_model *model, uint64_t index);

#endif
