/* Finds the values that readers need inline, by following each use back to where it comes from:
 * through nodes that pass a value on, outer scopes, subgraph inputs and function calls. */
#ifndef ONS_RULES_USES_H
#define ONS_RULES_USES_H

#include "model/model.h"

typedef struct ons_vertex {
    uint8_t reason; /* why it must be inline, or 0 */
    bool defined;   /* in this very scope, which hides any outer value of its name */
    bool floats;    /* it is a Constant's `value_float` or `value_floats` */
} ons_vertex;

/* If the vertex that holds this edge must be inline, so must `to`. */
typedef struct ons_edge {
    uint32_t to;
    uint32_t next;
} ons_edge;

/* Begins as `{.model = model}`. */
typedef struct ons_uses {
    const onnxsize_model *model;
    ons_map names; /* numbers the vertices; a value is the first edge */
    ONS_ARRAY(ons_vertex) vertices;
    ONS_ARRAY(ons_edge) edges;
    ONS_ARRAY(uint32_t) pending; /* pinned, with edges still to follow */
    ons_map functions;           /* to scope */
    bool pins_floats;            /* some such Constant is an operand */
    bool failed;                 /* to allocate */
} ons_uses;

onnxsize_status ons_uses_trace(ons_uses *uses, onnxsize_error *error);
void ons_uses_free(ons_uses *uses);

/* Why a value of a scope, or an attribute of a function, must be inline: ONNXSIZE_REASON_*, or 0.
 */
uint8_t ons_uses_value(const ons_uses *uses, uint32_t scope, ons_text name);
uint8_t ons_uses_parameter(const ons_uses *uses, uint32_t function, ons_text name);

/* The scope of the model's own function that a node calls, or 0. */
uint32_t ons_uses_callee(const ons_uses *uses, const ons_label *node);

#endif
