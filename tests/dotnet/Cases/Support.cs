// Assertions, and streams and memory that tell what was done to them.
using System.Buffers;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

using OnnxSize;

namespace Cases;

internal static class Support
{
    // The shape of "w" in the models of test_dotnet.py.
    public const int Rows = 4, Columns = 2048, Elements = Rows * Columns;

    public static readonly PlanOptions Always = new() { External = ExternalMode.Always };

    public static float[] Weights(float first = 0) =>
        [.. Enumerable.Range(0, Elements).Select(i => first + i)];

    public static byte[] BytesOf(float[] values) =>
        MemoryMarshal.AsBytes(values.AsSpan()).ToArray();

    public static byte[] ReadAll(Stream stream)
    {
        var copy = new MemoryStream();
        stream.CopyTo(copy);
        return copy.ToArray();
    }

    public static byte[] OneFile(Model model)
    {
        using Plan plan = model.CreatePlan(new() { External = ExternalMode.Never });
        var sink = new MemoryStream();
        plan.Write(0, sink);
        return sink.ToArray();
    }

    public static void Require(
        bool holds, [CallerArgumentExpression(nameof(holds))] string what = "")
    {
        if (!holds)
        {
            throw new InvalidOperationException($"false: {what}");
        }
    }

    public static T Throws<T>(Action action) where T : Exception
    {
        try
        {
            action();
        }
        catch (T exception)
        {
            return exception;
        }
        throw new InvalidOperationException($"no {typeof(T).Name}");
    }

    public static T Faults<T>(Task task) where T : Exception =>
        Throws<T>(() => task.GetAwaiter().GetResult());

    public static void Fails(ErrorStatus status, string words, Action action)
    {
        OnnxSizeException error = Throws<OnnxSizeException>(action);
        Require(error.Status == status && error.Message.Contains(words), error.ToString());
    }

    /// <summary>Moves whatever is not pinned, and finalizes whatever is not reachable.</summary>
    public static void Collect()
    {
        System.Runtime.GCSettings.LargeObjectHeapCompactionMode =
            System.Runtime.GCLargeObjectHeapCompactionMode.CompactOnce;
        GC.Collect(GC.MaxGeneration, GCCollectionMode.Forced, blocking: true, compacting: true);
        GC.WaitForPendingFinalizers();
    }
}

/// <summary>Reports at once, where <see cref="Progress{T}"/> would post.</summary>
internal sealed class Reporter(Action<TransferProgress> report) : IProgress<TransferProgress>
{
    public void Report(TransferProgress value) => report(value);
}

/// <summary>Counts its pins, and is wiped when the last one goes, as if it had moved.</summary>
internal sealed class WatchedMemory<T>(T[] values) : MemoryManager<T> where T : unmanaged
{
    private GCHandle _pin;

    public int Pins { get; private set; }

    public override Span<T> GetSpan() => values;

    public override unsafe MemoryHandle Pin(int elementIndex = 0)
    {
        if (Pins++ == 0)
        {
            _pin = GCHandle.Alloc(values, GCHandleType.Pinned);
        }
        return new MemoryHandle((T*)_pin.AddrOfPinnedObject() + elementIndex, default, this);
    }

    public override void Unpin()
    {
        if (--Pins == 0)
        {
            _pin.Free();
            values.AsSpan().Clear();
        }
    }

    protected override void Dispose(bool disposing)
    {
    }
}

/// <summary>Passes calls on to another stream, within the rules that its properties set.</summary>
internal sealed class WatchedStream(Stream inner) : Stream
{
    public Action Before { get; set; } = () => { };

    /// <summary>If set, synchronous calls are refused, and the others first await this.</summary>
    public Func<Task>? Gate { get; init; }

    public bool Seekable { get; init; } = true;

    public int MostPerRead { get; init; } = int.MaxValue;

    public int Largest { get; private set; }

    public int Calls { get; private set; }

    public bool Disposed { get; private set; }

    public override bool CanRead => true;

    public override bool CanWrite => true;

    public override bool CanSeek => Seekable;

    public override long Length => Seekable ? inner.Length : throw new NotSupportedException();

    public override long Position
    {
        get => Seekable ? inner.Position : throw new NotSupportedException();
        set => inner.Position = Seekable ? value : throw new NotSupportedException();
    }

    public override int Read(Span<byte> buffer)
    {
        Note(buffer.Length, synchronous: true);
        return inner.Read(buffer[..Math.Min(buffer.Length, MostPerRead)]);
    }

    public override void Write(ReadOnlySpan<byte> buffer)
    {
        Note(buffer.Length, synchronous: true);
        inner.Write(buffer);
    }

    public override async ValueTask<int> ReadAsync(
        Memory<byte> buffer, CancellationToken cancellationToken = default)
    {
        await Gate!();
        Note(buffer.Length, synchronous: false);
        return inner.Read(buffer.Span[..Math.Min(buffer.Length, MostPerRead)]);
    }

    public override async ValueTask WriteAsync(
        ReadOnlyMemory<byte> buffer, CancellationToken cancellationToken = default)
    {
        await Gate!();
        Note(buffer.Length, synchronous: false);
        inner.Write(buffer.Span);
    }

    public static async Task Yield() => await Task.Yield();

    public override int Read(byte[] buffer, int offset, int count) =>
        Read(buffer.AsSpan(offset, count));

    public override void Write(byte[] buffer, int offset, int count) =>
        Write(buffer.AsSpan(offset, count));

    public override long Seek(long offset, SeekOrigin origin) => throw new NotSupportedException();

    public override void SetLength(long value) => throw new NotSupportedException();

    public override void Flush()
    {
    }

    protected override void Dispose(bool disposing)
    {
        Disposed = true;
        base.Dispose(disposing);
    }

    private void Note(int size, bool synchronous)
    {
        Support.Require(synchronous == Gate is null);
        Largest = Math.Max(Largest, size);
        Calls++;
        Before();
    }
}
