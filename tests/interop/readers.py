"""What protobuf, onnx and ONNX Runtime say of a model. Nothing here uses the library."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, numpy_helper

LIMIT = 2**31 - 1 - 16
DATA_FIELDS = [f.name for f in TensorProto.DESCRIPTOR.fields if f.name.endswith("_data")]
KNOWN_TYPES = set(TensorProto.DataType.values()) - {TensorProto.UNDEFINED, TensorProto.STRING}
WITHOUT_TENSORS = {"ValueInfoProto", "TypeProto", "StringStringEntryProto", "OperatorSetIdProto"}
QUIET = 4  # ONNX Runtime's log level "fatal"

ort.set_default_logger_severity(QUIET)


def parse(path):
    """The model as it is in its file, with no data loaded."""
    return onnx.ModelProto.FromString(path.read_bytes())


def tensors(message):
    """Every tensor, found by reflection so that no place can be forgotten."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type and field.message_type.name not in WITHOUT_TENSORS:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from tensors(child)


def keys(tensor):
    return {entry.key: entry.value for entry in tensor.external_data}


def is_external(tensor):
    return tensor.data_location == TensorProto.EXTERNAL


def external_names(model):
    return {tensor.name for tensor in tensors(model) if is_external(tensor)}


def raw_bytes(tensor, folder):
    """A tensor's contents as raw_data, wherever they are stored."""
    if is_external(tensor):
        copy = TensorProto()
        copy.CopyFrom(tensor)
        onnx.external_data_helper.load_external_data_for_tensor(copy, str(folder))
        return copy.raw_data
    if tensor.HasField("raw_data"):
        return tensor.raw_data
    return numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data


def meaning(model, folder=None, read=raw_bytes):
    """A copy with every tensor raw and inline: equal for models that differ only in storage."""
    copy = type(model)()
    copy.CopyFrom(model)
    for tensor in tensors(copy):
        if tensor.data_type in KNOWN_TYPES or is_external(tensor):
            raw = read(tensor, folder)
            for field in DATA_FIELDS:
                tensor.ClearField(field)
            tensor.raw_data = raw
        tensor.ClearField("data_location")
    return copy


def same_meaning(path, model):
    """Compares bytes, so that unknown fields and NaNs count."""
    found = meaning(parse(path), path.parent)
    return found.SerializeToString() == meaning(model).SerializeToString()


def session(path, **settings):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = QUIET
    for name, value in settings.items():
        setattr(options, name, value)
    return ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def run(path, **inputs):
    return session(path).run(None, inputs)


def run_from_buffers(path, names):
    """Gives ONNX Runtime the model and these data files as bytes, and no path to find them by."""
    options = ort.SessionOptions()
    options.log_severity_level = QUIET
    buffers = [np.fromfile(path.parent / name, np.uint8) for name in names]
    if buffers:
        sizes = [each.size for each in buffers]
        options.add_external_initializers_from_files_in_memory(list(names), buffers, sizes)
    return ort.InferenceSession(path.read_bytes(), options).run(None, {})


def full_check(path):
    onnx.checker.check_model(str(path), full_check=True)


def strict_inference(path):
    onnx.shape_inference.infer_shapes(path.read_bytes(), strict_mode=True, data_prop=True)


READERS = (full_check, strict_inference, run)


def verdicts(path, readers=READERS):
    """What each reader that accepts the model returns, and why the others refuse it."""
    accepted, refused = {}, {}
    for reader in readers:
        try:
            accepted[reader] = reader(path)
        except Exception as error:
            refused[reader] = str(error)
    return accepted, refused


def assert_still_accepted(before, after, readers=READERS):
    """Every reader that takes `before` takes `after`, with equal results. Returns those readers."""
    expected, _ = verdicts(before, readers)
    found, refused = verdicts(after, expected)
    assert not refused
    np.testing.assert_equal(found, expected)
    return set(expected)
