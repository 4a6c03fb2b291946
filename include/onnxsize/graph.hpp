/* Range-for over a model's graph, with no protobuf. graph.h says which part has what. Programs
 * include onnxsize.hpp.
 *
 *     for (const auto &node : onnxsize::GraphReader(model).graph().nodes())
 *         std::cout << node.op_type() << '\n';
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_GRAPH_HPP
#define ONNXSIZE_GRAPH_HPP

#include "model.hpp"

#include <iterator>
#include <optional>
#include <string_view>

namespace onnxsize
{

class Parts;

/* A node, an attribute, a value and so on. It keeps its reader and model alive, and its texts are
 * valid for as long as those are. The parts of one reader are for one thread at a time. */
class Part
{
  public:
    const onnxsize_part &get() const noexcept { return part_; }

    std::string_view name() const noexcept { return view(part_.name); }
    std::string_view text() const noexcept { return view(part_.text); }
    std::string_view op_type() const noexcept { return view(part_.op_type); }
    std::string_view domain() const noexcept { return view(part_.domain); }
    std::string_view overload() const noexcept { return view(part_.overload); }
    std::string_view reference() const noexcept { return view(part_.reference); }
    std::string_view doc() const noexcept { return view(part_.doc); }
    std::string_view producer_name() const noexcept { return view(part_.producer_name); }
    std::string_view producer_version() const noexcept { return view(part_.producer_version); }
    int32_t type() const noexcept { return part_.type; }
    int32_t form() const noexcept { return part_.form; }
    float real() const noexcept { return part_.real; }
    int64_t integer() const noexcept { return part_.integer; }
    int64_t version() const noexcept { return part_.version; }
    int64_t ir_version() const noexcept { return part_.ir_version; }
    uint64_t rank() const noexcept { return part_.rank; }
    /* For Model::tensor and Model::map. */
    uint64_t index() const noexcept { return part_.index; }

    /* An attribute's ints, or the dimensions of a tensor or a value. */
    std::vector<int64_t> ints() const { return numbers<int64_t>(ONNXSIZE_TYPE_INT64); }
    std::vector<float> floats() const { return numbers<float>(ONNXSIZE_TYPE_FLOAT); }

    inline Parts opsets() const;
    inline Parts metadata() const;
    inline Parts functions() const;
    inline Parts graphs() const;
    inline Parts nodes() const;
    inline Parts inputs() const;
    inline Parts outputs() const;
    inline Parts value_infos() const;
    inline Parts attributes() const;
    inline Parts parameters() const;
    inline Parts tensors() const;
    inline Parts sparse_tensors() const;
    inline Parts strings() const;
    inline Parts types() const;
    inline Parts dims() const;

  private:
    friend class Parts;
    friend class GraphReader;

    explicit Part(std::shared_ptr<onnxsize_graph_reader> reader) : reader_(std::move(reader)) {}

    static std::string_view view(onnxsize_string string) { return {string.data, string.size}; }

    /* Returns `found`, but throws if the search ended because of an error. */
    bool checked(bool found) const
    {
        if (!found && onnxsize_graph_status(reader_.get(), nullptr) != ONNXSIZE_OK)
            call(onnxsize_graph_status, reader_.get());
        return found;
    }

    bool find(const onnxsize_part *parent, int32_t kind, const char *wanted)
    {
        return checked(onnxsize_graph_find(reader_.get(), parent, kind, wanted, &part_) != 0);
    }

    template <class Number> std::vector<Number> numbers(int32_t of_type) const
    {
        const uint64_t count = onnxsize_graph_numbers(reader_.get(), &part_, of_type, nullptr, 0);
        std::vector<Number> all(static_cast<size_t>(count));
        if (checked(count != 0))
            onnxsize_graph_numbers(reader_.get(), &part_, of_type, all.data(), all.size());
        return all;
    }

    std::shared_ptr<onnxsize_graph_reader> reader_;
    onnxsize_part part_ = detail::sized<onnxsize_part>();
};

/* The parts of one kind in a parent. Going through them allocates nothing. */
class Parts
{
  public:
    /* It refers to its range, which must outlive it. */
    class iterator
    {
      public:
        using iterator_category = std::input_iterator_tag;
        using value_type = Part;
        using difference_type = std::ptrdiff_t;
        using pointer = const Part *;
        using reference = const Part &;

        iterator() = default;
        const Part &operator*() const noexcept { return at_; }
        const Part *operator->() const noexcept { return &at_; }
        iterator &operator++()
        {
            const onnxsize_part &parent = range_->parent_.part_;
            if (!at_.checked(onnxsize_graph_next(at_.reader_.get(), &parent, range_->kind_,
                                                 &at_.part_) != 0))
                range_ = nullptr;
            position_ = range_ ? position_ + 1 : 0;
            return *this;
        }
        iterator operator++(int)
        {
            iterator before = *this;
            ++*this;
            return before;
        }
        bool operator==(const iterator &other) const { return position_ == other.position_; }
        bool operator!=(const iterator &other) const { return position_ != other.position_; }

      private:
        friend class Parts;
        explicit iterator(const Parts *range) : range_(range), at_(range->parent_.reader_) {}

        const Parts *range_ = nullptr;
        uint64_t position_ = 0; // counted from 1; 0 at the end
        Part at_{nullptr};
    };

    iterator begin() const
    {
        iterator first(this);
        ++first;
        return first;
    }
    iterator end() const { return {}; }

    /* The first of this name, if there is one. */
    std::optional<Part> find(const std::string &name) const
    {
        Part found(parent_.reader_);
        if (!found.find(&parent_.part_, kind_, detail::c_text(name)))
            return std::nullopt;
        return found;
    }

  private:
    friend class Part;
    Parts(Part parent, int32_t kind) : parent_(std::move(parent)), kind_(kind) {}

    Part parent_;
    int32_t kind_;
};

// clang-format off
inline Parts Part::opsets() const { return {*this, ONNXSIZE_PART_OPSET}; }
inline Parts Part::metadata() const { return {*this, ONNXSIZE_PART_METADATA}; }
inline Parts Part::functions() const { return {*this, ONNXSIZE_PART_FUNCTION}; }
inline Parts Part::graphs() const { return {*this, ONNXSIZE_PART_GRAPH}; }
inline Parts Part::nodes() const { return {*this, ONNXSIZE_PART_NODE}; }
inline Parts Part::inputs() const { return {*this, ONNXSIZE_PART_INPUT}; }
inline Parts Part::outputs() const { return {*this, ONNXSIZE_PART_OUTPUT}; }
inline Parts Part::value_infos() const { return {*this, ONNXSIZE_PART_VALUE_INFO}; }
inline Parts Part::attributes() const { return {*this, ONNXSIZE_PART_ATTRIBUTE}; }
inline Parts Part::parameters() const { return {*this, ONNXSIZE_PART_PARAMETER}; }
inline Parts Part::tensors() const { return {*this, ONNXSIZE_PART_TENSOR}; }
inline Parts Part::sparse_tensors() const { return {*this, ONNXSIZE_PART_SPARSE}; }
inline Parts Part::strings() const { return {*this, ONNXSIZE_PART_STRING}; }
inline Parts Part::types() const { return {*this, ONNXSIZE_PART_TYPE}; }
inline Parts Part::dims() const { return {*this, ONNXSIZE_PART_DIM}; }
// clang-format on

/* Reads the graph of a model, which it keeps alive. Copies share one C reader. */
class GraphReader
{
  public:
    explicit GraphReader(const Model &from)
    {
        onnxsize_graph_reader *opened = nullptr;
        call(onnxsize_graph_open, from.get(), &opened);
        // The model is let go of after the reader, when this function is destroyed.
        reader_.reset(opened, [kept = detail::share(from)](onnxsize_graph_reader *reader) {
            onnxsize_graph_free(reader);
        });
    }

    onnxsize_graph_reader *get() const noexcept { return reader_.get(); }

    /* The model's own fields, opsets, metadata and functions. */
    Part model() const { return outermost(ONNXSIZE_PART_MODEL); }
    /* The main graph. */
    Part graph() const { return outermost(ONNXSIZE_PART_GRAPH); }

  private:
    Part outermost(int32_t kind) const
    {
        Part found(reader_);
        if (!found.find(nullptr, kind, nullptr))
            throw Error(ONNXSIZE_ERROR_NOT_FOUND, "the model has no graph");
        return found;
    }

    std::shared_ptr<onnxsize_graph_reader> reader_;
};

} // namespace onnxsize

#endif /* ONNXSIZE_GRAPH_HPP */
