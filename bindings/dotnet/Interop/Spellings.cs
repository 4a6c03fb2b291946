using System.Runtime.InteropServices;

namespace OnnxSize.Interop;

/// <summary>The options' names in the library's messages.</summary>
internal static unsafe class Spellings
{
    /// <summary>It is never freed.</summary>
    public static readonly Native.Spelling* Table = TableOf(new()
    {
        ["location"] = "PlanOptions.Location",
        ["shard_size"] = "PlanOptions.ShardSize",
        ["align"] = "PlanOptions.Align",
        ["threshold"] = "PlanOptions.Threshold",
        ["limit"] = "PlanOptions.Limit",
        ["external"] = "PlanOptions.External",
        ["target"] = "PlanOptions.Target",
        ["share"] = "PlanOptions.Share",
        ["ONNXSIZE_PLAN_LAST_RESORT"] = "PlanOptions.LastResort",
        ["ONNXSIZE_PLAN_KEEP_REFS"] = "PlanOptions.KeepRefs",
        ["ONNXSIZE_PLAN_DEDUP"] = "PlanOptions.Dedup",
        ["ONNXSIZE_PLAN_FILE_PER_TENSOR"] = "PlanOptions.FilePerTensor",
        ["ONNXSIZE_PLAN_NO_COPY"] = "PlanOptions.NoCopy",
        ["ONNXSIZE_WRITE_FORCE"] = "SaveOptions.Force",
        ["ONNXSIZE_WRITE_DIRECT"] = "SaveOptions.Direct",
        ["ONNXSIZE_WRITE_PRUNE"] = "SaveOptions.Prune",
        ["max_tensors"] = "OpenOptions.MaxTensors",
        ["max_depth"] = "OpenOptions.MaxDepth",
        ["max_location"] = "OpenOptions.MaxLocation",
        ["onnxsize_model_set_folder"] = "OpenOptions.BaseDirectory",
        ["onnxsize_model_set_folder's `allowed`"] = "OpenOptions.AllowFolder",
        ["onnxsize_model_attach"] = "Model.Attach",
        ["ONNXSIZE_ATTACH_EDITED"] = "edited: true",
        ["ONNXSIZE_ATTACH_CAST"] = "cast: true",
        ["ONNXSIZE_PAYLOAD_CAST"] = "Payload.WithCast",
        ["ONNXSIZE_PAYLOAD_SATURATE"] = "saturate: true",
    });

    private static Native.Spelling* TableOf(Dictionary<string, string> spellings)
    {
        int bytes = (spellings.Count + 1) * sizeof(Native.Spelling);
        var table = unchecked((Native.Spelling*)Marshal.AllocHGlobal(bytes));
        Native.Spelling* next = table;
        foreach ((string term, string spelling) in spellings)
        {
            *next++ = new() { term = ToNative(term), spelling = ToNative(spelling) };
        }
        *next = default;
        return table;
    }

    private static byte* ToNative(string text) =>
        unchecked((byte*)Marshal.StringToCoTaskMemUTF8(text));
}
