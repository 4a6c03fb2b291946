/* A filled ModelProto or GraphProto as a model: measured and saved as its serialization would be.
 * Programs include onnxsize.hpp.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_MESSAGE_HPP
#define ONNXSIZE_MESSAGE_HPP

#include "message_bytes.hpp"
#include "model.hpp"

namespace onnxsize
{
namespace detail
{
/* Opens a message's bytes as a model. Binding a tensor to its own bytes lets them reach a sink
 * uncopied, and gives them an address. */
struct MessageModel {
    static constexpr uint64_t bind_all = MessageBytes::short_field, bind_none = ONNXSIZE_NONE;
    /* A save gathers smaller tensors in a buffer anyway, and is quicker if they are left alone. */
    static constexpr uint64_t bind_large = 32 << 10;

    /* Binds tensors of `least_bound` bytes or more, if that changes no byte of any output. */
    template <class Message>
    static Model open(const Message &proto, uint64_t least_bound, OpenOptions options = {})
    {
        options.root = can<IsModel, Message> ? ONNXSIZE_ROOT_MODEL : ONNXSIZE_ROOT_GRAPH;
        const auto message = std::make_shared<MessageBytes>(proto, MessageBytes::Settings{});
        Model model = open_bytes(message, options);
        bind_in_place(model, *message, least_bound, false);
        const auto with_addresses = [&proto, options](const Model &edited, const Options &wanted) {
            const uint64_t least = std::clamp<uint64_t>(wanted.threshold, 1, SIZE_MAX);
            const MessageBytes::Settings settings{
                (std::min)(static_cast<size_t>(least), MessageBytes::short_field), true};
            const auto again = std::make_shared<MessageBytes>(proto, settings);
            Model copy = open_bytes(again, options);
            bind_in_place(copy, *again, least, true);
            repeat_edits(copy, edited, wanted.keep_refs);
            return copy;
        };
        model.origin_ = std::make_shared<MessageOrigin>(MessageOrigin{&proto, with_addresses});
        return model;
    }

    static bool is_made_from(const Model &model, const void *message)
    {
        return model.origin_ && model.origin_->message == message;
    }

  private:
    static Model open_bytes(const std::shared_ptr<MessageBytes> &message,
                            const OpenOptions &options)
    {
        Model model;
        auto source = sized<onnxsize_source>();
        source.flags = ONNXSIZE_SOURCE_THREAD_SAFE | ONNXSIZE_SOURCE_CHEAP;
        source.size = message->bytes.size();
        source.data = message->bytes.contiguous();
        if (!source.data) {
            source.user = &message->bytes;
            source.read = [](void *user, uint64_t offset, void *buffer, size_t *size) {
                static_cast<const Pieces *>(user)->read(offset, static_cast<char *>(buffer), *size);
                return int32_t{0};
            };
        }
        model.keep(message);
        model.open(onnxsize_model_open, &source, options);
        return model;
    }

    static bool may_lie_raw(const onnxsize_tensor &tensor, bool typed_too)
    {
        if (tensor.storage == ONNXSIZE_STORAGE_TYPED)
            return typed_too && onnxsize_type_bits(tensor.type) >= 8 * sizeof(float);
        return tensor.storage == ONNXSIZE_STORAGE_RAW && onnxsize_type_bits(tensor.type);
    }

    /* A bound tensor that stays inline is written as raw_data, with no data_location. Unless
     * `may_change_bytes`, a tensor is bound only if it already has that form. */
    static void bind_in_place(Model &model, const MessageBytes &message, uint64_t least,
                              bool may_change_bytes)
    {
        if (message.largest_borrowed < least)
            return;
        const auto &followed = message.followed_raw_data;
        auto tensor = sized<onnxsize_tensor>();
        auto payload = sized<onnxsize_payload>();
        payload.flags = ONNXSIZE_PAYLOAD_LITTLE_ENDIAN;
        for (uint64_t index = 0; index < onnxsize_model_tensor_count(model.get()); index++) {
            call(onnxsize_model_tensor, model.get(), index, &tensor);
            if (tensor.bytes < least || !may_lie_raw(tensor, may_change_bytes))
                continue;
            /* Names need not be unique, so a tensor's offset tells which bytes are its own. */
            Range range;
            model.reader(index, &range);
            payload.size = range.size;
            payload.data =
                range.source ? message.bytes.borrowed_at(range.offset, range.size) : nullptr;
            if (payload.data &&
                (may_change_bytes ||
                 !std::binary_search(followed.begin(), followed.end(), range.offset)))
                /* A segment is refused, and is then read from the source like any other field. */
                onnxsize_model_bind_at(model.get(), index, &payload, nullptr);
        }
    }

    /* Gives `copy` what was bound or added to `edited`, and the tensors of its data files. */
    static void repeat_edits(Model &copy, const Model &edited, bool keep_refs)
    {
        const uint64_t original_count = onnxsize_model_tensor_count(copy.get());
        for (uint64_t index = 0; index < onnxsize_model_tensor_count(edited.get()); index++) {
            const Tensor tensor = edited.tensor(index);
            if (index >= original_count) {
                auto bare = sized<onnxsize_payload>();
                bare.type = tensor.type;
                bare.rank = static_cast<uint32_t>(tensor.rank);
                bare.dims = tensor.dims;
                bare.size = tensor.bytes;
                call(onnxsize_model_add, copy.get(), tensor.name, &bare);
            }
            if (tensor.storage == ONNXSIZE_STORAGE_BOUND ||
                (tensor.storage == ONNXSIZE_STORAGE_EXTERNAL && !keep_refs))
                copy.bind_from(index, edited, index);
        }
    }
};
} // namespace detail

template <class Message> Model Model::from_proto(const Message &proto, const OpenOptions &options)
{
    return detail::MessageModel::open(proto, detail::MessageModel::bind_all, options);
}

template <class Message> Sizes measure(const Message &proto, uint64_t limit = ONNXSIZE_LIMIT)
{
    return detail::MessageModel::open(proto, detail::MessageModel::bind_none).measure(limit);
}

/* `destination` is a path or a std::ostream. */
template <class Message, class Destination>
Plan save(const Message &proto, Destination &&destination, const Options &options = {})
{
    using detail::MessageModel;
    return MessageModel::open(proto, MessageModel::bind_large).save(destination, options);
}

} // namespace onnxsize

#endif /* ONNXSIZE_MESSAGE_HPP */
