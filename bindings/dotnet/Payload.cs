using System.Buffers;
using System.Numerics;

using OnnxSize.Interop;

namespace OnnxSize;

/// <summary>Fills all of <paramref name="block"/> with a tensor's bytes from
/// <paramref name="offset"/> on.</summary>
public delegate void PayloadReader(long offset, Span<byte> block);

/// <summary>Where one tensor's elements are. A payload only describes them: nothing is copied, and
/// nothing is pinned until it is bound or written.</summary>
public sealed unsafe class Payload
{
    internal const uint CastFlags = Native.ONNXSIZE_PAYLOAD_CAST | Native.ONNXSIZE_PAYLOAD_SATURATE;

    // Bytes are absent on purpose: they stand for a tensor of any type.
    private static readonly Dictionary<Type, ElementType> ElementTypes = new()
    {
        [typeof(float)] = ElementType.Float,
        [typeof(double)] = ElementType.Double,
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

    // A Func<MemoryHandle> that pins memory, a StreamSource, a PayloadReader or a Producer.
    private readonly object _origin;
    private readonly long[]? _shape;
    private readonly StridedView? _view;
    private readonly uint _flags; // for unpacking and casting

    private Payload(
        object origin, long bytes, ElementType type, long[]? shape, StridedView? view = null,
        uint flags = 0)
    {
        (_origin, Bytes, Type, _shape, _view, _flags) = (origin, bytes, type, shape, view, flags);
    }

    internal delegate int Use(Native.Payload* payload, Native.Error* error);

    /// <summary>Its length in bytes.</summary>
    public long Bytes { get; }

    /// <summary>The type of its elements; Undefined for plain bytes.</summary>
    public ElementType Type { get; }

    /// <summary>Its dimensions, if it states them.</summary>
    public IReadOnlyList<long>? Shape => _shape is null ? null : Array.AsReadOnly(_shape);

    /// <summary>Its length in a model, which is less if it is packed on the way.</summary>
    internal long RawBytes => IsUnpacked ? BytesOf(Type, [Bytes]) : Bytes;

    private bool IsUnpacked => (_flags & Native.ONNXSIZE_PAYLOAD_UNPACKED) != 0;

    /// <summary>The bits that one element takes where it lies.</summary>
    private long HeldBits => IsUnpacked ? 8 : BitsOf(StatedType);

    /// <summary>Whether it has elements of a stated type, and no shape.</summary>
    private bool IsFlat => Type != ElementType.Undefined && _shape is null;

    /// <summary>The type that it has beside a shape.</summary>
    private ElementType StatedType => Type == ElementType.Undefined ? ElementType.UInt8 : Type;

    /// <summary>Elements in managed memory. <typeparamref name="T"/> gives the element type, except
    /// that bytes, and structs of your own, stand for any type.</summary>
    public static Payload From<T>(ReadOnlyMemory<T> elements) where T : unmanaged =>
        new((Func<MemoryHandle>)elements.Pin, (long)elements.Length * sizeof(T), TypeOf<T>(), null);

    /// <inheritdoc cref="From{T}(ReadOnlyMemory{T})"/>
    public static Payload From<T>(Memory<T> elements) where T : unmanaged =>
        From((ReadOnlyMemory<T>)elements);

    /// <inheritdoc cref="From{T}(ReadOnlyMemory{T})"/>
    public static Payload From<T>(T[] elements) where T : unmanaged
    {
        Argument.NotNull(elements);
        return From(elements.AsMemory());
    }

    /// <summary>Native memory of any length. Keep it valid until whatever it was bound to, and
    /// every plan and stream made from that, is disposed.</summary>
    public static Payload From(nint address, long bytes)
    {
        Argument.NotNegative(bytes);
        if (address == 0 && bytes > 0)
        {
            throw new ArgumentNullException(nameof(address));
        }
        Func<MemoryHandle> pin = () => new MemoryHandle(unchecked((void*)address));
        return new(pin, bytes, default, null);
    }

    /// <summary>Little-endian bytes in a seekable stream, such as a tensor of a checkpoint. They
    /// are read when their turn comes, so keep the stream open; it is never disposed.</summary>
    public static Payload From(Stream stream, long offset, long bytes)
    {
        Argument.NotNull(stream);
        Argument.NotNegative(offset);
        Argument.NotNegative(bytes);
        return new(new StreamSource(stream, offset), bytes, default, null);
    }

    /// <summary>Bytes that are fetched a block at a time, as from a device. They are in the host's
    /// byte order, and a block may be asked for more than once.</summary>
    /// <param name="bytes">How many there are in all.</param>
    /// <param name="read">Fills each block.</param>
    public static Payload FromReader(long bytes, PayloadReader read)
    {
        Argument.NotNegative(bytes);
        Argument.NotNull(read);
        return new(read, bytes, default, null);
    }

    /// <summary>A tensor that is made only when its turn comes, so that a save holds one at a time.
    /// Measuring and planning do not make it, unless they must compare its bytes.</summary>
    /// <param name="type">The type of its elements.</param>
    /// <param name="shape">Its dimensions.</param>
    /// <param name="produce">Makes a payload of any other kind. It may be called again later, and
    /// must then give the same elements.</param>
    /// <param name="release">Called once after each <paramref name="produce"/> that returned, when
    /// its payload is no longer needed. An exception from it is ignored.</param>
    public static Payload Lazy(
        ElementType type, IReadOnlyList<long> shape, Func<Payload> produce, Action? release = null)
    {
        Argument.NotNull(shape);
        Argument.NotNull(produce);
        long[] dims = [.. shape];
        return new(new Producer(produce, release), BytesOf(type, dims), type, dims);
    }

    /// <summary>The same bytes as elements of another type, such as ushort as BFloat16.</summary>
    public Payload WithType(ElementType type) => _view is null || BitsOf(type) == BitsOf(Type)
        ? new(_origin, Bytes, type, _shape, _view, _flags)
        : throw new InvalidOperationException("Call WithType before AsStrided.");

    /// <summary>Each byte as one element of a 2-bit, 4-bit or 6-bit type, such as sbyte as Int4.
    /// They are packed as they are written.</summary>
    public Payload AsUnpacked(ElementType type) => HeldBits == 8 && BitsOf(type) is > 0 and < 8
        ? new(_origin, Bytes, type, _shape, _view, _flags | Native.ONNXSIZE_PAYLOAD_UNPACKED)
        : throw new ArgumentException(
            $"{StatedType} elements cannot be packed as {type}; it takes bytes, and a type of "
            + "fewer than 8 bits.", nameof(type));

    /// <summary>Lets a Double, Float, Float16 or BFloat16 payload be bound to a tensor of another
    /// of those types. Values round to nearest, ties to even, as they are written.</summary>
    /// <param name="saturate">Clamp a finite value that would become infinite. By default it fails
    /// the save.</param>
    public Payload WithCast(bool saturate = false)
    {
        uint cast = saturate ? Native.ONNXSIZE_PAYLOAD_SATURATE : Native.ONNXSIZE_PAYLOAD_CAST;
        return new(_origin, Bytes, Type, _shape, _view, _flags & ~CastFlags | cast);
    }

    /// <summary>The same elements with a shape; no dimensions make a scalar. Plain bytes become
    /// UInt8, until <see cref="WithType"/> says otherwise.</summary>
    public Payload WithShape(params long[] shape)
    {
        Argument.NotNull(shape);
        return _view is null
            ? new(_origin, Bytes, StatedType, [.. shape], null, _flags)
            : throw new InvalidOperationException("A strided payload has the shape of its view.");
    }

    /// <summary>A view of memory or of a stream, such as a transposed, sliced, reversed or
    /// broadcast one. It is gathered a block at a time as it is written.</summary>
    /// <param name="shape">The view's dimensions.</param>
    /// <param name="strides">For each dimension, the step in elements. It may be 0 or negative.
    /// </param>
    /// <param name="offset">The position of the view's first element, in elements.</param>
    /// <exception cref="ArgumentException">The view reaches outside the payload.</exception>
    public Payload AsStrided(
        IReadOnlyList<long> shape, IReadOnlyList<long> strides, long offset = 0)
    {
        Argument.NotNull(shape);
        Argument.NotNull(strides);
        long width = HeldBits / 8;
        if (_origin is not (Func<MemoryHandle> or StreamSource) || _view is not null || width == 0)
        {
            throw new InvalidOperationException(
                "Strides need contiguous memory or a stream, with whole bytes for each element.");
        }
        long[] dims = [.. shape];
        long bytes = BytesOf(IsUnpacked ? ElementType.UInt8 : StatedType, dims);
        var view = new StridedView(dims, [.. strides], offset, width, Bytes);
        return new(_origin, bytes, StatedType, dims, view, _flags);
    }

    // Half goes by name: .NET Standard lacks it, and yet that assembly may run where it exists.
    internal static ElementType TypeOf<T>() => typeof(T).FullName == "System.Half"
        ? ElementType.Float16
        : ElementTypes.GetValueOrDefault(typeof(T));

    /// <summary>A tensor's elements in memory of any length.</summary>
    internal static Payload From(Func<MemoryHandle> pin, TensorInfo tensor) =>
        new(pin, tensor.Bytes, tensor.Type, [.. tensor.Shape]);

    [MonoPInvokeCallback(typeof(ReadFn))]
    internal static int Read(nint user, ulong offset, void* buffer, nuint* size)
    {
        try
        {
            *size = (nuint)Math.Min(*size, int.MaxValue);
            Loan.Target<PayloadReader>(user)((long)offset, new Span<byte>(buffer, (int)*size));
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    /// <summary>With a shape in any case: its own, or else that of a vector.</summary>
    internal Payload Shaped()
    {
        if (_shape is not null)
        {
            return this;
        }
        // Plain bytes count as 8 bits; so does a type with no width, which the library refuses.
        long bits = HeldBits is > 0 and long known ? known : 8;
        return WithShape(Bytes / bits * 8 + Bytes % bits * 8 / bits);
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
        Loan loan = _origin is Func<MemoryHandle> pin ? Loan.OfMemory(pin) : Loan.OfObject(_origin);
        try
        {
            Native.Source source = (_origin as StreamSource)?.Describe(loan.User) ?? default;
            ulong start = (ulong)(_view?.Start ?? 0);
            fixed (long* dims = _shape, strides = _view?.Strides)
            {
                var native = new Native.Payload
                {
                    struct_size = (uint)sizeof(Native.Payload),
                    flags = _flags | (IsFlat ? Native.ONNXSIZE_PAYLOAD_FLAT : 0),
                    type = (int)Type,
                    rank = (uint)(_shape?.Length ?? 0),
                    dims = dims,
                    strides = strides,
                    size = (ulong)Bytes,
                    offset = _origin is StreamSource ? start : 0,
                    data = _origin is StreamSource ? null : (byte*)loan.Data + start,
                    source = _origin is StreamSource ? &source : null,
                    read = _origin is PayloadReader ? Callbacks.ReadPayload : 0,
                    acquire = _origin is Producer ? Callbacks.Acquire : 0,
                    release = _origin is Producer ? Callbacks.Release : 0,
                    user = _origin is PayloadReader or Producer ? loan.User : 0,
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

    private static long BitsOf(ElementType type) => Native.onnxsize_type_bits((int)type);

    private static long BytesOf(ElementType type, long[] shape)
    {
        BigInteger bits = BitsOf(type);
        if (bits == 0)
        {
            throw new ArgumentException($"{type} elements have no known size.", nameof(type));
        }
        BigInteger bytes = (shape.Aggregate(bits, (product, length) => product * length) + 7) / 8;
        return shape.Any(length => length < 0) || bytes > long.MaxValue
            ? throw new ArgumentException("The shape is negative or too large.", nameof(shape))
            : (long)bytes;
    }
}
