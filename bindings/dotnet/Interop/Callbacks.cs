// Every way from native code into the binding. IL2CPP and Mono compile a callback ahead of time
// only if it is a static method with an attribute named MonoPInvokeCallback, so each is one, and
// finds its object through `user`. A test compares the delegates with the header.
using System.Runtime.InteropServices;

namespace OnnxSize.Interop;

internal static unsafe class Callbacks
{
    // A pointer is valid only while its delegate lives.
    private static readonly List<Delegate> Kept = [];

    public static readonly nint Sink = PointerTo<SinkFn>(Work.Sink);
    public static readonly nint Output = PointerTo<OutputFn>(Outputs.Write);
    public static readonly nint Read = PointerTo<ReadFn>(Work.Read);
    public static readonly nint Report = PointerTo<ReportFn>(Work.Report);
    public static readonly nint Progress = PointerTo<ProgressFn>(Work.Progress);
    public static readonly nint Place = PointerTo<PlaceFn>(Work.Place);
    public static readonly nint Locate = PointerTo<LocateFn>(Work.Locate);
    public static readonly nint Refer = PointerTo<ReferFn>(Work.Refer);
    public static readonly nint Difference = PointerTo<DifferenceFn>(Work.Difference);
    public static readonly nint Use = PointerTo<UseFn>(Work.Use);
    public static readonly nint Resolve = PointerTo<ResolveFn>(Resolver.Resolve);
    public static readonly nint Close = PointerTo<CloseFn>(Resolver.Close);
    public static readonly nint ReadSource = PointerTo<ReadFn>(StreamSource.Read);
    public static readonly nint ReadPayload = PointerTo<ReadFn>(Payload.Read);
    public static readonly nint Acquire = PointerTo<AcquireFn>(Producer.Acquire);
    public static readonly nint Release = PointerTo<ReleaseFn>(Producer.Release);
    public static readonly nint ReadArrived = PointerTo<ReadFn>(TensorIO.ReadArrived);
    public static readonly nint ReadProto = PointerTo<ReadFn>(ProtoInput.Read);
    public static readonly nint Reserve = PointerTo<ReserveFn>(ProtoInput.Reserve);

    private static nint PointerTo<T>(T callback) where T : Delegate
    {
        Kept.Add(callback);
        return Marshal.GetFunctionPointerForDelegate<T>(callback);
    }
}

[AttributeUsage(AttributeTargets.Method)]
internal sealed class MonoPInvokeCallbackAttribute(Type type) : Attribute
{
    public Type Type => type;
}

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate int SinkFn(nint user, void* bytes, nuint size);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate int OutputFn(nint user, byte* name, void* bytes, nuint size);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate int ReadFn(nint user, ulong offset, void* buffer, nuint* size);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate int ReportFn(nint user, int severity, byte* message);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal delegate int ProgressFn(nint user, ulong done, ulong total);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate int PlaceFn(nint user, Native.Tensor* tensor, int* placement);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate int LocateFn(
    nint user, Native.Tensor* tensor, ulong shard, byte** location);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate int ReferFn(
    nint user, Native.Tensor* tensor, byte** location, ulong* offset);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate int DifferenceFn(
    nint user, int difference, Native.Tensor* a, Native.Tensor* b);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate int UseFn(nint user, ulong index, byte* node, byte* opType);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate int ResolveFn(
    nint user, byte* location, Native.Source* source, Native.Error* error);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate void CloseFn(nint user, Native.Source* source);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate int AcquireFn(nint user, Native.Payload* payload);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal delegate void ReleaseFn(nint user);

[UnmanagedFunctionPointer(CallingConvention.Cdecl)]
internal unsafe delegate int ReserveFn(nint user, Native.Tensor* tensor, void** data);
