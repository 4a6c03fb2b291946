/* libonnxsize for C++17, header-only over onnxsize.h, which documents each option and result.
 *
 *     if (!onnxsize::measure(proto).fits) ...  // proto: a filled onnx::ModelProto of any size
 *     onnxsize::save(proto, "model.onnx");     // throws onnxsize::Error
 *
 * - An exception from a callback stops the work and comes out of the call as itself, so that is
 *   also how to cancel. Callbacks run on the calling thread.
 * - Model, Plan, Reader and Builder are move-only. A plan or reader keeps what it was made from
 *   alive. Your messages and memory are borrowed, and must not change or go while one is read.
 * - For a C function that has no wrapper here, use call() with a handle's get().
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_HPP
#define ONNXSIZE_HPP

#include "onnxsize.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <deque>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <ostream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace onnxsize
{

using Sizes = onnxsize_sizes;
using Tensor = onnxsize_tensor;
using Placement = onnxsize_placement;
using File = onnxsize_file;
using Range = onnxsize_range;
using Sink = std::function<void(const char *bytes, size_t size)>;
using Report = std::function<void(int32_t severity, const char *message)>;

struct Error : std::runtime_error {
    Error(onnxsize_status error_status, const std::string &message, int32_t error_code = 0)
        : std::runtime_error(message), status(error_status), code(error_code)
    {
    }
    onnxsize_status status; // ONNXSIZE_ERROR_*
    int32_t code;           // an errno value for ONNXSIZE_ERROR_IO, or 0
};

/* Bytes in memory, or a function that reads some at `offset` and returns how many. */
struct Source {
    using Read = std::function<size_t(uint64_t offset, char *buffer, size_t size)>;
    Source(const void *bytes, size_t byte_count) : size(byte_count), data(bytes) {}
    Source(uint64_t byte_count, Read function) : size(byte_count), read(std::move(function)) {}
    uint64_t size;
    const void *data = nullptr;
    Read read;
};

/* The C struct with its defaults, and a function that finds data files. */
struct OpenOptions : onnxsize_open_options {
    OpenOptions() : onnxsize_open_options()
    {
        onnxsize_open_options_init(this, sizeof(onnxsize_open_options));
    }
    std::function<Source(const char *location)> open_data;
};

/* onnxsize_plan_options and onnxsize_write_options in one. An empty text is the default. */
struct Options {
    int32_t external = ONNXSIZE_EXTERNAL_AUTO, target = ONNXSIZE_TARGET_DEFAULT;
    uint64_t threshold = 1024, limit = ONNXSIZE_LIMIT, align = 0, shard_size = 0;
    std::string name, location;
    std::vector<std::filesystem::path> share;
    bool last_resort = false, keep_refs = false, dedup = false, no_sharing = false;
    bool file_per_tensor = false, addresses = false, no_copy = false;
    std::function<void(const Tensor &, int32_t &placement)> place;
    std::function<void(const Tensor &, uint64_t shard, std::string &location)> locate;
    std::function<void(const Tensor &, std::string &location, uint64_t &offset)> refer;

    int32_t sync = ONNXSIZE_SYNC_AUTO;
    uint32_t threads = 0;
    uint64_t chunk_size = 1 << 20;
    bool force = false, direct = false;
    std::function<void(uint64_t done, uint64_t total)> progress;
    Report report;
};

/* ---- Crossing into C and back --------------------------------------------------------------- */

namespace detail
{
inline thread_local std::exception_ptr *thrown = nullptr; // of this thread's innermost call()

/* Runs a callback for C, and holds its exception for call() to throw. */
template <class Work> int32_t guard(const Work &work) noexcept
{
    try {
        work();
        return 0;
    } catch (...) {
        if (thrown && !*thrown)
            *thrown = std::current_exception();
        return -1;
    }
}
} // namespace detail

/* Calls a C function without its last argument, the error, and throws if it fails. */
template <class Function, class... Arguments> void call(Function function, Arguments &&...arguments)
{
    onnxsize_error error;
    std::exception_ptr thrown;
    std::exception_ptr *const outer = std::exchange(detail::thrown, &thrown);
    const onnxsize_status status = function(std::forward<Arguments>(arguments)..., &error);
    detail::thrown = outer;
    if (thrown)
        std::rethrow_exception(thrown);
    if (status != ONNXSIZE_OK)
        throw Error(status, error.message, error.code);
}

namespace detail
{
template <class Struct> Struct sized()
{
    Struct value{};
    value.struct_size = sizeof value;
    return value;
}

template <class Item, class Get, class Handle>
std::vector<Item> list(uint64_t count, Get get, Handle handle)
{
    std::vector<Item> items(static_cast<size_t>(count), sized<Item>());
    for (size_t i = 0; i < items.size(); i++)
        call(get, handle, i, &items[i]);
    return items;
}

inline const char *c_text(const std::string &text)
{
    if (text.find('\0') != std::string::npos)
        throw Error(ONNXSIZE_ERROR_ARGUMENT, "a name or path holds a NUL character");
    return text.c_str();
}

inline const char *c_text_or_null(const std::string &text)
{
    return text.empty() ? nullptr : c_text(text);
}

inline std::string utf8(const std::filesystem::path &path)
{
    const auto text = path.u8string();
    return {text.begin(), text.end()};
}

/* The C callback whose `user` is a std::function of the same arguments. */
template <class Function, class... Arguments> int32_t forward_to(void *user, Arguments... arguments)
{
    return guard([&] { (*static_cast<const Function *>(user))(arguments...); });
}

inline int32_t read_source(void *user, uint64_t offset, void *buffer, size_t *size)
{
    const Source &source = *static_cast<const Source *>(user);
    return guard([&] { *size = source.read(offset, static_cast<char *>(buffer), *size); });
}

/* Fills an onnxsize_source or an onnxsize_payload that borrows `source`. */
template <class Struct> Struct c_view(Source &source)
{
    auto view = sized<Struct>();
    view.size = source.size;
    view.data = source.data;
    view.read = source.read ? read_source : nullptr;
    view.user = source.read ? &source : nullptr;
    return view;
}

/* Options as C takes them, for the length of one call. */
class COptions
{
  public:
    onnxsize_plan_options plan{};
    onnxsize_write_options write{};

    COptions(const COptions &) = delete;
    explicit COptions(const Options &options) : options_(options)
    {
        const auto flag = [](bool set, uint32_t value) { return set ? value : 0; };
        onnxsize_plan_options_init(&plan, sizeof plan);
        onnxsize_write_options_init(&write, sizeof write);
        plan.flags = flag(options.last_resort, ONNXSIZE_PLAN_LAST_RESORT) |
                     flag(options.keep_refs, ONNXSIZE_PLAN_KEEP_REFS) |
                     flag(options.dedup, ONNXSIZE_PLAN_DEDUP) |
                     flag(options.no_sharing, ONNXSIZE_PLAN_NO_SHARING) |
                     flag(options.file_per_tensor, ONNXSIZE_PLAN_FILE_PER_TENSOR) |
                     flag(options.addresses, ONNXSIZE_PLAN_ADDRESSES) |
                     flag(options.no_copy, ONNXSIZE_PLAN_NO_COPY);
        write.flags =
            flag(options.force, ONNXSIZE_WRITE_FORCE) | flag(options.direct, ONNXSIZE_WRITE_DIRECT);
        plan.external = options.external;
        plan.target = options.target;
        plan.threshold = options.threshold;
        plan.limit = options.limit;
        plan.align = options.align;
        plan.shard_size = options.shard_size;
        plan.name = c_text_or_null(options.name);
        plan.location = c_text_or_null(options.location);
        write.sync = options.sync;
        write.threads = options.threads;
        write.chunk_size = options.chunk_size;
        for (const auto &path : options.share)
            share_.insert(share_.end() - 1, c_text(paths_.emplace_back(utf8(path))));
        plan.share = options.share.empty() ? nullptr : share_.data();
        plan.place = options.place ? place : nullptr;
        plan.locate = options.locate ? locate : nullptr;
        plan.refer = options.refer ? refer : nullptr;
        plan.progress = write.progress = options.progress ? progress : nullptr;
        plan.report = write.report = options.report ? report : nullptr;
        plan.user = write.user = this;
    }

  private:
    static COptions &self(void *user) { return *static_cast<COptions *>(user); }
    static int32_t place(void *user, const Tensor *tensor, int32_t *placement)
    {
        return guard([&] { self(user).options_.place(*tensor, *placement); });
    }
    static int32_t locate(void *user, const Tensor *tensor, uint64_t shard, const char **location)
    {
        return guard([&] {
            self(user).options_.locate(*tensor, shard, self(user).location_ = *location);
            *location = c_text(self(user).location_);
        });
    }
    static int32_t refer(void *user, const Tensor *tensor, const char **location, uint64_t *offset)
    {
        return guard([&] {
            self(user).options_.refer(*tensor, self(user).location_ = "", *offset);
            *location = c_text_or_null(self(user).location_);
        });
    }
    static int32_t progress(void *user, uint64_t done, uint64_t total)
    {
        return guard([&] { self(user).options_.progress(done, total); });
    }
    static int32_t report(void *user, int32_t severity, const char *message)
    {
        return guard([&] { self(user).options_.report(severity, message); });
    }

    const Options &options_;
    std::deque<std::string> paths_;
    std::vector<const char *> share_{nullptr};
    std::string location_; // the last answer of `locate` or `refer`
};

/* Owns a C handle and what it borrows, and shares them only with what is made from it. */
template <class Handle, void (*Free)(Handle *)> class Owner
{
  public:
    Owner(Owner &&) noexcept = default;
    Owner &operator=(Owner &&) noexcept = default;

    /* Null after a move, which every call refuses. */
    Handle *get() const noexcept { return state_ ? state_->handle : nullptr; }

  protected:
    struct State {
        Handle *handle = nullptr;
        std::vector<std::shared_ptr<void>> kept;
        ~State() { Free(handle); }
    };
    Owner() = default;

    template <class Kept> Kept &keep(std::shared_ptr<Kept> object)
    {
        if (!state_)
            throw Error(ONNXSIZE_ERROR_ARGUMENT, "this object has been moved from");
        state_->kept.push_back(object);
        return *object;
    }

    /* An owner of what `function(get(), arguments..., &handle)` makes, which keeps this alive. */
    template <class Made, class Function, class... Arguments>
    Made make(Function function, Arguments... arguments) const
    {
        Made made;
        made.state_->kept.push_back(state_);
        call(function, get(), arguments..., &made.state_->handle);
        return made;
    }

    std::shared_ptr<State> state_ = std::make_shared<State>();
    template <class Other, void (*)(Other *)> friend class Owner;
};
} // namespace detail

/* ---- Owners --------------------------------------------------------------------------------- */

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
        return detail::list<File>(onnxsize_plan_output_count(get()), onnxsize_plan_output, get());
    }
    /* Other files that the new model refers to. */
    std::vector<File> needs() const
    {
        return detail::list<File>(onnxsize_plan_file_count(get()), onnxsize_plan_file, get());
    }
    Placement placement(uint64_t tensor) const
    {
        auto result = detail::sized<Placement>();
        call(onnxsize_plan_tensor, get(), tensor, nullptr, &result);
        return result;
    }
    void write(uint64_t output, Sink sink, const Options &options = {}) const
    {
        const auto push = [](void *user, const void *bytes, size_t size) {
            return detail::forward_to<Sink>(user, static_cast<const char *>(bytes), size);
        };
        detail::COptions c(options);
        call(onnxsize_plan_write, get(), output, push, &sink, &c.write);
    }
    /* Flushes the stream, and throws if it has failed. */
    void write(uint64_t output, std::ostream &stream, const Options &options = {}) const
    {
        const auto require = [](const std::ostream &written) {
            if (!written)
                throw Error(ONNXSIZE_ERROR_IO, "cannot write to the stream");
        };
        const auto sink = [&](const char *bytes, size_t size) {
            require(stream.write(bytes, static_cast<std::streamsize>(size)));
        };
        write(output, sink, options);
        require(stream.flush());
    }
    Reader reader(uint64_t output) const
    {
        return make<Reader>(onnxsize_reader_open_output, output);
    }
};

class Model : public detail::Owner<onnxsize_model, onnxsize_model_free>
{
  public:
    /* A filled ModelProto or GraphProto of any size. This call changes it and puts it back as it
     * was, so no other thread may read it meanwhile. */
    template <class Message> static Model from_proto(Message &proto, OpenOptions options = {});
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
        const auto view = model.c_view<onnxsize_source>(std::move(source));
        model.open(onnxsize_model_open, &view, options);
        return model;
    }

    /* Where its data files are, and a folder under which they may also lie. */
    void set_folder(const std::filesystem::path &folder, const std::filesystem::path &allowed = {})
    {
        call(onnxsize_model_set_folder, get(), detail::c_text(detail::utf8(folder)),
             detail::c_text_or_null(detail::utf8(allowed)));
    }

    Sizes measure(uint64_t limit = ONNXSIZE_LIMIT) const
    {
        auto sizes = detail::sized<Sizes>();
        call(onnxsize_model_measure, get(), limit, &sizes);
        return sizes;
    }
    /* Gives each problem to `report`, and returns the number of errors. */
    uint64_t check(Report report = {}, int32_t target = ONNXSIZE_TARGET_DEFAULT,
                   uint64_t limit = ONNXSIZE_LIMIT) const
    {
        const onnxsize_report_fn tell = detail::forward_to<Report>;
        uint64_t errors = 0;
        call(onnxsize_model_check_for, get(), target, limit, report ? tell : nullptr, &report,
             &errors);
        return errors;
    }
    std::vector<Tensor> tensors() const
    {
        return detail::list<Tensor>(onnxsize_model_tensor_count(get()), onnxsize_model_tensor,
                                    get());
    }
    uint64_t find(const std::string &name)
    {
        uint64_t index = 0;
        call(onnxsize_model_find, get(), detail::c_text(name), &index);
        return index;
    }
    /* `range`, if given, is told where the tensor's bytes lie for as long as the reader lives. */
    Reader reader(uint64_t tensor, Range *range = nullptr) const
    {
        if (!range)
            return make<Reader>(onnxsize_reader_open_tensor, tensor);
        *range = detail::sized<Range>();
        return make<Reader>(onnxsize_reader_open_range, tensor, range);
    }

    /* Gives a tensor its elements, in the host's byte order. */
    void bind(const std::string &name, Source bytes)
    {
        const auto payload = c_view<onnxsize_payload>(std::move(bytes));
        call(onnxsize_model_bind, get(), detail::c_text(name), &payload);
    }

    Plan plan(const Options &options = {}) const
    {
        detail::COptions c(options);
        return make<Plan>(onnxsize_plan_create, &c.plan);
    }
    /* The plan that a save to `path` would make, which `no_copy` and `share` need. */
    Plan plan(const std::filesystem::path &path, const Options &options = {}) const
    {
        detail::COptions c(options);
        return make<Plan>(onnxsize_model_plan, detail::c_text(detail::utf8(path)), &c.plan);
    }
    /* Writes the model, and data files beside it if it needs them. A failure changes no file. */
    Plan save(const std::filesystem::path &path, const Options &options = {}) const
    {
        detail::COptions c(options);
        return make<Plan>(onnxsize_model_save, detail::c_text(detail::utf8(path)), &c.plan,
                          &c.write);
    }
    /* A stream holds one file, so the model must fit. */
    Plan save(std::ostream &stream, Options options = {}) const
    {
        if (options.external == ONNXSIZE_EXTERNAL_AUTO)
            options.external = ONNXSIZE_EXTERNAL_IF_ASKED;
        Plan made = plan(options);
        if (onnxsize_plan_output_count(made.get()) > 1)
            throw Error(ONNXSIZE_ERROR_ARGUMENT,
                        "these options need data files, and a stream holds only the model; save "
                        "to a path, or write each output of a plan");
        made.write(0, stream, options);
        return made;
    }

  private:
    friend class Builder;

    /* The model keeps a source's function. Memory needs only its address. */
    template <class Struct> Struct c_view(Source source)
    {
        if (!source.read)
            return detail::c_view<Struct>(source);
        return detail::c_view<Struct>(keep(std::make_shared<Source>(std::move(source))));
    }

    template <class Open, class What> void open(Open function, What what, const OpenOptions &given)
    {
        OpenOptions &options = keep(std::make_shared<OpenOptions>(given));
        if (options.open_data) {
            options.flags &= ~uint32_t{ONNXSIZE_OPEN_THREAD_SAFE};
            options.user = &options.open_data;
            options.resolve = [](void *user, const char *name, onnxsize_source *source, auto *) {
                return detail::guard([&] {
                    const auto &open_data = *static_cast<decltype(given.open_data) *>(user);
                    auto *const opened = new Source(open_data(name));
                    *source = detail::c_view<onnxsize_source>(*opened);
                    source->user = opened;
                });
            };
            options.close = [](void *, onnxsize_source *source) {
                delete static_cast<Source *>(source->user);
            };
        }
        call(function, what, &options, &state_->handle);
    }
};

/* Fill it with the onnxsize_builder_* functions, which keep their first error for finish(). */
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

/* ---- One call for a filled ModelProto or GraphProto ----------------------------------------- */

template <class Message> Sizes measure(Message &&proto, uint64_t limit = ONNXSIZE_LIMIT)
{
    return Model::from_proto(proto).measure(limit);
}

/* `destination` is a path or a std::ostream. */
template <class Message, class Destination>
Plan save(Message &&proto, Destination &&destination, const Options &options = {})
{
    return Model::from_proto(proto).save(destination, options);
}

/* ---- How a message becomes a source. Nothing below is needed to use the header. ------------- */

namespace detail
{
/* Calls `visit(message)` if that compiles, since older ONNX classes lack some fields. */
template <class Message, class Visit> void if_present(Message &message, Visit visit)
{
    if constexpr (std::is_invocable_v<Visit, Message &>)
        visit(message);
}

/* The bytes that a message would serialize to, as pieces that point into it.
 *
 * Protobuf can neither measure nor serialize over 2 GiB. So each large field is cut down to one
 * element, protobuf serializes the rest (the skeleton), and the fields are restored. In the
 * skeleton, a field's number and position lead to that element, where its content then goes. */
class MessageBytes
{
  public:
    static constexpr size_t least_cut = 128; // bytes; shorter fields stay in the skeleton
    int32_t root = ONNXSIZE_ROOT_GRAPH;

    template <class Message> explicit MessageBytes(Message &message)
    {
        static_assert(!std::is_const_v<Message>, "onnxsize needs a message that is not const");
        cut_root(message, 0);
        const size_t size = message.ByteSizeLong();
        if (size > ONNXSIZE_LIMIT || !message.SerializeToString(&skeleton_))
            throw Error(ONNXSIZE_ERROR_TOO_LARGE,
                        "the message has " + std::to_string(size) +
                            " bytes that are not weights, and cannot move");
        shortened_.clear();
        expand(skeleton_.data(), skeleton_.data() + skeleton_.size(), 0, cuts_.size());
        cuts_.clear();
        for (size_t i = 1; i < pieces_.size(); i++)
            pieces_[i].start = pieces_[i - 1].start + pieces_[i - 1].size;
    }

    uint64_t size() const { return pieces_.back().start + pieces_.back().size; }

    /* Reads up to the end of one piece. Any thread may call it. */
    size_t read(uint64_t offset, char *buffer, size_t size) const
    {
        const Piece &piece = piece_at(offset);
        const auto skip = static_cast<size_t>(offset - piece.start);
        const std::string encoded = piece.encode ? piece.encode(piece.data, piece.count) : "";
        const char *bytes = piece.encode ? encoded.data() : static_cast<const char *>(piece.data);
        size = (std::min)(size, piece.size - skip);
        std::memcpy(buffer, bytes + skip, size);
        return size;
    }

    /* The raw_data at `offset` if it ends its tensor, so that binding it changes no output. */
    const void *raw_data_at(uint64_t offset) const
    {
        return piece_at(offset).last_raw_data ? piece_at(offset).data : nullptr;
    }

  private:
    enum Kind { model, training, function, graph, node, attribute, sparse, tensor, values };
    static constexpr size_t block = 32768; // numbers that are encoded at a time

    struct Piece {
        const void *data;
        size_t size;
        std::string (*encode)(const void *numbers, size_t count) = nullptr; // null: plain bytes
        uint32_t count = 0;
        bool last_raw_data = false;
        uint64_t start = 0;
    };
    /* A shortened field, or a message around one. Cuts are in the order of the skeleton. */
    struct Cut {
        uint64_t number, position;  // of the field, and among those of that number
        size_t next;                // the first cut that is not inside this one
        std::vector<Piece> content; // empty for a message
    };
    /* Restores a field when it is destroyed, so also after an exception. */
    struct Shortened {
        std::string text = "?";
        std::function<void()> restore;
        ~Shortened() { restore ? restore() : void(); }
    };

    template <class Message> auto cut_root(Message &m, int) -> decltype(void(m.ir_version()))
    {
        root = ONNXSIZE_ROOT_MODEL;
        cut_fields<model>(m);
    }
    template <class Message> auto cut_root(Message &m, long) -> decltype(void(m.initializer()))
    {
        cut_fields<graph>(m);
    }

// clang-format off
#define ONNXSIZE_CUT(kind, number, name, inner, is_set)                                            \
    if constexpr (outer == (kind))                                                                 \
        if_present(message, [this](auto &m) -> decltype(void(m.mutable_##name())) {                \
            if (is_set)                                                                            \
                this->template cut<inner>(number, 0, *m.mutable_##name());                         \
        })
#define ONNXSIZE_ONE(k, n, name, inner) ONNXSIZE_CUT(k, n, name, inner, m.has_##name())
#define ONNXSIZE_ANY(k, n, name, inner) ONNXSIZE_CUT(k, n, name, inner, m.name().size() > 0)
    // clang-format on

    /* The fields that lead to weights, in the order of their numbers. */
    template <Kind outer, class Message> void cut_fields(Message &message)
    {
        ONNXSIZE_ONE(model, 7, graph, graph);
        ONNXSIZE_ANY(model, 20, training_info, training);
        ONNXSIZE_ANY(model, 25, functions, function);
        ONNXSIZE_ONE(training, 1, initialization, graph);
        ONNXSIZE_ONE(training, 2, algorithm, graph);
        ONNXSIZE_ANY(function, 7, node, node);
        ONNXSIZE_ANY(function, 11, attribute_proto, attribute);
        ONNXSIZE_ANY(graph, 1, node, node);
        ONNXSIZE_ANY(graph, 5, initializer, tensor);
        ONNXSIZE_ANY(graph, 15, sparse_initializer, sparse);
        ONNXSIZE_ANY(node, 5, attribute, attribute);
        ONNXSIZE_ANY(attribute, 4, s, values);
        ONNXSIZE_ONE(attribute, 5, t, tensor);
        ONNXSIZE_ONE(attribute, 6, g, graph);
        ONNXSIZE_ANY(attribute, 9, strings, values);
        ONNXSIZE_ANY(attribute, 10, tensors, tensor);
        ONNXSIZE_ANY(attribute, 11, graphs, graph);
        ONNXSIZE_ONE(attribute, 22, sparse_tensor, sparse);
        ONNXSIZE_ANY(attribute, 23, sparse_tensors, sparse);
        ONNXSIZE_ONE(sparse, 1, values, tensor);
        ONNXSIZE_ONE(sparse, 2, indices, tensor);
        ONNXSIZE_ANY(tensor, 4, float_data, values);
        ONNXSIZE_ANY(tensor, 5, int32_data, values);
        ONNXSIZE_ANY(tensor, 6, string_data, values);
        ONNXSIZE_ANY(tensor, 7, int64_data, values);
        ONNXSIZE_ANY(tensor, 9, raw_data, values);
        ONNXSIZE_ANY(tensor, 10, double_data, values);
        ONNXSIZE_ANY(tensor, 11, uint64_data, values);
    }
#undef ONNXSIZE_ANY
#undef ONNXSIZE_ONE
#undef ONNXSIZE_CUT

    /* A message. */
    template <Kind kind, class Message>
    auto cut(uint64_t number, uint64_t position, Message &m) -> decltype(void(m.ByteSizeLong()))
    {
        Cut &around = cuts_.emplace_back(Cut{number, position, 0, {}});
        cut_fields<kind>(m);
        around.next = cuts_.size();
        if (&around == &cuts_.back())
            cuts_.pop_back();
    }

    /* A string. Swapping leaves its bytes where they are. */
    template <Kind> void cut(uint64_t number, uint64_t position, std::string &text)
    {
        if (text.size() < least_cut)
            return;
        cuts_.push_back({number, position, cuts_.size() + 1, {{text.data(), text.size()}}});
        Shortened &saved = shortened_.emplace_back();
        saved.restore = [&] { text.swap(saved.text); };
        text.swap(saved.text);
    }

    /* A repeated field. Truncating numbers leaves them where they are, on an arena too. */
    template <Kind kind, class Field>
    auto cut(uint64_t number, uint64_t position, Field &field) -> decltype(void(field.Capacity()))
    {
        using Item = typename Field::value_type;
        if constexpr (!std::is_arithmetic_v<Item>) {
            for (Item &item : field)
                cut<kind>(number, position++, item);
        } else if (const int count = field.size(); size_t(count) >= least_cut / sizeof(Item)) {
            cuts_.push_back({number, 0, cuts_.size() + 1, packed(field.data(), size_t(count))});
            shortened_.emplace_back().restore = [&field, count] {
                field.AddNAlreadyReserved(count - 1);
            };
            field.Truncate(1);
        }
    }

    /* The pieces of a packed field. Little-endian floats are one, and need no encoding. */
    template <class Number> static std::vector<Piece> packed(const Number *numbers, size_t count)
    {
        const uint16_t one = 1;
        if (std::is_floating_point_v<Number> && *reinterpret_cast<const char *>(&one))
            return {{numbers, count * sizeof *numbers}};
        std::vector<Piece> pieces;
        for (size_t i = 0; i < count; i += block) {
            const auto some = static_cast<uint32_t>((std::min)(count - i, block));
            pieces.push_back(
                {numbers + i, encode<Number>(numbers + i, some).size(), encode<Number>, some});
        }
        return pieces;
    }

    template <class Number> static std::string encode(const void *numbers, size_t count)
    {
        std::string bytes(count * 10, '\0');
        char *out = bytes.data();
        for (auto *next = static_cast<const Number *>(numbers); count--; next++) {
            if constexpr (std::is_floating_point_v<Number>) {
                const char *big_endian = reinterpret_cast<const char *>(next);
                out = std::reverse_copy(big_endian, big_endian + sizeof *next, out);
            } else {
                auto value = static_cast<uint64_t>(*next);
                for (; value > 0x7f; value >>= 7)
                    *out++ = static_cast<char>(value | 0x80);
                *out++ = static_cast<char>(value);
            }
        }
        bytes.resize(static_cast<size_t>(out - bytes.data()));
        return bytes;
    }

    static uint64_t take_varint(const char *&at)
    {
        uint64_t value = 0;
        for (int shift = 0;; shift += 7) {
            value |= static_cast<uint64_t>(*at & 0x7f) << shift;
            if (!(*at++ & 0x80))
                return value;
        }
    }

    /* Adds the pieces of one message of the skeleton, whose cuts are from `index` up to `stop`,
     * and returns their size. */
    uint64_t expand(const char *at, const char *end, size_t index, size_t stop)
    {
        enum { varint = 0, fixed64 = 1, delimited = 2, raw_data = 9 };
        const char *rest = at;
        uint64_t size = 0;
        const auto add = [&](const Piece &piece) { return pieces_.emplace_back(piece).size; };
        for (uint64_t last_tag = 0, position = 0; index < stop;) {
            const Cut &next = cuts_[index];
            const uint64_t tag = at < end ? take_varint(at) : UINT64_MAX, wire = tag & 7;
            if (tag >> 3 > next.number)
                throw Error(ONNXSIZE_ERROR_FORMAT, "the message's fields are not those of ONNX");
            position = std::exchange(last_tag, tag) == tag ? position + 1 : 0;
            const char *const tag_end = at;
            const uint64_t value = wire == varint || wire == delimited ? take_varint(at) : 0;
            const char *const inside = at;
            at += wire == varint ? 0 : wire == delimited ? value : wire == fixed64 ? 8 : 4;
            if (tag != (next.number << 3 | delimited) || position != next.position)
                continue;
            size += add({rest, static_cast<size_t>(tag_end - rest)});
            uint64_t &length = lengths_.emplace_back();
            Piece &prefix = pieces_.emplace_back(Piece{&length, 0, encode<uint64_t>, 1});
            length = next.content.empty() ? expand(inside, at, index + 1, next.next) : 0;
            for (const Piece &piece : next.content)
                length += add(piece);
            pieces_.back().last_raw_data = next.number == raw_data && at == end;
            prefix.size = encode<uint64_t>(&length, 1).size();
            size += prefix.size + length;
            rest = at;
            index = next.next;
        }
        return size + add({rest, static_cast<size_t>(end - rest)});
    }

    const Piece &piece_at(uint64_t offset) const
    {
        const auto begun = [offset](const Piece &piece) { return piece.start <= offset; };
        return std::partition_point(pieces_.begin(), pieces_.end(), begun)[-1];
    }

    std::string skeleton_;
    std::deque<Piece> pieces_;
    std::deque<uint64_t> lengths_; // of the cuts
    std::deque<Cut> cuts_;
    std::deque<Shortened> shortened_;
};
} // namespace detail

template <class Message> Model Model::from_proto(Message &proto, OpenOptions options)
{
    Model model;
    const auto &bytes = model.keep(std::make_shared<detail::MessageBytes>(proto));
    const auto read = [&bytes](auto... request) { return bytes.read(request...); };
    auto source = model.c_view<onnxsize_source>({bytes.size(), read});
    // A source that gives errno values counts as local, and is read through small buffers.
    source.flags = ONNXSIZE_SOURCE_THREAD_SAFE | ONNXSIZE_SOURCE_ERRNO;
    source.read = [](auto... request) { return detail::read_source(request...) ? ENOMEM : 0; };
    options.root = bytes.root;
    model.open(onnxsize_model_open, &source, options);

    // Bound, raw_data reaches a sink straight from the message. Its offset tells whose it is.
    for (const Tensor &tensor : model.tensors()) {
        if (tensor.storage != ONNXSIZE_STORAGE_RAW || tensor.bytes < bytes.least_cut ||
            !onnxsize_type_bits(tensor.type))
            continue;
        Range range;
        model.reader(tensor.index, &range);
        auto payload = detail::sized<onnxsize_payload>();
        payload.flags = ONNXSIZE_PAYLOAD_LITTLE_ENDIAN;
        payload.size = range.size;
        payload.data = bytes.raw_data_at(range.offset);
        if (payload.data) // a segment is refused, and is then read from the source
            (void)onnxsize_model_bind_at(model.get(), tensor.index, &payload, nullptr);
    }
    return model;
}

} // namespace onnxsize

#endif /* ONNXSIZE_HPP */
