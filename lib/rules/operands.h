/* Shape operands: the inputs that a reader must see the values of before it opens any data file. */
#ifndef ONS_RULES_OPERANDS_H
#define ONS_RULES_OPERANDS_H

#include "base/text.h"

#include <stdint.h>

/* Bit n is set if shape inference or ONNX Runtime's loader reads input n, in any opset. */
uint32_t ons_operand_inputs(ons_text domain, ons_text op_type);

#endif
