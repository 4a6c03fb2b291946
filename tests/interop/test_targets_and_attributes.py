"""The buffers target, and operators' attributes under the last resort, run in ONNX Runtime."""

import numpy as np
import places
import pytest
import readers
from making import from_text, values, write
from saving import EVERYTHING, problems, refusal, save

BUFFERS = ("--target", "buffers")


@pytest.mark.parametrize("place", places.ALL)
def test_a_model_saved_for_buffers_runs_from_them(cli, tmp_path, place):
    source = write(tmp_path / "m.onnx", places.ALL[place](), external={"w"})
    loads = place in places.FROM_BUFFERS
    assert loads == (not problems(cli, source, *BUFFERS)[0])
    saved = save(cli, source, *EVERYTHING, *BUFFERS)
    assert (saved.reason("w") == "target") == (not loads)
    found = readers.run_from_buffers(saved.path, saved.data_files)
    np.testing.assert_equal(found, readers.run(source))


def test_a_tree_ensemble_fits_with_the_last_resort(cli, tmp_path):
    trees = 3000
    source = write(tmp_path / "m.onnx", places.tree_ensemble(trees))
    limit = ("--limit", source.stat().st_size - 10 * trees)
    assert "--last-resort" in refusal(cli, source, *limit)
    assert '"leaves"' in refusal(cli, source, *limit, "--last-resort", *BUFFERS)

    saved = save(cli, source, *limit, "--last-resort")
    assert saved.moved - {"x"} == {"leaves", "w"}
    assert any("before 1.28" in warning for warning in saved.report["warnings"])
    sums = np.where(values("x", 9)[:, None] <= values("w", trees), 1, 2).sum(axis=1)
    np.testing.assert_equal(readers.run(saved.path), [sums])
    errors, warnings = problems(cli, saved.path)
    assert not errors
    assert any("before 1.28" in warning for warning in warnings)


@pytest.mark.parametrize("order", [1, -1])
def test_an_attribute_that_is_also_a_shape_operand_is_the_latter(cli, tmp_path, order):
    uses = [
        "a = Constant<value: tensor = @k>() y = Resize(x, , a)",
        "z = custom.Op<t: tensor = @k>()",
    ]
    proto = from_text(
        "g (float[1,1,3,3] x) => (float[A,B,C,D] y) { y = local.G<k = float[4] s = {1,1,2,2}>(x) }"
        f"FUNCTION G <k> (x) => (y) {{ {' '.join(uses[::order])} }}"
    )
    saved = save(cli, write(tmp_path / "m.onnx", proto), *EVERYTHING)
    assert saved.reason("s") == "shape_operand"
