/* The fields of those ONNX messages that can hold a tensor, as protobuf's generated classes give
 * them. It includes nothing of protobuf, and passes over a field that an older class lacks.
 * Programs include onnxsize.hpp.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_MESSAGE_FIELDS_HPP
#define ONNXSIZE_MESSAGE_FIELDS_HPP

#include <cstdint>
#include <type_traits>
#include <utility>

namespace onnxsize::detail
{

/* What a field holds. `other` is a number, a string, or a message with no tensor in it. */
enum class Holds { other, model, training, function, graph, node, attribute, sparse, tensor };

enum Wire : uint32_t { varint, fixed64, delimited, group_start, group_end, fixed32 };

/* Field numbers that code needs besides the table below. */
inline constexpr uint32_t model_graph = 7, tensor_dims = 1, tensor_raw_data = 9;

/* Whether `Use<Type>` compiles. */
template <template <class> class Use, class Type, class = void> inline constexpr bool can = false;
template <template <class> class Use, class Type>
inline constexpr bool can<Use, Type, std::void_t<Use<Type>>> = true;

template <class Type> using IsModel = decltype(std::declval<Type>().ir_version());
template <class Type> using IsGraph = decltype(std::declval<Type>().initializer());
template <class Type> using IsMessage = decltype(std::declval<Type>().ByteSizeLong());
template <class Type> using IsRepeated = decltype(std::declval<Type>().Capacity());
template <class Type> using IsProto2 = decltype(std::declval<Type>().has_doc_string());

template <class Message>
inline constexpr Holds root_kind = can<IsModel, Message> ? Holds::model : Holds::graph;

/* Each function takes the message. `has` does not compile for a repeated field, nor for a plain
 * value in proto3, and `edit` does not for a number. */
template <uint32_t Number, Holds Kind, class Get, class Has, class Edit, class Clear> struct Field {
    static constexpr uint32_t number = Number;
    static constexpr Holds holds = Kind;
    Get get;
    Has has;
    Edit edit;
    Clear clear;
};

template <uint32_t number, Holds holds, class Message, class Visit, class Get, class... Others>
void visit_field(Visit &visit, Get get, Others... others)
{
    if constexpr (std::is_invocable_v<Get, const Message &>)
        visit(Field<number, holds, Get, Others...>{get, others...});
}

// clang-format off
#define ONNXSIZE_FIELD(number, name, holds)                                                        \
    visit_field<number, Holds::holds, Message>(                                                    \
        visit, [](auto &m) -> decltype(m.name()) { return m.name(); },                             \
        [](auto &m) -> decltype(m.has_##name()) { return m.has_##name(); },                        \
        [](auto &m) -> auto & { return *m.mutable_##name(); },                                     \
        [](auto &m) { m.clear_##name(); })
// clang-format on

/* Calls `visit(field)` for each field of the class, in the order in which protobuf writes them. */
template <Holds kind, class Message, class Visit> void each_field(Visit visit)
{
    if constexpr (kind == Holds::model) {
        ONNXSIZE_FIELD(1, ir_version, other);
        ONNXSIZE_FIELD(2, producer_name, other);
        ONNXSIZE_FIELD(3, producer_version, other);
        ONNXSIZE_FIELD(4, domain, other);
        ONNXSIZE_FIELD(5, model_version, other);
        ONNXSIZE_FIELD(6, doc_string, other);
        ONNXSIZE_FIELD(7, graph, graph);
        ONNXSIZE_FIELD(8, opset_import, other);
        ONNXSIZE_FIELD(14, metadata_props, other);
        ONNXSIZE_FIELD(20, training_info, training);
        ONNXSIZE_FIELD(25, functions, function);
        ONNXSIZE_FIELD(26, configuration, other);
    } else if constexpr (kind == Holds::training) {
        ONNXSIZE_FIELD(1, initialization, graph);
        ONNXSIZE_FIELD(2, algorithm, graph);
        ONNXSIZE_FIELD(3, initialization_binding, other);
        ONNXSIZE_FIELD(4, update_binding, other);
    } else if constexpr (kind == Holds::function) {
        ONNXSIZE_FIELD(1, name, other);
        ONNXSIZE_FIELD(4, input, other);
        ONNXSIZE_FIELD(5, output, other);
        ONNXSIZE_FIELD(6, attribute, other);
        ONNXSIZE_FIELD(7, node, node);
        ONNXSIZE_FIELD(8, doc_string, other);
        ONNXSIZE_FIELD(9, opset_import, other);
        ONNXSIZE_FIELD(10, domain, other);
        ONNXSIZE_FIELD(11, attribute_proto, attribute);
        ONNXSIZE_FIELD(12, value_info, other);
        ONNXSIZE_FIELD(13, overload, other);
        ONNXSIZE_FIELD(14, metadata_props, other);
    } else if constexpr (kind == Holds::graph) {
        ONNXSIZE_FIELD(1, node, node);
        ONNXSIZE_FIELD(2, name, other);
        ONNXSIZE_FIELD(5, initializer, tensor);
        ONNXSIZE_FIELD(10, doc_string, other);
        ONNXSIZE_FIELD(11, input, other);
        ONNXSIZE_FIELD(12, output, other);
        ONNXSIZE_FIELD(13, value_info, other);
        ONNXSIZE_FIELD(14, quantization_annotation, other);
        ONNXSIZE_FIELD(15, sparse_initializer, sparse);
        ONNXSIZE_FIELD(16, metadata_props, other);
    } else if constexpr (kind == Holds::node) {
        ONNXSIZE_FIELD(1, input, other);
        ONNXSIZE_FIELD(2, output, other);
        ONNXSIZE_FIELD(3, name, other);
        ONNXSIZE_FIELD(4, op_type, other);
        ONNXSIZE_FIELD(5, attribute, attribute);
        ONNXSIZE_FIELD(6, doc_string, other);
        ONNXSIZE_FIELD(7, domain, other);
        ONNXSIZE_FIELD(8, overload, other);
        ONNXSIZE_FIELD(9, metadata_props, other);
        ONNXSIZE_FIELD(10, device_configurations, other);
    } else if constexpr (kind == Holds::attribute) {
        ONNXSIZE_FIELD(1, name, other);
        ONNXSIZE_FIELD(2, f, other);
        ONNXSIZE_FIELD(3, i, other);
        ONNXSIZE_FIELD(4, s, other);
        ONNXSIZE_FIELD(5, t, tensor);
        ONNXSIZE_FIELD(6, g, graph);
        ONNXSIZE_FIELD(7, floats, other);
        ONNXSIZE_FIELD(8, ints, other);
        ONNXSIZE_FIELD(9, strings, other);
        ONNXSIZE_FIELD(10, tensors, tensor);
        ONNXSIZE_FIELD(11, graphs, graph);
        ONNXSIZE_FIELD(13, doc_string, other);
        ONNXSIZE_FIELD(14, tp, other);
        ONNXSIZE_FIELD(15, type_protos, other);
        ONNXSIZE_FIELD(20, type, other);
        ONNXSIZE_FIELD(21, ref_attr_name, other);
        ONNXSIZE_FIELD(22, sparse_tensor, sparse);
        ONNXSIZE_FIELD(23, sparse_tensors, sparse);
    } else if constexpr (kind == Holds::sparse) {
        ONNXSIZE_FIELD(1, values, tensor);
        ONNXSIZE_FIELD(2, indices, tensor);
        ONNXSIZE_FIELD(3, dims, other);
    } else if constexpr (kind == Holds::tensor) {
        ONNXSIZE_FIELD(1, dims, other);
        ONNXSIZE_FIELD(2, data_type, other);
        ONNXSIZE_FIELD(3, segment, other);
        ONNXSIZE_FIELD(4, float_data, other);
        ONNXSIZE_FIELD(5, int32_data, other);
        ONNXSIZE_FIELD(6, string_data, other);
        ONNXSIZE_FIELD(7, int64_data, other);
        ONNXSIZE_FIELD(8, name, other);
        ONNXSIZE_FIELD(9, raw_data, other);
        ONNXSIZE_FIELD(10, double_data, other);
        ONNXSIZE_FIELD(11, uint64_data, other);
        ONNXSIZE_FIELD(12, doc_string, other);
        ONNXSIZE_FIELD(13, external_data, other);
        ONNXSIZE_FIELD(14, data_location, other);
        ONNXSIZE_FIELD(16, metadata_props, other);
    }
}
#undef ONNXSIZE_FIELD

/* The TensorProto class that goes with a ModelProto or a GraphProto. It is never called. */
template <class Message> auto tensor_class(Message &root)
{
    if constexpr (can<IsModel, Message>)
        return root.mutable_graph()->add_initializer();
    else
        return root.add_initializer();
}

/* Calls `visit(tensor)` for each TensorProto in a message, which it may change. */
template <Holds kind, class Message, class Visit> void each_tensor(Message &message, Visit &visit)
{
    if constexpr (kind == Holds::tensor) {
        visit(message);
    } else {
        each_field<kind, Message>([&](auto field) {
            constexpr Holds inner = decltype(field)::holds;
            if constexpr (inner == Holds::other) {
                return;
            } else if constexpr (can<IsRepeated, decltype(field.get(message))>) {
                if (field.get(message).size())
                    for (auto &each : field.edit(message))
                        each_tensor<inner>(each, visit);
            } else if (field.has(message)) {
                each_tensor<inner>(field.edit(message), visit);
            }
        });
    }
}

} // namespace onnxsize::detail

#endif /* ONNXSIZE_MESSAGE_FIELDS_HPP */
