/* Reads one TensorProto's fields, but not its data, and judges what they say. */
#ifndef ONS_INDEX_TENSOR_SCAN_H
#define ONS_INDEX_TENSOR_SCAN_H

#include "index/records.h"

enum {
    ONS_FIELD_UNKNOWN, /* kept; protobuf writes these last */
    ONS_FIELD_KEPT,
    ONS_FIELD_DATA /* values or a reference: dropped when the tensor is edited */
};

int ons_tensor_field_role(const ons_field *field);

/* What the fields have said so far. */
typedef struct ons_tensor_fields {
    uint64_t kept;
    uint64_t raw_offset;
    uint64_t raw_size;
    uint64_t typed_start;  /* of the first typed field */
    uint64_t typed_offset; /* of its values */
    uint64_t typed_bytes;
    uint64_t typed_runs;
    uint64_t offset;
    uint64_t length;
    uint32_t typed_fields; /* a bit for each number */
    int32_t type;
    uint16_t flags;
    bool external;
    bool has_messages;
} ons_tensor_fields;

/* Serves one tensor after another. It begins all zeros, but for `model` and `cursor`. */
typedef struct ons_scan {
    ons_index *index;
    ons_cursor *cursor;
    ons_tensor_fields fields;
    ONS_ARRAY(int64_t) dims;
    ons_bytes name;
    ons_bytes location;
    ons_bytes text;
    ons_file_lister files;
} ons_scan;

void ons_scan_begin(ons_scan *scan);

/* Takes in the fields from `at` to `end`. A tensor that came in pieces takes several calls. */
onnxsize_status ons_scan_fields(ons_scan *scan, uint64_t at, uint64_t end, onnxsize_error *error);

/* Fills in a zeroed tensor, but for `frame`, `scope` and `kind`, and lists its file in the model.
 */
onnxsize_status ons_scan_end(ons_scan *scan, ons_tensor *tensor, onnxsize_error *error);
void ons_scan_free(ons_scan *scan);

#endif
