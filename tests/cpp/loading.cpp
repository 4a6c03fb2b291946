// load, detach, Weights and the writer on messages, for test_cpp_protos.py.
#include "messages.hpp"

namespace
{

void write(const char *path, const ModelProto &proto)
{
    std::ofstream(path, std::ios::binary) << proto.SerializeAsString();
}

// Leaves what was loaded in loaded.onnx. With no references, that must be what parsing gives.
CASE(load)
{
    with_message([](ModelProto &parsed, const std::string &serialized) {
        ModelProto on_heap;
        ModelProto &proto = parsed.GetArena() ? *parsed.New(parsed.GetArena()) : on_heap;
        proto.set_doc_string("from before");
        onnxsize::load("in.onnx", proto);
        write("loaded.onnx", proto);
        if (serialized.find("location") != std::string::npos)
            return;
        CHECK(proto.SerializeAsString() == serialized);
        onnxsize::load(onnxsize::Model::from_proto(proto), proto);
        CHECK(proto.SerializeAsString() == serialized);
    });
}

CASE(any_pieces)
{
    with_message([](ModelProto &, const std::string &serialized) {
        const std::string bytes = contents("in.onnx");
        for (const size_t step : {1U, 3U, 50U, 4099U}) {
            ModelProto proto;
            onnxsize::detail::MessageParser<ModelProto> parser(proto);
            for (size_t at = 0; at < bytes.size(); at += step)
                parser.take(std::string_view(bytes).substr(at, step));
            parser.finish();
            CHECK(proto.SerializeAsString() == serialized);
        }
    });
}

// Prints the most that loading has added to the memory.
CASE(load_memory)
{
    const long before = peak_kib();
    ModelProto proto;
    onnxsize::load("in.onnx", proto);
    std::cout << (peak_kib() - before) * 1024 << '\n';
}

// in.onnx has its weights in a data file, which is cut short after detaching.
CASE(failed_load)
{
    ModelProto proto;
    const onnxsize::Weights weights = onnxsize::detach("in.onnx", proto);
    const std::string small = proto.SerializeAsString();
    std::filesystem::resize_file("in.data", std::filesystem::file_size("in.data") - 1);
    CHECK(thrown_by([&] { onnxsize::load("in.onnx", proto); }).status == ONNXSIZE_ERROR_TRUNCATED);
    CHECK(says(thrown_by([&] { weights.attach(proto); }), "in.data"));
    const onnxsize::Model graph = onnxsize::Model::from_proto(proto.graph());
    CHECK(thrown_by([&] { onnxsize::load(graph, proto); }).status == ONNXSIZE_ERROR_ARGUMENT);
    const onnxsize::Model itself = onnxsize::Model::from_proto(proto);
    CHECK(says(thrown_by([&] { (void)onnxsize::detach(itself, proto); }), "into another"));
    CHECK(proto.SerializeAsString() == small);
}

// The cases below take y = x @ a @ b.

// Renames a, and gives b new content. Leaves that in saved.onnx and attached.onnx.
CASE(edit)
{
    ModelProto proto;
    const onnxsize::Weights weights = onnxsize::detach("in.onnx", proto);
    CHECK(proto.ByteSizeLong() < 1024);
    auto &graph = *proto.mutable_graph();
    TensorProto &a = *graph.mutable_initializer(0);
    a.set_name("renamed");
    graph.mutable_node(0)->set_input(1, "renamed");
    const onnxsize::Mapping old = weights.model().map(weights.model().find("a"));
    graph.mutable_initializer(1)->set_raw_data(old.data, old.size);

    CHECK(says(thrown_by([&] { onnxsize::save(proto, "saved.onnx"); }), "Weights::attach"));
    ModelProto other;
    const onnxsize::Weights others = onnxsize::detach("in.onnx", other);
    thrown_by([&] { onnxsize::save(proto, "saved.onnx", others); });
    onnxsize::save(proto, "saved.onnx", weights);
    weights.attach(proto);
    CHECK(&a == &proto.graph().initializer(0) && a.raw_data().size() == old.size);
    write("attached.onnx", proto);
}

// What a tool does that takes two weights without values for equal.
CASE(guard)
{
    ModelProto proto;
    const onnxsize::Weights weights = onnxsize::detach("in.onnx", proto);
    proto.mutable_graph()->mutable_node(1)->set_input(1, "a");
    proto.mutable_graph()->mutable_initializer()->RemoveLast();
    CHECK(says(thrown_by([&] { onnxsize::save(proto, "saved.onnx", weights); }), "strict = false"));
    CHECK(says(thrown_by([&] { weights.attach(proto); }), "\"b\""));
    CHECK(!std::filesystem::exists("saved.onnx") &&
          proto.graph().initializer(0).raw_data().empty());
    onnxsize::Options options;
    options.strict = false;
    onnxsize::save(proto, "saved.onnx", weights, options);
    weights.attach(proto, options);
    write("attached.onnx", proto);
}

CASE(cast)
{
    ModelProto proto;
    const onnxsize::Weights weights = onnxsize::detach("in.onnx", proto);
    proto.mutable_graph()->mutable_initializer(0)->set_data_type(TensorProto::FLOAT16);
    CHECK(says(thrown_by([&] { onnxsize::save(proto, "saved.onnx", weights); }), "options.cast"));
    CHECK(says(thrown_by([&] { weights.attach(proto); }), "options.cast"));
    onnxsize::Options options;
    options.cast = onnxsize::Cast::round;
    onnxsize::save(proto, "saved.onnx", weights, options);
    weights.attach(proto, options);
    write("attached.onnx", proto);
}

// Replaces in.onnx with a model whose a is transposed and halved in size.
CASE(writer)
{
    ModelProto proto;
    const onnxsize::Weights weights = onnxsize::detach("in.onnx", proto);
    onnxsize::Writer out("in.onnx");
    TensorProto &a = *proto.mutable_graph()->mutable_initializer(0);
    a.set_data_type(TensorProto::FLOAT16);
    const onnxsize::Mapping old = weights.model().map(0);
    const onnxsize::Payload floats(static_cast<const float *>(old.data), old.size);
    CHECK(says(thrown_by([&] { out.add(a, floats); }), "Payload::cast()"));
    CHECK(says(thrown_by([&] { out.add(a, floats.cast().shape({1024})); }), "shape"));
    out.add(a, floats.cast().shape({32, 32}, {4, 128}));

    TensorProto &own = *proto.mutable_graph()->add_initializer();
    own.set_name("own");
    own.set_data_type(TensorProto::FLOAT);
    own.add_dims(512);
    while (own.float_data_size() < 512)
        own.add_float_data(7);
    out.add(own, own.float_data());
    CHECK(own.float_data().Capacity() < 512);
    CHECK(out.commit(proto, weights).outputs().size() == 2);
}

} // namespace
