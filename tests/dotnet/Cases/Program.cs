// Cases CLASS.METHOD: runs one case in a folder that test_dotnet.py has filled, and prints what it
// returns as JSON, under the names that the command uses. .NET Standard has no JSON, and no case
// that returns anything.
using System.Reflection;
#if NET
using System.Text.Json;
using System.Text.Json.Serialization;
#endif

string[] name = args[0].Split('.');
object? result = Type.GetType($"Cases.{name[0]}", throwOnError: true)!
    .GetMethod(name[1])!.Invoke(null, BindingFlags.DoNotWrapExceptions, null, null, null);
if (result is Task task)
{
    await task;
    result = null;
}
#if NET
if (result is not null)
{
    var json = new JsonSerializerOptions
    {
        PropertyNamingPolicy = JsonNamingPolicy.SnakeCaseLower,
        DefaultIgnoreCondition = JsonIgnoreCondition.WhenWritingNull,
        Converters = { new JsonStringEnumConverter(JsonNamingPolicy.SnakeCaseLower) },
    };
    result = JsonSerializer.Serialize(result, json);
}
#endif
Console.WriteLine(result ?? "null");
