/* Reading a model's graph, with no protobuf library. onnxsize.h includes this file, and its rules
 * hold here.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_GRAPH_H
#define ONNXSIZE_GRAPH_H

#include "../onnxsize.h"

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __cplusplus
}
#endif

#endif /* ONNXSIZE_GRAPH_H */
