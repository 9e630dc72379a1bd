"""A rewrite that keeps a program's meaning gives no difference, and noise gives no change of size."""

import ast
import math
import random
from pathlib import Path

import pytest

from flow import rewrites
from gradsense.gradient_map import sizes
from gradsense.gradient_map.differences import Comparison, Difference
from gradsense.workspace.comparing.reading import edition
from gradsense.workspace.mapping import Mapper
from gradsense.workspace.workspace import Workspace

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))
TRAINING = """
import torch
from torch import nn
net = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 1))
net[2].requires_grad_(False)
other = nn.Linear(2, 1)
optimizer = torch.optim.SGD([*net.parameters(), *other.parameters()])
for x in torch.randn(3, 8, 2):
    optimizer.zero_grad()
    loss = net(x).mean() + net(x + 1).mean()
    extra = (other(x) * other(x).detach()).mean()
    (loss + extra).backward()
    optimizer.step()
"""


def mapped(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    workspace = Workspace()
    mapper, paths = Mapper(workspace, lambda done: None), [str(folder / name) for name in files]
    maps, results = (
        [one._replace(program=Path(one.program).name) for one in read(paths)]
        for read in (mapper.maps, mapper.results)
    )
    assert not mapper.problems
    return edition(maps, workspace.source, results)


def rewritten(text, others=""):
    for rewrite in rewrites.IN_PLACE:
        tree = ast.parse(text)
        rewrite(tree, random.Random(text), others)
        yield rewrite.__name__, {"train.py": ast.unparse(tree)}
    tree = ast.parse(text)
    parts = rewrites.split_off_definitions(tree)
    yield "split", {"parts_.py": ast.unparse(parts), "train.py": ast.unparse(tree)}


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_rewrites_give_no_difference(path, tmp_path):
    plain = mapped(tmp_path / "plain", {"train.py": path.read_text()})
    for name, files in rewritten(path.read_text()):
        other = mapped(tmp_path / name, files)
        for comparison in (Comparison(plain, other), Comparison(other, plain)):
            assert (name, comparison.differences) == (name, [])
            assert comparison.compared


@pytest.mark.parametrize(
    "edits",
    [
        {"loss = net(x).mean() + net(x + 1).mean()": "a=net(x).mean(); b=net(x + 1).mean(); loss=a+b"},
        {"(loss + extra).backward()": "loss.backward(); extra.backward()"},
        {"other(x).detach()": "other(x).data"},
        {
            "2), nn.ReLU(), nn.Linear(2, 2)": "2), nn.ReLU(), nn.Identity(), nn.Identity(), nn.Linear(2, 2)",
            "t[2]": "t[4]",
        },
        {"optimizer = ": "both = nn.ModuleDict({'first': net, 'second': other})\noptimizer = "},
    ],
)
def test_refactorings_give_no_difference(edits, tmp_path):
    text = TRAINING
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    before, now = mapped(tmp_path / "a", {"train.py": TRAINING}), mapped(tmp_path / "b", {"train.py": text})
    assert Comparison(before, now).differences == Comparison(now, before).differences == []


def found_in_noise(chance, factor, noise):
    blank = Difference("state", "loss", "", "reaches", "reaches", None)
    pairs = [
        {("loss", str(n), 0): sizes.Ratio(blank, chance.gauss(math.log(factor), noise), 0) for n in range(20)}
        for _ in range(4)
    ]
    return len(list(sizes.changes(pairs)))


def test_noise_is_rarely_a_change_and_a_large_factor_is_one():
    chance = random.Random(0)
    assert sum(bool(found_in_noise(chance, 1, 0.5)) for _ in range(1000)) <= 1
    assert all(found_in_noise(chance, 4, 0.1) == 20 for _ in range(100))
