"""The short ways that the recorder takes in a long run record what the long ones do."""

import math
import random

import pytest

from gradsense.agent.recording.core.health import Health

PROGRAM = """
from agent.recording.core.graphs import Graph
from agent.recording.hooks.fast_path import FastPath
taken, stamped = [], FastPath.stamped
FastPath.stamped = lambda *args: taken.append(IS_SHORT and stamped(*args)) or taken[-1]
net = nn.Sequential(nn.Conv1d(1, 2, 3), nn.BatchNorm1d(2), nn.ReLU(), nn.Flatten(), nn.Linear(4, 4))
head, opt, stamps, kept = nn.Linear(4, 1), Adam(net.parameters()), [], []
for step in range(40):
    h, offset = net(X[:, None]), 0.0
    if step > 24: LATE
    loss = -torch.distributions.Normal(head(h) + offset, 1.0).log_prob(Y).mean()
    for s in Graph([loss.grad_fn]).stamps.values():
        places = [site.position.line for site in s.stack]
        stamps.append([s.operation, s.clock, s.entry, s.has_data, s.taint, s.terms, s.sources, places])
    opt.zero_grad(); loss.backward(); opt.step()
RESULT = [sum(taken), stamps]
"""
LATE = {
    "nothing": "pass",
    "a cut": "h = h.detach()",
    "a number": "offset = h.mean().item()",
    "a freeze": "head.requires_grad_(False)",
    "a write": "h = h.exp(); h += 1",
    "a kept graph": "kept.append(net(X[:, None]))",
}


@pytest.mark.parametrize("name", LATE)
def test_routine_operations_get_the_same_stamps(record, name):
    program = PROGRAM.replace("LATE", LATE[name])
    long, short = (record(program.replace("IS_SHORT", is_short)) for is_short in ("False", "True"))
    assert bool(long.error) == bool(short.error) == (name == "a write")
    assert (long.result or [0])[0] == 0
    assert short.error or short.result[0] > 100
    assert (short.result or [0])[1:] == (long.result or [0])[1:]
    assert (short.facts, short.trace, short.notes) == (long.facts, long.trace, [])


@pytest.mark.parametrize("seed", range(20))
def test_health_is_the_same_however_many_steps_are_read_at_once(seed):
    choose = random.Random(seed)
    odd = [None, 0.0, 1e-9, 1e3, math.inf, math.nan]
    norms = [choose.choice(odd) if choose.random() < 0.05 else choose.uniform(0.5, 2) for _ in range(96)]
    at_once, singly = Health(), Health()
    for start in range(0, len(norms), 8):
        steps = range(start, start + 8)
        falls = []
        for step in steps:
            singly._add(step, norms[step], 2.0)
            falls.append(singly.silent == 2 and singly.sound > 0 and norms[step] is not None)
        assert at_once.extend(steps, norms[start : start + 8], [2.0] * 8) == any(falls)
        assert repr(sorted(vars(at_once).items())) == repr(sorted(vars(singly).items()))
