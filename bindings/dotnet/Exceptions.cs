namespace OnnxSize;

/// <summary>A failure of the native library. The message says what, where, and the way out.
/// </summary>
public class OnnxSizeException : Exception
{
    internal OnnxSizeException(ErrorStatus status, int code, string message) : base(message)
    {
        Status = status;
        Code = code;
    }

    /// <summary>The kind of failure.</summary>
    public ErrorStatus Status { get; }

    /// <summary>The system's errno value, or 0.</summary>
    public int Code { get; }
}

/// <summary>No allowed placement brings the model within the limit. Nothing was written.</summary>
public sealed class TooLargeException : OnnxSizeException
{
    internal TooLargeException(string message) : base(ErrorStatus.TooLarge, 0, message)
    {
    }
}
