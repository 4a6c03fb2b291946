// An exporter on libonnx's classes. It fills a ModelProto, however large, and saves it with one
// call.
//
//     libonnx_export OUT.onnx [COLUMNS]
//
// From about 1,050,000 columns on, the weight passes 2 GiB and moves to OUT.onnx.data.
//
// Build: c++ -DONNX_ML -DONNX_NAMESPACE=onnx libonnx_export.cpp -lonnxsize -lonnx_proto -lprotobuf
#include <onnx/onnx_pb.h>
#include <onnxsize.hpp>

#include <iostream>

namespace
{

constexpr int64_t rows = 512;
constexpr int64_t default_columns = 8;
constexpr int64_t ir_version = 8;
constexpr int64_t opset = 17;
constexpr int64_t period = 251;

void declare(onnx::ValueInfoProto &value, const char *name, int64_t width)
{
    value.set_name(name);
    auto &type = *value.mutable_type()->mutable_tensor_type();
    type.set_elem_type(onnx::TensorProto::FLOAT);
    type.mutable_shape()->add_dim()->set_dim_param("batch");
    type.mutable_shape()->add_dim()->set_dim_value(width);
}

// y = x * weight
onnx::ModelProto make_model(int64_t columns)
{
    onnx::ModelProto model;
    model.set_ir_version(ir_version);
    model.add_opset_import()->set_version(opset);
    auto &graph = *model.mutable_graph();
    graph.set_name("linear");
    declare(*graph.add_input(), "x", rows);
    declare(*graph.add_output(), "y", columns);

    auto &node = *graph.add_node();
    node.set_op_type("MatMul");
    node.add_input("x");
    node.add_input("weight");
    node.add_output("y");

    auto &weight = *graph.add_initializer();
    weight.set_name("weight");
    weight.set_data_type(onnx::TensorProto::FLOAT);
    weight.add_dims(rows);
    weight.add_dims(columns);
    auto &values = *weight.mutable_float_data();
    values.Reserve(int(rows * columns));
    for (int64_t i = 0; i < rows * columns; i++) // these numbers stand in for training
        values.Add(float(i % period));
    return model;
}

} // namespace

int main(int argc, char **argv)
try {
    if (argc < 2 || argc > 3) {
        std::cerr << "usage: libonnx_export OUT.onnx [COLUMNS]\n";
        return 2;
    }
    const onnx::ModelProto model = make_model(argc == 3 ? std::stoi(argv[2]) : default_columns);

    if (!onnxsize::measure(model).fits)
        std::cout << "too large for one file: the weights go beside it\n";
    onnxsize::save(model, argv[1]);
    return 0;
} catch (const std::exception &failure) {
    std::cerr << "libonnx_export: " << failure.what() << '\n';
    return 1;
}
