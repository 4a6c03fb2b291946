"""Runs contenders by turns, each in a fresh process, and judges their figures."""

import json
import shutil
import statistics
import subprocess
from dataclasses import dataclass, field

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

# A contender that has been timed for this long sits out the other rounds, to bound the whole run.
PATIENCE_SECONDS = 5


def size_text(size):
    for unit, name in (GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB"):
        if size >= unit:
            return f"{figure_text(size / unit)} {name}"
    return f"{size:.0f} B"


def seconds_text(seconds):
    return f"{figure_text(seconds)} s" if seconds >= 1 else f"{figure_text(seconds * 1e3)} ms"


def figure_text(figure):
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def times_text(ratio):
    return figure_text(ratio) + "×"


@dataclass
class Contender:
    name: str
    command: list
    verify: object  # called with a run's figures, while its output is there
    prepare: object = None  # called before each run
    runs: list = field(default_factory=list)

    @property
    def times(self):
        return [run["seconds"] for run in self.runs]

    @property
    def seconds(self):
        return statistics.median(self.times)

    def median(self, figure):
        return statistics.median(r[figure] for r in self.runs) if figure in self.runs[0] else None

    def most(self, figure):
        return max(run[figure] for run in self.runs) if figure in self.runs[0] else None


@dataclass
class Target:
    what: str
    measured: str
    goal: str = ""
    met: object = None  # None for a figure that is only reported


def at_least(what, figure, goal, text=times_text):
    return Target(what, text(figure), "≥ " + text(goal), figure >= goal)


def at_most(what, figure, goal, text=times_text):
    return Target(what, text(figure), "≤ " + text(goal), figure <= goal)


def faster(ours, peer, goal):
    return at_least(f"speed against {peer.name}", peer.seconds / ours.seconds, goal)


def fastest(peers):
    return min(peers, key=lambda peer: peer.seconds)


def ahead(ours, peers, goal=1):
    peer = fastest(peers)
    return at_least(
        f"speed against the fastest peer, {peer.name}", peer.seconds / ours.seconds, goal
    )


def slower(ours, peer, goal):
    return at_most(f"time of {ours.name} against {peer.name}", ours.seconds / peer.seconds, goal)


def within(ours, goal):
    return at_most("added memory", ours.most("memory"), goal, size_text)


@dataclass
class Row:
    work: str
    contenders: list
    targets: list


def race(contenders, rounds, outputs, environment):
    """Each round starts with the next contender, so that none always follows the same one."""
    for turn in range(rounds):
        first = turn % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            if sum(contender.times) > PATIENCE_SECONDS:
                continue
            outputs.mkdir()
            try:
                if contender.prepare:
                    contender.prepare()
                command = [str(word) for word in contender.command]
                figures = json.loads(subprocess.check_output(command, env=environment))
                if not isinstance(figures, dict):  # a program may print its seconds alone
                    figures = {"seconds": figures}
                contender.verify(figures)
            finally:
                shutil.rmtree(outputs)
            contender.runs.append(figures)
    return contenders
