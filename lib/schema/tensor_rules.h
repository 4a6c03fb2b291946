/* What a TensorProto's fields mean, and how they can contradict each other. Models and streams
 * both note each field here and ask for the verdict. Nothing here reads a field's content. */
#ifndef ONS_SCHEMA_TENSOR_RULES_H
#define ONS_SCHEMA_TENSOR_RULES_H

#include "wire/cursor.h"

/* How a tensor contradicts itself. With a bad shape or range it cannot even be measured. */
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

/* A tensor's flags. */
enum {
    ONS_UNSIZED = 1,         /* an unknown type or a segment: its shape does not give its size */
    ONS_SPLIT = 2,           /* it came in several pieces, so it is never edited */
    ONS_VERBATIM = 4,        /* typed values that lie at `offset` just as raw bytes would */
    ONS_POINTER = 8,         /* bound to `data`: contiguous, little-endian memory */
    ONS_STALE_KEYS = 16,     /* its reference has keys that describe its present file */
    ONS_HOST_ORDER = 32,     /* its address holds elements in the host's byte order */
    ONS_AT_DEPTH = 64,       /* it is nested as deeply as protobuf allows */
    ONS_NAMELESS = 128,      /* its name is borrowed from its node or attribute */
    ONS_FOREIGN_KEYS = 256,  /* its reference has a key that ONNX Runtime does not know */
    ONS_STATES_LENGTH = 512, /* its reference has a length */
    ONS_ZERO_LENGTH = 1024,  /* that length is 0 */
    ONS_FAULTY_KEYS = 2048,  /* its reference has two locations, or a key with a bad value */
    /* Beside typed values it has an empty raw_data, which readers use instead of them. */
    ONS_EMPTY_RAW = 4096,
    /* Beside its reference it has raw_data of the right length, which may or may not be equal. */
    ONS_ALSO_RAW = 8192,
    ONS_PREPACKED = 16384, /* its reference has keys for prepacked weights */
    /* It repeats its data_type twice or more, as an aligned single file does. Those repeats are
     * padding: they are not counted in `kept`, and are dropped when the tensor is edited. */
    ONS_PADDED = 32768
};

enum {
    ONS_FIELD_UNKNOWN, /* kept; protobuf writes these last */
    ONS_FIELD_KEPT,
    ONS_FIELD_DATA /* values or a reference: dropped when the tensor is edited */
};

int ons_tensor_field_role(const ons_field *field);

/* The last data_type among a tensor's fields so far. It begins all zeros. */
typedef struct ons_last_type {
    bool known;
    uint64_t value;
} ons_last_type;

/* Whether the next field is a data_type that only repeats the last one. */
bool ons_repeats_type(ons_last_type *last, const ons_field *field);

/* Stands for an offset or a length that is not a plain number. */
#define ONS_NOT_A_NUMBER UINT64_MAX

/* What the fields have said so far. It begins all zeros. */
typedef struct ons_tensor_fields {
    uint64_t kept; /* serialized size of those that are not ONS_FIELD_DATA */
    ons_last_type last_type;
    uint64_t first_repeat; /* the size of the first field that repeated the data_type, or 0 */
    uint64_t raw_offset;
    uint64_t raw_size;
    uint64_t typed_start;  /* of the first typed field */
    uint64_t typed_offset; /* of its values */
    uint64_t typed_bytes;
    uint64_t typed_runs;
    uint32_t numbers; /* a bit for each field that came; for a typed field, that came with values */
    int32_t type;
    uint16_t flags;
    bool external;

    /* The caller sets these from the keys of a reference. */
    uint8_t location; /* ONNXSIZE_STORAGE_EXTERNAL or _MEMORY; 0 if there is none */
    uint64_t offset;
    uint64_t length;
} ons_tensor_fields;

/* Notes a field, whose `number` is 0 if the schema has no rule for it.
 * Dimensions, the name and keys are the caller's to read. */
onnxsize_status ons_tensor_note(ons_tensor_fields *fields, const ons_field *field, uint8_t number,
                                onnxsize_error *error);

typedef struct ons_verdict {
    uint64_t bytes;  /* raw */
    uint64_t offset; /* where they or the typed fields begin; with a defect, what was `found` */
    uint16_t flags;
    uint8_t storage; /* ONNXSIZE_STORAGE_*, even with a defect */
    uint8_t defect;
} ons_verdict;

/* Judges a tensor with a valid shape, for which ons_type_size gave `elements` and `bytes`. Varints
 * can be counted only by reading them, so their count is the caller's to compare. */
ons_verdict ons_tensor_judge(const ons_tensor_fields *fields, uint64_t elements, uint64_t bytes);

/* Whether readers disagree on a bool that is stored as this number: onnx takes its low byte, and
 * ONNX Runtime all 32 bits. */
static inline bool ons_bool_is_unclear(uint32_t value)
{
    return value && !(uint8_t)value;
}

#define ONS_UNCLEAR_BOOL                                                                           \
    "a bool is stored as a multiple of 256, which onnx reads as false and ONNX Runtime as true"

#endif
