// Types that the compiler looks for by name, and .NET Standard lacks.
#if NET
using System.Runtime.CompilerServices;

// This type is part of each init accessor's signature. A library that was compiled against the
// .NET Standard assembly looks for it here when it runs with this one.
[assembly: TypeForwardedTo(typeof(IsExternalInit))]
#else
namespace System.Runtime.CompilerServices;

internal static class IsExternalInit;

[AttributeUsage(AttributeTargets.Parameter)]
internal sealed class CallerArgumentExpressionAttribute(string parameterName) : Attribute
{
    public string ParameterName => parameterName;
}
#endif
