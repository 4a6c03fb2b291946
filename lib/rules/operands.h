/* What the placement rules know of operators: their shape operands, which are the inputs whose
 * values a reader must see before it opens any data file, and how values pass through them. */
#ifndef ONS_RULES_OPERANDS_H
#define ONS_RULES_OPERANDS_H

#include "base/text.h"

#include <stdint.h>

enum {
    /* ONNX Runtime removes the node if it changes nothing, and then infers shapes again. */
    ONS_PASSES_INPUT = 1,
    ONS_FORWARDS_INPUTS,  /* its inputs are those of its subgraph */
    ONS_FORWARDS_OUTPUTS, /* its outputs are those of its subgraphs */
    ONS_CONSTANT,
    /* To fuse a node that scales with one that multiplies matrices, ONNX Runtime reads the scale.
     * onnxruntime-web can do that only if the scale is inline. */
    ONS_SCALES,
    ONS_MULTIPLIES
};

typedef struct ons_operator {
    uint32_t operands; /* bit n is set if input n is a shape operand, in any opset */
    uint8_t role;      /* one of the above, or 0 */
} ons_operator;

/* A hash table of the known operators, since every node is looked up. */
enum { ONS_OPERATOR_SLOTS = 256 };

typedef struct ons_operators {
    uint8_t slots[ONS_OPERATOR_SLOTS]; /* a row's number plus one, or 0 */
} ons_operators;

void ons_operators_init(ons_operators *operators);

/* All zeros for an operator that the rules do not know. */
ons_operator ons_operator_of(const ons_operators *operators, ons_text domain, ons_text op_type);

#endif
