/* The options of C with C++ types, and the way back to C. Programs include onnxsize.hpp.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_OPTIONS_HPP
#define ONNXSIZE_OPTIONS_HPP

#include "payload.hpp"

#include <deque>

namespace onnxsize
{

using Report = std::function<void(int32_t severity, const char *message)>;

namespace detail
{
/* What the library's messages call the options that C++ names otherwise than C. */
inline constexpr onnxsize_spelling spellings[] = {
    {"ONNXSIZE_PLAN_LAST_RESORT", "last_resort"},
    {"ONNXSIZE_PLAN_KEEP_REFS", "keep_refs"},
    {"ONNXSIZE_PLAN_DEDUP", "dedup"},
    {"ONNXSIZE_PLAN_NO_SHARING", "no_sharing"},
    {"ONNXSIZE_PLAN_FILE_PER_TENSOR", "file_per_tensor"},
    {"ONNXSIZE_PLAN_ADDRESSES", "addresses"},
    {"ONNXSIZE_PLAN_NO_COPY", "no_copy"},
    {"ONNXSIZE_WRITE_FORCE", "force"},
    {"ONNXSIZE_WRITE_DIRECT", "direct"},
    {"ONNXSIZE_WRITE_PRUNE", "prune"},
    {"ONNXSIZE_PAYLOAD_CAST", "Payload::cast()"},
    {"ONNXSIZE_PAYLOAD_SATURATE", "Cast::saturate"},
    {"ONNXSIZE_ATTACH_EDITED", "options.strict = false"},
    {"ONNXSIZE_ATTACH_CAST", "options.cast = Cast::round"},
    {"ONNXSIZE_ATTACH_SATURATE", "options.cast = Cast::saturate"},
    {"onnxsize_model_attach", "Weights::attach"},
    {"onnxsize_model_set_folder", "Model::set_folder"},
    {"onnxsize_model_set_folder's `allowed`", "Model::set_folder's `allowed`"},
    {nullptr, nullptr},
};
} // namespace detail

/* The C struct with its defaults, and a function that finds data files. */
struct OpenOptions : onnxsize_open_options {
    OpenOptions() : onnxsize_open_options()
    {
        onnxsize_open_options_init(this, sizeof(onnxsize_open_options));
        spellings = detail::spellings;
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
    bool prune = false;

    /* For a call that is given Weights. */
    bool strict = true;     // refuse a message in which a weight has lost a reader
    Cast cast = Cast::none; // for weights whose type has been changed
};

namespace detail
{
/* Options as C takes them. `plan` and `write` point into this object and into `options`. */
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
        write.flags = flag(options.force, ONNXSIZE_WRITE_FORCE) |
                      flag(options.direct, ONNXSIZE_WRITE_DIRECT) |
                      flag(options.prune, ONNXSIZE_WRITE_PRUNE);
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
        write.spellings = spellings;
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
    static int32_t place(void *user, const onnxsize_tensor *tensor, int32_t *placement)
    {
        return guard([&] { self(user).options_.place({*tensor}, *placement); });
    }
    static int32_t locate(void *user, const onnxsize_tensor *tensor, uint64_t shard,
                          const char **location)
    {
        return guard([&] {
            self(user).options_.locate({*tensor}, shard, self(user).location_ = *location);
            *location = c_text(self(user).location_);
        });
    }
    static int32_t refer(void *user, const onnxsize_tensor *tensor, const char **location,
                         uint64_t *offset)
    {
        return guard([&] {
            self(user).options_.refer({*tensor}, self(user).location_ = "", *offset);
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
} // namespace detail
} // namespace onnxsize

#endif /* ONNXSIZE_OPTIONS_HPP */
