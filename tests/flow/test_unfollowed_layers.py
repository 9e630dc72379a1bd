"""Weights that a module loses are found from its class alone. Real torch says which are lost."""

import pytest
import torch

from repairing import faults

PARTS = """import torch
from torch import nn

def dense():
    return nn.Sequential(nn.LayerNorm(4), nn.Tanh())

class Part(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = dense()

    def forward(self, x):
        return self.body(x)

class Weightless(nn.Module):
    def forward(self, x):
        return x.tanh()

class Net(nn.Module):
    def __init__(self, depth=2):
        super().__init__()
        {}

    def encode(self, x):
        for part in self.parts:
            x = part(x)
        return x
"""


def lost(text):
    """Whether `parameters()` lacks a weight that the output depends on."""
    names = {}
    exec(text, names)
    net = names["Net"]()
    net.encode(torch.randn(2, 4))
    return not {p for part in net.parts for p in part.parameters()} <= set(net.parameters())


@pytest.mark.parametrize(
    "line",
    [
        "self.parts = [Part() for _ in range(depth)]",
        "self.parts = (Part(), Weightless())",
        "self.parts = []; self.parts += [dense(), dense()]",
        "self.parts = [Weightless() for _ in range(depth)]",
        "self.parts = nn.ModuleList(Part() for _ in range(depth))",
        "self.parts = [Part(), Part()]; self.body = nn.Sequential(*self.parts)",
        "self.parts = [Part(), Part()]; self.parts = nn.ModuleList(self.parts)",
        "self.a, self.b = Part(), Part(); self.parts = [self.a, self.b]",
        "self.parts = [Part(), Part()]; [self.add_module(str(i), p) for i, p in enumerate(self.parts)]",
    ],
)
def test_a_container_that_no_forward_reaches(line):
    text = PARTS.format(line)
    assert faults(text) == [("unregistered-layers", 22)] * lost(text)


@pytest.mark.parametrize(
    "more",
    [
        "    def weights(self):\n        return [w for part in self.parts for w in part.parameters()]",
        "def solver(net):\n    return [w for part in net.parts for w in part.parameters()]",
    ],
)
def test_layers_that_are_gathered_by_hand_are_quiet(more):
    assert not faults(PARTS.format("self.parts = [Part(), Part()]") + more)


def test_a_layer_made_in_a_method_that_an_inherited_forward_calls():
    text = """from torch import nn
class Base(nn.Module):
    def forward(self, x):
        return self.decode(x)
class Net(Base):
    def decode(self, x):
        return nn.Linear(4, 4)(x)
"""
    assert faults(text) == [("layer-in-forward", 7)]


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("self.gain = Parameter(torch.randn(4) * 0.1).to(device)", "converted-parameter"),
        ("self.gain = Parameter(torch.randn(4, device=device) * 0.1).to(device)", None),
        ("gain = Parameter(torch.randn(4)); self.gain = gain.to(device)", "converted-parameter"),
        ("self.gain = torch.randn(4, requires_grad=True).to(device)", "unregistered-tensor"),
        ("self.gain = [Parameter(torch.randn(4)).to(device) for _ in range(2)]", "unregistered-layers"),
    ],
)
def test_a_weight_that_is_moved_to_a_device(line, rule):
    text = f"""import torch
from torch.nn import Parameter
class Net(torch.nn.Module):
    def __init__(self, device):
        super().__init__()
        {line}
    def forward(self, x):
        return x * self.gain[0]
"""
    names = {}
    exec(text, names)
    assert bool(list(names["Net"]("meta").parameters())) == (rule is None)
    assert faults(text) == ([(rule, 6)] if rule else [])
