// One call that plans, checks, writes or reads: its native options, and the callbacks behind them.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace OnnxSize.Interop;

internal sealed unsafe class Work : IDisposable
{
    private readonly IProgress<TransferProgress>? _progress;
    private readonly CancellationToken _cancellation;
    private readonly Loan _self;
    private PlanOptions? _planOptions;
    private nint _name;
    private nint _location;
    private nint _located;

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

    public List<Problem> Problems { get; } = [];

    public string[] Warnings => [.. Problems.Select(problem => problem.Message)];

    public void Dispose()
    {
        _self.Dispose();
        Marshal.FreeCoTaskMem(_name);
        Marshal.FreeCoTaskMem(_location);
        Marshal.FreeCoTaskMem(_located);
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
            | (options.FilePerTensor ? Native.ONNXSIZE_PLAN_FILE_PER_TENSOR : 0);
        native.external = (int)options.External;
        native.threshold = Call.Option(options.Threshold, native.threshold);
        native.limit = Call.Option(options.Limit, native.limit);
        native.align = Call.Option(options.Align, native.align);
        native.shard_size = Call.Option(options.ShardSize, native.shard_size);
        native.name = Replace(ref _name, Call.OptionalUtf8(options.Name));
        native.location = Replace(ref _location, Call.OptionalUtf8(options.Location));
        native.place = options.Place is null ? null : &Place;
        native.locate = options.Locate is null ? null : &Locate;
        native.report = &Report;
        native.progress = &Progress;
        native.user = User;
        return native;
    }

    public Native.WriteOptions Saving(SaveOptions? options)
    {
        Native.WriteOptions native;
        Native.onnxsize_write_options_init(&native, (nuint)sizeof(Native.WriteOptions));
        native.sync = (int)(options?.Sync ?? SyncMode.Auto);
        native.threads = (uint)Call.Option(options?.Threads, native.threads);
        native.report = &Report;
        native.progress = &Progress;
        native.user = User;
        return native;
    }

    public Native.WriteOptions Streaming(int bufferSize)
    {
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(bufferSize);
        return Saving(null) with { chunk_size = (ulong)bufferSize };
    }

    [UnmanagedCallersOnly(CallConvs = [typeof(CallConvCdecl)])]
    public static int Sink(nint user, void* bytes, nuint size)
    {
        try
        {
            Work work = Loan.Target<Work>(user);
            work._cancellation.ThrowIfCancellationRequested();
            work.Stream.Write(new ReadOnlySpan<byte>(bytes, (int)size));
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    [UnmanagedCallersOnly(CallConvs = [typeof(CallConvCdecl)])]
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

    [UnmanagedCallersOnly(CallConvs = [typeof(CallConvCdecl)])]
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

    [UnmanagedCallersOnly(CallConvs = [typeof(CallConvCdecl)])]
    private static int Progress(nint user, ulong done, ulong total)
    {
        try
        {
            Work work = Loan.Target<Work>(user);
            work._progress?.Report(new TransferProgress((long)done, (long)total));
            work._cancellation.ThrowIfCancellationRequested();
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    [UnmanagedCallersOnly(CallConvs = [typeof(CallConvCdecl)])]
    private static int Place(nint user, Native.Tensor* tensor, int* placement)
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

    [UnmanagedCallersOnly(CallConvs = [typeof(CallConvCdecl)])]
    private static int Locate(nint user, Native.Tensor* tensor, ulong shard, byte** location)
    {
        try
        {
            Work work = Loan.Target<Work>(user);
            if (work._planOptions!.Locate!(new(*tensor), (int)shard) is string chosen)
            {
                *location = Replace(ref work._located, Call.Utf8(chosen, nameof(location)));
            }
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    /// <summary>Puts a native copy of <paramref name="text"/> in a slot that Dispose frees.
    /// </summary>
    private static byte* Replace(ref nint slot, byte[]? text)
    {
        if (text is null)
        {
            return null;
        }
        slot = Marshal.ReAllocCoTaskMem(slot, text.Length);
        Marshal.Copy(text, 0, slot, text.Length);
        return unchecked((byte*)slot);
    }
}
