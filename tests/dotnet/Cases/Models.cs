// Opening, binding, planning and writing. whole.onnx is protobuf's own output for the model that
// skeleton.onnx and split.onnx become.
using OnnxSize;

using static Cases.Support;

namespace Cases;

internal static class Models
{
    private static readonly byte[] Whole = File.ReadAllBytes("whole.onnx");

    public static async Task OpensFromEverySource()
    {
        byte[] prefixed = [1, 2, 3, .. Whole];
        var seekable =
            new WatchedStream(new MemoryStream(prefixed) { Position = 3 }) { MostPerRead = 7 };
        var forward = new WatchedStream(new MemoryStream(Whole)) { Seekable = false };
        var awaited = new WatchedStream(new MemoryStream(Whole)) { Gate = WatchedStream.Yield };
        nint native = System.Runtime.InteropServices.Marshal.AllocHGlobal(Whole.Length);
        System.Runtime.InteropServices.Marshal.Copy(Whole, 0, native, Whole.Length);
        Model[] models =
        [
            Model.Open("whole.onnx"),
            Model.Open(prefixed.AsMemory(3)),
            Model.Open(seekable),
            Model.Open(forward),
            await Model.OpenAsync(awaited),
            Model.Open(native, Whole.Length),
        ];
        Require(Directory.GetFiles("temporary").Length == 2);
        foreach (Model model in models)
        {
            Require(OneFile(model).SequenceEqual(Whole));
            model.Dispose();
        }
        Require(!seekable.Disposed && !forward.Disposed && !awaited.Disposed);
        Require(Directory.GetFiles("temporary").Length == 0);
    }

    public static void FindsDataInAFolderOrThroughAResolver()
    {
        byte[] split = File.ReadAllBytes("split.onnx");
        using (Model model = Model.Open(split, new OpenOptions { BaseDirectory = "." }))
        {
            Require(OneFile(model).SequenceEqual(Whole));
        }
        List<WatchedStream> opened = [];
        Stream Resolve(string location)
        {
            opened.Add(new WatchedStream(new MemoryStream(File.ReadAllBytes(location))));
            return opened[^1];
        }
        using (Model model = Model.Open(split, new OpenOptions { Resolver = Resolve }))
        {
            Require(OneFile(model).SequenceEqual(Whole));
        }
        Require(opened.Count > 0 && opened.TrueForAll(stream => stream.Disposed));

        using Model absent = Model.Open(split, new OpenOptions { Resolver = _ => null });
        Fails(ErrorStatus.NotFound, "weights", () => OneFile(absent));
        using Model broken = Model.Open(
            split, new OpenOptions { Resolver = _ => throw new TimeoutException("too\nslow") });
        Throws<TimeoutException>(() => OneFile(broken));
        Require(broken.Check().Problems.Single().Message.Contains("too slow"));
        Fails(ErrorStatus.NotFound, "nothing", () => broken.Find("nothing"));
    }

    public static unsafe void BindsEveryKindOfPayload()
    {
        float[] weights = Weights();
        byte[] bytes = BytesOf(weights);
        using Model model = Model.Open("skeleton.onnx");
        Require(model.Find("w").Storage == TensorStorage.Missing);
        fixed (float* first = weights)
        {
            nint address = (nint)first;
            Action[] ways =
            [
                () => model.Bind("w", weights),
                () => model.Bind("w", weights.AsMemory()),
                () => model.Bind("w", (ReadOnlyMemory<byte>)bytes),
                () => model.Bind("w", address, bytes.Length),
                () =>
                    model.Bind("w", Payload.From(new MemoryStream([9, .. bytes]), 1, bytes.Length)),
                () => model.Bind(
                    model.Find("w").Index, Payload.From(weights).WithShape(Rows, Columns)),
            ];
            foreach (Action bind in ways)
            {
                model.Bind("w", new float[Elements]);
                bind();
                Require(OneFile(model).SequenceEqual(Whole));
            }
        }
    }

    public static void RefusesAPayloadThatDoesNotMatch()
    {
        using Model model = Model.Open("skeleton.onnx");
        Fails(ErrorStatus.Argument, "int32", () => model.Bind("w", new int[Elements]));
        Fails(ErrorStatus.Argument, "\"w\"", () => model.Bind("w", new float[Elements - 1]));
        Fails(ErrorStatus.Argument, "\"w\"", () => model.Bind("w", Array.Empty<float>()));
        Fails(ErrorStatus.Argument, "shape", () =>
            model.Bind("w", Payload.From(Weights()).WithShape(Columns, Rows)));
        Fails(ErrorStatus.Argument, "empty", () =>
            model.Add("new", Payload.From(Array.Empty<float>()).WithShape(9)));
        Fails(ErrorStatus.Argument, "\"new\"", () =>
            model.Add("new", Payload.From(new float[8]).WithShape(9)));
        Fails(ErrorStatus.NotFound, "other", () => model.Bind("other", Weights()));
        Require(model.Measure().MissingBytes == Elements * sizeof(float));
        Fails(ErrorStatus.Argument, "int32", () => model.Bind("bias", new int[Columns]));
        Throws<ArgumentException>(() => model.Bind("w\0x", Weights()));
        Throws<ArgumentOutOfRangeException>(() => model.Bind(99, Payload.From(Weights())));
        Throws<ArgumentOutOfRangeException>(() => model.CreatePlan(new() { Threshold = -1 }));
    }

    public static void FailuresCarryTheNativeStatusAndMessage()
    {
        Fails(ErrorStatus.NotFound, "absent.onnx", () => Model.Open("absent.onnx"));
        Fails(ErrorStatus.Truncated, "1,000", () => Model.Open(Whole.AsMemory(0, 1000)));
        var empty = Throws<OnnxSizeException>(() => Model.Open(Memory<byte>.Empty));
        Require(empty.Message.Contains("empty"), empty.Message);
        Require(Throws<OnnxSizeException>(() => Model.Open(0, 100)).Status == ErrorStatus.Argument);
        Fails(ErrorStatus.Format, "HTML", () => Model.Open("<!DOCTYPE html><html>"u8.ToArray()));
        Fails(ErrorStatus.Limit, "MaxTensors", () => Model.Open(Whole, new() { MaxTensors = 1 }));
        Fails(ErrorStatus.Limit, "MaxDepth", () => Model.Open(Whole, new() { MaxDepth = 1 }));
        Fails(ErrorStatus.Limit, "MaxLocation", () =>
            Model.Open("split.onnx", new() { MaxLocation = 1 }));
        using Model model = Model.Open(Whole);
        Throws<TooLargeException>(() => model.Save("never.onnx", new() { Limit = 10 }));
        Require(!File.Exists("never.onnx"));

        using Model skeleton = Model.Open("skeleton.onnx");
        using Plan plan = skeleton.CreatePlan();
        var sink = new MemoryStream();
        Require(plan.Warnings.Single().Contains("\"w\""));
        Fails(ErrorStatus.NoData, "\"w\"", () => plan.Write(0, sink, 1));
        Require(
            Faults<OnnxSizeException>(plan.WriteAsync(0, sink, 1)).Status == ErrorStatus.NoData);
        Require(sink.Length == 0);
    }

    public static async Task EveryWayOutGivesTheSavedBytes()
    {
        using Model model = Model.Open(Whole);
        using Plan plan = model.CreatePlan(Always with { Name = "m.onnx", ShardSize = 9000 });
        Require(plan.Save("csharp").Files.SequenceEqual(plan.Files) && plan.Files.Count == 3);
        for (int output = 0; output < plan.Files.Count; output++)
        {
            byte[] saved = File.ReadAllBytes(Path.Combine("csharp", plan.Files[output].Name));
            MemoryStream pushed = new(), pulled = new();
            WatchedStream sync = new(pushed), async = new(pulled) { Gate = WatchedStream.Yield };
            TransferProgress syncLast = default, asyncLast = default;
            plan.Write(output, sync, 100, new Reporter(progress => syncLast = progress));
            await plan.WriteAsync(
                output, async, 100, new Reporter(progress => asyncLast = progress));
            Require(pushed.ToArray().SequenceEqual(saved) && pulled.ToArray().SequenceEqual(saved));
            Require(sync.Largest <= 100 && async.Largest <= 100);
            Require(syncLast == new TransferProgress(
                saved.Length, saved.Length) && asyncLast == syncLast);

            using Stream reader = plan.OpenRead(output);
            Require(reader.Length == saved.Length && reader.Seek(
                -33, SeekOrigin.End) == saved.Length - 33);
            byte[] tail = new byte[50];
            Require(await reader.ReadAsync(tail) == 33 && tail[..33].SequenceEqual(saved[^33..]));
            reader.Position = saved.Length + 1;
            Require(reader.ReadByte() == -1);
        }
    }

    public static async Task AnAsynchronousWriteHoldsNoThread()
    {
        using Model model = Model.Open(Whole);
        using Plan plan = model.CreatePlan();
        var gate = new TaskCompletionSource<bool>();
        int waiting = 0;
        Task Wait()
        {
            Interlocked.Increment(ref waiting);
            return gate.Task;
        }
        MemoryStream[] sinks = [.. Enumerable.Range(0, 500).Select(_ => new MemoryStream())];
        Task[] writes =
            [.. sinks.Select(sink => plan.WriteAsync(0, new WatchedStream(sink) { Gate = Wait }))];
        Require(waiting == sinks.Length);
#if NET
        Require(ThreadPool.ThreadCount == 0);
#endif
        gate.SetResult(true);
        await Task.WhenAll(writes);
        Require(sinks.All(sink => sink.ToArray().SequenceEqual(Whole)));
    }

    public static void ManyThreadsShareAPlanAndItsStream()
    {
        var source = new WatchedStream(
            new MemoryStream(Whole))
        { MostPerRead = 99, Before = () => Thread.Yield() };
        using Model model = Model.Open(source);
        using Plan plan = model.CreatePlan();
        Parallel.For(0, 16, _ => Require(ReadAll(plan.OpenRead(0)).SequenceEqual(Whole)));
    }

    public static void OptionsAndCallbacksReachThePlanner()
    {
        using Model model = Model.Open(Whole);
        TensorPlacement[] Placed(PlanOptions options)
        {
            using Plan plan = model.CreatePlan(options);
            return [.. plan.Tensors];
        }
        TensorPlacement[] chosen = Placed(Always with
        {
            Place = tensor => tensor.Name == "constant" ? Placement.Inline : null,
            Locate = (tensor, shard) => $"{tensor.Name}-{shard}.bin",
        });
        Require(chosen[0] is { Placement: Placement.Inline, Reason: PlacementReason.Caller });
        Require(chosen[1] is { Location: "w-0.bin", Output: 1, Offset: 0, Shares: null });
        Require(Placed(new() { FilePerTensor = true })[0].Location!.Contains("constant"));

        Payload tied = Payload.From(Weights());
        model.Add("first", tied);
        model.Add("second", tied);
        Require(Placed(Always)[^1].Shares == model.Find("first").Index);
        Require(Placed(Always with { NoSharing = true })[^1].Shares is null);
        Require(Placed(Always with { Dedup = true })[^1].Shares == model.Find("w").Index);

        using Model split = Model.Open("split.onnx");
        Require(split.CreatePlan(new() { KeepRefs = true }).Tensors[1].Location == "weights");
    }

    public static void AnExceptionInACallbackComesOutAsItself()
    {
        var mine = new FormatException();
        void Raises(Action action) => Require(Throws<FormatException>(action) == mine);
        var source = new WatchedStream(new MemoryStream(Whole));
        using Model model = Model.Open(source);
        using Plan plan = model.CreatePlan();
        var sink = new WatchedStream(Stream.Null) { Before = () => throw mine };
        Raises(() => plan.Write(0, sink, 10));
        Require(sink.Calls == 1);
        Raises(() => model.Save("csharp/m.onnx", progress: new Reporter(_ => throw mine)));
        Raises(() => model.CreatePlan(new() { Place = _ => throw mine }));
        Raises(() => model.CreatePlan(new() { Locate = (_, _) => throw mine }));
        source.Before = () => throw mine;
        Raises(() => model.Save("csharp/m.onnx", null, new SaveOptions { Threads = 4 }));
        Require(Faults<FormatException>(plan.WriteAsync(0, Stream.Null)) == mine);
        source.Position = 0;
        Raises(() => Model.Open(source));
        Require(Directory.GetFileSystemEntries("csharp").Length == 0);
    }

    public static void CancellingStopsAtOnceAndKeepsTheOldModel()
    {
        File.Copy("whole.onnx", "csharp/m.onnx");
        Model.Recover("csharp/m.onnx");
        using Model model = Model.Open("csharp/m.onnx");
        using Plan plan = model.CreatePlan();
        void Cancels(Action<Stream, Reporter, CancellationToken> action, Func<Task>? gate = null)
        {
            using var stop = new CancellationTokenSource();
            var sink = new WatchedStream(Stream.Null) { Before = stop.Cancel, Gate = gate };
            var error = Throws<OperationCanceledException>(() =>
                action(sink, new Reporter(_ => stop.Cancel()), stop.Token));
            Require(error.CancellationToken == stop.Token && sink.Calls <= 1);
        }
        Cancels((_, progress, token) => model.Save("csharp/m.onnx", Always, null, progress, token));
        Cancels((sink, _, token) => plan.Write(0, sink, 10, null, token));
        Cancels(
            (sink, _, token) => plan.WriteAsync(0, sink, 10, null, token).GetAwaiter().GetResult(),
            WatchedStream.Yield);
        Require(File.ReadAllBytes(Directory.GetFileSystemEntries("csharp").Single()).SequenceEqual(
            Whole));
    }
}
