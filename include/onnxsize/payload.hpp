/* Where bytes come from: a Source of plain bytes, and a Payload that says how a tensor's elements
 * lie in one. Programs include onnxsize.hpp.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_PAYLOAD_HPP
#define ONNXSIZE_PAYLOAD_HPP

#include "call.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <optional>
#include <type_traits>

namespace onnxsize
{

/* Whether values may change from one of double, float, float16 and bfloat16 to another. */
enum class Cast {
    none,
    round,   // to nearest; a finite value that would become infinite is an error
    saturate // likewise, but such a value becomes the largest finite one
};

namespace detail
{
/* The element type of a C++ type. Other types, `char` among them, are only bytes. */
template <class Value> constexpr int32_t element_type()
{
    constexpr bool is_signed = std::is_signed_v<Value>;
    if constexpr (std::is_same_v<Value, float>)
        return ONNXSIZE_TYPE_FLOAT;
    else if constexpr (std::is_same_v<Value, double>)
        return ONNXSIZE_TYPE_DOUBLE;
    else if constexpr (std::is_same_v<Value, bool>)
        return ONNXSIZE_TYPE_BOOL;
    else if constexpr (!std::is_integral_v<Value> || std::is_same_v<Value, char>)
        return ONNXSIZE_TYPE_UNDEFINED;
    else if constexpr (sizeof(Value) == sizeof(int8_t))
        return is_signed ? ONNXSIZE_TYPE_INT8 : ONNXSIZE_TYPE_UINT8;
    else if constexpr (sizeof(Value) == sizeof(int16_t))
        return is_signed ? ONNXSIZE_TYPE_INT16 : ONNXSIZE_TYPE_UINT16;
    else if constexpr (sizeof(Value) == sizeof(int32_t))
        return is_signed ? ONNXSIZE_TYPE_INT32 : ONNXSIZE_TYPE_UINT32;
    else
        return is_signed ? ONNXSIZE_TYPE_INT64 : ONNXSIZE_TYPE_UINT64;
}

/* C++ lacks some element types, so programs hold them in arrays of another. */
struct StandIn {
    int32_t array, element;
};
inline constexpr StandIn stand_ins[] = {
    {ONNXSIZE_TYPE_UINT16, ONNXSIZE_TYPE_FLOAT16},
    {ONNXSIZE_TYPE_UINT16, ONNXSIZE_TYPE_BFLOAT16},
    {ONNXSIZE_TYPE_INT16, ONNXSIZE_TYPE_FLOAT16},
    {ONNXSIZE_TYPE_INT16, ONNXSIZE_TYPE_BFLOAT16},
    {ONNXSIZE_TYPE_INT8, ONNXSIZE_TYPE_INT4},
    {ONNXSIZE_TYPE_INT8, ONNXSIZE_TYPE_INT2},
    {ONNXSIZE_TYPE_FLOAT, ONNXSIZE_TYPE_COMPLEX64},
    {ONNXSIZE_TYPE_DOUBLE, ONNXSIZE_TYPE_COMPLEX128},
};

/* Whether an array of one type may hold elements of another. Bytes may hold anything. */
inline bool may_hold(int32_t array, int32_t element)
{
    const auto matches = [=](StandIn row) { return row.array == array && row.element == element; };
    return array == ONNXSIZE_TYPE_UNDEFINED || array == ONNXSIZE_TYPE_UINT8 ||
           std::any_of(std::begin(stand_ins), std::end(stand_ins), matches);
}

/* Whether a cast may give this type. True also for a type that is not known yet. */
inline bool may_be_cast_to(int32_t type)
{
    return type == ONNXSIZE_TYPE_UNDEFINED || type == ONNXSIZE_TYPE_DOUBLE ||
           type == ONNXSIZE_TYPE_FLOAT || type == ONNXSIZE_TYPE_FLOAT16 ||
           type == ONNXSIZE_TYPE_BFLOAT16;
}
} // namespace detail

/* Bytes in memory, a file, or a function that reads some at `offset` and returns how many. */
struct Source {
    using Read = std::function<size_t(uint64_t offset, char *buffer, size_t size)>;

    Source(const void *bytes, size_t byte_count) : size(byte_count), data(bytes) {}
    template <class Value>
    Source(const Value *values, size_t byte_count)
        : size(byte_count), data(values), type(detail::element_type<Value>())
    {
    }
    Source(uint64_t byte_count, Read function) : size(byte_count), read(std::move(function)) {}

    /* The file stays open until its last copy, and whatever was bound to it, is gone. */
    static Source from_file(const std::filesystem::path &path)
    {
        struct Open {
            onnxsize_source source = detail::sized<onnxsize_source>();
            ~Open() { onnxsize_source_close_file(&source); }
        };
        const auto open = std::make_shared<Open>();
        call(onnxsize_source_open_file, detail::c_text(detail::utf8(path)), nullptr, &open->source);
        Source made(open->source.size, Read());
        made.file = {open, &open->source};
        return made;
    }

    uint64_t size;
    const void *data = nullptr;
    int32_t type = ONNXSIZE_TYPE_UNDEFINED; // of the array that `data` points to
    Read read;
    std::shared_ptr<const onnxsize_source> file;
};

namespace detail
{
/* A Source as C takes it. `view` points into this object. */
struct CSource {
    explicit CSource(Source given, std::shared_ptr<const void> memory = nullptr)
        : source(std::move(given)), owned(std::move(memory))
    {
        if (source.file) {
            view = *source.file;
        } else if (source.read) {
            view.read = read;
            view.user = &source;
        } else {
            view.data = source.size ? source.data : "";
        }
        view.size = source.size;
    }
    CSource(const CSource &) = delete;

    static int32_t read(void *user, uint64_t offset, void *buffer, size_t *size)
    {
        const Source &from = *static_cast<const Source *>(user);
        return guard([&] { *size = from.read(offset, static_cast<char *>(buffer), *size); });
    }

    Source source;
    std::shared_ptr<const void> owned; // the container that `source` points into, if it was given
    onnxsize_source view = sized<onnxsize_source>();
};

/* Compiles only for what has data() and size(), as a vector, array, span or string has. */
template <class Values>
using IfContiguous = std::enable_if_t<std::is_pointer_v<decltype(std::declval<Values>().data())>,
                                      decltype(std::declval<Values>().size())>;

struct Shape {
    const int64_t *dims;
    uint64_t rank;
};

class LazyPayload;
} // namespace detail

/* A tensor's elements: in the host's byte order, or little-endian in a file. It has the type of the
 * array that it is made from, and the shape of the tensor that it is bound to, unless told
 * otherwise. Each of the methods that tell it gives a changed copy:
 *
 *     Payload(Source::from_file("w.bin")).at(4096).as(ONNXSIZE_TYPE_BFLOAT16).cast()
 */
class Payload
{
  public:
    Payload(Source source) : bytes_(std::make_shared<detail::CSource>(std::move(source))) {}
    Payload(const void *bytes, size_t byte_count) : Payload(Source(bytes, byte_count)) {}
    template <class Value>
    Payload(const Value *values, size_t byte_count) : Payload(Source(values, byte_count))
    {
    }
    Payload(uint64_t byte_count, Source::Read read) : Payload(Source(byte_count, std::move(read)))
    {
    }

    /* A vector, array, span or string. A variable is borrowed, and a temporary is kept. */
    template <class Values, class = detail::IfContiguous<Values>> Payload(Values &&values)
    {
        const auto view = [](const auto &all) {
            return Source(all.data(), static_cast<size_t>(all.size()) * sizeof *all.data());
        };
        if constexpr (std::is_lvalue_reference_v<Values>) {
            bytes_ = std::make_shared<detail::CSource>(view(values));
        } else {
            const auto kept = std::make_shared<Values>(std::forward<Values>(values));
            bytes_ = std::make_shared<detail::CSource>(view(*kept), kept);
        }
    }

    /* `make` is called each time that the elements are needed, and its result is dropped once they
     * have been read. */
    static Payload lazy(std::function<Payload()> make)
    {
        Payload made;
        made.make_ = std::move(make);
        return made;
    }

    /* Its elements are of this ONNXSIZE_TYPE_*, whatever its array's type. */
    [[nodiscard]] Payload as(int32_t type) const
    {
        return changed([&](Payload &copy) { copy.type_ = type; });
    }
    /* `strides` are in bytes, and may be 0 or negative. They must stay inside the source. */
    [[nodiscard]] Payload shape(std::vector<int64_t> dims, std::vector<int64_t> strides = {}) const
    {
        if (!strides.empty() && strides.size() != dims.size())
            throw Error(ONNXSIZE_ERROR_ARGUMENT, "a payload needs one stride for each dimension");
        return changed([&](Payload &copy) {
            copy.dims_ = std::move(dims);
            copy.strides_ = std::move(strides);
        });
    }
    /* Its first element is at this byte of the source, which may hold more than this tensor. */
    [[nodiscard]] Payload at(uint64_t offset) const
    {
        return changed([&](Payload &copy) { copy.offset_ = offset; });
    }
    /* Its type may differ from the tensor's. */
    [[nodiscard]] Payload cast(Cast how = Cast::round) const
    {
        return changed([&](Payload &copy) { copy.cast_ = how; });
    }
    /* Each 2-bit, 4-bit or 6-bit element has a byte to itself. */
    [[nodiscard]] Payload unpacked() const
    {
        return changed([](Payload &copy) { copy.unpacked_ = true; });
    }

  private:
    friend class Model;
    friend class Writer;
    friend class detail::LazyPayload;

    Payload() = default;

    template <class Change> Payload changed(Change change) const
    {
        Payload copy = *this;
        change(copy);
        return copy;
    }

    int32_t array_type() const { return bytes_ ? bytes_->source.type : ONNXSIZE_TYPE_UNDEFINED; }

    /* The payload as C takes it, for a tensor of this type (UNDEFINED if it is not known) and this
     * shape. The result's own shape lasts only as long as this object and `shape`. */
    detail::Kept<onnxsize_payload> for_tensor(int32_t type,
                                              std::optional<detail::Shape> shape) const
    {
        detail::Kept<onnxsize_payload> c{detail::sized<onnxsize_payload>()};
        const auto flag = [&c](bool set, uint32_t value) { c.flags |= set ? value : 0; };
        flag(cast_ == Cast::round, ONNXSIZE_PAYLOAD_CAST);
        flag(cast_ == Cast::saturate, ONNXSIZE_PAYLOAD_SATURATE);
        flag(unpacked_, ONNXSIZE_PAYLOAD_UNPACKED);

        const bool has_shape = dims_ || shape;
        const bool takes_type = (type || !has_shape) && detail::may_hold(array_type(), type);
        if (cast_ != Cast::none && bytes_ && !type_ && takes_type && detail::may_be_cast_to(type))
            throw Error(ONNXSIZE_ERROR_ARGUMENT,
                        "a payload that is to be cast must state its type, with Payload::as");
        c.type = type_ ? type_ : takes_type ? type : array_type();
        if (has_shape) {
            c.rank = static_cast<uint32_t>(dims_ ? dims_->size() : shape->rank);
            c.dims = dims_ ? dims_->data() : shape->dims;
        }
        c.strides = strides_.empty() || make_ ? nullptr : strides_.data();
        flag(c.type && !has_shape, ONNXSIZE_PAYLOAD_FLAT);
        if (bytes_)
            point_to_bytes(c, has_shape);
        else
            point_to_maker(c);
        return c;
    }

    void point_to_bytes(detail::Kept<onnxsize_payload> &c, bool has_shape) const
    {
        const Source &source = bytes_->source;
        const onnxsize_source &view = bytes_->view;
        const bool is_part = offset_ || c.strides;
        c.owner = bytes_;
        c.offset = offset_.value_or(0);
        c.size = is_part && has_shape ? 0 : view.size - (std::min)(c.offset, view.size);
        /* C reads a size of 0 as "not stated", but it always checks a payload against its source's
         * size. */
        if (is_part || source.file || !view.size) {
            c.source = &view;
            if (!source.file && !detail::host_is_little_endian())
                c.flags |= ONNXSIZE_PAYLOAD_BIG_ENDIAN;
        } else {
            c.data = view.data;
            c.read = view.read;
            c.user = view.user;
        }
    }

    void point_to_maker(detail::Kept<onnxsize_payload> &c) const;

    std::shared_ptr<const detail::CSource> bytes_; // or else `make_` gives them
    std::function<Payload()> make_;
    int32_t type_ = ONNXSIZE_TYPE_UNDEFINED;
    std::optional<std::vector<int64_t>> dims_;
    std::vector<int64_t> strides_;
    std::optional<uint64_t> offset_;
    Cast cast_ = Cast::none;
    bool unpacked_ = false;
};

namespace detail
{
/* The `acquire` and `release` of one binding. Several readers may hold it at once, and `release`
 * does not tell which of them has finished, so all their results are kept until the last has. */
class LazyPayload
{
  public:
    explicit LazyPayload(Payload lazy) : lazy_(std::move(lazy)) {}

    static int32_t acquire(void *user, onnxsize_payload *payload)
    {
        return guard([&] { static_cast<LazyPayload *>(user)->make(*payload); });
    }
    static void release(void *user)
    {
        auto &self = *static_cast<LazyPayload *>(user);
        std::vector<std::unique_ptr<Payload>> finished; // freed after the lock
        const Lock lock(self.locked_);
        if (!--self.holders_)
            finished.swap(self.made_);
    }

  private:
    /* Held for a few instructions. Not every C++17 library has std::mutex. */
    struct Lock {
        explicit Lock(std::atomic<bool> &flag) : locked(flag)
        {
            while (locked.exchange(true)) {
            }
        }
        ~Lock() { locked = false; }
        std::atomic<bool> &locked;
    };

    void make(onnxsize_payload &payload)
    {
        auto made = std::make_unique<Payload>(lazy_.make_());
        /* Each result inherits the lazy payload's settings, unless it has its own. */
        made->cast_ = made->cast_ == Cast::none ? lazy_.cast_ : made->cast_;
        made->unpacked_ = made->unpacked_ || lazy_.unpacked_;
        made->offset_ = made->offset_ ? made->offset_ : lazy_.offset_;
        if (!made->type_ && may_hold(made->array_type(), lazy_.type_))
            made->type_ = lazy_.type_;
        if (!made->dims_)
            made->strides_ = lazy_.strides_;
        payload = made->for_tensor(payload.type, Shape{payload.dims, payload.rank});
        const Lock lock(locked_);
        made_.push_back(std::move(made));
        holders_++;
    }

    const Payload lazy_;
    std::atomic<bool> locked_{false};
    size_t holders_ = 0;
    std::vector<std::unique_ptr<Payload>> made_;
};
} // namespace detail

inline void Payload::point_to_maker(detail::Kept<onnxsize_payload> &c) const
{
    if (c.flags & ONNXSIZE_PAYLOAD_FLAT) { // C would ask for its size; each result states the type
        c.flags &= ~uint32_t{ONNXSIZE_PAYLOAD_FLAT};
        c.type = ONNXSIZE_TYPE_UNDEFINED;
    }
    const auto lazy = std::make_shared<detail::LazyPayload>(*this);
    c.acquire = detail::LazyPayload::acquire;
    c.release = detail::LazyPayload::release;
    c.user = lazy.get();
    c.owner = lazy;
}

} // namespace onnxsize

#endif /* ONNXSIZE_PAYLOAD_HPP */
