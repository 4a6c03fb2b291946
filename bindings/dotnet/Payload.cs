using System.Buffers;
using System.Numerics;

using OnnxSize.Interop;

namespace OnnxSize;

/// <summary>Where one tensor's elements are. A payload only describes them: nothing is copied, and
/// nothing is pinned until it is bound or written.</summary>
public sealed unsafe class Payload
{
    // Bytes are absent on purpose: they stand for a tensor of any type.
    private static readonly Dictionary<Type, ElementType> ElementTypes = new()
    {
        [typeof(float)] = ElementType.Float,
        [typeof(double)] = ElementType.Double,
        [typeof(Half)] = ElementType.Float16,
        [typeof(sbyte)] = ElementType.Int8,
        [typeof(short)] = ElementType.Int16,
        [typeof(int)] = ElementType.Int32,
        [typeof(long)] = ElementType.Int64,
        [typeof(ushort)] = ElementType.UInt16,
        [typeof(uint)] = ElementType.UInt32,
        [typeof(ulong)] = ElementType.UInt64,
        [typeof(bool)] = ElementType.Bool,
        [typeof(Complex)] = ElementType.Complex128,
    };

    private readonly Func<MemoryHandle>? _pin;
    private readonly StreamSource? _source;
    private readonly long[]? _shape;

    private Payload(
        Func<MemoryHandle>? pin, StreamSource? source, long bytes, ElementType type, long[]? shape)
    {
        (_pin, _source, Bytes, Type, _shape) = (pin, source, bytes, type, shape);
    }

    internal delegate int Use(Native.Payload* payload, Native.Error* error);

    /// <summary>Its length in bytes.</summary>
    public long Bytes { get; }

    /// <summary>The type of its elements; Undefined for plain bytes.</summary>
    public ElementType Type { get; }

    /// <summary>Its dimensions, if it states them.</summary>
    public IReadOnlyList<long>? Shape => _shape?.AsReadOnly();

    /// <summary>Whether it has elements of a stated type, and no shape.</summary>
    private bool IsFlat => Type != ElementType.Undefined && _shape is null;

    /// <summary>Elements in managed memory. <typeparamref name="T"/> gives the element type, except
    /// that bytes, and structs of your own, stand for any type.</summary>
    public static Payload From<T>(ReadOnlyMemory<T> elements) where T : unmanaged =>
        new(elements.Pin, null, (long)elements.Length * sizeof(T), TypeOf<T>(), null);

    /// <inheritdoc cref="From{T}(ReadOnlyMemory{T})"/>
    public static Payload From<T>(Memory<T> elements) where T : unmanaged =>
        From((ReadOnlyMemory<T>)elements);

    /// <inheritdoc cref="From{T}(ReadOnlyMemory{T})"/>
    public static Payload From<T>(T[] elements) where T : unmanaged
    {
        ArgumentNullException.ThrowIfNull(elements);
        return From(elements.AsMemory());
    }

    /// <summary>Native memory of any length. Keep it valid until whatever it was bound to, and
    /// every plan and stream made from that, is disposed.</summary>
    public static Payload From(nint address, long bytes)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(bytes);
        if (address == 0 && bytes > 0)
        {
            throw new ArgumentNullException(nameof(address));
        }
        return new(() => new MemoryHandle(unchecked((void*)address)), null, bytes, default, null);
    }

    /// <summary>Little-endian bytes in a seekable stream, such as a tensor of a checkpoint. They
    /// are read when their turn comes, so keep the stream open; it is never disposed.</summary>
    public static Payload From(Stream stream, long offset, long bytes)
    {
        ArgumentNullException.ThrowIfNull(stream);
        ArgumentOutOfRangeException.ThrowIfNegative(offset);
        ArgumentOutOfRangeException.ThrowIfNegative(bytes);
        return new(null, new StreamSource(stream, offset), bytes, default, null);
    }

    /// <summary>The same bytes as elements of another type, such as ushort as BFloat16.</summary>
    public Payload WithType(ElementType type) => new(_pin, _source, Bytes, type, _shape);

    /// <summary>The same elements with a shape; no dimensions make a scalar. Plain bytes become
    /// UInt8, until <see cref="WithType"/> says otherwise.</summary>
    public Payload WithShape(params long[] shape)
    {
        ArgumentNullException.ThrowIfNull(shape);
        ElementType type = Type == ElementType.Undefined ? ElementType.UInt8 : Type;
        return new(_pin, _source, Bytes, type, [.. shape]);
    }

    internal static ElementType TypeOf<T>() => ElementTypes.GetValueOrDefault(typeof(T));

    /// <summary>With a shape in any case: its own, or else that of a vector.</summary>
    internal Payload Shaped()
    {
        if (_shape is not null)
        {
            return this;
        }
        // Plain bytes count as 8 bits; so does a type with no width, which the library refuses.
        uint bits = Native.onnxsize_type_bits((int)Type);
        return WithShape((long)((Int128)Bytes * 8 / (bits == 0 ? 8 : bits)));
    }

    /// <summary>Calls <paramref name="use"/> with the native form, and returns the loan that keeps
    /// its bytes reachable.</summary>
    internal Loan Lend(Use use)
    {
        // To the library a size of 0 beside a shape means "as many as the shape needs".
        if (Bytes == 0 && _shape is not null && !_shape.Contains(0))
        {
            throw new OnnxSizeException(
                ErrorStatus.Argument, 0,
                $"the payload is empty, but the shape is [{string.Join(',', _shape)}]");
        }
        Loan loan = _source is null ? Loan.OfMemory(_pin!) : Loan.OfObject(_source);
        try
        {
            Native.Source source = _source?.Describe(loan.User) ?? default;
            fixed (long* dims = _shape)
            {
                var native = new Native.Payload
                {
                    struct_size = (uint)sizeof(Native.Payload),
                    flags = IsFlat ? Native.ONNXSIZE_PAYLOAD_FLAT : 0,
                    type = (int)Type,
                    rank = (uint)(_shape?.Length ?? 0),
                    dims = dims,
                    size = (ulong)Bytes,
                    data = loan.Data,
                    source = _source is null ? null : &source,
                };
                Native.Error error;
                Call.Check(use(&native, &error), &error);
            }
            return loan;
        }
        catch
        {
            loan.Dispose();
            throw;
        }
    }
}
