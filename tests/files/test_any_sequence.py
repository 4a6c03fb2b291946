"""Random saves, edits, shares, renames, copies, kills and races in a tree of folders.

After each step onnx reads every model. One that the step did not save must give what it gave
before, or fail as it did. ONNXSIZE_STEPS=100000 makes the slow test run that many steps, and
ONNXSIZE_SEED is the seed of its first sequence.
"""

import collections
import errno
import os
import random
import shutil
import signal

import numpy as np
import onnx
import pytest
from file_sets import make_model, nth, write_model
from onnx import numpy_helper

STEPS_IN_A_SEQUENCE = 12
FOLDERS = ["", "", "", "sub/", "sub/", "sub/deep/"]
NAMES = ["a.onnx", "a.onnx", "b.onnx", "c.onnx"]
BACKUPS = [".bak", ".old.onnx"]
LOCATIONS = ["w.bin", "a.onnx.data", "b.onnx.data", "sub/w.bin", "sub/a.onnx.data", "w.safetensors"]
CALLS = ["rename"] * 6 + ["flock", "unlink", "opendir", "pwrite64", "fsync"]
# A few tensors, so that models often have equal ones, and files that differ only in part.
TENSORS = [np.full(300, value, np.float32) for value in range(1, 4)]
BROKEN = None


class Anything:
    """The weights of a model that refers to files which the library could not know."""

    def __contains__(self, _):
        return True


def read(path):
    try:
        tensors = onnx.load(path, format="protobuf").graph.initializer
        return tuple((t.name, numpy_helper.to_array(t).tobytes()) for t in tensors) or BROKEN
    except Exception:
        return BROKEN


def frozen(arrays):
    return tuple((name, array.tobytes()) for name, array in arrays.items())


class Tree:
    def __init__(self, root, seed, faults, onnxsize, seen):
        self.root, self.faults, self.onnxsize, self.seen = root / "tree", faults, onnxsize, seen
        self.fresh = root / "fresh"
        self.random = random.Random(seed)
        self.story = [f"seed {seed}"]
        self.models = {}  # every path that ever held one, to what it gives now
        self.pending = {}  # path to what a killed save may yet put there
        shutil.rmtree(self.root, ignore_errors=True)
        (self.root / "sub" / "deep").mkdir(parents=True)

    # ---- Choosing

    def any_path(self):
        if self.pending and self.random.random() < 0.25:
            return self.random.choice(list(self.pending))
        return self.random.choice(FOLDERS) + self.random.choice(NAMES)

    def present(self):
        there = [path for path in self.models if (self.root / path).exists()]
        return self.random.choice(there) if there else None

    def new_weights(self):
        count = self.random.randint(1, 3)
        return {f"w{i}": self.random.choice(TENSORS) for i in range(count)}

    def a_save(self, target, may_be_direct=True):
        """The command's arguments, and the model of the tree that it reads or else its weights."""
        choose, chance = self.random.choice, self.random.random
        source = choose([None, self.present(), self.present(), target])
        options = choose(
            [
                [],
                ["--external", "always"],
                ["--external", "always"],
                ["--shard-size", "1300"],
                ["--location", choose(LOCATIONS)],
                ["--no-copy"],
                ["--keep-refs"],
                ["--share", self.root / (self.present() or target)],
                ["--share", self.root / (self.present() or target)],
            ]
        )
        options += ["--prune"] * (chance() < 0.4) + ["--align", "256"] * (chance() < 0.15)
        options += ["--direct"] * (may_be_direct and chance() < 0.1)
        if source is None:
            arrays = self.new_weights()
            path = write_model(self.fresh / f"{may_be_direct}.pb", arrays)
            source = frozen(arrays)
        else:
            path = self.root / source
        return ["save", path, "-o", self.root / target, "-q", *options], source

    def results(self, arguments, source, target):
        """What a save may give if it succeeds, as the tree is now."""
        if not isinstance(source, str):
            return [source]
        now = [self.models.get(source, BROKEN)]
        if source == target and source in self.pending:
            if isinstance(self.pending[source], Anything):
                return Anything()
            now += self.pending[source]
        if BROKEN in now and ((self.root / source).exists() or len(now) > 2):
            return Anything()  # onnx refuses some of it, and a save may repair or adopt that
        return now if "--keep-refs" not in arguments else self.kept(now, source, target)

    def kept(self, weights, source, target):
        """In another folder, kept references can lead to nothing."""
        return weights + [BROKEN] * (os.path.dirname(source) != os.path.dirname(target))

    # ---- Checking

    def check(self, what, allowed):
        """`allowed` has what each model that was being saved may give."""
        self.story.append(what)
        for path in {**self.models, **allowed}:
            now = read(self.root / path)
            wanted = allowed.get(path, [self.models.get(path)])
            assert now in wanted, "\n".join([*self.story, f"{path} has changed"])
            self.models[path] = now

    def unchanged(self, target):
        """What a path may hold after a save that failed, which may have finished a killed one."""
        return either([self.models.get(target, BROKEN)], self.pending.get(target, []))

    def settle(self, target, results):
        """Notes whether a stage is left at a path, and what it may hold."""
        folder, name = os.path.split(target)
        if (self.root / folder / f".{name}.onnxsize-save" / "names").exists():
            self.pending[target] = either(self.pending.get(target, []), results)
        else:
            self.pending.pop(target, None)

    def check_save(self, arguments, target, results, done, others=()):
        assert done.returncode in (0, 1, 2, -signal.SIGKILL), (self.story, done)
        allowed = results if done.returncode == 0 else self.unchanged(target)
        harmed = getattr(done, "upset", False) and done.returncode
        if harmed:
            allowed = either(allowed, results, [BROKEN])
        was_pending = target in self.pending and self.models[target] is BROKEN
        self.check(f"{describe(arguments)} -> {done.returncode}", {**dict(others), target: allowed})
        self.settle(target, results if harmed else [])
        self.seen["saved" if done.returncode == 0 else "upset" if harmed else "refused"] += 1
        self.seen["recovered"] += was_pending and target not in self.pending

    def look_again(self, what):
        """After something that another program did, which nobody answers for."""
        self.check(what, dict.fromkeys(self.models, Anything()))

    # ---- The library's steps

    def save(self, **fault):
        target = self.any_path()
        arguments, source = self.a_save(target)
        results = self.results(arguments, source, target)
        done = self.faults.run(arguments, **fault)
        done.upset = bool(fault)
        self.check_save([*arguments, fault], target, results, done)

    def kill(self):
        self.save(how=-signal.SIGKILL, **nth(self.random.choice(CALLS), self.random.randint(1, 5)))

    def fail(self):
        self.save(how=errno.EIO, **nth(self.random.choice(CALLS), self.random.randint(1, 5)))

    def race(self):
        """One save is held at a call while another, to a different path, runs to its end."""
        first, second = self.any_path(), self.any_path()
        if first == second:
            return
        slow, slow_source = self.a_save(first, may_be_direct=False)
        quick, quick_source = self.a_save(second)
        stop = nth(
            self.random.choice([*CALLS, *["flock", "pwrite64"] * 3]), self.random.randint(1, 3)
        )
        slow_results = self.results(slow, slow_source, first)
        before = self.unchanged(first)
        in_flux = {first: either(before, slow_results, [BROKEN])}
        with self.faults.stopped(slow, must_stop=False, **stop) as process:
            self.check(f"held at {stop}: {describe(slow)}", in_flux)
            results = self.results(quick, quick_source, second)
            self.check_save(quick, second, results, self.faults.run(quick), in_flux)
        if slow_source == second:
            slow_results = either(slow_results, self.results(slow, slow_source, first))
        self.check(
            f"let go -> {process.returncode}",
            {first: before if process.returncode else slow_results},
        )
        self.settle(first, [])
        self.seen["raced"] += 1

    def in_python(self, what, target, weights, action):
        try:
            action()
            allowed = [weights]
        except self.onnxsize.Error:
            allowed = self.unchanged(target)
        self.check(f"{what} {target}", {target: allowed})
        self.settle(target, [])
        self.seen[what] += allowed == [weights]

    def edit(self):
        """A detached model gets one new tensor, and is saved back or elsewhere."""
        source = self.present()
        if not source or self.models[source] is BROKEN:
            return
        target = self.random.choice([source, source, self.any_path()])
        tensor = self.random.choice(TENSORS).tobytes()
        options = {"prune": self.random.random() < 0.5, "no_copy": self.random.random() < 0.3}

        def action():
            proto, weights = self.onnxsize.detach(self.root / source)
            proto.graph.initializer[0].raw_data = tensor
            self.onnxsize.save(proto, self.root / target, weights=weights, sync=False, **options)

        self.in_python("edited", target, (("w0", tensor), *self.models[source][1:]), action)

    def write(self):
        target, arrays = self.any_path(), self.new_weights()
        options = {
            "prune": self.random.random() < 0.5,
            "shard_size": self.random.choice([None, 1300]),
        }

        def action():
            proto = make_model(arrays)
            with self.onnxsize.Writer(self.root / target, sync=False, **options) as out:
                for tensor in proto.graph.initializer:
                    tensor.CopyFrom(out.add(tensor.name, arrays[tensor.name]))
                out.commit(proto)

        self.in_python("written", target, frozen(arrays), action)

    # ---- What people do meanwhile

    def move(self):
        source = self.present()
        target = self.random.choice([f"{source}{self.random.choice(BACKUPS)}", self.any_path()])
        if not source or (self.root / target).exists():
            return
        how = self.random.choice([os.rename, shutil.copy])
        how(self.root / source, self.root / target)
        data = self.root / f"{source}.data"
        if (
            data.exists()
            and not (self.root / f"{target}.data").exists()
            and self.random.random() < 0.4
        ):
            how(data, self.root / f"{target}.data")
            self.pending = dict.fromkeys(self.pending, Anything())
        self.models[target] = BROKEN
        self.lose_sight(f"{how.__name__} {source} {target}")

    def delete(self):
        files = sorted(p for p in self.root.rglob("*") if p.is_file() and "-save" not in str(p))
        if files:
            victim = self.random.choice(files)
            victim.unlink()
            self.lose_sight(f"delete {victim.relative_to(self.root)}")

    def lose_sight(self, what):
        """A killed save's model may have lost a file that it refers to."""
        self.pending = {path: either(results, [BROKEN]) for path, results in self.pending.items()}
        self.look_again(what)

    def run(self, steps):
        kinds = {self.save: 8, self.kill: 4, self.race: 3, self.move: 3}
        kinds |= {self.fail: 1, self.edit: 1, self.write: 1, self.delete: 1}
        for step in self.random.choices(list(kinds), list(kinds.values()), k=steps):
            step()


def either(*choices):
    if any(isinstance(choice, Anything) for choice in choices):
        return Anything()
    return [weights for choice in choices for weights in choice]


def describe(arguments):
    return " ".join(str(word).rpartition("/tree/")[2] for word in arguments)


def run_sequences(seeds, faults, onnxsize, tmp_path):
    seen = collections.Counter()
    for seed in seeds:
        # A few sequences are long, so that their folders get crowded.
        steps = STEPS_IN_A_SEQUENCE * (5 if seed % 20 == 19 else 1)
        Tree(tmp_path, seed, faults, onnxsize, seen).run(steps)
        seen["steps"] += steps
    print(dict(seen))
    return seen


def test_no_step_changes_another_model(faults, onnxsize, tmp_path):
    seen = run_sequences(range(20), faults, onnxsize, tmp_path)
    assert all(seen[kind] for kind in ("saved", "refused", "upset", "raced", "edited", "written"))


@pytest.mark.slow
def test_no_step_of_many_sequences_changes_another_model(faults, onnxsize, tmp_path):
    steps = int(os.environ.get("ONNXSIZE_STEPS", 2880))
    twenties = -(-steps // (24 * STEPS_IN_A_SEQUENCE))
    first = int(os.environ.get("ONNXSIZE_SEED", 20))
    seen = run_sequences(range(first, first + 20 * twenties), faults, onnxsize, tmp_path)
    assert seen["steps"] >= steps and seen["saved"] > steps / 4 and seen["recovered"] > steps / 500
