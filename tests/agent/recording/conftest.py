import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from gradsense.findings import Span
from gradsense.probe.decoding import Decoder
from repairing import transcribed

HERE = Path(__file__).parent
PRELUDE = """\
import copy, math, numpy as np, torch
import torch.nn.functional as F
from torch import nn
from torch.optim import SGD, Adam
X, Y = torch.randn(16, 4), torch.randn(16, 1)
def mlp(a=4, b=1): return nn.Sequential(nn.Linear(a, 8), nn.Tanh(), nn.Linear(8, b))
def fit(parameters, loss, steps=6):
    opt = SGD(parameters, lr=0.05)
    for _ in range(steps):
        opt.zero_grad()
        loss().backward()
        opt.step()
"""


def as_sent(observation):
    """In the agent's form, whether the agent or a verdict has found it."""

    def plain(value):
        return value._asdict() if type(value) is Span else list(value) if type(value) is tuple else value

    fields = {name: plain(value) for name, value in observation.fact._asdict().items()}
    return {"fact": type(observation.fact).__name__, "fields": fields, "measured": observation.measured}


class Recording:
    def __init__(self, reply, text):
        assert reply is not None, "the program's process died"
        vars(self).update(reply)
        self.lines = text.splitlines()
        self.transcript = transcribed(self.facts, reply, Decoder())
        self.facts = list(map(as_sent, self.transcript.evidence().observations))
        self.notes = list(self.transcript.report("finished").notes)

    @property
    def found(self):
        return sorted({(fact["fields"]["site"]["line"], fact["fact"]) for fact in self.facts})

    @property
    def marked(self):
        """The lines that end in `# <- Fact`."""
        marks = ((number, line.partition("# <- ")[2]) for number, line in enumerate(self.lines, 1))
        return [(number, mark.split()[0]) for number, mark in marks if mark]

    def text_at(self, span):
        return self.lines[span["line"] - 1][span["column"] - 1 : span["end_column"] - 1]

    def check(self):
        """The facts are those marked, with the `field=value` pairs that follow each mark."""
        assert self.found == self.marked, (self.facts, self.error)
        assert self.notes == []
        assert self.explained or not self.error, self.error
        for fact in self.facts:
            for pair in self.lines[fact["fields"]["site"]["line"] - 1].partition("# <- ")[2].split()[1:]:
                field, _, value = pair.partition("=")
                assert str(fact["fields"][field]) == value, fact


@pytest.fixture(scope="session")
def record_file():
    """Runs a program under a Recorder. RECORDING_PYTHON and RECORDING_DEVICE choose where."""
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    environment = {
        **os.environ,
        "PYTHONPATH": str(HERE.parents[2] / "server" / "gradsense"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONWARNINGS": "ignore",
        "OMP_NUM_THREADS": "1",
        "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # the usual check makes CUDA unusable after a fork
    }
    command = [os.environ.get("RECORDING_PYTHON", sys.executable), str(HERE / "forkserver.py")]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as server:

        def run(path, observed=True, complete=True, device=os.environ.get("RECORDING_DEVICE")):  # noqa: B008
            request = {"path": str(path), "observed": observed, "complete": complete, "device": device}
            print(json.dumps(request), file=server.stdin, flush=True)
            return Recording(json.loads(server.stdout.readline()), path.read_text(encoding="utf-8"))

        yield run


@pytest.fixture
def record(record_file, tmp_path):
    def run(program, **options):
        path = tmp_path / "train.py"
        path.write_text(PRELUDE + textwrap.dedent(program), encoding="utf-8")
        return record_file(path, **options)

    return run
