"""Graphs on which ONNX Runtime's optimizers act, each with constants that they might read."""

import numpy as np
from making import from_text
from onnx import numpy_helper


def floats(*shape):
    return np.linspace(0.5, 2, int(np.prod(shape)), dtype="f4").reshape(shape)


INPUT = [1, 16, 16, 16]
CONSTANTS = {
    "s": floats(),
    "s1": floats(1),
    "s11": floats(1, 1),
    "one": np.array(1, "f4"),
    "zero": np.array(0, "f4"),
    "two": np.array(2, "f4"),
    "six": np.array(6, "f4"),
    "half": np.array(0.5, "f4"),
    "root2": np.array(2**0.5, "f4"),
    "sd": np.array(3, "f8"),
    "sh": np.array(3, "f2"),
    "v": floats(16),
    "v2": floats(16) + 1,
    "c11": floats(16, 1, 1),
    "m": floats(16, 16),
    "k": floats(16, 16, 1, 1),
    "t": floats(1, 16, 16, 16),
    "zu": np.array(3, "u1"),
    "zi": np.array(0, "i1"),
    "zv": np.zeros(16, "i1"),
    "mi": np.ones((16, 16), "i1"),
    "ki": np.ones((16, 16, 1, 1), "i1"),
    "tu": np.ones((1, 16, 16, 16), "u1"),
    "bias": np.ones(16, "i4"),
    "mask": np.ones((16, 16), bool),
    "yes": np.array(True),
    "no": np.array(False),
    "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1]),
    "last": np.array([-1]),
    "index": np.array([[1]]),
    "indices": np.arange(256) % 16,
    "scales": np.array([1, 1, 2, 2], "f4"),
}

Q = "q = QuantizeLinear(x, s, zu) d = DequantizeLinear(q, s, zu) "
REQUANTIZE = " r = QuantizeLinear(b, two, zu) y = DequantizeLinear(r, two, zu)"


def transposed(node):
    return f"a = Transpose<perm=[0,3,1,2]>(x) {node} y = Transpose<perm=[0,2,3,1]>(b)"


# Each computes y from x, which has the shape INPUT.
BODIES = {
    "matmul, div": "a = MatMul(x, m) y = Div(a, s)",
    "matmul, mul": "a = MatMul(x, m) y = Mul(a, s1)",
    "matmul, mul from the left": "a = MatMul(x, m) y = Mul(s11, a)",
    "div, matmul": "a = Div(x, s11) y = MatMul(a, m)",
    "mul, matmul": "a = Mul(x, s) y = MatMul(x, a)",
    "matmul, div through identity": "c = Identity(s) a = MatMul(x, m) y = Div(a, c)",
    "matmul, div through cast": "c = Cast<to=1>(s) a = MatMul(x, m) y = Div(a, c)",
    "matmul, div by a folded value": "c = Sqrt(s) a = MatMul(x, m) y = Div(a, c)",
    "matmul, div by an equal of another": "c = Add(x, s) a = MatMul(c, m) y = Div(a, half)",
    "matmul, div by a bare float": "h = Constant<value_float=0.5>() c = Add(x, s) "
    "a = MatMul(c, m) y = Div(a, h)",
    "matmul, div in doubles": "d = Cast<to=11>(x) a = MatMul(d, d) "
    "b = Div(a, sd) y = Cast<to=1>(b)",
    "matmul, div in halves": "d = Cast<to=10>(x) a = MatMul(d, d) b = Div(a, sh) y = Cast<to=1>(b)",
    "matmul, mul by a vector": "a = MatMul(x, m) y = Mul(a, v)",
    "matmul, add": "a = MatMul(x, m) y = Add(a, v)",
    "matmul, transpose": "a = Transpose(m) y = MatMul(x, a)",
    "reciprocal, mul": "a = Div(one, x) y = Mul(a, x)",
    "nothing added": "a = Add(x, zero) b = Mul(a, one) y = Relu(b)",
    "conv, batch norm": "a = Conv(x, k, v) y = BatchNormalization(a, v, v2, v, v2)",
    "conv, add, mul": "a = Conv(x, k, v) b = Add(a, c11) y = Mul(b, s)",
    "conv, clip": "a = Conv(x, k) y = Clip(a, zero, six)",
    "relu, clip": "a = Relu(x) y = Clip(a, zero, six)",
    "pad, conv": "a = Pad(x, pads, zero) y = Conv(a, k)",
    "gelu": "a = Div(x, root2) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)",
    "quick gelu": "a = Mul(x, s) b = Sigmoid(a) y = Mul(x, b)",
    "layer norm": "a = ReduceMean(x, last) b = Sub(x, a) c = Pow(b, two) d = ReduceMean(c, last) "
    "e = Add(d, s) f = Sqrt(e) g = Div(b, f) h = Mul(g, v) y = Add(h, v2)",
    "not, where": "a = Not(mask) y = Where(a, x, s)",
    "dropout": "a = Dropout(x, half, no) y = Relu(a)",
    "gather": "a = Gather<axis=1>(x, index) y = Gather<axis=3>(a, indices)",
    "transposed add": transposed("b = Add(a, t)"),
    "transposed add of a vector": transposed("b = Add(a, v)"),
    "transposed mul by a scalar": transposed("b = Mul(a, s)"),
    "transposed where": transposed("b = Where(mask, a, c11)"),
    "transposed clip": transposed("b = Clip(a, zero, six)"),
    "transposed pad": transposed("b = Pad(a, pads, s)"),
    "transposed resize": transposed("b = Resize(a, , scales)"),
    "transposed dequantized weight": transposed("w = DequantizeLinear(tu, s, zu) b = Add(a, w)"),
    "transposed dequantized matrix": transposed("w = DequantizeLinear(mi, v, zv) b = Add(a, w)"),
    "transposed quantization": transposed(
        "q = QuantizeLinear(a, v, zv) b = DequantizeLinear(q, v, zv)"
    ),
    "quantized conv": Q + "w = DequantizeLinear<axis=0>(ki, v, zv) "
    "c = DequantizeLinear<axis=0>(bias, v2) b = Conv(d, w, c)" + REQUANTIZE,
    "quantized conv of float weights": Q + "b = Conv(d, k, v)" + REQUANTIZE,
    "quantized matmul": Q + "w = DequantizeLinear(mi, s, zi) b = MatMul(d, w)" + REQUANTIZE,
    "quantized add": Q + "w = DequantizeLinear(tu, half, zu) b = Add(d, w)" + REQUANTIZE,
    "quantized relu": Q + "b = Relu(d)" + REQUANTIZE,
    "quantized clip": Q + "b = Clip(d, zero, six)" + REQUANTIZE,
    "quantized pool": Q + "b = MaxPool<kernel_shape=[2,2]>(d)" + REQUANTIZE,
    "quantized softmax": Q + "b = Softmax(d)" + REQUANTIZE,
    "quantized where": Q + "b = Where(mask, d, s1)" + REQUANTIZE,
    "quantized twice": Q + "b = Identity(d)" + REQUANTIZE,
    "signed quantization": "q = QuantizeLinear(x, s, zi) "
    "d = DequantizeLinear(q, s, zi) y = Relu(d)",
    "quantized weights alone": "w = DequantizeLinear(mi, v, zv) y = MatMul(x, w)",
    "dynamic quantization": "q, f, z = DynamicQuantizeLinear(x) a = MatMulInteger(q, mi, z, zi) "
    "b = Cast<to=1>(a) c = Mul(f, s) d = Mul(b, c) y = Add(d, v)",
    "scale from outside a branch": "c = Constant<value = bool {1}>() y = If(c) <then_branch = "
    "a () => (float[] p) { n = MatMul(x, m) p = Div(n, s) }, "
    "else_branch = b () => (float[] e) { e = Identity(x) }>",
}


def build(name):
    body = BODIES[name]
    proto = from_text(f"g (float{INPUT} x) => (float[] y) {{ {body} }}")
    words = set("".join(c if c.isalnum() else " " for c in body).split())
    used = (each for each in CONSTANTS if each in words)
    proto.graph.initializer.extend(numpy_helper.from_array(CONSTANTS[each], each) for each in used)
    return proto
