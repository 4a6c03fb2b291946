using System.Numerics;

namespace OnnxSize.Interop;

/// <summary>Strides in bytes that stay inside their memory. The library is not told how long that
/// is, so only the binding can check.</summary>
internal sealed class StridedView
{
    public StridedView(long[] shape, long[] strides, long offset, long width, long memoryBytes)
    {
        if (strides.Length != shape.Length)
        {
            throw new ArgumentException(
                $"There are {shape.Length} dimensions but {strides.Length} strides.",
                nameof(strides));
        }
        Strides = new long[shape.Length];
        if (shape.Contains(0))
        {
            return;
        }
        BigInteger lowest = offset, highest = offset;
        for (int i = 0; i < shape.Length; i++)
        {
            BigInteger reach = (BigInteger)strides[i] * (shape[i] - 1);
            lowest += BigInteger.Min(reach, 0);
            highest += BigInteger.Max(reach, 0);
        }
        if (lowest < 0 || highest >= memoryBytes / width)
        {
            throw new ArgumentException(
                $"The view reaches from element {lowest} to {highest}, but the payload holds "
                + $"{memoryBytes / width}.", nameof(strides));
        }
        Start = offset * width;
        Strides = [.. strides.Select((stride, i) => shape[i] == 1 ? 0 : stride * width)];
    }

    /// <summary>The bytes before the first element.</summary>
    public long Start { get; }

    public long[] Strides { get; }
}
