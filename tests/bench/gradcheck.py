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

layer = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.1, batch_first=True)
model = nn.Sequential(nn.Embedding(1000, 256), nn.TransformerEncoder(layer, 4), nn.Linear(256, 1000))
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


def measure():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(PROGRAM)
        whole, printed = timed(folder, "train.py")
        probe = ("-m", "gradsense", "probe", "train.py", "--steps", str(STEPS))
        (without, _), (with_it, report) = timed(folder, *probe), timed(folder, *probe, "--gradcheck")
    if "agrees with finite differences" not in report:
        raise SystemExit(f"the benchmark's step was not found correct:\n{report}")
    step, start_up = float(printed) / STEPS, whole - float(printed)
    measured = (
        f"{(with_it - without - start_up) / step:.0f} steps of {step:.2f} s, and {start_up:.1f} s to start"
    )
    return [("gradcheck of a correct step, 3.7 million parameters", measured, "at most 25 steps")]
