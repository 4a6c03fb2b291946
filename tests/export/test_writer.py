"""The writer makes the files that a save would, over sinks and in a folder."""

import ctypes as c

import numpy as np
import onnx
import pytest
from c_api import (
    CALLBACKS,
    MIB,
    K,
    Model,
    Payload,
    Placement,
    PlanOptions,
    Source,
    WriteOptions,
    call,
    handle,
    output_sizes,
    shaped,
    view,
    write,
)
from export_support import fails, hollow, model_of, run
from onnx import helper, numpy_helper

RNG = np.random.default_rng(7)
X = np.ones((1, 32), np.float32)


class Writer:
    """Leaves its files in `folder`: by itself, or with `sinks` through a callback."""

    def __init__(self, folder, sinks=False, writing=None, **options):
        self.path, self.order, self.pointer = folder / "m.onnx", [], None
        self.options = PlanOptions(name="m.onnx", **options), WriteOptions(**writing or {})
        self.output = CALLBACKS["output"](self.take)
        if sinks:
            self.pointer = handle("writer_open", self.output, None, *self.options)
        else:
            self.pointer = handle("writer_open_file", str(self.path), *self.options)

    def take(self, _user, name, address, size):
        self.order.append(name.decode())
        with (self.path.parent / name.decode()).open("ab") as file:
            file.write(c.string_at(address, size))
        return 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        call("writer_free", self.pointer)

    def add(self, name, array, type_=0, payload=None, marked=True):
        """Gives the TensorProto that refers to it."""
        place = Placement()
        call("writer_add", self.pointer, name, type_, payload or view(array), place)
        tensor = hollow(name, array)
        tensor.data_type = type_ or tensor.data_type
        tensor.data_location = tensor.EXTERNAL
        keys = [("offset", str(place.offset)), ("location", place.location.decode())]
        for key, value in keys if marked else reversed(keys):
            tensor.external_data.add(key=key, value=value)
        return tensor

    def commit(self, model):
        model = model if isinstance(model, Model) else Model.open(model)
        model.plans.append(handle("writer_commit", self.pointer, model.pointer))
        return model


@pytest.fixture(params=[True, False], ids=["sinks", "files"])
def sinks(request):
    return request.param


def weight(*shape):
    return RNG.standard_normal(shape, np.float32)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def arrays_in(path):
    return {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


def outside(path):
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    return [tensor.name for tensor in tensors if tensor.external_data]


def chain(*tensors):
    """x times each matrix in turn."""
    values = ["x", *(f"v{i}" for i in range(len(tensors)))]
    nodes = [
        helper.make_node("MatMul", [values[i], tensor.name], [values[i + 1]])
        for i, tensor in enumerate(tensors)
    ]
    return model_of(nodes, [("x", [1, 32])], [(values[-1], [1, 32])], tensors)


NAMES = [c.create_string_buffer(name) for name in (b"even.bin", b"odd.bin")]


def by_turns(_user, tensor, _shard, location):
    index = c.c_uint64.from_address(tensor + 16).value
    c.c_void_p.from_address(location).value = c.addressof(NAMES[index % 2])
    return 0


@pytest.mark.parametrize("added", [6, 3, 0])
@pytest.mark.parametrize(
    "options",
    [
        {"external": K.EXTERNAL_ALWAYS},
        {"shard_size": 9000},
        {"shard_size": 2 * MIB, "location": "weights.bin", "align": 1000},
        {"flags": K.PLAN_FILE_PER_TENSOR},
        {"target": K.TARGET_WEB, "shard_size": MIB},
        {"locate": by_turns},
    ],
    ids=lambda options: "+".join(options),
)
def test_the_files_are_those_of_a_save(options, added, sinks, tmp_path):
    sizes = [300, 1025, 300_001, 700, 20_000, 263_000]
    arrays = {f"w{i}": weight(size) for i, size in enumerate(sizes)}
    tensors = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    for folder in ("saved", "written"):
        (tmp_path / folder).mkdir()
    Model.open(model_of(initializers=tensors)).save(tmp_path / "saved/m.onnx", **options)
    with Writer(tmp_path / "written", sinks, **options) as out:
        tensors[:added] = [out.add(*item) for item in list(arrays.items())[:added]]
        model = out.commit(model_of(initializers=tensors))
    expected = files_in(tmp_path / "saved")
    assert files_in(tmp_path / "written") == expected
    assert sorted(output_sizes(model.plans[0])) == sorted(map(len, expected.values()))
    assert not sinks or set(out.order[out.order.index("m.onnx") :]) == {"m.onnx"}


def test_operands_come_inline_and_other_tensors_are_placed(sinks, tmp_path):
    a, b, lent, shape = weight(32, 32), weight(32, 32), weight(32, 32), np.array([4, -1])
    with Writer(tmp_path, sinks) as out:
        bias, empty = out.add("bias", X[0] * 3), out.add("empty", weight(0, 3))
        added = [out.add("shape", shape), out.add("unused", weight(500)), out.add("a", a.T)]
        proto = chain(added[2], numpy_helper.from_array(b, "b"), hollow("lent", lent))
        proto.graph.node.append(helper.make_node("Add", ["v2", "bias"], ["sum"]))
        proto.graph.node.append(helper.make_node("Reshape", ["sum", "shape"], ["y"]))
        proto.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", K.TYPE_FLOAT, [4, 8]))
        proto.graph.initializer.extend([added[0], bias, empty])
        model = Model.open(proto)
        model("bind", "lent", view(lent))
        out.commit(model)
    assert outside(out.path) == ["a", "b", "lent", "bias"]
    assert set(files_in(tmp_path)) == {"m.onnx", "m.onnx.data"}
    expected = (X @ a.T @ b @ lent + 3).reshape(4, 8)
    np.testing.assert_allclose(run(out.path, x=X), expected, rtol=1e-3, atol=1e-3)


def test_a_model_with_no_bytes_added_is_saved_as_usual(sinks, tmp_path):
    with Writer(tmp_path, sinks) as out:
        tensors = [out.add("empty", weight(0)), numpy_helper.from_array(weight(999), "w")]
        out.commit(model_of(initializers=tensors))
    assert list(files_in(tmp_path)) == ["m.onnx"]
    assert arrays_in(out.path)["empty"].shape == (0,)


def test_a_large_tensor_that_must_be_inline_is_read_back_or_refused_by_name(sinks, tmp_path):
    def inline(_user, _tensor, placement):
        c.c_int32.from_address(placement).value = K.PLACEMENT_INLINE
        return 0

    array, indices = weight(600, 600), np.arange(5000)
    with Writer(tmp_path, sinks, place=inline) as out:
        tensors = [out.add("indices", indices), out.add("w", array)]
        if sinks:
            with fails(K.ERROR_REFUSED, 'tensor "w" must be inline', "do not add it"):
                out.commit(model_of(initializers=tensors))
            assert "m.onnx" not in out.order
            tensors[1] = numpy_helper.from_array(array, "w")
        out.commit(model_of(initializers=tensors))
    assert outside(out.path) == []
    np.testing.assert_equal(arrays_in(out.path), {"indices": indices, "w": array})


def test_a_tensor_is_cast_if_a_type_is_given(sinks, tmp_path):
    small, large = weight(40, 50).T, weight(3000, 3000)
    with Writer(tmp_path, sinks, {"threads": 2}) as out:
        with fails(K.ERROR_ARGUMENT, 'tensor "s"', "can be cast"):
            out.add("s", small, K.TYPE_INT8)
        tensors = [out.add("s", small, K.TYPE_FLOAT16), out.add("l", large, K.TYPE_FLOAT16)]
        out.commit(model_of(initializers=tensors))
    np.testing.assert_equal(arrays_in(out.path), {"s": small.astype("f2"), "l": large.astype("f2")})


def test_nothing_is_borrowed_after_an_add(sinks, tmp_path):
    buffer, events = np.zeros(300, np.float32), []

    def read(_user, offset, to, size):
        c.memmove(to, buffer.ctypes.data + offset, c.c_size_t.from_address(size).value)
        return 0

    def acquire(_user, address):
        Payload.from_address(address).data = buffer.ctypes.data
        return 0

    source = shaped(K.TYPE_FLOAT, [300], source=Source(size=1200, read=read))
    lazy = shaped(K.TYPE_FLOAT, [300], acquire=acquire, release=events.append)
    with Writer(tmp_path, sinks) as out:
        tensors = []
        for i, payload in enumerate([None, None, source, source, lazy]):
            buffer[:] = i
            tensors.append(out.add(str(i), buffer, payload=payload))
        assert len(events) == 1
        buffer[:] = -1
        out.commit(model_of(initializers=tensors))
    np.testing.assert_equal(arrays_in(out.path), {str(i): np.full(300, i) for i in range(5)})


def test_two_tensors_may_refer_to_one_that_was_added(sinks, tmp_path):
    array = weight(32, 32)
    with Writer(tmp_path, sinks) as out:
        tied = onnx.TensorProto()
        tied.CopyFrom(first := out.add("embedding", array))
        tied.name = "head"
        out.commit(chain(tied, first))
    assert files_in(tmp_path)["m.onnx.data"] == array.tobytes()
    np.testing.assert_equal(arrays_in(out.path), {"embedding": array, "head": array})


def test_a_commit_that_is_refused_can_be_made_again(sinks, tmp_path):
    array = weight(32, 32)
    with Writer(tmp_path, sinks, limit=2000) as out:
        good = out.add("w", array)
        stray = onnx.TensorProto()
        stray.CopyFrom(good)
        stray.external_data[0].value = "64"
        with fails(K.ERROR_ARGUMENT, 'tensor "w"', "offset 64", "no such tensor was added"):
            out.commit(chain(stray))
        with fails(K.ERROR_NO_DATA, 'tensor "v"'):
            out.commit(chain(good, hollow("v", array)))
        wordy = chain(good)
        wordy.doc_string = "x" * 2000
        with fails(K.ERROR_TOO_LARGE):
            out.commit(wordy)
        assert not out.path.exists()
        model = out.commit(chain(good, out.add("v", array * 2)))
        with fails(K.ERROR_ARGUMENT, "has committed"):
            out.add("late", array)
        with fails(K.ERROR_ARGUMENT, "has committed"):
            out.commit(chain(good))
    np.testing.assert_equal(arrays_in(out.path), {"w": array, "v": array * 2})
    for output in (0, 1):
        with fails(K.ERROR_ARGUMENT, "writer"):
            write(model.plans[0], output)
    (tmp_path / "again").mkdir()
    with fails(K.ERROR_ARGUMENT, "writer"):
        call("plan_save", model.plans[0], str(tmp_path / "again"), None)


def test_a_writer_that_failed_within_a_tensor_commits_nothing(sinks, tmp_path):
    with Writer(tmp_path, sinks) as out:
        good = out.add("w", weight(32, 32))
        with fails(K.ERROR_ARGUMENT, 'tensor "huge"', "element 1 is too large"):
            out.add("huge", np.array([1, 1e9], np.float32), K.TYPE_FLOAT16)
        with fails(K.ERROR_ARGUMENT, "not whole"):
            out.commit(chain(good))
    assert not out.path.exists()


@pytest.mark.parametrize(
    ("options", "term"),
    [
        ({"external": K.EXTERNAL_NEVER}, "external"),
        ({"flags": K.PLAN_DEDUP}, "ONNXSIZE_PLAN_DEDUP"),
        ({"flags": K.PLAN_NO_COPY}, "ONNXSIZE_PLAN_NO_COPY"),
        ({"flags": K.PLAN_ADDRESSES}, "ONNXSIZE_PLAN_ADDRESSES"),
        ({"share": (c.c_char_p * 2)(b"other.onnx", None)}, "share"),
        ({"location": "m.safetensors"}, "location"),
        ({"location": "m.bin", "target": K.TARGET_WEB}, "location"),
    ],
)
def test_an_option_that_cannot_work_is_refused_by_name(options, term, sinks, tmp_path):
    spellings = (c.c_char_p * 4)(term.encode(), b"THE_OPTION", None, None)
    with fails(K.ERROR_ARGUMENT, "THE_OPTION"):
        Writer(tmp_path, sinks, {"spellings": spellings}, **options)
    assert not list(tmp_path.iterdir())


def test_small_tensors_reach_a_sink_joined(tmp_path):
    array = weight(512)
    with Writer(tmp_path, sinks=True) as out:
        out.commit(model_of(initializers=[out.add(f"w{i}", array) for i in range(1000)]))
    assert files_in(tmp_path)["m.onnx.data"] == array.tobytes() * 1000
    assert out.order.count("m.onnx.data") <= 10


def test_progress_rises_and_can_cancel(sinks, tmp_path):
    seen = []

    def progress(_user, done, total):
        seen.append((done, total))
        return done > 12 * MIB

    array = weight(100_000)
    with Writer(tmp_path, sinks, {"progress": progress}) as out:
        for i in range(10):
            out.add(str(i), array)
        with fails(K.ERROR_CANCELLED):
            out.add("large", np.zeros(24 * MIB, np.uint8))
    assert len(seen) > 3
    assert seen == sorted(seen)
    assert all(done <= total for done, total in seen)


@pytest.fixture
def old(tmp_path):
    """A saved model of three equally large weights, and its message with their references."""
    arrays = {name: weight(32, 32) for name in "abc"}
    proto = chain(*(numpy_helper.from_array(array, name) for name, array in arrays.items()))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.onnx.data")
    return arrays, onnx.load(tmp_path / "m.onnx", load_external_data=False)


def in_folder(proto, folder):
    model = Model.open(proto)
    model("set_folder", str(folder), None)
    return model


def test_a_writer_replaces_some_weights_of_the_model_that_it_reads(old, tmp_path):
    """The new `c` gets the very range that the old `a` refers to."""
    arrays, proto = old
    with Writer(tmp_path) as out:
        proto.graph.initializer[2].CopyFrom(out.add("c", -arrays["c"]))
        with fails(K.ERROR_AMBIGUOUS, "older file of that name", "set_folder"):
            out.commit(proto)
        out.commit(in_folder(proto, tmp_path))
    assert set(files_in(tmp_path)) == {"m.onnx", "m.onnx.data"}
    np.testing.assert_equal(arrays_in(out.path), {**arrays, "c": -arrays["c"]})


@pytest.mark.parametrize("folder_given", [True, False])
def test_a_range_that_could_mean_either_file_is_refused(old, tmp_path, folder_given):
    """`a` may be as it was, or tied to the new `c`: with no mark the two messages are equal."""
    arrays, proto = old
    before = files_in(tmp_path)
    del proto.graph.initializer[1]
    with Writer(tmp_path) as out:
        proto.graph.initializer[1].CopyFrom(out.add("c", -arrays["c"], marked=False))
        with fails(K.ERROR_AMBIGUOUS, '"a"', '"c"', '"offset" first'):
            out.commit(in_folder(proto, tmp_path) if folder_given else proto)
    assert files_in(tmp_path) == before


def test_references_with_no_mark_are_known_by_their_names_or_as_nameless(old, tmp_path):
    arrays, proto = old
    with Writer(tmp_path) as out:
        for tensor, name in zip(proto.graph.initializer, ["a", "", "c"], strict=True):
            added = out.add(name, -arrays[tensor.name], marked=False)
            added.name = tensor.name
            tensor.CopyFrom(added)
        out.commit(proto)
    np.testing.assert_equal(arrays_in(out.path), {name: -a for name, a in arrays.items()})


def test_older_references_that_begin_with_their_offsets_are_not_taken_as_added(old, tmp_path):
    arrays, proto = old
    for tensor in proto.graph.initializer:
        tensor.external_data.sort(key=lambda entry: entry.key != "offset")
    with Writer(tmp_path) as out:
        proto.graph.initializer[2].CopyFrom(out.add("c", -arrays["c"]))
        with fails(K.ERROR_AMBIGUOUS, '"a"'):
            out.commit(in_folder(proto, tmp_path))


def test_kept_references_stay_in_the_other_models_file(old, tmp_path):
    arrays, proto = old
    (tmp_path / "m.onnx").rename(tmp_path / "base.onnx")
    before = files_in(tmp_path)
    with Writer(tmp_path, flags=K.PLAN_KEEP_REFS) as out:
        proto.graph.initializer[1].CopyFrom(out.add("b", -arrays["b"]))
        out.commit(in_folder(proto, tmp_path))
    after = files_in(tmp_path)
    assert {name: after[name] for name in before} == before
    assert after["m.onnx.2.data"] == (-arrays["b"]).tobytes()
    np.testing.assert_equal(arrays_in(out.path), {**arrays, "b": -arrays["b"]})
