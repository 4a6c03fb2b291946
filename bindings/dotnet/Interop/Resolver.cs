using System.Runtime.InteropServices;
using System.Text;

namespace OnnxSize.Interop;

/// <summary>Opens a model's data files through <see cref="OpenOptions.Resolver"/>. Streams that
/// cannot seek are copied, once each, to one temporary file that lasts as long as the model.
/// </summary>
internal sealed unsafe class Resolver(Func<string, Stream?> open) : IDisposable
{
    private readonly Dictionary<string, StreamSource> _copied = [];
    private FileStream? _copies;

    [MonoPInvokeCallback(typeof(ResolveFn))]
    public static int Resolve(nint user, byte* location, Native.Source* source, Native.Error* error)
    {
        StreamSource? file = null;
        try
        {
            file = Loan.Target<Resolver>(user).Open(Call.Text(location));
            if (file is null)
            {
                return Explain(error, ErrorStatus.NotFound, location, "the resolver has none");
            }
            *source = file.Describe(0);
            source->user = GCHandle.ToIntPtr(GCHandle.Alloc(file));
            return 0;
        }
        catch (Exception exception)
        {
            Loan.Target<Resolver>(user).Close(file);
            // A check goes on after this, and lists it as a problem.
            Explain(error, ErrorStatus.Callback, location, exception.Message);
            return Call.Fail(exception);
        }
    }

    [MonoPInvokeCallback(typeof(CloseFn))]
    public static void Close(nint user, Native.Source* source)
    {
        Loan.Target<Resolver>(user).Close(Loan.Target<StreamSource>(source->user));
        GCHandle.FromIntPtr(source->user).Free();
    }

    public void Dispose() => _copies?.Dispose();

    private StreamSource? Open(string location)
    {
        lock (_copied)
        {
            if (_copied.TryGetValue(location, out StreamSource? copy))
            {
                return copy;
            }
        }
        Stream? stream = open(location);
        if (stream is { CanRead: true, CanSeek: true })
        {
            return new(stream, stream.Position);
        }
        using (stream)
        {
            return stream is null ? null : Copy(location, stream);
        }
    }

    private StreamSource Copy(string location, Stream stream)
    {
        lock (_copied)
        {
            _copies ??= StreamSource.CreateTemporaryFile();
            lock (_copies)
            {
                long start = _copies.Seek(0, SeekOrigin.End);
                stream.CopyTo(_copies);
                return _copied[location] = new(_copies, start, _copies.Position - start);
            }
        }
    }

    private void Close(StreamSource? file)
    {
        if (file is not null && file.Stream != _copies)
        {
            Call.Quietly(file.Stream.Dispose);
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
