/* A save for an exporter that learns of its tensors one at a time. Programs include onnxsize.hpp.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_WRITER_HPP
#define ONNXSIZE_WRITER_HPP

#include "load.hpp"

namespace onnxsize
{

/* Add each tensor, then commit the model that refers to them. A writer that is destroyed before
 * that leaves the folder as it was. For one thread at a time. */
class Writer : public detail::Owner<onnxsize_writer, onnxsize_writer_free>
{
  public:
    /* Each file's bytes come in order, and the model's come last. */
    using Output = std::function<void(const char *name, const char *bytes, size_t size)>;

    explicit Writer(const std::filesystem::path &path, Options options = {})
    {
        const detail::COptions &c = hold(std::move(options));
        call(onnxsize_writer_open_file, detail::c_text(detail::utf8(path)), &c.plan, &c.write,
             &state_->handle);
    }
    explicit Writer(Output output, Options options = {})
    {
        const auto push = [](void *user, const char *name, const void *bytes, size_t size) {
            return detail::guard([&] {
                (*static_cast<Output *>(user))(name, static_cast<const char *>(bytes), size);
            });
        };
        const detail::COptions &c = hold(std::move(options));
        call(onnxsize_writer_open, push, keep(std::make_shared<Output>(std::move(output))), &c.plan,
             &c.write, &state_->handle);
    }

    /* Writes a payload now, cast to `type` if that is given, and tells where it is. A payload with
     * a type needs a shape. */
    Placement add(const std::string &name, const Payload &payload,
                  int32_t type = ONNXSIZE_TYPE_UNDEFINED)
    {
        const auto c = payload.for_tensor(ONNXSIZE_TYPE_UNDEFINED, std::nullopt);
        if (c.flags & ONNXSIZE_PAYLOAD_FLAT)
            refuse(name, "its payload has no shape; give one with Payload::shape");
        return write(name, type, c);
    }

    /* Writes the elements of a TensorProto that has its name, type and shape, and makes it refer to
     * them. The payload may be the tensor's own float_data or the like, which is then freed. */
    template <class TensorProto, class = detail::IsMessage<TensorProto>>
    void add(TensorProto &tensor, const Payload &payload)
    {
        const std::string name(tensor.name());
        const std::vector<int64_t> dims(tensor.dims().begin(), tensor.dims().end());
        const int32_t type = tensor.data_type();
        const auto c = payload.for_tensor(type, detail::Shape{dims.data(), dims.size()});
        if (!type)
            refuse(name, "it has no data_type");
        if (c.type != type && payload.cast_ == Cast::none)
            refuse(name, "its payload has another type; convert it, or use Payload::cast()");
        if (!std::equal(dims.begin(), dims.end(), c.dims, c.dims + c.rank))
            refuse(name, "its payload has another shape; reshape or transpose the payload");
        const Placement placed = write(name, c.type == type ? ONNXSIZE_TYPE_UNDEFINED : type, c);
        uint64_t bits = onnxsize_type_bits(type);
        for (const int64_t dim : dims)
            bits *= static_cast<uint64_t>(dim);
        refer(tensor, placed, onnxsize_type_bits(type) ? (bits + 7) / 8 : c.size);
    }

    /* Saves the model. Tensors that were not added are placed as a save would place them. */
    Plan commit(const Model &model)
    {
        Plan plan = make<Plan>(onnxsize_writer_commit, model.get());
        plan.keep(detail::share(model));
        return plan;
    }
    template <class Message> Plan commit(const Message &proto)
    {
        return commit(detail::MessageModel::open(proto, detail::MessageModel::bind_large));
    }
    template <class Message> Plan commit(const Message &proto, const Weights &weights)
    {
        Model model = detail::MessageModel::open(proto, detail::MessageModel::bind_large);
        weights.attach(model, options_ ? *options_ : Options());
        return commit(model);
    }

  private:
    const detail::COptions &hold(Options options)
    {
        options_ = std::make_shared<Options>(std::move(options));
        return *keep(std::make_shared<detail::COptions>(*keep(options_)));
    }

    /* A name from a model can hold any bytes, and a message holds only printable ones. */
    [[noreturn]] static void refuse(std::string name, const char *why)
    {
        std::replace_if(
            name.begin(), name.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
        throw Error(ONNXSIZE_ERROR_ARGUMENT, "tensor \"" + name + "\": " + why);
    }

    /* The result has its own copy of the location, so that it does not keep the writer alive. */
    Placement write(const std::string &name, int32_t type, const onnxsize_payload &payload)
    {
        auto placed =
            result<onnxsize_placement>(onnxsize_writer_add, detail::c_text(name), type, &payload);
        const auto location = std::make_shared<std::string>(placed.location);
        placed.location = location->c_str();
        placed.owner = location;
        return placed;
    }

    template <class TensorProto>
    static void refer(TensorProto &tensor, const Placement &placed, uint64_t size)
    {
        /* Clearing a field would keep its memory. */
        const auto drop = [](auto *field) { std::decay_t<decltype(*field)>().Swap(field); };
        std::string().swap(*tensor.mutable_raw_data());
        tensor.clear_raw_data();
        drop(tensor.mutable_float_data());
        drop(tensor.mutable_int32_data());
        drop(tensor.mutable_int64_data());
        drop(tensor.mutable_double_data());
        drop(tensor.mutable_uint64_data());
        tensor.clear_external_data();
        const auto put = [&tensor](const char *key, const std::string &value) {
            auto *const entry = tensor.add_external_data();
            entry->set_key(key);
            entry->set_value(value);
        };
        /* Coming first, the offset tells this from a reference to an older file. */
        put("offset", std::to_string(placed.offset));
        put("location", placed.location);
        put("length", std::to_string(size));
        tensor.set_data_location(TensorProto::EXTERNAL);
    }

    std::shared_ptr<const Options> options_;
};

} // namespace onnxsize

#endif /* ONNXSIZE_WRITER_HPP */
