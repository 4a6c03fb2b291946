// TensorProtos on streams, each way both with synchronous and with only asynchronous calls.
using System.Runtime.InteropServices;

using OnnxSize;

using static Cases.Support;

namespace Cases;

internal static class Protos
{
    public static void ProtosFollowOneAnother()
    {
        // Its length takes three bytes, which is more than the smaller buffer.
        Payload matrix = Payload.From(Weights()).WithShape(Rows, Columns);
        (string?, Payload)[] tensors =
        [
            ("вес", matrix),
            (null, Payload.From(new[] { 7L }).WithShape()),
            ("empty", Payload.From(Array.Empty<double>())),
            ("lazy", Payload.Lazy(ElementType.Int32, [2], () => Payload.From(new[] { 1, 2 }))),
        ];
        foreach (Way way in Way.Both)
        {
            foreach (int size in new[] { 2, int.MaxValue })
            {
                var bytes = new MemoryStream();
                WatchedStream stream = way.Over(bytes);
                foreach ((string? name, Payload payload) in tensors)
                {
                    long start = bytes.Length;
                    TransferProgress last = default;
                    way.WriteDelimited(stream, name, payload, size, new(now => last = now));
                    Require(last.Done == bytes.Length - start && last.Total == last.Done);
                }
                bytes.Position = 0;
                foreach ((string? name, Payload payload) in tensors)
                {
                    TensorData tensor = way.ReadDelimited(stream, size)!;
                    Require(tensor.Name == (name ?? "") && tensor.Type == payload.Type);
                    Require(tensor.Shape.SequenceEqual(payload.Shape ?? [0]));
                    var raw = new MemoryStream();
                    TensorIO.Write(raw, payload);
                    Require(tensor.AsMemory<byte>().ToArray().SequenceEqual(raw.ToArray()));
                }
                Require(way.ReadDelimited(stream, size) is null && stream.Largest <= size);
            }
        }
    }

    public static void AStatedSizeLeavesWhatFollows()
    {
        foreach (Way way in Way.Both)
        {
            var bytes = new MemoryStream();
            way.Write(way.Over(bytes), "w", Payload.From(Weights()));
            long size = bytes.Length;
            Require(size == TensorIO.ProtoSize("w", Payload.From(Weights())));
            bytes.Write("what follows"u8);
            bytes.Position = 0;
            WatchedStream stream = way.Over(bytes);
            stream.Before = Collect;
            Memory<float> elements = way.Read(stream, size).AsMemory<float>();
            Collect();
            Require(elements.ToArray().SequenceEqual(Weights()) && bytes.Position == size);
        }
    }

    public static void TheCallerMayGiveTheMemoryOrRefuseIt()
    {
        byte[] proto = ProtoOf(Payload.From(Weights()).WithShape(Rows, Columns));
        nint block = Marshal.AllocHGlobal(4 * Elements);
        var mine = new FormatException();
        foreach (Way way in Way.Both)
        {
            Marshal.Copy(new float[Elements], 0, block, Elements);
            List<string> asked = [];
            TensorData tensor = way.Read(way.Over(new MemoryStream(proto)), null, info =>
            {
                asked.Add($"{info} {info.Bytes}");
                return block;
            });
            float[] there = new float[Elements];
            Marshal.Copy(block, there, 0, Elements);
            Require(asked.Single() == "w: Float[4,2048] 32768" && there.SequenceEqual(Weights()));
            Require(tensor.AsMemory<float>().ToArray().SequenceEqual(there));
            Require(ProtoOf(tensor.ToPayload()).SequenceEqual(proto));
            Require(Throws<FormatException>(() =>
                way.Read(way.Over(new MemoryStream(proto)), null, _ => throw mine)) == mine);
        }
    }

    public static unsafe void ElementsAreSeenOnlyAsTheirOwnType()
    {
        Payload brain = Payload.From(new ushort[] { 1, 2, 3 }).WithType(ElementType.BFloat16);
        TensorData tensor = TensorIO.ReadProto(new MemoryStream(ProtoOf(brain)));
        Require(tensor.AsMemory<ushort>().ToArray() is [1, 2, 3]);
        using (System.Buffers.MemoryHandle pin = tensor.AsMemory<ushort>()[2..].Pin())
        {
            Collect();
            Require(*(ushort*)pin.Pointer == 3);
        }
        Throws<InvalidCastException>(() => tensor.AsMemory<short>());
        Throws<InvalidCastException>(() => tensor.AsMemory<Guid>());
    }

    public static void ADamagedStreamIsAnErrorThatSaysSo()
    {
        var whole = new MemoryStream();
        TensorIO.WriteDelimitedProto(whole, "w", Payload.From(Weights()));
        foreach (Way way in Way.Both)
        {
            void Refused(ErrorStatus status, string words, byte[] bytes) => Fails(
                status, words, () => way.ReadDelimited(way.Over(new MemoryStream(bytes)), 999));
            foreach (int cut in new[] { 1, 3, 8, 3000, (int)whole.Length - 1 })
            {
                Refused(ErrorStatus.Truncated, "cut short", whole.ToArray()[..cut]);
            }
            Refused(ErrorStatus.Format, "does not end", [.. Enumerable.Repeat<byte>(0xFF, 20)]);
            // dims: 1, data_type: STRING, raw_data: "a"
            Refused(ErrorStatus.Format, "strings", [7, 0x08, 1, 0x10, 8, 0x4A, 1, 0x61]);
            Fails(ErrorStatus.Truncated, "cut short", () =>
                way.Read(way.Over(new MemoryStream(whole.ToArray()[3..^1]))));
            Throws<ArgumentOutOfRangeException>(() => way.Read(Stream.Null, -1));
        }
    }

    public static void AFailureOrCancellationComesOutAsItself()
    {
        var mine = new FormatException();
        byte[] proto = ProtoOf(Payload.From(Weights()));
        foreach (Way way in Way.Both)
        {
            WatchedStream stream = way.Over(new MemoryStream());
            Payload failing = Payload.Lazy(ElementType.Float, [1], () => throw mine);
            Require(Throws<FormatException>(() =>
                way.WriteDelimited(stream, "w", failing, 9, null)) == mine && stream.Calls == 0);
            stream.Before = () => throw mine;
            Require(Throws<FormatException>(() => way.Read(stream)) == mine);

            using var stop = new CancellationTokenSource();
            stream = way.Over(new MemoryStream(proto));
            stream.Before = stop.Cancel;
            Throws<OperationCanceledException>(() => way.Read(stream, null, null, stop.Token));
            Require(stream.Calls == 1);
        }
    }

    public static async Task AnAsynchronousReadHoldsNoThread()
    {
        byte[] proto = ProtoOf(Payload.From(Weights()));
        var gate = new TaskCompletionSource<bool>();
        int waiting = 0;
        Task Wait()
        {
            Interlocked.Increment(ref waiting);
            return gate.Task;
        }
        Task<TensorData>[] reads = [.. Enumerable.Range(0, 500).Select(_ =>
            TensorIO.ReadProtoAsync(new WatchedStream(new MemoryStream(proto)) { Gate = Wait }))];
        Require(waiting == reads.Length);
        gate.SetResult(true);
        TensorData[] tensors = await Task.WhenAll(reads);
        Require(tensors.All(tensor => tensor.AsMemory<float>().Span[^1] == Elements - 1));
    }

    private static byte[] ProtoOf(Payload payload)
    {
        var bytes = new MemoryStream();
        TensorIO.WriteProto(bytes, "w", payload);
        return bytes.ToArray();
    }
}

/// <summary>Rewrites the protos that protobuf wrote to protos.bin, for it to judge.</summary>
internal static class Relay
{
    public static void Copy()
    {
        foreach (Way way in Way.Both)
        {
            using FileStream from = File.OpenRead("protos.bin"), to = File.Create($"{way}.bin");
            while (way.ReadDelimited(way.Over(from), 4096) is TensorData tensor)
            {
                way.WriteDelimited(way.Over(to), tensor.Name, tensor.ToPayload(), 4096, null);
            }
        }
    }
}

/// <summary>TensorIO's synchronous or asynchronous methods, on streams that refuse the others.
/// </summary>
internal sealed class Way(bool waits)
{
    public static readonly Way[] Both = [new(false), new(true)];

    public WatchedStream Over(Stream inner) => new(inner)
    {
        Seekable = false,
        MostPerRead = 1001,
        Gate = waits ? WatchedStream.Yield : null,
    };

    public void Write(Stream stream, string? name, Payload payload)
    {
        if (waits)
        {
            TensorIO.WriteProtoAsync(stream, name, payload).GetAwaiter().GetResult();
            return;
        }
        TensorIO.WriteProto(stream, name, payload);
    }

    public void WriteDelimited(
        Stream stream, string? name, Payload payload, int size, Reporter? progress)
    {
        if (waits)
        {
            TensorIO.WriteDelimitedProtoAsync(stream, name, payload, size, progress)
                .GetAwaiter().GetResult();
            return;
        }
        TensorIO.WriteDelimitedProto(stream, name, payload, size, progress);
    }

    public TensorData Read(
        Stream stream, long? size = null, Func<TensorInfo, nint>? reserve = null,
        CancellationToken token = default) => waits
        ? TensorIO.ReadProtoAsync(stream, size, reserve, cancellationToken: token)
            .GetAwaiter().GetResult()
        : TensorIO.ReadProto(stream, size, reserve, cancellationToken: token);

    public TensorData? ReadDelimited(Stream stream, int size) => waits
        ? TensorIO.ReadDelimitedProtoAsync(stream, bufferSize: size).GetAwaiter().GetResult()
        : TensorIO.ReadDelimitedProto(stream, bufferSize: size);

    public override string ToString() => waits ? "async" : "sync";
}
