using System.Runtime.InteropServices;

namespace OnnxSize.Interop;

/// <summary>The callbacks of a lazy payload. Readers that need it at the same time share one
/// product, because `release` cannot tell which of them has finished.</summary>
internal sealed unsafe class Producer(Func<Payload> produce, Action? release)
{
    private readonly object _lock = new();
    private int _holders;
    private Loan? _loan;
    private Native.Payload _product;
    private nint _block;

    [MonoPInvokeCallback(typeof(AcquireFn))]
    public static int Acquire(nint user, Native.Payload* payload)
    {
        try
        {
            Producer producer = Loan.Target<Producer>(user);
            lock (producer._lock)
            {
                if (producer._holders == 0)
                {
                    producer.Make();
                }
                producer._holders++;
                uint cast = payload->flags & Payload.CastFlags;
                *payload = producer._product;
                payload->flags |= cast;
            }
            return 0;
        }
        catch (Exception exception)
        {
            return Call.Fail(exception);
        }
    }

    [MonoPInvokeCallback(typeof(ReleaseFn))]
    public static void Release(nint user)
    {
        Producer producer = Loan.Target<Producer>(user);
        lock (producer._lock)
        {
            if (--producer._holders == 0)
            {
                producer.Drop();
            }
        }
    }

    private void Make()
    {
        Payload? payload = produce();
        try
        {
            _loan = payload?.Lend(Remember)
                ?? throw new InvalidOperationException("A lazy payload produced null.");
        }
        catch
        {
            Drop();
            throw;
        }
    }

    /// <summary>Copies the native form and what it points to, which must last until the release.
    /// </summary>
    private int Remember(Native.Payload* native, Native.Error* error)
    {
        if (native->acquire != 0)
        {
            throw new InvalidOperationException("A lazy payload produced another lazy one.");
        }
        int shapeBytes = (int)native->rank * sizeof(long);
        _block = Marshal.AllocHGlobal(sizeof(Native.Source) + 2 * shapeBytes);
        byte* free = unchecked((byte*)_block);
        _product = *native;
        _product.source = (Native.Source*)Append(ref free, native->source, sizeof(Native.Source));
        _product.dims = (long*)Append(ref free, native->dims, shapeBytes);
        _product.strides = (long*)Append(ref free, native->strides, shapeBytes);
        return 0;
    }

    private static void* Append(ref byte* free, void* from, int bytes)
    {
        if (from == null)
        {
            return null;
        }
        Buffer.MemoryCopy(from, free, bytes, bytes);
        free += bytes;
        return free - bytes;
    }

    private void Drop()
    {
        Call.Quietly(() => _loan?.Dispose());
        Marshal.FreeHGlobal(_block);
        (_loan, _block) = (null, 0);
        Call.Quietly(release);
    }
}
