import pytest

from flow.sampling import Files
from gradsense.flow import alike
from gradsense.flow.analysis import analyse
from gradsense.source.text import Source
from repairing import findings

LAYERS = ", ".join(f"layer{number}" for number in range(30))
PROGRAM = f"""\
import torch
from torch import nn
{LAYERS} = {", ".join(["nn.Linear(4, 4)"] * 30)}
net = nn.Sequential({LAYERS}, nn.LayerNorm(4), nn.Linear(4, 1))
x, kept, table = torch.randn(2, 4), [], {{}}
"""
TRAIN = """
opt = torch.optim.SGD({}, 0.1)
for _ in range(9):
    opt.zero_grad()
    net(x).sum().backward()
    opt.step()
"""
BY_HAND = """
for _ in range(9):
    net(x).sum().backward()
    for p in net.parameters():
        p.data.sub_(0.1 * p.grad)
"""
LOOPS = {
    "updates that are never cleared": BY_HAND,
    "updates that are cleared": BY_HAND + "        p.grad = None\n",
    "a penalty without history": """
opt = torch.optim.SGD(net.parameters(), 0.1)
for _ in range(9):
    opt.zero_grad()
    penalty = 0
    for p in net.parameters():
        penalty = penalty + p.norm().item()
    (net(x).sum() + penalty).backward()
    opt.step()
""",
    "a loss of the weights under no_grad": """
opt = torch.optim.SGD(net.parameters(), 0.1)
for _ in range(9):
    opt.zero_grad()
    penalty = 0
    with torch.no_grad():
        for p in net.parameters():
            penalty = penalty + p.norm()
    (net[-1](x).sum() + penalty).backward()
    opt.step()
""",
    "a write between forward and backward": """
loss = layer20(layer0(x)).sum()
with torch.no_grad():
    for p in net.parameters():
        p.mul_(0.9)
loss.backward()
""",
    "a list of weights": "for p in net.parameters():\n    kept.append(p)" + TRAIN.format("kept"),
    "a table of weights": "for name, p in net.named_parameters():\n    table.update({name: p})"
    + TRAIN.format("table.values()"),
    "a generator": "def weights():\n    for p in net.parameters():\n        yield p"
    + TRAIN.format("weights()"),
    "the last layer": "for m in net.modules():\n    if isinstance(m, nn.Linear):\n        last = m"
    + TRAIN.format("last.parameters()"),
    "a freeze": "for p in net.parameters():\n    p.requires_grad = False" + TRAIN.format("net.parameters()"),
}


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_findings_are_those_of_running_every_pass(loop, monkeypatch):
    def read():
        stops = analyse(Source("main.py", PROGRAM + loop), Files(), with_stops=True).stops
        return findings(PROGRAM + loop), {(stop.site, name) for stop in stops for name in stop.lost}

    spared = read()
    monkeypatch.setattr(alike, "PASSES_IN_FULL", 1000)
    assert read() == spared


def test_the_passes_that_are_not_run_count_in_the_timeline():
    (finding,) = (found for found in findings(PROGRAM + BY_HAND) if found.severity != "info")
    (timeline,) = analyse(Source("main.py", PROGRAM + BY_HAND), Files()).evidence.timelines
    updates = [event.leaves for event in timeline.events if event.kind == "update"]
    assert finding.rule == "missing-zero-grad"
    assert len(updates) < 32
    assert sum(leaves.bit_count() for leaves in updates) == 2 * 32


def test_a_costly_look_at_each_layer_leaves_the_budget_for_the_loop(monkeypatch):
    look = "def look(m):\n" + "    print(m)\n" * 100 + "net.apply(look)\n" * 8
    source = Source("main.py", PROGRAM + look + TRAIN.format("net.parameters()"))
    assert [step.gaps for step in analyse(source, Files()).steps] == [()]
    monkeypatch.setattr(alike, "PASSES_IN_FULL", 1000)
    assert "budget" in [gap.reason for step in analyse(source, Files()).steps for gap in step.gaps]
