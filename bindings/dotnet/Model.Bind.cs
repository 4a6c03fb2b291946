// Giving a model's tensors their bytes.
using OnnxSize.Interop;

namespace OnnxSize;

public sealed partial class Model
{
    /// <summary>Gives a tensor its elements, or new ones. An input of the main graph with that name
    /// becomes an initializer. Memory is not copied: it stays pinned until the tensor is bound
    /// again or the model is disposed, and every plan made in between is disposed too.</summary>
    /// <exception cref="OnnxSizeException">There is no such tensor, or its type, shape or length
    /// is another.</exception>
    public unsafe void Bind(string name, Payload payload)
    {
        Argument.NotNull(payload);
        byte[] text = Call.Utf8(name);
        ulong index;
        if (Native.onnxsize_model_find(Handle, text, &index, null) == 0)
        {
            Bind((int)index, payload);
            return;
        }
        Append(payload, (native, error) => Native.onnxsize_model_bind(Handle, text, native, error));
    }

    /// <inheritdoc cref="Bind(string, Payload)"/>
    public void Bind<T>(string name, T[] elements) where T : unmanaged =>
        Bind(name, Payload.From(elements));

    /// <inheritdoc cref="Bind(string, Payload)"/>
    public void Bind<T>(string name, Memory<T> elements) where T : unmanaged =>
        Bind(name, Payload.From(elements));

    /// <inheritdoc cref="Bind(string, Payload)"/>
    public void Bind<T>(string name, ReadOnlyMemory<T> elements) where T : unmanaged =>
        Bind(name, Payload.From(elements));

    /// <summary>Binds native memory of any length. Keep it valid until the model, and every plan
    /// and stream made from it, is disposed.</summary>
    public void Bind(string name, nint address, long bytes) =>
        Bind(name, Payload.From(address, bytes));

    /// <summary>Binds by position in <see cref="Tensors"/>, for a name that is not unique.
    /// </summary>
    public unsafe void Bind(int index, Payload payload)
    {
        Argument.NotNull(payload);
        Argument.Index(index, Tensors.Count);
        Keep((ulong)index, payload.Lend((native, error) =>
            Native.onnxsize_model_bind_at(Handle, (ulong)index, native, error)));
    }

    /// <summary>Adds an initializer to the main graph, in place of the input of that name if there
    /// is one. A payload with no shape is a vector.</summary>
    public unsafe void Add(string name, Payload payload)
    {
        Argument.NotNull(payload);
        byte[] text = Call.Utf8(name);
        Append(
            payload.Shaped(),
            (native, error) => Native.onnxsize_model_add(Handle, text, native, error));
    }

    /// <summary>Gives a tensor the bytes that a tensor of another model has now, wherever they lie.
    /// Nothing is read until they are written, and that model may be disposed meanwhile.</summary>
    /// <param name="name">The tensor of this model.</param>
    /// <param name="from">The other model.</param>
    /// <param name="fromName">Its tensor; by default the one with the same name.</param>
    /// <exception cref="OnnxSizeException">A tensor is missing, or their types or shapes differ.
    /// </exception>
    public void BindFrom(string name, Model from, string? fromName = null)
    {
        Argument.NotNull(from);
        BindFrom(Find(name).Index, from, from.Find(fromName ?? name).Index);
    }

    /// <summary>The same by positions in <see cref="Tensors"/>, for names that are not unique.
    /// </summary>
    public unsafe void BindFrom(int index, Model from, int fromIndex)
    {
        Argument.NotNull(from);
        Argument.Index(index, Tensors.Count);
        Argument.Index(fromIndex, from.Tensors.Count);
        Native.Error error;
        int status = Native.onnxsize_model_bind_from(
            Handle, (ulong)index, from.Handle, (ulong)fromIndex, &error);
        Call.Check(status, &error);
        Keep((ulong)index, from.LendTo(new Loan(), fromIndex));
    }

    /// <summary>Lends a payload to a call that makes a new tensor, which comes last.</summary>
    private void Append(Payload payload, Payload.Use use)
    {
        ulong index = Native.onnxsize_model_tensor_count(Handle);
        Keep(index, payload.Lend(use));
    }

    private void Keep(ulong index, Loan payload)
    {
        _handle.Payloads.TryGetValue(index, out Loan? replaced);
        _handle.Payloads[index] = payload;
        replaced?.Dispose();
    }
}
