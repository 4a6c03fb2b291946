// The owners, options and callbacks of onnxsize.hpp, for test_cpp_owners.py.
#include "weights.hpp"

#include <thread>

template <class... Owners>
constexpr bool move_only = (... && (std::is_nothrow_move_constructible_v<Owners> &&
                                    std::is_nothrow_move_assignable_v<Owners> &&
                                    !std::is_copy_constructible_v<Owners> &&
                                    !std::is_copy_assignable_v<Owners>));
static_assert(move_only<Model, Plan, onnxsize::Reader, onnxsize::Builder, onnxsize::Writer>);

namespace
{

CASE(every_way_to_open_gives_the_same_model)
{
    const std::string bytes = contents("in.onnx");
    onnxsize::OpenOptions split;
    split.open_data = [](const char *location) { return trickle(contents(location)); };
    onnxsize::OpenOptions files;
    files.open_data = Source::from_file;
    Model models[] = {Model::from_file("in.onnx"),
                      Model::from_source({bytes.data(), bytes.size()}),
                      Model::from_source(trickle(bytes)),
                      Model::from_source(Source::from_file("in.onnx")),
                      Model::from_source(trickle(contents("split.onnx")), files),
                      Model::from_source(trickle(contents("split.onnx")), split)};
    for (Model &model : models) {
        CHECK(model.measure().inline_bytes == bytes.size());
        CHECK(model.tensors().size() == 2 && model.tensors()[1].name == std::string("b"));
        CHECK(values_of(model, "b") == counting(1));
        CHECK(model.check() == 0);
        std::ostringstream stream;
        model.save(stream);
        CHECK(stream.str() == bytes);
    }
}

CASE(a_reader_keeps_its_plan_and_model_alive)
{
    const std::string bytes = contents("in.onnx");
    onnxsize::Reader reader = Model::from_source(trickle(bytes)).plan().reader(0);
    std::string read(bytes.size(), '\0');
    CHECK(reader.read(0, read.data(), read.size()) == bytes.size() && read == bytes);
}

// Under the sanitizer, reading what a temporary has freed would end the program.
CASE(a_result_outlives_the_temporary_that_gave_it)
{
    const auto save = [] { return Model::from_file("in.onnx").save("out.onnx", with_data_file()); };
    std::string names;
    for (auto &file : save().outputs())
        names += file.name + std::string(" ");
    for (auto &tensor : Model::from_file("in.onnx").tensors())
        names += tensor.name + std::to_string(tensor.dims[0]);
    CHECK(names == "out.onnx out.onnx.data a1024b1024");

    const onnxsize::File file = save().outputs()[1];
    const onnxsize::Placement placement = save().placement(1);
    CHECK(file.name == std::string("out.onnx.data") &&
          placement.location == std::string(file.name));
    const onnxsize::Mapping mapping = Model::from_file("split.onnx").map(1);
    CHECK(!mapping.copied && mapping.size == weight_bytes);
    CHECK(static_cast<const float *>(mapping.data)[1023] == 1024);
}

CASE(an_empty_folder_is_not_the_working_directory)
{
    std::filesystem::create_directory("own");
    Model swapped = Model::from_file("in.onnx");
    const std::vector<float> other = counting(50);
    swapped.bind("b", other);
    Options options;
    options.location = "split.data";
    swapped.save("own/split.onnx", options);

    Model model = Model::from_file("own/split.onnx");
    model.set_folder({}, ".");
    CHECK(values_of(model, "b") == other);
    Model homeless = Model::from_source(trickle(contents("split.onnx")));
    CHECK(thrown_by([&] { homeless.set_folder({}, "."); }).status == ONNXSIZE_ERROR_ARGUMENT);
}

CASE(a_message_names_the_way_out_in_cpp)
{
    const Model homeless = Model::from_source(trickle(contents("split.onnx")));
    CHECK(says(thrown_by([&] { homeless.save("out.onnx"); }), "Model::set_folder"));
}

CASE(prune_removes_the_data_that_a_save_leaves_unused)
{
    Options options;
    options.prune = true;
    Model::from_file("in.onnx").save("split.onnx", options);
    CHECK(contents("split.onnx") == contents("in.onnx") && !std::filesystem::exists("split.data"));
}

CASE(an_owner_that_was_moved_from_is_refused)
{
    Model first = Model::from_file("in.onnx");
    Model second = Model::from_file("split.onnx");
    const onnxsize_model *handle = first.get();
    const auto refused = [&first] {
        CHECK(!first.get()); // NOLINT(clang-analyzer-cplusplus.Move)
        CHECK(thrown_by([&] { first.measure(); }).status == ONNXSIZE_ERROR_ARGUMENT);
        CHECK(thrown_by([&] { first.plan(); }).status == ONNXSIZE_ERROR_ARGUMENT);
        CHECK(thrown_by([&] { first.bind("a", trickle("")); }).status == ONNXSIZE_ERROR_ARGUMENT);
    };
    second = std::move(first);
    CHECK(second.get() == handle);
    refused();
}

CASE(an_error_has_the_status_the_code_and_the_message)
{
    auto error = thrown_by([] { Model::from_file("absent.onnx"); });
    CHECK(error.status == ONNXSIZE_ERROR_NOT_FOUND && error.code == ENOENT);
    CHECK(std::strstr(error.what(), "absent.onnx"));
    error = thrown_by([] { Model::from_file(std::string("in.onnx\0.bak", 12)); });
    CHECK(error.status == ONNXSIZE_ERROR_ARGUMENT);
}

CASE(an_exception_comes_out_of_every_callback_as_itself)
{
    const auto stop = [](auto &&...) { throw Stop{5}; };
    const auto stop_reading = [](auto...) -> size_t { throw Stop{5}; };
    const auto stops = [](auto work) { CHECK(thrown_by<Stop>(work).number == 5); };
    Model model = Model::from_file("in.onnx");
    std::vector<Options> options(4, with_data_file());
    options[0].place = stop;
    options[1].locate = stop;
    options[2].refer = stop;
    options[3].progress = stop;
    for (const Options &each : options)
        stops([&] { model.save("out.onnx", each); });
    stops([&] { model.plan().write(0, stop); });
    stops([&] { model.check(stop, ONNXSIZE_TARGET_DEFAULT, 10); });
    stops([&] { Model::from_source({100, stop_reading}); });
    model.bind("a", {weight_bytes, stop_reading});
    stops([&] { model.save("out.onnx"); });
    std::thread([&] { stops([&] { values_of(model, "a"); }); }).join();

    onnxsize::OpenOptions open;
    open.open_data = [](const char *) -> Source { throw Stop{5}; };
    stops([&] { Model::from_file("split.onnx", open).save("out.onnx"); });
    stops([&] { Model::from_file("split.onnx", open).check(); });
    CHECK(!std::filesystem::exists("out.onnx"));
}

CASE(a_callback_may_make_calls_that_fail)
{
    Model model = Model::from_file("in.onnx");
    const auto sink = [](const char *, size_t) {
        thrown_by([] { Model::from_file("absent.onnx"); });
        throw Stop{6};
    };
    CHECK(thrown_by<Stop>([&] { model.plan().write(0, sink); }).number == 6);
}

CASE(a_stream_that_fails_is_an_error)
{
    const Model model = Model::from_file("in.onnx");
    std::ofstream unopened;
    CHECK(thrown_by([&] { model.save(unopened); }).status == ONNXSIZE_ERROR_IO);

    struct FailsToFlush : std::stringbuf {
        int sync() override
        {
            return -1;
        }
    } buffer;
    std::ostream stream(&buffer);
    CHECK(thrown_by([&] { model.save(stream); }).status == ONNXSIZE_ERROR_IO);
    stream.clear();
    stream.exceptions(std::ios::badbit);
    thrown_by<std::ios::failure>([&] { model.save(stream); });
}

CASE(a_stream_never_gets_a_model_without_its_data)
{
    const Model model = Model::from_file("in.onnx");
    std::ostringstream stream;
    Options small;
    small.limit = weight_bytes;
    CHECK(thrown_by([&] { model.save(stream, small); }).status == ONNXSIZE_ERROR_TOO_LARGE);
    CHECK(thrown_by([&] { model.save(stream, with_data_file()); }).status ==
          ONNXSIZE_ERROR_ARGUMENT);
    CHECK(stream.str().empty());
}

CASE(the_default_options_are_those_of_c)
{
    onnxsize_plan_options plan;
    onnxsize_write_options write;
    onnxsize_plan_options_init(&plan, sizeof plan);
    onnxsize_write_options_init(&write, sizeof write);
    const Options options;
    const onnxsize::detail::COptions ours(options);
    plan.user = write.user = ours.plan.user;
    write.spellings = ours.write.spellings;
    // NOLINTBEGIN(bugprone-suspicious-memory-comparison): public structs have no padding
    CHECK(std::memcmp(&plan, &ours.plan, sizeof plan) == 0);
    CHECK(std::memcmp(&write, &ours.write, sizeof write) == 0);
    // NOLINTEND(bugprone-suspicious-memory-comparison)
}

CASE(callbacks_decide_where_tensors_go)
{
    const Model model = Model::from_file("in.onnx");
    Options options = with_data_file();
    options.place = [](const Tensor &tensor, int32_t &placement) {
        if (tensor.index == 0)
            placement = ONNXSIZE_PLACEMENT_INLINE;
    };
    options.locate = [](const Tensor &tensor, uint64_t, std::string &location) {
        location += tensor.name;
    };
    Plan plan = model.plan(options);
    CHECK(plan.placement(0).placement == ONNXSIZE_PLACEMENT_INLINE);
    CHECK(plan.outputs().at(1).name == std::string("model.onnx.datab"));

    options = with_data_file();
    options.refer = [](const Tensor &tensor, std::string &location, uint64_t &offset) {
        if (tensor.index == 0) {
            location = "elsewhere";
            offset = 77;
        }
    };
    plan = model.plan(options);
    CHECK(plan.placement(0).location == std::string("elsewhere") && plan.placement(0).offset == 77);
    CHECK(plan.outputs().at(1).bytes == weight_bytes);
}

CASE(options_that_need_a_folder_get_it)
{
    const Model model = Model::from_file("in.onnx");
    Options options = with_data_file();
    options.share = {"split.onnx"};
    CHECK(model.plan("out.onnx", options).placement(1).location == std::string("split.data"));
    options = {};
    options.no_copy = true;
    CHECK(model.save("out.onnx", options).needs().at(0).name == std::string("in.onnx"));
}

CASE(a_range_points_into_memory)
{
    const std::string bytes = contents("in.onnx");
    onnxsize::Range range;
    const auto reader = Model::from_source({bytes.data(), bytes.size()}).reader(1, &range);
    const std::string weight(reinterpret_cast<const char *>(counting(1).data()), weight_bytes);
    CHECK(range.data == bytes.data() + bytes.find(weight) && range.size == weight_bytes);
}

CASE(a_built_model_is_bound_and_saved_under_any_name)
{
    onnxsize::Builder builder(10);
    onnxsize_builder_begin_graph(builder.get(), "g");
    onnxsize_builder_value(builder.get(), ONNXSIZE_VALUE_INPUT, "a", "float[1024]");
    onnxsize_builder_end(builder.get());
    Model model = builder.finish();
    const std::vector<float> weight = counting(9);
    model.bind("a", {weight.data(), weight_bytes});
    const std::filesystem::path path = u8"modèle 模型.onnx";
    model.save(path, with_data_file());
    Model saved = Model::from_file(path);
    CHECK(std::filesystem::exists(path) && values_of(saved, "a") == weight);

    onnxsize::Builder wrong(10);
    onnxsize_builder_end(wrong.get());
    CHECK(thrown_by([&] { wrong.finish(); }).status == ONNXSIZE_ERROR_ARGUMENT);
}

} // namespace
