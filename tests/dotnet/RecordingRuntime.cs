// Stands in for the two classes of Microsoft.ML.OnnxRuntime that the manual uses, since the tests
// use no package feed. It records what it is given, which the test then gives to the real runtime.
namespace Microsoft.ML.OnnxRuntime;

internal sealed class SessionOptions : IDisposable
{
    public void AddSessionConfigEntry(string key, string value) =>
        File.WriteAllLines("session.entry", [key, value]);

    public void Dispose()
    {
    }
}

internal sealed class InferenceSession : IDisposable
{
    public InferenceSession(byte[] model, SessionOptions options) =>
        File.WriteAllBytes("session.onnx", model);

    public void Dispose()
    {
    }
}
