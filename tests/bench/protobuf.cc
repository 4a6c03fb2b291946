// C++ protobuf with libonnx, at its best: the input mapped, an arena that grows in large blocks,
// large writes, and nothing freed. Jobs and their arguments are those of ours.c, or are told below.
#include "meter.h"

#include <onnxsize.hpp>

#include <fstream>
#include <map>
#include <string>

// libonnx's headers follow its build, which Debian makes with these.
#define ONNX_ML 1
#define ONNX_NAMESPACE onnx
#include <google/protobuf/arena.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <onnx/onnx_pb.h>

namespace
{

constexpr size_t arena_block = size_t{16} << 20;
constexpr int write_block = 256 << 10;

onnx::ModelProto *new_model()
{
    google::protobuf::ArenaOptions options;
    options.start_block_size = options.max_block_size = arena_block;
    static auto *arena = new google::protobuf::Arena(options);
    return google::protobuf::Arena::CreateMessage<onnx::ModelProto>(arena);
}

const onnx::ModelProto &parse(const char *bytes, size_t size)
{
    onnx::ModelProto *model = new_model();
    require(model->ParseFromArray(bytes, static_cast<int>(size)), "parsing");
    return *model;
}

// The mapped file is the page cache's, so it does not count as the peer's memory.
const onnx::ModelProto &load(const char *path, meter &start)
{
    size_t size = 0;
    const char *bytes = map_file(path, &size);
    start.memory += size;
    return parse(bytes, size);
}

void store(const onnx::ModelProto &model, const char *path)
{
    google::protobuf::io::FileOutputStream stream(create_file(path), write_block);
    require(model.SerializeToZeroCopyStream(&stream) && stream.Close(), "serializing");
}

void measure(char **arguments)
{
    meter start = meter_start();
    const size_t size = load(arguments[0], start).ByteSizeLong();
    meter_stop(start, size, 0);
}

void save(char **arguments)
{
    meter start = meter_start();
    store(load(arguments[0], start), arguments[1]);
    meter_stop(start, 0, 0);
}

void build(char **arguments)
{
    const size_t count = number(arguments[1]);
    const size_t most = number(arguments[3]);
    const chain_link *links = chain_links(count, number(arguments[2]), most);
    const char *weights = counting_words(count * most * sizeof(float));

    const meter start = meter_start();
    onnx::ModelProto *model = new_model();
    model->set_ir_version(CHAIN_IR_VERSION);
    onnx::OperatorSetIdProto *opset = model->add_opset_import();
    opset->set_domain("");
    opset->set_version(CHAIN_OPSET);
    onnx::GraphProto *graph = model->mutable_graph();
    graph->set_name("chain");
    graph->mutable_node()->Reserve(static_cast<int>(count));
    graph->mutable_initializer()->Reserve(static_cast<int>(count));
    for (size_t i = 0; i < count; i++) {
        onnx::NodeProto *node = graph->add_node();
        node->add_input(links[i].value);
        node->add_input(links[i].weight);
        node->add_output(links[i + 1].value);
        node->set_name(links[i].node);
        node->set_op_type("Add");
        onnx::TensorProto *tensor = graph->add_initializer();
        tensor->add_dims(links[i].floats);
        tensor->set_data_type(onnx::TensorProto::FLOAT);
        tensor->set_name(links[i].weight);
        tensor->mutable_raw_data()->assign(weights + i * most * sizeof(float),
                                           static_cast<size_t>(links[i].floats) * sizeof(float));
    }
    store(*model, arguments[0]);
    meter_stop(start, 0, 0);
}

void decode(char **arguments)
{
    size_t size = 0;
    const size_t raw_size = number(arguments[2]);
    const char *message = map_file(arguments[0], &size);
    char *raw = counting_words(raw_size);

    const meter start = meter_start();
    const onnx::TensorProto &tensor = parse(message, size).graph().initializer(0);
    if (tensor.data_type() == onnx::TensorProto::INT64)
        memcpy(raw, tensor.int64_data().data(), raw_size);
    else
        memcpy(raw, tensor.int32_data().data(), raw_size);
    meter_stop(start, 0, 0);
    write_file(arguments[1], raw, raw_size);
}

// The jobs below use a message as a program would that has not been tuned.

void parse_stream(const char *path, onnx::ModelProto &model)
{
    std::ifstream file(path, std::ios::binary);
    require(model.ParseFromIstream(&file), "parsing");
}

void serialize_stream(const onnx::ModelProto &model, const char *path)
{
    std::ofstream file(path, std::ios::binary);
    require(model.SerializeToOstream(&file) && file.flush(), "serializing");
}

// IN OUT SAVER: times only the saving.
void save_message(const char *in, const char *out, bool ours)
{
    onnx::ModelProto model;
    parse_stream(in, model);
    const meter start = meter_start();
    if (ours)
        onnxsize::save(model, out);
    else
        serialize_stream(model, out);
    meter_stop(start, 0, 0);
}

// What a program does without a library for it. It trusts the model's paths and numbers.
void read_data_files(const std::filesystem::path &folder, onnx::ModelProto &model)
{
    for (onnx::TensorProto &tensor : *model.mutable_graph()->mutable_initializer()) {
        if (tensor.data_location() != onnx::TensorProto::EXTERNAL)
            continue;
        std::map<std::string, std::string> keys;
        for (const auto &entry : tensor.external_data())
            keys[entry.key()] = entry.value();
        std::ifstream file(folder / keys["location"], std::ios::binary);
        std::string &bytes = *tensor.mutable_raw_data();
        bytes.resize(std::stoull(keys["length"]));
        file.seekg(std::stoll(keys["offset"]));
        require(file.read(bytes.data(), std::streamsize(bytes.size())).good(), "reading");
        tensor.clear_external_data();
        tensor.set_data_location(onnx::TensorProto::DEFAULT);
    }
}

// IN OUT LOADER: the message is written afterwards, to be verified.
void load_message(const char *in, const char *out, bool ours)
{
    onnx::ModelProto model;
    const meter start = meter_start();
    if (ours) {
        onnxsize::load(in, model);
    } else {
        parse_stream(in, model);
        read_data_files(std::filesystem::path(in).parent_path(), model);
    }
    meter_stop(start, 0, 0);
    serialize_stream(model, out);
}

// SKELETON OUT BYTES FIELD SAVER: fills a message's tensors, then times only the saving.
void filled(char **arguments)
{
    onnx::ModelProto model;
    parse_stream(arguments[0], model);
    const size_t size = number(arguments[2]);
    std::vector<uint32_t> words(size / sizeof(uint32_t));
    uint32_t next = 0;
    for (onnx::TensorProto &tensor : *model.mutable_graph()->mutable_initializer()) {
        for (uint32_t &word : words)
            word = next++;
        if (arguments[3] == std::string("raw_data")) {
            tensor.mutable_raw_data()->assign(reinterpret_cast<const char *>(words.data()), size);
        } else {
            tensor.mutable_float_data()->Resize(static_cast<int>(words.size()), 0);
            memcpy(tensor.mutable_float_data()->mutable_data(), words.data(), size);
        }
    }

    const meter start = meter_start();
    if (arguments[4] == std::string("onnxsize"))
        onnxsize::save(model, arguments[1]);
    else
        serialize_stream(model, arguments[1]);
    meter_stop(start, 0, 0);
}

} // namespace

int main(int count, char **arguments)
try {
    const std::string job = count > 1 ? arguments[1] : "";
    if (job == "measure" && count == 3)
        measure(arguments + 2);
    else if (job == "save" && count == 4)
        save(arguments + 2);
    else if (job == "build" && count == 6)
        build(arguments + 2);
    else if (job == "decode" && count == 5)
        decode(arguments + 2);
    else if (job == "filled" && count == 7)
        filled(arguments + 2);
    else if (job == "save_message" && count == 5)
        save_message(arguments[2], arguments[3], arguments[4] == std::string("onnxsize"));
    else if (job == "load_message" && count == 5)
        load_message(arguments[2], arguments[3], arguments[4] == std::string("onnxsize"));
    else
        require(0, "no such job: run tests/bench/run.sh");
} catch (const std::exception &failure) {
    require(0, failure.what());
}
