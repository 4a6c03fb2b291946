// For the cases that use protobuf. Most of them read in.onnx.
#pragma once

#ifdef GENERATED_HEADER
#include GENERATED_HEADER
#else
#include <onnx/onnx_pb.h>
#endif

#include "check.hpp"

using google::protobuf::Arena;
using ONNX_NAMESPACE::ModelProto;
using ONNX_NAMESPACE::TensorProto;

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

// Not getrusage, whose figure starts at that of the parent.
inline long peak_kib()
{
    const std::string status = contents("/proc/self/status");
    return std::stol(status.substr(status.find("VmHWM:") + std::strlen("VmHWM:")));
}
