"""The rows of the benchmark for `map` and `probe --models`, each on a small and a large input."""

import tempfile
from pathlib import Path

from bench.check import LIBRARIES, TRAIN, check, cost, net, saved
from command import EXECUTABLE

CLASS = """
class Block{number}(nn.Module):
    def __init__(self, width: int = 8):
        super().__init__()
        self.project, self.norm = nn.Linear(width, width), nn.LayerNorm(width)

    def forward(self, x):
        return x + self.norm(self.project(x)).relu()
"""


def mapped(what, path):
    ours, floor = cost(EXECUTABLE, "map", path).cpu, check(path).cpu
    return f"map, {what}", f"{ours:.2f} s, {ours / floor:.1f}x check", ""


def models(scratch, count):
    text = "from torch import nn\n" + "".join(CLASS.format(number=number) for number in range(count))
    spent = cost(EXECUTABLE, "probe", "--models", saved(scratch, "blocks.py", text), repeats=1)
    return (
        f"probe --models, {count} small classes",
        f"{spent.wall:.1f} s, {count / spent.wall:.1f} a second",
        "",
    )


def measure():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for layers in (4, 400):
            text = net([f"a{i}" for i in range(layers)], [f"x = self.a{i}(x)" for i in range(layers)]) + TRAIN
            yield mapped(f"{layers} layers", saved(scratch, "train.py", text))
        yield mapped("stable-baselines3", LIBRARIES / "stable_baselines3")
        yield from (models(scratch, count) for count in (2, 200))
