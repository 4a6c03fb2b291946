// The public surface of OnnxSize 1.0, without its code. A test compiles a program against this and
// runs it with the present assembly. It never changes.
[assembly: System.Reflection.AssemblyVersion("1.0.0.0")]

namespace OnnxSize;

public class OnnxSizeException : Exception
{
    internal OnnxSizeException() { }
    public ErrorStatus Status { get; }
    public int Code { get; }
}

public sealed class TooLargeException : OnnxSizeException
{
    internal TooLargeException() { }
}

public sealed class Model : IDisposable
{
    public const long Limit = int.MaxValue - 16;
    internal Model() { }
    public static Version NativeVersion { get; }
    public IReadOnlyList<TensorInfo> Tensors { get; }
    public IReadOnlyList<Bulk> Bulk { get; }
    public IReadOnlyList<ModelFile> Files { get; }
    public static Model Open(string path, OpenOptions options = null) => null;
    public static Model Open(ReadOnlyMemory<byte> bytes, OpenOptions options = null) => null;
    public static Model Open(nint address, long bytes, OpenOptions options = null) => null;
    public static Model Open(Stream stream, OpenOptions options = null) => null;
    public static Task<Model> OpenAsync(
        Stream stream, OpenOptions options = null,
        CancellationToken cancellationToken = default) => null;
    public static void Recover(string path) { }
    public Sizes Measure(long limit = Limit) => null;
    public CheckResult Check(long limit = Limit) => null;
    public TensorInfo Find(string name) => null;
    public void Bind(string name, Payload payload) { }
    public void Bind<T>(string name, T[] elements) where T : unmanaged { }
    public void Bind<T>(string name, Memory<T> elements) where T : unmanaged { }
    public void Bind<T>(string name, ReadOnlyMemory<T> elements) where T : unmanaged { }
    public void Bind(string name, nint address, long bytes) { }
    public void Bind(int index, Payload payload) { }
    public void Add(string name, Payload payload) { }
    public Plan CreatePlan(
        PlanOptions options = null, IProgress<TransferProgress> progress = null,
        CancellationToken cancellationToken = default) => null;
    public SaveResult Save(
        string path, PlanOptions options = null, SaveOptions saveOptions = null,
        IProgress<TransferProgress> progress = null,
        CancellationToken cancellationToken = default) => null;
    public Stream OpenTensor(int index) => null;
    public void Dispose() { }
}

public sealed class Plan : IDisposable
{
    internal Plan() { }
    public IReadOnlyList<ModelFile> Files { get; }
    public IReadOnlyList<TensorPlacement> Tensors { get; }
    public IReadOnlyList<string> Warnings { get; }
    public void Verify() { }
    public void Write(
        int output, Stream destination, int bufferSize = 1 << 20,
        IProgress<TransferProgress> progress = null, CancellationToken cancellationToken = default)
    { }
    public Task WriteAsync(
        int output, Stream destination, int bufferSize = 1 << 20,
        IProgress<TransferProgress> progress = null,
        CancellationToken cancellationToken = default) => null;
    public Stream OpenRead(int output) => null;
    public SaveResult Save(
        string folder, SaveOptions options = null, IProgress<TransferProgress> progress = null,
        CancellationToken cancellationToken = default) => null;
    public void Dispose() { }
}

public sealed class Payload
{
    internal Payload() { }
    public long Bytes { get; }
    public ElementType Type { get; }
    public IReadOnlyList<long> Shape { get; }
    public static Payload From<T>(ReadOnlyMemory<T> elements) where T : unmanaged => null;
    public static Payload From<T>(Memory<T> elements) where T : unmanaged => null;
    public static Payload From<T>(T[] elements) where T : unmanaged => null;
    public static Payload From(nint address, long bytes) => null;
    public static Payload From(Stream stream, long offset, long bytes) => null;
    public Payload WithType(ElementType type) => null;
    public Payload WithShape(params long[] shape) => null;
}

public static class TensorIO
{
    public const int DefaultBufferSize = 1 << 20;
    public static void Write(
        Stream destination, Payload payload, int bufferSize = 1 << 20,
        IProgress<TransferProgress> progress = null, CancellationToken cancellationToken = default)
    { }
    public static Task WriteAsync(
        Stream destination, Payload payload, int bufferSize = 1 << 20,
        IProgress<TransferProgress> progress = null,
        CancellationToken cancellationToken = default) => null;
    public static void Read<T>(
        Stream source, Span<T> elements, int bufferSize = 1 << 20,
        IProgress<TransferProgress> progress = null, CancellationToken cancellationToken = default)
        where T : unmanaged
    { }
    public static void Read(
        Stream source, nint address, long bytes, ElementType type, int bufferSize = 1 << 20,
        IProgress<TransferProgress> progress = null, CancellationToken cancellationToken = default)
    { }
    public static Task ReadAsync<T>(
        Stream source, Memory<T> elements, int bufferSize = 1 << 20,
        IProgress<TransferProgress> progress = null, CancellationToken cancellationToken = default)
        where T : unmanaged => null;
    public static Task ReadAsync(
        Stream source, nint address, long bytes, ElementType type, int bufferSize = 1 << 20,
        IProgress<TransferProgress> progress = null,
        CancellationToken cancellationToken = default) => null;
    public static long ProtoSize(string name, Payload payload) => 0;
    public static void WriteProto(
        Stream destination, string name, Payload payload, int bufferSize = 1 << 20,
        IProgress<TransferProgress> progress = null, CancellationToken cancellationToken = default)
    { }
}

public readonly record struct TransferProgress(long Done, long Total);

public sealed record OpenOptions
{
    public RootMessage Root { get; init; }
    public string BaseDirectory { get; init; }
    public string AllowFolder { get; init; }
    public Func<string, Stream> Resolver { get; init; }
    public int? MaxDepth { get; init; }
    public long? MaxTensors { get; init; }
    public long? MaxLocation { get; init; }
    public int? ReadSize { get; init; }
}

public sealed record PlanOptions
{
    public ExternalMode External { get; init; }
    public long? Threshold { get; init; }
    public long? Limit { get; init; }
    public long? Align { get; init; }
    public long? ShardSize { get; init; }
    public string Name { get; init; }
    public string Location { get; init; }
    public bool Dedup { get; init; }
    public bool KeepRefs { get; init; }
    public bool LastResort { get; init; }
    public bool NoSharing { get; init; }
    public bool FilePerTensor { get; init; }
    public Func<TensorInfo, Placement?> Place { get; init; }
    public Func<TensorInfo, int, string> Locate { get; init; }
}

public sealed record SaveOptions
{
    public SyncMode Sync { get; init; }
    public int? Threads { get; init; }
}

public sealed record Sizes
{
    internal Sizes() { }
    public bool Fits { get; }
    public bool FitsInline { get; }
    public long Limit { get; }
    public long ModelBytes { get; }
    public long GraphBytes { get; }
    public long InlineBytes { get; }
    public long TensorCount { get; }
    public long TensorBytes { get; }
    public long ConstantBytes { get; }
    public long InitializerBytes { get; }
    public long InputInitializerBytes { get; }
    public long OtherTensorBytes { get; }
    public long ExternalBytes { get; }
    public long MissingBytes { get; }
}

public sealed class TensorInfo
{
    internal TensorInfo() { }
    public int Index { get; }
    public string Name { get; }
    public string Path { get; }
    public ElementType Type { get; }
    public IReadOnlyList<long> Shape { get; }
    public long Bytes { get; }
    public TensorKind Kind { get; }
    public TensorStorage Storage { get; }
    public string Location { get; }
    public long? Offset { get; }
    public override string ToString() => null;
}

public sealed record TensorPlacement
{
    internal TensorPlacement() { }
    public TensorInfo Tensor { get; }
    public Placement Placement { get; }
    public PlacementReason Reason { get; }
    public string Location { get; }
    public int? Output { get; }
    public long? Offset { get; }
    public int? Shares { get; }
}

public sealed record Bulk
{
    internal Bulk() { }
    public string Name { get; }
    public long Bytes { get; }
    public string Path { get; }
    public string Node { get; }
    public string OpType { get; }
}

public sealed record ModelFile
{
    internal ModelFile() { }
    public string Name { get; }
    public long Bytes { get; }
}

public sealed record Problem
{
    internal Problem() { }
    public Severity Severity { get; }
    public string Message { get; }
}

public sealed class CheckResult
{
    internal CheckResult() { }
    public bool Ok { get; }
    public IReadOnlyList<Problem> Problems { get; }
}

public sealed class SaveResult
{
    internal SaveResult() { }
    public IReadOnlyList<ModelFile> Files { get; }
    public IReadOnlyList<TensorPlacement> Tensors { get; }
    public IReadOnlyList<string> Warnings { get; }
}

public enum ErrorStatus
{
    Argument = 1, Memory, IO, Callback, Cancelled, Format, Truncated, TooLarge, Limit, NotFound,
    Ambiguous, NoData, Refused, Interrupted
}

public enum ElementType
{
    Undefined, Float, UInt8, Int8, UInt16, Int16, Int32, Int64, String, Bool, Float16, Double,
    UInt32, UInt64, Complex64, Complex128, BFloat16, Float8E4M3FN, Float8E4M3FNUZ, Float8E5M2,
    Float8E5M2FNUZ, UInt4, Int4, Float4E2M1, Float8E8M0, UInt2, Int2, Float6E2M3, Float6E3M2
}

public enum TensorKind { Initializer, InputInitializer, Constant, Other }

public enum TensorStorage { Missing, Raw, Typed, External, Memory, Bound, Unclear }

public enum Placement { Inline, External, Memory }

public enum PlacementReason
{
    SingleFile, BelowThreshold, Threshold, ToFit, LastResort, Caller, KeptReference, NotLoaded,
    ShapeOperand, SmallIntegers, SparseIndices, Attribute, Strings, Empty, Opaque, TooDeep,
    Tiny, LikeOperand
}

public enum Severity { Warning, Error }

public enum RootMessage { Model, Graph, Tensor }

public enum ExternalMode { Auto, Always, Never }

public enum SyncMode { Auto, Always, Never }
