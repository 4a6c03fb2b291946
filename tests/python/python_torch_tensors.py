"""Binds PyTorch's own tensors. It runs in PyTorch's environment, which has no pytest."""

import io

import onnx
import onnx_ir as ir
import torch
from onnx import TensorProto
from onnx_ir import tensor_adapters
from python_support import model_of, onnxsize, saved_bytes
from torch.onnx._internal.exporter._core import TorchTensor


def bound(tensor, kind):
    skeleton = model_of([TensorProto(name="fc.weight", data_type=kind, dims=tensor.shape)])
    model = onnx.load_from_string(saved_bytes(skeleton, tensors={"fc.weight": tensor}))
    return model.graph.initializer[0].raw_data


def raw(tensor):
    plain = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
    return plain.reshape(-1).view(torch.uint8).numpy().tobytes()


def refusal(tensor, kind=TensorProto.FLOAT):
    try:
        bound(tensor, kind)
    except onnxsize.Error as error:
        assert "fc.weight" in str(error)
        return str(error)
    raise AssertionError("it was accepted")


values = torch.rand(6, 10, generator=torch.Generator().manual_seed(0)) * 100
for dtype, kind in {
    torch.float32: TensorProto.FLOAT,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.float16: TensorProto.FLOAT16,
    torch.float8_e4m3fn: TensorProto.FLOAT8E4M3FN,
    torch.float8_e4m3fnuz: TensorProto.FLOAT8E4M3FNUZ,
    torch.float8_e5m2: TensorProto.FLOAT8E5M2,
    torch.float8_e5m2fnuz: TensorProto.FLOAT8E5M2FNUZ,
    torch.float8_e8m0fnu: TensorProto.FLOAT8E8M0,
    torch.bool: TensorProto.BOOL,
    torch.int64: TensorProto.INT64,
    torch.complex64: TensorProto.COMPLEX64,
}.items():
    whole = values.to(dtype)
    for view in whole, whole.T, whole[2:, 1::3], whole[1].expand(3, 10), whole[3, 4]:
        assert bound(view, kind) == raw(view), (dtype, view.stride())
    assert bound(whole[:0], kind) == b""

parameter, waves = torch.nn.Parameter(values), torch.complex(values, values + 1)
assert bound(parameter, TensorProto.FLOAT) == raw(values)
assert bound(waves.conj(), TensorProto.COMPLEX64) == raw(torch.complex(values, -(values + 1)))
assert bound(waves.conj().imag, TensorProto.FLOAT) == raw(-(values + 1))

assert "meta" in refusal(values.to("meta"))
assert "dense" in refusal(values.to_sparse())
assert "bfloat16" in refusal(values.bfloat16(), TensorProto.FLOAT16)

# As tensors of onnx-ir: the exporter's own class, and onnx-ir's.
for wrap in TorchTensor, tensor_adapters.TorchTensor:
    for tensor in parameter, parameter.T, values.bfloat16():
        wrapped = wrap(tensor)
        assert bound(wrapped, wrapped.dtype) == raw(tensor)
packed = values.to(torch.uint8)
nibbles = TorchTensor(packed.view(torch.float4_e2m1fn_x2))
assert bound(nibbles, TensorProto.FLOAT4E2M1) == raw(packed)


class Wrapper(torch.Tensor):
    """Has no memory of its own, as a sharded or a quantized tensor has none."""

    @classmethod
    def __torch_dispatch__(cls, *_, **__):
        raise NotImplementedError


def with_storage_of(size):
    whole = torch.ones(2000, 1000)
    view = whole[1000:]
    whole.untyped_storage().resize_(size)
    return view


with torch._subclasses.FakeTensorMode():
    fake = torch.empty(2000, 1000)
    unreal = {"fake": fake[:1000], "slice of a fake": fake[1000:]}
unreal |= {
    "meta": torch.empty(2000, 1000, device="meta")[1000:],
    "freed": with_storage_of(0),
    "shrunk": with_storage_of(64),
    "wrapper": torch.Tensor._make_wrapper_subclass(
        Wrapper, (1000, 1000), (1000, 1), storage_offset=10**6
    ),
}
for tensor in unreal.values():
    assert "no memory" in refusal(tensor)
    assert "no memory" in refusal(TorchTensor(tensor))
initializers = [ir.Value(name=name, const_value=TorchTensor(t)) for name, t in unreal.items()]
model = ir.Model(ir.Graph([], [], nodes=[], initializers=initializers), ir_version=10)
assert onnxsize.measure(model).missing_bytes == 4_000_000 * len(unreal)
assert not onnxsize.check(model)
for attempt in onnxsize.plan(model).verify, lambda: saved_bytes(model):
    try:
        attempt()
    except onnxsize.Error as error:
        assert all(f'"{name}"' in str(error) for name in unreal), error
    else:
        raise AssertionError("a tensor with no memory passed")
real = torch.rand(1000, 1000).bfloat16()
saved = saved_bytes(model, tensors=dict.fromkeys(unreal, real), cast=True)
assert {t.raw_data for t in onnx.load_from_string(saved).graph.initializer} == {raw(real.float())}

stream, target = io.BytesIO(), torch.nn.Parameter(torch.zeros(10, 6, dtype=torch.bfloat16))
onnxsize.write_tensor(stream, values.bfloat16().T)
stream.seek(0)
onnxsize.read_tensor(stream, target)
assert torch.equal(target, values.bfloat16().T)
