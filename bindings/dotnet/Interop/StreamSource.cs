// Streams as native sources: a model, a range of weights, or the data files of a resolver.
using System.Runtime.InteropServices;
using System.Text;

namespace OnnxSize.Interop;

/// <summary>The bytes of a seekable stream from <paramref name="start"/> on.</summary>
internal sealed unsafe class StreamSource(Stream stream, long start)
{
    private readonly Stream _stream = stream is { CanRead: true, CanSeek: true }
        ? stream
        : throw new ArgumentException("The stream must be readable and seekable.", nameof(stream));
    private readonly long _start = start;

    public Native.Source Describe(nint user) => new()
    {
        struct_size = (uint)sizeof(Native.Source),
        size = (ulong)Math.Max(0, _stream.Length - _start),
        read = Callbacks.ReadSource,
        user = user,
    };

    [MonoPInvokeCallback(typeof(ResolveFn))]
    public static int Resolve(nint user, byte* location, Native.Source* source, Native.Error* error)
    {
        Stream? opened = null;
        try
        {
            opened = Loan.Target<Func<string, Stream?>>(user)(Call.Text(location));
            if (opened is null)
            {
                return Explain(error, ErrorStatus.NotFound, location, "the resolver has none");
            }
            var file = new StreamSource(opened, opened.CanSeek ? opened.Position : 0);
            *source = file.Describe(0);
            source->user = GCHandle.ToIntPtr(GCHandle.Alloc(file));
            return 0;
        }
        catch (Exception exception)
        {
            Call.Quietly(() => opened?.Dispose());
            // A check goes on after this, and lists it as a problem.
            Explain(error, ErrorStatus.Callback, location, exception.Message);
            return Call.Fail(exception);
        }
    }

    [MonoPInvokeCallback(typeof(CloseFn))]
    public static void Close(nint user, Native.Source* source)
    {
        Call.Quietly(Loan.Target<StreamSource>(source->user)._stream.Dispose);
        GCHandle.FromIntPtr(source->user).Free();
    }

    [MonoPInvokeCallback(typeof(ReadFn))]
    public static int Read(nint user, ulong offset, void* buffer, nuint* size)
    {
        try
        {
            StreamSource source = Loan.Target<StreamSource>(user);
            var span = new Span<byte>(buffer, (int)Math.Min(*size, int.MaxValue));
            // Several sources, and so several threads, may share the stream and its position.
            lock (source._stream)
            {
                source._stream.Position = source._start + (long)offset;
                *size = (nuint)source._stream.Read(span);
            }
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    private static int Explain(Native.Error* error, ErrorStatus status, byte* location, string why)
    {
        string text = $"data file \"{Call.Text(location)}\": {why}";
        text = string.Concat(text.Select(letter => char.IsControl(letter) ? ' ' : letter));
        var message = new Span<byte>(error->message, Native.MessageBytes);
        Encoding.UTF8.GetEncoder().Convert(text, message[..^1], true, out _, out int length, out _);
        message[length] = 0;
        error->status = (int)status;
        return 1;
    }
}
