/* Parses a ModelProto from bytes that are pushed to it, and holds no more of them than one field of
 * the model or of its graph. Programs include onnxsize.hpp.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_MESSAGE_PARSER_HPP
#define ONNXSIZE_MESSAGE_PARSER_HPP

#include "call.hpp"
#include "message_fields.hpp"

#include <algorithm>
#include <optional>
#include <string_view>

namespace onnxsize::detail
{

/* Parsing a message equals merging its fields in order, so protobuf is given a run of whole fields
 * at a time. */
template <class Message> class MessageParser
{
  public:
    explicit MessageParser(Message &model) : model_(model) {}

    void take(std::string_view bytes)
    {
        /* Complete the field that the last call ended in. Until its length is known, go by small
         * steps, or for a group by ever larger ones. */
        while (!unfinished_.empty() && !bytes.empty()) {
            const size_t have = unfinished_.size();
            const size_t step = (std::min)(bytes.size(), needed_ > have ? needed_ - have : have);
            unfinished_.reserve(needed_);
            unfinished_.append(bytes.substr(0, step));
            bytes.remove_prefix(step);
            unfinished_.erase(0, merge_whole_fields(unfinished_));
        }
        if (!bytes.empty())
            unfinished_ = bytes.substr(merge_whole_fields(bytes));
    }

    void finish() const
    {
        if (!unfinished_.empty() || graph_left_)
            refuse();
    }

  private:
    struct Head {
        uint64_t tag;
        size_t size;      // of the tag and any varint after it
        uint64_t content; // bytes that follow those
    };

    [[noreturn]] static void refuse()
    {
        throw Error(ONNXSIZE_ERROR_FORMAT,
                    "protobuf cannot parse the model; Model::check tells why");
    }

    static bool take_varint(std::string_view bytes, size_t &at, uint64_t &value)
    {
        value = 0;
        for (unsigned shift = 0; at < bytes.size() && shift < 64; shift += 7) {
            const auto byte = static_cast<uint8_t>(bytes[at++]);
            value |= uint64_t{byte & 0x7fU} << shift;
            if (byte < 0x80)
                return true;
        }
        return false;
    }

    /* The head of the first field, unless the bytes end inside it. */
    static std::optional<Head> head_of(std::string_view bytes)
    {
        Head head{0, 0, 0};
        uint64_t value = 0;
        if (!take_varint(bytes, head.size, head.tag))
            return std::nullopt;
        const uint64_t wire = head.tag & 7;
        if ((wire == varint || wire == delimited) && !take_varint(bytes, head.size, value))
            return std::nullopt;
        head.content = wire == delimited ? value : wire == fixed64 ? 8 : wire == fixed32 ? 4 : 0;
        return head;
    }

    /* Returns how many bytes it has used, and leaves in `needed_` the size of the next field. */
    size_t merge_whole_fields(std::string_view bytes)
    {
        size_t merged = 0;
        for (;;) {
            const std::string_view rest =
                bytes.substr(merged, graph_left_ ? graph_left_ : bytes.npos);
            const size_t size = whole_fields(rest);
            if (size) {
                merge(rest.substr(0, size));
                merged += size;
            } else if (const auto head = head_of(rest); head && opens_graph(*head)) {
                model_.mutable_graph();
                graph_left_ = static_cast<size_t>(head->content);
                merged += head->size;
            } else {
                return merged;
            }
        }
    }

    bool opens_graph(const Head &head) const
    {
        return !graph_left_ && head.tag == (model_graph << 3 | delimited);
    }

    /* The size of the whole fields at the front, up to the graph. An unknown group is one field. */
    size_t whole_fields(std::string_view bytes)
    {
        size_t whole = 0;
        needed_ = 0;
        for (size_t at = 0, groups = 0;;) {
            const auto head = head_of(bytes.substr(at));
            if (!head || (!groups && opens_graph(*head)))
                return whole;
            at += head->size;
            if (head->content > bytes.size() - at) {
                needed_ = groups ? 0 : at - whole + static_cast<size_t>(head->content);
                return whole;
            }
            at += static_cast<size_t>(head->content);
            groups += (head->tag & 7) == group_start;
            groups -= (head->tag & 7) == group_end;
            whole = groups ? whole : at;
        }
    }

    void merge(std::string_view fields)
    {
        if (!(graph_left_ ? merge_into(*model_.mutable_graph(), fields)
                          : merge_into(model_, fields)))
            refuse();
        graph_left_ -= graph_left_ ? fields.size() : 0;
    }

    /* Older releases of protobuf take only a std::string, which is then a copy. */
    template <class Into>
    using TakesView = decltype(std::declval<Into>().MergeFromString(std::string_view()));

    template <class Into> bool merge_into(Into &message, std::string_view fields)
    {
        if constexpr (can<TakesView, Into>)
            return message.MergeFromString(fields);
        else if (fields.data() == unfinished_.data() && fields.size() == unfinished_.size())
            return message.MergeFromString(unfinished_);
        else
            return message.MergeFromString(run_.assign(fields));
    }

    Message &model_;
    std::string unfinished_; // the start of a field
    size_t needed_ = 0;      // that field's size, or 0 if it is not known yet
    size_t graph_left_ = 0;  // bytes of the graph that are still to be merged
    std::string run_;
};

} // namespace onnxsize::detail

#endif /* ONNXSIZE_MESSAGE_PARSER_HPP */
