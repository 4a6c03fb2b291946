using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;

namespace OnnxSize.Interop;

/// <summary>Checks of arguments, which .NET Standard has no helpers for.</summary>
internal static class Argument
{
    public static void NotNull(
        [NotNull] object? value, [CallerArgumentExpression(nameof(value))] string name = "") =>
        _ = value ?? throw new ArgumentNullException(name);

    public static void NotNegative(
        long value, [CallerArgumentExpression(nameof(value))] string name = "") =>
        InRange(value >= 0, value, name, "It must not be negative.");

    public static void Positive(
        long value, [CallerArgumentExpression(nameof(value))] string name = "") =>
        InRange(value > 0, value, name, "It must be positive.");

    public static void Index(
        int value, int count, [CallerArgumentExpression(nameof(value))] string name = "") =>
        InRange(value >= 0 && value < count, value, name, "The list has no such position.");

    private static void InRange(bool holds, long value, string name, string rule)
    {
        if (!holds)
        {
            throw new ArgumentOutOfRangeException(name, value, rule);
        }
    }
}
