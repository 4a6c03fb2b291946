using OnnxSize.Interop;

namespace OnnxSize;

/// <summary>An ONNX model of any size, and the index of its tensors. Opening reads no weights.
/// </summary>
/// <remarks>Many threads may use a model at once, but Bind, Add, Find and Dispose each need it,
/// and what was made from it, to be idle. Plans and streams stay usable after it is disposed.
/// Its lists are views, which do not; the items taken from them are copies.</remarks>
public sealed partial class Model : IDisposable
{
    /// <summary>The largest model file that every protobuf reader accepts.</summary>
    public const long Limit = int.MaxValue - 16;

    private readonly ModelHandle _handle;
    private bool _disposed;

    private Model(ModelHandle handle) => _handle = handle;

    /// <summary>The version of the native library that is running.</summary>
    public static Version NativeVersion
    {
        get
        {
            int version = (int)Native.onnxsize_version();
            return new Version(version / 10000, version / 100 % 100, version % 100);
        }
    }

    /// <summary>Every tensor, in the order of the source; added ones follow.</summary>
    public IReadOnlyList<TensorInfo> Tensors =>
        new NativeList<TensorInfo>(() => Native.onnxsize_model_tensor_count(Handle), TensorAt);

    /// <summary>The largest pieces that are not tensors, largest first.</summary>
    public IReadOnlyList<Bulk> Bulk =>
        new NativeList<Bulk>(() => Native.onnxsize_model_bulk_count(Handle), BulkAt);

    /// <summary>The data files that the source refers to.</summary>
    public IReadOnlyList<ModelFile> Files =>
        new NativeList<ModelFile>(() => Native.onnxsize_model_file_count(Handle), FileAt);

    // The handle itself stays open while a plan borrows it, so it cannot tell.
    private ModelHandle Handle =>
        _disposed ? throw new ObjectDisposedException(nameof(Model)) : _handle;

    /// <summary>Finds where the bytes are. It reads no weights, and needs no data file.</summary>
    public unsafe Sizes Measure(long limit = Limit)
    {
        Native.Error error;
        var sizes = new Native.Sizes { struct_size = (uint)sizeof(Native.Sizes) };
        Call.Check(
            Native.onnxsize_model_measure(Handle, Call.Unsigned(limit), &sizes, &error), &error);
        return new Sizes(sizes);
    }

    /// <summary>Tells whether the model will load, and lists every problem.</summary>
    public unsafe CheckResult Check(long limit = Limit)
    {
        using var work = new Work(null, default);
        Native.Error error;
        ulong errors;
        int status = Native.onnxsize_model_check(
            Handle, Call.Unsigned(limit), &Work.Report, work.User, &errors, &error);
        Call.Check(status, &error);
        return new CheckResult(errors == 0, [.. work.Problems]);
    }

    /// <summary>The one tensor with this name. A Constant also answers to its output's.</summary>
    /// <exception cref="OnnxSizeException">No tensor has that name, or several do.</exception>
    public unsafe TensorInfo Find(string name)
    {
        Native.Error error;
        ulong index;
        Call.Check(Native.onnxsize_model_find(Handle, Call.Utf8(name), &index, &error), &error);
        return TensorAt(index);
    }

    /// <summary>Gives a tensor its elements, or new ones. An input of the main graph with that name
    /// becomes an initializer. Memory is not copied: it stays pinned until the tensor is bound
    /// again or the model is disposed, and every plan made in between is disposed too.</summary>
    /// <exception cref="OnnxSizeException">There is no such tensor, or its type, shape or length
    /// is another.</exception>
    public unsafe void Bind(string name, Payload payload)
    {
        ArgumentNullException.ThrowIfNull(payload);
        byte[] text = Call.Utf8(name);
        ulong index;
        if (Native.onnxsize_model_find(Handle, text, &index, null) == 0)
        {
            Bind((int)index, payload);
            return;
        }
        Append(payload, (native, error) => Native.onnxsize_model_bind(Handle, text, native, error));
    }

    /// <inheritdoc cref="Bind(string, Payload)"/>
    public void Bind<T>(string name, T[] elements) where T : unmanaged =>
        Bind(name, Payload.From(elements));

    /// <inheritdoc cref="Bind(string, Payload)"/>
    public void Bind<T>(string name, Memory<T> elements) where T : unmanaged =>
        Bind(name, Payload.From(elements));

    /// <inheritdoc cref="Bind(string, Payload)"/>
    public void Bind<T>(string name, ReadOnlyMemory<T> elements) where T : unmanaged =>
        Bind(name, Payload.From(elements));

    /// <summary>Binds native memory of any length. Keep it valid until the model, and every plan
    /// and stream made from it, is disposed.</summary>
    public void Bind(string name, nint address, long bytes) =>
        Bind(name, Payload.From(address, bytes));

    /// <summary>Binds by position in <see cref="Tensors"/>, for a name that is not unique.
    /// </summary>
    public unsafe void Bind(int index, Payload payload)
    {
        ArgumentNullException.ThrowIfNull(payload);
        ArgumentOutOfRangeException.ThrowIfNegative(index);
        ArgumentOutOfRangeException.ThrowIfGreaterThanOrEqual(index, Tensors.Count);
        Keep((ulong)index, payload.Lend((native, error) =>
            Native.onnxsize_model_bind_at(Handle, (ulong)index, native, error)));
    }

    /// <summary>Adds an initializer to the main graph, in place of the input of that name if there
    /// is one. A payload with no shape is a vector.</summary>
    public unsafe void Add(string name, Payload payload)
    {
        ArgumentNullException.ThrowIfNull(payload);
        byte[] text = Call.Utf8(name);
        Append(
            payload.Shaped(),
            (native, error) => Native.onnxsize_model_add(Handle, text, native, error));
    }

    /// <summary>Decides where each tensor goes, and each file's exact size. It writes nothing.
    /// </summary>
    /// <exception cref="TooLargeException">The model cannot be made to fit.</exception>
    public unsafe Plan CreatePlan(
        PlanOptions? options = null, IProgress<TransferProgress>? progress = null,
        CancellationToken cancellationToken = default)
    {
        using var work = new Work(progress, cancellationToken);
        Native.PlanOptions planning = work.Planning(options);
        Native.Error error;
        Call.Check(
            Native.onnxsize_plan_create(Handle, &planning, out PlanHandle plan, &error), &error);
        return new Plan(LendTo(plan), work.Warnings);
    }

    /// <summary>Saves the model so that it fits, with any data files beside it. The path may be the
    /// model's own. After a failure or a cancellation the old files are as they were.</summary>
    /// <exception cref="TooLargeException">The model cannot be made to fit.</exception>
    public unsafe SaveResult Save(
        string path, PlanOptions? options = null, SaveOptions? saveOptions = null,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        using var work = new Work(progress, cancellationToken);
        Native.PlanOptions planning = work.Planning(options);
        Native.WriteOptions saving = work.Saving(saveOptions);
        Native.Error error;
        int status = Native.onnxsize_model_save(
            Handle, Call.Utf8(path), &planning, &saving, out PlanHandle handle, &error);
        Call.Check(status, &error);
        using var plan = new Plan(LendTo(handle), []);
        return new SaveResult(plan, work.Warnings);
    }

    /// <summary>One tensor's raw little-endian bytes, wherever they are, as a seekable stream.
    /// </summary>
    /// <param name="index">Its position in <see cref="Tensors"/>.</param>
    public Stream OpenTensor(int index) => OpenReader(index);

    /// <summary>Frees the model, once its plans and streams are disposed too.</summary>
    public void Dispose()
    {
        _disposed = true;
        _handle.Dispose();
        foreach (Loan loan in _handle.Payloads.Values)
        {
            loan.Dispose();
        }
        _handle.Payloads.Clear();
    }

    internal unsafe ReaderStream OpenReader(int index)
    {
        long bytes = Tensors[index].Bytes;
        Native.Error error;
        int status = Native.onnxsize_reader_open_tensor(
            Handle, (ulong)index, out ReaderHandle reader, &error);
        Call.Check(status, &error);
        reader.Borrow(_handle);
        if (_handle.Payloads.TryGetValue((ulong)index, out Loan? payload))
        {
            reader.Borrow(payload);
        }
        return new ReaderStream(reader, bytes);
    }

    private PlanHandle LendTo(PlanHandle plan)
    {
        plan.Borrow(_handle);
        foreach (Loan payload in _handle.Payloads.Values)
        {
            plan.Borrow(payload);
        }
        return plan;
    }

    /// <summary>Lends a payload to a call that makes a new tensor, which comes last.</summary>
    private void Append(Payload payload, Payload.Use use)
    {
        ulong index = Native.onnxsize_model_tensor_count(Handle);
        Keep(index, payload.Lend(use));
    }

    private void Keep(ulong index, Loan payload)
    {
        _handle.Payloads.TryGetValue(index, out Loan? replaced);
        _handle.Payloads[index] = payload;
        replaced?.Dispose();
    }

    private unsafe TensorInfo TensorAt(ulong index)
    {
        Native.Error error;
        var tensor = new Native.Tensor { struct_size = (uint)sizeof(Native.Tensor) };
        Call.Check(Native.onnxsize_model_tensor(Handle, index, &tensor, &error), &error);
        return _handle.Outlive(new TensorInfo(tensor));
    }

    private unsafe Bulk BulkAt(ulong index)
    {
        Native.Error error;
        var bulk = new Native.Bulk { struct_size = (uint)sizeof(Native.Bulk) };
        Call.Check(Native.onnxsize_model_bulk(Handle, index, &bulk, &error), &error);
        return _handle.Outlive(new Bulk(bulk));
    }

    private unsafe ModelFile FileAt(ulong index)
    {
        Native.Error error;
        var file = new Native.File { struct_size = (uint)sizeof(Native.File) };
        Call.Check(Native.onnxsize_model_file(Handle, index, &file, &error), &error);
        return _handle.Outlive(new ModelFile(file));
    }
}
