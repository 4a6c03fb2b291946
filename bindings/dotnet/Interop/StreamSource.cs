// Streams as native sources: a model, a range of weights, or the data files of a resolver.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text.Unicode;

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
        read = &Read,
        user = user,
    };

    [UnmanagedCallersOnly(CallConvs = [typeof(CallConvCdecl)])]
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
            DisposeQuietly(opened);
            // A check goes on after this, and lists it as a problem.
            Explain(error, ErrorStatus.Callback, location, exception.Message);
            return Call.Fail(exception);
        }
    }

    [UnmanagedCallersOnly(CallConvs = [typeof(CallConvCdecl)])]
    public static void Close(nint user, Native.Source* source)
    {
        DisposeQuietly(Loan.Target<StreamSource>(source->user)._stream);
        GCHandle.FromIntPtr(source->user).Free();
    }

    [UnmanagedCallersOnly(CallConvs = [typeof(CallConvCdecl)])]
    private static int Read(nint user, ulong offset, void* buffer, nuint* size)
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
        Utf8.FromUtf16(text, message[..^1], out _, out int length);
        message[length] = 0;
        error->status = (int)status;
        return 1;
    }

    private static void DisposeQuietly(Stream? stream)
    {
        try
        {
            stream?.Dispose();
        }
        catch (Exception)
        {
            // It was only read, so nothing is lost; and this may be the finalizer's thread.
        }
    }
}
