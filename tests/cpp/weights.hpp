// For the cases that need no protobuf. in.onnx holds the float tensors "a" and "b", of 1,024
// elements that count from 0 and from 1; split.onnx has them in split.data.
#pragma once

#include "check.hpp"

#include <numeric>

using onnxsize::Model;
using onnxsize::Options;
using onnxsize::Payload;
using onnxsize::Plan;
using onnxsize::Source;
using onnxsize::Tensor;

constexpr size_t weight_bytes = 4096;

inline std::vector<float> counting(float first)
{
    std::vector<float> values(weight_bytes / sizeof(float));
    std::iota(values.begin(), values.end(), first);
    return values;
}

inline std::vector<float> values_of(Model &model, const char *name)
{
    std::vector<float> values(weight_bytes);
    values.resize(model.reader(model.find(name)).read(0, values.data(), 2 * weight_bytes) / 4);
    return values;
}

// Gives at most 100 bytes at a time.
inline Source trickle(const std::string &bytes)
{
    return {bytes.size(), [bytes](uint64_t offset, char *buffer, size_t size) {
                return bytes.copy(buffer, std::min<size_t>(size, 100), offset);
            }};
}

inline Options with_data_file()
{
    Options options;
    options.external = ONNXSIZE_EXTERNAL_ALWAYS;
    return options;
}
