/* What opening finds in a source: where its tensors lie, and which length prefixes enclose them.
 *
 * An index never changes once a caller has its model, so any number of threads may read it. This
 * folder writes it, with one exception: the builder binds its tensors in the index itself, through
 * ons_model_set_pointer, before it hands the model out. Later edits go to the model's own copy of
 * the tensors. */
#ifndef ONS_INDEX_RECORDS_H
#define ONS_INDEX_RECORDS_H

#include "base/map.h"
#include "index/file_list.h"
#include "schema/iterator.h"
#include "schema/tensor_rules.h"
#include "schema/types.h"

/* A frame's `kind` is a message from ONS_MODEL to ONS_TENSOR, ONS_VALUE_INFO for an input of the
 * main graph, or this for the model's ir_version field. */
enum { ONS_IR_VERSION = ONS_MESSAGE_COUNT };

/* Bits of a frame's `within`. A default is the default value of a function's attribute. */
enum { ONS_IN_FUNCTION = 1, ONS_IN_DEFAULT = 2, ONS_IN_TRAINING = 4 };

/* The first IR versions in which a model must import an opset, and an initializer need not be an
 * input. */
enum { ONS_NEEDS_OPSET = 3, ONS_FREE_INITIALIZERS = 4 };

/* A field that a save may have to change, or a message around one. Frames are in the order of the
 * source, so a parent precedes its children; frame 0 is the root. */
typedef struct ons_frame {
    uint64_t offset; /* of the content */
    uint64_t size;
    uint32_t parent;
    uint32_t item; /* by `kind`: a tensor's index; a graph's or function's scope; else a label */
    uint8_t kind;
    uint8_t number; /* of the field */
    uint8_t tag;    /* bytes in the tag */
    uint8_t prefix; /* bytes in the length; 0 if there is none */
    uint8_t within;
} ons_frame;

/* A label holds the names of a node, an attribute or a function, each in its slot and ended by a
 * NUL. ONS_OUTPUT is a node's first output. */
enum { ONS_NAME, ONS_DOMAIN, ONS_OVERLOAD, ONS_OP_TYPE, ONS_OUTPUT, ONS_LABEL_SLOTS };

typedef struct ons_label {
    const char *text[ONS_LABEL_SLOTS];
    uint32_t size[ONS_LABEL_SLOTS];
    bool lent; /* a tensor with no name of its own has taken one of these */
} ons_label;

/* A graph or a function. Protobuf merges a graph field that comes twice, so such pieces share one
 * scope. Scope 0 stands for the model itself. */
typedef struct ons_scope {
    const char *path;
    uint32_t frame;    /* of its first piece */
    uint32_t outer;    /* the enclosing scope, whose names it can see; 0 if none */
    uint32_t function; /* the scope of the function that it is or lies in; 0 if none */
    uint32_t label;    /* only for a function */
} ons_scope;

typedef struct ons_tensor {
    const char *name; /* in the arena, straight after its dimensions */
    uint64_t bytes;
    uint64_t kept; /* serialized size of its fields other than data and references */
    union {
        /* Where the bytes lie: in the source, in the data file, or as an address. For typed values
         * that are not ONS_VERBATIM, where their first field begins. */
        uint64_t offset;
        uint64_t found;   /* with ONS_WRONG_LENGTH or ONS_WRONG_COUNT: the wrong figure */
        const void *data; /* bound, with ONS_POINTER */
        struct ons_binding *binding; /* bound to anything else: see model/binding.h */
    };
    uint32_t frame;
    uint32_t scope;
    union {
        uint32_t file;  /* an external tensor: its entry in `files` */
        uint32_t input; /* an added tensor: the frame of the input that it replaces, or ONS_NONE */
    };
    uint32_t name_size;
    uint32_t rank;
    int32_t type;
    uint8_t storage; /* ONNXSIZE_STORAGE_* */
    uint8_t kind;    /* ONNXSIZE_KIND_* */
    uint8_t defect;  /* this and the flags are in schema/tensor_rules.h */
    uint16_t flags;
} ons_tensor;

enum { ONS_MOST_BULK = 32, ONS_LEAST_BULK = 512 };

typedef struct ons_bulk {
    uint64_t bytes;
    uint32_t frame;
    uint32_t number; /* of the field in that frame; 0 if the piece is a whole attribute or tensor */
} ons_bulk;

typedef ONS_ARRAY(ons_tensor) ons_tensors;

typedef struct ons_file_range {
    uint64_t start;
    uint64_t end; /* UINT64_MAX for a side file, which is used whole */
    uint32_t file;
} ons_file_range;

typedef ONS_ARRAY(ons_file_range) ons_file_ranges;

typedef struct ons_index {
    const onnxsize_allocator *heap;
    ONS_ARRAY(ons_frame) frames;
    ONS_ARRAY(ons_label) labels; /* label 0 is blank */
    ONS_ARRAY(ons_scope) scopes;
    ons_tensors tensors;
    uint64_t tensor_bytes;
    uint32_t graph;         /* the main graph's scope; 0 if there is none */
    uint32_t depth;         /* of the deepest message */
    uint32_t anchor_frame;  /* the piece of the main graph that holds `anchor` */
    uint32_t version_frame; /* of the ir_version field; 0 if there is none */
    uint64_t anchor;        /* the offset at which added initializers go */
    uint64_t nodes_end;     /* the offset after the main graph's last node */
    uint64_t graph_bytes;
    uint64_t ir_version;
    bool has_opset;

    ons_files files;
    ons_file_ranges other_ranges; /* prepacked weights and side files */
    /* Every graph's inputs, by scope and name. In the main graph the value is the input's frame. */
    ons_map inputs;
    ons_arena arena;
    onnxsize_source source;
    onnxsize_open_options options; /* for the root, the limits and the read size */
    size_t bulk_count;
    ons_bulk bulk[ONS_MOST_BULK];
} ons_index;

static inline ons_text ons_tensor_name(const ons_tensor *tensor)
{
    return (ons_text){tensor->name, tensor->name_size};
}

static inline const int64_t *ons_tensor_dims(const ons_tensor *tensor)
{
    return (const int64_t *)(const void *)tensor->name - tensor->rank;
}

/* Whether the tensor's raw bytes lie whole in the source, at its `offset`. */
static inline bool ons_tensor_lies_raw(const ons_tensor *tensor)
{
    return (tensor->storage == ONNXSIZE_STORAGE_RAW && tensor->type != ONNXSIZE_TYPE_STRING) ||
           (tensor->storage == ONNXSIZE_STORAGE_TYPED && tensor->flags & ONS_VERBATIM);
}

/* What a tensor's bytes must be aligned to for its elements to be read in place. */
static inline size_t ons_element_alignment(const ons_tensor *tensor)
{
    const size_t unit = ons_type_of(tensor->type)->unit;
    return unit ? unit : 1;
}

static inline ons_text ons_label_text(const ons_label *label, int slot)
{
    return (ons_text){label->text[slot] ? label->text[slot] : "", label->size[slot]};
}

/* ons_text_is for a literal, with no call unless the lengths are equal. */
#define ONS_TEXT_IS(text, literal)                                                                 \
    ((text).size == sizeof(literal) - 1 && !memcmp((text).data, literal, sizeof(literal) - 1))

/* What a node is called in messages and paths: its name, or else its first output. */
static inline ons_text ons_node_name(const ons_label *node)
{
    return ons_label_text(node, node->size[ONS_NAME] ? ONS_NAME : ONS_OUTPUT);
}

static inline bool ons_is_onnx_domain(ons_text domain)
{
    return !domain.size || ons_text_is(domain, "ai.onnx");
}

/* Many tensors may share the name of one node or attribute. No more of it than this is compared, or
 * one long name could make the time quadratic. */
#define ONS_LONGEST_SHARED_NAME ONS_KIB

/* Appends a zeroed item to an ONS_ARRAY and points to it. If that is NULL, it has set `error`. */
#define ONS_INDEX_PUSH(index, array, error)                                                        \
    ons_index_push(index, &(array), sizeof *(array).items, error)
void *ons_index_push(const ons_index *index, void *array, size_t size, onnxsize_error *error);

/* A cursor onto the source. */
ons_cursor ons_index_cursor(const ons_index *index);

/* Before the first field of the message in a frame. `cursor` is on the source. */
ons_iterator ons_frame_iterator(const ons_index *index, uint32_t frame, ons_cursor *cursor,
                                onnxsize_error *error);

/* Gives a tensor copies, in `arena`, of its name and shape. */
onnxsize_status ons_tensor_set_name(const onnxsize_allocator *heap, ons_arena *arena,
                                    ons_tensor *tensor, ons_text name, const int64_t *dims,
                                    size_t rank, onnxsize_error *error);

/* Fails, saying that there are more than `most` of `what`, and that `option` raises that limit.
 * `offset` is the place in the source, or 0. */
onnxsize_status ons_past_limit(const ons_index *index, const char *what, uint64_t most,
                               const char *option, uint64_t offset, onnxsize_error *error);

/* Fails with ONNXSIZE_ERROR_LIMIT if one more would bring `count` past max_tensors. */
onnxsize_status ons_index_room(const ons_index *index, size_t count, const char *what,
                               onnxsize_error *error);

/* A frame by its number. Added initializers are numbered after the source's frames, and get a frame
 * in the main graph that has no bytes. */
ons_frame ons_index_frame(const ons_index *index, uint32_t frame);

/* The labels of the attribute and the node that hold a frame in its own graph; blank if none. */
typedef struct ons_holders {
    const ons_label *attribute;
    const ons_label *node;
    uint8_t kind;  /* of the nearest node, graph or function around it */
    bool constant; /* the node is a Constant */
} ons_holders;

ons_holders ons_frame_holders(const ons_index *index, uint32_t frame);

#endif
