// Borrowed memory stays pinned exactly as long as something may read it, whatever is disposed or
// collected first.
using System.Runtime.CompilerServices;

using OnnxSize;

using static Cases.Support;

namespace Cases;

internal static class Lifetimes
{
    private static readonly byte[] Whole = File.ReadAllBytes("whole.onnx");

    public static void AnyOrderOfDisposalIsSafe()
    {
        int[][] orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
        foreach (int[] order in orders)
        {
            var skeleton = new WatchedMemory<byte>(File.ReadAllBytes("skeleton.onnx"));
            var weights = new WatchedMemory<float>(Weights());
            Model model = Model.Open(skeleton.Memory);
            model.Bind("w", weights.Memory);
            Plan plan = model.CreatePlan();
            Stream reader = plan.OpenRead(0);
            IDisposable[] owners = [model, plan, reader];
            Action[] uses =
            [
                () => Require(model.Measure().ModelBytes == Whole.Length),
                () => plan.Write(0, Stream.Null),
                () =>
                {
                    reader.Position = 0;
                    Require(ReadAll(reader).SequenceEqual(Whole));
                },
            ];
            for (int step = 0; step < order.Length; step++)
            {
                Require(skeleton.Pins == 1 && weights.Pins == 1);
                Array.ForEach(order[step..], alive => uses[alive]());
                owners[order[step]].Dispose();
                owners[order[step]].Dispose();
                Throws<ObjectDisposedException>(uses[order[step]]);
            }
            Require(skeleton.Pins == 0 && weights.Pins == 0);
        }
    }

    public static void BindingAgainUnpinsWhatNoPlanNeeds()
    {
        WatchedMemory<float> first = new(Weights()), second = new(Weights(1)),
            third = new(Weights(2));
        using Model model = Model.Open("skeleton.onnx");
        model.Bind("w", first.Memory);
        Plan plan = model.CreatePlan();
        model.Bind("w", second.Memory);
        Stream reader = model.OpenTensor(model.Find("w").Index);
        model.Bind("w", third.Memory);
        using (Stream output = plan.OpenRead(0))
        {
            Require(ReadAll(output).SequenceEqual(Whole));
        }
        Require(ReadAll(reader).SequenceEqual(BytesOf(Weights(1))));
        plan.Dispose();
        Require((first.Pins, second.Pins, third.Pins) == (0, 1, 1));
        reader.Dispose();
        model.Save("csharp/m.onnx");
        model.Bind("w", Weights());
        Require((second.Pins, third.Pins) == (0, 0));
    }

    public static void AFailureLeavesNothingPinned()
    {
        WatchedMemory<byte> junk = new([0xFF, 0xFF]), whole = new([.. Whole]);
        Throws<OnnxSizeException>(() => Model.Open(junk.Memory));
        Throws<OnnxSizeException>(() =>
            Model.Open(whole.Memory, new() { BaseDirectory = "absent" }));
        using Model model = Model.Open("skeleton.onnx");
        Throws<OnnxSizeException>(() => model.Bind("w", junk.Memory));
        Require(junk.Pins == 0 && whole.Pins == 0);
    }

    public static void FinalizersFreeOnlyWhatNothingNeeds()
    {
        var weights = new WatchedMemory<float>(Weights());
        OnAThreadThatEnds(() => ReadAfterTheOwnersAreGone(weights));
        Require(CollectUntil(() => weights.Pins == 0));
    }

    public static void AModelThatItsOwnResolverRefersToIsCollected()
    {
        var split = new WatchedMemory<byte>(File.ReadAllBytes("split.onnx"));
        OnAThreadThatEnds(() => AbandonACycle(split));
        Require(CollectUntil(() => split.Pins == 0));
    }

    public static async Task CollectionsDuringCallbacksChangeNothing()
    {
        MemoryStream pushed = new(), pulled = new();
        var collecting = new Reporter(_ => Collect());
        Unowned().CreatePlan().Write(
            0, new WatchedStream(pushed) { Before = Collect }, 1000, collecting);
        await Unowned().CreatePlan().WriteAsync(
            0, new WatchedStream(pulled) { Before = Collect, Gate = WatchedStream.Yield }, 1000);
        Require(pushed.ToArray().SequenceEqual(Whole) && pulled.ToArray().SequenceEqual(Whole));

        var options = new PlanOptions
        {
            Dedup = true,
            Place = _ => AfterCollecting<Placement?>(null),
            Locate = (tensor, _) => AfterCollecting($"{tensor.Name}.bin"),
        };
        Unowned().Save("csharp/m.onnx", options, null, collecting);
        Require(File.ReadAllBytes("csharp/w.bin").SequenceEqual(BytesOf(Weights())));
    }

    /// <summary>Mono takes any stale word on a stack for a reference.</summary>
    private static void OnAThreadThatEnds(Action action)
    {
        var thread = new Thread(() => action());
        thread.Start();
        thread.Join();
    }

    /// <summary>Under Mono, what a thread held can outlive the first collection after its end.
    /// </summary>
    private static bool CollectUntil(Func<bool> gone) => SpinWait.SpinUntil(() =>
    {
        Collect();
        return gone();
    }, TimeSpan.FromSeconds(10));

    private static T AfterCollecting<T>(T value)
    {
        Collect();
        return value;
    }

    /// <summary>Nothing but the model refers to its stream or its weights.</summary>
    [MethodImpl(MethodImplOptions.NoInlining)]
    private static Model Unowned(Memory<float>? weights = null)
    {
        var skeleton = new MemoryStream(File.ReadAllBytes("skeleton.onnx"));
        Model model = Model.Open(new WatchedStream(skeleton) { Before = Collect });
        model.Bind("w", weights ?? Weights());
        return model;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static (Stream, WeakReference) OnlyAReader(Memory<float> weights)
    {
        Plan plan = Unowned(weights).CreatePlan();
        return (plan.OpenRead(0), new WeakReference(plan));
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void ReadAfterTheOwnersAreGone(WatchedMemory<float> weights)
    {
        (Stream reader, WeakReference plan) = (Stream.Null, new WeakReference(null));
        OnAThreadThatEnds(() => (reader, plan) = OnlyAReader(weights.Memory));
        Require(CollectUntil(() => !plan.IsAlive) && weights.Pins == 1);
        Require(ReadAll(reader).SequenceEqual(Whole));
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void AbandonACycle(WatchedMemory<byte> split)
    {
        Model? model = null;
        model =
            Model.Open(split.Memory, new() { Resolver = _ => File.OpenRead(model!.Files[0].Name) });
        // A reader that has read holds a data file open, which its finalizer must close.
        Require(model.OpenTensor(model.Find("w").Index).ReadByte() == 0 && split.Pins == 1);
    }
}
