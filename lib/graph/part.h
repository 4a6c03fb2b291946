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
static inline void ons_part_blank(onnxsize_part *part, int32_t kind)
{
    static const onnxsize_part blank = {.rank = ONNXSIZE_NONE,
                                        .index = ONNXSIZE_NONE,
                                        .name = {"", 0},
                                        .text = {"", 0},
                                        .op_type = {"", 0},
                                        .domain = {"", 0},
                                        .overload = {"", 0},
                                        .reference = {"", 0},
                                        .doc = {"", 0},
                                        .producer_name = {"", 0},
                                        .producer_version = {"", 0}};
    const size_t numbers = offsetof(onnxsize_part, type);
    const size_t texts = offsetof(onnxsize_part, name);
    memcpy((char *)part + numbers, (const char *)&blank + numbers,
           offsetof(onnxsize_part, place) - numbers);
    memcpy((char *)part + texts, (const char *)&blank + texts, sizeof blank - texts);
    part->kind = kind;
}

static inline onnxsize_string ons_text_between(const onnxsize_graph_reader *reader, uint64_t begin,
                                               uint64_t end)
{
    return (onnxsize_string){(const char *)reader->structure.bytes + begin, (size_t)(end - begin)};
}

/* Fills a blank part from `inside`, which arrives as the part's own message. */
void ons_part_fill(onnxsize_graph_reader *reader, ons_inside *inside, onnxsize_part *part);

/* Fills a blank part from the model's tensor of this index. */
void ons_part_fill_tensor(const onnxsize_model *model, uint64_t index, onnxsize_part *part);

#endif
