// One call that plans, inspects, writes or reads: its native options, and their callbacks.
using System.Runtime.InteropServices;

namespace OnnxSize.Interop;

internal sealed unsafe class Work : IDisposable
{
    private readonly IProgress<TransferProgress>? _progress;
    private readonly CancellationToken _cancellation;
    private readonly Loan _self;
    private readonly List<nint> _blocks = [];
    private PlanOptions? _planOptions;
    private nint _answer;
    private int _prefixSent;
    private int _bufferSize;

    public Work(IProgress<TransferProgress>? progress, CancellationToken cancellation)
    {
        cancellation.ThrowIfCancellationRequested();
        _progress = progress;
        _cancellation = cancellation;
        _self = Loan.OfObject(this);
    }

    public nint User => _self.User;

    /// <summary>What <see cref="Sink"/> writes to, and <see cref="Read"/> reads from.</summary>
    public Stream Stream { get; init; } = Stream.Null;

    /// <summary>Written just before the first bytes that reach <see cref="Sink"/>.</summary>
    public byte[] Prefix { get; init; } = [];

    public List<Problem> Problems { get; } = [];

    public List<TensorDifference> Differences { get; } = [];

    public Dictionary<int, TensorUse> Uses { get; } = [];

    public string[] Warnings => [.. Problems.Select(problem => problem.Message)];

    /// <summary>Runs a call that blocks for long on a thread of its own, which leaves the pool free.
    /// <paramref name="needs"/> is kept until it ends, even if its owners are disposed.</summary>
    public static Task<T> InBackground<T>(Loan needs, Func<T> call, CancellationToken cancellation)
    {
        Task<T> task = Task.Factory.StartNew(
            call, cancellation, TaskCreationOptions.LongRunning, TaskScheduler.Default);
        _ = task.ContinueWith(
            _ => needs.Dispose(), CancellationToken.None,
            TaskContinuationOptions.ExecuteSynchronously, TaskScheduler.Default);
        return task;
    }

    public void Dispose()
    {
        _self.Dispose();
        _blocks.ForEach(block => Marshal.FreeHGlobal(block));
        Marshal.FreeHGlobal(_answer);
    }

    public Native.PlanOptions Planning(PlanOptions? options)
    {
        _planOptions = options ??= new PlanOptions();
        Native.PlanOptions native;
        Native.onnxsize_plan_options_init(&native, (nuint)sizeof(Native.PlanOptions));
        native.flags = (options.LastResort ? Native.ONNXSIZE_PLAN_LAST_RESORT : 0)
            | (options.KeepRefs ? Native.ONNXSIZE_PLAN_KEEP_REFS : 0)
            | (options.Dedup ? Native.ONNXSIZE_PLAN_DEDUP : 0)
            | (options.NoSharing ? Native.ONNXSIZE_PLAN_NO_SHARING : 0)
            | (options.FilePerTensor ? Native.ONNXSIZE_PLAN_FILE_PER_TENSOR : 0)
            | (options.NoCopy ? Native.ONNXSIZE_PLAN_NO_COPY : 0);
        native.target = (long)options.Target;
        native.external = (int)options.External;
        native.threshold = Call.Option(options.Threshold, native.threshold);
        native.limit = Call.Option(options.Limit, native.limit);
        native.align = Call.Option(options.Align, native.align);
        native.shard_size = Call.Option(options.ShardSize, native.shard_size);
        native.name = Keep(Call.OptionalUtf8(options.Name));
        native.location = Keep(Call.OptionalUtf8(options.Location));
        native.share = options.Share is { Count: > 0 } paths ? KeepList(paths) : null;
        native.place = options.Place is null ? 0 : Callbacks.Place;
        native.locate = options.Locate is null ? 0 : Callbacks.Locate;
        native.refer = options.Refer is null ? 0 : Callbacks.Refer;
        native.report = Callbacks.Report;
        native.progress = Callbacks.Progress;
        native.user = User;
        return native;
    }

    public Native.WriteOptions Saving(SaveOptions? options)
    {
        Native.WriteOptions native;
        Native.onnxsize_write_options_init(&native, (nuint)sizeof(Native.WriteOptions));
        native.sync = (int)(options?.Sync ?? SyncMode.Auto);
        native.threads = (uint)Call.Option(options?.Threads, native.threads);
        native.flags = (options?.Force == true ? Native.ONNXSIZE_WRITE_FORCE : 0)
            | (options?.Direct == true ? Native.ONNXSIZE_WRITE_DIRECT : 0)
            | (options?.Prune == true ? Native.ONNXSIZE_WRITE_PRUNE : 0);
        native.spellings = Spellings.Table;
        native.report = Callbacks.Report;
        native.progress = Callbacks.Progress;
        native.user = User;
        return native;
    }

    public Native.WriteOptions Streaming(int bufferSize)
    {
        Argument.Positive(bufferSize);
        _bufferSize = bufferSize;
        return Saving(null) with { chunk_size = (ulong)bufferSize };
    }

    [MonoPInvokeCallback(typeof(SinkFn))]
    public static int Sink(nint user, void* bytes, nuint size)
    {
        try
        {
            Work work = Loan.Target<Work>(user);
            work._cancellation.ThrowIfCancellationRequested();
            for (int part; work._prefixSent < work.Prefix.Length; work._prefixSent += part)
            {
                part = Math.Min(work._bufferSize, work.Prefix.Length - work._prefixSent);
                work.Stream.Write(work.Prefix.AsSpan(work._prefixSent, part));
            }
            work.Stream.Write(new ReadOnlySpan<byte>(bytes, (int)size));
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    [MonoPInvokeCallback(typeof(ReadFn))]
    public static int Read(nint user, ulong offset, void* buffer, nuint* size)
    {
        try
        {
            Work work = Loan.Target<Work>(user);
            work._cancellation.ThrowIfCancellationRequested();
            *size = (nuint)work.Stream.Read(new Span<byte>(buffer, (int)*size));
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    [MonoPInvokeCallback(typeof(ReportFn))]
    public static int Report(nint user, int severity, byte* message)
    {
        try
        {
            Loan.Target<Work>(user).Problems.Add(new((Severity)severity, Call.Text(message)));
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    [MonoPInvokeCallback(typeof(ProgressFn))]
    public static int Progress(nint user, ulong done, ulong total)
    {
        try
        {
            Work work = Loan.Target<Work>(user);
            int prefix = work.Prefix.Length;
            work._progress?.Report(new TransferProgress(prefix + (long)done, prefix + (long)total));
            work._cancellation.ThrowIfCancellationRequested();
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    [MonoPInvokeCallback(typeof(PlaceFn))]
    public static int Place(nint user, Native.Tensor* tensor, int* placement)
    {
        try
        {
            if (Loan.Target<Work>(user)._planOptions!.Place!(new(*tensor)) is Placement chosen)
            {
                *placement = (int)chosen;
            }
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    [MonoPInvokeCallback(typeof(LocateFn))]
    public static int Locate(nint user, Native.Tensor* tensor, ulong shard, byte** location)
    {
        try
        {
            Work work = Loan.Target<Work>(user);
            if (work._planOptions!.Locate!(new(*tensor), (int)shard) is string chosen)
            {
                *location = work.Answer(chosen);
            }
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    [MonoPInvokeCallback(typeof(ReferFn))]
    public static int Refer(nint user, Native.Tensor* tensor, byte** location, ulong* offset)
    {
        try
        {
            Work work = Loan.Target<Work>(user);
            if (work._planOptions!.Refer!(new(*tensor)) is { } found)
            {
                *location = work.Answer(found.Location);
                *offset = Call.Unsigned(found.Offset, nameof(offset));
            }
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    [MonoPInvokeCallback(typeof(DifferenceFn))]
    public static int Difference(nint user, int difference, Native.Tensor* a, Native.Tensor* b)
    {
        try
        {
            TensorInfo? first = a == null ? null : new(*a), second = b == null ? null : new(*b);
            Loan.Target<Work>(user).Differences.Add(new((DifferenceKind)difference, first, second));
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    [MonoPInvokeCallback(typeof(UseFn))]
    public static int Use(nint user, ulong index, byte* node, byte* opType)
    {
        try
        {
            Loan.Target<Work>(user).Uses[(int)index] = new(Call.Text(node), Call.Text(opType));
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    private static nint Copy(byte[] bytes)
    {
        nint block = Marshal.AllocHGlobal(bytes.Length);
        Marshal.Copy(bytes, 0, block, bytes.Length);
        return block;
    }

    /// <summary>A native copy that lasts until the next answer.</summary>
    private byte* Answer(string location)
    {
        nint copy = Copy(Call.Utf8(location));
        Marshal.FreeHGlobal(_answer);
        _answer = copy;
        return unchecked((byte*)copy);
    }

    /// <summary>A native copy that lasts until Dispose.</summary>
    private byte* Keep(byte[]? bytes)
    {
        if (bytes is null)
        {
            return null;
        }
        _blocks.Add(Copy(bytes));
        return unchecked((byte*)_blocks[^1]);
    }

    /// <summary>Native copies, ended by null, that last until Dispose.</summary>
    private byte** KeepList(IReadOnlyList<string> paths)
    {
        var list = (byte**)Keep(new byte[(paths.Count + 1) * sizeof(byte*)]);
        for (int i = 0; i < paths.Count; i++)
        {
            list[i] = Keep(Call.Utf8(paths[i], nameof(PlanOptions.Share)));
        }
        return list;
    }
}
