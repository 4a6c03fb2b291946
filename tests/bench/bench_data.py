"""The benchmark's inputs, and the checks of its outputs. None of it uses our library.

Weights are 32-bit words that count up from 0, across all tensors, so a misplaced byte shows.
"""

import filecmp
import json
import os
import zlib

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

BLOCK_WORDS = 1 << 18  # compared at a time: a block stays in the processor's cache


class WrongOutput(Exception):
    pass


def require(holds, what):
    if not holds:
        raise WrongOutput(what)


def settle(path):
    """Flushes an input, so that no contender competes with its write-back."""
    with open(path, "rb") as file:
        os.fsync(file.fileno())
    return path


def evict(path):
    """Drops a settled file from the page cache."""
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_model(path, tensors, nodes=()):
    graph = helper.make_graph(nodes, "weights", [], [], tensors)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return settle(path)


def write_skeleton(path, count, dims, kind=TensorProto.FLOAT):
    tensors = [TensorProto(name=f"w{i}", dims=dims, data_type=kind) for i in range(count)]
    return write_model(path, tensors)


def delimiter(field, size):
    encoded = bytearray([field << 3 | 2])
    while size >= 0x80:
        encoded.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*encoded, size])


def write_inline(path, count, size):
    """A model with its weights inside, framed here because protobuf stops at 2 GiB."""
    words = size // 4
    heads = []
    for i in range(count):
        head = TensorProto(name=f"w{i}", dims=[words], data_type=TensorProto.FLOAT)
        head = head.SerializeToString() + delimiter(TensorProto.RAW_DATA_FIELD_NUMBER, size)
        heads.append(delimiter(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(head) + size) + head)
    with open(path, "wb") as file:
        file.write(onnx.ModelProto(ir_version=8).SerializeToString())
        graph_size = sum(map(len, heads)) + count * size
        file.write(delimiter(onnx.ModelProto.GRAPH_FIELD_NUMBER, graph_size))
        for i, head in enumerate(heads):
            file.write(head)
            file.write(np.arange(i * words, (i + 1) * words, dtype="<u4"))
    return settle(path)


def write_external(path, count, size):
    """A model with its weights in NAME.data, and a node whose shape can be inferred for each."""
    words, tensors = size // 4, []
    with open(f"{path}.data", "wb") as file:
        for i in range(count):
            tensor = TensorProto(name=f"w{i}", dims=[words], data_type=TensorProto.FLOAT)
            tensor.data_location = TensorProto.EXTERNAL
            keys = {"location": f"{path.name}.data", "offset": file.tell(), "length": size}
            for key, value in keys.items():
                tensor.external_data.add(key=key, value=str(value))
            tensors.append(tensor)
            file.write(np.arange(i * words, (i + 1) * words, dtype="<u4"))
    settle(f"{path}.data")
    nodes = [helper.make_node("Relu", [f"w{i}"], [f"r{i}"]) for i in range(count)]
    return write_model(path, tensors, nodes)


def write_typed(path, values):
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = TensorProto(name="w0", dims=[values.size], data_type=kind)
    field = getattr(tensor, helper.tensor_dtype_to_field(kind))
    for at in range(0, values.size, BLOCK_WORDS):
        field.extend(values[at : at + BLOCK_WORDS].tolist())
    return write_model(path, [tensor])


def check_counting(path, offset, size, first):
    words = np.memmap(path, "<u4", "r", offset, size // 4).view(np.ndarray)
    expected = np.arange(first, first + BLOCK_WORDS, dtype="<u4")
    for at in range(0, words.size, BLOCK_WORDS):
        block = words[at : at + BLOCK_WORDS]
        require(np.array_equal(block, expected[: block.size]), f"{path} near {offset + at * 4}")
        expected += BLOCK_WORDS


def references(path):
    """Each initializer's file, offset and length, by name."""
    found = {}
    for tensor in onnx.load(path, load_external_data=False).graph.initializer:
        keys = {entry.key: entry.value for entry in tensor.external_data}
        require("location" in keys, f"{tensor.name} is inline")
        found[tensor.name] = (
            path.parent / keys["location"],
            int(keys["offset"]),
            int(keys["length"]),
        )
    return found


def safetensors_references(path):
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        ranges = {name: entry["data_offsets"] for name, entry in header.items()}
        return {name: (path, file.tell() + a, b - a) for name, (a, b) in ranges.items()}


def check_weights(found, count, size):
    require(len(found) == count, f"{len(found)} tensors, not {count}")
    for i in range(count):
        path, offset, length = found[f"w{i}"]
        require(length == size, f"w{i} has {length} bytes")
        check_counting(path, offset, size, i * size // 4)


def check_loaded(path, count, size):
    """As check_weights, for a model that onnx can load whole."""
    tensors = onnx.load(path).graph.initializer
    require(len(tensors) == count, f"{len(tensors)} tensors, not {count}")
    for i, tensor in enumerate(tensors):
        expected = np.arange(i * size // 4, (i + 1) * size // 4, dtype="<u4")
        require(tensor.raw_data == expected.tobytes(), tensor.name)


def check_numbered(found, count, size):
    """The C# program fills each tensor with its number, from 1."""
    require(len(found) == count, f"{len(found)} tensors, not {count}")
    for i in range(count):
        path, offset, length = found[f"w{i}"]
        floats = np.memmap(path, "<f4", "r", offset, length // 4)
        require(length == size and floats.min() == floats.max() == i + 1, f"w{i} of {path}")


def checksums(path):
    """A checksum of each initializer's elements, wherever they are stored."""
    return {
        t.name: zlib.crc32(numpy_helper.to_array(t).tobytes())
        for t in onnx.load(path).graph.initializer
    }


def check_same_file(path, expected):
    filecmp.clear_cache()
    require(filecmp.cmp(path, expected, shallow=False), f"{path} differs from {expected}")


def check_transposed(path, offset, rows, columns, element):
    """Row r and column c hold element c * rows + r of the counting words; `rows` is even."""
    matrix = np.memmap(path, f"<u{element}", "r", offset, (rows, columns)).view(np.ndarray)
    starts = np.arange(columns, dtype="<u4") * (rows * element // 4)
    for r, row in enumerate(matrix):
        word, part = divmod(r, 4 // element)
        expected = (starts + word).view(matrix.dtype)[part :: 4 // element]
        require(np.array_equal(row, expected), f"row {r} of {path}")
