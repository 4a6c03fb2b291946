/* The table of shape operands. tests/interop proves it against onnx and ONNX Runtime. */
#include "rules/operands.h"

enum { ONS_IN_ONNX = 1, ONS_IN_MICROSOFT = 2 }; /* the domains "" and "com.microsoft" */

typedef struct ons_operand_row {
    char op_type[29]; /* room for the longest name, and no pointer to relocate */
    uint8_t size;     /* of that name */
    uint8_t domains;
    uint8_t inputs;
} ons_operand_row;

#define ONS_ROW(op_type, domains, inputs)                                                          \
    {                                                                                              \
        op_type, sizeof(op_type) - 1, domains, inputs                                              \
    }
#define ONS_AT(input) (1U << (input))

/* Sorted by the name's length and then by its bytes, so that most comparisons are of one byte. */
static const ons_operand_row ons_operand_rows[] = {
    ONS_ROW("If", ONS_IN_ONNX, ONS_AT(0)),
    ONS_ROW("DFT", ONS_IN_ONNX, ONS_AT(1) | ONS_AT(2)),
    ONS_ROW("Pad", ONS_IN_ONNX | ONS_IN_MICROSOFT, ONS_AT(1) | ONS_AT(3)),
    ONS_ROW("STFT", ONS_IN_ONNX, ONS_AT(1) | ONS_AT(3)),
    ONS_ROW("Tile", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("TopK", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("Range", ONS_IN_ONNX | ONS_IN_MICROSOFT, ONS_AT(0) | ONS_AT(1) | ONS_AT(2)),
    ONS_ROW("Slice", ONS_IN_ONNX, ONS_AT(1) | ONS_AT(2) | ONS_AT(3) | ONS_AT(4)),
    ONS_ROW("Split", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("Col2Im", ONS_IN_ONNX, ONS_AT(1) | ONS_AT(2)),
    ONS_ROW("Expand", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("OneHot", ONS_IN_ONNX, ONS_AT(0) | ONS_AT(1)),             /* 0 before opset 11 */
    ONS_ROW("Resize", ONS_IN_ONNX, ONS_AT(1) | ONS_AT(2) | ONS_AT(3)), /* 1 in opset 10 */
    ONS_ROW("Unpack", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("Reshape", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("Squeeze", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("ReduceL1", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("ReduceL2", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("Sampling", ONS_IN_MICROSOFT, ONS_AT(1)),
    ONS_ROW("Upsample", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("ReduceMax", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("ReduceMin", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("ReduceSum", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("Unsqueeze", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("AffineGrid", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("BeamSearch", ONS_IN_MICROSOFT, ONS_AT(1) | ONS_AT(3) | ONS_AT(4)),
    ONS_ROW("ExpandDims", ONS_IN_MICROSOFT, ONS_AT(1)),
    ONS_ROW("HannWindow", ONS_IN_ONNX, ONS_AT(0)),
    ONS_ROW("MatMulFpQ4", ONS_IN_MICROSOFT, ONS_AT(2)),
    ONS_ROW("ReduceMean", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("ReduceProd", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("GreedySearch", ONS_IN_MICROSOFT, ONS_AT(1)),
    ONS_ROW("ReduceLogSum", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("CenterCropPad", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("HammingWindow", ONS_IN_ONNX, ONS_AT(0)),
    ONS_ROW("BlackmanWindow", ONS_IN_ONNX, ONS_AT(0)),
    ONS_ROW("ConstantOfShape", ONS_IN_ONNX, ONS_AT(0)),
    ONS_ROW("MelWeightMatrix", ONS_IN_ONNX, ONS_AT(0) | ONS_AT(1)),
    ONS_ROW("ReduceLogSumExp", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("ReduceSumSquare", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("SparseAttention", ONS_IN_MICROSOFT, ONS_AT(7)),
    ONS_ROW("SplitToSequence", ONS_IN_ONNX, ONS_AT(1)),
    ONS_ROW("WhisperBeamSearch", ONS_IN_MICROSOFT, ONS_AT(1) | ONS_AT(3) | ONS_AT(4)),
    ONS_ROW("GroupQueryAttention", ONS_IN_MICROSOFT, ONS_AT(6)),
    ONS_ROW("ConvTransposeWithDynamicPads", ONS_IN_MICROSOFT, ONS_AT(2)),
};

static unsigned ons_operand_domain(ons_text domain)
{
    if (!domain.size || ons_text_is(domain, "ai.onnx"))
        return ONS_IN_ONNX;
    return ons_text_is(domain, "com.microsoft") ? ONS_IN_MICROSOFT : 0;
}

uint32_t ons_operand_inputs(ons_text domain, ons_text op_type)
{
    size_t low = 0;
    size_t high = sizeof ons_operand_rows / sizeof *ons_operand_rows;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const ons_operand_row *row = &ons_operand_rows[middle];
        int order = op_type.size < row->size ? -1 : 1;

        if (op_type.size == row->size)
            order = memcmp(op_type.data, row->op_type, row->size);
        if (!order)
            return row->domains & ons_operand_domain(domain) ? row->inputs : 0;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return 0;
}
