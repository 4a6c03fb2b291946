// Asynchronous saves, payloads that change on the way out, and the writer.
using OnnxSize;

using static Cases.Support;

namespace Cases;

internal static class Changing
{
    private static readonly byte[] Whole = File.ReadAllBytes("whole.onnx");

    public static async Task SaveAsyncReturnsAtOnceAndCanBeCancelled()
    {
        using Model model = Model.Open("skeleton.onnx");
        using var gate = new ManualResetEventSlim();
        using var cancel = new CancellationTokenSource();
        model.Bind("w", Payload.Lazy(ElementType.Float, [Rows, Columns], () =>
        {
            gate.Wait();
            return Payload.From(Weights());
        }));
        Task cancelled = model.SaveAsync("csharp/m.onnx", cancellationToken: cancel.Token);
        cancel.Cancel();
        gate.Set();
        Faults<OperationCanceledException>(cancelled);
        Require(cancelled.IsCanceled && Directory.GetFileSystemEntries("csharp").Length == 0);

        await model.SaveAsync("m.onnx");
        using Plan plan = model.CreatePlan();
        await plan.SaveAsync("csharp");
        Require(File.ReadAllBytes("m.onnx").SequenceEqual(Whole));
        Require(File.ReadAllBytes("csharp/model.onnx").SequenceEqual(Whole));
    }

    public static async Task AStreamTakesOneFile()
    {
        using Model model = Model.Open("split.onnx");
        MemoryStream first = new(), second = new();
        Fails(ErrorStatus.Argument, "a single file", () => model.Save(first, Always));
        model.Save(first);
        await model.SaveAsync(new WatchedStream(second) { Gate = WatchedStream.Yield });
        Require(first.ToArray().SequenceEqual(Whole) && second.ToArray().SequenceEqual(Whole));
    }

    public static void PruneRemovesWhatTheOldModelUsed()
    {
        using Model model = Model.Open("split.onnx");
        model.Save("split.onnx", new() { External = ExternalMode.Never }, new() { Prune = true });
        Require(!File.Exists("weights") && File.ReadAllBytes("split.onnx").SequenceEqual(Whole));
    }

    public static async Task UnpackedElementsArePacked()
    {
        Payload nibbles = Payload.From(new byte[] { 1, 2, 3, 4, 5, 6 }).AsUnpacked(ElementType.UInt4);
        MemoryStream raw = new(), sync = new(), later = new();
        TensorIO.Write(raw, nibbles.AsStrided([3, 2], [1, 3]));
        Require(raw.ToArray().SequenceEqual(new byte[] { 0x41, 0x52, 0x63 }));
        TensorIO.WriteProto(sync, "n", nibbles);
        await TensorIO.WriteProtoAsync(later, "n", nibbles);
        Require(sync.ToArray().AsSpan().EndsWith(new byte[] { 0x21, 0x43, 0x65 }));
        Require(later.ToArray().SequenceEqual(sync.ToArray()));
        Throws<ArgumentException>(() => Payload.From(Weights()).AsUnpacked(ElementType.Int4));
        Throws<ArgumentException>(() => nibbles.AsUnpacked(ElementType.Float));
    }

    public static void ACastIsAskedForAndOverflowIsAnError()
    {
        double[] values = [.. Weights().Select(value => (double)value)];
        using Model model = Model.Open("skeleton.onnx");
        Fails(ErrorStatus.Argument, "Payload.WithCast", () => model.Bind("w", values));
        model.Bind("w", Payload.From(values).WithCast());
        Require(OneFile(model).SequenceEqual(Whole));
        Payload lazy = Payload.Lazy(ElementType.Double, [Rows, Columns], () => Payload.From(values));
        model.Bind("w", lazy.WithCast());
        Require(OneFile(model).SequenceEqual(Whole));

        values[0] = -1e300;
        Require(Throws<OnnxSizeException>(() => OneFile(model)).Message.Contains("\"w\""));
        model.Bind("w", lazy.WithCast(saturate: true));
        Require(BitConverter.ToSingle(ReadAll(model.OpenTensor(1))) == float.MinValue);
    }

    public static void AWriterChangesNothingUntilItCommits()
    {
        using (ModelWriter abandoned = ModelWriter.Create("csharp/m.onnx"))
        {
            abandoned.Add("w", Payload.From(Weights()));
        }
        Require(Directory.GetFileSystemEntries("csharp").Length == 0);
        using ModelWriter writer = ModelWriter.Create("csharp/m.onnx");
        Export(writer);
    }

    public static void AWriterTakesStreams()
    {
        List<WatchedStream> streams = [];
        Stream Create(string name)
        {
            streams.Add(new(new FileStream($"csharp/{name}", FileMode.CreateNew, FileAccess.Write, FileShare.Read, 1)));
            return streams[^1];
        }
        using ModelWriter writer = ModelWriter.Create(Create, new() { Name = "m.onnx" });
        Export(writer);
        Require(streams.Count == 2 && streams.TrueForAll(stream => stream.Disposed));
    }

    private static void Export(ModelWriter writer)
    {
        double[] values = [.. Weights().Select(value => (double)value)];
        (string, long) place = writer.Add(
            "w", Payload.From(values).WithShape(Rows, Columns).WithCast(), ElementType.Float);
        Collect();
        // An exporter would put the reference in its own message.
        using Model skeleton = Model.Open("skeleton.onnx");
        using Plan referring = skeleton.CreatePlan(new()
        {
            Place = tensor => tensor.Name == "w" ? Placement.External : Placement.Inline,
            Refer = _ => place,
        });
        using Model model = Model.Open(ReadAll(referring.OpenRead(0)));
        TensorPlacement saved = writer.Commit(model).Tensors[1];
        Require((saved.Location, saved.Offset) == place);
        using Model result = Model.Open("csharp/m.onnx");
        Require(OneFile(result).SequenceEqual(Whole));
    }
}

/// <summary>test_dotnet.py compares the result with numpy's.</summary>
internal static class Casting
{
    public static void Transposed()
    {
        using FileStream file = File.OpenRead("transposed.f64");
        using Model model = Model.Open("half.onnx");
        model.Bind("w", Payload.From(file, 0, file.Length).WithType(ElementType.Double)
            .AsStrided([Rows, Columns], [1, Rows]).WithCast());
        model.Save("cast.onnx");
    }
}
