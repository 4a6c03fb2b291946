// Benchmark OUT [TENSORS [MIB [THREADS]]]: exports 96 tensors of 32 MiB from native memory to
// OUT and OUT.data, and prints the seconds from opening the model to the end of the save.
using System.Diagnostics;
using System.Globalization;
using System.Runtime.InteropServices;

using OnnxSize;

int Argument(int index, int usual) =>
    index < args.Length ? int.Parse(args[index], CultureInfo.InvariantCulture) : usual;

int count = Argument(1, 96);
int bytes = Argument(2, 32) << 20;
var weights = new nint[count];
for (int i = 0; i < count; i++)
{
    weights[i] = Marshal.AllocHGlobal(bytes);
    unsafe
    {
        new Span<float>((void*)weights[i], bytes / sizeof(float)).Fill(i + 1);
    }
}

// As in tests/bench/meter.h: the save gets pages that the host has already backed.
nuint room = nuint.Parse(
    Environment.GetEnvironmentVariable("BENCH_ROOM") ?? "0", CultureInfo.InvariantCulture);
unsafe
{
    void* pages = NativeMemory.Alloc(room);
    NativeMemory.Fill(pages, room, 1);
    NativeMemory.Free(pages);
}

// IR version 8, an empty graph named "g", and opset 17.
byte[] skeleton = [0x08, 0x08, 0x3A, 0x03, 0x12, 0x01, 0x67, 0x42, 0x02, 0x10, 0x11];
var clock = Stopwatch.StartNew();
using (Model model = Model.Open(skeleton))
{
    for (int i = 0; i < count; i++)
    {
        model.Add($"w{i}", Payload.From(weights[i], bytes).WithType(ElementType.Float));
    }
    model.Save(
        args[0],
        new PlanOptions { External = ExternalMode.Always },
        new SaveOptions { Sync = SyncMode.Never, Threads = Argument(3, 0) });
}
Console.WriteLine(clock.Elapsed.TotalSeconds.ToString("F4", CultureInfo.InvariantCulture));
