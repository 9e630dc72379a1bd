"""Programs to probe, and ways to probe them."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from gradsense.agent.guard import landlock
from gradsense.agent.protocol import Request
from gradsense.probe.launcher import Launcher
from gradsense.probe.report import Report
from gradsense.probe.run import Launch, Observer

needs_landlock = pytest.mark.skipif(not landlock.version(), reason="the kernel has no Landlock")
both_guards = pytest.mark.parametrize("kernel", [pytest.param(True, marks=needs_landlock), False])

# The cut on line 13 starves the encoder.
MODEL = """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.encoder = nn.Linear(width, 8)
        self.head = nn.Linear(8, 1)

    def forward(self, x):
        hidden = torch.tanh(self.encoder(x))
        hidden = hidden.detach()
        return self.head(hidden)
"""
CUT_LINE = 13
SOUND_MODEL = MODEL.replace("hidden.detach()", "hidden * 2")
LOOP = """
torch.manual_seed(0)
model = Net(3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(5):
    optimizer.zero_grad()
    loss = model(torch.randn(8, 3)).pow(2).mean()
    loss.backward()
    optimizer.step()
"""


class Ran(NamedTuple):
    report: Report
    output: str


def launch(root, code, *, python=sys.executable, timeout=240, launcher=None, cancel=None, **request) -> Ran:
    """Runs `code` as root/train.py under the agent, without static analysis."""
    script = Path(root, "train.py")
    script.write_text(textwrap.dedent(code))
    launcher = launcher or Launcher(os.environ["GRADSENSE_CACHE_DIR"])
    output = []
    report = launcher.run(
        Launch(Request("script", str(script), **request), python, str(root), {}, timeout),
        Observer(on_output=output.append, cancel=cancel),
    )
    return Ran(report, "".join(output))


def run_plainly(root, script="train.py") -> str:
    done = subprocess.run(
        [sys.executable, "-B", script], cwd=root, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


class Probed(NamedTuple):
    status: int
    document: dict
    err: str

    @property
    def faults(self):
        """Those that the run itself showed."""
        diagnostics = self.document["diagnostics"]
        return [
            (d["path"], d["line"])
            for d in diagnostics
            if d["severity"] != "info" and "probe" in d["evidence"]
        ]

    @property
    def run(self):
        return self.document["probe"]

    @property
    def flow(self):
        return {row["module"]: row["status"] for row in self.run["flow"]}


def command(project, *args, env=None):
    """Unlike `project.run`, allows the probed program its tracebacks."""
    return subprocess.run(
        [sys.executable, "-m", "gradsense", "probe", "--timeout", "280", *args],
        cwd=project.root,
        env=os.environ | {"OMP_NUM_THREADS": "1", "VIRTUAL_ENV": "", "CONDA_PREFIX": ""} | (env or {}),
        capture_output=True,
        text=True,
        timeout=900,
    )


def probe(project, *args, env=None) -> Probed:
    done = command(project, "--output-format", "json", *args, env=env)
    assert done.stdout, done.stderr
    return Probed(done.returncode, json.loads(done.stdout), done.stderr)


def tree(root) -> dict:
    """Everything about the files under `root` that a program could change."""
    found = {}
    for path in Path(root).rglob("*"):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        found[str(path.relative_to(root))] = (content, status.st_mode, status.st_mtime_ns)
    return found


def untouched_by(root, code, **options) -> Ran:
    (root / "train.py").touch()
    before = tree(root)
    ran = launch(root, code, **options)
    assert {**tree(root), "train.py": None} == {**before, "train.py": None}
    return ran


def same_as_plainly(root, code, **options) -> Report:
    """The program changes nothing, and prints what it would in a copy of its folder."""
    report, output = untouched_by(root, code, **options)
    twin = shutil.copytree(root, root.with_name("twin"), symlinks=True)
    assert output.splitlines() == run_plainly(twin).splitlines()
    assert report.ending == "finished"
    return report


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid) -> bool:
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")
