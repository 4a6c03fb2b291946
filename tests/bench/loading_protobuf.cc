// As loading.c, with C++ protobuf at its best: the input mapped, a large arena, and nothing freed.
#include "meter.h"

#define ONNX_ML 1
#define ONNX_NAMESPACE onnx
#include <onnx/onnx_pb.h>

int main(int count, char **arguments)
{
    require(count == 2, "no such job: run tests/bench/run.sh");
    meter start = meter_start();
    size_t size = 0;
    const char *bytes = map_file(arguments[1], &size);
    start.memory += size;
    google::protobuf::ArenaOptions options;
    options.start_block_size = options.max_block_size = size_t{16} << 20;
    static auto *arena = new google::protobuf::Arena(options);
    auto *model = google::protobuf::Arena::CreateMessage<onnx::ModelProto>(arena);
    require(model->ParseFromArray(bytes, static_cast<int>(size)), "parsing");

    uint64_t sum = 0;
    for (const auto &node : model->graph().node()) {
        sum += node.name().size() + node.op_type().size();
        for (const auto &input : node.input())
            sum += input.size();
        for (const auto &output : node.output())
            sum += output.size();
        for (const auto &attribute : node.attribute()) {
            sum += attribute.name().size() + static_cast<uint64_t>(attribute.i());
            for (const int64_t number : attribute.ints())
                sum += static_cast<uint64_t>(number);
        }
    }
    for (const auto &tensor : model->graph().initializer())
        sum += tensor.name().size() + tensor.raw_data().size();
    meter_stop(start, sum, 0);
}
