using System.Runtime.InteropServices;

using OnnxSize;

using static Cases.Support;

namespace Cases;

/// <summary>A tensor past 2 GiB. Its element i is i, so any misplaced byte shows.</summary>
internal static class Huge
{
    private const long Count = (1L << 28) + 12345;
    private const long Bytes = Count * sizeof(long);

    public static async Task RoundTrip()
    {
        nint block = Marshal.AllocHGlobal(unchecked((nint)Bytes));
        Fill(block, factor: 1);
        Payload payload = Payload.From(block, Bytes).WithType(ElementType.Int64);
        long done = 0;
        var collecting = new Reporter(progress =>
        {
            Require(progress.Total == Bytes);
            if (progress.Done >> 28 != done >> 28)
            {
                Collect();
            }
            done = progress.Done;
        });

        using (var file = new FileStream("tensor.bin", FileMode.Create))
        {
            TensorIO.Write(file, payload, 3_000_001, collecting);
            Require(done == Bytes && file.Length == Bytes);
            Fill(block, factor: 0);
            file.Position = 0;
            await TensorIO.ReadAsync(file, block, Bytes, ElementType.Int64, 5_000_003, collecting);
            Require(IsFilled(block));

            file.SetLength(0);
            await TensorIO.WriteAsync(file, payload, progress: collecting);
            Fill(block, factor: 0);
            file.Position = 0;
            TensorIO.Read(file, block, Bytes, ElementType.Int64, int.MaxValue, collecting);
            Require(IsFilled(block) && file.Length == Bytes);

            file.SetLength(0);
            await TensorIO.WriteDelimitedProtoAsync(file, "huge", payload);
            file.Position = 0;
            TensorData tensor = (await TensorIO.ReadDelimitedProtoAsync(file))!;
            Require(IsFilled(tensor.AsMemory<long>()) && file.Position == file.Length);
            Throws<InvalidCastException>(() => tensor.AsMemory<byte>());
        }
        File.Delete("tensor.bin");

        using Model model = Model.Open("whole.onnx");
        model.Add("huge", payload);
        Require(!model.Measure().Fits);
        model.Save("huge.onnx");
    }

    private static unsafe void Fill(nint block, long factor)
    {
        for (long i = 0; i < Count; i++)
        {
            ((long*)block)[i] = i * factor;
        }
    }

    private static unsafe bool IsFilled(Memory<long> elements)
    {
        using System.Buffers.MemoryHandle pin = elements.Pin();
        return elements.Length == Count && IsFilled((nint)pin.Pointer);
    }

    private static unsafe bool IsFilled(nint block)
    {
        long i = 0;
        while (i < Count && ((long*)block)[i] == i)
        {
            i++;
        }
        return i == Count;
    }
}
