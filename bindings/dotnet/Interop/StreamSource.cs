namespace OnnxSize.Interop;

/// <summary>A native source with the bytes of a seekable stream: <paramref name="bytes"/> of them
/// from <paramref name="start"/> on, or else all the rest.</summary>
internal sealed unsafe class StreamSource(Stream stream, long start, long? bytes = null)
{
    private readonly long _start = start;

    public Stream Stream { get; } = stream is { CanRead: true, CanSeek: true }
        ? stream
        : throw new ArgumentException("The stream must be readable and seekable.", nameof(stream));

    /// <summary>Room to copy a stream that cannot seek. It has no buffer, so disposing it has
    /// nothing to flush and cannot fail.</summary>
    public static FileStream CreateTemporaryFile() => new(
        Path.GetTempFileName(), FileMode.Open, FileAccess.ReadWrite, FileShare.None, bufferSize: 1,
        FileOptions.DeleteOnClose);

    public Native.Source Describe(nint user) => new()
    {
        struct_size = (uint)sizeof(Native.Source),
        size = (ulong)(bytes ?? Math.Max(0, Stream.Length - _start)),
        read = Callbacks.ReadSource,
        user = user,
    };

    [MonoPInvokeCallback(typeof(ReadFn))]
    public static int Read(nint user, ulong offset, void* buffer, nuint* size)
    {
        try
        {
            StreamSource source = Loan.Target<StreamSource>(user);
            var span = new Span<byte>(buffer, (int)Math.Min(*size, int.MaxValue));
            // Several sources, and so several threads, may share the stream and its position.
            lock (source.Stream)
            {
                source.Stream.Position = source._start + (long)offset;
                *size = (nuint)source.Stream.Read(span);
            }
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }
}
