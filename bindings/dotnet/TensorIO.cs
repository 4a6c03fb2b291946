using System.Buffers;

using OnnxSize.Interop;

namespace OnnxSize;

/// <summary>Writes one tensor of any size to a stream as raw little-endian bytes or a TensorProto,
/// and reads it back. No call on the stream passes the buffer size, and no stream is flushed or
/// disposed. An asynchronous method makes only asynchronous calls on it.</summary>
public static partial class TensorIO
{
    /// <summary>Large enough to make the cost of a call vanish, and small enough for a cache.
    /// </summary>
    public const int DefaultBufferSize = 1 << 20;

    // A ModelProto with an IR version and an empty graph: the library pulls only from a model.
    private static readonly byte[] EmptyModel = [0x08, 0x08, 0x3A, 0x00];

    /// <summary>Writes a payload's elements. Memory reaches the stream uncopied.</summary>
    public static unsafe void Write(
        Stream destination, Payload payload, int bufferSize = DefaultBufferSize,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        Argument.NotNull(destination);
        Argument.NotNull(payload);
        using var work = new Work(progress, cancellationToken) { Stream = destination };
        payload.Shaped().Lend((native, error) =>
        {
            Native.WriteOptions options = work.Streaming(bufferSize);
            return Native.onnxsize_stream_write(native, Callbacks.Sink, work.User, &options, error);
        }).Dispose();
    }

    /// <summary>Writes a payload's elements, with no thread waiting while the stream does.
    /// </summary>
    public static async Task WriteAsync(
        Stream destination, Payload payload, int bufferSize = DefaultBufferSize,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        await PumpAsync(destination, [], payload, bufferSize, progress, cancellationToken)
            .ConfigureAwait(false);
    }

    /// <summary>Fills <paramref name="elements"/>, and reads not one byte more.</summary>
    /// <exception cref="OnnxSizeException">The stream ends too soon.</exception>
    public static unsafe void Read<T>(
        Stream source, Span<T> elements, int bufferSize = DefaultBufferSize,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
        where T : unmanaged
    {
        fixed (T* first = elements)
        {
            Read(
                source, unchecked((nint)first), (long)elements.Length * sizeof(T),
                Payload.TypeOf<T>(), bufferSize, progress, cancellationToken);
        }
    }

    /// <summary>Fills native memory of any length with elements of a type, and reads not one byte
    /// more.</summary>
    /// <exception cref="OnnxSizeException">The stream ends too soon.</exception>
    public static unsafe void Read(
        Stream source, nint address, long bytes, ElementType type,
        int bufferSize = DefaultBufferSize, IProgress<TransferProgress>? progress = null,
        CancellationToken cancellationToken = default)
    {
        Argument.NotNull(source);
        using var work = new Work(progress, cancellationToken) { Stream = source };
        Native.WriteOptions options = work.Streaming(bufferSize);
        Native.Error error;
        int status = Native.onnxsize_stream_read(
            (int)type, unchecked((void*)address), Call.Unsigned(bytes), Callbacks.Read, work.User,
            &options, &error);
        Call.Check(status, &error);
    }

    /// <inheritdoc cref="Read{T}"/>
    public static async Task ReadAsync<T>(
        Stream source, Memory<T> elements, int bufferSize = DefaultBufferSize,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
        where T : unmanaged
    {
        using MemoryHandle pin = elements.Pin();
        await ReadAsync(
            source, AddressOf(pin), Payload.From(elements).Bytes, Payload.TypeOf<T>(),
            bufferSize, progress, cancellationToken).ConfigureAwait(false);
    }

    /// <inheritdoc cref="Read"/>
    public static async Task ReadAsync(
        Stream source, nint address, long bytes, ElementType type,
        int bufferSize = DefaultBufferSize, IProgress<TransferProgress>? progress = null,
        CancellationToken cancellationToken = default)
    {
        Argument.NotNull(source);
        Argument.Positive(bufferSize);
        _ = Payload.From(address, bytes); // the same checks of the block
        long done = 0;
        while (done < bytes)
        {
            cancellationToken.ThrowIfCancellationRequested();
            using var window = new MemoryWindow<byte>(
                unchecked(address + (nint)done), (int)Math.Min(bufferSize, bytes - done));
            int got = await source.ReadAsync(window.Memory, cancellationToken)
                .ConfigureAwait(false);
            if (got == 0)
            {
                break;
            }
            done += got;
            progress?.Report(new TransferProgress(done, bytes));
        }
        Settle(address, bytes, type, done);
    }

    private static async Task PumpAsync(
        Stream destination, byte[] head, Payload payload, int bufferSize,
        IProgress<TransferProgress>? progress, CancellationToken cancellationToken)
    {
        Argument.NotNull(destination);
        Argument.Positive(bufferSize);
        using Model model = Model.Open(EmptyModel);
        model.Add(nameof(payload), payload);
        using ReaderStream reader = model.OpenReader(0);
        await reader.PumpAsync(destination, head, bufferSize, progress, cancellationToken)
            .ConfigureAwait(false);
    }

    private static unsafe nint AddressOf(MemoryHandle pin) => unchecked((nint)pin.Pointer);

    /// <summary>Lets the library "read" bytes that are already in place, so that it judges their
    /// number and puts them in the host's order, as it does for a synchronous read.</summary>
    private static unsafe void Settle(nint address, long bytes, ElementType type, long arrived)
    {
        var block = new Arrived(address, (ulong)arrived);
        Native.Error error;
        int status = Native.onnxsize_stream_read(
            (int)type, unchecked((void*)address), (ulong)bytes, Callbacks.ReadArrived,
            unchecked((nint)(&block)), null, &error);
        Call.Check(status, &error);
    }

    [MonoPInvokeCallback(typeof(ReadFn))]
    internal static unsafe int ReadArrived(nint user, ulong offset, void* buffer, nuint* size)
    {
        unchecked
        {
            Arrived block = *(Arrived*)user;
            byte* from = (byte*)block.Address + offset;
            *size = (nuint)Math.Min(*size, block.Bytes - offset);
            if (from != buffer)
            {
                Buffer.MemoryCopy(from, buffer, *size, *size);
            }
            return 0;
        }
    }

    private readonly record struct Arrived(nint Address, ulong Bytes);
}
