// An exporter on libonnx's classes. Its message holds no weights, so it stays small whatever their
// size, and they go from their own vectors to a std::ostream uncopied.
//
//     libonnx_export FOLDER [COLUMNS]
//
// Build: c++ -DONNX_ML -DONNX_NAMESPACE=onnx libonnx_export.cpp -lonnxsize -lonnx_proto -lprotobuf
#include <onnx/onnx_pb.h>
#include <onnxsize.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace
{

constexpr int64_t rows = 512;
constexpr int64_t default_columns = 8;
constexpr int64_t ir_version = 8;
constexpr int64_t opset = 17;

void declare(onnx::ValueInfoProto &value, const char *name, int64_t width)
{
    value.set_name(name);
    auto &type = *value.mutable_type()->mutable_tensor_type();
    type.set_elem_type(onnx::TensorProto::FLOAT);
    type.mutable_shape()->add_dim()->set_dim_param("batch");
    type.mutable_shape()->add_dim()->set_dim_value(width);
}

// y = x * weight, where the weight has a type and a shape and no data.
std::string make_skeleton(int64_t columns)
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
    return model.SerializeAsString();
}

// An exception must not pass through the library, so a sink turns it into a code.
int32_t to_ostream(void *user, const void *bytes, size_t size) noexcept
try {
    auto &stream = *static_cast<std::ostream *>(user);
    return stream.write(static_cast<const char *>(bytes), std::streamsize(size)) ? 0 : 1;
} catch (...) {
    return 1;
}

void save(const std::string &skeleton, const std::vector<float> &weight,
          const std::filesystem::path &folder)
{
    onnxsize_error error;
    const auto check = [&error](onnxsize_status status) {
        if (status != ONNXSIZE_OK)
            throw std::runtime_error(error.message);
    };

    onnxsize_model *model = nullptr;
    check(onnxsize_model_open_memory(skeleton.data(), skeleton.size(), nullptr, &model, &error));
    const std::shared_ptr<onnxsize_model> model_owner(model, onnxsize_model_free);

    onnxsize_payload payload{};
    payload.struct_size = sizeof payload;
    payload.data = weight.data();
    payload.size = weight.size() * sizeof(float);
    check(onnxsize_model_bind(model, "weight", &payload, &error));

    onnxsize_plan *plan = nullptr;
    check(onnxsize_plan_create(model, nullptr, &plan, &error));
    const std::shared_ptr<onnxsize_plan> plan_owner(plan, onnxsize_plan_free);

    // model.onnx, and model.onnx.data if that alone would not fit.
    for (uint64_t i = 0; i < onnxsize_plan_output_count(plan); i++) {
        onnxsize_file output{};
        output.struct_size = sizeof output;
        check(onnxsize_plan_output(plan, i, &output, &error));
        std::ofstream file;
        file.exceptions(std::ios::failbit | std::ios::badbit);
        file.open(folder / output.name, std::ios::binary);
        std::ostream *stream = &file;
        check(onnxsize_plan_write(plan, i, to_ostream, stream, nullptr, &error));
        file.close();
        std::cout << output.name << ": " << output.bytes << " bytes\n";
    }
}

} // namespace

int main(int argc, char **argv)
try {
    if (argc < 2 || argc > 3) {
        std::cerr << "usage: libonnx_export FOLDER [COLUMNS]\n";
        return 2;
    }
    const int64_t columns = argc == 3 ? std::stoi(argv[2]) : default_columns;

    constexpr size_t period = 251; // these numbers stand in for training
    std::vector<float> weight(size_t(rows * columns));
    for (size_t i = 0; i < weight.size(); i++)
        weight[i] = float(i % period);

    save(make_skeleton(columns), weight, argv[1]);
    return 0;
} catch (const std::exception &failure) {
    std::cerr << "libonnx_export: " << failure.what() << '\n';
    return 1;
}
