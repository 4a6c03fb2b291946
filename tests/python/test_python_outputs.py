"""Outputs pushed to writable objects, and pulled as files."""

import concurrent.futures
import hashlib
import http.client
import http.server
import io
import os
import socket
import tarfile
import zipfile

import numpy as np
import pytest
from python_support import MIB, assert_holds, filled, onnxsize, skeleton_of, weights

WEIGHTS = weights(3, 200_000)
SKELETON = skeleton_of(**WEIGHTS)
DATA = filled(**WEIGHTS).SerializeToString()


@pytest.fixture
def plan():
    return onnxsize.plan(SKELETON, tensors=WEIGHTS)


@pytest.fixture
def pool():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        yield pool


def test_outputs_go_into_zip_members(tmp_path):
    plan = onnxsize.plan(SKELETON, tensors=WEIGHTS, shard_size=MIB)
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        for file in plan.files:
            with archive.open(file.name, "w") as member:
                assert plan.write(file, member) == file.bytes
    with zipfile.ZipFile(tmp_path / "m.zip") as archive:
        archive.extractall(tmp_path)
    assert len(plan.files) == 4
    assert_holds(tmp_path / "model.onnx", WEIGHTS)


@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: s.makefile("wb", buffering=0)])
def test_output_goes_through_a_socket(pool, wrap):
    def receive(server):
        received = bytearray(len(DATA))
        with server.accept()[0] as connection:
            onnxsize.read_tensor(connection, received)
        return received

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        received = pool.submit(receive, server)
        with socket.create_connection(server.getsockname(), 30) as client, wrap(client) as stream:
            onnxsize.save(SKELETON, stream, tensors=WEIGHTS)
        assert received.result() == DATA


class Raw(io.RawIOBase):
    def __init__(self, take):
        self.take, self.taken = take, bytearray()

    def write(self, data):
        count = self.take(len(data))
        self.taken += data[: count or 0]
        return count


def test_partial_writes_are_continued(plan):
    stream = Raw(lambda size: size // 3 + 1)
    plan.write(0, stream)
    assert stream.taken == DATA


@pytest.mark.parametrize(
    ("take", "kind"),
    [(lambda _: None, BlockingIOError), (lambda _: 0, OSError), (lambda n: n + 1, OSError)],
)
def test_stream_that_takes_nothing_or_too_much_is_an_error(plan, take, kind):
    with pytest.raises(kind):
        plan.write(0, Raw(take))


def test_writer_may_keep_its_chunks():
    class Keeps(list):
        write = list.append

    chunks = Keeps()
    onnxsize.plan(filled(**WEIGHTS)).write("model.onnx", chunks, chunk_size=1000)
    assert max(map(len, chunks)) == 1000
    assert b"".join(chunks) == DATA


def test_range_needs_only_its_own_tensors():
    plan = onnxsize.plan(SKELETON, tensors={"w1": WEIGHTS["w1"]}, external="always")
    tensor, stream = plan.tensors[1], io.BytesIO()
    plan.write(tensor.output, stream, offset=tensor.offset, size=tensor.bytes)
    with plan.open(tensor.location) as file:
        file.seek(tensor.offset)
        assert stream.getvalue() == file.read(tensor.bytes) == WEIGHTS["w1"].tobytes()
    with pytest.raises(onnxsize.Error, match="w0"):
        plan.write(1, stream)


def test_output_behaves_as_a_file_of_its_bytes(plan):
    def exercise(file):
        buffer = np.zeros(10, np.float32)
        return [
            (file.readable(), file.seekable(), file.read(0), file.read(5), file.tell()),
            (file.readline(), file.readinto(buffer), buffer.tobytes(), file.read1(3)),
            (file.seek(-9, os.SEEK_END), file.read(2**40), file.read(1)),
            (file.seek(100, os.SEEK_CUR), file.read(), file.readinto(buffer), file.tell()),
            (file.seek(1), file.read(None)),
        ]

    with plan.open() as file:
        assert exercise(file) == exercise(io.BytesIO(DATA))
        assert not file.writable()
        with pytest.raises(ValueError, match="before the start"):
            file.seek(-1)
        with pytest.raises(TypeError, match="writable"):
            file.readinto(bytes(4))
    assert file.closed
    for use in file.read, file.tell:
        with pytest.raises(ValueError, match="closed"):
            use()


def test_output_is_read_by_tarfile_and_uploaded_over_http(plan, pool):
    entry, packed = tarfile.TarInfo("model.onnx"), io.BytesIO()
    entry.size = plan.files[0].bytes
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(entry, plan.open())
    assert DATA in packed.getvalue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            self.send_response(200 if self.rfile.read(entry.size) == DATA else 400)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.timeout = 30
        pool.submit(server.handle_request)
        client = http.client.HTTPConnection(*server.server_address, timeout=30)
        client.request("PUT", "/", plan.open(), {"Content-Length": str(entry.size)})
        assert client.getresponse().status == 200
        client.close()


def test_hugging_faces_uploader_accepts_an_output(plan):
    from huggingface_hub import CommitOperationAdd

    upload = CommitOperationAdd("model.onnx", plan.open()).upload_info  # prepares; sends nothing
    assert (upload.size, upload.sha256) == (len(DATA), hashlib.sha256(DATA).digest())


def test_progress_rises_to_the_total_and_true_shows_a_bar(tmp_path, capsys):
    arrays, seen = weights(3, 2 * MIB), []
    model = onnxsize.Model(skeleton_of(**arrays), tensors=arrays)
    onnxsize.save(model, tmp_path / "m.onnx", progress=lambda *step: seen.append(step))
    size = (tmp_path / "m.onnx").stat().st_size
    assert seen == sorted(seen)
    assert seen[0][0] < size
    assert seen[-1] == (size, size)
    assert capsys.readouterr() == ("", "")

    onnxsize.save(model, tmp_path / "m.onnx", progress=True, sync=False)
    out, err = capsys.readouterr()
    assert not out
    assert err.endswith("\n")
    assert err.split("\r")[-1].split() == f"[{'#' * 30}] 100% 24.00 MiB of 24.00 MiB".split()
