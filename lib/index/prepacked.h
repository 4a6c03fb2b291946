/* ONNX Runtime can keep a weight's prepacked forms in the weight's own data file, and then names
 * their ranges in keys of the weight's reference. */
#ifndef ONS_INDEX_PREPACKED_H
#define ONS_INDEX_PREPACKED_H

#include "index/tensor_scan.h"

/* Lists those ranges, counts them in what their files must hold, and flags faulty keys. */
onnxsize_status ons_list_prepacked(ons_scan *scan);

#endif
