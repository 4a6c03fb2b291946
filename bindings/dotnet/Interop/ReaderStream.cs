using System.Buffers;

namespace OnnxSize.Interop;

/// <summary>A native reader as a seekable stream. Its bytes come from memory or a local file, so
/// an asynchronous read completes at once and takes no other thread.</summary>
internal sealed class ReaderStream(ReaderHandle reader, long length) : Stream
{
    private long _position;

    public override bool CanRead => !reader.IsClosed;

    public override bool CanSeek => !reader.IsClosed;

    public override bool CanWrite => false;

    public override long Length => length;

    public override long Position
    {
        get => _position;
        set => _position = (long)Call.Unsigned(value);
    }

    public override unsafe int Read(Span<byte> buffer)
    {
        ReaderHandle open =
            reader.IsClosed ? throw new ObjectDisposedException(nameof(Stream)) : reader;
        if (_position >= length || buffer.IsEmpty)
        {
            return 0;
        }
        Native.Error error;
        nuint size = (nuint)buffer.Length;
        fixed (byte* bytes = buffer)
        {
            int status = Native.onnxsize_reader_read(open, (ulong)_position, bytes, &size, &error);
            Call.Check(status, &error);
        }
        _position += (long)size;
        return (int)size;
    }

    public override int Read(byte[] buffer, int offset, int count)
    {
        Argument.NotNull(buffer);
        return Read(buffer.AsSpan(offset, count));
    }

    public override ValueTask<int> ReadAsync(
        Memory<byte> buffer, CancellationToken cancellationToken = default)
    {
        if (cancellationToken.IsCancellationRequested)
        {
            return new(Task.FromCanceled<int>(cancellationToken));
        }
        try
        {
            return new(Read(buffer.Span));
        }
        catch (Exception exception)
        {
            return new(Task.FromException<int>(exception));
        }
    }

    public override Task<int> ReadAsync(
        byte[] buffer, int offset, int count, CancellationToken cancellationToken)
    {
        Argument.NotNull(buffer);
        return ReadAsync(buffer.AsMemory(offset, count), cancellationToken).AsTask();
    }

    /// <summary>Writes <paramref name="head"/>, and pulls the rest a buffer at a time. No thread
    /// waits while the destination does.</summary>
    public async Task PumpAsync(
        Stream destination, byte[] head, int bufferSize, IProgress<TransferProgress>? progress,
        CancellationToken cancellationToken)
    {
        int size = (int)Math.Min(bufferSize, length);
        byte[] buffer = ArrayPool<byte>.Shared.Rent(size);
        int sent = 0;
        do
        {
            cancellationToken.ThrowIfCancellationRequested();
            int got = Read(buffer, 0, size);
            // The head waits for the first read, so a payload that cannot be had writes nothing.
            for (int part; sent < head.Length; sent += part)
            {
                part = Math.Min(bufferSize, head.Length - sent);
                await destination.WriteAsync(head.AsMemory(sent, part), cancellationToken)
                    .ConfigureAwait(false);
            }
            await destination.WriteAsync(buffer.AsMemory(0, got), cancellationToken)
                .ConfigureAwait(false);
            progress?.Report(new TransferProgress(sent + _position, sent + length));
        }
        while (_position < length);
        // Not after a failure: a cancelled write may still be using it.
        ArrayPool<byte>.Shared.Return(buffer);
    }

    public override long Seek(long offset, SeekOrigin origin)
    {
        long target = offset + origin switch
        {
            SeekOrigin.Begin => 0,
            SeekOrigin.Current => _position,
            SeekOrigin.End => length,
            _ => throw new ArgumentOutOfRangeException(nameof(origin)),
        };
        return _position = target >= 0 ? target : throw new IOException("Seek before the start.");
    }

    public override void Flush()
    {
    }

    public override void SetLength(long value) => throw new NotSupportedException();

    public override void Write(byte[] buffer, int offset, int count) =>
        throw new NotSupportedException();

    protected override void Dispose(bool disposing)
    {
        if (disposing)
        {
            reader.Dispose();
        }
        base.Dispose(disposing);
    }
}
