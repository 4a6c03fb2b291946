// The functions of onnxsize.h that the binding calls. A test compares them with the header.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

using unsafe ReadFn = delegate* unmanaged[Cdecl]<nint, ulong, void*, nuint*, int>;
using unsafe ReportFn = delegate* unmanaged[Cdecl]<nint, int, byte*, int>;
using unsafe SinkFn = delegate* unmanaged[Cdecl]<nint, void*, nuint, int>;

namespace OnnxSize.Interop;

internal static unsafe partial class Native
{
    // With its prefix even on Windows, where "onnxsize.dll" would be this assembly.
    private const string Library = "libonnxsize";

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial void onnxsize_open_options_init(OpenOptions* options, nuint size);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial void onnxsize_plan_options_init(PlanOptions* options, nuint size);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial void onnxsize_write_options_init(WriteOptions* options, nuint size);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_open(
        Source* source, OpenOptions* options, out ModelHandle model, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_open_file(
        byte[] path, OpenOptions* options, out ModelHandle model, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_set_folder(
        ModelHandle model, byte[]? folder, byte[]? allowed, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial void onnxsize_model_free(nint model);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_measure(
        ModelHandle model, ulong limit, Sizes* sizes, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial ulong onnxsize_model_tensor_count(ModelHandle model);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_tensor(
        ModelHandle model, ulong index, Tensor* tensor, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_find(
        ModelHandle model, byte[] name, ulong* index, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial ulong onnxsize_model_bulk_count(ModelHandle model);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_bulk(
        ModelHandle model, ulong index, Bulk* bulk, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial ulong onnxsize_model_file_count(ModelHandle model);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_file(
        ModelHandle model, ulong index, File* file, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_check(
        ModelHandle model, ulong limit, ReportFn report, nint user, ulong* errorCount,
        Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_bind(
        ModelHandle model, byte[] name, Payload* payload, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_bind_at(
        ModelHandle model, ulong index, Payload* payload, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_add(
        ModelHandle model, byte[] name, Payload* payload, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_model_save(
        ModelHandle model, byte[] path, PlanOptions* planOptions, WriteOptions* writeOptions,
        out PlanHandle plan, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_recover(byte[] path, void* allocator, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_plan_create(
        ModelHandle model, PlanOptions* options, out PlanHandle plan, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial void onnxsize_plan_free(nint plan);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial ulong onnxsize_plan_output_count(PlanHandle plan);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_plan_output(
        PlanHandle plan, ulong output, File* file, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial ulong onnxsize_plan_tensor_count(PlanHandle plan);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_plan_tensor(
        PlanHandle plan, ulong index, Tensor* tensor, Placement* placement, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_plan_verify(PlanHandle plan, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_plan_write(
        PlanHandle plan, ulong output, SinkFn sink, nint user, WriteOptions* options, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_plan_save(
        PlanHandle plan, byte[] folder, WriteOptions* options, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_reader_open_output(
        PlanHandle plan, ulong output, out ReaderHandle reader, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_reader_open_tensor(
        ModelHandle model, ulong index, out ReaderHandle reader, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_reader_read(
        ReaderHandle reader, ulong offset, void* buffer, nuint* size, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial void onnxsize_reader_free(nint reader);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_stream_write(
        Payload* payload, SinkFn sink, nint user, WriteOptions* options, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_stream_read(
        int type, void* data, ulong size, ReadFn read, nint user, WriteOptions* options,
        Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_stream_proto_size(
        byte[]? name, Payload* payload, ulong* size, Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial int onnxsize_stream_write_proto(
        byte[]? name, Payload* payload, SinkFn sink, nint user, WriteOptions* options,
        Error* error);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial uint onnxsize_type_bits(int type);

    [LibraryImport(Library), UnmanagedCallConv(CallConvs = [typeof(CallConvCdecl)])]
    public static partial uint onnxsize_version();
}
