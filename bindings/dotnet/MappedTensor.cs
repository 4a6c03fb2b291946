using OnnxSize.Interop;

namespace OnnxSize;

/// <summary>A tensor's raw little-endian bytes in read-only memory. They stay valid until this is
/// disposed, even if the model is disposed first, so keep it for as long as you use them.</summary>
public sealed class MappedTensor : IDisposable
{
    private readonly TensorInfo _tensor;
    private readonly nint _address;
    private readonly Loan _loan;

    internal unsafe MappedTensor(TensorInfo tensor, in Native.Mapping native, Loan loan)
    {
        (_tensor, _address, _loan) = (tensor, unchecked((nint)native.data), loan);
        Copied = native.copied != 0;
    }

    /// <summary>The first byte.</summary>
    public nint Address =>
        _loan.IsClosed ? throw new ObjectDisposedException(nameof(MappedTensor)) : _address;

    /// <summary>How many bytes there are.</summary>
    public long Bytes => _tensor.Bytes;

    /// <summary>Whether they could not be used where they lie.</summary>
    public bool Copied { get; }

    /// <summary>Its elements. Bytes, and structs of your own, stand for any type, and ushort also
    /// for Float16 and BFloat16.</summary>
    /// <exception cref="InvalidCastException">Its elements are of another type, or are more than
    /// a span can hold.</exception>
    public unsafe ReadOnlySpan<T> AsSpan<T>() where T : unmanaged =>
        new(unchecked((void*)Address), _tensor.CountAs<T>("Use Address."));

    /// <summary>Lets go of the model, which unmaps its files when it is freed.</summary>
    public void Dispose() => _loan.Dispose();
}
