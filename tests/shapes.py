"""Programs that grow in one way, each with a usual size."""

HEAD = """\
import sys, torch
from torch import nn
m = nn.Linear(3, 3); opt = torch.optim.SGD(m.parameters(), .1); x = torch.randn(2, 3)
"""


def elifs(n):
    arms = "".join(f"elif k == '{i}': x = m(x) * {i}\n" for i in range(n))
    train = "opt.zero_grad(); x.sum().backward(); opt.step()\n"
    return f"{HEAD}k = sys.argv[1]\nif k == 'a': x = m(x)\n{arms}{train}"


def overwriting_layers(n):
    made = "".join(f"        self.l{i} = nn.Linear(3, 3)\n" for i in range(n))
    used = "".join(f"        v{i + 1} = self.l{i}(v{i}).relu_(); v{i + 1} += v{i}\n" for i in range(n))
    build = f"    def __init__(self):\n        super().__init__()\n{made}"
    return f"{HEAD}class G(nn.Module):\n{build}    def forward(self, v0):\n{used}        return v{n}\n"


def faulty_loops(n):
    return HEAD + "for b in range(9):\n    loss = m(x).data.sum()\n    loss.backward()\n    opt.step()\n" * n


def uncleared_steps(n):
    return HEAD + "loss = m(x).sum()\nloss.backward()\nopt.step()\n" * n


USUAL_SIZES = {elifs: 90, overwriting_layers: 125, faulty_loops: 100, uncleared_steps: 200}
