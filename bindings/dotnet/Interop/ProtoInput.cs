// Reads one TensorProto from a stream, for synchronous and asynchronous callers alike.
//
// The library's parser pulls its bytes through a callback, which cannot await. So when it asks for
// bytes that have not arrived, an asynchronous read stops it, awaits them, and runs it again from
// the start. The first run of bytes that it asks to have in the tensor's own memory goes straight
// there. All others are kept, in steps that double, so the passes together take linear time. Raw
// and floating-point data need three passes, and no copy.
using System.Runtime.InteropServices;

namespace OnnxSize.Interop;

internal sealed class ProtoInput : IDisposable
{
    private const int LongestArray = 0x7FFFFFC7;

    private readonly Stream _source;
    private readonly Func<TensorInfo, nint>? _reserve;
    private readonly int _bufferSize;
    private readonly IProgress<TransferProgress>? _progress;
    private readonly CancellationToken _cancellation;
    private readonly Loan _self;
    private bool _synchronous;
    private long? _size;

    // The tensor's memory.
    private TensorInfo? _tensor;
    private long[]? _array;
    private GCHandle _pin;
    private nint _room;

    // What has arrived: the kept bytes, with the run that lies in place between two of them.
    private byte[] _kept = [];
    private int _keptBytes;
    private long _runOffset;
    private long _runBytes;
    private nint _runAddress;
    private bool _ended;

    // What the parser waits for.
    private long _wanted;
    private bool _wantedInPlace;

    public ProtoInput(
        Stream source, Func<TensorInfo, nint>? reserve, int bufferSize,
        IProgress<TransferProgress>? progress, CancellationToken cancellation)
    {
        Argument.NotNull(source);
        Argument.Positive(bufferSize);
        cancellation.ThrowIfCancellationRequested();
        (_source, _reserve, _bufferSize) = (source, reserve, bufferSize);
        (_progress, _cancellation) = (progress, cancellation);
        _self = Loan.OfObject(this);
    }

    private long Arrived => _keptBytes + _runBytes;

    /// <summary>Reads a proto of <paramref name="size"/> bytes, or else to the stream's end.
    /// </summary>
    public TensorData ReadAll(long? size)
    {
        (_size, _synchronous) = (size, true);
        return Parse()!;
    }

    /// <inheritdoc cref="ReadAll"/>
    public async Task<TensorData> ReadAllAsync(long? size)
    {
        _size = size;
        TensorData? tensor;
        while ((tensor = Parse()) is null)
        {
            while (_wanted > 0)
            {
                Advance(await _source.ReadAsync(Window(), _cancellation).ConfigureAwait(false));
            }
        }
        return tensor;
    }

    public void Dispose()
    {
        _self.Dispose();
        if (_pin.IsAllocated)
        {
            _pin.Free();
        }
    }

    [MonoPInvokeCallback(typeof(ReadFn))]
    public static unsafe int Read(nint user, ulong offset, void* buffer, nuint* size)
    {
        try
        {
            ProtoInput input = Loan.Target<ProtoInput>(user);
            if ((long)offset >= input.Arrived && !input._ended)
            {
                input.Want(unchecked((nint)buffer), (long)*size);
                if (!input._synchronous)
                {
                    return 1;
                }
                while (input._wanted > 0)
                {
                    input.Advance(input._source.Read(input.Window().Span));
                }
            }
            *size = (nuint)input.Serve((long)offset, (byte*)buffer, (long)*size);
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    [MonoPInvokeCallback(typeof(ReserveFn))]
    public static unsafe int Reserve(nint user, Native.Tensor* tensor, void** data)
    {
        try
        {
            ProtoInput input = Loan.Target<ProtoInput>(user);
            if (input._tensor is null)
            {
                input.MakeRoom(input._tensor = new TensorInfo(*tensor));
            }
            *data = unchecked((void*)input._room);
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    private void MakeRoom(TensorInfo tensor)
    {
        if (_reserve is not null)
        {
            _room = _reserve(tensor);
            return;
        }
        // An array of bytes ends at 2 GiB, and is not aligned for every element.
        long words = (tensor.Bytes + sizeof(long) - 1) / sizeof(long);
        _array = words <= LongestArray ? new long[words] : throw new OnnxSizeException(
            ErrorStatus.Limit, 0,
            $"the tensor has {tensor.Bytes:N0} bytes, more than an array holds; give it native "
            + "memory with `reserve`");
        _pin = GCHandle.Alloc(_array, GCHandleType.Pinned);
        _room = _pin.AddrOfPinnedObject();
    }

    /// <summary>One pass of the parser. Null if it waits for bytes.</summary>
    private unsafe TensorData? Parse()
    {
        Native.WriteOptions options;
        Native.onnxsize_write_options_init(&options, (nuint)sizeof(Native.WriteOptions));
        options.chunk_size = int.MaxValue;
        Native.Error error;
        int status = Native.onnxsize_stream_read_proto(
            Call.Option(_size, Native.ONNXSIZE_NONE, "size"), Callbacks.Reserve,
            Callbacks.ReadProto, _self.User, &options, &error);
        if (_wanted > 0 && !_synchronous)
        {
            return null;
        }
        Call.Check(status, &error);
        string name = _tensor!.Name is "" ? LateName() : _tensor.Name;
        return new TensorData(_tensor, name, _array, _room);
    }

    /// <summary>The name follows typed data, so the parser had none to tell. Opening what has
    /// arrived finds it.</summary>
    private unsafe string LateName()
    {
        var source = new Native.Source
        {
            struct_size = (uint)sizeof(Native.Source),
            size = (ulong)Arrived,
            read = Callbacks.ReadProto,
            user = _self.User,
        };
        using Model model = Model.OpenSource(source, _self, new() { Root = RootMessage.Tensor });
        return model.Tensors[0].Name;
    }

    private void Want(nint buffer, long bytes)
    {
        long position = unchecked((long)buffer - _room);
        bool inRoom = _tensor is not null && position >= 0 && position < _tensor.Bytes;
        if (inRoom && _runBytes == 0)
        {
            (_runOffset, _runAddress) = (Arrived, buffer);
        }
        _wantedInPlace = inRoom && Arrived == _runOffset + _runBytes
            && buffer == unchecked(_runAddress + (nint)_runBytes);
        if (!_wantedInPlace)
        {
            bytes = Math.Min(Math.Max(bytes, _keptBytes), (_size ?? long.MaxValue) - Arrived);
            bytes = _keptBytes < LongestArray
                ? Math.Min(bytes, LongestArray - _keptBytes)
                : throw new OnnxSizeException(
                    ErrorStatus.Limit, 0,
                    "the TensorProto has over 2 GiB that are not raw or floating-point data; open "
                    + "it as a model with RootMessage.Tensor");
            Array.Resize(ref _kept, _keptBytes + (int)bytes);
        }
        _wanted = bytes;
    }

    /// <summary>Where the stream's next bytes go.</summary>
    private Memory<byte> Window()
    {
        _cancellation.ThrowIfCancellationRequested();
        int bytes = (int)Math.Min(_wanted, _bufferSize);
        return _wantedInPlace
            ? new MemoryWindow<byte>(unchecked(_runAddress + (nint)_runBytes), bytes).Memory
            : _kept.AsMemory(_keptBytes, bytes);
    }

    private void Advance(int got)
    {
        if (got == 0)
        {
            (_ended, _wanted) = (true, 0);
            return;
        }
        _wanted -= got;
        _runBytes += _wantedInPlace ? got : 0;
        _keptBytes += _wantedInPlace ? 0 : got;
        _progress?.Report(new TransferProgress(Arrived, _size ?? -1));
    }

    /// <summary>Gives bytes that have arrived, as far as they lie together, and counts them.
    /// </summary>
    private unsafe long Serve(long offset, byte* buffer, long bytes)
    {
        long runEnd = _runOffset + _runBytes;
        fixed (byte* kept = _kept)
        {
            byte* from = offset < _runOffset ? kept + offset
                : offset < runEnd ? unchecked((byte*)_runAddress) + (offset - _runOffset)
                : kept + (offset - _runBytes);
            long end = offset < _runOffset ? _runOffset : offset < runEnd ? runEnd : Arrived;
            bytes = Math.Min(bytes, end - offset);
            if (from != buffer)
            {
                Buffer.MemoryCopy(from, buffer, bytes, bytes);
            }
            return bytes;
        }
    }
}
