namespace OnnxSize.Interop;

/// <summary>The varint before a delimited message, as protobuf's WriteDelimitedTo writes it. It is
/// read a byte at a time, so that nothing after it is taken from the stream.</summary>
internal sealed class LengthPrefix
{
    private const int Bits = 7, GoesOn = 1 << Bits;
    private int _shift;

    /// <summary>The length, or null if the stream ended before the first byte.</summary>
    public long? Value { get; private set; }

    /// <summary>Where to read the next byte.</summary>
    public byte[] Next { get; } = new byte[1];

    public static byte[] Encode(long length)
    {
        List<byte> bytes = [];
        for (; length >= GoesOn; length >>= Bits)
        {
            bytes.Add((byte)(length % GoesOn + GoesOn));
        }
        return [.. bytes, (byte)length];
    }

    /// <summary>Takes the result of a read into <see cref="Next"/>, and tells whether another is
    /// needed.</summary>
    public bool Take(int got)
    {
        if (got == 0)
        {
            return Value is null ? false : throw new OnnxSizeException(
                ErrorStatus.Truncated, 0,
                "the stream ends inside the length of a TensorProto; was it cut short?");
        }
        if (_shift >= 63)
        {
            throw new OnnxSizeException(
                ErrorStatus.Format, 0,
                "the length of a TensorProto does not end; was it written as a delimited one?");
        }
        Value = (Value ?? 0) | (long)(Next[0] % GoesOn) << _shift;
        _shift += Bits;
        return Next[0] >= GoesOn;
    }
}
