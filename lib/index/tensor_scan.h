/* Reads one TensorProto's fields, but not its data, and records the tensor. */
#ifndef ONS_INDEX_TENSOR_SCAN_H
#define ONS_INDEX_TENSOR_SCAN_H

#include "index/records.h"

/* The state of reading tensors, reused from one to the next. The steps of opening that come after
 * the walk use it too, to read text and to list files. */
typedef struct ons_scan {
    ons_index *index;
    ons_cursor *cursor;
    onnxsize_error *error;
    ons_tensor_fields fields;
    ONS_ARRAY(int64_t) dims;
    ons_bytes name;
    ons_bytes location; /* of the latest tensor that had one */
    uint32_t file;      /* its number, or ONS_NONE if it is not listed yet */
    ons_bytes text;
    bool has_location;
    ons_file_lister files;
} ons_scan;

/* `cursor` is on the source, and stays the caller's. */
void ons_scan_init(ons_scan *scan, ons_index *index, ons_cursor *cursor, onnxsize_error *error);

/* Turns to the next tensor. */
static inline void ons_scan_begin(ons_scan *scan)
{
    scan->fields = (ons_tensor_fields){0};
    scan->dims.count = scan->name.count = 0;
    scan->has_location = false;
}

/* Takes in the fields of the tensor that `field` holds. For a tensor that comes in pieces, call it
 * once for each piece. */
onnxsize_status ons_scan_fields(ons_scan *scan, const ons_field *field);

/* Fills in a zeroed tensor, except its `frame`, `scope` and `kind`, and lists its file. */
onnxsize_status ons_scan_end(ons_scan *scan, ons_tensor *tensor);

/* Sets `*text` to a field's first `most` bytes, which last until the cursor is used again. */
onnxsize_status ons_scan_text(ons_scan *scan, const ons_field *field, uint64_t most,
                              ons_text *text);

/* Reads the entry of external_data that `it` is at. `*key` is cut to the length of
 * ONS_PREPACKED_KEY, the longest that we know. `*value` is the field to give to ons_scan_text, and
 * its number is 0 if the entry has no value. */
onnxsize_status ons_scan_key(ons_scan *scan, const ons_iterator *it, ons_text *key,
                             ons_field *value);

/* An offset or a length, or ONS_NOT_A_NUMBER. */
uint64_t ons_parse_decimal(ons_text text);

/* As ons_list_file, but leaves `location` as it is. */
onnxsize_status ons_scan_list_file(ons_scan *scan, ons_text location, uint8_t kind, uint32_t *file);

/* Notes bytes of a file that are used, but not by a tensor. */
onnxsize_status ons_scan_add_range(ons_scan *scan, uint64_t start, uint64_t end, uint32_t file);
void ons_scan_free(ons_scan *scan);

#endif
