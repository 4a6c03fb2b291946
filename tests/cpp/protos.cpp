// Filled messages through onnxsize.hpp, for test_cpp_protos.py.
#include "messages.hpp"

#include <atomic>
#include <thread>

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

// One file, from a message with no references, is protobuf's own serialization.
template <class Message> void equals_protobuf(const Message &message)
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
CASE(save)
{
    with_message([](ModelProto &proto, const std::string &serialized) {
        std::ofstream("serialized.onnx", std::ios::binary) << serialized;
        equals_protobuf(proto);
        equals_protobuf(proto.graph());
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

CASE(largest_allocation_is_printed)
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

CASE(uncopied)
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

CASE(no_memory)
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
        CHECK(failures > 3);
    });
}

CASE(failures)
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

// Nothing may change a const message even for a moment, since other threads may be reading it.
CASE(shared)
{
    with_message([](const ModelProto &proto, const std::string &serialized) {
        std::atomic<bool> done{false};
        std::thread other([&] {
            for (int i = 0; i < 50; i++)
                CHECK(onnxsize::measure(proto).model_bytes == serialized.size());
            done = true;
        });
        while (!done)
            CHECK(proto.SerializeAsString() == serialized);
        other.join();
    });
}

const void *values_in(const TensorProto &tensor)
{
    return tensor.float_data_size()    ? static_cast<const void *>(tensor.float_data().data())
           : tensor.double_data_size() ? static_cast<const void *>(tensor.double_data().data())
           : tensor.int32_data_size()  ? static_cast<const void *>(tensor.int32_data().data())
           : tensor.int64_data_size()  ? static_cast<const void *>(tensor.int64_data().data())
           : tensor.uint64_data_size() ? static_cast<const void *>(tensor.uint64_data().data())
                                       : tensor.raw_data().data();
}

// Each initializer gets the address of its own values, but for "narrow", whose values are wider in
// the message than they are raw, and "bound", which is given others.
CASE(addresses)
{
    with_message([](const ModelProto &proto, const std::string &) {
        const std::vector<float> given(512, 3), added(512, 4);
        onnxsize::Model model = onnxsize::Model::from_proto(proto);
        model.bind("bound", given);
        model.add("added", onnxsize::Payload(added).shape({512}));
        std::ostringstream before, after, stream;
        model.save(before);
        onnxsize::Options options;
        options.addresses = true;
        options.threshold = 64;
        CHECK(model.plan(options).outputs().size() == 1);
        model.save(stream, options);
        model.save(after);
        CHECK(before.str() == after.str());

        ModelProto small;
        CHECK(small.ParseFromString(stream.str()));
        CHECK(small.graph().initializer_size() == proto.graph().initializer_size() + 1);
        int index = 0;
        for (const TensorProto &tensor : small.graph().initializer()) {
            const void *expected = tensor.name() == "bound" ? given.data()
                                   : tensor.name() == "added"
                                       ? added.data()
                                       : values_in(proto.graph().initializer(index));
            if (tensor.name() == "narrow")
                CHECK(tensor.SerializeAsString() ==
                      proto.graph().initializer(index).SerializeAsString());
            else
                CHECK(tensor.external_data_size() > 1 &&
                      tensor.external_data(1).value() == std::to_string(uintptr_t(expected)));
            index++;
        }
    });
}

// Past 2 GiB, and again past 4 GiB, protobuf miscounts lengths. The values are never touched, so
// they take no memory. Prints each size, and then the memory that measuring has added.
CASE(miscounted)
{
    const long before = peak_kib();
    for (const int count : {600'000'000, 1'075'000'000}) {
        ModelProto proto;
        TensorProto &tensor = *proto.mutable_graph()->add_initializer();
        tensor.set_data_type(TensorProto::FLOAT);
        tensor.add_dims(count);
        tensor.mutable_float_data()->Reserve(count);
        tensor.mutable_float_data()->AddNAlreadyReserved(count);
        std::cout << onnxsize::measure(proto).model_bytes << '\n';
    }
    std::cout << (peak_kib() - before) * 1024 << '\n';
}

// 3 GiB of 1s and a last element of 2. Prints the bytes that saving adds, and the model's size.
CASE(three_gib)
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

    ModelProto().Swap(&proto);
    const long peak = peak_kib();
    onnxsize::load("out.onnx", proto); // it takes the place of the first, so the peak must not rise
    CHECK(peak_kib() - peak < 16 * 1024);
    const std::string &raw = proto.graph().initializer(0).raw_data();
    CHECK(raw.size() == size_t{2304} * mib && raw.find_first_not_of('\1') == raw.size() - 1);
}

} // namespace
