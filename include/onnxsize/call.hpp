/* Crossing from C++ into C and back: a failed call throws, and no exception passes through C.
 * Programs include onnxsize.hpp.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_CALL_HPP
#define ONNXSIZE_CALL_HPP

#include "../onnxsize.h"

#include <cerrno>
#include <cstring>
#include <exception>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace onnxsize
{

struct Error : std::runtime_error {
    Error(onnxsize_status error_status, const std::string &message, int32_t error_code = 0)
        : std::runtime_error(message), status(error_status), code(error_code)
    {
    }
    onnxsize_status status; // ONNXSIZE_ERROR_*
    int32_t code;           // an errno value for ONNXSIZE_ERROR_IO, or 0
};

namespace detail
{
/* Where this thread's innermost call() collects an exception from a callback. */
inline thread_local std::exception_ptr *thrown = nullptr;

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
/* A zeroed C struct that knows its size. */
template <class Struct> Struct sized()
{
    Struct value{};
    value.struct_size = sizeof value;
    return value;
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

inline bool host_is_little_endian()
{
    const uint16_t one = 1;
    return *reinterpret_cast<const char *>(&one);
}

/* A C struct with pointers in it, and whatever keeps those pointers valid. */
template <class Struct> struct Kept : Struct {
    std::shared_ptr<const void> owner = nullptr;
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
        std::vector<std::shared_ptr<const void>> kept;
        ~State() { Free(handle); }
    };
    Owner() = default;

    /* Keeps `object` until the handle is freed. */
    template <class Object> Object *keep(const std::shared_ptr<Object> &object)
    {
        if (!state_)
            throw Error(ONNXSIZE_ERROR_ARGUMENT, "this object has been moved from");
        auto &kept = state_->kept;
        const void *const address = object.get();
        if (address && address != state_.get() && (kept.empty() || kept.back().get() != address))
            kept.push_back(object);
        return object.get();
    }

    /* An owner of what `function(get(), arguments..., &handle)` makes, which keeps this alive. */
    template <class Made, class Function, class... Arguments>
    Made make(Function function, Arguments... arguments) const
    {
        Made made;
        made.keep(state_);
        call(function, get(), arguments..., &made.state_->handle);
        return made;
    }

    /* The struct that `function(get(), arguments..., &result)` fills, which keeps this alive. */
    template <class Struct, class Function, class... Arguments>
    Kept<Struct> result(Function function, Arguments... arguments) const
    {
        Kept<Struct> filled{sized<Struct>(), state_};
        call(function, get(), arguments..., &filled);
        return filled;
    }

    /* That result for each index below `count`. */
    template <class Struct, class Function>
    std::vector<Kept<Struct>> results(Function function, uint64_t count) const
    {
        std::vector<Kept<Struct>> all;
        all.reserve(static_cast<size_t>(count));
        for (uint64_t index = 0; index < count; index++)
            all.push_back(result<Struct>(function, index));
        return all;
    }

    std::shared_ptr<State> state_ = std::make_shared<State>();

    template <class Other, void (*)(Other *)> friend class Owner;
    template <class Other, void (*FreeOther)(Other *)>
    friend std::shared_ptr<const void> share(const Owner<Other, FreeOther> &);
};

/* What keeps an owner's handle alive. */
template <class Handle, void (*Free)(Handle *)>
std::shared_ptr<const void> share(const Owner<Handle, Free> &owner)
{
    return owner.state_;
}
} // namespace detail

/* The C structs. Each copy keeps what it points to alive. */
using Tensor = detail::Kept<onnxsize_tensor>;
using Placement = detail::Kept<onnxsize_placement>;
using File = detail::Kept<onnxsize_file>;
using Mapping = detail::Kept<onnxsize_mapping>;

using Sizes = onnxsize_sizes;
using Range = onnxsize_range;

} // namespace onnxsize

#endif /* ONNXSIZE_CALL_HPP */
