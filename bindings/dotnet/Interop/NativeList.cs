using System.Collections;

namespace OnnxSize.Interop;

/// <summary>A view of a native list, so that a million tensors cost nothing until they are read.
/// </summary>
internal sealed class NativeList<T>(Func<ulong> count, Func<ulong, T> item) : IReadOnlyList<T>
{
    public int Count => (int)count();

    public T this[int index]
    {
        get
        {
            Argument.Index(index, Count);
            return item(Call.Unsigned(index));
        }
    }

    public IEnumerator<T> GetEnumerator()
    {
        for (ulong i = 0; i < count(); i++)
        {
            yield return item(i);
        }
    }

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();
}
