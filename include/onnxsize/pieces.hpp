/* Bytes that are put together without copying the large ones: a buffer of small things, with
 * borrowed pieces between them. Programs include onnxsize.hpp.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_PIECES_HPP
#define ONNXSIZE_PIECES_HPP

#include "call.hpp"
#include "memory.hpp"

#include <algorithm>
#include <type_traits>

namespace onnxsize::detail
{

inline constexpr size_t longest_varint = 10;

inline size_t varint_size(uint64_t value)
{
    size_t size = 1;
    for (; value > 0x7f; value >>= 7)
        size++;
    return size;
}

/* Writes a number as protobuf does, and returns its end. */
template <class Number> char *encode_number(Number number, char *out)
{
    if constexpr (std::is_floating_point_v<Number>) {
        std::memcpy(out, &number, sizeof number);
        if (!host_is_little_endian())
            std::reverse(out, out + sizeof number);
        return out + sizeof number;
    } else {
        auto value = static_cast<uint64_t>(number);
        for (; value > 0x7f; value >>= 7)
            *out++ = static_cast<char>(value | 0x80);
        *out++ = static_cast<char>(value);
        return out;
    }
}

template <class Number> uint64_t encoded_size(const Number *numbers, size_t count)
{
    if constexpr (std::is_floating_point_v<Number>) {
        return uint64_t{count} * sizeof *numbers;
    } else {
        uint64_t size = 0;
        for (size_t i = 0; i < count; i++)
            size += varint_size(static_cast<uint64_t>(numbers[i]));
        return size;
    }
}

/* Gives `size` bytes of the encoding of an array, from byte `skip` on. */
template <class Number> void encode_part(const void *numbers, size_t skip, char *out, size_t size)
{
    for (auto *next = static_cast<const Number *>(numbers); size; next++) {
        char one[longest_varint];
        const bool direct = !skip && size >= sizeof one;
        char *const start = direct ? out : one;
        auto length = static_cast<size_t>(encode_number(*next, start) - start);
        if (!direct) {
            const size_t skipped = (std::min)(skip, length);
            skip -= skipped;
            length = (std::min)(length - skipped, size);
            std::memcpy(out, one + skipped, length);
        }
        out += length;
        size -= length;
    }
}

class Pieces
{
  public:
    using Encode = void (*)(const void *numbers, size_t skip, char *out, size_t size);

    struct Piece {
        uint64_t start; // among all the bytes
        size_t follows; // this many bytes of the buffer
        const void *data;
        size_t size;
        Encode encode; // makes its bytes from `data`; null if `data` is its bytes
    };

    /* A place among the bytes. */
    struct Mark {
        uint64_t offset;
        size_t buffered, pieces;
    };

    uint64_t size() const { return buffer_.size() + borrowed_; }
    Mark mark() const { return {size(), buffer_.size(), pieces_.size()}; }

    /* To add bytes, write them in the room and pass their end. */
    char *room(size_t most) { return buffer_.room(most); }
    void add_up_to(const char *end) { buffer_.set_end(end); }

    void borrow(const void *data, size_t count, Encode encode = nullptr)
    {
        Piece *const piece =
            new (pieces_.room(1)) Piece{size(), buffer_.size(), data, count, encode};
        pieces_.set_end(piece + 1);
        borrowed_ += count;
    }

    /* Replaces the varint `old`, which ends at `after`, with another that may differ in length. */
    void replace_varint(const Mark &after, uint64_t old, uint64_t value)
    {
        const size_t start = after.buffered - varint_size(old), end = start + varint_size(value);
        const size_t later = buffer_.size() - after.buffered;
        buffer_.room(longest_varint);
        std::memmove(buffer_.begin() + end, buffer_.begin() + after.buffered, later);
        encode_number(value, buffer_.begin() + start);
        buffer_.set_end(buffer_.begin() + end + later);
        for (Piece *piece = pieces_.begin() + after.pieces; piece < pieces_.end(); piece++) {
            piece->start = piece->start + end - after.buffered;
            piece->follows = piece->follows + end - after.buffered;
        }
    }

    /* All of the bytes, if none is borrowed; or else null. */
    const char *contiguous() const { return pieces_.size() ? nullptr : buffer_.begin(); }

    /* The `count` bytes at `offset` if they are one borrowed piece, as it lies; or else null. */
    const void *borrowed_at(uint64_t offset, uint64_t count) const
    {
        const Piece *piece = first_ending_after(offset);
        const bool found = piece < pieces_.end() && piece->start == offset && piece->size == count;
        return found && !piece->encode ? piece->data : nullptr;
    }

    /* Any thread may call it. The range must lie inside the bytes. */
    void read(uint64_t offset, char *out, size_t count) const noexcept
    {
        const Piece last{size(), buffer_.size(), nullptr, 0, nullptr};
        for (const Piece *next = first_ending_after(offset); count;) {
            const Piece &piece = next < pieces_.end() ? *next : last;
            size_t part = 0;
            if (offset < piece.start) {
                const auto ahead = static_cast<size_t>(piece.start - offset);
                part = (std::min)(count, ahead);
                std::memcpy(out, buffer_.begin() + (piece.follows - ahead), part);
            } else {
                const auto skip = static_cast<size_t>(offset - piece.start);
                part = (std::min)(count, piece.size - skip);
                if (piece.encode)
                    piece.encode(piece.data, skip, out, part);
                else
                    std::memcpy(out, static_cast<const char *>(piece.data) + skip, part);
                next++;
            }
            offset += part;
            out += part;
            count -= part;
        }
    }

  private:
    const Piece *first_ending_after(uint64_t offset) const
    {
        const auto ended = [offset](const Piece &p) { return p.start + p.size <= offset; };
        return std::partition_point(pieces_.begin(), pieces_.end(), ended);
    }

    Array<char> buffer_;
    Array<Piece> pieces_;
    uint64_t borrowed_ = 0;
};

} // namespace onnxsize::detail

#endif /* ONNXSIZE_PIECES_HPP */
