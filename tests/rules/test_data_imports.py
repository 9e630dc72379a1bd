"""The fixes of `.data` name torch in the way that the file does."""

import pytest

from repairing import findings, fixed

DECAY = "def decay(model):\n    for p in model.parameters():\n        p.data.mul_(0.5)\n"


def decay_under(mode):
    return DECAY.replace("p.data.mul_", f"with {mode}():\n            p.mul_")


@pytest.mark.parametrize(
    ("header", "mode"),
    [
        ("import torch\n", "torch.no_grad"),
        ("import torch as th\n", "th.no_grad"),
        ("from torch.optim import *\nimport torch\n", "torch.no_grad"),
        ("import torch.nn\n", "torch.no_grad"),
        ("import torch\nfrom torch import no_grad as off\n", "off"),
    ],
)
def test_alias_is_honoured(header, mode):
    assert fixed(header + DECAY, unsafe=False) == header + decay_under(mode)


@pytest.mark.parametrize("opening", ["", '"""Weights."""\n', "from __future__ import annotations\n"])
def test_import_is_added_once(opening):
    program = f"{opening}import torch.nn as nn\n{DECAY}{DECAY}"
    wanted = f"{opening}import torch\nimport torch.nn as nn\n{decay_under('torch.no_grad') * 2}"
    assert fixed(program, unsafe=False) == wanted


def test_shadowed_torch_is_not_used():
    program = "import torch\n" + DECAY.replace("(model)", "(model, torch)")
    assert "no_grad" not in fixed(program)


def test_first_element_of_a_scalar_becomes_item():
    program = "import torch\nloss = torch.nn.Linear(2, 2)(torch.ones(2)).sum()\nprint(loss.data[0])\n"
    assert [found.severity for found in findings(program)] == ["info"]
    assert fixed(program, unsafe=False) == program.replace(".data[0]", ".item()")
