// The edge of every native call: text and numbers on the way in, exceptions on the way out.
using System.Runtime.CompilerServices;
using System.Runtime.ExceptionServices;
using System.Text;

namespace OnnxSize.Interop;

internal static unsafe class Call
{
    // No callback is marked thread-safe, so each runs on the thread that will look for its failure.
    [ThreadStatic]
    private static ExceptionDispatchInfo? _thrown;

    /// <summary>An exception must not cross native frames. This keeps it for <see cref="Check"/>,
    /// and gives what the callback is to return.</summary>
    public static int Fail(Exception exception)
    {
        _thrown ??= ExceptionDispatchInfo.Capture(exception);
        return 1;
    }

    /// <summary>Gives back something that was only read. If that fails nothing is lost, and this
    /// may be the finalizer's thread, so the failure is dropped.</summary>
    public static void Quietly(Action? release)
    {
        // It may call the binding, which must not lose the failure that led here.
        ExceptionDispatchInfo? thrown = _thrown;
        _thrown = null;
        try
        {
            release?.Invoke();
        }
        catch (Exception)
        {
            // See the summary.
        }
        _thrown = thrown;
    }

    public static void Check(int status, Native.Error* error)
    {
        ExceptionDispatchInfo? thrown = _thrown;
        _thrown = null;
        if (status == 0)
        {
            return;
        }
        thrown?.Throw();
        string message = Text(error->message);
        throw (ErrorStatus)status == ErrorStatus.TooLarge
            ? new TooLargeException(message)
            : new OnnxSizeException((ErrorStatus)status, error->code, message);
    }

    /// <summary>A C string, or "" for null. Invalid UTF-8 becomes U+FFFD, which Mono's
    /// PtrToStringUTF8 does not promise.</summary>
    public static string Text(byte* text)
    {
        int length = 0;
        while (text != null && text[length] != 0)
        {
            length++;
        }
        return length == 0 ? "" : Encoding.UTF8.GetString(text, length);
    }

    /// <summary>As a C string. A NUL inside would silently make it another name or path.</summary>
    public static byte[] Utf8(
        string text, [CallerArgumentExpression(nameof(text))] string name = "")
    {
        Argument.NotNull(text, name);
        return text.Contains('\0')
            ? throw new ArgumentException("The text holds a NUL character.", name)
            : Encoding.UTF8.GetBytes(text + '\0');
    }

    public static byte[]? OptionalUtf8(
        string? text, [CallerArgumentExpression(nameof(text))] string name = "") =>
        text is null ? null : Utf8(text, name);

    public static ulong Unsigned(
        long value, [CallerArgumentExpression(nameof(value))] string name = "")
    {
        Argument.NotNegative(value, name);
        return (ulong)value;
    }

    /// <summary>An option's value, or the library's default where it is not set.</summary>
    public static ulong Option(
        long? value, ulong usual, [CallerArgumentExpression(nameof(value))] string name = "") =>
        value is long given ? Unsigned(given, name) : usual;
}
