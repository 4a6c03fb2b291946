// Options. One that is null takes the native library's default.
namespace OnnxSize;

/// <summary>How to open a model, and where its data files are.</summary>
public sealed record OpenOptions
{
    /// <summary>The message that the source holds.</summary>
    public RootMessage Root { get; init; }

    /// <summary>The folder that locations are relative to. By default a model file's own; memory,
    /// or a stream other than a FileStream, has none. If the model's one data file was moved or renamed, this may be that
    /// file.</summary>
    public string? BaseDirectory { get; init; }

    /// <summary>Locations and links may also lead to anywhere under this folder.</summary>
    public string? AllowFolder { get; init; }

    /// <summary>Opens data files in place of a folder. It gets a relative location with '/', and
    /// returns a new stream, which the model disposes, or null if there is no such file. It may be
    /// asked for a file many times. A stream that cannot seek is copied to a temporary file, once.
    /// </summary>
    public Func<string, Stream?>? Resolver { get; init; }

    /// <summary>The deepest nesting of messages to accept, three for each subgraph: 4,096.
    /// </summary>
    public int? MaxDepth { get; init; }

    /// <summary>The most tensors to accept: 8,000,000.</summary>
    public long? MaxTensors { get; init; }

    /// <summary>The longest location to accept, in bytes: 4,096.</summary>
    public long? MaxLocation { get; init; }

    /// <summary>The fewest bytes to ask of a stream: 512. Raise it if each read is slow.</summary>
    public int? ReadSize { get; init; }
}

/// <summary>Which tensors go to data files, and how those are laid out.</summary>
public sealed record PlanOptions
{
    /// <summary>When to use data files.</summary>
    public ExternalMode External { get; init; }

    /// <summary>Tensors of at least this many bytes move: 1,024.</summary>
    public long? Threshold { get; init; }

    /// <summary>The most bytes in the model file: <see cref="Model.Limit"/>.</summary>
    public long? Limit { get; init; }

    /// <summary>The alignment of offsets: 64, and 64 KiB for tensors from 1 MiB. If it is set and the
    /// model is one file, the weights inside that file are aligned.</summary>
    public long? Align { get; init; }

    /// <summary>The most bytes in a data file. By default there is one, of any size.</summary>
    public long? ShardSize { get; init; }

    /// <summary>The model file's name, without a folder: "model.onnx". A save to a path takes it
    /// from the path.</summary>
    public string? Name { get; init; }

    /// <summary>The first data file's name: <see cref="Name"/> and ".data", or a free name if that
    /// one is in use. One that ends in ".safetensors" gives safetensors files.</summary>
    public string? Location { get; init; }

    /// <summary>The readers that must be able to load the result.</summary>
    public ReaderTarget Target { get; init; }

    /// <summary>Refer to raw bytes that already lie in a file under the destination's folder, and
    /// write only the rest. For a save or a plan that has a path.</summary>
    public bool NoCopy { get; init; }

    /// <summary>Paths of other models. A tensor that would move refers to equal bytes that one of
    /// them keeps in a file under the destination's folder. For a save or a plan that has a path.
    /// </summary>
    public IReadOnlyList<string>? Share { get; init; }

    /// <summary>Store equal tensors once. This reads every payload.</summary>
    public bool Dedup { get; init; }

    /// <summary>Leave existing references as they are, unread.</summary>
    public bool KeepRefs { get; init; }

    /// <summary>If need be, move tensors that onnx.load leaves unloaded.</summary>
    public bool LastResort { get; init; }

    /// <summary>Give tensors that have the same range or pointer a copy each, so that shapes alone
    /// decide the layout. It concerns this model only, unlike <see cref="Share"/>.</summary>
    public bool NoSharing { get; init; }

    /// <summary>Give each tensor a data file, named after it.</summary>
    public bool FilePerTensor { get; init; }

    /// <summary>Overrules the placement of a tensor, or returns null to leave it to the planner.
    /// </summary>
    public Func<TensorInfo, Placement?>? Place { get; init; }

    /// <summary>Names the data file of a tensor, given its shard's number, or returns null for the
    /// default. It may be asked again, and must then give the same answer.</summary>
    public Func<TensorInfo, int, string?>? Locate { get; init; }

    /// <summary>Tells where the new model's readers already find a tensor's raw bytes, or returns
    /// null to have them written. The answer is trusted, and nothing is written there.</summary>
    public Func<TensorInfo, (string Location, long Offset)?>? Refer { get; init; }
}

/// <summary>How a save writes its files. The bytes are the same either way.</summary>
public sealed record SaveOptions
{
    /// <summary>When to flush to the disk.</summary>
    public SyncMode Sync { get; init; }

    /// <summary>How many threads write; 1 starts none. By default the library chooses.</summary>
    public int? Threads { get; init; }

    /// <summary>Replace files even if another model uses them.</summary>
    public bool Force { get; init; }

    /// <summary>For a folder where files cannot be renamed: write each file in place, in order. A
    /// failure then leaves broken files.</summary>
    public bool Direct { get; init; }

    /// <summary>Afterwards, remove the data files that the replaced model used and no model uses
    /// now.</summary>
    public bool Prune { get; init; }
}
