/* Building a model from scratch, with no protobuf library. onnxsize.h includes this file, and its
 * rules hold here. A build without the `builder` option lacks these functions.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_BUILDER_H
#define ONNXSIZE_BUILDER_H

#include "../onnxsize.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each call adds to the innermost open part: the model at first, then whatever was begun and not
 * yet ended. Within a part, calls may come in any order. After the first error later calls do
 * nothing, and onnxsize_builder_finish returns it. Everything is copied, except the bytes of
 * payloads.
 *
 * A `type` is text: "float[N,3,?]", "int64[]" (a scalar), "float" (any rank), "seq(float[2])",
 * "map(int64,float[])", "optional(bool[])", "sparse_tensor(float[9,9])". */
typedef struct onnxsize_builder onnxsize_builder;

ONNXSIZE_API onnxsize_status onnxsize_builder_create(int64_t ir_version,
                                                     const onnxsize_allocator *allocator,
                                                     onnxsize_builder **builder,
                                                     onnxsize_error *error);

/* Gives an ordinary model, which does not need the builder. Free the builder either way. */
ONNXSIZE_API onnxsize_status onnxsize_builder_finish(onnxsize_builder *builder,
                                                     onnxsize_model **model, onnxsize_error *error);
ONNXSIZE_API void onnxsize_builder_free(onnxsize_builder *builder);

/* Attribute types, numbered as in ONNX. */
enum {
    ONNXSIZE_ATTRIBUTE_FLOAT = 1,
    ONNXSIZE_ATTRIBUTE_INT = 2,
    ONNXSIZE_ATTRIBUTE_STRING = 3,
    ONNXSIZE_ATTRIBUTE_TENSOR = 4,
    ONNXSIZE_ATTRIBUTE_GRAPH = 5,
    ONNXSIZE_ATTRIBUTE_FLOATS = 6,
    ONNXSIZE_ATTRIBUTE_INTS = 7,
    ONNXSIZE_ATTRIBUTE_STRINGS = 8,
    ONNXSIZE_ATTRIBUTE_TENSORS = 9,
    ONNXSIZE_ATTRIBUTE_GRAPHS = 10,
    ONNXSIZE_ATTRIBUTE_SPARSE_TENSOR = 11,
    ONNXSIZE_ATTRIBUTE_SPARSE_TENSORS = 12,
    ONNXSIZE_ATTRIBUTE_TYPE = 13,
    ONNXSIZE_ATTRIBUTE_TYPES = 14
};

/* Parts. A graph goes in the model or an attribute; a function in the model; a node in a graph or
 * function; an attribute in a node, or as a default in a function. A sparse tensor goes where a
 * dense one does, and holds two tensors: its values, then its indices. A string tensor also goes
 * where a dense one does, and holds one onnxsize_builder_string for each element. */
ONNXSIZE_API void onnxsize_builder_begin_graph(onnxsize_builder *builder, const char *name);
ONNXSIZE_API void onnxsize_builder_begin_function(onnxsize_builder *builder, const char *domain,
                                                  const char *name);
ONNXSIZE_API void onnxsize_builder_begin_node(onnxsize_builder *builder, const char *op_type,
                                              const char *const *inputs, size_t input_count,
                                              const char *const *outputs, size_t output_count);
ONNXSIZE_API void onnxsize_builder_begin_attribute(onnxsize_builder *builder, const char *name,
                                                   int32_t type);
ONNXSIZE_API void onnxsize_builder_begin_sparse(onnxsize_builder *builder, const int64_t *dims,
                                                size_t rank);
ONNXSIZE_API void onnxsize_builder_begin_strings(onnxsize_builder *builder, const char *name,
                                                 const int64_t *dims, size_t rank);
ONNXSIZE_API void onnxsize_builder_end(onnxsize_builder *builder);

/* Text fields, and the parts that have them. */
enum {
    ONNXSIZE_TEXT_NAME = 0,             /* node */
    ONNXSIZE_TEXT_DOC = 1,              /* model, graph, function, node, attribute */
    ONNXSIZE_TEXT_DOMAIN = 2,           /* model, node */
    ONNXSIZE_TEXT_OVERLOAD = 3,         /* function, node */
    ONNXSIZE_TEXT_PRODUCER_NAME = 4,    /* model */
    ONNXSIZE_TEXT_PRODUCER_VERSION = 5, /* model */
    ONNXSIZE_TEXT_PARAMETER = 6,        /* function: the name of an attribute with no default */
    ONNXSIZE_TEXT_REFERENCE = 7,        /* attribute: the function's attribute that it stands for */
    ONNXSIZE_TEXT_TYPE = 8              /* attribute: a type as its value */
};

ONNXSIZE_API void onnxsize_builder_text(onnxsize_builder *builder, int32_t field, const char *text);
ONNXSIZE_API void onnxsize_builder_model_version(onnxsize_builder *builder, int64_t version);

/* In the model or a function; a NULL `domain` leaves that field out. Metadata also goes in a graph
 * or a node. */
ONNXSIZE_API void onnxsize_builder_opset(onnxsize_builder *builder, const char *domain,
                                         int64_t version);
ONNXSIZE_API void onnxsize_builder_metadata(onnxsize_builder *builder, const char *key,
                                            const char *value);

enum { ONNXSIZE_VALUE_INPUT = 0, ONNXSIZE_VALUE_OUTPUT = 1, ONNXSIZE_VALUE_INFO = 2 };

/* In a graph or function. `type` may be NULL. It must be NULL for a function's inputs and
 * outputs. */
ONNXSIZE_API void onnxsize_builder_value(onnxsize_builder *builder, int32_t role, const char *name,
                                         const char *type);

/* A graph's initializer, an attribute's value or half of a sparse tensor. The payload states type
 * and shape, and is bound as by onnxsize_model_bind; with no bytes, bind it later. `name` may be
 * NULL outside a graph. */
ONNXSIZE_API void onnxsize_builder_tensor(onnxsize_builder *builder, const char *name,
                                          const onnxsize_payload *payload);

/* An attribute's values. */
ONNXSIZE_API void onnxsize_builder_ints(onnxsize_builder *builder, const int64_t *values,
                                        size_t count);
ONNXSIZE_API void onnxsize_builder_floats(onnxsize_builder *builder, const float *values,
                                          size_t count);
ONNXSIZE_API void onnxsize_builder_string(onnxsize_builder *builder, const void *bytes,
                                          size_t size);

#ifdef __cplusplus
}
#endif

#endif /* ONNXSIZE_BUILDER_H */
