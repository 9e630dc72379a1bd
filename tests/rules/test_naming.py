"""A message calls an attribute by a name that can be found from its own line."""

import re

import pytest

from repairing import findings

PROGRAM = """
import torch
from torch import nn

class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(4))

    def forward(self, x):
        return x * self.gain{inside}

def criterion(x):
    return x.square().mean(){outside}

def main():
    head = nn.Linear(4, 4)
    scaled = Scaled()
    optimizer = torch.optim.SGD([*head.parameters(){held}], lr=0.1)
    for x in torch.randn(3, 8, 4):
        optimizer.zero_grad()
        (criterion(scaled(x)) + head(x).sum()).backward()
        optimizer.step()

main()
"""
WHOLE = {"inside": "", "outside": "", "held": ", *scaled.parameters()"}


@pytest.mark.parametrize(
    ("fault", "name"),
    [
        ({"inside": ".detach()"}, "`self.gain`"),
        ({"outside": ".item()"}, "`scaled.gain`"),
        ({"held": ""}, "`scaled.gain`"),
    ],
)
def test_attribute_is_named_from_the_line(fault, name):
    (found,) = findings(PROGRAM.format(**WHOLE | fault))
    assert found.message.startswith(name)


NESTED = """
import torch
from torch import nn

class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(4))

    def forward(self, x):
        return x * self.gain

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        blocks = nn.ModuleList([Norm() for _ in range(2)])
        self.body = nn.ModuleDict(dict(stem=nn.Linear(4, 4), blocks={blocks}))
        self.head = nn.Linear(4, 1)

    def forward(self, x):
        x = self.body.stem(x)
        for block in self.body.blocks:
            x = block(x)
        return self.head(x.data)

model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize("blocks", ["nn.ModuleList([Norm() for _ in range(2)])", "blocks"])
def test_nested_parts_are_named_by_their_path_from_the_model(blocks):
    (found,) = findings(NESTED.format(blocks=blocks))
    assert set(re.findall("`(.*?)`", found.message)[:2]) == {"model.body.stem", "model.body.blocks.*.gain"}
