/* The table of operators. tests/interop checks it against onnx and ONNX Runtime. */
#include "rules/operands.h"

#include "base/arith.h"

/* The domains "", "com.microsoft" and "com.ms.internal.nhwc". */
enum { IN_ONNX = 1, IN_MICROSOFT = 2, IN_NHWC = 4 };

#define INPUT(position) (1U << (position))

/* The rows may come in any order. */
static const struct {
    const char *op_type;
    uint8_t domains;
    ons_operator known;
} operator_rows[] = {
    {"AffineGrid", IN_ONNX, {.operands = INPUT(1)}},
    {"BeamSearch", IN_MICROSOFT, {.operands = INPUT(1) | INPUT(3) | INPUT(4)}},
    {"BlackmanWindow", IN_ONNX, {.operands = INPUT(0)}},
    {"Cast", IN_ONNX, {.role = ONS_PASSES_INPUT}},
    {"CenterCropPad", IN_ONNX, {.operands = INPUT(1)}},
    {"Col2Im", IN_ONNX, {.operands = INPUT(1) | INPUT(2)}},
    {"Constant", IN_ONNX, {.role = ONS_CONSTANT}},
    {"ConstantOfShape", IN_ONNX, {.operands = INPUT(0)}},
    {"ConvTransposeWithDynamicPads", IN_MICROSOFT, {.operands = INPUT(2)}},
    {"DFT", IN_ONNX, {.operands = INPUT(1) | INPUT(2)}},
    {"Div", IN_ONNX, {.role = ONS_SCALES}},
    {"Dropout", IN_ONNX, {.role = ONS_PASSES_INPUT}},
    {"DynamicSparseAttention", IN_MICROSOFT, {.operands = INPUT(10)}},
    {"Expand", IN_ONNX, {.operands = INPUT(1)}},
    {"ExpandDims", IN_MICROSOFT, {.operands = INPUT(1)}},
    {"FusedMatMul", IN_MICROSOFT, {.role = ONS_MULTIPLIES}},
    {"GreedySearch", IN_MICROSOFT, {.operands = INPUT(1)}},
    {"GroupQueryAttention", IN_MICROSOFT, {.operands = INPUT(6)}},
    {"HammingWindow", IN_ONNX, {.operands = INPUT(0)}},
    {"HannWindow", IN_ONNX, {.operands = INPUT(0)}},
    {"Identity", IN_ONNX, {.role = ONS_PASSES_INPUT}},
    {"If", IN_ONNX, {.operands = INPUT(0), .role = ONS_FORWARDS_OUTPUTS}},
    {"Loop", IN_ONNX, {.role = ONS_FORWARDS_INPUTS}},
    {"MatMul", IN_ONNX, {.role = ONS_MULTIPLIES}},
    {"MatMulFpQ4", IN_MICROSOFT, {.operands = INPUT(2)}},
    {"MelWeightMatrix", IN_ONNX, {.operands = INPUT(0) | INPUT(1)}},
    {"Mul", IN_ONNX, {.role = ONS_SCALES}},
    {"OneHot", IN_ONNX, {.operands = INPUT(0) | INPUT(1)}}, /* 0 before opset 11 */
    {"Pad", IN_ONNX | IN_MICROSOFT, {.operands = INPUT(1) | INPUT(3)}},
    {"Range", IN_ONNX | IN_MICROSOFT, {.operands = INPUT(0) | INPUT(1) | INPUT(2)}},
    {"ReduceL1", IN_ONNX, {.operands = INPUT(1)}},
    {"ReduceL2", IN_ONNX, {.operands = INPUT(1)}},
    {"ReduceLogSum", IN_ONNX, {.operands = INPUT(1)}},
    {"ReduceLogSumExp", IN_ONNX, {.operands = INPUT(1)}},
    {"ReduceMax", IN_ONNX, {.operands = INPUT(1)}},
    {"ReduceMean", IN_ONNX, {.operands = INPUT(1)}},
    {"ReduceMin", IN_ONNX, {.operands = INPUT(1)}},
    {"ReduceProd", IN_ONNX, {.operands = INPUT(1)}},
    {"ReduceSum", IN_ONNX, {.operands = INPUT(1)}},
    {"ReduceSumSquare", IN_ONNX, {.operands = INPUT(1)}},
    {"Reshape", IN_ONNX, {.operands = INPUT(1)}},
    {"Resize", IN_ONNX | IN_NHWC, {.operands = INPUT(1) | INPUT(2) | INPUT(3)}}, /* 1 in opset 10 */
    {"STFT", IN_ONNX, {.operands = INPUT(1) | INPUT(3)}},
    {"Sampling", IN_MICROSOFT, {.operands = INPUT(1)}},
    {"Scan", IN_ONNX, {.role = ONS_FORWARDS_INPUTS}},
    {"SequenceMap", IN_ONNX, {.role = ONS_FORWARDS_INPUTS}},
    {"Slice", IN_ONNX, {.operands = INPUT(1) | INPUT(2) | INPUT(3) | INPUT(4)}},
    {"SparseAttention", IN_MICROSOFT, {.operands = INPUT(7)}},
    {"Split", IN_ONNX, {.operands = INPUT(1)}},
    {"SplitToSequence", IN_ONNX, {.operands = INPUT(1)}},
    {"Squeeze", IN_ONNX, {.operands = INPUT(1)}},
    {"Tile", IN_ONNX, {.operands = INPUT(1)}},
    {"TopK", IN_ONNX, {.operands = INPUT(1)}},
    {"Unpack", IN_ONNX, {.operands = INPUT(1)}},
    {"Unsqueeze", IN_ONNX, {.operands = INPUT(1)}},
    {"Upsample", IN_ONNX, {.operands = INPUT(1)}},
    {"WhisperBeamSearch", IN_MICROSOFT, {.operands = INPUT(1) | INPUT(3) | INPUT(4)}},
};

_Static_assert(ONS_LENGTH(operator_rows) <= ONS_OPERATOR_SLOTS / 2, "raise ONS_OPERATOR_SLOTS");

static unsigned domain_bit(ons_text domain)
{
    if (!domain.size || ons_text_is(domain, "ai.onnx"))
        return IN_ONNX;
    if (ons_text_is(domain, "com.microsoft"))
        return IN_MICROSOFT;
    return ons_text_is(domain, "com.ms.internal.nhwc") ? IN_NHWC : 0;
}

static size_t first_slot(ons_text op_type)
{
    if (!op_type.size)
        return 0;
    const size_t ends = (uint8_t)op_type.data[0] * 31U + (uint8_t)op_type.data[op_type.size - 1];
    return (ends * 31 + op_type.size) % ONS_OPERATOR_SLOTS;
}

void ons_operators_init(ons_operators *operators)
{
    memset(operators->slots, 0, sizeof operators->slots);
    for (size_t row = 0; row < ONS_LENGTH(operator_rows); row++) {
        size_t slot = first_slot(ons_text_of(operator_rows[row].op_type));
        while (operators->slots[slot])
            slot = (slot + 1) % ONS_OPERATOR_SLOTS;
        operators->slots[slot] = (uint8_t)(row + 1);
    }
}

ons_operator ons_operator_of(const ons_operators *operators, ons_text domain, ons_text op_type)
{
    for (size_t slot = first_slot(op_type); operators->slots[slot];
         slot = (slot + 1) % ONS_OPERATOR_SLOTS) {
        const size_t row = operators->slots[slot] - 1U;
        if (ons_text_is(op_type, operator_rows[row].op_type) &&
            operator_rows[row].domains & domain_bit(domain))
            return operator_rows[row].known;
    }
    return (ons_operator){0, 0};
}
