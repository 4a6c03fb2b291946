"""Saves each pickled model in several ways, and prints a digest of every file that results."""

import hashlib
import pickle
import sys
from pathlib import Path

import onnxsize

EVERYTHING = {"external": "always", "threshold": 0}
OPTIONS = [
    {"external": "never"},
    EVERYTHING,
    {**EVERYTHING, "dedup": True, "align": 7, "shard_size": 1000, "last_resort": True},
]

models, folder = pickle.loads(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2])
for name, model in models:
    for number, options in enumerate(OPTIONS):
        onnxsize.save(model, folder / "out.onnx", **options)
        for path in sorted(folder.iterdir()):
            print(name, number, path.name, hashlib.sha256(path.read_bytes()).hexdigest())
            path.unlink()
