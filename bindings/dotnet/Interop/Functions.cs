// The functions of onnxsize.h that the binding calls. A test compares them with the header.
// A callback is passed as one of the pointers in Callbacks.
using System.Runtime.InteropServices;

namespace OnnxSize.Interop;

internal static unsafe partial class Native
{
    // With its prefix even on Windows, where "onnxsize.dll" would be this assembly.
    private const string Library = "libonnxsize";

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern void onnxsize_open_options_init(OpenOptions* options, nuint size);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern void onnxsize_plan_options_init(PlanOptions* options, nuint size);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern void onnxsize_write_options_init(WriteOptions* options, nuint size);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_open(
        Source* source, OpenOptions* options, out ModelHandle model, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_open_file(
        byte[] path, OpenOptions* options, out ModelHandle model, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_set_folder(
        ModelHandle model, byte[]? folder, byte[]? allowed, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern void onnxsize_model_free(nint model);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_measure(
        ModelHandle model, ulong limit, Sizes* sizes, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern ulong onnxsize_model_tensor_count(ModelHandle model);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_tensor(
        ModelHandle model, ulong index, Tensor* tensor, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_find(
        ModelHandle model, byte[] name, ulong* index, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern ulong onnxsize_model_bulk_count(ModelHandle model);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_bulk(
        ModelHandle model, ulong index, Bulk* bulk, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern ulong onnxsize_model_file_count(ModelHandle model);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_file(
        ModelHandle model, ulong index, File* file, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_file_usage(
        ModelHandle model, ulong* used, ulong* sizes, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_uses(
        ModelHandle model, nint use, nint user, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_check_for(
        ModelHandle model, int target, ulong limit, nint report, nint user, ulong* errorCount,
        Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_diff(
        ModelHandle a, ModelHandle b, nint difference, nint progress, nint user, Diff* diff,
        Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_bind(
        ModelHandle model, byte[] name, Payload* payload, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_bind_at(
        ModelHandle model, ulong index, Payload* payload, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_bind_from(
        ModelHandle model, ulong index, ModelHandle from, ulong fromIndex, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_add(
        ModelHandle model, byte[] name, Payload* payload, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_plan(
        ModelHandle model, byte[] path, PlanOptions* options, out PlanHandle plan, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_save(
        ModelHandle model, byte[] path, PlanOptions* planOptions, WriteOptions* writeOptions,
        out PlanHandle plan, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_write(
        ModelHandle model, nint sink, nint user, PlanOptions* planOptions,
        WriteOptions* writeOptions, out PlanHandle plan, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_map(
        ModelHandle model, ulong index, ulong align, Mapping* mapping, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_detach(
        ModelHandle model, byte[] key, uint flags, nint sink, nint user, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_model_attach(
        ModelHandle model, ModelHandle from, byte[] key, uint flags, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_writer_open(
        nint output, nint user, PlanOptions* planOptions, WriteOptions* writeOptions,
        out WriterHandle writer, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_writer_open_file(
        byte[] path, PlanOptions* planOptions, WriteOptions* writeOptions, out WriterHandle writer,
        Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_writer_add(
        WriterHandle writer, byte[] name, int type, Payload* payload, Placement* placement,
        Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_writer_commit(
        WriterHandle writer, ModelHandle model, out PlanHandle plan, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern void onnxsize_writer_free(nint writer);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_recover(byte[] path, void* allocator, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_plan_create(
        ModelHandle model, PlanOptions* options, out PlanHandle plan, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern void onnxsize_plan_free(nint plan);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern ulong onnxsize_plan_output_count(PlanHandle plan);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_plan_output(
        PlanHandle plan, ulong output, File* file, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern ulong onnxsize_plan_file_count(PlanHandle plan);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_plan_file(
        PlanHandle plan, ulong index, File* file, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern ulong onnxsize_plan_tensor_count(PlanHandle plan);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_plan_tensor(
        PlanHandle plan, ulong index, Tensor* tensor, Placement* placement, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_plan_verify(PlanHandle plan, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_plan_write(
        PlanHandle plan, ulong output, nint sink, nint user, WriteOptions* options, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_plan_save(
        PlanHandle plan, byte[] folder, WriteOptions* options, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_reader_open_output(
        PlanHandle plan, ulong output, out ReaderHandle reader, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_reader_open_tensor(
        ModelHandle model, ulong index, out ReaderHandle reader, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_reader_open_range(
        ModelHandle model, ulong index, Range* range, out ReaderHandle reader, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_reader_read(
        ReaderHandle reader, ulong offset, void* buffer, nuint* size, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern void onnxsize_reader_free(nint reader);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_stream_write(
        Payload* payload, nint sink, nint user, WriteOptions* options, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_stream_read(
        int type, void* data, ulong size, nint read, nint user, WriteOptions* options,
        Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_stream_proto_size(
        byte[]? name, Payload* payload, ulong* size, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_stream_write_proto(
        byte[]? name, Payload* payload, nint sink, nint user, WriteOptions* options,
        Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern int onnxsize_stream_read_proto(
        ulong size, nint reserve, nint read, nint user, WriteOptions* options, Error* error);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern uint onnxsize_type_bits(int type);

    [DllImport(Library, CallingConvention = CallingConvention.Cdecl)]
    public static extern uint onnxsize_version();
}
