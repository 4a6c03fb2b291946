/* Checks every message of a source as protobuf's parsers would, which is stricter than opening. It
 * passes over strings, and over tensors' packed values. */
#ifndef ONS_CHECK_CHECK_WIRE_H
#define ONS_CHECK_CHECK_WIRE_H

#include "index/records.h"

/* Fails with ONNXSIZE_ERROR_FORMAT at the first fault. Raises `*depth` to the deepest nesting of
 * messages and groups that it met. `cursor` is on the source. */
onnxsize_status ons_check_wire(const ons_index *index, ons_cursor *cursor, uint64_t *depth,
                               onnxsize_error *error);

#endif
