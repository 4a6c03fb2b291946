// Filled messages through onnxsize.hpp, for test_cpp_protos.py. Most cases read in.onnx.
#ifdef GENERATED_HEADER
#include GENERATED_HEADER
#else
#include <onnx/onnx_pb.h>
#endif

#include "check.hpp"

#include <atomic>
#include <sys/resource.h>

using google::protobuf::Arena;
using ONNX_NAMESPACE::ModelProto;
using ONNX_NAMESPACE::TensorProto;

namespace
{
std::atomic<size_t> largest_allocation;
std::atomic<long> allocations_until_failure; // 0: none fails
} // namespace

void *operator new(size_t size)
{
    if (size > largest_allocation)
        largest_allocation = size;
    const bool fails = allocations_until_failure > 0 && --allocations_until_failure == 0;
    if (void *memory = fails ? nullptr : std::malloc(size))
        return memory;
    throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void *memory) noexcept
{
    std::free(memory);
}
[[gnu::noinline]] void operator delete(void *memory, size_t) noexcept
{
    std::free(memory);
}

namespace
{

// Runs `work` on in.onnx, parsed on the heap and on an arena, and requires that it stays as it was.
template <class Work> void with_message(Work work)
{
    Arena arena;
    ModelProto on_heap;
    ModelProto *on_arena = on_heap.New(&arena);
    CHECK(on_arena->GetArena() == &arena);
    for (ModelProto *proto : {&on_heap, on_arena}) {
        CHECK(proto->ParseFromString(contents("in.onnx")));
        const std::string serialized = proto->SerializeAsString();
        work(*proto, serialized);
        CHECK(proto->SerializeAsString() == serialized);
    }
}

// One file, from a message with no references, is protobuf's own serialization.
template <class Message> void equals_protobuf(Message &message)
{
    const std::string serialized = message.SerializeAsString();
    CHECK(onnxsize::measure(message).model_bytes == serialized.size());
    if (serialized.find("location") != std::string::npos)
        return;
    std::ostringstream stream;
    const onnxsize::Plan plan = onnxsize::save(message, stream);
    CHECK(stream.str() == serialized);

    onnxsize::Reader reader = plan.reader(0); // backwards, from the middle of every kind of piece
    for (size_t step = serialized.size() / 97 + 1, end = serialized.size(); end > step;
         end -= step) {
        std::string part(step, '\0');
        CHECK(reader.read(end - step, part.data(), step) == step);
        CHECK(part == serialized.substr(end - step, step));
    }
}

// Leaves protobuf's bytes in serialized.onnx, and saves with data files in heap/ and arena/.
void save()
{
    with_message([](ModelProto &proto, const std::string &serialized) {
        std::ofstream("serialized.onnx", std::ios::binary) << serialized;
        equals_protobuf(proto);
        equals_protobuf(*proto.mutable_graph());
        onnxsize::Options options;
        options.external = ONNXSIZE_EXTERNAL_ALWAYS;
        options.threshold = 0;
        const std::filesystem::path folder = proto.GetArena() ? "arena" : "heap";
        std::filesystem::create_directory(folder);
        onnxsize::Model model = onnxsize::Model::from_proto(proto);
        model.set_folder(".");
        model.save(folder / "model.onnx", options);
    });
}

void print_largest_allocation()
{
    with_message([](ModelProto &proto, const std::string &serialized) {
        uint64_t written = 0;
        largest_allocation = 0;
        onnxsize::Model::from_proto(proto).plan().write(
            0, [&](const char *, size_t size) { written += size; });
        std::cout << largest_allocation << '\n';
        CHECK(written == serialized.size());
    });
}

void raw_data_reaches_a_sink_from_the_message()
{
    with_message([](ModelProto &proto, const std::string &) {
        std::map<const char *, size_t> pushed;
        onnxsize::Model::from_proto(proto).plan().write(
            0, [&](const char *bytes, size_t size) { pushed[bytes] = size; });
        CHECK(proto.graph().initializer_size() > 0);
        for (const TensorProto &tensor : proto.graph().initializer())
            CHECK(pushed[tensor.raw_data().data()] == tensor.raw_data().size());
    });
}

void each_allocation_fails_in_turn()
{
    with_message([](ModelProto &proto, const std::string &serialized) {
        (void)onnxsize::measure(proto); // protobuf sets some things up on first use
        long failures = 0;
        for (bool done = false; !done; CHECK(proto.SerializeAsString() == serialized)) {
            allocations_until_failure = failures + 1;
            try {
                done = onnxsize::measure(proto).model_bytes == serialized.size();
            } catch (const std::bad_alloc &) {
                failures++;
            }
            CHECK(done == (allocations_until_failure.exchange(0) > 0));
        }
        CHECK(failures > 10);
    });
}

void failures_leave_the_message_and_no_file()
{
    with_message([](ModelProto &proto, const std::string &serialized) {
        onnxsize::Options options;
        options.progress = [&](uint64_t, uint64_t) {
            CHECK(proto.SerializeAsString() == serialized);
            throw Stop{7};
        };
        CHECK(thrown_by<Stop>([&] { onnxsize::save(proto, "out.onnx", options); }).number == 7);
        options = {};
        options.limit = 10;
        const auto error = thrown_by([&] { onnxsize::save(proto, "out.onnx", options); });
        CHECK(error.status == ONNXSIZE_ERROR_TOO_LARGE);
        CHECK(!onnxsize::measure(proto, serialized.size() - 1).fits);
        CHECK(!std::filesystem::exists("out.onnx"));
    });
}

long peak_kib()
{
    rusage usage{};
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_maxrss;
}

// 3 GiB of 1s and a last element of 2. Prints the bytes that saving adds, and the model's size.
void save_three_gib()
{
    constexpr int mib = 1 << 20;
    ModelProto proto;
    CHECK(proto.ParseFromString(contents("in.onnx")));
    auto &tensors = *proto.mutable_graph()->mutable_initializer();
    tensors[0].mutable_raw_data()->assign(size_t{2304} * mib, 1);
    tensors[0].mutable_raw_data()->back() = 2;
    const auto fill = [](auto &field, int count) {
        field.Reserve(count);
        std::fill_n(field.AddNAlreadyReserved(count), count, 1);
        field.Set(count - 1, 2);
    };
    fill(*tensors[1].mutable_float_data(), 128 * mib);
    fill(*tensors[2].mutable_int32_data(), 64 * mib);

    const long before = peak_kib();
    const onnxsize::Sizes sizes = onnxsize::measure(proto);
    CHECK(!sizes.fits);
    CHECK(onnxsize::save(proto, "out.onnx").outputs().size() == 2);
    std::cout << (peak_kib() - before) * 1024 << ' ' << sizes.model_bytes << '\n';
    std::ostringstream stream;
    CHECK(thrown_by([&] { onnxsize::save(proto, stream); }).status == ONNXSIZE_ERROR_TOO_LARGE);
    CHECK(stream.str().empty());
}

} // namespace

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): that fails the test
{
    return run_case(argc, argv,
                    {{"save", save},
                     {"largest_allocation", print_largest_allocation},
                     {"uncopied", raw_data_reaches_a_sink_from_the_message},
                     {"no_memory", each_allocation_fails_in_turn},
                     {"failures", failures_leave_the_message_and_no_file},
                     {"three_gib", save_three_gib}});
}
