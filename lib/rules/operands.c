/* The table of operators. tests/interop checks it against onnx and ONNX Runtime. */
#include "rules/operands.h"

#include "base/arith.h"

/* The domains "", "com.microsoft" and "com.ms.internal.nhwc". */
enum { IN_ONNX = 1, IN_MICROSOFT = 2, IN_NHWC = 4, DOMAIN_BITS = 4 };

#define INPUT(position) (1U << (position))

/* Each row has an operator, its domains, its shape operands and its role. They are sorted by the
 * name's length and then by its bytes, so that most comparisons are of one byte. */
#define OPERATORS(ROW)                                                                             \
    ROW(If, IN_ONNX, INPUT(0), ONS_FORWARDS_OUTPUTS)                                               \
    ROW(DFT, IN_ONNX, INPUT(1) | INPUT(2), 0)                                                      \
    ROW(Pad, IN_ONNX | IN_MICROSOFT, INPUT(1) | INPUT(3), 0)                                       \
    ROW(Cast, IN_ONNX, 0, ONS_PASSES_INPUT)                                                        \
    ROW(Loop, IN_ONNX, 0, ONS_FORWARDS_INPUTS)                                                     \
    ROW(STFT, IN_ONNX, INPUT(1) | INPUT(3), 0)                                                     \
    ROW(Scan, IN_ONNX, 0, ONS_FORWARDS_INPUTS)                                                     \
    ROW(Tile, IN_ONNX, INPUT(1), 0)                                                                \
    ROW(TopK, IN_ONNX, INPUT(1), 0)                                                                \
    ROW(Range, IN_ONNX | IN_MICROSOFT, INPUT(0) | INPUT(1) | INPUT(2), 0)                          \
    ROW(Slice, IN_ONNX, INPUT(1) | INPUT(2) | INPUT(3) | INPUT(4), 0)                              \
    ROW(Split, IN_ONNX, INPUT(1), 0)                                                               \
    ROW(Col2Im, IN_ONNX, INPUT(1) | INPUT(2), 0)                                                   \
    ROW(Expand, IN_ONNX, INPUT(1), 0)                                                              \
    ROW(OneHot, IN_ONNX, INPUT(0) | INPUT(1), 0)                      /* 0 before opset 11 */      \
    ROW(Resize, IN_ONNX | IN_NHWC, INPUT(1) | INPUT(2) | INPUT(3), 0) /* 1 in opset 10 */          \
    ROW(Unpack, IN_ONNX, INPUT(1), 0)                                                              \
    ROW(Dropout, IN_ONNX, 0, ONS_PASSES_INPUT)                                                     \
    ROW(Reshape, IN_ONNX, INPUT(1), 0)                                                             \
    ROW(Squeeze, IN_ONNX, INPUT(1), 0)                                                             \
    ROW(Constant, IN_ONNX, 0, ONS_CONSTANT)                                                        \
    ROW(Identity, IN_ONNX, 0, ONS_PASSES_INPUT)                                                    \
    ROW(ReduceL1, IN_ONNX, INPUT(1), 0)                                                            \
    ROW(ReduceL2, IN_ONNX, INPUT(1), 0)                                                            \
    ROW(Sampling, IN_MICROSOFT, INPUT(1), 0)                                                       \
    ROW(Upsample, IN_ONNX, INPUT(1), 0)                                                            \
    ROW(ReduceMax, IN_ONNX, INPUT(1), 0)                                                           \
    ROW(ReduceMin, IN_ONNX, INPUT(1), 0)                                                           \
    ROW(ReduceSum, IN_ONNX, INPUT(1), 0)                                                           \
    ROW(Unsqueeze, IN_ONNX, INPUT(1), 0)                                                           \
    ROW(AffineGrid, IN_ONNX, INPUT(1), 0)                                                          \
    ROW(BeamSearch, IN_MICROSOFT, INPUT(1) | INPUT(3) | INPUT(4), 0)                               \
    ROW(ExpandDims, IN_MICROSOFT, INPUT(1), 0)                                                     \
    ROW(HannWindow, IN_ONNX, INPUT(0), 0)                                                          \
    ROW(MatMulFpQ4, IN_MICROSOFT, INPUT(2), 0)                                                     \
    ROW(ReduceMean, IN_ONNX, INPUT(1), 0)                                                          \
    ROW(ReduceProd, IN_ONNX, INPUT(1), 0)                                                          \
    ROW(SequenceMap, IN_ONNX, 0, ONS_FORWARDS_INPUTS)                                              \
    ROW(GreedySearch, IN_MICROSOFT, INPUT(1), 0)                                                   \
    ROW(ReduceLogSum, IN_ONNX, INPUT(1), 0)                                                        \
    ROW(CenterCropPad, IN_ONNX, INPUT(1), 0)                                                       \
    ROW(HammingWindow, IN_ONNX, INPUT(0), 0)                                                       \
    ROW(BlackmanWindow, IN_ONNX, INPUT(0), 0)                                                      \
    ROW(ConstantOfShape, IN_ONNX, INPUT(0), 0)                                                     \
    ROW(MelWeightMatrix, IN_ONNX, INPUT(0) | INPUT(1), 0)                                          \
    ROW(ReduceLogSumExp, IN_ONNX, INPUT(1), 0)                                                     \
    ROW(ReduceSumSquare, IN_ONNX, INPUT(1), 0)                                                     \
    ROW(SparseAttention, IN_MICROSOFT, INPUT(7), 0)                                                \
    ROW(SplitToSequence, IN_ONNX, INPUT(1), 0)                                                     \
    ROW(WhisperBeamSearch, IN_MICROSOFT, INPUT(1) | INPUT(3) | INPUT(4), 0)                        \
    ROW(GroupQueryAttention, IN_MICROSOFT, INPUT(6), 0)                                            \
    ROW(DynamicSparseAttention, IN_MICROSOFT, INPUT(10), 0)                                        \
    ROW(ConvTransposeWithDynamicPads, IN_MICROSOFT, INPUT(2), 0)

/* The names lie end to end, and a row has the offset of its own, which takes half the room of
 * padded names or of pointers. */
#define NAME_MEMBER(op_type, ...) char op_type[sizeof #op_type];
#define NAME_TEXT(op_type, ...) #op_type,
#define ROW_VALUE(op_type, domains, operands, role)                                                \
    {offsetof(struct operator_names, op_type), operands, sizeof #op_type - 1,                      \
     (domains) | (role) << DOMAIN_BITS},

static const struct operator_names {
    OPERATORS(NAME_MEMBER)
} operator_names = {OPERATORS(NAME_TEXT)};

typedef struct operator_row {
    uint16_t name;
    uint16_t operands;
    uint8_t size;  /* of the name */
    uint8_t kinds; /* its domains, and above them its role */
} operator_row;

static const operator_row operator_rows[] = {OPERATORS(ROW_VALUE)};

static unsigned domain_bit(ons_text domain)
{
    if (!domain.size || ons_text_is(domain, "ai.onnx"))
        return IN_ONNX;
    if (ons_text_is(domain, "com.microsoft"))
        return IN_MICROSOFT;
    return ons_text_is(domain, "com.ms.internal.nhwc") ? IN_NHWC : 0;
}

ons_operator ons_operator_of(ons_text domain, ons_text op_type)
{
    size_t low = 0;
    size_t high = ONS_LENGTH(operator_rows);
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const operator_row *row = &operator_rows[middle];
        int order = op_type.size < row->size ? -1 : 1;
        if (op_type.size == row->size)
            order = memcmp(op_type.data, (const char *)&operator_names + row->name, row->size);
        if (!order && row->kinds & domain_bit(domain))
            return (ons_operator){row->operands, (uint8_t)(row->kinds >> DOMAIN_BITS)};
        if (order <= 0)
            high = middle;
        else
            low = middle + 1;
    }
    return (ons_operator){0, 0};
}
