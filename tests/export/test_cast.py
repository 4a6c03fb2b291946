"""A cast gives numpy's and ml_dtypes's bits, on every way in and out."""

import ctypes as c
import itertools
import platform

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from c_api import (
    MIB,
    K,
    Model,
    Payload,
    PlanOptions,
    Sink,
    Source,
    WriteOptions,
    call,
    int64s,
    reading,
    shaped,
    view,
    write,
)
from export_support import fails, hollow, model_of, run
from onnx import TensorProto, helper, numpy_helper

pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in cast")

F64, F32, F16, BF16 = map(np.dtype, (np.float64, np.float32, np.float16, ml_dtypes.bfloat16))
PAIRS = list(itertools.permutations((F64, F32, F16, BF16), 2))
CAST, SATURATE = K.PAYLOAD_CAST, K.PAYLOAD_SATURATE


def bits(array):
    return array.view(f"u{array.itemsize}")


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def skeleton(shape, **dtypes):
    tensors = [TensorProto(name=n, data_type=onnx_type(t), dims=shape) for n, t in dtypes.items()]
    return Model.open(model_of(initializers=tensors))


def bound(payload, shape, dtype):
    model = skeleton(shape, w=dtype)
    model("bind", "w", payload)
    return model


def values(model, dtype, name="w"):
    return np.frombuffer(model.read_tensor(name, 0, model.sizes().tensor_bytes), dtype)


def saturated(array, dtype):
    """numpy's cast, with the largest finite value where it made an infinity."""
    result = array.astype(dtype)
    made = np.isinf(result) & np.isfinite(array)
    bits(result)[made] -= 1
    return result


def assert_same_bits(got, expected):
    if platform.machine() != "x86_64":  # elsewhere numpy leaves a NaN's bits to the processor
        assert np.array_equal(np.isnan(got), np.isnan(expected))
        got, expected = got[~np.isnan(got)], expected[~np.isnan(got)]
    wrong = np.flatnonzero(bits(got) != bits(expected.ravel()))
    assert not wrong.size, (wrong[:5], bits(got)[wrong[:5]], bits(expected.ravel())[wrong[:5]])


def hard_values(dtype):
    """Every 16-bit value. Of wider types: each of those, the ties between them, the neighbours of
    both, the same for a sample of floats, and random bits."""
    every = np.arange(2**16, dtype=np.uint16)
    if dtype.itemsize == 2:
        return every.view(dtype)
    rng = np.random.default_rng(1)
    floats = np.concatenate([rng.integers(0, 2**32 - 1, 2**15), [0, 1, 0x7FFFFF, 0x7F7FFFFF]])
    parts = [rng.integers(0, 256, 2**17 * dtype.itemsize, np.uint8).view(dtype)]
    for narrow, low in ((F16, every), (BF16, every), (F32, floats.astype(np.uint32))):
        this, before = (x.view(narrow).astype(F64) for x in (low, low - 1))
        with np.errstate(invalid="ignore"):
            for points in (this, (this + before) / 2, this + (this - before) / 2):
                exact = bits(points.astype(dtype))
                parts += [x.view(dtype) for x in (exact - 1, exact, exact + 1)]
    return np.concatenate(parts)


@pytest.mark.parametrize(("held", "wanted"), PAIRS, ids=str)
def test_the_bits_are_numpys(held, wanted):
    array = hard_values(held)
    expected = saturated(array, wanted)
    model = bound(view(array, flags=SATURATE), array.shape, wanted)
    assert_same_bits(values(model, wanted), expected)

    fitting = np.isinf(array.astype(wanted)) == np.isinf(array)
    model = bound(view(array[fitting], flags=CAST), [fitting.sum()], wanted)
    assert_same_bits(values(model, wanted), expected[fitting])


def test_a_double_is_rounded_once():
    """Through a float, each of these would become a tie, and round down to 1."""
    for wanted, step in ((F16, 2**-10), (BF16, 2**-7)):
        array = np.array([1 + step / 2 + 2**-40])
        assert float(values(bound(view(array, flags=CAST), [1], wanted), wanted)[0]) == 1 + step


@pytest.mark.parametrize(("held", "wanted"), [(F32, F16), (BF16, F16), (F32, BF16), (F64, F32)])
@pytest.mark.parametrize("at", [0, 5, 300_003])
def test_a_value_that_would_become_infinite_fails_the_save_and_nothing_is_lost(
    held, wanted, at, tmp_path
):
    array = np.ones(300_004, held)
    path = tmp_path / "m.onnx"
    bound(view(array, flags=CAST), array.shape, wanted).save(path, external=K.EXTERNAL_ALWAYS)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    array[at] = -ml_dtypes.finfo(held).max
    model = bound(view(array, flags=CAST), array.shape, wanted)
    with fails(K.ERROR_ARGUMENT, 'tensor "w"', f"element {at:,} ", "ONNXSIZE_PAYLOAD_SATURATE"):
        model.save(path, external=K.EXTERNAL_ALWAYS)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before
    assert model.read_tensor("w", 0, at * wanted.itemsize) == np.ones(at, wanted).tobytes()


def test_a_refusal_names_the_option_in_the_callers_terms():
    array = np.ones(4, BF16)
    with fails(K.ERROR_ARGUMENT, "it is float but the payload is bfloat16", "PAYLOAD_CAST"):
        bound(view(array), [4], F32)
    terms = (c.c_char_p * 4)(b"ONNXSIZE_PAYLOAD_CAST", b"cast=True", None, None)
    model = Model.open(model_of(initializers=[hollow("w", np.ones(4, F32))]), spellings=terms)
    with fails(K.ERROR_ARGUMENT, "ask for a cast with cast=True"):
        model("bind", "w", view(array))
    with fails(K.ERROR_ARGUMENT, "payload is int32", "only double, float, float16 and bfloat16"):
        model("bind", "w", view(np.ones(4, np.int32), flags=CAST))
    with fails(K.ERROR_ARGUMENT, "has 16 bytes but bfloat16[4] needs 8"):
        model("bind", "w", view(array, flags=CAST, size=16))


def forms_of(array, folder):
    """The same elements as each kind of payload."""
    type_, shape, raw = onnx_type(array.dtype), array.shape, array.tobytes()
    turned = np.asfortranarray(array)
    (folder / "checkpoint").write_bytes(b"head!" + raw + turned.T.tobytes())
    file = Source()
    call("source_open_file", str(folder / "checkpoint"), None, file)
    swapped = bits(array).byteswap().view(array.dtype)
    odd = np.frombuffer(b"!" + raw, np.uint8)[1:]

    def acquire(_user, address):
        given = Payload.from_address(address)
        given.type, given.rank, given.data = type_, len(shape), array.ctypes.data
        return 0

    yield view(array, flags=CAST)
    yield view(array, flags=CAST | K.PAYLOAD_COPY)
    yield view(turned, flags=CAST)
    yield view(swapped, flags=CAST | K.PAYLOAD_BIG_ENDIAN)
    yield view(np.asfortranarray(swapped), flags=CAST | K.PAYLOAD_BIG_ENDIAN)
    yield shaped(type_, shape, flags=CAST, data=odd)
    yield Payload(type=type_, size=len(raw), flags=CAST | K.PAYLOAD_FLAT, data=array)
    yield shaped(type_, shape, flags=CAST, read=reading(raw, most=100_001))
    yield shaped(type_, shape, flags=CAST, source=Source(size=len(raw), data=array))
    yield shaped(type_, shape, flags=CAST, source=file, offset=5)
    strides = int64s(turned.strides)
    yield shaped(type_, shape, flags=CAST, source=file, offset=5 + len(raw), strides=strides)
    yield shaped(type_, shape, flags=CAST, acquire=acquire)
    yield Payload(flags=CAST, acquire=acquire)
    call("source_close_file", file)


@pytest.mark.parametrize(("held", "wanted"), [(F32, F16), (BF16, F32), (BF16, F16), (F64, BF16)])
def test_every_form_of_payload_is_cast_whole_and_in_ranges(held, wanted, tmp_path):
    array = np.random.default_rng(2).standard_normal((301, 517)).astype(held)
    expected = array.astype(wanted).tobytes()
    for payload in forms_of(array, tmp_path):
        model = bound(payload, array.shape, wanted)
        plan = model.plan(external=K.EXTERNAL_ALWAYS)
        assert write(plan, 1) == expected
        assert model.read_tensor("w", 1001, 77) == expected[1001:1078]
        sink = Sink()
        call("plan_write_range", plan, 1, 3, 280_000, sink.function, None, None)
        assert sink.bytes == expected[3:280_003]


def test_threads_cast_one_large_tensor_between_them(tmp_path):
    array = np.random.default_rng(3).standard_normal(6 * MIB + 3, F32).astype(BF16)
    model = bound(view(array, flags=CAST), array.shape, F32)
    options = PlanOptions(external=K.EXTERNAL_ALWAYS), WriteOptions(threads=3)
    model("save", str(tmp_path / "m.onnx"), *options, None)
    assert (tmp_path / "m.onnx.data").read_bytes() == array.astype(F32).tobytes()


def test_an_input_that_becomes_an_initializer_keeps_its_type():
    weight = np.arange(6).reshape(3, 2).astype(BF16)
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    model = Model.open(model_of([node], [("x", [1, 3]), ("w", ["n", 2])], [("y", [1, 2])]))
    with fails(K.ERROR_ARGUMENT, "ONNXSIZE_PAYLOAD_CAST"):
        model("bind", "w", view(weight))
    with fails(K.ERROR_ARGUMENT, "the input is float"):
        model("bind", "w", view(weight.T, flags=CAST))
    model("bind", "w", view(weight, flags=CAST))
    assert run(model.serialize(), x=np.ones((1, 3), F32)).tolist() == [[6, 9]]


@pytest.mark.parametrize("flags", [0, K.PLAN_DEDUP, K.PLAN_NO_COPY])
@pytest.mark.parametrize("in_file", [False, True])
def test_a_cast_tensor_neither_shares_nor_refers_to_its_uncast_bytes(flags, in_file, tmp_path):
    """All three have one size, one address and one flag, and `b` and `same` are equal."""
    array = np.random.default_rng(4).standard_normal(2000).astype(F16)
    (tmp_path / "checkpoint").write_bytes(array.tobytes())
    file = Source()
    call("source_open_file", str(tmp_path / "checkpoint"), None, file)
    where = {"source": file} if in_file else {"data": array}
    model = skeleton([2000], a=F16, b=BF16, same=BF16, other=F16)
    for name in ("a", "b", "same"):
        model("bind", name, shaped(K.TYPE_FLOAT16, [2000], flags=CAST, **where))
    model("bind", "other", shaped(K.TYPE_BFLOAT16, [2000], flags=SATURATE, **where))
    model.save(tmp_path / "m.onnx", flags=flags, external=K.EXTERNAL_ALWAYS)
    call("source_close_file", file)
    a, b, same, other = onnx.load(tmp_path / "m.onnx").graph.initializer
    assert a.raw_data == array.tobytes()
    assert b.raw_data == same.raw_data == array.astype(BF16).tobytes()
    assert other.raw_data == saturated(array.view(BF16), F16).tobytes()
    _, b, same, _ = onnx.load(tmp_path / "m.onnx", load_external_data=False).graph.initializer
    assert b.external_data == same.external_data


def test_a_cast_tensor_is_never_referred_to_by_address():
    array = np.ones(1000, F16)
    model = bound(view(array, flags=CAST), array.shape, BF16)
    (tensor,) = onnx.load_from_string(model.serialize(flags=K.PLAN_ADDRESSES)).graph.initializer
    assert numpy_helper.to_array(tensor).tobytes() == array.astype(BF16).tobytes()


def test_a_safetensors_file_lists_the_new_type(tmp_path):
    array = np.random.default_rng(5).standard_normal((40, 50), F32)
    model = bound(view(array, flags=CAST), array.shape, F16)
    model.save(tmp_path / "m.onnx", location="m.safetensors")
    loaded = safetensors.numpy.load_file(tmp_path / "m.safetensors")["w"]
    assert loaded.dtype == F16
    assert np.array_equal(loaded, array.astype(F16))


def attached(lender, dtype, flags):
    """The lender's message with its one weight's type changed, and attached again."""
    sink = Sink()
    lender("detach", None, 0, sink.function, None)
    proto = onnx.load_from_string(bytes(sink.bytes))
    assert proto.graph.initializer[0].external_data
    proto.graph.initializer[0].data_type = onnx_type(dtype)
    model = Model.open(proto)
    model.keep.append(lender)
    model(
        "attach",
        lender.pointer,
        None,
        flags,
    )
    return model


@pytest.mark.parametrize(("held", "wanted"), [(F32, F16), (F16, F32), (BF16, F64), (F64, BF16)])
def test_another_models_weight_is_cast_wherever_it_lies(held, wanted, tmp_path):
    array = np.random.default_rng(6).standard_normal((170, 130)).astype(held)
    raw = model_of(initializers=[numpy_helper.from_array(array, "w")])
    typed = helper.make_tensor("w", onnx_type(held), array.shape, array)
    lenders = [Model.open(raw), Model.open(model_of(initializers=[typed]))]
    onnx.save(raw, tmp_path / "m.onnx", save_as_external_data=True)
    lenders.append(Model.open_file(tmp_path / "m.onnx"))
    for payload in (view(array), view(np.asfortranarray(array)), view(array, flags=K.PAYLOAD_COPY)):
        lenders.append(bound(payload, array.shape, held))
    for lender in lenders:
        with fails(K.ERROR_ARGUMENT, "ONNXSIZE_ATTACH_CAST"):
            attached(lender, wanted, 0)
        model = attached(lender, wanted, K.ATTACH_CAST)
        model.save(tmp_path / "out.onnx", flags=K.PLAN_NO_COPY)
        (tensor,) = onnx.load(tmp_path / "out.onnx").graph.initializer
        assert tensor.raw_data == array.astype(wanted).tobytes()


def test_a_weight_that_was_widened_is_cast_again_and_one_that_was_rounded_is_not():
    array = (np.random.default_rng(7).standard_normal(2000) * 1e5).astype(BF16)
    widened = bound(view(array, flags=CAST), array.shape, F32)
    assert_same_bits(values(attached(widened, BF16, K.ATTACH_CAST), BF16), array)
    twice = attached(attached(widened, F64, K.ATTACH_CAST), F16, K.ATTACH_SATURATE)
    assert_same_bits(values(twice, F16), saturated(array, F16))
    with fails(K.ERROR_ARGUMENT, "too large for float16"):
        values(attached(widened, F16, K.ATTACH_CAST), F16)
    with fails(K.ERROR_ARGUMENT, "rounded twice"):
        attached(twice, F32, K.ATTACH_CAST)
