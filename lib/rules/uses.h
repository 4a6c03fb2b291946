/* Finds the values that readers need inline, by following each use back to where it comes from:
 * through nodes that pass a value on, outer scopes, subgraph inputs and function calls. */
#ifndef ONS_RULES_USES_H
#define ONS_RULES_USES_H

#include "model/model.h"
#include "rules/scoped_values.h"

/* If the value that has this edge must be inline, so must `to`. */
typedef struct ons_edge {
    uint32_t to;
    uint32_t next; /* that value's next edge, or ONS_NONE */
} ons_edge;

/* The caller sets `model` and `traces_scales`, and leaves the rest zero. */
typedef struct ons_uses {
    const onnxsize_model *model;
    bool traces_scales; /* give the inputs of Mul and Div the reason ONNXSIZE_REASON_TARGET */
    bool has_matmul;
    /* A value's `data` is its first edge, and its `reason` why it must be inline, or 0. `floats`
     * marks the output of a Constant with `value_float` or `value_floats`. */
    ons_values values;
    ONS_ARRAY(ons_edge) edges;
    ONS_ARRAY(uint32_t) pending; /* values that must be inline, whose edges are still to follow */
    ons_map functions;           /* to scope */
    bool has_float_operand;      /* a value marked `floats` must be inline */
} ons_uses;

/* Takes linear time. Free `uses` whether or not this succeeds. */
onnxsize_status ons_uses_trace(ons_uses *uses, onnxsize_error *error);
void ons_uses_free(ons_uses *uses);

/* Why a scope's value, or a function's attribute, must be inline: ONNXSIZE_REASON_*, or 0. */
uint8_t ons_uses_value(const ons_uses *uses, uint32_t scope, ons_text name);
uint8_t ons_uses_parameter(const ons_uses *uses, uint32_t function, ons_text name);

/* The scope of the model's own function that a node calls, or 0. */
uint32_t ons_uses_callee(const ons_uses *uses, const ons_label *node);

#endif
