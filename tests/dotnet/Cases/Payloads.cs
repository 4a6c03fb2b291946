// Payloads that are gathered, fetched or made on demand, and those of another model.
using OnnxSize;

using static Cases.Support;

namespace Cases;

internal static class Payloads
{
    private static readonly byte[] Whole = File.ReadAllBytes("whole.onnx");

    public static async Task AViewIsGatheredInItsOwnOrder()
    {
        Payload six = Payload.From(new short[] { 0, 1, 2, 3, 4, 5 });
        (Payload, short[])[] views =
        [
            (six.AsStrided([3, 2], [1, 3]), [0, 3, 1, 4, 2, 5]),
            (six.AsStrided([2, 3], [-3, -1], offset: 5), [5, 4, 3, 2, 1, 0]),
            (six.AsStrided([2, 2], [0, 2], offset: 1), [1, 3, 1, 3]),
            (six.AsStrided([1, 2], [long.MaxValue, 1]).WithType(ElementType.BFloat16), [0, 1]),
            (six.AsStrided([], [], offset: 4), [4]),
            (six.AsStrided([0, 9], [99, 99], offset: 99), []),
        ];
        foreach ((Payload view, short[] expected) in views)
        {
            MemoryStream pushed = new(), pulled = new();
            TensorIO.Write(pushed, view);
            await TensorIO.WriteAsync(pulled, view);
            byte[] bytes = [.. expected.SelectMany(BitConverter.GetBytes)];
            Require(pushed.ToArray().SequenceEqual(bytes) && pulled.ToArray().SequenceEqual(bytes));
            Require(view.Bytes == bytes.Length);
        }
        using Model model = Model.Open("skeleton.onnx");
        model.Bind("w", Transposed());
        Collect();
        Require(OneFile(model).SequenceEqual(Whole));
    }

    public static void AViewStaysInsideItsMemory()
    {
        Payload six = Payload.From(new float[6]);
        void Outside(Action view) =>
            Require(Throws<ArgumentException>(view).Message.Contains("the payload holds 6"));
        Outside(() => six.AsStrided([3, 2], [1, 4]));
        Outside(() => six.AsStrided([3, 2], [1, 3], offset: 1));
        Outside(() => six.AsStrided([6], [-1], offset: 4));
        Outside(() => six.AsStrided([5], [1L << 62]));
        Throws<ArgumentException>(() => six.AsStrided([3, 2], [1]));
        Throws<ArgumentException>(() => six.AsStrided([-1], [0]));
        Throws<ArgumentException>(() => six.AsStrided([1L << 40, 1L << 40], [0, 0]));
        Payload view = six.AsStrided([2], [5]);
        Throws<InvalidOperationException>(() => view.WithShape(3));
        Throws<InvalidOperationException>(() => view.WithType(ElementType.Double));
        Throws<InvalidOperationException>(() => view.AsStrided([2], [1]));
        Throws<InvalidOperationException>(() => six.WithType(ElementType.Int4).AsStrided([2], [1]));
        Throws<InvalidOperationException>(() =>
            Payload.FromReader(8, (_, _) => { }).AsStrided([2], [1]));
    }

    public static void ALazyPayloadOfAnyKindIsMadeOnlyToBeWritten()
    {
        byte[] bytes = BytesOf(Weights());
        Func<Payload>[] kinds =
        [
            () => Payload.From(Weights()),
            () => Payload.From(bytes),
            Transposed,
            () => Payload.From(new MemoryStream([9, .. bytes]), 1, bytes.Length),
            () => Payload.FromReader(bytes.Length, (offset, block) =>
                bytes.AsSpan((int)offset, block.Length).CopyTo(block)),
        ];
        using Model model = Model.Open("skeleton.onnx");
        foreach (Func<Payload> kind in kinds)
        {
            model.Bind("w", kind());
            Require(OneFile(model).SequenceEqual(Whole));
            int made = 0, released = 0;
            model.Bind("w", LazyWeights(() => After(() => made++, kind()), () => released++));
            using Plan plan = model.CreatePlan();
            Require(model.Measure().ModelBytes == Whole.Length && made == 0);
            var sink = new MemoryStream();
            plan.Write(0, new WatchedStream(sink) { Before = Collect }, 10_000);
            Require(sink.ToArray().SequenceEqual(Whole) && (made, released) == (1, 1));
        }
    }

    public static void ASaveHoldsOneLazyPayloadAtATimeOnItsOwnThread()
    {
        using Model model = Model.Open(Whole);
        int thread = Environment.CurrentManagedThreadId;
        List<WatchedMemory<float>> made = [];
        foreach (int i in Enumerable.Range(1, 20))
        {
            model.Add($"lazy{i}", LazyWeights(() =>
            {
                Require(made.TrueForAll(memory => memory.Pins == 0));
                Require(Environment.CurrentManagedThreadId == thread);
                made.Add(new(Weights(i)));
                return Payload.From(made[^1].Memory);
            }));
        }
        model.Save("csharp/m.onnx", new() { FilePerTensor = true }, new() { Threads = 4 });
        Require(made.Count == 20 && made[^1].Pins == 0);
        Require(File.ReadAllBytes(Directory.GetFiles("csharp", "*lazy17*").Single())
            .SequenceEqual(BytesOf(Weights(17))));
    }

    public static void ReadersOfOneLazyPayloadShareIt()
    {
        var memory = new WatchedMemory<float>(Weights(1));
        int made = 0, released = 0;
        using Model model = Model.Open("skeleton.onnx");
        model.Bind("w", LazyWeights(
            () => After(() => made++, Payload.From(memory.Memory)), () => released++));
        int index = model.Find("w").Index;
        Stream first = model.OpenTensor(index), second = model.OpenTensor(index);
        Require(first.ReadByte() == 0 && second.ReadByte() == 0);
        first.Dispose();
        Require(ReadAll(second).SequenceEqual(BytesOf(Weights(1)).Skip(1)));
        second.Dispose();
        Require((made, released, memory.Pins) == (1, 1, 0));
    }

    public static void AWrongOrFailedProductSavesNothing()
    {
        var mine = new FormatException();
        int released = 0;
        using Model model = Model.Open("skeleton.onnx");
        Action Saving(Func<Payload> produce) => () =>
        {
            // A release that uses the binding, and fails, changes nothing.
            model.Bind("w", LazyWeights(produce, () => Model.Open($"absent{released++}.onnx")));
            model.Save("csharp/m.onnx");
        };
        Require(Throws<FormatException>(Saving(() => throw mine)) == mine && released == 0);
        Require(Throws<FormatException>(
            Saving(() => Payload.FromReader(4 * Elements, (_, _) => throw mine))) == mine);
        Fails(ErrorStatus.Argument, "int32", Saving(() => Payload.From(new int[Elements])));
        Fails(ErrorStatus.Argument, "\"w\"", Saving(() => Payload.From(new float[Elements - 1])));
        Fails(ErrorStatus.Argument, "\"w\"", Saving(() => Payload.From(Array.Empty<byte>())));
        Throws<InvalidOperationException>(Saving(() => null!));
        Throws<InvalidOperationException>(Saving(() => LazyWeights(Transposed)));
        Require(released == 6 && Directory.GetFileSystemEntries("csharp").Length == 0);
        Throws<ArgumentException>(() => Payload.Lazy(ElementType.String, [1], Transposed));
    }

    public static void BindsFromAModelThatIsDisposedMeanwhile()
    {
        WatchedMemory<float> bound = new(Weights());
        WatchedMemory<byte> serialized = new([.. Whole]);
        Model renamed = Model.Open("skeleton.onnx");
        renamed.Add("v", Payload.From(bound.Memory).WithShape(Rows, Columns));
        using Model model = Model.Open("skeleton.onnx");
        Fails(ErrorStatus.Argument, "shape", () => model.BindFrom("w", renamed, "constant"));
        Fails(ErrorStatus.NoData, "\"w\"", () => model.BindFrom("w", renamed));
        (Model, string?)[] lenders =
        [
            (renamed, "v"),
            (Model.Open(serialized.Memory), null),
            (Model.Open("split.onnx"), null),
        ];
        foreach ((Model from, string? name) in lenders)
        {
            model.BindFrom("w", from, name);
            from.Dispose();
            Collect();
            Require(OneFile(model).SequenceEqual(Whole));
        }
        Require((bound.Pins, serialized.Pins) == (0, 0));
        Throws<ObjectDisposedException>(() => model.BindFrom(1, renamed, 1));
    }

    private static Payload LazyWeights(Func<Payload> produce, Action? release = null) =>
        Payload.Lazy(ElementType.Float, [Rows, Columns], produce, release);

    /// <summary>The weights, from memory that holds them column by column.</summary>
    private static Payload Transposed()
    {
        float[] columns =
            [.. Enumerable.Range(0, Elements).Select(i => i % Rows * Columns + i / Rows)];
        return Payload.From(columns).AsStrided([Rows, Columns], [1, Rows]);
    }

    private static T After<T>(Action action, T value)
    {
        action();
        return value;
    }
}
