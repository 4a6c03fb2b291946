/* Reads whole tensors into strings, as raw_data holds them. Programs include onnxsize.hpp.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_TENSOR_STRINGS_HPP
#define ONNXSIZE_TENSOR_STRINGS_HPP

#include "memory.hpp"
#include "model.hpp"

namespace onnxsize::detail
{

/* A reader opens its data file anew, which costs more than reading a small tensor. So the next
 * tensors of that file are read from the source that it has open. Call finish() after the last. */
class TensorStrings
{
  public:
    explicit TensorStrings(const Model &model) : model_(model) {}

    std::string read(const Tensor &tensor)
    {
        std::string bytes;
        if (tensor.bytes > bytes.max_size())
            throw std::bad_alloc();
        const auto size = static_cast<size_t>(tensor.bytes);
        bytes.reserve(size);
        if (size <= piece && read_from_open_file(tensor, bytes))
            return bytes;

        finish();
        Reader &reader = reader_.emplace(model_.reader(tensor.index, &range_));
        location_ = tensor.location;
        prefer_huge_pages(bytes.data(), bytes.capacity());
        for (size_t done = 0; done < size; done = bytes.size()) {
            bytes.resize(done + (std::min)(piece, size - done));
            reader.read(done, bytes.data() + done, bytes.size() - done);
        }
        return bytes;
    }

    /* A reader refuses a file that has changed, and a source does not. So finish with a read
     * through a reader. */
    void finish()
    {
        char byte = 0;
        if (const auto index = std::exchange(unchecked_, std::nullopt))
            model_.reader(*index).read(0, &byte, 1);
    }

  private:
    /* Resizing a string zeroes the new bytes. Growing it in pieces keeps them in the cache until
     * they are filled. */
    static constexpr size_t piece = 256 << 10;

    /* On any failure it leaves the tensor to a reader, which can tell why. */
    bool read_from_open_file(const Tensor &tensor, std::string &bytes)
    {
        if (!tensor.location || tensor.location != location_ || !range_.source ||
            !range_.source->path)
            return false;
        auto size = static_cast<size_t>(tensor.bytes);
        bytes.resize(size);
        if (range_.source->read(range_.source->user, tensor.offset, bytes.data(), &size) ||
            size != bytes.size())
            return false;
        unchecked_ = tensor.index;
        return true;
    }

    const Model &model_;
    std::optional<Reader> reader_; // the last one; the next two tell of its tensor
    Range range_{};
    const char *location_ = nullptr;
    std::optional<uint64_t> unchecked_; // the last tensor that was read from its source
};

} // namespace onnxsize::detail

#endif /* ONNXSIZE_TENSOR_STRINGS_HPP */
