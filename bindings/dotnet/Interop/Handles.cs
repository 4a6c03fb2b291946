// Native lifetimes. A reader borrows its plan, a plan its model, and each the payloads that it may
// read. The borrower holds a count on each, so they are freed in that order whichever is disposed
// or finalized first.
using System.Buffers;
using System.Runtime.InteropServices;

namespace OnnxSize.Interop;

internal abstract class NativeHandle() : SafeHandle(IntPtr.Zero, ownsHandle: true)
{
    private List<SafeHandle>? _borrowed;

    public override bool IsInvalid => handle == IntPtr.Zero;

    /// <summary>Keeps <paramref name="lender"/> until this handle, which is valid, is freed.
    /// </summary>
    public void Borrow(SafeHandle lender)
    {
        bool added = false;
        lender.DangerousAddRef(ref added);
        (_borrowed ??= []).Add(lender);
    }

    /// <summary>Keeps the finalizer away until <paramref name="copy"/> has been made of native
    /// memory that this handle owns.</summary>
    public T Outlive<T>(T copy)
    {
        GC.KeepAlive(this);
        return copy;
    }

    protected abstract void Free();

    protected sealed override bool ReleaseHandle()
    {
        Free();
        _borrowed?.ForEach(lender => lender.DangerousRelease());
        _borrowed = null;
        return true;
    }
}

internal sealed class ModelHandle : NativeHandle
{
    /// <summary>The present payload of each bound tensor. Being here, they are reachable during
    /// every native call on the model.</summary>
    public Dictionary<ulong, Loan> Payloads { get; } = [];

    protected override void Free() => Native.onnxsize_model_free(handle);
}

internal sealed class PlanHandle : NativeHandle
{
    protected override void Free() => Native.onnxsize_plan_free(handle);
}

internal sealed class WriterHandle : NativeHandle
{
    protected override void Free() => Native.onnxsize_writer_free(handle);
}

internal sealed class ReaderHandle : NativeHandle
{
    protected override void Free() => Native.onnxsize_reader_free(handle);
}

/// <summary>What native code may use until this is released: pinned memory, an object that its
/// callbacks reach through <see cref="User"/>, or the handles that it borrows.</summary>
internal sealed unsafe class Loan : NativeHandle
{
    private MemoryHandle _pin;
    private GCHandle _user;
    private object? _target;
    private IDisposable? _owned;

    public override bool IsInvalid => false;

    public void* Data => _pin.Pointer;

    public nint User => GCHandle.ToIntPtr(_user);

    public static Loan OfMemory(Func<MemoryHandle> pin) => new() { _pin = pin() };

    // The handle is weak, or a target that refers to its own model would never be collected. The
    // loan is the strong reference, and its borrowers hold the loan.
    public static Loan OfObject(object target, IDisposable? owned = null) => new()
    {
        _target = target,
        _owned = owned,
        _user = GCHandle.Alloc(target, GCHandleType.WeakTrackResurrection),
    };

    public static T Target<T>(nint user) => (T)GCHandle.FromIntPtr(user).Target!;

    protected override void Free()
    {
        _pin.Dispose();
        if (_target is not null)
        {
            _user.Free();
            _target = null;
        }
        _owned?.Dispose();
    }
}
