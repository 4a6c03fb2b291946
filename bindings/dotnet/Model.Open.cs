// The ways to open a model.
using OnnxSize.Interop;

namespace OnnxSize;

public sealed partial class Model
{
    private unsafe delegate int Opener(
        Native.OpenOptions* options, out ModelHandle model, Native.Error* error);

    /// <summary>Opens a file, which stays open. Data files are looked for in its folder.</summary>
    /// <exception cref="OnnxSizeException">It cannot be read, or is not ONNX.</exception>
    public static unsafe Model Open(string path, OpenOptions? options = null)
    {
        byte[] text = Call.Utf8(path);
        int OpenFile(Native.OpenOptions* native, out ModelHandle model, Native.Error* error) =>
            Native.onnxsize_model_open_file(text, native, out model, error);
        return Open(options, null, OpenFile);
    }

    /// <summary>Opens serialized bytes, which stay pinned and must not change.</summary>
    public static Model Open(ReadOnlyMemory<byte> bytes, OpenOptions? options = null) =>
        OpenMemory(Loan.OfMemory(bytes.Pin), bytes.Length, options);

    /// <summary>Opens native memory of any length. Keep it valid until the model, and every plan
    /// and stream made from it, is disposed.</summary>
    public static unsafe Model Open(nint address, long bytes, OpenOptions? options = null)
    {
        Argument.NotNegative(bytes);
        return OpenMemory(Loan.OfMemory(() => new(unchecked((void*)address))), bytes, options);
    }

    /// <summary>Opens the rest of a stream, which is never disposed. A seekable one is read as
    /// needed, so keep it open. Any other is first copied to a temporary file. The data files of
    /// a <see cref="FileStream"/> are looked for beside it.</summary>
    public static Model Open(Stream stream, OpenOptions? options = null)
    {
        Argument.NotNull(stream);
        options = WithFolderOf(stream, options ?? new());
        if (stream.CanSeek)
        {
            return OpenStream(new StreamSource(stream, stream.Position), null, options);
        }
        FileStream copy = StreamSource.CreateTemporaryFile();
        try
        {
            stream.CopyTo(copy);
            return OpenStream(new StreamSource(copy, 0), copy, options);
        }
        catch
        {
            copy.Dispose();
            throw;
        }
    }

    /// <summary>Copies the rest of a stream to a temporary file asynchronously, and opens that: for
    /// a download or a request's body. The stream is not needed afterwards.</summary>
    public static async Task<Model> OpenAsync(
        Stream stream, OpenOptions? options = null, CancellationToken cancellationToken = default)
    {
        Argument.NotNull(stream);
        options = WithFolderOf(stream, options ?? new());
        FileStream copy = StreamSource.CreateTemporaryFile();
        try
        {
            await stream.CopyToAsync(copy, cancellationToken).ConfigureAwait(false);
            return OpenStream(new StreamSource(copy, 0), copy, options);
        }
        catch
        {
            await copy.DisposeAsync().ConfigureAwait(false);
            throw;
        }
    }

    /// <summary>Finishes a save to <paramref name="path"/> that was killed, if there is one. Call
    /// it before opening a model that you will save in place.</summary>
    public static unsafe void Recover(string path)
    {
        Native.Error error;
        Call.Check(Native.onnxsize_recover(Call.Utf8(path), null, &error), &error);
    }

    // A FileStream that was made from a handle may have no name, and then says "[Unknown]".
    private static OpenOptions WithFolderOf(Stream stream, OpenOptions options) =>
        options is { BaseDirectory: null, Resolver: null }
        && stream is FileStream file && Path.IsPathRooted(file.Name) && File.Exists(file.Name)
            ? options with { BaseDirectory = Path.GetDirectoryName(file.Name) }
            : options;

    private static unsafe Model OpenMemory(Loan memory, long bytes, OpenOptions? options)
    {
        using (memory)
        {
            var source = new Native.Source
            {
                struct_size = (uint)sizeof(Native.Source),
                size = (ulong)bytes,
                data = memory.Data,
            };
            return OpenSource(source, memory, options);
        }
    }

    private static Model OpenStream(StreamSource stream, Stream? owned, OpenOptions? options)
    {
        using Loan loan = Loan.OfObject(stream, owned);
        return OpenSource(stream.Describe(loan.User), loan, options);
    }

    internal static unsafe Model OpenSource(Native.Source source, Loan loan, OpenOptions? options)
    {
        int OpenIt(Native.OpenOptions* native, out ModelHandle model, Native.Error* error)
        {
            Native.Source copy = source;
            return Native.onnxsize_model_open(&copy, native, out model, error);
        }
        return Open(options, loan, OpenIt);
    }

    private static unsafe Model Open(OpenOptions? options, Loan? source, Opener open)
    {
        options ??= new OpenOptions();
        byte[]? folder = Call.OptionalUtf8(options.BaseDirectory);
        byte[]? allowed = Call.OptionalUtf8(options.AllowFolder);
        if (options.Resolver is not null && (folder ?? allowed) is not null)
        {
            throw new ArgumentException("Give a resolver or folders, not both.", nameof(options));
        }
        Resolver? files = options.Resolver is null ? null : new(options.Resolver);
        using Loan? resolver = files is null ? null : Loan.OfObject(files, files);
        Native.OpenOptions native = NativeOptions(options, resolver);
        Native.Error error;
        int status = open(&native, out ModelHandle handle, &error);
        if (status == 0)
        {
            foreach (Loan loan in new[] { source, resolver }.OfType<Loan>())
            {
                handle.Borrow(loan);
            }
            if ((folder ?? allowed) is not null)
            {
                status = Native.onnxsize_model_set_folder(handle, folder, allowed, &error);
            }
        }
        if (status != 0)
        {
            handle.Dispose();
        }
        Call.Check(status, &error);
        return new Model(handle);
    }

    private static unsafe Native.OpenOptions NativeOptions(OpenOptions options, Loan? resolver)
    {
        Native.OpenOptions native;
        Native.onnxsize_open_options_init(&native, (nuint)sizeof(Native.OpenOptions));
        native.spellings = Spellings.Table;
        native.root = (int)options.Root;
        native.max_depth = (uint)Call.Option(options.MaxDepth, native.max_depth);
        native.max_tensors = Call.Option(options.MaxTensors, native.max_tensors);
        native.max_location = Call.Option(options.MaxLocation, native.max_location);
        native.read_size = Call.Option(options.ReadSize, native.read_size);
        if (resolver is not null)
        {
            native.resolve = Callbacks.Resolve;
            native.close = Callbacks.Close;
            native.user = resolver.User;
        }
        return native;
    }
}
