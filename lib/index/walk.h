/* The first step of opening: records every tensor and the frames around it. */
#ifndef ONS_INDEX_WALK_H
#define ONS_INDEX_WALK_H

#include "index/records.h"

onnxsize_status ons_index_walk(ons_index *index, onnxsize_error *error);

#endif
