// Getting a model's weights, and its graph without them.
using OnnxSize.Interop;

namespace OnnxSize;

public sealed partial class Model
{
    // Tells this model's detached weights from those of any other.
    private readonly Guid _key = Guid.NewGuid();

    /// <summary>One tensor's raw little-endian bytes, wherever they are, as a seekable stream.
    /// </summary>
    /// <param name="index">Its position in <see cref="Tensors"/>.</param>
    public Stream OpenTensor(int index) => OpenReader(index);

    /// <summary>Where one tensor's raw little-endian bytes lie, to map or use without a copy. Null
    /// if they lie in no file or memory in that form: read those with <see cref="OpenTensor"/>.
    /// </summary>
    /// <param name="index">Its position in <see cref="Tensors"/>.</param>
    public unsafe TensorRange? OpenRange(int index)
    {
        Argument.Index(index, Tensors.Count);
        Native.Error error;
        var range = new Native.Range { struct_size = (uint)sizeof(Native.Range) };
        int status = Native.onnxsize_reader_open_range(
            Handle, (ulong)index, &range, out ReaderHandle reader, &error);
        Call.Check(status, &error);
        LendTo(reader, index);
        if (range.data != null || (range.source != null && range.source->path != null))
        {
            return new TensorRange(range, reader);
        }
        reader.Dispose();
        return null;
    }

    /// <summary>One tensor's raw little-endian bytes in memory. A file is mapped, and only a tensor
    /// that is typed, misaligned or made on demand is copied.</summary>
    /// <param name="index">Its position in <see cref="Tensors"/>.</param>
    /// <param name="align">A power of two that the address is a multiple of; by default, the size
    /// of one element.</param>
    public unsafe MappedTensor Map(int index, int align = 0)
    {
        TensorInfo tensor = Tensors[index];
        Native.Error error;
        var mapping = new Native.Mapping { struct_size = (uint)sizeof(Native.Mapping) };
        int status = Native.onnxsize_model_map(
            Handle, (ulong)index, Call.Unsigned(align), &mapping, &error);
        Call.Check(status, &error);
        return new MappedTensor(tensor, mapping, LendTo(new Loan(), index));
    }

    /// <summary>The model without its weights, small enough for any protobuf parser. Each weight
    /// has the external location "#INDEX-KEY", where INDEX is its position in
    /// <see cref="Tensors"/>.</summary>
    public unsafe byte[] Detach()
    {
        var message = new MemoryStream();
        using var work = new Work(null, default) { Stream = message };
        Native.Error error;
        int status = Native.onnxsize_model_detach(
            Handle, Call.Utf8($"{_key:N}"), 0, Callbacks.Sink, work.User, &error);
        Call.Check(status, &error);
        return message.ToArray();
    }

    /// <summary>Binds the weights that were detached from another model, which may be disposed
    /// afterwards. This model was opened from its message, perhaps edited.</summary>
    /// <param name="from">The model whose <see cref="Detach"/> gave the message.</param>
    /// <param name="edited">Weights were removed on purpose. By default it is refused if a weight
    /// has lost a reader, as happens when a tool looks for its value and finds none.</param>
    /// <param name="cast">A weight's type may have changed, as with <see cref="Payload.WithCast"/>.
    /// </param>
    /// <param name="saturate">The same, and values too large for the new type are clamped.</param>
    public unsafe void Attach(
        Model from, bool edited = false, bool cast = false, bool saturate = false)
    {
        Argument.NotNull(from);
        uint flags = (edited ? Native.ONNXSIZE_ATTACH_EDITED : 0)
            | (cast ? Native.ONNXSIZE_ATTACH_CAST : 0)
            | (saturate ? Native.ONNXSIZE_ATTACH_SATURATE : 0);
        Native.Error error;
        int status = Native.onnxsize_model_attach(
            Handle, from.Handle, Call.Utf8($"{from._key:N}"), flags, &error);
        // Even a failure may have bound some of them.
        if (from != this)
        {
            using Loan weights = from.LendTo(new Loan());
            _handle.Borrow(weights);
        }
        Call.Check(status, &error);
    }
}
