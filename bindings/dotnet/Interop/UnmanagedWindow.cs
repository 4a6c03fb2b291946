using System.Buffers;

namespace OnnxSize.Interop;

/// <summary>Part of a pinned or native block as <see cref="Memory{T}"/>, for asynchronous reads.
/// </summary>
internal sealed unsafe class UnmanagedWindow(nint address, int length) : MemoryManager<byte>
{
    public override Span<byte> GetSpan() => new(unchecked((void*)address), length);

    public override MemoryHandle Pin(int elementIndex = 0) =>
        new(unchecked((byte*)address + elementIndex));

    public override void Unpin()
    {
    }

    protected override void Dispose(bool disposing)
    {
    }
}
