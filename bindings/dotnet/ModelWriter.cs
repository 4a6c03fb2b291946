using OnnxSize.Interop;

namespace OnnxSize;

/// <summary>A save for an exporter that learns of its tensors one at a time: add each, and then
/// commit the model that refers to them. Use it on one thread at a time.</summary>
public sealed class ModelWriter : IDisposable
{
    private readonly WriterHandle _handle;
    private readonly Work _work;
    private readonly Outputs? _outputs;

    private unsafe ModelWriter(
        Opener open, Outputs? outputs, PlanOptions? options, SaveOptions? saveOptions,
        IProgress<TransferProgress>? progress, CancellationToken cancellationToken)
    {
        (_work, _outputs) = (new Work(progress, cancellationToken), outputs);
        // The writer owns the work, whose callbacks and options it uses until it is freed.
        using Loan loan = Loan.OfObject((object?)outputs ?? _work, _work);
        Native.PlanOptions planning = _work.Planning(options);
        Native.WriteOptions saving = _work.Saving(saveOptions);
        Native.Error error;
        Call.Check(open(loan.User, &planning, &saving, out _handle, &error), &error);
        _handle.Borrow(loan);
    }

    private unsafe delegate int Opener(
        nint user, Native.PlanOptions* planning, Native.WriteOptions* saving,
        out WriterHandle writer, Native.Error* error);

    /// <summary>Begins a save to a path. Until <see cref="Commit"/> no file there changes.
    /// </summary>
    public static unsafe ModelWriter Create(
        string path, PlanOptions? options = null, SaveOptions? saveOptions = null,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        byte[] text = Call.Utf8(path);
        int Open(
            nint user, Native.PlanOptions* planning, Native.WriteOptions* saving,
            out WriterHandle writer, Native.Error* error) =>
            Native.onnxsize_writer_open_file(text, planning, saving, out writer, error);
        return new(Open, null, options, saveOptions, progress, cancellationToken);
    }

    /// <summary>Begins a save to streams. <paramref name="createStream"/> is given each file's name
    /// once, and the writer disposes the stream that it returns.</summary>
    public static unsafe ModelWriter Create(
        Func<string, Stream> createStream, PlanOptions? options = null,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        Argument.NotNull(createStream);
        static int Open(
            nint user, Native.PlanOptions* planning, Native.WriteOptions* saving,
            out WriterHandle writer, Native.Error* error) =>
            Native.onnxsize_writer_open(Callbacks.Output, user, planning, saving, out writer, error);
        return new(Open, new(createStream), options, null, progress, cancellationToken);
    }

    /// <summary>Writes a tensor now, and tells how the model is to refer to it.</summary>
    /// <param name="name">The tensor's name.</param>
    /// <param name="payload">It is not needed afterwards. One with no shape is a vector.</param>
    /// <param name="type">The tensor's type, if the payload is to be cast to it, as by
    /// <see cref="Payload.WithCast"/>.</param>
    public unsafe (string Location, long Offset) Add(
        string name, Payload payload, ElementType type = ElementType.Undefined)
    {
        Argument.NotNull(payload);
        byte[] text = Call.Utf8(name);
        var placement = new Native.Placement { struct_size = (uint)sizeof(Native.Placement) };
        Native.Placement* result = &placement;
        payload.Shaped().Lend((native, error) =>
            Native.onnxsize_writer_add(_handle, text, (int)type, native, result, error)).Dispose();
        return _handle.Outlive((Call.Text(result->location), (long)result->offset));
    }

    /// <summary>Saves the model. Added tensors stay where they were written, unless readers need
    /// them inline, and its other tensors are placed as a save would place them.</summary>
    /// <exception cref="TooLargeException">The model cannot be made to fit.</exception>
    public unsafe SaveResult Commit(Model model)
    {
        Argument.NotNull(model);
        Native.Error error;
        int status = Native.onnxsize_writer_commit(
            _handle, model.Handle, out PlanHandle handle, &error);
        Call.Check(status, &error);
        using var plan = new Plan(model.LendTo(handle), []);
        _outputs?.Close();
        return new SaveResult(plan, _work.Warnings);
    }

    /// <summary>Before a commit, this abandons the save.</summary>
    public void Dispose()
    {
        _handle.Dispose();
        Call.Quietly(() => _outputs?.Close());
    }
}
