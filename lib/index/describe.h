/* The second step of opening: names what the walk found. */
#ifndef ONS_INDEX_DESCRIBE_H
#define ONS_INDEX_DESCRIBE_H

#include "index/records.h"

onnxsize_status ons_index_describe(ons_index *index, onnxsize_error *error);

#endif
