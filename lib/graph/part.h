/* From a field's content to the public view of it. */
#ifndef ONS_GRAPH_PART_H
#define ONS_GRAPH_PART_H

#include "graph/message.h"

/* The message in which a part's own parts are found. For a value or a type, that is its shape, or
 * the message that says what it holds. */
typedef struct ons_inside {
    ons_span span;
    uint8_t message; /* 0 if there is none */
} ons_inside;

/* Makes `part` one of this kind, with no field set. It leaves `struct_size` and `place`. */
void ons_part_blank(onnxsize_part *part, int32_t kind);

/* Fills a blank part from `inside`, which arrives as the part's own content: a message, or text if
 * its `message` is 0. */
void ons_part_fill(onnxsize_graph_reader *reader, ons_inside *inside, onnxsize_part *part);

/* Fills a blank part from the model's tensor of this index. */
void ons_part_fill_tensor(const onnxsize_model *model, uint64_t index, onnxsize_part *part);

#endif
