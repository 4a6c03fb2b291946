/* What the placement rules know of operators: their shape operands, which are the inputs whose
 * values a reader must see before it opens any data file, and how values pass through them. */
#ifndef ONS_RULES_OPERANDS_H
#define ONS_RULES_OPERANDS_H

#include "base/text.h"

#include <stdint.h>

enum {
    ONS_PASSES_INPUT =
        1, /* ONNX Runtime removes it if it changes nothing, and infers shapes again */
    ONS_FORWARDS_INPUTS,  /* its inputs are those of its subgraph */
    ONS_FORWARDS_OUTPUTS, /* its outputs are those of its subgraphs */
    ONS_CONSTANT
};

typedef struct ons_operator {
    uint32_t operands; /* bit n is set if input n is a shape operand, in any opset */
    uint8_t role;      /* one of the above, or 0 */
} ons_operator;

/* All zeros for an operator that the rules do not know. */
ons_operator ons_operator_of(ons_text domain, ons_text op_type);

#endif
