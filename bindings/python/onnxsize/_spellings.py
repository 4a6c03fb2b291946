"""The options' names in the library's messages, for those that onnxsize.h names otherwise."""

import ctypes

_KEYWORDS = {
    "ONNXSIZE_PLAN_LAST_RESORT": "last_resort",
    "ONNXSIZE_PLAN_KEEP_REFS": "keep_refs",
    "ONNXSIZE_PLAN_DEDUP": "dedup",
    "ONNXSIZE_PLAN_FILE_PER_TENSOR": "file_per_tensor",
    "ONNXSIZE_PLAN_NO_COPY": "no_copy",
    "ONNXSIZE_WRITE_FORCE": "force",
    "ONNXSIZE_WRITE_DIRECT": "direct",
    "ONNXSIZE_WRITE_PRUNE": "prune",
    "onnxsize_model_set_folder": "base_dir",
    "onnxsize_model_set_folder's `allowed`": "allowed_dir",
    "ONNXSIZE_PLAN_ADDRESSES": "addresses",
    "onnxsize_model_attach": "weights=",
    "onnxsize_model_detach": "the proto from detach(model, as_inputs=True)",
    "ONNXSIZE_ATTACH_EDITED": "strict=False",
    "ONNXSIZE_PAYLOAD_CAST": "cast=True",
    "ONNXSIZE_ATTACH_CAST": "cast=True",
    "ONNXSIZE_PAYLOAD_SATURATE": 'cast="saturate"',
}
_TEXTS = [*(text.encode() for pair in _KEYWORDS.items() for text in pair), None, None]
_TABLE = (ctypes.c_char_p * len(_TEXTS))(*_TEXTS)

SPELLINGS = ctypes.addressof(_TABLE)  # of an array of onnxsize_spelling
