/* libonnxsize for C++17, header-only over onnxsize.h, which documents each option and result.
 *
 *     onnxsize::load("in.onnx", proto);   // proto: an onnx::ModelProto, of any size
 *     onnxsize::save(proto, "out.onnx");  // throws onnxsize::Error
 *
 * - An exception from a callback stops the work and comes out of the call as itself, so that is
 *   also how to cancel. Callbacks run on the calling thread.
 * - The owners are move-only. Whatever is made from one keeps it alive. Your messages and memory
 *   are borrowed, and must not change or be destroyed while they may still be read.
 * - For a C function that has no wrapper here, use call() with an owner's get().
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_HPP
#define ONNXSIZE_HPP

#if __cplusplus < 201703L && !(defined(_MSVC_LANG) && _MSVC_LANG >= 201703L)
#error "onnxsize.hpp needs C++17: compile with -std=c++17 or /std:c++17, or use onnxsize.h"
#else

#include "onnxsize/graph.hpp"
#include "onnxsize/load.hpp"
#include "onnxsize/message.hpp"
#include "onnxsize/model.hpp"
#include "onnxsize/writer.hpp"

#endif
#endif /* ONNXSIZE_HPP */
