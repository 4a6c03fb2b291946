/* Takes a protobuf message apart into the bytes that it would serialize to, with no limit on its
 * size, no change to it, and no copy of its large fields. Programs include onnxsize.hpp.
 *
 * Protobuf serializes each small message, and each that cannot hold a tensor. A large one is
 * written here field by field, and its size is compared with the one that protobuf counts. So a
 * field that this release does not know is noticed, and kept.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_MESSAGE_BYTES_HPP
#define ONNXSIZE_MESSAGE_BYTES_HPP

#include "message_fields.hpp"
#include "payload.hpp"
#include "pieces.hpp"

#include <climits>
#include <string_view>

namespace onnxsize::detail
{

class MessageBytes
{
  public:
    static constexpr size_t short_field = 128; // bytes; below this a copy costs less than a piece

    struct Settings {
        size_t least_borrowed = short_field;
        bool integers_raw = false; // integers that lie in memory as raw_data would, become that
    };

    template <class Message>
    MessageBytes(const Message &message, Settings settings)
        : settings_(settings), packs_every_list_(!can<IsProto2, Message>)
    {
        static_assert(can<IsModel, Message> || can<IsGraph, Message>,
                      "onnxsize takes a ModelProto or a GraphProto");
        put_fields<root_kind<Message>>(message, message.ByteSizeLong());
    }

    Pieces bytes;
    /* The offsets, in rising order, of raw_data that another field of its tensor follows. */
    std::vector<uint64_t> followed_raw_data;
    size_t largest_borrowed = 0;

  private:
    static constexpr size_t longest_head = 2 + longest_varint; // a tag, and a length or a number
    static constexpr size_t numbers_in_piece = 4096; // a read may encode these again to skip them

    /* `counted` is protobuf's size of the message. */
    template <Holds kind, class Message> void put_fields(const Message &message, size_t counted)
    {
        const uint64_t start = bytes.size(), miscount = miscount_;
        const auto is_whole = [&](uint64_t more) {
            const uint64_t size = bytes.size() - start + more;
            return counted == size || counted == size + (miscount_ - miscount);
        };
        each_field<kind, Message>([&](auto field) { put_field<kind>(field, message, counted); });
        if (!is_whole(0))
            put_other_fields<kind>(message, is_whole);
        if constexpr (kind == Holds::tensor)
            end_tensor();
        miscount_ = miscount + counted - (bytes.size() - start);
    }

    /* The fields that the class does not know. If the class knows some that the table does not,
     * only a copy of the whole message can give them. */
    template <Holds kind, class Message, class IsWhole>
    void put_other_fields(const Message &message, const IsWhole &is_whole)
    {
        Message rest;
        if constexpr (std::is_same_v<decltype(rest.mutable_unknown_fields()), std::string *>)
            *rest.mutable_unknown_fields() = message.unknown_fields();
        else
            rest.mutable_unknown_fields()->MergeFrom(message.unknown_fields());
        if (!is_whole(rest.ByteSizeLong())) {
            rest = message;
            each_field<kind, Message>([&](auto field) { field.clear(rest); });
        }
        put_serialized(rest, rest.ByteSizeLong());
    }

    template <Holds kind, class Field, class Message>
    void put_field(const Field &field, const Message &message, size_t counted)
    {
        const auto &value = field.get(message);
        using Value = std::decay_t<decltype(value)>;
        if constexpr (can<IsRepeated, Value>) {
            if (!value.size())
                return;
            if constexpr (std::is_arithmetic_v<typename Value::value_type>) {
                const auto count = static_cast<size_t>(value.size());
                if constexpr (kind == Holds::tensor && Field::number != tensor_dims)
                    return put_tensor_values(Field::number, value.data(), count, message);
                else if (packs_every_list_)
                    return put_packed(Field::number, value.data(), count);
            }
            for (const auto &each : value)
                put_value<Field::holds>(Field::number, each, counted);
        } else if (is_set(field, message, value)) {
            put_value<Field::holds>(Field::number, value, counted);
            if constexpr (kind == Holds::tensor && Field::number == tensor_raw_data)
                raw_data_ = {bytes.size() - value.size(), value.size()};
        }
    }

    template <class Field, class Message, class Value>
    static bool is_set(const Field &field, const Message &message, const Value &value)
    {
        if constexpr (std::is_invocable_v<decltype(field.has), const Message &>)
            return field.has(message);
        else
            return value != Value();
    }

    /* `outer` is protobuf's size of the message that holds the value. */
    template <Holds kind, class Value>
    void put_value(uint32_t number, const Value &value, size_t outer)
    {
        if constexpr (can<IsMessage, Value>) {
            /* Protobuf has noted each size while counting, but only in an int. */
            const size_t counted = outer <= INT_MAX ? static_cast<size_t>(value.GetCachedSize())
                                                    : value.ByteSizeLong();
            put_message<kind>(number, value, counted);
        } else if constexpr (std::is_convertible_v<const Value &, std::string_view>) {
            put_bytes(number, value);
        } else {
            constexpr Wire fixed = sizeof value == sizeof(float) ? fixed32 : fixed64;
            put_head(number, std::is_floating_point_v<Value> ? fixed : varint, value);
        }
    }

    template <Holds kind, class Message>
    void put_message(uint32_t number, const Message &message, size_t counted)
    {
        put_head(number, delimited, counted);
        if constexpr (kind != Holds::other) {
            if (counted >= settings_.least_borrowed) {
                const Pieces::Mark start = bytes.mark();
                put_fields<kind>(message, counted);
                const uint64_t size = bytes.size() - start.offset;
                if (size != counted)
                    correct_length(start, counted, size);
                miscount_ +=
                    varint_size(static_cast<uint32_t>(counted)) - uint64_t{varint_size(size)};
                return;
            }
        }
        put_serialized(message, counted);
    }

    void correct_length(const Pieces::Mark &start, uint64_t written, uint64_t size)
    {
        bytes.replace_varint(start, written, size);
        for (auto at = followed_raw_data.rbegin(); at != followed_raw_data.rend(); ++at) {
            if (*at < start.offset)
                break;
            *at = *at + varint_size(size) - varint_size(written);
        }
    }

    template <class Message> void put_serialized(const Message &message, size_t counted)
    {
        if (counted > ONNXSIZE_LIMIT)
            throw Error(ONNXSIZE_ERROR_TOO_LARGE,
                        "the message has " + std::to_string(counted) +
                            " bytes that are not weights, and cannot move");
        auto *const start = reinterpret_cast<uint8_t *>(bytes.room(counted + 1));
        bytes.add_up_to(reinterpret_cast<char *>(message.SerializeWithCachedSizesToArray(start)));
    }

    template <class Number> void put_head(uint32_t number, Wire wire, Number value)
    {
        char *const start = bytes.room(longest_head);
        bytes.add_up_to(encode_number(value, encode_number(number << 3 | wire, start)));
    }

    void put_bytes(uint32_t number, std::string_view text)
    {
        const size_t size = text.size();
        if (size >= settings_.least_borrowed) {
            put_head(number, delimited, size);
            miscount_ += varint_size(static_cast<uint32_t>(size)) - uint64_t{varint_size(size)};
            return borrow(text.data(), size);
        }
        char *out = bytes.room(longest_head + size);
        out = encode_number(size, encode_number(number << 3 | delimited, out));
        bytes.add_up_to(std::copy_n(text.data(), size, out));
    }

    void borrow(const void *data, size_t size)
    {
        largest_borrowed = (std::max)(largest_borrowed, size);
        bytes.borrow(data, size);
    }

    /* What protobuf counts for the length of a packed field. */
    static uint64_t counted_length(uint64_t size)
    {
        return varint_size(static_cast<uint64_t>(static_cast<int32_t>(size)));
    }

    template <class Number> void put_packed(uint32_t number, const Number *numbers, size_t count)
    {
        if (count * sizeof *numbers < settings_.least_borrowed) {
            put_head(number, delimited, encoded_size(numbers, count));
            char *out = bytes.room(count * longest_varint);
            for (size_t i = 0; i < count; i++)
                out = encode_number(numbers[i], out);
            return bytes.add_up_to(out);
        }
        put_head(number, delimited, count); // a first guess
        const Pieces::Mark start = bytes.mark();
        if (std::is_floating_point_v<Number> && host_is_little_endian()) {
            borrow(numbers, count * sizeof *numbers);
        } else {
            for (size_t first = 0; first < count; first += numbers_in_piece) {
                const size_t some = (std::min)(count - first, numbers_in_piece);
                const auto size = static_cast<size_t>(encoded_size(numbers + first, some));
                bytes.borrow(numbers + first, size, encode_part<Number>);
            }
        }
        const uint64_t size = bytes.size() - start.offset;
        bytes.replace_varint(start, count, size);
        miscount_ += counted_length(size) - varint_size(size);
    }

    template <class Number, class Tensor>
    void put_tensor_values(uint32_t number, const Number *numbers, size_t count,
                           const Tensor &tensor)
    {
        const size_t size = count * sizeof *numbers;
        if (!settings_.integers_raw || !std::is_integral_v<Number> || !host_is_little_endian() ||
            tensor.data_type() != element_type<Number>() || !tensor.raw_data().empty() ||
            size < settings_.least_borrowed)
            return put_packed(number, numbers, count);
        const uint64_t packed = encoded_size(numbers, count);
        miscount_ += varint_size(number << 3) + counted_length(packed) + packed;
        integers_ = {reinterpret_cast<const char *>(numbers), size};
    }

    void end_tensor()
    {
        const auto [start, size] = std::exchange(raw_data_, {});
        if (size >= settings_.least_borrowed && start + size != bytes.size())
            followed_raw_data.push_back(start);
        if (!integers_.empty()) // last, so that it replaces a raw_data that is set but empty
            put_bytes(tensor_raw_data, std::exchange(integers_, {}));
    }

    const Settings settings_;
    const bool packs_every_list_; // as proto3 does
    /* The size that protobuf counted minus the bytes written so far, modulo 2^64. Protobuf sizes
     * each length in 32 bits, so past 2 GiB its count can be wrong by a few bytes. */
    uint64_t miscount_ = 0;
    /* Of the tensor at hand: where its raw_data is, and the integers that will become that. */
    std::pair<uint64_t, size_t> raw_data_;
    std::string_view integers_;
};

} // namespace onnxsize::detail

#endif /* ONNXSIZE_MESSAGE_BYTES_HPP */
