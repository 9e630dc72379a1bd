"""Two tests of one value are not independent."""

import pytest

from repairing import findings

LOOP = """
import torch
from installed import args, batches, config

def is_on():
    return config().on

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in batches:
    optimizer.zero_grad()
    if {first}:
        model(x).sum().backward()
        optimizer.step()
    if {second}:
        model(x).square().sum().backward()
        optimizer.step()
"""


def rules(first, second):
    return [found.rule for found in findings(LOOP.format(first=first, second=second))]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("args.k == 'a'", "args.k == 'b'"),
        ("args.k in ('a', 'c')", "args.k == 'b'"),
        ("args.k not in ('a', 'b')", "args.k == 'b'"),
        ("args.k > 1", "args.k <= 1"),
        ("args.k > 1", "args.k == 1"),
        ("args.k == True", "not args.k"),
        ("is_on()", "not is_on()"),
        ("args.k.startswith('a')", "not args.k.startswith('a')"),
    ],
)
def test_branches_that_exclude_each_other_never_both_step(first, second):
    assert rules(first, second) == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("args.k == 'a'", "args.j == 'b'"),
        ("args.k != 'a'", "args.k != 'b'"),
        ("args.k in ('a', 'b')", "args.k == 'b'"),
        ("args.k > 1", "args.k < 2"),
        ("is_on()", "is_on()"),
        ("args.k.startswith('a')", "not args.k.startswith('ab')"),
    ],
)
def test_branches_that_may_both_run_need_a_clear_between_them(first, second):
    assert rules(first, second) == ["missing-zero-grad"]
