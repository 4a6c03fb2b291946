/* The second step of opening: names what the walk found. */
#ifndef ONS_INDEX_DESCRIBE_H
#define ONS_INDEX_DESCRIBE_H

#include "index/records.h"

/* Gives each tensor its kind, and a name if it has none. */
onnxsize_status ons_describe_tensors(ons_index *index, onnxsize_error *error);

/* Gives each scope its path. */
onnxsize_status ons_describe_scopes(ons_index *index, onnxsize_error *error);

#endif
