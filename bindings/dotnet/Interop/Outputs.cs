namespace OnnxSize.Interop;

/// <summary>The caller's streams that a writer's files go to. Each is opened at its first byte.
/// </summary>
internal sealed unsafe class Outputs(Func<string, Stream> create)
{
    private readonly Dictionary<string, Stream> _streams = [];

    [MonoPInvokeCallback(typeof(OutputFn))]
    public static int Write(nint user, byte* name, void* bytes, nuint size)
    {
        try
        {
            Stream stream = Loan.Target<Outputs>(user).StreamOf(Call.Text(name));
            stream.Write(new ReadOnlySpan<byte>(bytes, (int)size));
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    /// <summary>Disposes every stream, and then throws the first failure.</summary>
    public void Close()
    {
        List<Exception> failures = [];
        foreach (Stream stream in _streams.Values)
        {
            try
            {
                stream.Dispose();
            }
            catch (Exception exception)
            {
                failures.Add(exception);
            }
        }
        _streams.Clear();
        failures.ForEach(System.Runtime.ExceptionServices.ExceptionDispatchInfo.Throw);
    }

    private Stream StreamOf(string name) => _streams.TryGetValue(name, out Stream? stream)
        ? stream
        : _streams[name] = create(name);
}
