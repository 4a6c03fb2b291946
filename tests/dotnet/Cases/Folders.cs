// What a folder's files hold, what a save refers to, and what it may replace.
using System.Runtime.InteropServices;

using OnnxSize;

using static Cases.Support;

namespace Cases;

internal static class Folders
{
    private const int WeightBytes = Elements * sizeof(float);
    private const int ConstantBytes = Columns * sizeof(float);
    private static readonly byte[] Whole = File.ReadAllBytes("whole.onnx");

    public static void NoCopyRefersToTheSource()
    {
        using Model model = Model.Open("whole.onnx");
        PlanOptions options = Always with { NoCopy = true };
        using Plan plan = model.CreatePlanFor("small.onnx", options);
        Require(plan.Files.Single() is { Name: "small.onnx", Kind: FileKind.Model });
        Require(plan.Needs.Single() is { Name: "whole.onnx", Kind: FileKind.Data });
        Require(plan.Tensors[1] is { Reason: PlacementReason.Referred, Output: null });
        Require(plan.Tensors[1].Offset == Whole.AsSpan().IndexOf(BytesOf(Weights())));
        Require(!File.Exists("small.onnx"));
        SaveResult saved = model.Save("small.onnx", options);
        Require(saved.Files.SequenceEqual(plan.Files) && saved.Needs.SequenceEqual(plan.Needs));
        Require(Joined("small.onnx").SequenceEqual(Whole));
    }

    public static void ShareRefersToEqualBytesOfOtherModels()
    {
        using Model model = Model.Open(Whole);
        SaveResult saved = model.Save("m.onnx", new() { Share = ["skeleton.onnx", "split.onnx"] });
        Require(saved.Tensors[1] is { Location: "weights", Reason: PlacementReason.Referred });
        Require(saved.Files.Count == 1 && Joined("m.onnx").SequenceEqual(Whole));
        Fails(ErrorStatus.NotFound, "absent.onnx", () =>
            model.Save("m.onnx", new() { Share = ["split.onnx", "absent.onnx"] }));
        Throws<ArgumentNullException>(() => model.Save("m.onnx", new() { Share = [null!] }));
    }

    public static void ReferNamesBytesThatLieElsewhere()
    {
        File.WriteAllBytes("checkpoint", [.. new byte[64], .. BytesOf(Weights())]);
        using Model model = Model.Open(Whole);
        SaveResult saved = model.Save("m.onnx", Always with
        {
            Refer = tensor => tensor.Name == "w" ? ("checkpoint", 64) : null,
        });
        Require(saved.Needs.Single() is { Name: "checkpoint", Bytes: 64 + WeightBytes });
        Require(saved.Files[1].Bytes == ConstantBytes && Joined("m.onnx").SequenceEqual(Whole));
        Throws<FormatException>(() =>
            model.CreatePlan(Always with { Refer = _ => throw new FormatException() }));
    }

    public static void OnlyForceReplacesAnotherModelsData()
    {
        using Model model = Model.Open("skeleton.onnx");
        model.Bind("w", Weights(1));
        PlanOptions options = Always with { Location = "weights", Threshold = WeightBytes };
        Fails(ErrorStatus.Refused, "split.onnx", () => model.Save("m.onnx", options));
        Require(File.ReadAllBytes("weights").SequenceEqual(BytesOf(Weights())));
        model.Save("m.onnx", options, new SaveOptions { Force = true });
        Require(File.ReadAllBytes("weights").SequenceEqual(BytesOf(Weights(1))));
    }

    public static void DirectWritesIntoTheFileThatIsThere()
    {
        using Model model = Model.Open(Whole);
        foreach (bool direct in new[] { false, true })
        {
            File.WriteAllBytes("csharp/m.onnx", []);
            using var old = new FileStream(
                "csharp/m.onnx", FileMode.Open, FileAccess.Read, FileShare.ReadWrite);
            model.Save("csharp/m.onnx", null, new SaveOptions { Direct = direct });
            Require(ReadAll(old).SequenceEqual(direct ? Whole : []));
        }
    }

    public static void ATargetDecidesPlacementNamesAndTheCheck()
    {
        using Model model = Model.Open("branches.onnx");
        Require(model.Check().Ok && !model.CheckFor(ReaderTarget.Web).Ok);
        using Plan plan = model.CreatePlanFor("m.onnx", Always with { Target = ReaderTarget.Web });
        Require(plan.Files[1].Name == "m.onnx_data");
        Require(plan.Tensors.Single(placed => placed.Tensor.Name == "inner")
            is { Placement: Placement.Inline, Reason: PlacementReason.Target });
        Throws<TooLargeException>(() =>
            model.CreatePlan(new() { External = ExternalMode.IfAsked, Limit = 20_000 }));
    }

    public static void MovedDataIsFoundUnderItsNewName()
    {
        File.Move("weights", "csharp/moved.bin");
        using Model lost = Model.Open("split.onnx");
        Require(lost.MeasureFiles().Single() is { UsedBytes: WeightBytes, ActualBytes: null });
        File.AppendAllText("csharp/moved.bin", "spare");
        using Model model = Model.Open("split.onnx", new() { BaseDirectory = "csharp/moved.bin" });
        Require(model.MeasureFiles().Single()
            is { File.Name: "weights", UsedBytes: WeightBytes, ActualBytes: WeightBytes + 5 });
        Require(model.Save("m.onnx", Always with { NoCopy = true }).Tensors[1].Location
            == "csharp/moved.bin");
        using Model inline = Model.Open(Whole);
        Require(inline.MeasureFiles().Count == 0);
    }

    public static void DiffTellsEachKindOfDifference()
    {
        using Model a = Model.Open(Whole), b = Model.Open("split.onnx");
        Require(a.Diff(b)
            is { Same: true, EqualCount: 2, ShareableBytes: WeightBytes + ConstantBytes });
        Throws<OperationCanceledException>(() => a.Diff(b, null, new CancellationToken(true)));
        b.Bind("w", Weights(1));
        a.Add("old", Payload.From(new int[1]));
        b.Add("new", Payload.From(new int[1]));
        a.Add("type", Payload.From(new int[2]));
        b.Add("type", Payload.From(new uint[2]));
        a.Add("shape", Payload.From(new int[2]));
        b.Add("shape", Payload.From(new int[3]));
        DiffResult diff = a.Diff(b);
        Require(diff is { Same: false, EqualCount: 1 });
        string found = string.Join(' ', diff.Differences.OrderBy(one => one.Kind)
            .Select(one => $"{one.Kind}:{one.A?.Name}:{one.B?.Name}"));
        Require(found == "OnlyA:old: OnlyB::new Type:type:type Shape:shape:shape Bytes:w:w", found);
    }

    public static void UsesNameTheNodeThatReadsEachTensor()
    {
        using Model model = Model.Open(Whole);
        model.Add("unread", Payload.From(new int[1]));
        IReadOnlyDictionary<int, TensorUse> uses = model.FindUses();
        Require(uses[model.Find("w").Index] is { Node: "sum", OpType: "Sum" });
        Require(uses[model.Find("constant").Index] is { Node: "y", OpType: "Mul" });
        Require(uses.Count == 2);
    }

    public static void ARangeTellsWhereTheBytesLie()
    {
        byte[] expected = BytesOf(Weights());
        using Model streamed = Model.Open(new MemoryStream(File.ReadAllBytes("whole.onnx")));
        (string, string)[] places = [("whole.onnx", "whole.onnx"), ("split.onnx", "weights")];
        foreach ((string path, string file) in places)
        {
            Model model = Model.Open(path);
            using TensorRange range = model.OpenRange(1)!;
            model.Dispose();
            Require(range.Path == Path.GetFullPath(file) && range.Address == 0);
            Require(File.ReadAllBytes(file).AsSpan((int)range.Offset, (int)range.Bytes)
                .SequenceEqual(expected));
#if NET
            File.Delete(file);
            byte[] there = new byte[range.Bytes];
            RandomAccess.Read(range.Handle!, there, range.Offset);
            Require(there.SequenceEqual(expected));
#endif
        }

        var memory = new WatchedMemory<float>(Weights());
        using Model skeleton = Model.Open("skeleton.onnx");
        Fails(ErrorStatus.NoData, "\"w\"", () => skeleton.OpenRange(1));
        skeleton.Bind("w", memory.Memory);
        using (TensorRange range = skeleton.OpenRange(1)!)
        {
            skeleton.Bind("w", Payload.From(new float[1]).AsStrided([Rows, Columns], [0, 0]));
            byte[] there = new byte[range.Bytes];
            Marshal.Copy(range.Address, there, 0, there.Length);
            Require(there.SequenceEqual(expected) && range is { Path: null, Handle: null });
        }
        Require(memory.Pins == 0 && skeleton.OpenRange(1) is null && streamed.OpenRange(1) is null);
    }

    private static byte[] Joined(string path)
    {
        using Model model = Model.Open(path);
        return OneFile(model);
    }
}
