// What test_dotnet.py compares with the C header, the command, onnx and ONNX Runtime.
using System.Reflection;
using System.Reflection.Metadata;
using System.Reflection.PortableExecutable;
using System.Runtime.InteropServices;
using System.Runtime.Loader;

using OnnxSize;

using static Cases.Support;

namespace Cases;

internal static class Reports
{
    private static readonly Assembly Binding = typeof(Model).Assembly;

    public static object Abi()
    {
        Type native = Binding.GetType("OnnxSize.Interop.Native")!;
        var constants = native.GetFields().Where(field => field.Name.StartsWith('O'))
            .ToDictionary(field => field.Name, field => field.GetValue(null));
        constants["ONNXSIZE_LIMIT"] = Model.Limit;
        var callbacks = (List<Delegate>)Binding.GetType("OnnxSize.Interop.Callbacks")!
            .GetField("Kept", BindingFlags.NonPublic | BindingFlags.Static)!.GetValue(null)!;
        return new
        {
            Version = new[] { Model.NativeVersion, Binding.GetName().Version! }
                .Select(version => version.ToString(3)),
            Constants = constants,
            Enums = Binding.GetExportedTypes().Where(type => type.IsEnum).ToDictionary(
                type => type.Name,
                type => Enum.GetNames(type).ToDictionary(n => n, n => (int)Enum.Parse(type, n))),
            Structs = native.GetNestedTypes().ToDictionary(type => type.Name, type => new
            {
                Size = Marshal.SizeOf(type),
                Fields = type.GetFields().Select(field => new object[]
                {
                    field.Name, (long)Marshal.OffsetOf(type, field.Name), Describe(field.FieldType),
                }),
            }),
            Functions = native.GetMethods(BindingFlags.Public | BindingFlags.Static).ToDictionary(
                method => method.Name,
                method => Signature(
                    method.ReturnType, method.GetParameters().Select(p => p.ParameterType))),
            Callbacks = callbacks.Select(callback => new
            {
                Type = callback.GetType().Name,
                Signature = Signature(
                    callback.Method.ReturnType,
                    callback.Method.GetParameters().Select(p => p.ParameterType)),
                Method = $"{callback.Method.DeclaringType}.{callback.Method.Name}",
                Convention = callback.GetType()
                    .GetCustomAttribute<UnmanagedFunctionPointerAttribute>()?.CallingConvention,
            }),
        };
    }

    /// <summary>What a program can bind to, in this assembly and in the one named by OTHER.
    /// </summary>
    public static object Surfaces() => new[]
    {
        Binding,
        new AssemblyLoadContext(null).LoadFromAssemblyPath(
            Environment.GetEnvironmentVariable("OTHER")!),
    }.Select(assembly => assembly.GetExportedTypes().SelectMany(type => type.GetMembers()
        .Select(member => $"{type} : {type.BaseType}, {member} {Details(member)}")));

    public static object Marks()
    {
        using var image = new PEReader(File.OpenRead(Binding.Location));
        DebugDirectoryEntry entry = image.ReadDebugDirectory()
            .Single(each => each.Type == DebugDirectoryEntryType.EmbeddedPortablePdb);
        using MetadataReaderProvider provider = image.ReadEmbeddedPortablePdbDebugDirectoryData(entry);
        MetadataReader symbols = provider.GetMetadataReader();
        return new
        {
            Metadata = Binding.GetCustomAttributes<AssemblyMetadataAttribute>()
                .ToDictionary(each => each.Key, each => each.Value),
            Documents = symbols.Documents
                .Select(each => symbols.GetString(symbols.GetDocument(each).Name)).ToArray(),
        };
    }

    public static object Results()
    {
        using Model model = Model.Open("split.onnx");
        var options =
            new PlanOptions { Threshold = 8, Align = 100, ShardSize = 9000, Location = "ω" };
        return new
        {
            Sizes = model.Measure(limit: 5000),
            Tensors = model.Tensors.ToArray(),
            Bulk = model.Bulk.ToArray(),
            Files = model.Files.ToArray(),
            Usage = model.MeasureFiles(),
            Uses = model.FindUses(),
            Check = model.Check(limit: 100),
            Saved = model.Save("csharp/ünï.onnx", options, new SaveOptions { Threads = 2 }),
        };
    }

    public static void Export()
    {
        using Model model = Model.Open("skeleton.onnx");
        model.Bind("w", Weights());
        model.Bind("bias", Weights(7).AsMemory(1, Columns));
        model.Add("half", Payload.From(new[] { (Half)1.5, (Half)(-2) }));
        model.Add("brain", Payload.From(new ushort[] { 0x3FC0 }).WithType(ElementType.BFloat16));
        model.Add("nibbles", Payload.From(new byte[] { 0x21, 0x03 })
            .WithShape(3).WithType(ElementType.Int4));
        model.Add("unpacked", Payload.From(new sbyte[] { -8, 7, -1 }).AsUnpacked(ElementType.Int4));
        model.Add("scalar", Payload.From(new[] { 5L }).WithShape());
        model.Add("empty", Payload.From(Array.Empty<double>()));
        model.Save("exported.onnx", Always);

        Payload payload = Payload.From(Weights()).WithShape(Rows, Columns);
        using FileStream file = File.Create("tensor.pb");
        TensorIO.WriteProto(file, "вес", payload);
        Require(file.Length == TensorIO.ProtoSize("вес", payload));
    }

    /// <summary>What a member's own text leaves out, and a compiled call holds all the same.
    /// </summary>
    private static string? Details(MemberInfo member) => member switch
    {
        FieldInfo { IsLiteral: true } field => $"{field.GetRawConstantValue()}",
        MethodInfo method => string.Join(',', [
            $"{method.IsStatic}",
            .. method.ReturnParameter.GetRequiredCustomModifiers().Select(type => type.Name),
            .. method.GetParameters().Select(p => $"{p.Name}={p.RawDefaultValue}/{p.IsOptional}"),
        ]),
        _ => null,
    };

    private static string Signature(Type result, IEnumerable<Type> parameters) =>
        $"{Describe(result)}({string.Join(',', parameters.Select(Describe))})";

    private static string Describe(Type type) => type switch
    {
        { IsPointer: true } or { IsByRef: true } or { IsClass: true } => "pointer",
        _ when type == typeof(nint) => "pointer",
        _ when type.Name.Contains("FixedBuffer") => $"char[{Marshal.SizeOf(type)}]",
        _ => type.Name,
    };
}
