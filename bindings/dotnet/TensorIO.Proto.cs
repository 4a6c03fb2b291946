// Tensors as TensorProtos: one that fills a stream, or several that each follow their length.
using OnnxSize.Interop;

namespace OnnxSize;

public static partial class TensorIO
{
    /// <summary>The size of a payload as a TensorProto.</summary>
    public static unsafe long ProtoSize(string? name, Payload payload)
    {
        Argument.NotNull(payload);
        byte[]? text = Call.OptionalUtf8(name);
        ulong size;
        ulong* result = &size;
        payload.Shaped().Lend((native, error) =>
            Native.onnxsize_stream_proto_size(text, native, result, error)).Dispose();
        return (long)size;
    }

    /// <summary>Writes a payload as a TensorProto, which does not tell where it ends.</summary>
    public static void WriteProto(
        Stream destination, string? name, Payload payload, int bufferSize = DefaultBufferSize,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        PushProto(destination, [], name, payload, bufferSize, progress, cancellationToken);
    }

    /// <inheritdoc cref="WriteProto"/>
    public static async Task WriteProtoAsync(
        Stream destination, string? name, Payload payload, int bufferSize = DefaultBufferSize,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        byte[] head = ProtoHead(name, payload);
        await PumpAsync(destination, head, payload, bufferSize, progress, cancellationToken)
            .ConfigureAwait(false);
    }

    /// <summary>Writes a TensorProto after its length, as protobuf's WriteDelimitedTo does, so that
    /// more can follow on the stream.</summary>
    public static void WriteDelimitedProto(
        Stream destination, string? name, Payload payload, int bufferSize = DefaultBufferSize,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        byte[] length = LengthPrefix.Encode(ProtoSize(name, payload));
        PushProto(destination, length, name, payload, bufferSize, progress, cancellationToken);
    }

    /// <inheritdoc cref="WriteDelimitedProto"/>
    public static async Task WriteDelimitedProtoAsync(
        Stream destination, string? name, Payload payload, int bufferSize = DefaultBufferSize,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        byte[] length = LengthPrefix.Encode(ProtoSize(name, payload));
        byte[] head = [.. length, .. ProtoHead(name, payload)];
        await PumpAsync(destination, head, payload, bufferSize, progress, cancellationToken)
            .ConfigureAwait(false);
    }

    /// <summary>Reads a TensorProto with raw or typed numbers.</summary>
    /// <param name="source">It need not seek.</param>
    /// <param name="size">The proto's bytes, of which not one more is read. By default it ends
    /// with the stream.</param>
    /// <param name="reserve">Given the tensor's type and shape, returns the address of room for
    /// its bytes, or throws to refuse it. By default the room is a managed array.</param>
    /// <param name="bufferSize">The most bytes in one read.</param>
    /// <param name="progress">Told how many bytes of the proto are done.</param>
    /// <param name="cancellationToken">Stops the work between two reads.</param>
    /// <exception cref="OnnxSizeException">It is cut short or malformed, holds strings, or only
    /// refers to its data.</exception>
    public static TensorData ReadProto(
        Stream source, long? size = null, Func<TensorInfo, nint>? reserve = null,
        int bufferSize = DefaultBufferSize, IProgress<TransferProgress>? progress = null,
        CancellationToken cancellationToken = default)
    {
        using var input = new ProtoInput(source, reserve, bufferSize, progress, cancellationToken);
        return input.ReadAll(size);
    }

    /// <inheritdoc cref="ReadProto"/>
    public static async Task<TensorData> ReadProtoAsync(
        Stream source, long? size = null, Func<TensorInfo, nint>? reserve = null,
        int bufferSize = DefaultBufferSize, IProgress<TransferProgress>? progress = null,
        CancellationToken cancellationToken = default)
    {
        using var input = new ProtoInput(source, reserve, bufferSize, progress, cancellationToken);
        return await input.ReadAllAsync(size).ConfigureAwait(false);
    }

    /// <summary>Reads a length and the TensorProto after it, and not one byte more. Null if the
    /// stream is at its end. The rest is as for <see cref="ReadProto"/>.</summary>
    public static TensorData? ReadDelimitedProto(
        Stream source, Func<TensorInfo, nint>? reserve = null, int bufferSize = DefaultBufferSize,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        using var input = new ProtoInput(source, reserve, bufferSize, progress, cancellationToken);
        var length = new LengthPrefix();
        while (length.Take(source.Read(length.Next)))
        {
        }
        return length.Value is null ? null : input.ReadAll(length.Value);
    }

    /// <inheritdoc cref="ReadDelimitedProto"/>
    public static async Task<TensorData?> ReadDelimitedProtoAsync(
        Stream source, Func<TensorInfo, nint>? reserve = null, int bufferSize = DefaultBufferSize,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        using var input = new ProtoInput(source, reserve, bufferSize, progress, cancellationToken);
        var length = new LengthPrefix();
        while (length.Take(
            await source.ReadAsync(length.Next, cancellationToken).ConfigureAwait(false)))
        {
        }
        return length.Value is null
            ? null
            : await input.ReadAllAsync(length.Value).ConfigureAwait(false);
    }

    private static unsafe void PushProto(
        Stream destination, byte[] prefix, string? name, Payload payload, int bufferSize,
        IProgress<TransferProgress>? progress, CancellationToken cancellationToken)
    {
        Argument.NotNull(destination);
        Argument.NotNull(payload);
        byte[]? text = Call.OptionalUtf8(name);
        using var work =
            new Work(progress, cancellationToken) { Stream = destination, Prefix = prefix };
        payload.Shaped().Lend((native, error) =>
        {
            Native.WriteOptions options = work.Streaming(bufferSize);
            return Native.onnxsize_stream_write_proto(
                text, native, Callbacks.Sink, work.User, &options, error);
        }).Dispose();
    }

    /// <summary>What a TensorProto has before its raw bytes. The library writes it for a stand-in
    /// of the same type and shape, and stops where that turns out to have no bytes.</summary>
    private static unsafe byte[] ProtoHead(string? name, Payload payload)
    {
        long headBytes = ProtoSize(name, payload) - payload.RawBytes;
        byte[]? text = Call.OptionalUtf8(name);
        var head = new MemoryStream();
        using var work = new Work(null, default) { Stream = head };
        payload.Shaped().Lend((native, error) =>
        {
            var standIn = new Native.Payload
            {
                struct_size = native->struct_size,
                type = native->type,
                rank = native->rank,
                dims = native->dims,
                size = (ulong)payload.RawBytes,
                read = Callbacks.Read,
                user = work.User,
            };
            int status = Native.onnxsize_stream_write_proto(
                text, &standIn, Callbacks.Sink, work.User, null, error);
            return head.Length == headBytes ? 0 : status;
        }).Dispose();
        return head.ToArray();
    }
}
