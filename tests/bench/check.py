"""The rows of the benchmark for `gradsense check`, each beside its floor or its peer."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bench.editor import program
from command import EXECUTABLE, notebook
from shapes import USUAL_SIZES

HOME = Path(__file__).parents[2] / ".cache/bench"  # filled by `make bench`
LIBRARIES, UNTUNED, PEER = HOME / "libraries", HOME / "untuned", HOME / "peer/bin/torch-preflight"
# Only the parsing is timed, with the collector off: the lowest floor there is.
PARSE = """
import ast, gc, pathlib, sys, time
gc.disable()
texts = [path.read_bytes() for path in pathlib.Path(sys.argv[1]).rglob("*.py")]
start = time.process_time()
for text in texts:
    ast.parse(text)
print(time.process_time() - start, sum(text.count(b"\\n") for text in texts))
"""
TRAIN = "\nmodel = Net()\nopt = torch.optim.SGD(model.parameters(), lr=0.1)\nfor x in batches:\n"
TRAIN += "    opt.zero_grad()\n    model(x).sum().backward()\n    opt.step()\n"


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def cost(*command, repeats=3, before=lambda: None):
    """The best of a few runs of a whole process and its children."""
    runs = []
    for _ in range(repeats):
        before()
        start = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        assert child.returncode in (0, 1), command
        runs.append(
            Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)
        )
    return Cost(*map(min, zip(*runs, strict=True)))


def check(path, *options, **how):
    return cost(EXECUTABLE, "check", "--no-cache", "--jobs", "1", *options, path, **how)


def against_parsing(name, folder):
    floors = [subprocess.check_output([sys.executable, "-c", PARSE, folder]).split() for _ in range(3)]
    floor, lines = min(float(seconds) for seconds, _ in floors), int(floors[0][1])
    ours = check(folder)
    text = f"{ours.cpu:.2f} s, {ours.cpu / floor:.1f}x ast.parse, {lines / ours.cpu:,.0f} lines a second"
    return ours, (f"check, {name}, {lines:,} lines", text, "at most 6x ast.parse")


def whole_libraries(scratch):
    timm = shutil.copytree(LIBRARIES / "timm", scratch / "one/timm")
    ours, row = against_parsing("timm", timm)
    yield row
    peer = cost(PEER, "check", "--jobs", "1", timm, repeats=1)
    yield "torch-preflight on timm", f"{peer.cpu:.0f} s, {peer.cpu / ours.cpu:.0f}x ours", "over 30x"
    for library in sorted(path for path in UNTUNED.iterdir() if (path / "__init__.py").exists()):
        yield against_parsing(library.name, shutil.copytree(library, scratch / "untuned" / library.name))[1]
    two = check(timm, "--jobs", "2")
    yield "timm with 2 jobs", f"{ours.wall / two.wall:.2f}x faster", "at least 1.7x"
    cached = cost(EXECUTABLE, "check", "--jobs", "1", timm, repeats=4)
    yield (
        "timm again, nothing changed",
        f"{cached.cpu:.2f} s, {ours.cpu / cached.cpu:.0f}x faster",
        "at least 5x",
    )
    everything = shutil.copytree(LIBRARIES, scratch / "all")
    one, two = check(everything, repeats=1), check(everything, "--jobs", "2", repeats=1)
    yield "all the libraries", f"{one.cpu:.1f} s, {one.megabytes:.0f} MB", "under 500 MB"
    yield "all the libraries with 2 jobs", f"{one.wall / two.wall:.2f}x faster", "at least 1.7x"
    for output_format in ("concise", "json", "sarif", "github"):
        yield (
            f"timm as {output_format}",
            f"{check(timm, '--output-format', output_format, repeats=1).cpu:.2f} s",
            "",
        )
    yield "timm with --fix", f"{check(timm, '--fix', repeats=1).cpu:.2f} s", ""


def saved(scratch, name, text):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    (folder / name).write_text(text)
    return folder / name


def single_files(scratch):
    script = saved(scratch, "train.py", program(500))
    ours, peer = check(script, repeats=5), cost(PEER, "check", script)
    text = f"{ours.cpu:.3f} s; torch-preflight {peer.cpu:.2f} s, {peer.cpu / ours.cpu:.0f}x"
    yield "a 500-line script, whole process", text, "at least 10x"
    for lines in (500, 10_000):
        cells = json.dumps(notebook(*program(lines).split("\n\n\n")))
        yield f"a notebook of {lines:,} lines", f"{check(saved(scratch, 'train.ipynb', cells)).cpu:.2f} s", ""


def net(members, forward):
    lines = [
        "import torch",
        "class Net(torch.nn.Module):",
        "    def __init__(self):",
        "        super().__init__()",
    ]
    lines += [f"        self.{name} = torch.nn.Linear(4, 4)" for name in members]
    return "\n".join(
        [*lines, "    def forward(self, x):", *(f"        {line}" for line in forward), "        return x"]
    )


GROWING = {
    "file length": lambda n: program(10 * n),
    "call depth": lambda n: (
        net("a", ["x = f0(self.a(x))"])
        + "".join(f"\ndef f{i}(x): return f{i + 1}(x.relu())" for i in range(n))
        + TRAIN
    ),
    "branches": lambda n: net("a", [f"if x.size({i}) > 1: x = self.a(x)" for i in range(n)]) + TRAIN,
    "graph nodes": lambda n: net("a", ["x = self.a(x).tanh() + x"] * n) + TRAIN,
    "parameters": lambda n: net([f"a{i}" for i in range(n)], [f"x = self.a{i}(x)" for i in range(n)]) + TRAIN,
    "findings": lambda n: "import torch\nw = torch.ones(1)\n" + "print(w.data)\n" * n,
}


def scaling(scratch):
    shapes = [(shape.__name__.replace("_", " "), shape, size) for shape, size in USUAL_SIZES.items()]
    for what, make, size in (*((what, make, 500) for what, make in GROWING.items()), *shapes):
        small, large = (check(saved(scratch, "train.py", make(n))).cpu for n in (size, 10 * size))
        text = f"{small:.2f} s to {large:.2f} s, {large / small:.1f}x"
        yield f"ten times the {what}", text, "at most 12x"


def measure():
    """Rows of what was measured, the result, and its target."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["GRADSENSE_CACHE_DIR"] = str(scratch / "cache")
        for rows in (whole_libraries, single_files, scaling):
            yield from rows(scratch)
