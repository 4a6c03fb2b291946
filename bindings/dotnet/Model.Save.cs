// Planning and saving a model.
using OnnxSize.Interop;

namespace OnnxSize;

public sealed partial class Model
{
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

    /// <summary>The plan that a save to <paramref name="path"/> would make now. Its folder decides
    /// which names are free, and what NoCopy and Share can refer to. It writes nothing.</summary>
    /// <exception cref="TooLargeException">The model cannot be made to fit.</exception>
    public unsafe Plan CreatePlanFor(
        string path, PlanOptions? options = null, IProgress<TransferProgress>? progress = null,
        CancellationToken cancellationToken = default)
    {
        using var work = new Work(progress, cancellationToken);
        Native.PlanOptions planning = work.Planning(options);
        Native.Error error;
        int status = Native.onnxsize_model_plan(
            Handle, Call.Utf8(path), &planning, out PlanHandle plan, &error);
        Call.Check(status, &error);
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

    /// <summary>Saves to a path on a thread of its own. Do not bind the model meanwhile.</summary>
    /// <exception cref="TooLargeException">The model cannot be made to fit.</exception>
    public Task<SaveResult> SaveAsync(
        string path, PlanOptions? options = null, SaveOptions? saveOptions = null,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        return Work.InBackground(
            LendTo(new Loan()), () => Save(path, options, saveOptions, progress, cancellationToken),
            cancellationToken);
    }

    /// <summary>Saves the model as one file to a stream, which is neither flushed nor disposed.
    /// Options that need a second file are refused before the first byte.</summary>
    /// <exception cref="TooLargeException">The model does not fit in one file.</exception>
    public SaveResult Save(
        Stream destination, PlanOptions? options = null,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        using Plan plan = PlanOneFile(options, cancellationToken);
        plan.Write(0, destination, progress: progress, cancellationToken: cancellationToken);
        return new SaveResult(plan, []);
    }

    /// <summary>The same, with no thread waiting while the stream does.</summary>
    /// <exception cref="TooLargeException">The model does not fit in one file.</exception>
    public async Task<SaveResult> SaveAsync(
        Stream destination, PlanOptions? options = null,
        IProgress<TransferProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        using Plan plan = PlanOneFile(options, cancellationToken);
        await plan.WriteAsync(0, destination, TensorIO.DefaultBufferSize, progress, cancellationToken)
            .ConfigureAwait(false);
        return new SaveResult(plan, []);
    }

    private unsafe Plan PlanOneFile(PlanOptions? options, CancellationToken cancellationToken)
    {
        using var work = new Work(null, cancellationToken);
        Native.PlanOptions planning = work.Planning(options);
        Native.Error error;
        int status = Native.onnxsize_model_write(
            Handle, 0, 0, &planning, null, out PlanHandle plan, &error);
        Call.Check(status, &error);
        return new Plan(LendTo(plan), work.Warnings);
    }
}
