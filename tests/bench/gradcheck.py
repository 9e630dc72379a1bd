"""What `--gradcheck` adds to a probe of a correct program, in plain steps beyond one more start-up."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

STEPS = 6
PROGRAM = f"""
import time
import torch
from torch import nn

width = {{width}}
layer = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.1, batch_first=True)
model = nn.Sequential(nn.Embedding(1000, width), nn.TransformerEncoder(layer, 4), nn.Linear(width, 1000))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
began = time.process_time()
for _ in range({STEPS}):
    words = torch.randint(1000, (8, 129))
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(words[:, :-1]).flatten(0, 1), words[:, 1:].flatten())
    loss.backward()
    optimizer.step()
print(time.process_time() - began)
"""


def timed(folder, *args):
    """The CPU time of the command and all its processes, and what it printed."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, *args], cwd=folder, env=environment, capture_output=True, text=True, check=True
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done.stdout


def gradcheck(width, size):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(PROGRAM.format(width=width))
        whole, printed = timed(folder, "train.py")
        probe = ("-m", "gradsense", "probe", "train.py", "--steps", str(STEPS))
        (without, _), (with_it, report) = timed(folder, *probe), timed(folder, *probe, "--gradcheck")
    if "agrees with finite differences" not in report:
        raise SystemExit(f"the benchmark's step was not found correct:\n{report}")
    step, start_up = float(printed) / STEPS, whole - float(printed)
    measured = (
        f"{(with_it - without - start_up) / step:.0f} steps of {step:.2f} s, and {start_up:.1f} s to start"
    )
    return f"gradcheck of a correct step, {size} parameters", measured, "at most 25 steps"


def measure():
    return [gradcheck(32, "120,000"), gradcheck(256, "3.7 million")]
