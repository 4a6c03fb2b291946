// The structs and constants of onnxsize.h, under their C names. A test compares them with the
// header, field by field.
using System.Runtime.InteropServices;

namespace OnnxSize.Interop;

internal static unsafe partial class Native
{
    public const ulong ONNXSIZE_NONE = ulong.MaxValue;
    public const uint ONNXSIZE_PAYLOAD_UNPACKED = 4;
    public const uint ONNXSIZE_PAYLOAD_FLAT = 16;
    public const uint ONNXSIZE_PAYLOAD_CAST = 64;
    public const uint ONNXSIZE_PAYLOAD_SATURATE = 128;
    public const uint ONNXSIZE_ATTACH_EDITED = 1;
    public const uint ONNXSIZE_ATTACH_CAST = 2;
    public const uint ONNXSIZE_ATTACH_SATURATE = 4;
    public const uint ONNXSIZE_PLAN_LAST_RESORT = 1;
    public const uint ONNXSIZE_PLAN_KEEP_REFS = 2;
    public const uint ONNXSIZE_PLAN_DEDUP = 4;
    public const uint ONNXSIZE_PLAN_NO_SHARING = 8;
    public const uint ONNXSIZE_PLAN_FILE_PER_TENSOR = 16;
    public const uint ONNXSIZE_PLAN_NO_COPY = 64;
    public const uint ONNXSIZE_WRITE_FORCE = 1;
    public const uint ONNXSIZE_WRITE_DIRECT = 2;
    public const uint ONNXSIZE_WRITE_PRUNE = 4;

    public const int MessageBytes = 2040;

    [StructLayout(LayoutKind.Sequential)]
    public struct Error
    {
        public int status;
        public int code;
        public fixed byte message[MessageBytes];
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Sizes
    {
        public uint struct_size;
        public ushort fits;
        public ushort fits_inline;
        public ulong limit;
        public ulong model_bytes;
        public ulong graph_bytes;
        public ulong inline_bytes;
        public ulong tensor_count;
        public ulong tensor_bytes;
        public ulong constant_bytes;
        public ulong initializer_bytes;
        public ulong input_initializer_bytes;
        public ulong other_tensor_bytes;
        public ulong external_bytes;
        public ulong missing_bytes;
        public ulong mappable_bytes;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Spelling
    {
        public byte* term;
        public byte* spelling;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Mapping
    {
        public uint struct_size;
        public uint copied;
        public ulong size;
        public void* data;
        public void* reserved_pointer;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Source
    {
        public uint struct_size;
        public uint flags;
        public ulong size;
        public byte* name;
        public void* data;
        public nint read;
        public nint user;
        public byte* path;
        public nint handle;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct OpenOptions
    {
        public uint struct_size;
        public uint flags;
        public int root;
        public uint max_depth;
        public ulong max_tensors;
        public ulong max_location;
        public ulong read_size;
        public void* allocator;
        public nint resolve;
        public nint close;
        public nint user;
        public Spelling* spellings;
        public void* reserved_pointer;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Tensor
    {
        public uint struct_size;
        public int type;
        public int kind;
        public int storage;
        public ulong index;
        public ulong bytes;
        public ulong offset;
        public ulong rank;
        public ulong name_size;
        public byte* name;
        public byte* path;
        public long* dims;
        public byte* location;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Bulk
    {
        public uint struct_size;
        public uint reserved;
        public ulong bytes;
        public byte* path;
        public byte* node;
        public byte* op_type;
        public byte* name;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct File
    {
        public uint struct_size;
        public uint reserved;
        public ulong bytes;
        public byte* name;
        public byte* path;
        public long kind;
        public ulong limit;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Diff
    {
        public uint struct_size;
        public uint reserved;
        public ulong equal_count;
        public ulong difference_count;
        public ulong shareable_bytes;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Range
    {
        public uint struct_size;
        public uint reserved;
        public ulong offset;
        public ulong size;
        public void* data;
        public Source* source;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Payload
    {
        public uint struct_size;
        public uint flags;
        public int type;
        public uint rank;
        public ulong size;
        public ulong offset;
        public long* dims;
        public long* strides;
        public void* data;
        public Source* source;
        public nint read;
        public nint acquire;
        public nint release;
        public nint user;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Placement
    {
        public uint struct_size;
        public ushort placement;
        public ushort reason;
        public ulong output;
        public ulong offset;
        public ulong shares;
        public byte* location;
        public void* reserved_pointer;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct PlanOptions
    {
        public uint struct_size;
        public uint flags;
        public int external;
        public uint reserved;
        public ulong threshold;
        public ulong limit;
        public ulong align;
        public ulong shard_size;
        public byte* name;
        public byte* location;
        public nint place;
        public nint locate;
        public nint log;
        public nint report;
        public nint progress;
        public nint user;
        public byte** share;
        public nint refer;
        public long target;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct WriteOptions
    {
        public uint struct_size;
        public int sync;
        public uint threads;
        public uint reserved;
        public ulong chunk_size;
        public void* allocator;
        public nint progress;
        public nint report;
        public nint user;
        public ulong flags;
        public Spelling* spellings;
        public void* reserved_pointer;
    }
}
