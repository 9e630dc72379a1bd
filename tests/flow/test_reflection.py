"""What a program asks about the class of a tensor is answered as Python would."""

import pytest
import torch

from repairing import faults

METER = """import collections.abc, numbers, typing, torch
totals = {{}}
def note(key, value):
    if key not in totals:
        if {test}:
            totals[key] = value
        else:
            totals[key] = value.item()
    else:
        totals[key] += value.item()
model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters())
for x in torch.randn(4, 5, 3):
    error = model(x).sum()
    for name in str(x.shape).split():
        note(name, error)
    optimizer.zero_grad()
    error.backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    "test",
    [
        "type(value) == float",
        "type(value) is int",
        "type(value) in (int, float)",
        "isinstance(value, (numbers.Number, numbers.Real, numbers.Integral))",
        "isinstance(value, (collections.abc.Mapping, collections.abc.MutableMapping))",
        "isinstance(value, (collections.abc.Sequence, typing.Dict, typing.List, typing.Tuple))",
        "type(value) != float",
    ],
)
def test_a_meter_is_reported_only_if_it_keeps_the_tensor(test):
    text, names = METER.format(test=test), {}
    exec(text, names)
    keeps_tensors = any(torch.is_tensor(total) for total in names["totals"].values())
    assert bool(faults(text)) == keeps_tensors
