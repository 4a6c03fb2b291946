using OnnxSize.Interop;

namespace OnnxSize;

/// <summary>An ONNX model of any size, and the index of its tensors. Opening reads no weights.
/// </summary>
/// <remarks>Many threads may use a model at once, but Bind, BindFrom, Add, Attach, Find and Dispose
/// each need it, and what was made from it, to be idle. Plans and streams stay usable after it is
/// disposed. Its lists are views, which do not; the items taken from them are copies.</remarks>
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

    /// <summary>The files that the source refers to.</summary>
    public IReadOnlyList<ModelFile> Files =>
        new NativeList<ModelFile>(() => Native.onnxsize_model_file_count(Handle), FileAt);

    // The handle itself stays open while a plan borrows it, so it cannot tell.
    internal ModelHandle Handle =>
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

    /// <summary>How much of each of <see cref="Files"/> the model uses. It opens them.</summary>
    public unsafe IReadOnlyList<FileUsage> MeasureFiles()
    {
        ModelFile[] files = [.. Files];
        ulong[] used = new ulong[files.Length], sizes = new ulong[files.Length];
        Native.Error error;
        fixed (ulong* usedOut = used, sizesOut = sizes)
        {
            Call.Check(Native.onnxsize_model_file_usage(Handle, usedOut, sizesOut, &error), &error);
        }
        return [.. files.Select((file, i) => new FileUsage(file, used[i], sizes[i]))];
    }

    /// <summary>Checks the wire format, the tensors and the files that they refer to, but not the
    /// operators, and lists every problem.</summary>
    public CheckResult Check(long limit = Limit) => CheckFor(ReaderTarget.Default, limit);

    /// <summary>As <see cref="Check"/>, for other readers than onnx and ONNX Runtime.</summary>
    public unsafe CheckResult CheckFor(ReaderTarget target, long limit = Limit)
    {
        using var work = new Work(null, default);
        Native.Error error;
        ulong errors;
        int status = Native.onnxsize_model_check_for(
            Handle, (int)target, Call.Unsigned(limit), Callbacks.Report, work.User, &errors,
            &error);
        Call.Check(status, &error);
        return new CheckResult(errors == 0, [.. work.Problems]);
    }

    /// <summary>Compares this model's tensors with another's, however they are stored. It does not
    /// compare nodes. Tensors are paired by path and name.</summary>
    public unsafe DiffResult Diff(
        Model other, IProgress<TransferProgress>? progress = null,
        CancellationToken cancellationToken = default)
    {
        Argument.NotNull(other);
        using var work = new Work(progress, cancellationToken);
        Native.Error error;
        var diff = new Native.Diff { struct_size = (uint)sizeof(Native.Diff) };
        int status = Native.onnxsize_model_diff(
            Handle, other.Handle, Callbacks.Difference, Callbacks.Progress, work.User, &diff,
            &error);
        Call.Check(status, &error);
        return new DiffResult(diff, [.. work.Differences]);
    }

    /// <summary>The first node that reads each tensor, by <see cref="TensorInfo.Index"/>. A tensor
    /// that no node reads is absent.</summary>
    public unsafe IReadOnlyDictionary<int, TensorUse> FindUses()
    {
        using var work = new Work(null, default);
        Native.Error error;
        Call.Check(Native.onnxsize_model_uses(Handle, Callbacks.Use, work.User, &error), &error);
        return work.Uses;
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
        return new ReaderStream(LendTo(reader, index), bytes);
    }

    /// <summary>Keeps what one tensor's bytes need for as long as the borrower lives.</summary>
    private T LendTo<T>(T borrower, int index) where T : NativeHandle
    {
        borrower.Borrow(_handle);
        if (_handle.Payloads.TryGetValue((ulong)index, out Loan? payload))
        {
            borrower.Borrow(payload);
        }
        return borrower;
    }

    /// <summary>The same for every tensor.</summary>
    internal T LendTo<T>(T borrower) where T : NativeHandle
    {
        borrower.Borrow(_handle);
        foreach (Loan payload in _handle.Payloads.Values)
        {
            borrower.Borrow(payload);
        }
        return borrower;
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
