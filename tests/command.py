"""Runs the installed `gradsense` command on files in a scratch folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

EXECUTABLE = shutil.which("gradsense", path=os.path.dirname(sys.executable))

CLEAN = "import torch\n\nx = torch.ones(3, requires_grad=True)\n"
# An info finding on line 4, with a safe fix.
READ = CLEAN + "print(x.data)\n"
READ_FIXED = CLEAN + "print(x.detach())\n"
# An error on line 9, with an unsafe fix.
CUT = """\
import torch
from torch import nn

model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    optimizer.zero_grad()
    out = model(torch.randn(8, 3))
    loss = out.data.pow(2).mean()
    loss.backward()
    optimizer.step()
"""


class Done(NamedTuple):
    status: int
    out: str
    err: str


class Project:
    def __init__(self, root: Path):
        self.root = root

    def write(self, files: dict[str, str | bytes]):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def read(self, name: str) -> str:
        return (self.root / name).read_bytes().decode()

    def run(self, *args: str, stdin: bytes = b"", env=None, cwd: str = ".", executable=EXECUTABLE) -> Done:
        inherited = {key: value for key, value in os.environ.items() if not key.endswith("_COLOR")}
        done = subprocess.run(
            [executable, *args],
            cwd=self.root / cwd,
            input=stdin,
            env=inherited | {"PYTHONUTF8": "1"} | (env or {}),
            capture_output=True,
            timeout=300,
        )
        streams = (done.stdout, done.stderr)
        out, err = (stream.decode(errors="replace").replace(os.linesep, "\n") for stream in streams)
        assert "Traceback" not in err or args[0] == "probe", err  # which shows the program's own
        return Done(done.returncode, out, err)

    def check(self, *args: str, **how) -> Done:
        return self.run("check", *args, **how)

    def report(self, *args: str, **how):
        done = self.check("--output-format", "json", *args, **how)
        assert done.status in (0, 1), done.err
        return json.loads(done.out)

    def found(self, *args: str, **how) -> list[tuple[str, int, str]]:
        diagnostics = self.report(*args, **how)["diagnostics"]
        return [(Path(found["path"]).as_posix(), found["line"], found["rule"]) for found in diagnostics]

    def files_with_findings(self, *args: str, **how) -> list[str]:
        return [path for path, _, _ in self.found(*args, **how)]


def notebook(*cells, as_lines=True, **metadata) -> dict:
    """A cell is its code, or a whole dictionary."""

    def code(text):
        source = text.splitlines(keepends=True) if as_lines else text
        return {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": [], "source": source}

    return {
        "cells": [code(cell) if isinstance(cell, str) else cell for cell in cells],
        "metadata": metadata,
        "nbformat": 4,
        "nbformat_minor": 4,
    }
