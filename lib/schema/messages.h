/* Every message and field of onnx.proto, as one table. */
#ifndef ONS_SCHEMA_MESSAGES_H
#define ONS_SCHEMA_MESSAGES_H

#include "wire/cursor.h"

/* The messages. Those up to ONS_TENSOR can hold a tensor or are one, and go from the outside in. */
enum {
    ONS_MODEL = 1,
    ONS_TRAINING,
    ONS_FUNCTION,
    ONS_GRAPH,
    ONS_NODE,
    ONS_ATTRIBUTE,
    ONS_SPARSE,
    ONS_TENSOR,
    ONS_VALUE_INFO,
    ONS_TYPE,
    ONS_TENSOR_OF,   /* TypeProto.Tensor, and TypeProto.SparseTensor, which has the same fields */
    ONS_SEQUENCE_OF, /* likewise TypeProto.Sequence and TypeProto.Optional */
    ONS_MAP_OF,
    ONS_OPAQUE_TYPE,
    ONS_DIMS,
    ONS_DIM,
    ONS_OPSET,
    ONS_ENTRY,
    ONS_SEGMENT,
    ONS_ANNOTATION,
    ONS_DEVICES,
    ONS_NODE_DEVICES,
    ONS_SHARDING,
    ONS_DEVICE_GROUP,
    ONS_SHARDED_DIM,
    ONS_SIMPLE_SHARDING,
    ONS_MESSAGE_COUNT
};

/* A field's rule is one byte: what the field holds, and two flags. 0 is a field that ONNX lacks. */
enum {
    ONS_HOLDS = 0x3f,  /* the mask for a message, or for ONS_SCALAR plus a wire type */
    ONS_SCALAR = 0x38, /* a number, or with ONS_DELIMITED a string or bytes */
    /* A message that only a check looks into. Bad bytes in it do not stop a model from opening. */
    ONS_UNOPENED = 0x40,
    ONS_REPEATED = 0x80
};

enum { ONS_LAST_FIELD = 31 };

extern const uint8_t ons_schema[ONS_MESSAGE_COUNT][ONS_LAST_FIELD + 1];

/* The message that a field of this rule holds, or 0. */
static inline uint8_t ons_rule_message(uint8_t rule)
{
    return (rule & ONS_HOLDS) < ONS_SCALAR ? rule & ONS_HOLDS : 0;
}

/* The wire type of one of its values. */
static inline uint8_t ons_rule_wire(uint8_t rule)
{
    return (rule & ONS_HOLDS) < ONS_SCALAR ? ONS_DELIMITED : rule & 7;
}

/* The rule of a field as it came. As in protobuf, repeated numbers may be packed or not, and a
 * field with the wrong wire type is an unknown one. */
static inline uint8_t ons_field_rule(uint8_t message, uint32_t number, uint8_t wire)
{
    const uint8_t rule = number <= ONS_LAST_FIELD ? ons_schema[message][number] : 0;
    return wire == ons_rule_wire(rule) || (wire == ONS_DELIMITED && rule & ONS_REPEATED) ? rule : 0;
}

#endif
