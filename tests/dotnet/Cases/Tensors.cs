// Tensors on streams, as raw bytes.
using OnnxSize;

using static Cases.Support;

namespace Cases;

internal static class Tensors
{
    public static async Task RoundTripsWithAnyBufferSize()
    {
        byte[] expected = BytesOf(Weights());
        foreach (int size in new[] { 1, 7, 4096, int.MaxValue })
        {
            MemoryStream pushed = new(), pulled = new();
            WatchedStream sync = new(pushed) { MostPerRead = 1001 };
            WatchedStream async = new(pulled) { MostPerRead = 1001, Gate = WatchedStream.Yield };
            TensorIO.Write(sync, Payload.From(Weights()), size);
            await TensorIO.WriteAsync(async, Payload.From(Weights()), size);
            foreach (MemoryStream stream in new[] { pushed, pulled })
            {
                Require(stream.ToArray().SequenceEqual(expected));
                stream.Write("what follows"u8);
                stream.Position = 0;
            }
            float[] first = new float[Elements], second = new float[Elements];
            TensorIO.Read(sync, first.AsSpan(), size);
            await TensorIO.ReadAsync(async, second.AsMemory(), size);
            Require(first.SequenceEqual(Weights()) && second.SequenceEqual(Weights()));
            Require(pushed.Position == expected.Length && pulled.Position == expected.Length);
            Require(sync.Largest <= size && async.Largest <= size);
        }
    }

    public static async Task AnEmptyTensorIsNoBytes()
    {
        var stream = new MemoryStream();
        TensorIO.Write(stream, Payload.From(Array.Empty<float>()));
        await TensorIO.WriteAsync(stream, Payload.From(Memory<byte>.Empty));
        TensorIO.Read(stream, Span<float>.Empty);
        await TensorIO.ReadAsync(stream, Memory<float>.Empty);
        Require(stream.Length == 0);
    }

    public static void AStreamThatEndsTooSoonIsAnError()
    {
        float[] into = new float[1000];
        var sync = Throws<OnnxSizeException>(() =>
            TensorIO.Read(new MemoryStream(new byte[3999]), into.AsSpan()));
        var async = Faults<OnnxSizeException>(
            TensorIO.ReadAsync(new MemoryStream(new byte[3999]), into.AsMemory()));
        Require(sync.Status == ErrorStatus.Truncated && sync.Message.Contains("3,999"));
        Require(async.Message == sync.Message);
    }

    public static async Task CollectionsDuringCallsMoveNothing()
    {
        var bytes = new MemoryStream();
        WatchedStream sync = new(bytes) { Before = Collect };
        WatchedStream async = new(bytes) { Before = Collect, Gate = WatchedStream.Yield };
        TensorIO.Write(sync, Payload.From(new WatchedMemory<float>(Weights()).Memory), 5000);
        await TensorIO.WriteAsync(
            async, Payload.From(new WatchedMemory<float>(Weights(1)).Memory), 5000);
        bytes.Position = 0;
        _ = Weights(); // garbage for the next arrays to slide into
        float[] first = new float[Elements];
        TensorIO.Read(sync, first.AsSpan(), 5000);
        _ = Weights();
        float[] second = new float[Elements];
        await TensorIO.ReadAsync(async, second.AsMemory(), 5000);
        Require(first.SequenceEqual(Weights()) && second.SequenceEqual(Weights(1)));
    }
}
