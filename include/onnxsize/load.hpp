/* From a model of any size to a ModelProto: whole, or small and with its weights detached. A call
 * that fails leaves the message as it was. Programs include onnxsize.hpp.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_LOAD_HPP
#define ONNXSIZE_LOAD_HPP

#include "message.hpp"
#include "message_parser.hpp"
#include "tensor_strings.hpp"

#include <random>

namespace onnxsize
{

/* The weights that detach() left out of a message. They stay where they lie, and their files stay
 * open. Copies share them. */
class Weights
{
  public:
    /* Reads the weights into the message. Of `options` it takes `strict` and `cast`. */
    template <class Message> void attach(Message &proto, const Options &options = {}) const
    {
        Model checked = detail::MessageModel::open(proto, detail::MessageModel::bind_none);
        attach(checked, options);
        put_back(proto, onnxsize_model_tensor_count(checked.get()), options.cast);
    }

    /* Binds them to a model made from such a message, and reads none. */
    void attach(Model &model, const Options &options = {}) const
    {
        uint32_t flags = options.strict ? 0 : uint32_t{ONNXSIZE_ATTACH_EDITED};
        flags |= options.cast == Cast::round ? uint32_t{ONNXSIZE_ATTACH_CAST} : 0;
        flags |= options.cast == Cast::saturate ? uint32_t{ONNXSIZE_ATTACH_SATURATE} : 0;
        model.keep(from_);
        call(onnxsize_model_attach, model.get(), from_ ? from_->get() : nullptr, key_.c_str(),
             flags);
    }

    /* The model that they come from, to find, read or map one. */
    Model &model() const { return *from_; }

  private:
    template <class Message> friend Weights detach(const Model &, Message &);
    template <class Message> friend void load(const Model &, Message &);

    explicit Weights(const Model &from) : from_(std::make_shared<Model>())
    {
        from_->state_ = from.state_;
        from_->origin_ = from.origin_;
        from_->root_ = from.root_;
        std::random_device random;
        key_ = std::to_string(uint64_t{random()} << 32 | random());
    }

    /* Replaces `proto` with the message that onnxsize_model_detach gives. When loading, it also
     * puts the weights back. */
    template <class Message> void parse(Message &proto, uint32_t flags) const
    {
        static_assert(detail::can<detail::IsModel, Message>, "onnxsize loads only a ModelProto");
        if (from_->root_ != ONNXSIZE_ROOT_MODEL)
            throw Error(ONNXSIZE_ERROR_ARGUMENT, "only a whole model loads into a ModelProto");
        Message *const fresh = proto.New(proto.GetArena());
        const std::unique_ptr<Message> on_heap(proto.GetArena() ? nullptr : fresh);
        detail::MessageParser<Message> parser(*fresh);
        Sink sink = [&parser](const char *bytes, size_t size) { parser.take({bytes, size}); };
        call(onnxsize_model_detach, from_->get(), key_.c_str(), flags, detail::push_to_sink, &sink);
        parser.finish();
        if (flags & ONNXSIZE_DETACH_TO_LOAD)
            put_back(*fresh, onnxsize_model_tensor_count(from_->get()), Cast::none);
        proto.Swap(fresh);
    }

    /* The index of the weight that a location "#INDEX-KEY" names, or ONNXSIZE_NONE. */
    uint64_t index_in(std::string_view location) const
    {
        const size_t dash = location.find('-');
        if (dash == location.npos || location[0] != '#' || location.substr(dash + 1) != key_)
            return ONNXSIZE_NONE;
        char *end = nullptr;
        const uint64_t index = std::strtoull(location.data() + 1, &end, 10);
        return dash > 1 && end == location.data() + dash ? index : ONNXSIZE_NONE;
    }

    /* As in onnx, the last entry with that key wins. */
    template <class TensorProto>
    static std::string_view entry(const TensorProto &tensor, std::string_view key)
    {
        std::string_view value;
        for (const auto &each : tensor.external_data())
            value = each.key() == key ? std::string_view(each.value()) : value;
        return tensor.data_location() ? value : std::string_view();
    }

    /* Gives each of our references in a message with `tensor_count` tensors its raw_data. */
    template <class Message> void put_back(Message &proto, uint64_t tensor_count, Cast cast) const
    {
        using TensorProto = std::remove_pointer_t<decltype(detail::tensor_class(proto))>;
        std::vector<TensorProto *> detached;
        const auto note = [&](TensorProto &tensor) {
            tensor_count--;
            if (index_in(entry(tensor, "location")) != ONNXSIZE_NONE)
                detached.push_back(&tensor);
        };
        detail::each_tensor<detail::root_kind<Message>>(proto, note);
        if (tensor_count)
            require_none_hidden(proto, detached);

        std::vector<std::string> contents(detached.size());
        detail::TensorStrings strings(*from_);
        for (size_t i = 0; i < detached.size(); i++)
            if (detached[i]->raw_data().empty()) // or else that is its new content
                contents[i] = read_weight(*detached[i], cast, strings);
        strings.finish();
        for (size_t i = 0; i < detached.size(); i++) {
            TensorProto &tensor = *detached[i];
            if (!contents[i].empty())
                tensor.mutable_raw_data()->swap(contents[i]);
            /* This entry tells a loader that parsing would have set the field. */
            if (!entry(tensor, "data_location").empty())
                tensor.set_data_location({});
            else
                tensor.clear_data_location();
            tensor.mutable_external_data()->DeleteSubrange(0, tensor.external_data_size());
        }
    }

    /* An old class keeps a newer field as unknown bytes, in which no tensor can be changed. */
    template <class Message, class Reached>
    void require_none_hidden(const Message &proto, const Reached &reached) const
    {
        size_t count = 0;
        for (const Tensor &tensor : Model::from_proto(proto).tensors())
            count += tensor.location && index_in(tensor.location) != ONNXSIZE_NONE;
        if (count > reached.size())
            throw Error(ONNXSIZE_ERROR_FORMAT,
                        "a weight is in a field that your ONNX classes are too old to know; "
                        "generate them from a newer onnx.proto");
    }

    template <class TensorProto>
    std::string read_weight(const TensorProto &tensor, Cast cast,
                            detail::TensorStrings &strings) const
    {
        const Tensor weight = from_->tensor(index_in(entry(tensor, "location")));
        if (weight.storage == ONNXSIZE_STORAGE_MISSING) // a skeleton's tensor stays without data
            return {};
        if (weight.type == tensor.data_type())
            return strings.read(weight);
        /* The library casts what is attached, so the tensor becomes a model of its own. */
        const std::string serialized = tensor.SerializeAsString();
        OpenOptions open;
        open.root = ONNXSIZE_ROOT_TENSOR;
        Model alone = Model::from_source({serialized.data(), serialized.size()}, open);
        Options options;
        options.strict = false;
        options.cast = cast;
        attach(alone, options);
        return detail::TensorStrings(alone).read(alone.tensor(0));
    }

    std::shared_ptr<Model> from_;
    std::string key_; // tells these weights from those of any other call
};

/* Fills `proto` as parsing would, at any size, and with the tensors of its data files too. */
template <class Message> void load(const Model &model, Message &proto)
{
    Weights(model).parse(proto, ONNXSIZE_DETACH_TO_LOAD);
}

template <class Message> void load(const std::filesystem::path &path, Message &proto)
{
    onnxsize::load(Model::from_file(path), proto);
}

/* Fills `proto` with all of the model but its weights, which become references. */
template <class Message> [[nodiscard]] Weights detach(const Model &model, Message &proto)
{
    if (detail::MessageModel::is_made_from(model, &proto))
        throw Error(ONNXSIZE_ERROR_ARGUMENT,
                    "the weights lie in the message that would be replaced; detach into another");
    Weights weights(model);
    weights.parse(proto, 0);
    return weights;
}

template <class Message>
[[nodiscard]] Weights detach(const std::filesystem::path &path, Message &proto)
{
    return onnxsize::detach(Model::from_file(path), proto);
}

/* Saves a detached message. Its weights go from where they lie to `destination`. */
template <class Message, class Destination>
Plan save(const Message &proto, Destination &&destination, const Weights &weights,
          const Options &options = {})
{
    Model model = detail::MessageModel::open(proto, detail::MessageModel::bind_large);
    weights.attach(model, options);
    return model.save(destination, options);
}

} // namespace onnxsize

#endif /* ONNXSIZE_LOAD_HPP */
