"""Two processes, each with half of the weights, write one model together.

A plan needs only shapes, so each process makes the same one, and writes its own tensors at their
planned offsets. No weight travels between processes. Needs torch and onnx.

    python torch_distributed.py out/
"""

import os
import sys
import tempfile
from pathlib import Path

import onnx
import onnxsize
import torch
import torch.distributed as dist
from onnx import TensorProto, helper

PROCESSES, LAYERS, WIDTH = 2, 6, 256


def make_skeleton() -> onnx.ModelProto:
    """A chain of MatMuls whose weights have a type and a shape, and no data."""
    graph = helper.make_graph(
        [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(LAYERS)],
        "chain",
        [helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["N", WIDTH])],
        [helper.make_tensor_value_info(f"x{LAYERS}", TensorProto.FLOAT, ["N", WIDTH])],
        [
            TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=[WIDTH, WIDTH])
            for i in range(LAYERS)
        ],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def make_weights(layers: range) -> dict[str, torch.Tensor]:
    return {
        f"w{i}": torch.randn(WIDTH, WIDTH, generator=torch.Generator().manual_seed(i))
        for i in layers
    }


def write_share(rank: int, folder: Path, meeting_place: str) -> None:
    dist.init_process_group("gloo", init_method=meeting_place, rank=rank, world_size=PROCESSES)
    mine = make_weights(range(rank, LAYERS, PROCESSES))
    # Without sharing, the layout cannot depend on which tensors a process holds.
    plan = onnxsize.plan(
        make_skeleton(), tensors=mine, external="always", threshold=0, sharing=False
    )

    if rank == 0:
        for file in plan.files:
            with open(folder / file.name, "wb") as stream:
                stream.truncate(file.bytes)  # zeros, as the padding between tensors is
    dist.barrier()

    for tensor in plan.tensors:
        if tensor.name in mine:
            assert tensor.location is not None and tensor.offset is not None
            with open(folder / tensor.location, "r+b") as stream:
                stream.seek(tensor.offset)
                plan.write(tensor.location, stream, offset=tensor.offset, size=tensor.bytes)
    dist.barrier()

    if rank == 0:  # the model comes last, so that it never refers to unwritten data
        with open(folder / plan.files[0].name, "wb") as stream:
            plan.write(0, stream, offset=0)  # as a range, it needs none of the others' tensors
    dist.destroy_process_group()


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # both processes are on this machine
    with tempfile.TemporaryDirectory() as scratch:
        meeting_place = Path(scratch, "store").as_uri()
        torch.multiprocessing.spawn(write_share, (folder, meeting_place), nprocs=PROCESSES)

        weights, path = make_weights(range(LAYERS)), Path(scratch, "model.onnx")
        alone = onnxsize.save(make_skeleton(), path, tensors=weights, external="always")
        for file in alone.files:
            if (folder / file.name).read_bytes() != Path(scratch, file.name).read_bytes():
                sys.exit(f"{file.name} differs from what one process writes")
    print(f"{PROCESSES} processes wrote the same bytes as one.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "distributed"))
