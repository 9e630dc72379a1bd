"""Small programs that the tests edit."""

from pathlib import Path

# One finding, on line 4, with a safe fix.
DATA_READ = """\
import torch

weights = torch.ones(3, requires_grad=True)
print(weights.data)
"""

# A saturated sigmoid on line 12, which only a run shows, and a `.data` read on line 24.
SATURATED = (Path(__file__).parents[1] / "editors/project/train.py").read_text()

# On line 12 `self.encode` loses its gradient.
CUT = SATURATED.replace("torch.sigmoid(self.encode(pixels))", "self.encode(pixels).data")
CUT = CUT.replace(" * 65535", "").replace("    print(loss.data)\n", "")

# Harmless alone: only its caller shows that the helper is given a tensor whose gradient is wanted.
HELPER = """\
def rescale(value):
    return value.detach() * 2
"""
CALLER = """\
import torch
from helper import rescale
from torch import nn

encode, head = nn.Linear(2, 2), nn.Linear(2, 1)
optimizer = torch.optim.SGD([*encode.parameters(), *head.parameters()], lr=0.1)
for _ in range(3):
    optimizer.zero_grad()
    head(rescale(encode(torch.rand(4, 2)))).sum().backward()
    optimizer.step()
"""

SLOW = (
    "import sys, torch\n"
    "model, x, kind = torch.nn.Linear(3, 3), torch.randn(2, 3), sys.argv[1]\n"
    "optimizer = torch.optim.SGD(model.parameters(), 0.1)\n"
    "if kind == 'a': x = model(x)\n"
    + "".join(f"elif kind == '{arm}': x = model(x) * {arm}\n" for arm in range(900))
    + "optimizer.zero_grad(); x.sum().backward(); optimizer.step()\n"
)
