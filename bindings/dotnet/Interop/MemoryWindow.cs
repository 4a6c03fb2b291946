using System.Buffers;
using System.Runtime.InteropServices;

namespace OnnxSize.Interop;

/// <summary>A native block, or an array of another element type, as <see cref="Memory{T}"/>.
/// </summary>
internal sealed unsafe class MemoryWindow<T> : MemoryManager<T> where T : unmanaged
{
    private readonly long[]? _array;
    private readonly nint _address;
    private readonly int _length;

    public MemoryWindow(nint address, int length) => (_address, _length) = (address, length);

    public MemoryWindow(long[] array, int length) => (_array, _length) = (array, length);

    public override Span<T> GetSpan() => _array is null
        ? new(unchecked((void*)_address), _length)
        : MemoryMarshal.Cast<long, T>(_array.AsSpan())[.._length];

    public override MemoryHandle Pin(int elementIndex = 0)
    {
        GCHandle pin = _array is null ? default : GCHandle.Alloc(_array, GCHandleType.Pinned);
        nint first = _array is null ? _address : pin.AddrOfPinnedObject();
        return new(unchecked((T*)first + elementIndex), pin);
    }

    // The handle that Pin gives frees its own pin.
    public override void Unpin()
    {
    }

    protected override void Dispose(bool disposing)
    {
    }
}
