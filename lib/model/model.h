/* A model: a source, and an index of where its tensors lie and which length prefixes enclose them.
 *
 * Binding changes `tensors`, `frames`, `names` and the totals, and adds to the arena. The rest is
 * fixed once the model is open, and is all that a finished plan reads. */
#ifndef ONS_MODEL_MODEL_H
#define ONS_MODEL_MODEL_H

#include "base/map.h"
#include "wire/cursor.h"

/* What a frame holds. Those after ONS_INPUT are walked only to check them, and get no frame. */
enum {
    ONS_MODEL = 1,
    ONS_TRAINING,
    ONS_FUNCTION,
    ONS_GRAPH,
    ONS_NODE,
    ONS_ATTRIBUTE,
    ONS_SPARSE,
    ONS_TENSOR,
    ONS_IR_VERSION,
    ONS_INPUT,
    ONS_VALUE_INFO,
    ONS_TYPE,
    ONS_TENSOR_OF,
    ONS_SEQUENCE_OF,
    ONS_MAP_OF,
    ONS_DIMS,
    ONS_LEAF,
    ONS_MESSAGE_KINDS
};

/* What a frame lies within. */
enum { ONS_IN_FUNCTION = 1, ONS_IN_DEFAULT = 2, ONS_IN_TRAINING = 4 };

/* What adding an initializer has done to a frame. */
enum { ONS_UNEDITED, ONS_ADDED, ONS_REMOVED, ONS_RAISED };

/* The first IR versions in which a model must import an opset, and an initializer need not be an
 * input. */
enum { ONS_NEEDS_OPSET = 3, ONS_FREE_INITIALIZERS = 4 };

/* A field that a save may have to change, or a message around one. Frames are in the order of the
 * source, so a parent precedes its children; frame 0 is the root. Added frames follow the rest. */
typedef struct ons_frame {
    uint64_t offset; /* of the content */
    uint64_t size;
    uint32_t parent;
    uint32_t item; /* a tensor's index, a graph's or function's scope, or else a label */
    uint8_t kind;
    uint8_t number; /* of the field */
    uint8_t tag;    /* bytes in the tag */
    uint8_t prefix; /* bytes in the length; 0 if there is none */
    uint8_t within;
    uint8_t edit;
} ons_frame;

/* The names of a node, an attribute or a function. Each ends with a NUL. */
enum { ONS_NAME, ONS_DOMAIN, ONS_OVERLOAD, ONS_OP_TYPE, ONS_OUTPUT, ONS_LABEL_SLOTS };

typedef struct ons_label {
    const char *text[ONS_LABEL_SLOTS];
    uint32_t size[ONS_LABEL_SLOTS];
    bool lent; /* a nameless tensor has borrowed from it */
} ons_label;

/* A graph, in however many pieces it came, or a function. Scope 0 is what lies outside them all. */
typedef struct ons_scope {
    const char *path;
    uint32_t frame;    /* of its first piece */
    uint32_t outer;    /* whose names it can see; 0 if none */
    uint32_t function; /* that it is or lies in; 0 if none */
    uint32_t label;    /* a function's */
} ons_scope;

/* How a tensor contradicts itself. Up to ONS_BAD_RANGE, it cannot even be measured. */
enum {
    ONS_SOUND,
    ONS_BAD_SHAPE,
    ONS_BAD_RANGE,
    ONS_WRONG_LENGTH, /* `found` bytes */
    ONS_WRONG_COUNT,  /* `found` values */
    ONS_WRONG_FIELD,
    ONS_TWO_PLACES,
    ONS_NO_LOCATION,
    ONS_NO_LENGTH,
    ONS_CANNOT_REFER
};

enum {
    ONS_UNSIZED = 1,         /* an unknown type or a segment: its shape does not give its size */
    ONS_SPLIT = 2,           /* it came in several pieces, so it is never edited */
    ONS_VERBATIM = 4,        /* typed values that lie at `offset` just as raw bytes would */
    ONS_POINTER = 8,         /* bound to `data`: contiguous, little-endian memory */
    ONS_STALE_KEYS = 16,     /* its reference has keys that describe its present file */
    ONS_HOST_ORDER = 32,     /* its address holds elements in the host's byte order */
    ONS_AT_DEPTH = 64,       /* it is nested as deeply as protobuf allows */
    ONS_NAMELESS = 128,      /* its name is borrowed from its node or attribute */
    ONS_FOREIGN_KEYS = 256,  /* its reference has keys that ONNX Runtime refuses */
    ONS_STATES_LENGTH = 512, /* its reference has a length */
    ONS_ZERO_LENGTH = 1024   /* which is 0 */
};

typedef struct ons_tensor {
    const char *name; /* in the arena, straight after its dimensions */
    uint64_t bytes;
    uint64_t kept; /* serialized size of its fields other than data and references */
    union {
        uint64_t
            offset; /* in the source (typed: of the first such field) or the file; an address */
        uint64_t found;
        const void *data;
        const onnxsize_payload *payload; /* settled, in the arena */
    };
    uint32_t frame;
    uint32_t scope;
    uint32_t file;
    uint32_t name_size;
    uint32_t rank;
    int32_t type;
    uint8_t storage; /* ONNXSIZE_STORAGE_* */
    uint8_t kind;    /* ONNXSIZE_KIND_* */
    uint8_t defect;
    uint16_t flags;
} ons_tensor;

/* A data file that the source refers to. */
typedef struct ons_file {
    const char *location;     /* normalized */
    uint64_t bytes;           /* the end of its last range */
    uint8_t form;             /* ONS_LOCATION_* of model/location.h */
    bool overlaps;            /* its ranges are not simply one after another */
    bool begins_with_numbers; /* so that no signature of another format belongs at its start */
} ons_file;

enum { ONS_MOST_BULK = 32, ONS_LEAST_BULK = 512 };

typedef struct ons_bulk {
    uint64_t bytes;
    uint32_t frame;
    uint32_t number; /* of the field in that frame, unless it is an attribute */
    onnxsize_bulk described;
} ons_bulk;

/* Something that a later folder of lib/ hangs on a model, to be freed with it. */
typedef struct ons_attachment {
    void *state;
    void (*free)(const onnxsize_allocator *heap, void *state);
} ons_attachment;

struct onnxsize_model {
    onnxsize_allocator heap;
    onnxsize_source source;
    onnxsize_open_options options;
    bool any_location; /* the resolver itself decides how far a location may lead */
    bool resolver_thread_safe;
    ons_attachment owner;  /* of the source */
    ons_attachment folder; /* the resolver's state */

    ons_arena arena;
    ONS_ARRAY(ons_frame) frames;
    ONS_ARRAY(ons_label) labels; /* label 0 is blank */
    ONS_ARRAY(ons_scope) scopes;
    ONS_ARRAY(ons_tensor) tensors;
    ONS_ARRAY(ons_file) files;
    ons_bulk bulk[ONS_MOST_BULK];
    size_t bulk_count;
    ons_map inputs; /* (scope, name) to frame, which only the main graph's have */
    ons_map names;  /* to tensor; filled on first use, up to `named` */
    size_t named;

    uint64_t tensor_bytes;
    uint64_t graph_bytes;
    uint32_t graph; /* the main graph's scope; 0 if there is none */
    uint32_t depth; /* of the deepest message */
    uint64_t nodes_end;
    uint64_t anchor; /* where added initializers go, inside `anchor_frame` */
    uint32_t anchor_frame;
    uint32_t version_frame;
    uint64_t ir_version;
    size_t source_frames;
    bool has_opset;
};

static inline ons_text ons_tensor_name(const ons_tensor *tensor)
{
    return (ons_text){tensor->name, tensor->name_size};
}

static inline const int64_t *ons_tensor_dims(const ons_tensor *tensor)
{
    return (const int64_t *)(const void *)tensor->name - tensor->rank;
}

static inline ons_text ons_label_text(const ons_label *label, int slot)
{
    return (ons_text){label->text[slot] ? label->text[slot] : "", label->size[slot]};
}

static inline bool ons_is_onnx_domain(ons_text domain)
{
    return !domain.size || ons_text_is(domain, "ai.onnx");
}

/* Names that any number of tensors can share are compared by this many bytes at most, which keeps
 * the time linear. */
#define ONS_LONGEST_SHARED_NAME ONS_KIB

/* A cursor onto the model's source. */
ons_cursor ons_model_cursor(const onnxsize_model *model);

/* Gives a tensor copies of its name and shape. */
onnxsize_status ons_tensor_set_name(onnxsize_model *model, ons_tensor *tensor, ons_text name,
                                    const int64_t *dims, size_t rank, onnxsize_error *error);

/* Fails with ONNXSIZE_ERROR_LIMIT if one more would bring `count` past max_tensors. */
onnxsize_status ons_model_room(const onnxsize_model *model, size_t count, const char *what,
                               onnxsize_error *error);

/* The public view of a tensor. */
onnxsize_tensor ons_tensor_describe(const onnxsize_model *model, const ons_tensor *tensor,
                                    size_t index);

/* The labels of the attribute and the node that hold a frame in its own graph; blank if none. */
typedef struct ons_holders {
    const ons_label *attribute;
    const ons_label *node;
    uint8_t kind;  /* of the nearest node, graph or function around it */
    bool constant; /* the node is a Constant */
} ons_holders;

ons_holders ons_frame_holders(const onnxsize_model *model, uint32_t frame);

/* The steps of opening: walk the source, then name what was found. */
onnxsize_status ons_index(onnxsize_model *model, onnxsize_error *error);
onnxsize_status ons_describe(onnxsize_model *model, onnxsize_error *error);

#endif
