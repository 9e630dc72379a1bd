"""The rows of the benchmark for `check` and `map` on public repositories. CLONES says where they are."""

import os
import subprocess
import sys
from pathlib import Path

import ecosystem
from accepted import rows
from bench.check import check
from ecosystem.clones import Clones

# Research code often has a file that does not parse.
PARSE = """
import ast, contextlib, pathlib, sys, time
texts = [path.read_bytes() for path in pathlib.Path(sys.argv[1]).rglob("*.py")]
start = time.process_time()
for text in texts:
    with contextlib.suppress(SyntaxError, ValueError):
        ast.parse(text)
print(time.process_time() - start)
"""


def measure():
    clones, costs = Clones(os.environ.get("CLONES", "")), []
    for row in rows(Path(ecosystem.__path__[0], "repos.tsv")):
        if clones.has(row["repo"], row["sha"]):
            with clones.tree(row["repo"], row["sha"]) as folder:
                for notebook in folder.rglob("*.ipynb"):
                    notebook.unlink()
                floor = float(subprocess.check_output([sys.executable, "-W", "ignore", "-c", PARSE, folder]))
                costs.append((check(folder, repeats=1).cpu, floor))
    if not costs:
        yield "research repositories", "none is in CLONES", ""
        return
    spent, floor = map(sum, zip(*costs, strict=True))
    slow = sum(ours > max(0.3, 25 * parsing) for ours, parsing in costs)
    times = sorted(ours for ours, _ in costs)
    yield (
        f"check, {len(costs)} research repositories",
        f"{spent:.0f} s, {spent / floor:.1f}x ast.parse",
        "at most 10x",
    )
    yield "those over 25x and 0.3 s", str(slow), "none"
    yield "the median and the slowest", f"{times[len(times) // 2]:.2f} s and {times[-1]:.1f} s", ""
