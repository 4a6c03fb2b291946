// Cases CLASS.METHOD: runs one case in a folder that test_dotnet.py has filled, and prints what it
// returns as JSON, under the names that the command uses.
using System.Reflection;
using System.Text.Json;
using System.Text.Json.Serialization;

string[] name = args[0].Split('.');
object? result = Type.GetType($"Cases.{name[0]}", throwOnError: true)!
    .GetMethod(name[1])!.Invoke(null, BindingFlags.DoNotWrapExceptions, null, null, null);
if (result is Task task)
{
    await task;
    result = null;
}
var json = new JsonSerializerOptions
{
    PropertyNamingPolicy = JsonNamingPolicy.SnakeCaseLower,
    DefaultIgnoreCondition = JsonIgnoreCondition.WhenWritingNull,
    Converters = { new JsonStringEnumConverter(JsonNamingPolicy.SnakeCaseLower) },
};
Console.WriteLine(JsonSerializer.Serialize(result, json));
