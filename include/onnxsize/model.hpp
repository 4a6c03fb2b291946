/* The owners of a model, its plans and readers, and a builder. They need no protobuf. Programs
 * include onnxsize.hpp.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_MODEL_HPP
#define ONNXSIZE_MODEL_HPP

#include "memory.hpp"
#include "options.hpp"

#include <ostream>

namespace onnxsize
{

using Sink = std::function<void(const char *bytes, size_t size)>;

class Model;

namespace detail
{
/* The C sink whose `user` is a Sink. */
inline int32_t push_to_sink(void *user, const void *bytes, size_t size)
{
    return guard([&] { (*static_cast<Sink *>(user))(static_cast<const char *>(bytes), size); });
}

inline void require_good(const std::ostream &stream)
{
    if (!stream)
        throw Error(ONNXSIZE_ERROR_IO, "cannot write to the stream");
}

inline Sink sink_of(std::ostream &stream)
{
    return [&stream](const char *bytes, size_t size) {
        require_good(stream.write(bytes, static_cast<std::streamsize>(size)));
    };
}

/* The protobuf message that a model was made from. */
struct MessageOrigin {
    const void *message;
    /* A copy of the model in which every weight of the message is bound to its own address. */
    std::function<Model(const Model &, const Options &)> with_addresses;
};

struct MessageModel;
} // namespace detail

/* Pulls any range of a plan's output, or of a tensor's raw bytes. For one thread at a time. */
class Reader : public detail::Owner<onnxsize_reader, onnxsize_reader_free>
{
  public:
    /* Returns less than `size` only at the end. */
    size_t read(uint64_t offset, void *buffer, size_t size)
    {
        call(onnxsize_reader_read, get(), offset, buffer, &size);
        return size;
    }
};

/* Each tensor's place, and each output's exact size. */
class Plan : public detail::Owner<onnxsize_plan, onnxsize_plan_free>
{
  public:
    /* The model, then its data files. */
    std::vector<File> outputs() const
    {
        return results<onnxsize_file>(onnxsize_plan_output, onnxsize_plan_output_count(get()));
    }
    /* Other files that the new model refers to. */
    std::vector<File> needs() const
    {
        return results<onnxsize_file>(onnxsize_plan_file, onnxsize_plan_file_count(get()));
    }
    Placement placement(uint64_t tensor) const
    {
        return result<onnxsize_placement>(onnxsize_plan_tensor, tensor, nullptr);
    }
    void write(uint64_t output, Sink sink, const Options &options = {}) const
    {
        detail::COptions c(options);
        call(onnxsize_plan_write, get(), output, detail::push_to_sink, &sink, &c.write);
    }
    /* Flushes the stream, and throws if it has failed. */
    void write(uint64_t output, std::ostream &stream, const Options &options = {}) const
    {
        write(output, detail::sink_of(stream), options);
        detail::require_good(stream.flush());
    }
    Reader reader(uint64_t output) const
    {
        return make<Reader>(onnxsize_reader_open_output, output);
    }

  private:
    friend class Writer;
};

class Model : public detail::Owner<onnxsize_model, onnxsize_model_free>
{
  public:
    /* A filled ModelProto or GraphProto of any size, which is borrowed. */
    template <class Message>
    static Model from_proto(const Message &proto, const OpenOptions &options = {});
    template <class Message>
    static Model from_proto(const Message &&, const OpenOptions & = {}) = delete;

    static Model from_file(const std::filesystem::path &path, const OpenOptions &options = {})
    {
        Model model;
        model.open(onnxsize_model_open_file, detail::c_text(detail::utf8(path)), options);
        return model;
    }
    /* A serialized model. */
    static Model from_source(Source source, const OpenOptions &options = {})
    {
        Model model;
        const auto *kept = model.keep(std::make_shared<detail::CSource>(std::move(source)));
        model.open(onnxsize_model_open, &kept->view, options);
        return model;
    }

    /* Where its data files are, and a folder under which they may also lie. An empty `folder` keeps
     * the present one. */
    void set_folder(const std::filesystem::path &folder, const std::filesystem::path &allowed = {})
    {
        call(onnxsize_model_set_folder, get(), detail::c_text_or_null(detail::utf8(folder)),
             detail::c_text_or_null(detail::utf8(allowed)));
    }

    Sizes measure(uint64_t limit = ONNXSIZE_LIMIT) const
    {
        return result<Sizes>(onnxsize_model_measure, limit);
    }
    /* Gives each problem to `report`, and returns the number of errors. */
    uint64_t check(Report report = {}, int32_t target = ONNXSIZE_TARGET_DEFAULT,
                   uint64_t limit = ONNXSIZE_LIMIT) const
    {
        const onnxsize_report_fn tell = [](void *user, int32_t severity, const char *message) {
            return detail::guard([&] { (*static_cast<Report *>(user))(severity, message); });
        };
        uint64_t errors = 0;
        call(onnxsize_model_check_for, get(), target, limit, report ? tell : nullptr, &report,
             &errors);
        return errors;
    }

    Tensor tensor(uint64_t index) const
    {
        return result<onnxsize_tensor>(onnxsize_model_tensor, index);
    }
    std::vector<Tensor> tensors() const
    {
        return results<onnxsize_tensor>(onnxsize_model_tensor, onnxsize_model_tensor_count(get()));
    }
    uint64_t find(const std::string &name)
    {
        uint64_t index = 0;
        call(onnxsize_model_find, get(), detail::c_text(name), &index);
        return index;
    }

    /* A tensor's raw bytes, where they lie if that is a multiple of `align`, and else a copy. */
    Mapping map(uint64_t index, uint64_t align = 0) const
    {
        return result<onnxsize_mapping>(onnxsize_model_map, index, align);
    }
    /* `range`, if given, is told where the tensor's bytes lie for as long as the reader lives. */
    Reader reader(uint64_t index, Range *range = nullptr) const
    {
        if (!range)
            return make<Reader>(onnxsize_reader_open_tensor, index);
        *range = detail::sized<Range>();
        return make<Reader>(onnxsize_reader_open_range, index, range);
    }

    /* Gives a tensor its elements. */
    void bind(uint64_t index, const Payload &payload)
    {
        const Tensor to = tensor(index);
        lend(onnxsize_model_bind_at, index,
             payload.for_tensor(to.type, detail::Shape{to.dims, to.rank}));
    }
    /* An input of the main graph may be named too, and becomes an initializer. */
    void bind(const std::string &name, const Payload &payload)
    {
        uint64_t index = 0;
        if (onnxsize_model_find(get(), detail::c_text(name), &index, nullptr) == ONNXSIZE_OK)
            return bind(index, payload);
        /* C does not tell an input's type beforehand, and a bind that fails changes nothing. */
        for (const detail::StandIn row : detail::stand_ins) {
            if (row.array != payload.array_type())
                continue;
            const auto c = payload.for_tensor(row.element, std::nullopt);
            keep(c.owner);
            if (onnxsize_model_bind(get(), name.c_str(), &c, nullptr) == ONNXSIZE_OK)
                return;
        }
        lend(onnxsize_model_bind, name.c_str(),
             payload.for_tensor(ONNXSIZE_TYPE_UNDEFINED, std::nullopt));
    }
    /* Adds an initializer to the main graph. The payload needs a type and a shape. */
    void add(const std::string &name, const Payload &payload)
    {
        lend(onnxsize_model_add, detail::c_text(name),
             payload.for_tensor(ONNXSIZE_TYPE_UNDEFINED, std::nullopt));
    }
    /* Gives a tensor the bytes of one in another model, and keeps that model alive. */
    void bind_from(uint64_t index, const Model &from, uint64_t from_index)
    {
        keep(from.state_);
        call(onnxsize_model_bind_from, get(), index, from.get(), from_index);
    }

    Plan plan(const Options &options = {}) const
    {
        detail::COptions c(options);
        return make_plan(options, onnxsize_plan_create, &c.plan);
    }
    /* The plan that a save to `path` would make, which `no_copy` and `share` need. */
    Plan plan(const std::filesystem::path &path, const Options &options = {}) const
    {
        detail::COptions c(options);
        return make_plan(options, onnxsize_model_plan, detail::c_text(detail::utf8(path)), &c.plan);
    }
    /* Writes the model, and data files beside it if it needs them. A failure changes no file. */
    Plan save(const std::filesystem::path &path, const Options &options = {}) const
    {
        detail::COptions c(options);
        return make_plan(options, onnxsize_model_save, detail::c_text(detail::utf8(path)), &c.plan,
                         &c.write);
    }
    /* A stream holds one file, so the model must fit. */
    Plan save(std::ostream &stream, const Options &options = {}) const
    {
        detail::COptions c(options);
        Sink sink = detail::sink_of(stream);
        Plan made = make_plan(options, onnxsize_model_write, detail::push_to_sink, &sink, &c.plan,
                              &c.write);
        detail::require_good(stream.flush());
        return made;
    }

  private:
    friend class Builder;
    friend class Weights;
    friend struct detail::MessageModel;

    template <class Function, class Which>
    void lend(Function function, Which which, const detail::Kept<onnxsize_payload> &payload)
    {
        keep(payload.owner);
        call(function, get(), which, &payload);
    }

    template <class Function, class... Arguments>
    Plan make_plan(const Options &options, Function function, Arguments... arguments) const
    {
        if (!options.addresses || !origin_)
            return make<Plan>(function, arguments...);
        const Model copy = origin_->with_addresses(*this, options);
        return copy.make<Plan>(function, arguments...);
    }

    template <class Open, class What> void open(Open function, What what, const OpenOptions &given)
    {
        OpenOptions &options = *keep(std::make_shared<OpenOptions>(given));
        if (options.open_data) {
            options.flags &= ~uint32_t{ONNXSIZE_OPEN_THREAD_SAFE};
            options.user = &options;
            options.resolve = resolve;
            options.close = [](void *, onnxsize_source *source) {
                delete static_cast<detail::CSource *>(source->user);
            };
        }
        /* A model of many tensors has large tables. Threads may share them and the library's own
         * resolver, but not a resolver of the caller's. */
        static constexpr onnxsize_allocator for_large_tables{detail::reallocate, nullptr};
        if (!options.allocator && !options.resolve) {
            options.allocator = &for_large_tables;
            options.flags |= ONNXSIZE_OPEN_THREAD_SAFE;
        }
        call(function, what, &options, &state_->handle);
        root_ = options.root;
    }

    /* The source's `user` must lead `close` to what was opened, so a file is read through it. */
    static int32_t resolve(void *user, const char *name, onnxsize_source *source, onnxsize_error *)
    {
        return detail::guard([&] {
            auto *opened = new detail::CSource(static_cast<OpenOptions *>(user)->open_data(name));
            source->flags = opened->view.flags;
            source->size = opened->view.size;
            source->data = opened->view.data;
            source->user = opened;
            if (opened->view.read)
                source->read = [](void *self, uint64_t offset, void *buffer, size_t *size) {
                    const onnxsize_source &view = static_cast<detail::CSource *>(self)->view;
                    return view.read(view.user, offset, buffer, size);
                };
        });
    }

    std::shared_ptr<const detail::MessageOrigin> origin_; // null unless made from a message
    int32_t root_ = ONNXSIZE_ROOT_MODEL;
};

/* Fill it by calling the onnxsize_builder_* functions on get(). They keep their first error for
 * finish(). */
class Builder : public detail::Owner<onnxsize_builder, onnxsize_builder_free>
{
  public:
    explicit Builder(int64_t ir_version)
    {
        call(onnxsize_builder_create, ir_version, nullptr, &state_->handle);
    }
    Model finish()
    {
        Model model;
        call(onnxsize_builder_finish, get(), &model.state_->handle);
        return model;
    }
};

} // namespace onnxsize

#endif /* ONNXSIZE_MODEL_HPP */
