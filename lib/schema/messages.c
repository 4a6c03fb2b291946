/* onnx.proto as data. tests/interop/test_schema.py compares it with the installed onnx. */
#include "schema/messages.h"

#include "schema/fields.h"

#define INTEGER (ONS_SCALAR | ONS_VARINT)
#define FLOAT32 (ONS_SCALAR | ONS_FIXED32)
#define FLOAT64 (ONS_SCALAR | ONS_FIXED64)
#define STRING (ONS_SCALAR | ONS_DELIMITED)
#define MANY(holds) (ONS_REPEATED | (holds))

/* A field that no other code reads has its number here, and its name in a comment. */
/* clang-format off */
const uint8_t ons_schema[ONS_MESSAGE_COUNT][ONS_LAST_FIELD + 1] = {
    [ONS_MODEL] = {
        [ONS_MODEL_IR_VERSION] = INTEGER,
        [ONS_MODEL_PRODUCER_NAME] = STRING,
        [ONS_MODEL_PRODUCER_VERSION] = STRING,
        [ONS_MODEL_DOMAIN] = STRING,
        [ONS_MODEL_VERSION] = INTEGER,
        [ONS_MODEL_DOC] = STRING,
        [ONS_MODEL_GRAPH] = ONS_GRAPH,
        [ONS_MODEL_OPSET] = MANY(ONS_OPSET),
        [ONS_MODEL_METADATA] = MANY(ONS_ENTRY),
        [ONS_MODEL_TRAINING] = MANY(ONS_TRAINING),
        [ONS_MODEL_FUNCTION] = MANY(ONS_FUNCTION),
        [26] = MANY(ONS_DEVICES) | ONS_UNOPENED, /* configuration */
    },
    [ONS_TRAINING] = {
        [ONS_TRAINING_INITIALIZATION] = ONS_GRAPH,
        [ONS_TRAINING_ALGORITHM] = ONS_GRAPH,
        [3] = MANY(ONS_ENTRY) | ONS_UNOPENED, /* initialization_binding */
        [4] = MANY(ONS_ENTRY) | ONS_UNOPENED, /* update_binding */
    },
    [ONS_FUNCTION] = {
        [ONS_FUNCTION_NAME] = STRING,
        [ONS_FUNCTION_INPUT] = MANY(STRING),
        [ONS_FUNCTION_OUTPUT] = MANY(STRING),
        [ONS_FUNCTION_PARAMETER] = MANY(STRING),
        [ONS_FUNCTION_NODE] = MANY(ONS_NODE),
        [ONS_FUNCTION_DOC] = STRING,
        [ONS_FUNCTION_OPSET] = MANY(ONS_OPSET),
        [ONS_FUNCTION_DOMAIN] = STRING,
        [ONS_FUNCTION_DEFAULT] = MANY(ONS_ATTRIBUTE),
        [ONS_FUNCTION_VALUE_INFO] = MANY(ONS_VALUE_INFO),
        [ONS_FUNCTION_OVERLOAD] = STRING,
        [ONS_FUNCTION_METADATA] = MANY(ONS_ENTRY),
    },
    [ONS_GRAPH] = {
        [ONS_GRAPH_NODE] = MANY(ONS_NODE),
        [ONS_GRAPH_NAME] = STRING,
        [ONS_GRAPH_INITIALIZER] = MANY(ONS_TENSOR),
        [ONS_GRAPH_DOC] = STRING,
        [ONS_GRAPH_INPUT] = MANY(ONS_VALUE_INFO),
        [ONS_GRAPH_OUTPUT] = MANY(ONS_VALUE_INFO),
        [ONS_GRAPH_VALUE_INFO] = MANY(ONS_VALUE_INFO),
        [14] = MANY(ONS_ANNOTATION) | ONS_UNOPENED, /* quantization_annotation */
        [ONS_GRAPH_SPARSE_INITIALIZER] = MANY(ONS_SPARSE),
        [ONS_GRAPH_METADATA] = MANY(ONS_ENTRY),
    },
    [ONS_NODE] = {
        [ONS_NODE_INPUT] = MANY(STRING),
        [ONS_NODE_OUTPUT] = MANY(STRING),
        [ONS_NODE_NAME] = STRING,
        [ONS_NODE_OP_TYPE] = STRING,
        [ONS_NODE_ATTRIBUTE] = MANY(ONS_ATTRIBUTE),
        [ONS_NODE_DOC] = STRING,
        [ONS_NODE_DOMAIN] = STRING,
        [ONS_NODE_OVERLOAD] = STRING,
        [ONS_NODE_METADATA] = MANY(ONS_ENTRY),
        [10] = MANY(ONS_NODE_DEVICES) | ONS_UNOPENED, /* device_configurations */
    },
    [ONS_ATTRIBUTE] = {
        [ONS_ATTRIBUTE_NAME] = STRING,
        [ONS_ATTRIBUTE_FLOAT] = FLOAT32,
        [ONS_ATTRIBUTE_INT] = INTEGER,
        [ONS_ATTRIBUTE_STRING] = STRING,
        [ONS_ATTRIBUTE_TENSOR] = ONS_TENSOR,
        [ONS_ATTRIBUTE_GRAPH] = ONS_GRAPH,
        [ONS_ATTRIBUTE_FLOATS] = MANY(FLOAT32),
        [ONS_ATTRIBUTE_INTS] = MANY(INTEGER),
        [ONS_ATTRIBUTE_STRINGS] = MANY(STRING),
        [ONS_ATTRIBUTE_TENSORS] = MANY(ONS_TENSOR),
        [ONS_ATTRIBUTE_GRAPHS] = MANY(ONS_GRAPH),
        [ONS_ATTRIBUTE_DOC] = STRING,
        [ONS_ATTRIBUTE_TYPE_PROTO] = ONS_TYPE,
        [ONS_ATTRIBUTE_TYPE_PROTOS] = MANY(ONS_TYPE),
        [ONS_ATTRIBUTE_TYPE] = INTEGER,
        [ONS_ATTRIBUTE_REFERENCE] = STRING,
        [ONS_ATTRIBUTE_SPARSE] = ONS_SPARSE,
        [ONS_ATTRIBUTE_SPARSES] = MANY(ONS_SPARSE),
    },
    [ONS_SPARSE] = {
        [ONS_SPARSE_VALUES] = ONS_TENSOR,
        [ONS_SPARSE_INDICES] = ONS_TENSOR,
        [ONS_SPARSE_DIMS] = MANY(INTEGER),
    },
    [ONS_TENSOR] = {
        [ONS_TENSOR_DIMS] = MANY(INTEGER),
        [ONS_TENSOR_TYPE] = INTEGER,
        [ONS_TENSOR_SEGMENT] = ONS_SEGMENT | ONS_UNOPENED,
        [ONS_TENSOR_FLOATS] = MANY(FLOAT32),
        [ONS_TENSOR_INT32S] = MANY(INTEGER),
        [ONS_TENSOR_STRINGS] = MANY(STRING),
        [ONS_TENSOR_INT64S] = MANY(INTEGER),
        [ONS_TENSOR_NAME] = STRING,
        [ONS_TENSOR_RAW] = STRING,
        [ONS_TENSOR_DOUBLES] = MANY(FLOAT64),
        [ONS_TENSOR_UINT64S] = MANY(INTEGER),
        [ONS_TENSOR_DOC] = STRING,
        [ONS_TENSOR_EXTERNAL] = MANY(ONS_ENTRY),
        [ONS_TENSOR_LOCATION] = INTEGER,
        [ONS_TENSOR_METADATA] = MANY(ONS_ENTRY) | ONS_UNOPENED,
    },
    [ONS_VALUE_INFO] = {
        [ONS_VALUE_NAME] = STRING,
        [ONS_VALUE_TYPE] = ONS_TYPE,
        [ONS_VALUE_DOC] = STRING,
        [4] = MANY(ONS_ENTRY) | ONS_UNOPENED, /* metadata_props */
    },
    [ONS_TYPE] = {
        [ONS_TYPE_TENSOR] = ONS_TENSOR_OF,
        [ONS_TYPE_SEQUENCE] = ONS_SEQUENCE_OF,
        [ONS_TYPE_MAP] = ONS_MAP_OF,
        [6] = STRING,                         /* denotation */
        [7] = ONS_OPAQUE_TYPE | ONS_UNOPENED, /* opaque_type */
        [ONS_TYPE_SPARSE] = ONS_TENSOR_OF,
        [ONS_TYPE_OPTIONAL] = ONS_SEQUENCE_OF,
    },
    [ONS_TENSOR_OF] = {[ONS_TYPE_ELEMENT] = INTEGER, [ONS_TYPE_SHAPE] = ONS_DIMS},
    [ONS_SEQUENCE_OF] = {[ONS_TYPE_ELEMENT] = ONS_TYPE},
    [ONS_MAP_OF] = {[ONS_TYPE_ELEMENT] = INTEGER, [ONS_TYPE_MAP_VALUE] = ONS_TYPE},
    [ONS_DIMS] = {[ONS_SHAPE_DIM] = MANY(ONS_DIM)},
    [ONS_DIM] = {[ONS_DIM_VALUE] = INTEGER, [ONS_DIM_PARAM] = STRING, [3] = STRING /* denotation */},
    [ONS_OPSET] = {[ONS_OPSET_DOMAIN] = STRING, [ONS_OPSET_VERSION] = INTEGER},
    [ONS_ENTRY] = {[ONS_ENTRY_KEY] = STRING, [ONS_ENTRY_VALUE] = STRING},

    /* No other code reads these. Their fields are numbered from 1, in the order of the comment. */
    [ONS_OPAQUE_TYPE] = {0, STRING, STRING},           /* domain, name */
    [ONS_SEGMENT] = {0, INTEGER, INTEGER},             /* begin, end */
    [ONS_ANNOTATION] = {0, STRING, MANY(ONS_ENTRY)},   /* tensor_name, its parameters' names */
    [ONS_DEVICES] = {0, STRING, INTEGER, MANY(STRING)}, /* name, num_devices, device */
    /* configuration_id, sharding_spec, pipeline_stage */
    [ONS_NODE_DEVICES] = {0, STRING, MANY(ONS_SHARDING), INTEGER},
    /* tensor_name, device, index_to_device_group_map, sharded_dim */
    [ONS_SHARDING] = {0, STRING, MANY(INTEGER), MANY(ONS_DEVICE_GROUP), MANY(ONS_SHARDED_DIM)},
    [ONS_DEVICE_GROUP] = {0, INTEGER, MANY(INTEGER)},            /* key, value */
    [ONS_SHARDED_DIM] = {0, INTEGER, MANY(ONS_SIMPLE_SHARDING)}, /* axis, simple_sharding */
    [ONS_SIMPLE_SHARDING] = {0, INTEGER, STRING, INTEGER}, /* dim_value, dim_param, num_shards */
};
/* clang-format on */

_Static_assert((int)ONS_MESSAGE_COUNT < (int)ONS_SCALAR, "a rule has no room for more messages");
