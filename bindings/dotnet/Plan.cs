using OnnxSize.Interop;

namespace OnnxSize;

/// <summary>An immutable decision: where each tensor goes, and each file's exact size. It keeps the
/// payloads that it was made with, and many threads may use it at once.</summary>
/// <remarks>Its files and tensors are views, valid until it is disposed.</remarks>
public sealed class Plan : IDisposable
{
    private readonly PlanHandle _handle;
    private bool _disposed;
    private bool _verified;

    internal Plan(PlanHandle handle, string[] warnings) => (_handle, Warnings) = (handle, warnings);

    /// <summary>The outputs: the model file, then its data files.</summary>
    public IReadOnlyList<ModelFile> Files =>
        new NativeList<ModelFile>(() => Native.onnxsize_plan_output_count(Handle), FileAt);

    /// <summary>The files that the new model needs besides the outputs: those that it refers to,
    /// and side files.</summary>
    public IReadOnlyList<ModelFile> Needs =>
        new NativeList<ModelFile>(() => Native.onnxsize_plan_file_count(Handle), NeededFileAt);

    /// <summary>Where each tensor goes, and why.</summary>
    public IReadOnlyList<TensorPlacement> Tensors =>
        new NativeList<TensorPlacement>(() => Native.onnxsize_plan_tensor_count(Handle), TensorAt);

    /// <summary>What the planner had to say.</summary>
    public IReadOnlyList<string> Warnings { get; }

    // The handle itself stays open while a stream borrows it, so it cannot tell.
    private PlanHandle Handle =>
        _disposed ? throw new ObjectDisposedException(nameof(Plan)) : _handle;

    /// <summary>Throws unless every tensor has data, and every data file to be read is whole.
    /// </summary>
    public unsafe void Verify()
    {
        Native.Error error;
        Call.Check(Native.onnxsize_plan_verify(Handle, &error), &error);
        _verified = true;
    }

    /// <summary>Writes one output to a stream. Bound memory reaches it uncopied.</summary>
    /// <param name="output">Its position in <see cref="Files"/>.</param>
    /// <param name="destination">It is neither flushed nor disposed.</param>
    /// <param name="bufferSize">The most bytes in one write.</param>
    /// <param name="progress">Told how many bytes of this output are done.</param>
    /// <param name="cancellationToken">Stops the work between two writes.</param>
    public unsafe void Write(
        int output, Stream destination, int bufferSize = TensorIO.DefaultBufferSize,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        Argument.NotNull(destination);
        Argument.Index(output, Files.Count);
        using var work = new Work(progress, cancellationToken) { Stream = destination };
        Native.WriteOptions options = work.Streaming(bufferSize);
        Native.Error error;
        int status = Native.onnxsize_plan_write(
            Handle, Call.Unsigned(output), Callbacks.Sink, work.User, &options, &error);
        Call.Check(status, &error);
    }

    /// <summary>Writes one output by pulling a buffer at a time, so that no thread waits while the
    /// destination does.</summary>
    /// <inheritdoc cref="Write" path="/param"/>
    public async Task WriteAsync(
        int output, Stream destination, int bufferSize = TensorIO.DefaultBufferSize,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        Argument.NotNull(destination);
        Argument.Positive(bufferSize);
        using ReaderStream reader = OpenReader(output);
        // A reader would meet a tensor with no data only after many bytes had gone out.
        if (!_verified)
        {
            Verify();
        }
        await reader.PumpAsync(destination, [], bufferSize, progress, cancellationToken)
            .ConfigureAwait(false);
    }

    /// <summary>One output as a seekable stream with a length, for uploaders. A range needs only
    /// the payloads inside it. Open one for each thread.</summary>
    /// <param name="output">Its position in <see cref="Files"/>.</param>
    public Stream OpenRead(int output) => OpenReader(output);

    /// <summary>Saves every output in a folder, under its planned name. After a failure or a
    /// cancellation the old files are as they were.</summary>
    public unsafe SaveResult Save(
        string folder, SaveOptions? options = null, IProgress<TransferProgress>? progress = null,
        CancellationToken cancellationToken = default)
    {
        using var work = new Work(progress, cancellationToken);
        Native.WriteOptions saving = work.Saving(options);
        Native.Error error;
        Call.Check(Native.onnxsize_plan_save(Handle, Call.Utf8(folder), &saving, &error), &error);
        return new SaveResult(this, work.Warnings);
    }

    /// <summary>The same on a thread of its own.</summary>
    public Task<SaveResult> SaveAsync(
        string folder, SaveOptions? options = null, IProgress<TransferProgress>? progress = null,
        CancellationToken cancellationToken = default)
    {
        var needs = new Loan();
        needs.Borrow(Handle);
        return Work.InBackground(
            needs, () => Save(folder, options, progress, cancellationToken), cancellationToken);
    }

    /// <summary>Frees the plan, once its streams are disposed too.</summary>
    public void Dispose()
    {
        _disposed = true;
        _handle.Dispose();
    }

    private unsafe ReaderStream OpenReader(int output)
    {
        long bytes = Files[output].Bytes;
        Native.Error error;
        int status = Native.onnxsize_reader_open_output(
            Handle, (ulong)output, out ReaderHandle reader, &error);
        Call.Check(status, &error);
        reader.Borrow(_handle);
        return new ReaderStream(reader, bytes);
    }

    private unsafe ModelFile FileAt(ulong index)
    {
        Native.Error error;
        var file = new Native.File { struct_size = (uint)sizeof(Native.File) };
        Call.Check(Native.onnxsize_plan_output(Handle, index, &file, &error), &error);
        return _handle.Outlive(new ModelFile(file));
    }

    private unsafe ModelFile NeededFileAt(ulong index)
    {
        Native.Error error;
        var file = new Native.File { struct_size = (uint)sizeof(Native.File) };
        Call.Check(Native.onnxsize_plan_file(Handle, index, &file, &error), &error);
        return _handle.Outlive(new ModelFile(file));
    }

    private unsafe TensorPlacement TensorAt(ulong index)
    {
        Native.Error error;
        var tensor = new Native.Tensor { struct_size = (uint)sizeof(Native.Tensor) };
        var placement = new Native.Placement { struct_size = (uint)sizeof(Native.Placement) };
        Call.Check(Native.onnxsize_plan_tensor(Handle, index, &tensor, &placement, &error), &error);
        return _handle.Outlive(new TensorPlacement(tensor, placement));
    }
}
