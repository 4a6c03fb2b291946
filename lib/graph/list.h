/* Going through the parts of one kind in a parent. */
#ifndef ONS_GRAPH_LIST_H
#define ONS_GRAPH_LIST_H

#include "graph/part.h"

/* Whether the reader can go on with a part that it was given. If not, it has failed. */
bool ons_part_is_usable(onnxsize_graph_reader *reader, const onnxsize_part *part, const char *call);

/* Where the parts of a usable part are. */
ons_inside ons_part_inside(const onnxsize_part *part);

#endif
