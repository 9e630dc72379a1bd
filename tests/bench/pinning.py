"""The rows of the benchmark for `--against` and `expect`, each beside what it builds on."""

import subprocess
import tempfile
import time
from pathlib import Path

import torch

import gradsense
from bench.check import cost
from command import EXECUTABLE

PROGRAM = """
import torch
from torch import nn
model = nn.ModuleList(nn.Linear(4, 4) for _ in range({depth}))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(3):
    optimizer.zero_grad()
    x = torch.randn(8, 4)
    loss = torch.stack([layer(x) for layer in model]).pow(2).mean() / 4
    loss.backward()
    optimizer.step()
"""


def against(command, name, files, depth, target):
    """One of the files has lost its scaling."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"train{number}.py") for number in range(files)]
        for path in paths:
            path.write_text(PROGRAM.format(depth=depth))
        git = ["git", "-C", folder, "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Train"]):
            subprocess.run([*git, *arguments], check=True, capture_output=True)
        paths[0].write_text(paths[0].read_text().replace(" / 4", ""))
        words, repeats = (
            (EXECUTABLE, command, folder if files > 1 else paths[0]),
            3 if command == "map" else 1,
        )
        plain, compared = (cost(*words, *more, repeats=repeats).cpu for more in ((), ("--against", "HEAD")))
    return f"{command} --against, {name}", f"{compared:.2f} s, {compared / plain:.1f}x {command}", target


def expect(depth):
    model, inputs = torch.nn.ModuleList(torch.nn.Linear(4, 4) for _ in range(depth)), torch.randn(8, 4)

    def seconds(context):
        model.zero_grad()
        start = time.process_time()
        with context():
            torch.stack([layer(inputs) for layer in model]).pow(2).mean().backward()
        return time.process_time() - start

    contexts = (lambda: gradsense.watch(quiet=True), lambda: gradsense.expect(trains=model))
    watched, expected = (min(seconds(context) for _ in range(3)) for context in contexts)
    measured = f"{expected * 1e3:.0f} ms, {expected / watched:.1f}x watch"
    return f"expect, one backward, {depth} layers", measured, "at most 2x watch"


def measure():
    """Rows of (what, measured, target)."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield against("map", "one script", 1, 4, "at most 2.5x")
    yield against("map", "200 scripts", 200, 4, "at most 2.5x")
    yield against("probe", "4 layers", 1, 4, "at most 5x")
    yield against("probe", "400 layers", 1, 400, "at most 5x")
    yield from map(expect, (4, 400))
