using Microsoft.Win32.SafeHandles;

using OnnxSize.Interop;

namespace OnnxSize;

/// <summary>Where a tensor's raw little-endian bytes lie: in a file, or in memory. Until it is
/// disposed the file stays open, and the memory pinned.</summary>
public sealed class TensorRange : IDisposable
{
    private readonly ReaderHandle _reader;

    internal unsafe TensorRange(in Native.Range native, ReaderHandle reader)
    {
        _reader = reader;
        Bytes = (long)native.size;
        Address = unchecked((nint)native.data);
        if (native.source != null && native.source->path != null)
        {
            Path = Call.Text(native.source->path);
            Handle = new SafeFileHandle(native.source->handle, ownsHandle: false);
            Offset = (long)native.offset;
        }
    }

    /// <summary>How many bytes there are.</summary>
    public long Bytes { get; }

    /// <summary>The first byte, if they are in memory; otherwise 0.</summary>
    public nint Address { get; }

    /// <summary>The file that holds them, if one does: absolute, and without links.</summary>
    public string? Path { get; }

    /// <summary>That file as the library opened it, even if the path has been replaced since.
    /// </summary>
    public SafeFileHandle? Handle { get; }

    /// <summary>The offset of the first byte in that file.</summary>
    public long Offset { get; }

    /// <summary>Gives up the file or the memory. A mapping of the file stays valid.</summary>
    public void Dispose()
    {
        Handle?.Dispose();
        _reader.Dispose();
    }
}
