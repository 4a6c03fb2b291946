/* Goes through the fields of every function and every piece of a graph, in the order of the frames.
 * The first failure stays in `status`, and every call after it does nothing. */
#ifndef ONS_RULES_NODE_WALK_H
#define ONS_RULES_NODE_WALK_H

#include "index/records.h"
#include "schema/iterator.h"

typedef struct ons_node_walk {
    const ons_index *index;
    onnxsize_error *error;
    onnxsize_status status;
    uint32_t scope;
    const ons_frame *frame; /* of the present function or piece */
    bool at_node;           /* the present field is a node */
    ons_iterator outer;     /* at the present field */
    ons_iterator node;      /* within that node; before its first field, at first */
    /* After ons_node_walk_find_fields, that node's fields by number: the first output, and the last
     * of each other. One that is absent has a `value` of 0. */
    ons_field fields[ONS_NODE_OVERLOAD + 1];
    ons_field inner;
    ons_cursor cursor;
} ons_node_walk;

/* `walk` is all zeros. Free its cursor at the end. */
void ons_node_walk_init(ons_node_walk *walk, const ons_index *index, onnxsize_error *error);

/* Moves `outer` to the next field. False at the end, and after a failure. */
bool ons_node_walk_next(ons_node_walk *walk);

/* Leaves out the rest of the present function or piece of a graph. */
static inline void ons_node_walk_skip_frame(ons_node_walk *walk)
{
    walk->outer.end = 0;
}

/* Fills `fields` for the present node. */
void ons_node_walk_find_fields(ons_node_walk *walk);

/* Moves `node` to its next field. False at the node's end, and after a failure. */
bool ons_node_walk_next_in_node(ons_node_walk *walk);

/* The last field of this number in the message that `it` is at, until the next such call. */
const ons_field *ons_node_walk_inner(ons_node_walk *walk, const ons_iterator *it, uint8_t number);

/* A field's content, until the walk next reads anything. Empty after a failure. */
ons_text ons_node_walk_text(ons_node_walk *walk, const ons_field *field);

/* Copies the first `size` bytes of a field. */
void ons_node_walk_read(ons_node_walk *walk, const ons_field *field, char *out, size_t size);

#endif
