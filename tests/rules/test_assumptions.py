"""A finding that rests on an assumption names it, and is no error."""

from gradsense.flow import roots
from repairing import findings

BLOCK = """
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)

    def forward(self, x):
        out = self.mix(x).relu()
        out += x
        return out
"""
LOOP = """
import torch

net = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(3, 8, 4):
    net(x).sum().backward()
    optimizer.step()
"""


def test_a_module_that_nothing_trains_gets_a_warning():
    [found] = findings(BLOCK)
    assert found.severity == "warning"
    assert found.message.endswith("raises (when `Block` is used in training)")


def test_the_same_module_gets_an_error_once_it_is_trained():
    [found] = findings(BLOCK + "Block()(torch.ones(4)).sum().backward()\n")
    assert found.severity == "error"
    assert found.message.endswith("raises")


def test_no_error_rests_on_an_exhausted_budget(monkeypatch):
    program = LOOP + "def report():\n" + "    print(net.bias.shape)\n" * 100 + "report()\nreport()\n"
    assert [(found.rule, found.severity) for found in findings(program)] == [("missing-zero-grad", "error")]
    monkeypatch.setitem(roots.FUEL, "program", (50, 0))
    monkeypatch.setattr(roots, "FUEL_PER_LINE_OF_PROGRAM", 0)
    [found] = findings(program)
    assert found.severity == "warning"
    assert found.message.endswith("(judging by the part of the program that was read)")
