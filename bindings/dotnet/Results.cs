// Results, named as in C and in the command's JSON. They are copies, and outlive their model.
// Only the binding constructs them, so that each can gain members.
using System.Text;

using OnnxSize.Interop;

namespace OnnxSize;

/// <summary>How far a transfer has come.</summary>
/// <param name="Done">The bytes that are done.</param>
/// <param name="Total">The bytes in all, or -1 if a stream's end decides.</param>
public readonly record struct TransferProgress(long Done, long Total);

/// <summary>Where a model's bytes are. Every figure is exact.</summary>
public sealed record Sizes
{
    private readonly Native.Sizes _native;

    internal Sizes(in Native.Sizes native) => _native = native;

    /// <summary>Whether <see cref="ModelBytes"/> is within the limit.</summary>
    public bool Fits => _native.fits != 0;

    /// <summary>Whether <see cref="InlineBytes"/> is within the limit.</summary>
    public bool FitsInline => _native.fits_inline != 0;

    /// <summary>The limit that the model was measured against.</summary>
    public long Limit => (long)_native.limit;

    /// <summary>The serialized size as it stands, with bound payloads inline.</summary>
    public long ModelBytes => (long)_native.model_bytes;

    /// <summary>The same for the main GraphProto.</summary>
    public long GraphBytes => (long)_native.graph_bytes;

    /// <summary>The serialized size with the data of every tensor inline.</summary>
    public long InlineBytes => (long)_native.inline_bytes;

    /// <summary>How many tensors there are.</summary>
    public long TensorCount => (long)_native.tensor_count;

    /// <summary>The bytes of all tensors: the next four together.</summary>
    public long TensorBytes => (long)_native.tensor_bytes;

    /// <summary>Tensors of Constant nodes, in any graph or function.</summary>
    public long ConstantBytes => (long)_native.constant_bytes;

    /// <summary>Initializers that are not inputs of their graph.</summary>
    public long InitializerBytes => (long)_native.initializer_bytes;

    /// <summary>Initializers that are also inputs.</summary>
    public long InputInitializerBytes => (long)_native.input_initializer_bytes;

    /// <summary>Sparse initializers, other attributes and function defaults.</summary>
    public long OtherTensorBytes => (long)_native.other_tensor_bytes;

    /// <summary>The part of <see cref="TensorBytes"/> that is only referred to.</summary>
    public long ExternalBytes => (long)_native.external_bytes;

    /// <summary>The part of <see cref="TensorBytes"/> that has no data yet.</summary>
    public long MissingBytes => (long)_native.missing_bytes;

    /// <summary>The part of <see cref="TensorBytes"/> that lies raw and aligned, so that
    /// <see cref="Model.Map"/> need not copy it.</summary>
    public long MappableBytes => (long)_native.mappable_bytes;
}

/// <summary>One tensor of a model.</summary>
public sealed class TensorInfo
{
    internal unsafe TensorInfo(in Native.Tensor native)
    {
        Index = (int)native.index;
        Name = Encoding.UTF8.GetString(new ReadOnlySpan<byte>(native.name, (int)native.name_size));
        Path = Call.Text(native.path);
        Type = (ElementType)native.type;
        Shape = new ReadOnlySpan<long>(native.dims, (int)native.rank).ToArray();
        Bytes = (long)native.bytes;
        Kind = (TensorKind)native.kind;
        Storage = (TensorStorage)native.storage;
        if (native.location != null)
        {
            Location = Call.Text(native.location);
            Offset = (long)native.offset;
        }
    }

    /// <summary>Its position in <see cref="Model.Tensors"/>.</summary>
    public int Index { get; }

    /// <summary>Its name. A nameless Constant goes by its output. Invalid UTF-8 becomes U+FFFD.
    /// </summary>
    public string Name { get; }

    /// <summary>The graphs that lead to it, such as "graph/loop_3.body".</summary>
    public string Path { get; }

    /// <summary>The type of its elements.</summary>
    public ElementType Type { get; }

    /// <summary>Its dimensions; none for a scalar.</summary>
    public IReadOnlyList<long> Shape { get; }

    /// <summary>Its raw size; for strings, their lengths together.</summary>
    public long Bytes { get; }

    /// <summary>Which figure of <see cref="Sizes"/> it counts towards.</summary>
    public TensorKind Kind { get; }

    /// <summary>Where its bytes are now.</summary>
    public TensorStorage Storage { get; }

    /// <summary>The data file that holds it now, if one does.</summary>
    public string? Location { get; }

    /// <summary>Its offset in <see cref="Location"/>.</summary>
    public long? Offset { get; }

    /// <summary>Its name, type and shape.</summary>
    public override string ToString() => $"{Name}: {Type}[{string.Join(',', Shape)}]";

    /// <summary>How many <typeparamref name="T"/> its bytes make, if they can be seen as that.
    /// </summary>
    internal unsafe int CountAs<T>(string adviceIfTooMany) where T : unmanaged
    {
        ElementType asked = Payload.TypeOf<T>();
        bool matches = asked == Type || asked == ElementType.Undefined
            || (asked == ElementType.UInt16 && Type is ElementType.Float16 or ElementType.BFloat16);
        if (!matches || Bytes % sizeof(T) != 0)
        {
            throw new InvalidCastException($"{this} cannot be seen as {typeof(T).Name}.");
        }
        // The last word of a TensorData's array may hold a few elements more.
        return Bytes / sizeof(T) <= int.MaxValue - sizeof(long)
            ? (int)(Bytes / sizeof(T))
            : throw new InvalidCastException(
                $"{this} is more than a span of {typeof(T).Name} can hold. {adviceIfTooMany}");
    }
}

/// <summary>Where a plan puts one tensor, and why.</summary>
public sealed record TensorPlacement
{
    internal unsafe TensorPlacement(in Native.Tensor tensor, in Native.Placement native)
    {
        Tensor = new TensorInfo(tensor);
        Placement = (Placement)native.placement;
        Reason = (PlacementReason)native.reason;
        Location = native.location == null ? null : Call.Text(native.location);
        Output = native.output == Native.ONNXSIZE_NONE ? null : (int)native.output;
        Offset = native.offset == Native.ONNXSIZE_NONE ? null : (long)native.offset;
        Shares = native.shares == Native.ONNXSIZE_NONE ? null : (int)native.shares;
    }

    /// <summary>The tensor as it was when the plan was made.</summary>
    public TensorInfo Tensor { get; }

    /// <summary>Where it goes.</summary>
    public Placement Placement { get; }

    /// <summary>Why it goes there.</summary>
    public PlacementReason Reason { get; }

    /// <summary>Its data file, if it is external.</summary>
    public string? Location { get; }

    /// <summary>The position in <see cref="Plan.Files"/> of the output that holds its raw bytes.
    /// </summary>
    public int? Output { get; }

    /// <summary>The offset of those bytes, in that output or in <see cref="Location"/>.</summary>
    public long? Offset { get; }

    /// <summary>The index of the tensor whose bytes it refers to, if it has no copy.</summary>
    public int? Shares { get; }
}

/// <summary>A large piece of a model that is not a tensor, and so can never move.</summary>
public sealed record Bulk
{
    internal unsafe Bulk(in Native.Bulk native)
    {
        Name = Call.Text(native.name);
        Bytes = (long)native.bytes;
        Path = Call.Text(native.path);
        Node = Call.Text(native.node);
        OpType = Call.Text(native.op_type);
    }

    /// <summary>The name of the attribute or field.</summary>
    public string Name { get; }

    /// <summary>Its serialized size.</summary>
    public long Bytes { get; }

    /// <summary>The graphs that lead to it; "model" outside every graph.</summary>
    public string Path { get; }

    /// <summary>Its node's name, or else first output; empty outside a node.</summary>
    public string Node { get; }

    /// <summary>Its node's operator; empty outside a node.</summary>
    public string OpType { get; }
}

/// <summary>An output of a plan, or a file that a model needs.</summary>
public sealed record ModelFile
{
    internal unsafe ModelFile(in Native.File native)
    {
        Name = Call.Text(native.name);
        Bytes = (long)native.bytes;
        Kind = (FileKind)native.kind;
    }

    /// <summary>Its path relative to the model's folder, with '/'.</summary>
    public string Name { get; }

    /// <summary>An output's exact size; the least that a needed file must hold.</summary>
    public long Bytes { get; }

    /// <summary>What it holds.</summary>
    public FileKind Kind { get; }
}

/// <summary>How much of a file a model uses.</summary>
public sealed record FileUsage
{
    internal FileUsage(ModelFile file, ulong used, ulong size)
    {
        File = file;
        UsedBytes = used == Native.ONNXSIZE_NONE ? 0 : (long)used;
        ActualBytes = size == Native.ONNXSIZE_NONE ? null : (long)size;
    }

    /// <summary>The file, as <see cref="Model.Files"/> has it.</summary>
    public ModelFile File { get; }

    /// <summary>The bytes that the model refers to, with a shared range counted once.</summary>
    public long UsedBytes { get; }

    /// <summary>The size that it has, or null if it cannot be opened.</summary>
    public long? ActualBytes { get; }
}

/// <summary>A node that reads a tensor.</summary>
public sealed record TensorUse
{
    internal TensorUse(string node, string opType) => (Node, OpType) = (node, opType);

    /// <summary>Its name, or else its first output.</summary>
    public string Node { get; }

    /// <summary>Its operator.</summary>
    public string OpType { get; }
}

/// <summary>A tensor in which two models differ.</summary>
public sealed record TensorDifference
{
    internal TensorDifference(DifferenceKind kind, TensorInfo? a, TensorInfo? b) =>
        (Kind, A, B) = (kind, a, b);

    /// <summary>What differs.</summary>
    public DifferenceKind Kind { get; }

    /// <summary>The tensor in the first model, if that has it.</summary>
    public TensorInfo? A { get; }

    /// <summary>The tensor in the second model, if that has it.</summary>
    public TensorInfo? B { get; }
}

/// <summary>Whether two models hold the same tensors.</summary>
public sealed class DiffResult
{
    internal DiffResult(in Native.Diff native, TensorDifference[] differences)
    {
        EqualCount = (long)native.equal_count;
        ShareableBytes = (long)native.shareable_bytes;
        Differences = differences;
    }

    /// <summary>Whether no tensor differs.</summary>
    public bool Same => Differences.Count == 0;

    /// <summary>Every tensor that differs, or that one model lacks.</summary>
    public IReadOnlyList<TensorDifference> Differences { get; }

    /// <summary>How many pairs of tensors have the same type, shape and bytes.</summary>
    public long EqualCount { get; }

    /// <summary>Bytes that the second model stores for itself and the first holds too, under any
    /// name: what <see cref="PlanOptions.Share"/> would save.</summary>
    public long ShareableBytes { get; }
}

/// <summary>One finding of <see cref="Model.Check"/>.</summary>
public sealed record Problem
{
    internal Problem(Severity severity, string message) =>
        (Severity, Message) = (severity, message);

    /// <summary>Whether it stops the model from loading.</summary>
    public Severity Severity { get; }

    /// <summary>What, where, and the way out.</summary>
    public string Message { get; }
}

/// <summary>What a check found.</summary>
public sealed class CheckResult
{
    internal CheckResult(bool ok, Problem[] problems) => (Ok, Problems) = (ok, problems);

    /// <summary>Whether no problem is an error.</summary>
    public bool Ok { get; }

    /// <summary>Every problem that was found.</summary>
    public IReadOnlyList<Problem> Problems { get; }
}

/// <summary>What a save wrote.</summary>
public sealed class SaveResult
{
    internal SaveResult(Plan plan, string[] warnings)
    {
        Files = [.. plan.Files];
        Needs = [.. plan.Needs];
        Tensors = [.. plan.Tensors];
        Warnings = [.. plan.Warnings, .. warnings];
    }

    /// <summary>The model file, then its data files.</summary>
    public IReadOnlyList<ModelFile> Files { get; }

    /// <inheritdoc cref="Plan.Needs"/>
    public IReadOnlyList<ModelFile> Needs { get; }

    /// <summary>Where each tensor went, and why.</summary>
    public IReadOnlyList<TensorPlacement> Tensors { get; }

    /// <summary>Warnings from planning and from saving.</summary>
    public IReadOnlyList<string> Warnings { get; }
}
