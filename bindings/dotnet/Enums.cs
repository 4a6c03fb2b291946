// The constants of onnxsize.h. A test compares each name and number with the header.
using System.Diagnostics.CodeAnalysis;

namespace OnnxSize;

/// <summary>Why a call failed. Later releases may add values.</summary>
public enum ErrorStatus
{
    /// <summary>The call is wrong, as with a payload of the wrong length.</summary>
    Argument = 1,
    /// <summary>An allocation failed.</summary>
    Memory = 2,
    /// <summary>The system failed; the code is an errno value.</summary>
    IO = 3,
    /// <summary>A callback failed.</summary>
    Callback = 4,
    /// <summary>The work was cancelled.</summary>
    Cancelled = 5,
    /// <summary>The input is not ONNX, or contradicts itself.</summary>
    Format = 6,
    /// <summary>A model, data file or stream ends too soon.</summary>
    Truncated = 7,
    /// <summary>No allowed placement brings the model within the limit.</summary>
    TooLarge = 8,
    /// <summary>The input passes a maximum of <see cref="OpenOptions"/>.</summary>
    Limit = 9,
    /// <summary>There is no such tensor or file.</summary>
    NotFound = 10,
    /// <summary>Several tensors have that name.</summary>
    Ambiguous = 11,
    /// <summary>A tensor has a shape and no bytes.</summary>
    NoData = 12,
    /// <summary>It would be unsafe: a path, an address, a file in use.</summary>
    Refused = 13,
    /// <summary>A save to this path was killed: see <see cref="Model.Recover"/>.</summary>
    Interrupted = 14,
}

/// <summary>Element types, numbered as in ONNX. A model may hold later ones.</summary>
[SuppressMessage("Naming", "CA1720", Justification = "ONNX's names")]
public enum ElementType
{
    /// <summary>No type: plain bytes.</summary>
    Undefined = 0,
    /// <summary>A 32-bit float.</summary>
    Float = 1,
    /// <summary>An unsigned 8-bit integer.</summary>
    UInt8 = 2,
    /// <summary>A signed 8-bit integer.</summary>
    Int8 = 3,
    /// <summary>An unsigned 16-bit integer.</summary>
    UInt16 = 4,
    /// <summary>A signed 16-bit integer.</summary>
    Int16 = 5,
    /// <summary>A signed 32-bit integer.</summary>
    Int32 = 6,
    /// <summary>A signed 64-bit integer.</summary>
    Int64 = 7,
    /// <summary>A string, which has no raw form.</summary>
    String = 8,
    /// <summary>A byte that is 0 or 1.</summary>
    Bool = 9,
    /// <summary>An IEEE 16-bit float: System.Half.</summary>
    Float16 = 10,
    /// <summary>A 64-bit float.</summary>
    Double = 11,
    /// <summary>An unsigned 32-bit integer.</summary>
    UInt32 = 12,
    /// <summary>An unsigned 64-bit integer.</summary>
    UInt64 = 13,
    /// <summary>Two 32-bit floats.</summary>
    Complex64 = 14,
    /// <summary>Two 64-bit floats: <see cref="System.Numerics.Complex"/>.</summary>
    Complex128 = 15,
    /// <summary>The upper half of a 32-bit float.</summary>
    BFloat16 = 16,
    /// <summary>An 8-bit float with 4 exponent bits and no infinity.</summary>
    Float8E4M3FN = 17,
    /// <summary>An 8-bit float with 4 exponent bits, no infinity and one zero.</summary>
    Float8E4M3FNUZ = 18,
    /// <summary>An 8-bit float with 5 exponent bits.</summary>
    Float8E5M2 = 19,
    /// <summary>An 8-bit float with 5 exponent bits, no infinity and one zero.</summary>
    Float8E5M2FNUZ = 20,
    /// <summary>An unsigned 4-bit integer, two to a byte.</summary>
    UInt4 = 21,
    /// <summary>A signed 4-bit integer, two to a byte.</summary>
    Int4 = 22,
    /// <summary>A 4-bit float, two to a byte.</summary>
    Float4E2M1 = 23,
    /// <summary>An 8-bit power of two.</summary>
    Float8E8M0 = 24,
    /// <summary>An unsigned 2-bit integer, four to a byte.</summary>
    UInt2 = 25,
    /// <summary>A signed 2-bit integer, four to a byte.</summary>
    Int2 = 26,
    /// <summary>A 6-bit float with 2 exponent bits, four to three bytes.</summary>
    Float6E2M3 = 27,
    /// <summary>A 6-bit float with 3 exponent bits, four to three bytes.</summary>
    Float6E3M2 = 28,
}

/// <summary>Which figure of <see cref="Sizes"/> a tensor counts towards.</summary>
public enum TensorKind
{
    /// <summary>An initializer that is not an input of its graph.</summary>
    Initializer = 0,
    /// <summary>An initializer that is also an input.</summary>
    InputInitializer = 1,
    /// <summary>The tensor of a Constant node.</summary>
    Constant = 2,
    /// <summary>A sparse initializer, another attribute or a function's default.</summary>
    Other = 3,
}

/// <summary>Where a tensor's bytes are now.</summary>
public enum TensorStorage
{
    /// <summary>Nowhere yet: bind a payload.</summary>
    Missing = 0,
    /// <summary>In raw_data; also a tensor with no elements.</summary>
    Raw = 1,
    /// <summary>In float_data, string_data or their kin.</summary>
    Typed = 2,
    /// <summary>In a data file.</summary>
    External = 3,
    /// <summary>At an address.</summary>
    Memory = 4,
    /// <summary>In a payload from the caller.</summary>
    Bound = 5,
    /// <summary>The tensor contradicts itself: <see cref="Model.Check"/> says how.</summary>
    Unclear = 6,
}

/// <summary>Where a plan puts a tensor.</summary>
public enum Placement
{
    /// <summary>In the model file.</summary>
    Inline = 0,
    /// <summary>In a data file.</summary>
    External = 1,
    /// <summary>At the address that the model already refers to.</summary>
    Memory = 2,
}

/// <summary>Why a tensor is where it is. Later releases may add values.</summary>
public enum PlacementReason
{
    /// <summary>Inline: the plan has no data files.</summary>
    SingleFile = 0,
    /// <summary>Inline: it is small, and the model fits.</summary>
    BelowThreshold = 1,
    /// <summary>Moved: it is as large as the threshold.</summary>
    Threshold = 2,
    /// <summary>Moved: it is smaller, but the model did not fit.</summary>
    ToFit = 3,
    /// <summary>Moved: nothing else helped.</summary>
    LastResort = 4,
    /// <summary><see cref="PlanOptions.Place"/> chose.</summary>
    Caller = 5,
    /// <summary><see cref="PlanOptions.KeepRefs"/> left it alone.</summary>
    KeptReference = 6,
    /// <summary>Inline: onnx.load would leave it unloaded.</summary>
    NotLoaded = 7,
    /// <summary>Inline: shape inference reads it.</summary>
    ShapeOperand = 8,
    /// <summary>Inline: shape arithmetic may read it.</summary>
    SmallIntegers = 9,
    /// <summary>Inline: ONNX Runtime needs sparse indices there.</summary>
    SparseIndices = 10,
    /// <summary>Inline: ONNX Runtime needs an operator's attribute there.</summary>
    Attribute = 11,
    /// <summary>Inline: strings have no raw form.</summary>
    Strings = 12,
    /// <summary>Inline: it has no elements.</summary>
    Empty = 13,
    /// <summary>Inline: the library cannot tell its raw bytes.</summary>
    Opaque = 14,
    /// <summary>Inline: a reference would nest past protobuf's limit.</summary>
    TooDeep = 15,
    /// <summary>Inline: a reference would be larger than it is.</summary>
    Tiny = 16,
    /// <summary>Inline: ONNX Runtime may merge it with a shape operand.</summary>
    LikeOperand = 17,
    /// <summary>Inline: the target cannot load it from outside.</summary>
    Target = 18,
    /// <summary>Outside, and not written: it refers to bytes that a file already holds.</summary>
    Referred = 19,
}

/// <summary>How serious a problem is.</summary>
public enum Severity
{
    /// <summary>The model loads, at least in some readers.</summary>
    Warning = 0,
    /// <summary>The model does not load.</summary>
    Error = 1,
}

/// <summary>The protobuf message that a source holds.</summary>
public enum RootMessage
{
    /// <summary>A ModelProto.</summary>
    Model = 0,
    /// <summary>A GraphProto.</summary>
    Graph = 1,
    /// <summary>A TensorProto.</summary>
    Tensor = 2,
}

/// <summary>When a plan uses data files.</summary>
public enum ExternalMode
{
    /// <summary>One file if the model fits and nothing asks for more; else as Always.</summary>
    Auto = 0,
    /// <summary>Every safe tensor as large as the threshold moves out.</summary>
    Always = 1,
    /// <summary>One file, or <see cref="TooLargeException"/>.</summary>
    Never = 2,
    /// <summary>As Never, unless another option asks for data files: for a destination that is one
    /// stream.</summary>
    IfAsked = 3,
}

/// <summary>The readers that a model is planned or checked for.</summary>
public enum ReaderTarget
{
    /// <summary>onnx and ONNX Runtime, reading files.</summary>
    Default = 0,
    /// <summary>onnxruntime-web: as Buffers, with transformers.js's file names, and files that fit
    /// a browser's buffer.</summary>
    Web = 1,
    /// <summary>ONNX Runtime given its data in memory: tensors of subgraphs and functions stay
    /// inline.</summary>
    Buffers = 2,
}

/// <summary>What a file holds. Later releases may add values.</summary>
public enum FileKind
{
    /// <summary>Bytes that tensors refer to.</summary>
    Data = 0,
    /// <summary>The model itself: a plan's first output.</summary>
    Model = 1,
    /// <summary>Something that a node names, as EPContext names its compiled code.</summary>
    Side = 2,
}

/// <summary>How two models differ in one tensor.</summary>
public enum DifferenceKind
{
    /// <summary>Only the first model has it.</summary>
    OnlyA = 0,
    /// <summary>Only the second model has it.</summary>
    OnlyB = 1,
    /// <summary>Its element type differs.</summary>
    Type = 2,
    /// <summary>Its shape differs.</summary>
    Shape = 3,
    /// <summary>Its elements differ.</summary>
    Bytes = 4,
}

/// <summary>When a save flushes its files to the disk.</summary>
public enum SyncMode
{
    /// <summary>When it replaces something.</summary>
    Auto = 0,
    /// <summary>Every time.</summary>
    Always = 1,
    /// <summary>Not at all.</summary>
    Never = 2,
}
