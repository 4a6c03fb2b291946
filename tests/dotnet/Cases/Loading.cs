// Mapped tensors, the small message, and data files that come from streams.
using System.IO.Compression;
using System.Text;

using OnnxSize;

using static Cases.Support;

namespace Cases;

internal static class Loading
{
    private static readonly byte[] Whole = File.ReadAllBytes("whole.onnx");

    public static void AMappedTensorOutlivesItsModel()
    {
        MappedTensor mapped;
        using (Model model = Model.Open("split.onnx"))
        {
            mapped = model.Map(model.Find("w").Index, align: 64);
            Fails(ErrorStatus.Argument, "align", () => model.Map(0, align: 3));
        }
        Collect();
        Require(!mapped.Copied && mapped.Address % 64 == 0);
        Require(mapped.AsSpan<float>().SequenceEqual(Weights()));
        Throws<InvalidCastException>(() => mapped.AsSpan<int>());
        mapped.Dispose();
        Throws<ObjectDisposedException>(() => mapped.AsSpan<float>());
    }

    public static void OnlyAnAlignedSingleFileIsUsedInPlace()
    {
        using Model plain = Model.Open("whole.onnx");
        plain.Save("aligned.onnx", new() { External = ExternalMode.Never, Align = 256 });
        using Model aligned = Model.Open("aligned.onnx");
        using MappedTensor copy = plain.Map(1, 256), inPlace = aligned.Map(1, 256);
        Require(copy.Copied && copy.AsSpan<float>().SequenceEqual(Weights()));
        Require(!inPlace.Copied && inPlace.AsSpan<float>().SequenceEqual(Weights()));
        Require(aligned.Measure() is var sizes && sizes.MappableBytes == sizes.TensorBytes);
    }

    public static void MappedMemoryStaysPinned()
    {
        var memory = new WatchedMemory<float>(Weights());
        Model model = Model.Open("skeleton.onnx");
        model.Bind("w", memory.Memory);
        using (MappedTensor mapped = model.Map(1))
        {
            model.Dispose();
            Require(!mapped.Copied && mapped.AsSpan<float>().SequenceEqual(Weights()));
        }
        Require(memory.Pins == 0);
    }

    public static void TheSmallMessageGetsItsWeightsBack()
    {
        Model source = Model.Open(Whole);
        byte[] message = source.Detach();
        Require(message.Length < Whole.Length / 10);
        using Model small = Model.Open(message), stranger = Model.Open(Whole);
        Require(small.Find("w").Location!.StartsWith($"#{source.Find("w").Index}-"));
        Fails(ErrorStatus.Refused, "\"w\"", () => small.Attach(stranger));
        Throws<OnnxSizeException>(() => OneFile(small));
        small.Attach(source);
        source.Dispose();
        Collect();
        Require(OneFile(small).SequenceEqual(Whole));
    }

    public static void AWeightThatLostItsReaderIsRefused()
    {
        using Model source = Model.Open(Whole);
        byte[] message = source.Detach();
        // The Sum node's inputs x and w become x and x.
        message[message.AsSpan().IndexOf(Encoding.ASCII.GetBytes("x\n\u0001w")) + 3] = (byte)'x';
        using Model edited = Model.Open(message);
        Fails(ErrorStatus.Refused, "edited: true", () => edited.Attach(source));
        edited.Attach(source, edited: true);
        Require(ReadAll(edited.OpenTensor(1)).SequenceEqual(BytesOf(Weights())));
    }

    public static void AFileStreamHasItsDataBesideIt()
    {
        File.Move("split.onnx", "csharp/split.onnx");
        File.Move("weights", "csharp/weights");
        using FileStream file = File.OpenRead("csharp/split.onnx");
        using (Model model = Model.Open(file))
        {
            Require(OneFile(model).SequenceEqual(Whole));
        }
        file.Position = 0;
        using Model elsewhere = Model.Open(file, new() { BaseDirectory = "." });
        Fails(ErrorStatus.NotFound, "OpenOptions.BaseDirectory", () => OneFile(elsewhere));
    }

    public static void EntriesOfAZipAreUnpackedOnce()
    {
        using (Model model = Model.Open(Whole))
        {
            model.Save("csharp/m.onnx", new() { FilePerTensor = true });
        }
        ZipFile.CreateFromDirectory("csharp", "m.zip");
        using ZipArchive zip = ZipFile.OpenRead("m.zip");
        List<string> asked = [];
        Stream? Resolve(string location)
        {
            asked.Add(location);
            return zip.GetEntry(location)?.Open();
        }
        using (Model model = Model.Open(Resolve("m.onnx")!, new() { Resolver = Resolve }))
        {
            Require(model.Check().Ok && OneFile(model).SequenceEqual(Whole));
        }
        Require(asked.Count == zip.Entries.Count && asked.Count == 3);
        Require(Directory.GetFiles("temporary").Length == 0);
    }
}
