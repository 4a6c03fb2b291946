"""The commands on the page about sharing do what their comments say."""

import re
import shlex

from file_sets import holds, weights, write_model


def test_each_command_stores_what_it_says(root, cli, tmp_path):
    arrays = {**weights(), "tied": weights()["w0"]}
    write_model(tmp_path / "huge.onnx", arrays)
    write_model(tmp_path / "new.onnx", arrays)
    write_model(tmp_path / "encoder.onnx", weights(), ["encoder.onnx.data"] * 3)
    write_model(tmp_path / "m.onnx", arrays, ["gone.bin"] * 4)
    (tmp_path / "gone.bin").rename(tmp_path / "renamed.bin")
    before = set(tmp_path.iterdir())
    commands = re.findall(r"onnxsize (save [^`#\n]+)", (root / "docs/sharing.md").read_text())
    for words in map(shlex.split, commands):
        cli.run(*words, cwd=tmp_path)
        assert holds(tmp_path / words[3], arrays)
    made = set(tmp_path.glob("*.data")) - before
    tensors = {path.name: path.stat().st_size // arrays["w0"].nbytes for path in made}
    assert len(commands) == 6 and tensors == {"lean.onnx.data": 3, "untied.onnx.data": 4}
