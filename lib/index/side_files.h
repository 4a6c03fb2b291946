/* Files that a node names, which a model needs as it needs its data files. */
#ifndef ONS_INDEX_SIDE_FILES_H
#define ONS_INDEX_SIDE_FILES_H

#include "index/tensor_scan.h"

/* Lists them after the data files, each with a range that covers it whole. */
onnxsize_status ons_list_side_files(ons_scan *scan);

#endif
