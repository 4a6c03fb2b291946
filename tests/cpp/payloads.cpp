// Binding and the writer, for test_cpp_owners.py.
#include "weights.hpp"

#include <array>

namespace
{

// A model with one tensor "w" that has no data, or with one input of that name.
Model holding(const char *type, bool as_input = false)
{
    onnxsize::Builder builder(10);
    onnxsize_builder_begin_graph(builder.get(), "g");
    onnxsize_builder_value(builder.get(), ONNXSIZE_VALUE_INPUT, "w", type);
    onnxsize_builder_end(builder.get());
    std::ostringstream bytes;
    builder.finish().save(bytes);
    Model model = Model::from_source(trickle(bytes.str()));
    auto bare = onnxsize::detail::sized<onnxsize_payload>();
    bare.acquire = [](void *, onnxsize_payload *) { return 1; };
    if (!as_input)
        onnxsize::call(onnxsize_model_add, model.get(), "w", &bare);
    return model;
}

template <class Value> std::vector<Value> bound(Model model, const Payload &payload)
{
    model.bind("w", payload);
    std::vector<Value> values(model.tensor(0).bytes / sizeof(Value));
    model.reader(0).read(0, values.data(), values.size() * sizeof(Value));
    return values;
}

using Floats = std::vector<float>;
using Halves = std::vector<uint16_t>;
using Bytes = std::vector<uint8_t>;

CASE(values_of_another_type_are_refused)
{
    const std::vector<int32_t> integers{1, 2};
    for (const bool as_input : {false, true}) {
        Model model = holding("float[2]", as_input);
        CHECK(says(thrown_by([&] { model.bind("w", {integers.data(), 8}); }), "int32"));
        CHECK(says(thrown_by([&] { model.bind("w", Source(integers.data(), 8)); }), "int32"));
        CHECK(says(thrown_by([&] { model.bind("w", integers); }), "int32"));
        CHECK(says(thrown_by([&] { model.bind("w", Halves(4)); }), "uint16"));
        CHECK(says(thrown_by([&] { model.bind("w", std::vector<double>(2)); }), "Payload::cast()"));
    }
}

CASE(bytes_and_the_usual_stand_ins_are_taken)
{
    const Floats two{1, 2};
    const void *untyped = two.data();
    const Bytes bytes(static_cast<const uint8_t *>(untyped),
                      static_cast<const uint8_t *>(untyped) + 8);
    for (const bool as_input : {false, true}) {
        CHECK(bound<float>(holding("float[2]", as_input), {untyped, 8}) == two);
        CHECK(bound<float>(holding("float[2]", as_input), bytes) == two);
        CHECK(bound<float>(holding("complex64[1]", as_input), two) == two);
        CHECK(bound<uint16_t>(holding("bfloat16[2]", as_input), Halves{7, 8}) == (Halves{7, 8}));
        CHECK(bound<uint8_t>(holding("int4[2]", as_input),
                             Payload(std::array<int8_t, 2>{-1, 3}).unpacked()) == Bytes{0x3f});
    }
}

CASE(a_payload_of_the_wrong_extent_is_refused)
{
    const Floats six(6);
    const auto refused = [](const Payload &payload) {
        thrown_by([&] { holding("float[2,3]").bind("w", payload); });
    };
    refused({six.data(), 0});
    refused(Floats(5));
    refused(Floats(7));
    refused(Payload(six).shape({3, 2}));
    refused(Payload(six).at(4));
    refused(Payload(six).shape({2, 3}, {16, 4}));
    refused(Payload(six).shape({2, 3}, {-12, 4}));
    thrown_by([&] { (void)Payload(six).shape({2, 3}, {4}); });
}

CASE(a_view_is_gathered_from_memory_a_function_or_a_file)
{
    const Floats values{9, 0, 1, 2, 3, 4, 5};
    const std::string bytes(reinterpret_cast<const char *>(values.data()), 28);
    std::ofstream("w.bin", std::ios::binary) << bytes;
    for (const Payload &all :
         {Payload(values), Payload(trickle(bytes)), Payload(Source::from_file("w.bin"))}) {
        CHECK(bound<float>(holding("float[2,3]"), all.at(4)) == (Floats{0, 1, 2, 3, 4, 5}));
        CHECK(bound<float>(holding("float[2,3]"), all.at(4).shape({2, 3}, {4, 8})) ==
              (Floats{0, 2, 4, 1, 3, 5}));
        CHECK(bound<float>(holding("float[3]"), all.at(24).shape({3}, {-8})) == (Floats{5, 3, 1}));
    }
    CHECK(thrown_by([] { Source::from_file("absent"); }).status == ONNXSIZE_ERROR_NOT_FOUND);
}

CASE(a_payload_is_cast_if_asked)
{
    const Payload large = Floats{1, -1e9F};
    CHECK(bound<uint16_t>(holding("float16[2]"), large.cast(onnxsize::Cast::saturate)) ==
          (Halves{0x3c00, 0xfbff}));
    CHECK(says(thrown_by([&] { bound<uint16_t>(holding("float16[2]"), large.cast()); }),
               "Cast::saturate"));
    const Payload unknown = Payload(Halves(2)).cast(); // float16, or bfloat16?
    CHECK(says(thrown_by([&] { holding("float16[2]").bind("w", unknown); }), "Payload::as"));
    const Payload brains = Payload(Halves{0x3f80, 0xc000}).as(ONNXSIZE_TYPE_BFLOAT16).cast();
    for (const bool as_input : {false, true})
        CHECK(bound<float>(holding("float[2]", as_input), brains) == (Floats{1, -2}));
}

CASE(a_lazy_payload_is_made_in_its_turn_and_then_dropped)
{
    const auto alive = std::make_shared<int>();
    struct Counted : Floats {
        std::shared_ptr<int> token;
    };
    int calls = 0;
    Model model = Model::from_file("in.onnx");
    for (const uint64_t index : {0U, 1U})
        model.bind(index, Payload::lazy([&, index] {
                       CHECK(alive.use_count() == 1);
                       calls++;
                       return Counted{counting(float(10 + index)), alive};
                   }));
    CHECK(model.measure().fits && !calls);
    model.save("out.onnx");
    CHECK(calls == 2 && alive.use_count() == 1);
    Model saved = Model::from_file("out.onnx");
    CHECK(values_of(saved, "a") == counting(10) && values_of(saved, "b") == counting(11));

    model.bind("a", Payload::lazy([] { return counting(3); }));
    float value = 0;
    onnxsize::Reader first = model.reader(0);
    first.read(0, &value, sizeof value);
    CHECK(values_of(model, "a") == counting(3)); // a second reader, which finishes first
    first.read(8, &value, sizeof value);
    CHECK(value == 5);

    model.bind("a", Payload::lazy([] { return std::vector<int32_t>(1024); }));
    CHECK(says(thrown_by([&] { model.save("out.onnx"); }), "int32"));
    model.bind("a", Payload::lazy([]() -> Payload { throw Stop{3}; }));
    CHECK(thrown_by<Stop>([&] { model.save("out.onnx"); }).number == 3);
}

CASE(what_is_said_of_a_lazy_payload_holds_for_its_results)
{
    const Payload brains = Payload::lazy([] { return Halves{0x3f80, 0xc000}; });
    for (const bool as_input : {false, true}) {
        CHECK(bound<float>(holding("float[2]", as_input),
                           brains.as(ONNXSIZE_TYPE_BFLOAT16).cast()) == (Floats{1, -2}));
        CHECK(bound<uint16_t>(holding("float16[2]", as_input), brains.shape({2}, {0})) ==
              (Halves{0x3f80, 0x3f80}));
    }
    const Payload doubles = Payload::lazy([] {
        return Payload(std::vector<double>{1, -2}).cast();
    });
    CHECK(bound<float>(holding("float[2]"), doubles) == (Floats{1, -2}));
}

CASE(bind_from_keeps_its_source_alive)
{
    Model model = Model::from_file("in.onnx");
    model.bind_from(0, Model::from_file("split.onnx"), 1);
    model.bind_from(1, model, 0);
    CHECK(values_of(model, "a") == counting(1) && values_of(model, "b") == counting(1));
}

CASE(a_writer_gives_each_file_to_a_function)
{
    std::map<std::string, std::string> files;
    onnxsize::Writer writer(
        [&](const char *name, const char *bytes, size_t size) { files[name].append(bytes, size); });
    CHECK(says(thrown_by([&] { writer.add("flat", Floats(2)); }), "Payload::shape"));
    const onnxsize::Placement placed =
        writer.add("h", Payload(Floats{1, -2}).shape({2}), ONNXSIZE_TYPE_FLOAT16);
    const Plan plan = writer.commit(Model::from_file("split.onnx"));
    CHECK(files.at(placed.location).substr(placed.offset, 4) == std::string("\0\x3c\0\xc0", 4));
    for (const onnxsize::File &file : plan.outputs())
        CHECK(files.at(file.name).size() == file.bytes);

    onnxsize::OpenOptions open;
    open.open_data = [&](const char *location) { return trickle(files.at(location)); };
    Model saved = Model::from_source(trickle(files.at("model.onnx")), open);
    CHECK(values_of(saved, "b") == counting(1));

    onnxsize::Writer failing([](auto...) { throw Stop{4}; });
    CHECK(thrown_by<Stop>([&] { failing.commit(saved); }).number == 4);
}

CASE(an_abandoned_writer_changes_nothing)
{
    const auto count = [] { return std::distance(std::filesystem::directory_iterator("."), {}); };
    const auto before = count();
    const std::string model = contents("in.onnx");
    const onnxsize::Placement placed =
        onnxsize::Writer("in.onnx").add("w", Payload(counting(0)).shape({1024}));
    CHECK(placed.location == std::string("in.onnx.data"));
    CHECK(count() == before && contents("in.onnx") == model);
}

} // namespace
