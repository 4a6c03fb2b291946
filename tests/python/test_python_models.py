"""Every form of model, the options, and results that equal the command's."""

import array
import dataclasses
import errno
import gzip
import html.parser
import io
import mmap
import os
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from python_support import assert_holds, filled, model_of, onnxsize, saved_bytes, weights

WEIGHTS = weights()
PROTO = filled(**WEIGHTS)
DATA = PROTO.SerializeToString()


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "modèle 1.onnx"
    path.write_bytes(DATA)
    return path


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "source" / "m.onnx"
    path.parent.mkdir()
    onnx.save(filled(**WEIGHTS), path, save_as_external_data=True, location="m.bin")
    return path


class Trickle(io.BytesIO):
    def read(self, size=-1):
        return super().read(min(size, 100))


class Pipe:
    def read(self):
        return DATA


def gzipped(path):
    path.write_bytes(gzip.compress(DATA))
    return gzip.open(path)


def unlinked(path):
    stream = path.open("rb")
    path.unlink()
    path.write_bytes(b"another file")
    return stream


def mapped(path):
    with path.open("rb") as stream:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


FORMS = {
    "str": str,
    "Path": lambda path: path,
    "bytes": lambda _: DATA,
    "bytearray": lambda _: bytearray(DATA),
    "memoryview": lambda _: memoryview(b"xx" + DATA)[2:],
    "strided": lambda _: np.frombuffer(DATA, np.uint8).repeat(2)[::2],
    "array": lambda _: array.array("B", DATA),
    "mmap": mapped,
    "file": lambda path: path.open("rb"),
    "raw file": lambda path: path.open("rb", buffering=0),
    "replaced file": unlinked,
    "BytesIO": lambda _: io.BytesIO(DATA),
    "short reads": lambda _: Trickle(DATA),
    "gzip": gzipped,
    "pipe": lambda _: Pipe(),
    "proto": lambda _: PROTO,
    "Model": onnxsize.Model,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_model_is_measured_and_written_exactly(form, path):
    model = FORMS[form](path)
    sizes = onnxsize.measure(model)
    assert (sizes.model_bytes, sizes.graph_bytes) == (PROTO.ByteSize(), PROTO.graph.ByteSize())
    assert saved_bytes(model) == DATA
    getattr(model, "close", int)()  # an mmap refuses this while anything still borrows it


def test_graph_and_tensor_are_roots_too():
    tensor = PROTO.graph.initializer[0]
    assert onnxsize.measure(PROTO.graph).model_bytes == PROTO.graph.ByteSize()
    assert saved_bytes(tensor) == tensor.SerializeToString()
    model = onnxsize.Model(tensor.SerializeToString(), root="tensor")
    assert model.open(0).read() == WEIGHTS["w0"].tobytes()


def assert_same(ours, theirs):
    """Each key of the command's JSON is an attribute, with the same value."""
    if isinstance(theirs, dict):
        for key, value in theirs.items():
            assert_same(getattr(ours, key), value)
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs):
            assert_same(*pair)
    else:
        assert (ours, type(ours)) == (theirs, type(theirs))


def test_sizes_and_listing_equal_the_commands(cli, external):
    proto = onnx.load(external, load_external_data=False)
    proto.graph.node.append(helper.make_node("Op", [], ["y"], "n", table=list(range(2000))))
    external.write_bytes(proto.SerializeToString())
    theirs, model = cli.json("size", external), onnxsize.Model(external)
    assert_same(model.tensors, sorted(theirs.pop("tensors"), key=lambda t: t["index"]))
    assert_same(model.bulk, theirs.pop("bulk"))
    assert [(piece.node, piece.name) for piece in model.bulk] == [("n", "table")]
    del theirs["warnings"], theirs["types"], theirs["files"]
    assert dataclasses.asdict(onnxsize.measure(model)) == theirs


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, ""),
        ({"external": "always", "threshold": 20000}, "--external always --threshold 20000"),
        ({"limit": 20000, "threshold": 10**6}, "--limit 20000 --threshold 1000000"),
        ({"shard_size": 10000, "align": 4096}, "--shard-size 10000 --align 4096"),
        ({"location": "sub/w.bin", "dedup": True}, "--location sub/w.bin --dedup"),
    ],
)
def test_save_equals_the_commands(cli, tmp_path, options, flags):
    onnx.save(filled(**WEIGHTS, twin=WEIGHTS["w0"]), source := tmp_path / "m.onnx")
    ours, theirs = tmp_path / "ours" / "out.onnx", tmp_path / "theirs" / "out.onnx"
    for out in ours, theirs:
        (out.parent / "sub").mkdir(parents=True)
    report = cli.json("save", source, "-o", theirs, *flags.split())
    report["warnings"] = [one.replace("--shard-size", "shard_size") for one in report["warnings"]]
    assert_same(onnxsize.plan(source, name="out.onnx", **options), report)
    assert_same(onnxsize.save(source, ours, **options), report)
    for file in report["files"]:
        name = file["name"]
        assert (ours.parent / name).read_bytes() == (theirs.parent / name).read_bytes()
    assert_holds(ours, {**WEIGHTS, "twin": WEIGHTS["w0"]})


def test_check_equals_the_commands(cli, external):
    assert onnxsize.check(external)
    assert_same(onnxsize.check(external), cli.json("check", external))
    os.truncate(external.parent / "m.bin", 100)
    result = onnxsize.check(external, limit=10)
    assert not result
    assert "m.bin" in repr(result)
    assert_same(result, cli.json("check", external, "--limit", 10, status=1))
    external.write_bytes(b"<html>")
    assert_same(onnxsize.check(external), cli.json("check", external, status=1))


def test_last_resort_moves_what_onnx_would_leave_unloaded():
    values = numpy_helper.from_array(np.ones(4000, np.float64), "v")
    indices = numpy_helper.from_array(np.arange(4000), "i")
    proto = model_of()
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [9000]))
    with pytest.raises(onnxsize.TooLargeError) as caught:
        onnxsize.plan(proto, limit=40000)
    assert caught.value.status == "too_large"
    plan = onnxsize.plan(proto, limit=40000, last_resort=True)
    assert [t.reason for t in plan.tensors] == ["last_resort", "sparse_indices"]


def test_base_dir_finds_the_data_of_a_model_with_no_path(external, tmp_path):
    proto, out = onnx.load(external, load_external_data=False), tmp_path / "out.onnx"
    with pytest.raises(onnxsize.Error, match=r"m\.bin"):
        onnxsize.save(proto, out)
    assert not out.exists()
    for model in proto, external.read_bytes():
        onnxsize.save(model, out, base_dir=external.parent)
        assert_holds(out, WEIGHTS)


def test_open_file_finds_its_data_as_onnx_load_does(external):
    with external.open("rb") as stream:
        assert onnx.load_from_string(saved_bytes(stream)).graph == PROTO.graph


def test_allowed_dir_widens_where_links_may_lead(external, tmp_path):
    (external.parent / "m.bin").rename(tmp_path / "elsewhere")
    (external.parent / "m.bin").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(onnxsize.Error) as caught:
        onnxsize.Model(external).open("w1").read()
    assert caught.value.status == "refused"
    assert onnxsize.Model(external, allowed_dir=tmp_path).open("w1").read() == bytes(WEIGHTS["w1"])


def test_resolve_reads_a_model_from_an_archive_and_closes_its_members(external, tmp_path):
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        for path in external.parent.iterdir():
            archive.write(path, path.name)
    opened = []
    with zipfile.ZipFile(tmp_path / "m.zip") as archive:

        def open_member(name):
            opened.append(archive.open(name))
            return opened[-1]

        for resolve in open_member, archive.read:
            with onnxsize.Model(archive.read("m.onnx"), resolve=resolve) as model:
                assert model.files == (onnxsize.File("m.bin", 3 * 4096 * 4),)
                onnxsize.save(model, tmp_path / "out.onnx")
            assert_holds(tmp_path / "out.onnx", WEIGHTS)
    assert opened
    assert all(member.closed for member in opened)


def test_resolve_tells_files_of_one_size_apart():
    plan = onnxsize.plan(PROTO, external="always", file_per_tensor=True)
    model = onnxsize.Model(plan.open(), resolve=plan.open)
    assert onnx.load_from_string(saved_bytes(model)).graph == PROTO.graph


def test_save_in_place_reports_the_file_left_unused(external):
    plan = onnxsize.save(external, external, external="never")
    assert any("m.bin" in warning for warning in plan.warnings)
    (external.parent / "m.bin").unlink()
    assert_holds(external, WEIGHTS)


def test_keep_refs_needs_no_data(external):
    plan = onnxsize.plan(external.read_bytes(), keep_refs=True)
    assert {(t.reason, t.location) for t in plan.tensors} == {("kept_reference", "m.bin")}
    assert plan.open().read() == external.read_bytes()


def test_place_and_locate_overrule_the_planner(tmp_path):
    plan = onnxsize.save(
        PROTO,
        tmp_path / "m.onnx",
        external="always",
        place=lambda tensor: "inline" if tensor.name == "w0" else None,
        locate=lambda tensor, _shard: "é.bin" if tensor.name == "w2" else None,
    )
    assert [t.location for t in plan.tensors] == [None, "m.onnx.data", "é.bin"]
    assert_holds(tmp_path / "m.onnx", WEIGHTS)


def test_plan_saves_a_file_for_each_tensor(tmp_path):
    plan = onnxsize.plan(PROTO, name="m.onnx", external="always", file_per_tensor=True)
    assert plan.save(tmp_path, threads=1, sync=True) == ()
    assert len(plan.files) == 4
    assert {(p.name, p.stat().st_size) for p in tmp_path.iterdir()} == {
        (file.name, file.bytes) for file in plan.files
    }
    assert_holds(tmp_path / "m.onnx", WEIGHTS)


def test_limits_on_opening_are_adjustable():
    with pytest.raises(onnxsize.Error) as caught:
        onnxsize.Model(DATA, max_tensors=2)
    assert caught.value.status == "limit"


def test_errors_carry_the_message_status_and_errno_through_pickle(tmp_path):
    with pytest.raises(onnxsize.Error, match=r"absent\.onnx") as caught:
        onnxsize.measure(tmp_path / "absent.onnx")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (str(error), error.status, error.code) == (str(caught.value), "not_found", errno.ENOENT)


@pytest.mark.parametrize(
    ("kind", "words", "call"),
    [
        (TypeError, "a path, a buffer", lambda: onnxsize.measure(None)),
        (TypeError, "binary mode", lambda: onnxsize.measure(io.StringIO("x"))),
        (TypeError, "NodeProto is not", lambda: onnxsize.measure(onnx.NodeProto())),
        (ValueError, "NUL", lambda: onnxsize.measure("a\0b")),
        (ValueError, "limit must be from 0", lambda: onnxsize.measure(DATA, limit=-1)),
        (ValueError, "threshold must be from 0", lambda: onnxsize.plan(DATA, threshold=2**64)),
        (TypeError, "shard_size must be an int", lambda: onnxsize.plan(DATA, shard_size=[2])),
        (TypeError, "'external'.*tensors", lambda: onnxsize.measure(DATA, external="always")),
        (TypeError, "go in tensors", lambda: onnxsize.plan(DATA, weights=WEIGHTS)),
        (ValueError, "'web'", lambda: onnxsize.check(DATA, target="browser")),
        (ValueError, "pass one of them", lambda: onnxsize.plan(DATA, "a.onnx", name="b.onnx")),
        (ValueError, "'always'", lambda: onnxsize.plan(DATA, external=True)),
        (TypeError, "'treshold'.*threshold", lambda: onnxsize.plan(DATA, treshold=1)),
        (TypeError, "progress must", lambda: onnxsize.plan(DATA, progress="yes")),
        (ValueError, "result of place", lambda: onnxsize.plan(DATA, place=lambda _: "out")),
        (TypeError, "must map", lambda: onnxsize.plan(DATA, tensors=[WEIGHTS["w0"]])),
        (ValueError, "when you open", lambda: onnxsize.plan(onnxsize.Model(DATA), tensors={})),
        (TypeError, "write method", lambda: onnxsize.save(DATA, 5)),
        (TypeError, "binary mode", lambda: onnxsize.save(DATA, io.StringIO())),
        (onnxsize.Error, "one stream", lambda: saved_bytes(DATA, external="always")),
        (onnxsize.Error, "no output 1.*model.onnx", lambda: onnxsize.plan(DATA).open(1)),
    ],
)
def test_wrong_argument_is_explained(kind, words, call):
    with pytest.raises(kind, match=words):
        call()


class Page(html.parser.HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_results_print_as_tables_in_which_names_stay_text():
    proto = filled(**{"<script>\x1b[2J": np.zeros(5000, np.float32)}, **weights(100, 10))
    model = onnxsize.Model(proto)
    for result in onnxsize.plan(model, external="always"), model, model.tensors:
        assert r"<script>\x1b[2J" in repr(result)
        assert "20,000" in repr(result)
        assert len(repr(result).splitlines()) < 30
        assert Page(result).tags == {"p", "table", "tr", "th", "td"}
        assert r"<script>\x1b[2J" in Page(result).texts
    sizes = onnxsize.measure(model, limit=proto.ByteSize() - 2048)
    assert "is 2.00 KiB too large" in repr(sizes)
    assert f"{proto.ByteSize():,}" in Page(sizes).texts


def test_name_that_is_not_utf8_can_be_listed_printed_and_bound():
    model = onnxsize.Model(DATA.replace(b"w1", b"\xff1"))
    name = model.tensors[1].name
    assert repr(model).encode()
    assert model.open(name).read() == WEIGHTS["w1"].tobytes()
