"""Seeded models with tensors of every type and form of storage, in every place."""

import math

import making
import numpy as np
import readers
from onnx import AttributeProto, TensorProto, helper, numpy_helper

SAFE, LAST_RESORT, ATTRIBUTE, INLINE = "safe", "last resort", "attribute", "inline"
COUNTS = (0, 1, 1, 2, 3, 5, 7, 16, 31, 33, 127, 128, 255, 256, 257, 1000)
FILES = ("old.bin", "sub/more data.bin")
NEW_TYPE = 99


def element_bits(element_type):
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    return len(numpy_helper.from_array(np.zeros(8, dtype)).raw_data)


def random_array(rng, element_type, shape):
    dtype, bits = helper.tensor_dtype_to_np_dtype(element_type), element_bits(element_type)
    data = np.frombuffer(rng.randbytes(math.prod(shape) * dtype.itemsize), np.uint8)
    array = (
        (data & (1 if dtype.kind == "b" else (1 << min(bits, 8)) - 1)).view(dtype).reshape(shape)
    )
    # Python's floats cannot carry every NaN into a typed field.
    return np.nan_to_num(array) if dtype.kind in "fc" and bits >= 32 else array


def typed(array, name):
    """The array in the typed field that onnx reads it from."""
    tensor = numpy_helper.from_array(array, name)
    field, bits = helper.tensor_dtype_to_field(tensor.data_type), element_bits(tensor.data_type)
    if bits == 6:
        entries = array.view(np.uint8)
    elif field in ("float_data", "double_data"):
        entries = np.frombuffer(tensor.raw_data, "f4" if field == "float_data" else "f8")
    else:
        signed = "i" if array.dtype.kind == "i" else "u"
        entries = np.frombuffer(tensor.raw_data, f"{signed}{max(bits // 8, 1)}")
    tensor.ClearField("raw_data")
    getattr(tensor, field).extend(entries.ravel().tolist())
    return tensor


class Generator:
    """Makes `model`, and notes each tensor's class and size by the rules of the manual."""

    def __init__(self, rng):
        self.rng = rng
        self.classes, self.raw = {}, {}
        self.figures = dict.fromkeys(
            ("constant", "initializer", "input_initializer", "other_tensor"), 0
        )
        self.files = dict.fromkeys(FILES, b"")
        self.external_share = rng.choice([0, 0, 0.3, 1])
        self.arrays = []
        self.names = 0

        self.model = making.model(self.graph(SAFE, SAFE, depth=0), [self.function()])
        if rng.random() < 0.3:
            part = rng.choice(["initialization", "algorithm"])
            getattr(self.model.training_info.add(), part).CopyFrom(
                self.graph(LAST_RESORT, LAST_RESORT, depth=2)
            )

    def some(self, most):
        return range(self.rng.randint(0, most))

    def name(self):
        self.names += 1
        return f"n{self.names}" + self.rng.choice(["", "", "/é:x", "_" * 130])

    def graph(self, initializer_class, constant_class, depth):
        graph = making.graph()
        for _ in self.some(4):
            is_input = depth == 0 and self.rng.random() < 0.3
            tensor = self.tensor(
                initializer_class, "input_initializer" if is_input else "initializer"
            )
            graph.initializer.append(tensor)
            if is_input:
                graph.input.append(making.vector(tensor.name))
        if self.rng.random() < 0.2:
            graph.sparse_initializer.append(self.sparse())
        for _ in self.some(3):
            graph.node.extend(self.nodes(initializer_class, constant_class, depth))
        return graph

    def function(self):
        nodes = [
            node for _ in self.some(3) for node in self.nodes(LAST_RESORT, SAFE, 1, calls=False)
        ]
        defaults = [helper.make_attribute(f"d{n}", self.tensor(LAST_RESORT)) for n in self.some(1)]
        return making.function("F", nodes, outputs=[], attributes=["k"], attribute_protos=defaults)

    def nodes(self, initializer_class, constant_class, depth, calls=True):
        def node(op_type, domain="", inputs=(), **attributes):
            return helper.make_node(op_type, inputs, [self.name()], domain=domain, **attributes)

        def subgraph():
            return self.graph(initializer_class, constant_class, depth + 1)

        kind = self.rng.randrange(8 if depth < 3 else 6)
        if kind == 0:
            operand = making.constant(self.tensor(INLINE, "constant", TensorProto.DOUBLE))
            return [operand, node("Range", inputs=list(operand.output) * 3)]
        if kind == 1:
            return [node("Op", "custom", one=self.tensor(ATTRIBUTE), many=[self.tensor(ATTRIBUTE)])]
        if kind == 2:
            return [node("Constant", sparse_value=self.sparse("constant"))]
        if kind == 3 and calls and depth == 0:
            return [node("F", "local", k=self.tensor(constant_class))]
        if kind == 6:
            return [node("Op", "custom", body=subgraph())]
        if kind == 7:
            many = node("Op", "custom")
            many.attribute.add(
                name="all", type=AttributeProto.GRAPHS, graphs=[subgraph(), subgraph()]
            )
            return [many]
        return [making.constant(self.tensor(constant_class, "constant"))]

    def sparse(self, figure="other_tensor"):
        count = self.rng.choice(COUNTS)
        values = self.store(random_array(self.rng, TensorProto.FLOAT, [count]), LAST_RESORT, figure)
        return helper.make_sparse_tensor(
            values, self.store(np.arange(count), INLINE, figure), [1000]
        )

    def tensor(self, placement_class, figure="other_tensor", element_type=None):
        rng = self.rng
        if not element_type and rng.random() < 0.1:
            return self.unusual(placement_class, figure)
        if not element_type and self.arrays and rng.random() < 0.2:
            return self.store(rng.choice(self.arrays), placement_class, figure)
        shape = rng.choice([[], [rng.choice(COUNTS)], [rng.choice(COUNTS), rng.randint(1, 3)]])
        array = random_array(rng, element_type or rng.choice(sorted(readers.KNOWN_TYPES)), shape)
        self.arrays.append(array)
        return self.store(array, placement_class, figure)

    def unusual(self, placement_class, figure):
        data = self.rng.randbytes(self.rng.choice(COUNTS) + 1)
        if self.rng.random() < 0.5:
            tensor = TensorProto(name=self.name(), data_type=NEW_TYPE, dims=[3], raw_data=data)
        else:
            tensor = TensorProto(name=self.name(), data_type=TensorProto.STRING, dims=[2])
            tensor.string_data.extend([data[:9], data[9:]])
            placement_class = INLINE
        self.note(tensor.name, data, placement_class, figure)
        return tensor

    def note(self, name, raw, placement_class, figure):
        self.raw[name] = raw
        self.classes[name] = placement_class
        self.figures[figure] += len(raw)

    def store(self, array, placement_class, figure="other_tensor"):
        tensor = numpy_helper.from_array(array, self.name())
        raw = tensor.raw_data
        integers = array.dtype in (np.int32, np.int64) and array.ndim <= 1 and len(raw) < 1024
        stays = not raw or (integers and placement_class != ATTRIBUTE)
        self.note(tensor.name, raw, INLINE if stays else placement_class, figure)
        if self.rng.random() < self.external_share:
            return making.refer(tensor, *self.keys(raw))
        return typed(array, tensor.name) if self.rng.random() < 0.4 else tensor

    def keys(self, raw):
        rng = self.rng
        name = rng.choice([*FILES, f"own/{self.names}"])
        data = self.files.get(name, b"")
        if raw not in data or rng.random() < 0.3:
            data += rng.randbytes(rng.choice([0, 0, 3])) + raw
        self.files[name] = data
        offset = data.rindex(raw)
        pairs = [("location", rng.choice([name, f"./{name}", name.replace("/", "\\")]))]
        pairs += [("offset", offset)] if offset or rng.random() < 0.5 else []
        pairs += rng.choice([[], [("length", 0)], [("length", len(raw))], [("length", len(raw))]])
        pairs += [("checksum", "0" * 40)] if rng.random() < 0.2 else []
        rng.shuffle(pairs)
        return pairs
