using OnnxSize.Interop;

namespace OnnxSize;

/// <summary>A tensor that was read from a TensorProto, in the host's byte order. Its memory is
/// managed, unless the reader was given <c>reserve</c>.</summary>
public sealed class TensorData
{
    private readonly TensorInfo _tensor;
    private readonly long[]? _array;
    private readonly nint _address;

    internal TensorData(TensorInfo tensor, string name, long[]? array, nint address) =>
        (_tensor, Name, _array, _address) = (tensor, name, array, address);

    /// <summary>Its name; empty if it has none.</summary>
    public string Name { get; }

    /// <summary>The type of its elements.</summary>
    public ElementType Type => _tensor.Type;

    /// <summary>Its dimensions; none for a scalar.</summary>
    public IReadOnlyList<long> Shape => _tensor.Shape;

    /// <summary>Its raw size.</summary>
    public long Bytes => _tensor.Bytes;

    /// <summary>Its elements, uncopied. Bytes, and structs of your own, stand for any type, and
    /// ushort also for Float16 and BFloat16.</summary>
    /// <exception cref="InvalidCastException">Its elements are of another type, or are more than
    /// a Memory can hold.</exception>
    public unsafe Memory<T> AsMemory<T>() where T : unmanaged
    {
        int count = _tensor.CountAs<T>("Use ToPayload, or read it into native memory with reserve.");
        return (_array is null ? new MemoryWindow<T>(_address, count) : new(_array, count)).Memory;
    }

    /// <summary>The same memory with its type and shape, to bind or to write.</summary>
    public unsafe Payload ToPayload() => Payload.From(
        _array is null ? () => new(unchecked((void*)_address)) : _array.AsMemory().Pin, _tensor);

    /// <summary>Its name, type and shape.</summary>
    public override string ToString() => $"{Name}: {Type}[{string.Join(',', Shape)}]";
}
