/* libonnxsize: measure an ONNX model exactly, make it fit protobuf's 2 GiB limit, and stream it
 * out or load it without copying a weight.
 *
 *     onnxsize_error error;
 *     if (onnxsize_save("huge.onnx", "fits.onnx", NULL, NULL, &error) != ONNXSIZE_OK)
 *         fprintf(stderr, "%s\n", error.message);
 *
 * That is the whole job. Step by step it is:
 *
 *     open or build -> bind -> measure -> plan -> write (push), read (pull) or save (files)
 *     open -> read the graph, or detach it for your own parser -> map each weight
 *
 * Rules that hold for every call:
 *
 * - Arguments go: handle, inputs, options, results, error. `options` and `error` may be NULL.
 *   After a failure a handle result is NULL. Every *_free accepts NULL.
 * - A struct that begins with `struct_size` may grow at its end in later releases. Fill options
 *   with their *_init function; zero any other struct and set `struct_size`, results included.
 * - A pointer argument is needed only during the call, unless it is marked "borrowed".
 * - A callback returns 0 to go on. Anything else stops the work with ONNXSIZE_ERROR_CALLBACK (or
 *   _CANCELLED, from a progress callback) and comes back as `error.code`. Callbacks run on the
 *   calling thread unless they are marked thread-safe, and must not call back into the handle that
 *   called them, except to read it.
 * - Calls that take a const handle may run on many threads at once.
 * - Text and paths are UTF-8. Functions and callbacks use the platform's C calling convention.
 * - The library never aborts, prints or keeps global state.
 * - Every call works on a thread with 32 KiB of stack, plus whatever your callbacks need.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_H
#define ONNXSIZE_H

#include <stddef.h>
#include <stdint.h>

#ifndef ONNXSIZE_API
#define ONNXSIZE_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Status and errors ---------------------------------------------------------------------- */

typedef int32_t onnxsize_status;

enum {
    ONNXSIZE_OK = 0,
    ONNXSIZE_ERROR_ARGUMENT = 1,    /* the call is wrong: NULL, out of range, a wrong length */
    ONNXSIZE_ERROR_MEMORY = 2,      /* an allocation failed */
    ONNXSIZE_ERROR_IO = 3,          /* the system failed; `code` is an errno value */
    ONNXSIZE_ERROR_CALLBACK = 4,    /* a callback failed; `code` is what it returned */
    ONNXSIZE_ERROR_CANCELLED = 5,   /* the progress callback asked to stop */
    ONNXSIZE_ERROR_FORMAT = 6,      /* the input is not ONNX, or contradicts itself */
    ONNXSIZE_ERROR_TRUNCATED = 7,   /* a model, data file or stream ends too soon */
    ONNXSIZE_ERROR_TOO_LARGE = 8,   /* no allowed placement brings the model within the limit */
    ONNXSIZE_ERROR_LIMIT = 9,       /* the input passes a max_* of onnxsize_open_options */
    ONNXSIZE_ERROR_NOT_FOUND = 10,  /* no such tensor or file */
    ONNXSIZE_ERROR_AMBIGUOUS = 11,  /* several tensors have that name */
    ONNXSIZE_ERROR_NO_DATA = 12,    /* a tensor has a shape and no bytes */
    ONNXSIZE_ERROR_REFUSED = 13,    /* it would be unsafe: a path, an address, a file in use */
    ONNXSIZE_ERROR_INTERRUPTED = 14 /* a save to this path was killed: see onnxsize_recover */
};

/* Written only when a call fails, so it needs no initialization. Its layout never changes. */
typedef struct onnxsize_error {
    onnxsize_status status;
    int32_t code;       /* the callback's or the system's own code, or 0 */
    char message[2040]; /* what, where and what to do: valid UTF-8 with no control characters */
} onnxsize_error;

/* A message that suggests an option calls it by its name in this header. A command or a binding
 * gives its own names in a list of these, which ends with a NULL `term`:
 *
 *     {{"ONNXSIZE_PLAN_KEEP_REFS", "--keep-refs"}, {"shard_size", "--shard-size"}, {NULL, NULL}}
 */
typedef struct onnxsize_spelling {
    const char *term;
    const char *spelling;
} onnxsize_spelling;

/* ---- One call for the whole job ------------------------------------------------------------- */

/* The largest model that every protobuf reader accepts: no field may pass INT32_MAX - 16. It is
 * both a constant and a macro, because binding generators skip such macros. */
static const uint64_t ONNXSIZE_LIMIT = 2147483631;
#define ONNXSIZE_LIMIT UINT64_C(2147483631)

/* Stands for an index, offset or size that does not apply or is not known. */
static const uint64_t ONNXSIZE_NONE = 0xffffffffffffffffU;
#define ONNXSIZE_NONE UINT64_MAX

/* Where a model's bytes are. Sizes are exact, and finding them reads no weights. */
typedef struct onnxsize_sizes {
    uint32_t struct_size;
    uint16_t fits;         /* 1 if model_bytes <= limit */
    uint16_t fits_inline;  /* 1 if inline_bytes <= limit */
    uint64_t limit;        /* as given */
    uint64_t model_bytes;  /* serialized size as it stands, with bound payloads inline */
    uint64_t graph_bytes;  /* the same for the main GraphProto */
    uint64_t inline_bytes; /* serialized size with the data of every tensor inline */
    uint64_t tensor_count;
    uint64_t tensor_bytes;            /* the next four together */
    uint64_t constant_bytes;          /* tensors of Constant nodes, in any graph or function */
    uint64_t initializer_bytes;       /* initializers that are not inputs of their graph */
    uint64_t input_initializer_bytes; /* initializers that are also inputs */
    uint64_t other_tensor_bytes;      /* sparse initializers, other attributes, defaults */
    uint64_t external_bytes;          /* the part of tensor_bytes in external data */
    uint64_t missing_bytes;           /* the part that has no data yet */
    uint64_t mappable_bytes;          /* the part that lies raw and aligned, to be used in place */
} onnxsize_sizes;

typedef struct onnxsize_plan_options onnxsize_plan_options;
typedef struct onnxsize_write_options onnxsize_write_options;

/* Measures a serialized model against ONNXSIZE_LIMIT. */
ONNXSIZE_API onnxsize_status onnxsize_measure(const void *bytes, size_t size, onnxsize_sizes *sizes,
                                              onnxsize_error *error);

/* Saves the model at `from` to `to`, which may be the same path, so that it fits. */
ONNXSIZE_API onnxsize_status onnxsize_save(const char *from, const char *to,
                                           const onnxsize_plan_options *plan_options,
                                           const onnxsize_write_options *write_options,
                                           onnxsize_error *error);

/* ---- Callbacks and sources ------------------------------------------------------------------ */

/* As realloc, with the same alignment; a `size` of 0 frees `memory`. Wherever an allocator is
 * taken, the struct is copied, `user` is borrowed, and NULL means the C library's. Its layout never
 * changes. */
typedef struct onnxsize_allocator {
    void *(*reallocate)(void *user, void *memory, size_t size);
    void *user;
} onnxsize_allocator;

/* A sink is your write callback. It takes all of the bytes or fails. It is not called again after
 * it has failed. */
typedef int32_t (*onnxsize_sink_fn)(void *user, const void *bytes, size_t size);

/* Reads `*size` bytes at `offset`. After a partial read it lowers `*size`, and is asked for the
 * rest. Setting `*size` to 0 means that the bytes have run out. */
typedef int32_t (*onnxsize_read_fn)(void *user, uint64_t offset, void *buffer, size_t *size);

/* Told how many bytes are done, at least every few MiB. Returns non-zero to cancel. */
typedef int32_t (*onnxsize_progress_fn)(void *user, uint64_t done, uint64_t total);

enum { ONNXSIZE_SEVERITY_WARNING = 0, ONNXSIZE_SEVERITY_ERROR = 1 };

/* Receives one warning or problem, as text like onnxsize_error's. */
typedef int32_t (*onnxsize_report_fn)(void *user, int32_t severity, const char *message);

enum {
    ONNXSIZE_SOURCE_THREAD_SAFE = 1, /* a save may call `read` from several threads at once */
    ONNXSIZE_SOURCE_ERRNO = 2,       /* `read` returns errno values: report ONNXSIZE_ERROR_IO */
    ONNXSIZE_SOURCE_LINK = 4,        /* a symbolic or hard link, which onnx refuses as data */
    ONNXSIZE_SOURCE_CHEAP = 8 /* calls of `read` cost little: ask for pieces that stay in cache */
};

/* Bytes that can be read at any offset: `data`, or else `read`. Whoever takes a source copies the
 * struct and borrows what it points to. The bytes must not change meanwhile. */
typedef struct onnxsize_source {
    uint32_t struct_size;
    uint32_t flags; /* ONNXSIZE_SOURCE_* */
    uint64_t size;
    const char *name; /* for messages; may be NULL */
    const void *data;
    onnxsize_read_fn read;
    void *user;
    /* Set for a file that the library opened, so you can map it. Leave them zero in your own. */
    const char *path; /* absolute and without links; NULL if it is no such file */
    intptr_t handle;  /* with `path`: its descriptor, or on Windows its HANDLE; do not close it */
} onnxsize_source;

/* ---- Opening a model ------------------------------------------------------------------------ */

/* A source and the index of its tensors. Opening reads structure and skips every payload. */
typedef struct onnxsize_model onnxsize_model;

enum { ONNXSIZE_ROOT_MODEL = 0, ONNXSIZE_ROOT_GRAPH = 1, ONNXSIZE_ROOT_TENSOR = 2 };

enum {
    /* Follow references to addresses in this process. Never set it for a stranger's model. */
    ONNXSIZE_OPEN_TRUST_ADDRESSES = 1,
    /* A save may call the allocator, the resolver and its sources from several threads at once. */
    ONNXSIZE_OPEN_THREAD_SAFE = 2
};

/* Fills `source`, which arrives zeroed with its `struct_size` set, for a data file. `location` is
 * relative, uses '/', and has no "." or ".." in it. A file may be opened many times. On failure
 * the resolver may set `error->status` and `error->message` to explain. */
typedef int32_t (*onnxsize_resolve_fn)(void *user, const char *location, onnxsize_source *source,
                                       onnxsize_error *error);

/* Called once for each source that `resolve` filled. */
typedef void (*onnxsize_close_fn)(void *user, onnxsize_source *source);

typedef struct onnxsize_open_options {
    uint32_t struct_size;
    uint32_t flags;        /* ONNXSIZE_OPEN_* */
    int32_t root;          /* ONNXSIZE_ROOT_*: the message that the source holds */
    uint32_t max_depth;    /* nested messages, three for each subgraph: 4,096 */
    uint64_t max_tensors;  /* tensors, and separately graphs and functions: 8,000,000 */
    uint64_t max_location; /* bytes in a data file's location: 4,096 */
    uint64_t read_size;    /* least bytes to ask of `read`: 512; raise it if each call is slow */
    const onnxsize_allocator *allocator; /* also serves the model's plans and readers */
    onnxsize_resolve_fn resolve;         /* NULL: the model's folder, if it has one */
    onnxsize_close_fn close;             /* may be NULL */
    void *user;                          /* for both; borrowed until the model is freed */
    const onnxsize_spelling *spellings;  /* for the model and its plans; borrowed; may be NULL */
    const void *reserved_pointer;
} onnxsize_open_options;

/* Each *_init takes `sizeof *options` and fills in the defaults. */
ONNXSIZE_API void onnxsize_open_options_init(onnxsize_open_options *options, size_t size);

/* The source, or `bytes`, is borrowed until the model is freed. */
ONNXSIZE_API onnxsize_status onnxsize_model_open(const onnxsize_source *source,
                                                 const onnxsize_open_options *options,
                                                 onnxsize_model **model, onnxsize_error *error);
ONNXSIZE_API onnxsize_status onnxsize_model_open_memory(const void *bytes, size_t size,
                                                        const onnxsize_open_options *options,
                                                        onnxsize_model **model,
                                                        onnxsize_error *error);

/* Free a model after its plans and readers. */
ONNXSIZE_API void onnxsize_model_free(onnxsize_model *model);

/* ---- Looking at a model --------------------------------------------------------------------- */

/* Element types, numbered as in ONNX. Tensors of later types pass through unharmed. */
enum {
    ONNXSIZE_TYPE_UNDEFINED = 0,
    ONNXSIZE_TYPE_FLOAT = 1,
    ONNXSIZE_TYPE_UINT8 = 2,
    ONNXSIZE_TYPE_INT8 = 3,
    ONNXSIZE_TYPE_UINT16 = 4,
    ONNXSIZE_TYPE_INT16 = 5,
    ONNXSIZE_TYPE_INT32 = 6,
    ONNXSIZE_TYPE_INT64 = 7,
    ONNXSIZE_TYPE_STRING = 8,
    ONNXSIZE_TYPE_BOOL = 9,
    ONNXSIZE_TYPE_FLOAT16 = 10,
    ONNXSIZE_TYPE_DOUBLE = 11,
    ONNXSIZE_TYPE_UINT32 = 12,
    ONNXSIZE_TYPE_UINT64 = 13,
    ONNXSIZE_TYPE_COMPLEX64 = 14,
    ONNXSIZE_TYPE_COMPLEX128 = 15,
    ONNXSIZE_TYPE_BFLOAT16 = 16,
    ONNXSIZE_TYPE_FLOAT8E4M3FN = 17,
    ONNXSIZE_TYPE_FLOAT8E4M3FNUZ = 18,
    ONNXSIZE_TYPE_FLOAT8E5M2 = 19,
    ONNXSIZE_TYPE_FLOAT8E5M2FNUZ = 20,
    ONNXSIZE_TYPE_UINT4 = 21,
    ONNXSIZE_TYPE_INT4 = 22,
    ONNXSIZE_TYPE_FLOAT4E2M1 = 23,
    ONNXSIZE_TYPE_FLOAT8E8M0 = 24,
    ONNXSIZE_TYPE_UINT2 = 25,
    ONNXSIZE_TYPE_INT2 = 26,
    ONNXSIZE_TYPE_FLOAT6E2M3 = 27,
    ONNXSIZE_TYPE_FLOAT6E3M2 = 28
};

/* Which figure of onnxsize_sizes a tensor counts towards. */
enum {
    ONNXSIZE_KIND_INITIALIZER = 0,
    ONNXSIZE_KIND_INPUT_INITIALIZER = 1,
    ONNXSIZE_KIND_CONSTANT = 2,
    ONNXSIZE_KIND_OTHER = 3
};

/* Where a tensor's bytes are now. */
enum {
    ONNXSIZE_STORAGE_MISSING = 0,  /* nowhere yet: bind a payload */
    ONNXSIZE_STORAGE_RAW = 1,      /* raw_data; also a tensor with no elements */
    ONNXSIZE_STORAGE_TYPED = 2,    /* float_data, string_data and the like */
    ONNXSIZE_STORAGE_EXTERNAL = 3, /* a data file */
    ONNXSIZE_STORAGE_MEMORY = 4,   /* an address */
    ONNXSIZE_STORAGE_BOUND = 5,    /* a payload from the caller */
    ONNXSIZE_STORAGE_UNCLEAR = 6 /* the tensor contradicts itself: onnxsize_model_check says how */
};

/* Its pointers are valid until the model is freed. Text from a model can hold any bytes. */
typedef struct onnxsize_tensor {
    uint32_t struct_size;
    int32_t type; /* ONNXSIZE_TYPE_*, or a later one */
    int32_t kind;
    int32_t storage;
    uint64_t index;
    uint64_t bytes;     /* elements times their bits, rounded up; for strings, their lengths */
    uint64_t offset;    /* in `location` */
    uint64_t rank;      /* entries in `dims` */
    uint64_t name_size; /* `name` ends with a NUL, and may hold others */
    const char *name;   /* if it has none: its Constant's output, or else its attribute's name */
    const char *path;   /* the graphs that lead to it, such as "graph/loop_3.body" */
    const int64_t *dims;
    const char *location; /* its data file if storage is EXTERNAL, or NULL */
} onnxsize_tensor;

/* A large piece of a model that is not a tensor, and so can never move: a tree ensemble's list, a
 * string attribute, a doc string. Its pointers are valid until the model is freed. */
typedef struct onnxsize_bulk {
    uint32_t struct_size;
    uint32_t reserved;
    uint64_t bytes;
    const char *path;    /* as a tensor's; "model" outside every graph */
    const char *node;    /* the node's name, or else its first output; "" outside a node */
    const char *op_type; /* "" outside a node */
    const char *name;    /* of the attribute or field */
} onnxsize_bulk;

enum {
    ONNXSIZE_FILE_DATA = 0,  /* tensors refer to it */
    ONNXSIZE_FILE_MODEL = 1, /* output 0 of a plan */
    ONNXSIZE_FILE_SIDE = 2   /* a node names it, as EPContext names its compiled code */
};

/* A file that a model needs, or an output of a plan. `name` lives as long as that handle. */
typedef struct onnxsize_file {
    uint32_t struct_size;
    uint32_t reserved;
    uint64_t bytes;   /* an output's exact size; the least that a needed file must hold */
    const char *name; /* relative to the model's folder, with '/' */
    const char *path; /* where the library looks for a model's file; NULL if it has no folder */
    int64_t kind;     /* ONNXSIZE_FILE_* */
    uint64_t limit;   /* the most bytes that an output was allowed, or ONNXSIZE_NONE */
} onnxsize_file;

/* `limit` is usually ONNXSIZE_LIMIT. Needs no data file. */
ONNXSIZE_API onnxsize_status onnxsize_model_measure(const onnxsize_model *model, uint64_t limit,
                                                    onnxsize_sizes *sizes, onnxsize_error *error);

/* Every tensor, in the order of the source; added ones follow. */
ONNXSIZE_API uint64_t onnxsize_model_tensor_count(const onnxsize_model *model);
ONNXSIZE_API onnxsize_status onnxsize_model_tensor(const onnxsize_model *model, uint64_t index,
                                                   onnxsize_tensor *tensor, onnxsize_error *error);

/* The index of the one tensor with this name. A Constant also answers to its output's name. */
ONNXSIZE_API onnxsize_status onnxsize_model_find(onnxsize_model *model, const char *name,
                                                 uint64_t *index, onnxsize_error *error);

/* The largest bulk, largest first: at most 32 pieces, of 512 bytes or more. */
ONNXSIZE_API uint64_t onnxsize_model_bulk_count(const onnxsize_model *model);
ONNXSIZE_API onnxsize_status onnxsize_model_bulk(const onnxsize_model *model, uint64_t index,
                                                 onnxsize_bulk *bulk, onnxsize_error *error);

/* The files that the source refers to. One outside the allowed folder is refused. */
ONNXSIZE_API uint64_t onnxsize_model_file_count(const onnxsize_model *model);
ONNXSIZE_API onnxsize_status onnxsize_model_file(const onnxsize_model *model, uint64_t index,
                                                 onnxsize_file *file, onnxsize_error *error);

/* For each of those files: how many of its bytes the source refers to, with a shared range counted
 * once, and its size, which is ONNXSIZE_NONE if it cannot be opened. Either array may be NULL;
 * without `sizes` no file is opened. A side file is used whole, so its `used` is its size. */
ONNXSIZE_API onnxsize_status onnxsize_model_file_usage(const onnxsize_model *model, uint64_t *used,
                                                       uint64_t *sizes, onnxsize_error *error);

/* `node` is the node's name, or else its first output. Both texts last only for the call. */
typedef int32_t (*onnxsize_use_fn)(void *user, uint64_t index, const char *node,
                                   const char *op_type);

/* Calls `use` with the first node that reads each tensor, if any does. It walks the nodes once. */
ONNXSIZE_API onnxsize_status onnxsize_model_uses(const onnxsize_model *model, onnxsize_use_fn use,
                                                 void *user, onnxsize_error *error);

/* The same for the `count` tensors in `indices`, in that order. For a few it is much quicker. */
ONNXSIZE_API onnxsize_status onnxsize_model_uses_of(const onnxsize_model *model,
                                                    const uint64_t *indices, uint64_t count,
                                                    onnxsize_use_fn use, void *user,
                                                    onnxsize_error *error);

/* The readers that a model is planned or checked for. */
enum {
    ONNXSIZE_TARGET_DEFAULT = 0, /* onnx and ONNX Runtime, reading files */
    /* onnxruntime-web: as BUFFERS, with transformers.js's file names, and files that fit a
     * browser's buffer. */
    ONNXSIZE_TARGET_WEB = 1,
    /* ONNX Runtime given its data in memory: tensors of subgraphs and functions stay inline. */
    ONNXSIZE_TARGET_BUFFERS = 2
};

/* Checks the wire format, the tensors and the files that they refer to, but not the operators.
 * Gives every problem to `report` (which may be NULL) and counts those that are errors. A data file
 * that cannot be opened or read is such a problem. The status says only whether the check itself
 * could run. */
ONNXSIZE_API onnxsize_status onnxsize_model_check(const onnxsize_model *model, uint64_t limit,
                                                  onnxsize_report_fn report, void *user,
                                                  uint64_t *error_count, onnxsize_error *error);
ONNXSIZE_API onnxsize_status onnxsize_model_check_for(const onnxsize_model *model, int32_t target,
                                                      uint64_t limit, onnxsize_report_fn report,
                                                      void *user, uint64_t *error_count,
                                                      onnxsize_error *error);

/* ---- Comparing two models ------------------------------------------------------------------- */

enum {
    ONNXSIZE_DIFFERENCE_ONLY_A = 0, /* `b` is NULL */
    ONNXSIZE_DIFFERENCE_ONLY_B = 1, /* `a` is NULL */
    ONNXSIZE_DIFFERENCE_TYPE = 2,
    ONNXSIZE_DIFFERENCE_SHAPE = 3,
    ONNXSIZE_DIFFERENCE_BYTES = 4
};

typedef int32_t (*onnxsize_difference_fn)(void *user, int32_t difference, const onnxsize_tensor *a,
                                          const onnxsize_tensor *b);

typedef struct onnxsize_diff {
    uint32_t struct_size;
    uint32_t reserved;
    uint64_t equal_count;      /* pairs of tensors with the same type, shape and bytes */
    uint64_t difference_count; /* 0 if the models hold the same tensors */
    /* Bytes that `b` stores for itself and `a` holds too, under any name: what sharing saves. */
    uint64_t shareable_bytes;
} onnxsize_diff;

/* Compares the tensors of two models, however they are stored, and not their nodes. Tensors are
 * paired by path and name; those that share both are paired in order. The callbacks may be NULL. */
ONNXSIZE_API onnxsize_status onnxsize_model_diff(const onnxsize_model *a, const onnxsize_model *b,
                                                 onnxsize_difference_fn difference,
                                                 onnxsize_progress_fn progress, void *user,
                                                 onnxsize_diff *diff, onnxsize_error *error);

/* ---- Binding weights ------------------------------------------------------------------------ */

enum {
    /* Byte order. By default memory and `read` are in the host's, and a source is little-endian. */
    ONNXSIZE_PAYLOAD_LITTLE_ENDIAN = 1,
    ONNXSIZE_PAYLOAD_BIG_ENDIAN = 2,
    /* Each 2-bit, 4-bit or 6-bit element has a byte to itself, and is packed on the way out. */
    ONNXSIZE_PAYLOAD_UNPACKED = 4,
    /* A save may call `read`, `acquire` and `release` from several threads at once. */
    ONNXSIZE_PAYLOAD_THREAD_SAFE = 8,
    /* It states a `type` and a `size` but no shape, and takes that of the tensor it is bound to. */
    ONNXSIZE_PAYLOAD_FLAT = 16,
    /* Its bytes are copied during the call, and nothing is borrowed: for a small constant. */
    ONNXSIZE_PAYLOAD_COPY = 32,
    /* Its `type` may differ from the tensor's if both are DOUBLE, FLOAT, FLOAT16 or BFLOAT16.
     * Values round to nearest, ties to even. A finite one that would become infinite is an error.
     */
    ONNXSIZE_PAYLOAD_CAST = 64,
    /* As CAST, but such a value becomes the largest finite one of its sign. */
    ONNXSIZE_PAYLOAD_SATURATE = 128
};

typedef struct onnxsize_payload onnxsize_payload;

/* Called when a payload's bytes are about to be needed, with a copy of it. It may fill that copy in
 * (`data`, `strides`, `type` and so on), to produce a tensor on demand. What it points to is
 * borrowed until `release`, which follows each successful `acquire`: once the last byte is read, or
 * a reader moves to another tensor or is freed. Each thread that writes holds one payload at a
 * time, and ONNXSIZE_PLAN_DEDUP holds two. */
typedef int32_t (*onnxsize_acquire_fn)(void *user, onnxsize_payload *payload);
typedef void (*onnxsize_release_fn)(void *user);

/* Where one tensor's elements are. Set one of:
 *
 *     data              contiguous memory, which reaches a sink uncopied
 *     data and strides  a view, gathered a block at a time
 *     read              a callback that fills a range of bytes; it is asked for whole elements
 *     source            the bytes at `offset` of a source; with strides, a view of them
 *     acquire           any of these, decided when the tensor's turn comes
 *
 * The struct, `dims`, `strides` and `*source` are copied. Memory, `user` and the source's bytes are
 * borrowed for as long as the model, or a plan or reader made from it, may read them. */
struct onnxsize_payload {
    uint32_t struct_size;
    uint32_t flags; /* ONNXSIZE_PAYLOAD_* */
    int32_t type;   /* it, `rank` and `dims` must be the tensor's; UNDEFINED: not checked */
    uint32_t rank;
    uint64_t size;   /* bytes; checked against the tensor; may be 0 if `type` or `strides` is set */
    uint64_t offset; /* in `source` */
    const int64_t *dims;
    const int64_t *strides; /* in bytes, `rank` of them; may be 0 or negative */
    const void *data;       /* the first element */
    const onnxsize_source *source;
    onnxsize_read_fn read;
    onnxsize_acquire_fn acquire; /* may be NULL */
    onnxsize_release_fn release; /* may be NULL */
    void *user;                  /* for the three callbacks */
};

/* Gives a tensor a payload, replacing any data that it has. If no tensor has this name but an input
 * of the main graph does, that input becomes an initializer. Plans made earlier keep the payloads
 * that they were made with. A failed call changes nothing. */
ONNXSIZE_API onnxsize_status onnxsize_model_bind(onnxsize_model *model, const char *name,
                                                 const onnxsize_payload *payload,
                                                 onnxsize_error *error);
ONNXSIZE_API onnxsize_status onnxsize_model_bind_at(onnxsize_model *model, uint64_t index,
                                                    const onnxsize_payload *payload,
                                                    onnxsize_error *error);

/* Gives a tensor the bytes that tensor `from_index` of another model has now, wherever they lie.
 * Type and shape must be equal. `from` is borrowed as a payload's memory is. */
ONNXSIZE_API onnxsize_status onnxsize_model_bind_from(onnxsize_model *model, uint64_t index,
                                                      const onnxsize_model *from,
                                                      uint64_t from_index, onnxsize_error *error);

/* Adds an initializer to the main graph, with the payload's type and shape, in place of the input
 * of that name if there is one. A payload with no bytes adds a tensor to be bound later. A model
 * below IR version 4, where every initializer had to be an input, is raised to 4. */
ONNXSIZE_API onnxsize_status onnxsize_model_add(onnxsize_model *model, const char *name,
                                                const onnxsize_payload *payload,
                                                onnxsize_error *error);

/* ---- Planning ------------------------------------------------------------------------------- */

/* An immutable decision: each tensor's place, and each output's exact size. */
typedef struct onnxsize_plan onnxsize_plan;

enum {
    ONNXSIZE_EXTERNAL_AUTO = 0,   /* one file if it fits and nothing asks for more; else ALWAYS */
    ONNXSIZE_EXTERNAL_ALWAYS = 1, /* every safe tensor of `threshold` bytes or more moves out */
    ONNXSIZE_EXTERNAL_NEVER = 2,  /* one file, or ONNXSIZE_ERROR_TOO_LARGE */
    /* NEVER, unless another option asks for data files: for a destination that is one stream. */
    ONNXSIZE_EXTERNAL_IF_ASKED = 3
};

enum {
    ONNXSIZE_PLAN_LAST_RESORT = 1, /* if need be, move tensors that onnx.load leaves unloaded */
    ONNXSIZE_PLAN_KEEP_REFS = 2,   /* leave existing references as they are, unread */
    ONNXSIZE_PLAN_DEDUP = 4,       /* store equal contents once; reads the payloads */
    ONNXSIZE_PLAN_NO_SHARING = 8,  /* ignore shared ranges and pointers: shapes alone decide */
    ONNXSIZE_PLAN_FILE_PER_TENSOR = 16, /* one data file for each tensor, named after it */
    /* Refer to tensors in memory by address, for a back end in this process. Not for saving.
     * No data file is planned unless another option asks for one. */
    ONNXSIZE_PLAN_ADDRESSES = 32,
    /* Refer to raw bytes that already lie in a file under the destination's folder, and write only
     * the rest. Like `share`, it needs a destination: see onnxsize_model_plan. */
    ONNXSIZE_PLAN_NO_COPY = 64
};

enum {
    ONNXSIZE_PLACEMENT_INLINE = 0,
    ONNXSIZE_PLACEMENT_EXTERNAL = 1,
    ONNXSIZE_PLACEMENT_MEMORY = 2
};

/* Why a tensor is where it is. Later releases may add reasons. */
enum {
    ONNXSIZE_REASON_SINGLE_FILE = 0,     /* inline: the plan has no data files */
    ONNXSIZE_REASON_BELOW_THRESHOLD = 1, /* inline: small, and the model fits */
    ONNXSIZE_REASON_THRESHOLD = 2,       /* moved: `threshold` bytes or more */
    ONNXSIZE_REASON_TO_FIT = 3,          /* moved: smaller, but the model did not fit */
    ONNXSIZE_REASON_LAST_RESORT = 4,     /* moved: nothing else helped */
    ONNXSIZE_REASON_CALLER = 5,          /* the `place` callback chose */
    ONNXSIZE_REASON_KEPT_REFERENCE = 6,  /* ONNXSIZE_PLAN_KEEP_REFS */
    ONNXSIZE_REASON_NOT_LOADED = 7,      /* inline: onnx.load would leave it unloaded */
    ONNXSIZE_REASON_SHAPE_OPERAND = 8,   /* inline: shape inference reads it */
    ONNXSIZE_REASON_SMALL_INTEGERS = 9,  /* inline: shape arithmetic may read it */
    ONNXSIZE_REASON_SPARSE_INDICES = 10, /* inline: ONNX Runtime needs it there */
    ONNXSIZE_REASON_ATTRIBUTE = 11,      /* inline: an operator's attribute; likewise */
    ONNXSIZE_REASON_STRINGS = 12,        /* inline: strings have no raw form */
    ONNXSIZE_REASON_EMPTY = 13,          /* inline: no elements */
    ONNXSIZE_REASON_OPAQUE = 14,         /* inline: the library cannot tell its raw bytes */
    ONNXSIZE_REASON_TOO_DEEP = 15,       /* inline: a reference would nest past protobuf's limit */
    ONNXSIZE_REASON_TINY = 16,           /* inline: a reference would be larger than it is */
    ONNXSIZE_REASON_LIKE_OPERAND = 17,   /* inline: ONNX Runtime may merge it with an operand */
    ONNXSIZE_REASON_TARGET = 18,         /* inline: the target cannot load it from outside */
    ONNXSIZE_REASON_REFERRED = 19        /* outside, and not written: NO_COPY, `share` or `refer` */
};

/* `location` is valid until the plan is freed. */
typedef struct onnxsize_placement {
    uint32_t struct_size;
    uint16_t placement;   /* ONNXSIZE_PLACEMENT_* */
    uint16_t reason;      /* ONNXSIZE_REASON_* */
    uint64_t output;      /* the output that holds its raw bytes, or ONNXSIZE_NONE */
    uint64_t offset;      /* of those bytes, in that output or in `location`; or their address */
    uint64_t shares;      /* the tensor whose bytes it refers to, or ONNXSIZE_NONE */
    const char *location; /* its data file if placement is EXTERNAL, or NULL */
    const void *reserved_pointer;
} onnxsize_placement;

/* Asked once for each tensor whose bytes the format can hold outside. `*placement` arrives as -1,
 * which leaves the choice to the planner; INLINE or EXTERNAL overrules it. */
typedef int32_t (*onnxsize_place_fn)(void *user, const onnxsize_tensor *tensor, int32_t *placement);

/* Names the data file of a tensor, which falls in shard number `shard`. `*location` arrives as the
 * default, and a new one is copied before the next callback. Tensors with the same location share
 * a file. While the planner searches for a fit it may ask again, and needs the same answer. */
typedef int32_t (*onnxsize_locate_fn)(void *user, const onnxsize_tensor *tensor, uint64_t shard,
                                      const char **location);

/* Lets a tensor refer to bytes that already exist. It is called at most once for each tensor that
 * may move. Leave `*location` NULL to have the bytes written to a data file. Otherwise set it and
 * `*offset`: the model gets that reference unchanged, and the bytes are not written. The location
 * is copied before the next callback. */
typedef int32_t (*onnxsize_refer_fn)(void *user, const onnxsize_tensor *tensor,
                                     const char **location, uint64_t *offset);

/* Told of each tensor in turn, once the plan is final. */
typedef int32_t (*onnxsize_log_fn)(void *user, const onnxsize_tensor *tensor,
                                   const onnxsize_placement *placement);

struct onnxsize_plan_options {
    uint32_t struct_size;
    uint32_t flags;   /* ONNXSIZE_PLAN_* */
    int32_t external; /* ONNXSIZE_EXTERNAL_* */
    uint32_t reserved;
    uint64_t threshold; /* 1,024 */
    uint64_t limit;     /* of the model file: ONNXSIZE_LIMIT */
    /* The alignment of offsets in data files, up to 1 GiB. 0 means 64, and 64 KiB for tensors from
     * 1 MiB. If it is set and the plan is one file, it aligns the weights inside that file, and is
     * at most 64 KiB. */
    uint64_t align;
    uint64_t shard_size; /* most bytes in a data file; 0: no shards */
    const char *name;    /* of the model file, without a folder; NULL: "model.onnx" */
    /* The first data file's name. NULL means `name` and ".data", or a free name if that one is in
     * use. One that ends in ".safetensors" gives safetensors files. */
    const char *location;
    onnxsize_place_fn place; /* the callbacks may be NULL, and are used only while planning */
    onnxsize_locate_fn locate;
    onnxsize_log_fn log;
    onnxsize_report_fn report;     /* warnings */
    onnxsize_progress_fn progress; /* while payloads are read, to count or to compare them */
    void *user;
    /* Paths of other models, ended by NULL. A tensor that would move refers to equal bytes that one
     * of them keeps raw in a file under the destination's folder. */
    const char *const *share;
    onnxsize_refer_fn refer; /* asked before NO_COPY and `share` */
    int64_t target;          /* ONNXSIZE_TARGET_* */
};

ONNXSIZE_API void onnxsize_plan_options_init(onnxsize_plan_options *options, size_t size);

/* Gives a plan whose model file is within the limit, or fails. It needs neither data files nor
 * bound payloads, unless ONNXSIZE_PLAN_DEDUP is set. The model is borrowed until the plan is
 * freed. */
ONNXSIZE_API onnxsize_status onnxsize_plan_create(const onnxsize_model *model,
                                                  const onnxsize_plan_options *options,
                                                  onnxsize_plan **plan, onnxsize_error *error);

/* Free a plan after its readers. */
ONNXSIZE_API void onnxsize_plan_free(onnxsize_plan *plan);

/* The files that the plan will write: the model, then its data files. */
ONNXSIZE_API uint64_t onnxsize_plan_output_count(const onnxsize_plan *plan);
ONNXSIZE_API onnxsize_status onnxsize_plan_output(const onnxsize_plan *plan, uint64_t output,
                                                  onnxsize_file *file, onnxsize_error *error);

/* The files that the new model needs besides the outputs: those that it refers to, and side
 * files. */
ONNXSIZE_API uint64_t onnxsize_plan_file_count(const onnxsize_plan *plan);
ONNXSIZE_API onnxsize_status onnxsize_plan_file(const onnxsize_plan *plan, uint64_t index,
                                                onnxsize_file *file, onnxsize_error *error);

/* The model's tensors as they were when the plan was made. Either result may be NULL. */
ONNXSIZE_API uint64_t onnxsize_plan_tensor_count(const onnxsize_plan *plan);
ONNXSIZE_API onnxsize_status onnxsize_plan_tensor(const onnxsize_plan *plan, uint64_t index,
                                                  onnxsize_tensor *tensor,
                                                  onnxsize_placement *placement,
                                                  onnxsize_error *error);

/* Fails unless every tensor has data and every data file that must be read is there, and whole.
 * A save, and writing output 0, begin with this. */
ONNXSIZE_API onnxsize_status onnxsize_plan_verify(const onnxsize_plan *plan, onnxsize_error *error);

/* ---- Writing: push and pull ----------------------------------------------------------------- */

enum {
    ONNXSIZE_SYNC_AUTO = 0, /* flush to the disk when a save replaces something */
    ONNXSIZE_SYNC_ALWAYS = 1,
    ONNXSIZE_SYNC_NEVER = 2
};

enum {
    ONNXSIZE_WRITE_FORCE = 1, /* replace files even if another model uses them */
    /* Where renaming is impossible: open each file once and write it in place, in order. A crash
     * leaves broken files. A file that the source needs is still refused. */
    ONNXSIZE_WRITE_DIRECT = 2,
    /* Afterwards, remove the data files that the replaced model used and no model uses now. */
    ONNXSIZE_WRITE_PRUNE = 4
};

struct onnxsize_write_options {
    uint32_t struct_size;
    int32_t sync;     /* saves: ONNXSIZE_SYNC_* */
    uint32_t threads; /* saves: 0 chooses; 1 starts none */
    uint32_t reserved;
    uint64_t chunk_size; /* most bytes in one call of a sink or a stream's `read`: 1 MiB */
    const onnxsize_allocator *allocator; /* for streams, a writer, and onnxsize_save's model */
    onnxsize_progress_fn progress;       /* the callbacks may be NULL */
    onnxsize_report_fn report;           /* saves: warnings, such as data files left unused */
    void *user;
    uint64_t flags;                     /* saves: ONNXSIZE_WRITE_* */
    const onnxsize_spelling *spellings; /* for the same calls as `allocator`; may be NULL */
    const void *reserved_pointer;
};

ONNXSIZE_API void onnxsize_write_options_init(onnxsize_write_options *options, size_t size);

/* Plans a model as one file and pushes it to a sink. Options that need a second file are refused
 * before the first byte, with ONNXSIZE_ERROR_ARGUMENT. Unless `plan` is NULL it receives the plan,
 * to inspect and free. If `sink` is NULL it only plans. */
ONNXSIZE_API onnxsize_status onnxsize_model_write(const onnxsize_model *model,
                                                  onnxsize_sink_fn sink, void *user,
                                                  const onnxsize_plan_options *plan_options,
                                                  const onnxsize_write_options *write_options,
                                                  onnxsize_plan **plan, onnxsize_error *error);

/* Pushes a whole output to a sink. Fails before the first byte if any tensor has no data. */
ONNXSIZE_API onnxsize_status onnxsize_plan_write(const onnxsize_plan *plan, uint64_t output,
                                                 onnxsize_sink_fn sink, void *user,
                                                 const onnxsize_write_options *options,
                                                 onnxsize_error *error);

/* Pushes a range of an output, which needs only the payloads inside it. */
ONNXSIZE_API onnxsize_status onnxsize_plan_write_range(const onnxsize_plan *plan, uint64_t output,
                                                       uint64_t offset, uint64_t size,
                                                       onnxsize_sink_fn sink, void *user,
                                                       const onnxsize_write_options *options,
                                                       onnxsize_error *error);

/* Pulls any range of an output, or of one tensor's raw little-endian bytes. Reading consecutive
 * ranges takes linear time. Use a reader on one thread at a time. It borrows its plan or model. */
typedef struct onnxsize_reader onnxsize_reader;

ONNXSIZE_API onnxsize_status onnxsize_reader_open_output(const onnxsize_plan *plan, uint64_t output,
                                                         onnxsize_reader **reader,
                                                         onnxsize_error *error);
ONNXSIZE_API onnxsize_status onnxsize_reader_open_tensor(const onnxsize_model *model,
                                                         uint64_t index, onnxsize_reader **reader,
                                                         onnxsize_error *error);

/* Where a tensor's raw little-endian bytes lie. If `data` and `source` are both NULL, the bytes are
 * not stored in that form (they are typed, strided, byte-swapped or made on demand): use
 * onnxsize_reader_read. */
typedef struct onnxsize_range {
    uint32_t struct_size;
    uint32_t reserved;
    uint64_t offset; /* in `source` */
    uint64_t size;
    const void *data;              /* the first byte, if they are in memory; or NULL */
    const onnxsize_source *source; /* the model's, a data file or a bound one; or NULL */
} onnxsize_range;

/* As onnxsize_reader_open_tensor, and tells where the bytes lie, for a runtime that maps or reads
 * files itself. For a pointer to the bytes, onnxsize_model_map is simpler. A data file is found by
 * the model's path rules, and stays open until the reader is freed. */
ONNXSIZE_API onnxsize_status onnxsize_reader_open_range(const onnxsize_model *model, uint64_t index,
                                                        onnxsize_range *range,
                                                        onnxsize_reader **reader,
                                                        onnxsize_error *error);

/* Reads `*size` bytes at `offset`, and lowers `*size` only at the end. */
ONNXSIZE_API onnxsize_status onnxsize_reader_read(onnxsize_reader *reader, uint64_t offset,
                                                  void *buffer, size_t *size,
                                                  onnxsize_error *error);
ONNXSIZE_API void onnxsize_reader_free(onnxsize_reader *reader);

/* ---- Loading: weights in place, and the small message --------------------------------------- */

typedef struct onnxsize_mapping {
    uint32_t struct_size;
    uint32_t copied; /* 1 if the bytes were typed, misaligned, or not in a file or memory */
    uint64_t size;
    const void *data; /* read-only, and valid until the model is freed */
    const void *reserved_pointer;
} onnxsize_mapping;

/* Points to a tensor's raw little-endian bytes, at a multiple of `align`: a power of two up to 1
 * GiB, or 0 for the alignment of one element. Each file is mapped once, and no descriptor is held
 * for it. A file that has changed since the model was opened is refused. Do not write into one that
 * is mapped. */
ONNXSIZE_API onnxsize_status onnxsize_model_map(const onnxsize_model *model, uint64_t index,
                                                uint64_t align, onnxsize_mapping *mapping,
                                                onnxsize_error *error);

enum {
    /* For a loader that puts every weight back. Small tensors and typed values stay in the message
     * if it fits with them, and large raw ones leave it even if shape inference would read them. A
     * tensor that had a data_location field has the key "data_location" in its reference. */
    ONNXSIZE_DETACH_TO_LOAD = 1
};

/* Pushes the model without its weights: a message that any protobuf parser takes, and that needs no
 * data file. Each weight has the external location "#INDEX-KEY", so `strtoull(location + 1, NULL,
 * 10)` is its index in `model`. `key` tells one model's weights from another's: at most 64
 * letters, digits, '-' and '_', or NULL. */
ONNXSIZE_API onnxsize_status onnxsize_model_detach(const onnxsize_model *model, const char *key,
                                                   uint32_t flags, onnxsize_sink_fn sink,
                                                   void *user, onnxsize_error *error);

enum {
    ONNXSIZE_ATTACH_EDITED = 1,  /* weights or their uses were removed on purpose: allow that */
    ONNXSIZE_ATTACH_CAST = 2,    /* a weight's type may have changed, as ONNXSIZE_PAYLOAD_CAST */
    ONNXSIZE_ATTACH_SATURATE = 4 /* likewise, as ONNXSIZE_PAYLOAD_SATURATE */
};

/* Undoes onnxsize_model_detach. `model` was opened from the detached message, perhaps edited. Binds
 * each of its tensors that was detached from `from` with this `key`, unless it has been given
 * raw_data since. `from` is borrowed as a payload's memory is, and its side files are the model's
 * too.
 *
 * A tool that looks for a weight's value finds none, and may drop or merge the weight by mistake.
 * So this is refused if a node that read a weight no longer does, unless the graph was only cut at
 * new inputs or outputs. */
ONNXSIZE_API onnxsize_status onnxsize_model_attach(onnxsize_model *model,
                                                   const onnxsize_model *from, const char *key,
                                                   uint32_t flags, onnxsize_error *error);

/* ---- Writing tensors as they come ----------------------------------------------------------- */

/* A save for an exporter that learns of its tensors one at a time: add each, then commit the model
 * that refers to them. Use a writer on one thread at a time. */
typedef struct onnxsize_writer onnxsize_writer;

/* A sink for several files. Each file's bytes come in order, and the model's come last. */
typedef int32_t (*onnxsize_output_fn)(void *user, const char *name, const void *bytes, size_t size);

/* A writer that gives its files to `output`; onnxsize_writer_open_file saves to a path. The options
 * are copied, and their callbacks' `user` is borrowed until the writer is freed. */
ONNXSIZE_API onnxsize_status onnxsize_writer_open(onnxsize_output_fn output, void *user,
                                                  const onnxsize_plan_options *plan_options,
                                                  const onnxsize_write_options *write_options,
                                                  onnxsize_writer **writer, onnxsize_error *error);

/* Writes a payload now, and borrows nothing. Unless `type` is UNDEFINED, the payload is cast to
 * that type. The model refers to it by the placement's `location`, which is valid until the writer
 * is freed, and `offset`. Each such reference must be in a tensor of this `name`, or have the
 * offset as its first key. If it fails after it has begun to write, the
 * writer can only be freed. */
ONNXSIZE_API onnxsize_status onnxsize_writer_add(onnxsize_writer *writer, const char *name,
                                                 int32_t type, const onnxsize_payload *payload,
                                                 onnxsize_placement *placement,
                                                 onnxsize_error *error);

/* Plans and saves the model. Added tensors stay where they were written, unless readers need them
 * inline, and the model's other tensors are placed as a save would place them. Unless `plan` is
 * NULL it receives the plan, to inspect and free. */
ONNXSIZE_API onnxsize_status onnxsize_writer_commit(onnxsize_writer *writer,
                                                    const onnxsize_model *model,
                                                    onnxsize_plan **plan, onnxsize_error *error);

/* Before a commit, this abandons the save, and the folder is as it was. */
ONNXSIZE_API void onnxsize_writer_free(onnxsize_writer *writer);

/* ---- Files (absent, with onnxsize_save, from a build without the `os` option) --------------- */

/* The file stays open until the model is freed. Data files are looked for in its folder. */
ONNXSIZE_API onnxsize_status onnxsize_model_open_file(const char *path,
                                                      const onnxsize_open_options *options,
                                                      onnxsize_model **model,
                                                      onnxsize_error *error);

/* Closes that file early. The model and its plans can still be listed, and reading them fails. Call
 * it while they have no readers. */
ONNXSIZE_API void onnxsize_model_close_file(onnxsize_model *model);

/* Makes locations relative to `folder`, in place of any resolver; NULL or "" keeps the present
 * folder. Side files stay beside a model that came from a file.
 * If the model has one data file, `folder` may be that file, under any name. Unless `allowed` is
 * NULL, locations and links may also lead to anywhere under that folder. Call it while the model
 * has no plans or readers. */
ONNXSIZE_API onnxsize_status onnxsize_model_set_folder(onnxsize_model *model, const char *folder,
                                                       const char *allowed, onnxsize_error *error);

/* The plan that a save to `path` would make now. The path's last part replaces `options->name`,
 * and its folder decides what NO_COPY and `share` can refer to and which names are free. If
 * that save would be refused, `report` is warned. */
ONNXSIZE_API onnxsize_status onnxsize_model_plan(const onnxsize_model *model, const char *path,
                                                 const onnxsize_plan_options *options,
                                                 onnxsize_plan **plan, onnxsize_error *error);

/* Plans for `path` and saves. Unless `plan` is NULL it receives the plan, to inspect and free. */
ONNXSIZE_API onnxsize_status onnxsize_model_save(const onnxsize_model *model, const char *path,
                                                 const onnxsize_plan_options *plan_options,
                                                 const onnxsize_write_options *write_options,
                                                 onnxsize_plan **plan, onnxsize_error *error);

/* Saves every output in `folder` under its planned name. A save replaces and never appends, may be
 * made in place, and after a failure leaves the old files as they were. It refuses to change bytes
 * that another model uses. */
ONNXSIZE_API onnxsize_status onnxsize_plan_save(const onnxsize_plan *plan, const char *folder,
                                                const onnxsize_write_options *options,
                                                onnxsize_error *error);

/* A writer that saves to `path`, with the guarantees of onnxsize_model_save. */
ONNXSIZE_API onnxsize_status onnxsize_writer_open_file(const char *path,
                                                       const onnxsize_plan_options *plan_options,
                                                       const onnxsize_write_options *write_options,
                                                       onnxsize_writer **writer,
                                                       onnxsize_error *error);

/* `file` lasts only for the call. Its `name` is relative to the folder, and `bytes` is its size. */
typedef int32_t (*onnxsize_found_fn)(void *user, const onnxsize_file *file);

/* Calls `found` for each model under a folder (ONNXSIZE_FILE_MODEL), and then for each file there
 * that is named like data and that no model uses (ONNXSIZE_FILE_DATA), both in order of name. */
ONNXSIZE_API onnxsize_status onnxsize_survey(const char *folder,
                                             const onnxsize_open_options *options,
                                             onnxsize_found_fn found, void *user,
                                             onnxsize_error *error);

/* Finishes a save to `path` that was killed, if there is one. Every save does so first; call it
 * yourself before opening a model that you will save in place. `allocator` may be NULL. */
ONNXSIZE_API onnxsize_status onnxsize_recover(const char *path, const onnxsize_allocator *allocator,
                                              onnxsize_error *error);

/* Opens a regular file as a source, for payloads to point into. Close it once nothing borrows
 * it. */
ONNXSIZE_API onnxsize_status onnxsize_source_open_file(const char *path,
                                                       const onnxsize_allocator *allocator,
                                                       onnxsize_source *source,
                                                       onnxsize_error *error);
ONNXSIZE_API void onnxsize_source_close_file(onnxsize_source *source);

/* ---- Tensor streams, with no model ---------------------------------------------------------- */

/* Writes a payload as raw little-endian bytes. Without a `type` they are `size` plain bytes. */
ONNXSIZE_API onnxsize_status onnxsize_stream_write(const onnxsize_payload *payload,
                                                   onnxsize_sink_fn sink, void *user,
                                                   const onnxsize_write_options *options,
                                                   onnxsize_error *error);

/* Reads exactly `size` raw bytes into `data`, and puts elements of `type` in the host's byte order.
 * `read` is asked for them in order, so it can ignore its offset. */
ONNXSIZE_API onnxsize_status onnxsize_stream_read(int32_t type, void *data, uint64_t size,
                                                  onnxsize_read_fn read, void *user,
                                                  const onnxsize_write_options *options,
                                                  onnxsize_error *error);

/* The size of a payload as a TensorProto, and that TensorProto. `name` may be NULL. */
ONNXSIZE_API onnxsize_status onnxsize_stream_proto_size(const char *name,
                                                        const onnxsize_payload *payload,
                                                        uint64_t *size, onnxsize_error *error);
ONNXSIZE_API onnxsize_status onnxsize_stream_write_proto(const char *name,
                                                         const onnxsize_payload *payload,
                                                         onnxsize_sink_fn sink, void *user,
                                                         const onnxsize_write_options *options,
                                                         onnxsize_error *error);

/* Sets `*data` to room for `tensor->bytes` bytes. `tensor` is valid only during the call, and has
 * its name only if that came before the data, as it does with raw_data. */
typedef int32_t (*onnxsize_reserve_fn)(void *user, const onnxsize_tensor *tensor, void **data);

/* Reads a TensorProto of `size` bytes, and not one more (ONNXSIZE_NONE: to the stream's end), into
 * memory from `reserve`, in the host's byte order. Its type and shape must precede its data.
 * Strings, segments and references are refused. */
ONNXSIZE_API onnxsize_status onnxsize_stream_read_proto(uint64_t size, onnxsize_reserve_fn reserve,
                                                        onnxsize_read_fn read, void *user,
                                                        const onnxsize_write_options *options,
                                                        onnxsize_error *error);

/* ---- Names and version ---------------------------------------------------------------------- */

enum {
    ONNXSIZE_NAMES_STATUS = 0,
    ONNXSIZE_NAMES_TYPE = 1,
    ONNXSIZE_NAMES_KIND = 2,
    ONNXSIZE_NAMES_STORAGE = 3,
    ONNXSIZE_NAMES_PLACEMENT = 4,
    ONNXSIZE_NAMES_REASON = 5,
    ONNXSIZE_NAMES_SEVERITY = 6,
    ONNXSIZE_NAMES_FILE = 7,
    ONNXSIZE_NAMES_TARGET = 8,
    ONNXSIZE_NAMES_DIFFERENCE = 9,
    ONNXSIZE_NAMES_REASON_TEXT = 10 /* not a name: the reason in a few words, for people */
};

/* A constant's name as JSON and the bindings give it: its last part in lower case, such as
 * "too_large", "bfloat16" or "shape_operand". NULL if there is no such constant. */
ONNXSIZE_API const char *onnxsize_name(int32_t names, int32_t value);

/* Bits in one element; 0 for strings and for types that this release does not know. */
ONNXSIZE_API uint32_t onnxsize_type_bits(int32_t type);

/* Reads a size as people type it: "4096", "4096 bytes", "1.5GB" or "2 GiB". */
ONNXSIZE_API onnxsize_status onnxsize_parse_size(const char *text, uint64_t *bytes,
                                                 onnxsize_error *error);

#define ONNXSIZE_VERSION_MAJOR 1
#define ONNXSIZE_VERSION_MINOR 2
#define ONNXSIZE_VERSION_PATCH 0
#define ONNXSIZE_VERSION                                                                           \
    (ONNXSIZE_VERSION_MAJOR * 10000 + ONNXSIZE_VERSION_MINOR * 100 + ONNXSIZE_VERSION_PATCH)

/* ONNXSIZE_VERSION of the library that is running. */
ONNXSIZE_API uint32_t onnxsize_version(void);

#ifdef __cplusplus
}
#endif

#include "onnxsize/builder.h"
#include "onnxsize/graph.h"

#endif /* ONNXSIZE_H */
