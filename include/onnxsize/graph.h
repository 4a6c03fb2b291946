/* Reading a model's graph, with no protobuf library. onnxsize.h includes this file, and its rules
 * hold here. A build without the `graph` option lacks these functions.
 *
 *     onnxsize_part graph = {sizeof graph}, node = {sizeof node};
 *     onnxsize_graph_find(reader, NULL, ONNXSIZE_PART_GRAPH, NULL, &graph);
 *     while (onnxsize_graph_next(reader, &graph, ONNXSIZE_PART_NODE, &node))
 *         printf("%.*s\n", (int)node.op_type.size, node.op_type.data);
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_GRAPH_H
#define ONNXSIZE_GRAPH_H

#include "../onnxsize.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives the parts of a model as protobuf would parse them if the model were saved now. After the
 * first error later calls find nothing, and onnxsize_graph_status returns it. Use a reader on one
 * thread at a time. */
typedef struct onnxsize_graph_reader onnxsize_graph_reader;

/* Text from a model: any bytes, with no NUL after them. Its layout never changes. */
typedef struct onnxsize_string {
    const char *data; /* never NULL in a part that was found */
    size_t size;
} onnxsize_string;

/* The kinds of part, and what each is found in. A "value" is an INPUT, OUTPUT or VALUE_INFO. */
enum {
    ONNXSIZE_PART_MODEL = 1,
    ONNXSIZE_PART_OPSET = 2,      /* model, function */
    ONNXSIZE_PART_METADATA = 3,   /* model, function, graph, node */
    ONNXSIZE_PART_FUNCTION = 4,   /* model */
    ONNXSIZE_PART_GRAPH = 5,      /* model, attribute */
    ONNXSIZE_PART_NODE = 6,       /* graph, function */
    ONNXSIZE_PART_INPUT = 7,      /* graph; with only a name: function, node */
    ONNXSIZE_PART_OUTPUT = 8,     /* likewise */
    ONNXSIZE_PART_VALUE_INFO = 9, /* graph, function */
    ONNXSIZE_PART_ATTRIBUTE = 10, /* node; function: an attribute with a default */
    ONNXSIZE_PART_PARAMETER = 11, /* function: the name of an attribute with no default */
    ONNXSIZE_PART_TENSOR = 12,    /* graph: an initializer; attribute; sparse: values, indices */
    ONNXSIZE_PART_SPARSE = 13,    /* graph: a sparse initializer; attribute */
    ONNXSIZE_PART_STRING = 14,    /* attribute */
    ONNXSIZE_PART_TYPE = 15,      /* attribute; value, type: what a container holds */
    ONNXSIZE_PART_DIM = 16        /* value, type: a tensor's dimension */
};

/* What a value or a type is, numbered as the fields of ONNX's TypeProto. */
enum {
    ONNXSIZE_FORM_NONE = 0, /* not stated */
    ONNXSIZE_FORM_TENSOR = 1,
    ONNXSIZE_FORM_SEQUENCE = 4,
    ONNXSIZE_FORM_MAP = 5,
    ONNXSIZE_FORM_OPAQUE = 7,
    ONNXSIZE_FORM_SPARSE_TENSOR = 8,
    ONNXSIZE_FORM_OPTIONAL = 9
};

/* One part of a model. It owns nothing and may be copied; it and its strings are valid until the
 * reader is freed. A field that the part lacks is 0 or empty, unless it says otherwise here. */
typedef struct onnxsize_part {
    uint32_t struct_size;
    int32_t kind; /* ONNXSIZE_PART_* */
    /* attribute: ONNXSIZE_ATTRIBUTE_*; tensor, value, type: ONNXSIZE_TYPE_* of an element, or of a
     * map's key */
    int32_t type;
    int32_t form; /* value, type: ONNXSIZE_FORM_* */
    float real;   /* attribute: its one float */
    uint32_t reserved;
    int64_t integer;    /* attribute: its one int; dim: its length, or -1 if it has none */
    int64_t version;    /* model, opset */
    int64_t ir_version; /* model */
    uint64_t rank;      /* tensor, value, type; ONNXSIZE_NONE if no shape is stated */
    /* tensor, attribute with one tensor: for onnxsize_model_tensor and onnxsize_model_map;
     * otherwise ONNXSIZE_NONE */
    uint64_t index;
    uint64_t place[8]; /* the reader's own */
    /* For a metadata entry, its key; for a dim, its symbol; for a tensor, as in onnxsize_tensor. */
    onnxsize_string name;
    onnxsize_string text;      /* string; metadata: its value; attribute: its one string */
    onnxsize_string op_type;   /* node */
    onnxsize_string domain;    /* model, opset, function, node */
    onnxsize_string overload;  /* function, node */
    onnxsize_string reference; /* attribute: the function's attribute that it stands for */
    onnxsize_string doc;
    onnxsize_string producer_name;    /* model */
    onnxsize_string producer_version; /* model */
} onnxsize_part;

/* Borrows the model until the reader is freed. It reads no tensor's data, and allocates nothing for
 * a part. A model in memory is read in place, and a file with a large graph is mapped. Of any other
 * source, the reader holds one copy of the bytes outside the tensors. */
ONNXSIZE_API onnxsize_status onnxsize_graph_open(const onnxsize_model *model,
                                                 onnxsize_graph_reader **reader,
                                                 onnxsize_error *error);

/* Moves `part` to the next part of this kind in `parent`. If `part` is zeroed or comes from another
 * list, it moves to the first. To begin again after leaving a loop early, set its `kind` to 0.
 * Returns 1, or at the end sets its `kind` to 0 and returns 0. A NULL `parent` is the root message,
 * usually the model; with the root's own kind, such as ONNXSIZE_PART_MODEL, the result is the root
 * itself. */
ONNXSIZE_API int32_t onnxsize_graph_next(onnxsize_graph_reader *reader, const onnxsize_part *parent,
                                         int32_t kind, onnxsize_part *part);

/* Likewise, to the first part of this kind that has this `name`; NULL matches any. If there
 * is none, `part` is left with no field set. */
ONNXSIZE_API int32_t onnxsize_graph_find(onnxsize_graph_reader *reader, const onnxsize_part *parent,
                                         int32_t kind, const char *name, onnxsize_part *part);

/* Returns how many numbers a part has, and copies at most `capacity` of them. With
 * ONNXSIZE_TYPE_FLOAT they are an attribute's floats. With ONNXSIZE_TYPE_INT64 they are its ints,
 * or the dimensions of a tensor, sparse tensor, value or type, with -1 for a symbolic or unknown
 * one. */
ONNXSIZE_API uint64_t onnxsize_graph_numbers(onnxsize_graph_reader *reader,
                                             const onnxsize_part *part, int32_t type, void *numbers,
                                             size_t capacity);

/* The first error so far. Ask before you rely on having seen every part. */
ONNXSIZE_API onnxsize_status onnxsize_graph_status(const onnxsize_graph_reader *reader,
                                                   onnxsize_error *error);
ONNXSIZE_API void onnxsize_graph_free(onnxsize_graph_reader *reader);

#ifdef __cplusplus
}
#endif

#endif /* ONNXSIZE_GRAPH_H */
