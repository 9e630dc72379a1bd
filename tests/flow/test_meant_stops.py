"""Stops and kept graphs that people write on purpose are told from the faults that look like them."""

import textwrap

import pytest

from repairing import findings

RULES = ("graph-cut", "training-without-grad", "graph-retained", "missing-create-graph")
PROGRAM = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, frozen=True):
        super().__init__()
        self.stem, self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
        self.frozen = frozen
{init}
    def forward(self, x):
{forward}

net = Net()
{setup}
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for batch in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    net(batch).square().mean().backward()
    optimizer.step()
"""
LOAD_BODY = "self.body.load_state_dict(nn.Linear(4, 4).state_dict())"
LOAD = "net.load_state_dict(Net().state_dict())"
RESUME = f"if torch.rand(()) < 0.5:\n    {LOAD}"
DETACHED = "return self.head(self.body(x).detach())"
BLOCK = "with torch.no_grad():\n    x = self.body(x)\nreturn self.head(x)"
THROUGH_NUMPY = "return self.head(torch.from_numpy(self.body(x).detach().numpy()))"
LOOP = """\
import torch
net = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
batches = torch.randn(9, 8, 4)
"""


def severities(text):
    return [found.severity for found in findings(text) if found.rule in RULES]


def executed(text):
    names = {}
    exec(text, names)
    return names


@pytest.mark.parametrize(
    ("forward", "init", "setup", "expected"),
    [
        (DETACHED, "", "", ["warning"]),
        (DETACHED, "", RESUME, ["warning"]),
        (DETACHED, "", LOAD, ["info"]),
        (DETACHED, LOAD_BODY, RESUME, ["info"]),
        (BLOCK, "", "", ["warning"]),
        (BLOCK, "", RESUME, ["info"]),
        ("x = self.stem(x)\n" + BLOCK, "", RESUME, ["warning"]),
        (THROUGH_NUMPY, "", "", ["error"]),
        (THROUGH_NUMPY, LOAD_BODY, "", ["info"]),
        ("x = self.body(x)\nif self.frozen:\n    x = x.detach()\nreturn self.head(x)", "", "", ["info"]),
        ("x = self.body(x)\nreturn self.head(x.detach() if self.frozen else x)", "", "", ["info"]),
        ("return self.head(self.body(x).detach() if self.frozen else x)", "", "", ["warning"]),
        (
            "if self.frozen:\n    with torch.no_grad():\n        x = self.body(x)\n"
            "else:\n    x = self.body(x)\nreturn self.head(x)",
            "",
            "",
            ["info"],
        ),
        ("return (self.head(x) - self.body(x).detach()) ** 2", "", "", []),
        ("with torch.no_grad():\n    goal = self.body(x)\nreturn (goal - self.head(x)).abs()", "", "", []),
        ("return (self.head(x) - self.body(x).data) ** 2", "", "", ["error"]),
        ("return self.head(self.stem(x) - self.body(x).detach())", "", "", ["warning"]),
        (
            "return self.head(x + self.table)",
            "with torch.no_grad():\n    self.table = self.body(torch.ones(4))",
            "",
            [],
        ),
    ],
)
def test_a_starved_part_is_judged_by_the_signs_of_a_freeze(forward, init, setup, expected):
    text = PROGRAM.format(
        forward=textwrap.indent(forward, " " * 8), init=textwrap.indent(init, " " * 8), setup=setup
    )
    assert severities(text) == expected
    assert not any(
        found.fixes for found in findings(text) if found.severity == "info" and found.rule in RULES
    )
    net = executed(text)["net"]
    assert net.body.weight.grad is None and net.head.weight.grad is not None


def test_spread_arguments_do_not_hide_a_cut():
    text = PROGRAM.format(
        forward=f"        {DETACHED.replace('detach())', 'detach() + x)')}", init="", setup=""
    )
    text = text.replace("net(batch)", "net(*torch.utils.data.default_collate([[batch]]))")
    assert severities(text) == ["warning"]
    assert executed(text)["net"].body.weight.grad is None


@pytest.mark.parametrize(("test", "expected"), [("batches.mean() > 0", []), ("True", ["error"])])
def test_training_and_validation_may_share_a_loop(test, expected):
    text = f"""{LOOP}
def epoch(batches):
    for batch in batches:
        loss = net(batch).sum()
        if {test}:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
epoch(batches.abs())
with torch.no_grad():
    epoch(-batches.abs())
"""
    assert severities(text) == expected
    if expected:
        with pytest.raises(RuntimeError, match="does not require grad"):
            executed(text)
    else:
        assert executed(text)["net"].weight.grad is not None


def test_a_conjunction_with_a_false_part_is_false_as_an_argument_too():
    text = f"""{LOOP}
def score(batch, trains):
    loss = net(batch).sum()
    if trains:
        loss.backward()
with torch.no_grad():
    for batch in batches:
        score(batch, batch.sum() > 0 and optimizer is None)
"""
    assert severities(text) == []
    assert executed(text)["net"].weight.grad is None


@pytest.mark.parametrize(
    ("loss", "expected"),
    [("(net(batch) * slope - batch * slope)", []), ("(net(batch) - batch * slope)", ["error"])],
)
def test_a_gradient_that_weighs_both_sides_is_a_mask(loss, expected):
    text = f"""{LOOP}
for batch in batches:
    point = batch.clone().requires_grad_()
    (slope,) = torch.autograd.grad(net(point).sum(), point)
    optimizer.zero_grad()
    {loss}.abs().mean().backward()
    optimizer.step()
"""
    assert severities(text) == expected


@pytest.mark.parametrize(
    ("result", "expected"), [("encoder.encode(batch)", []), ("encoder(batch).tolist()", ["error"])]
)
def test_what_another_package_returns_may_be_no_tensor(result, expected):
    text = f"""{LOOP}
from installed import Encoder
encoder = Encoder()
optimizer = torch.optim.SGD([*net.parameters(), *encoder.parameters()], lr=0.1)
for batch in loader:
    optimizer.zero_grad()
    net(torch.tensor({result})).sum().backward()
    optimizer.step()
"""
    assert severities(text) == expected


@pytest.mark.parametrize(("chosen", "expected"), [("MODELS[sys.argv[1]]", []), ("Wrapper", ["error"])])
def test_a_model_among_options_may_only_predict(chosen, expected):
    text = f"""import sys, torch, installed
class Wrapper(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pipeline = installed.load()
    @torch.no_grad()
    def forward(self, x):
        return self.pipeline(x)
class Plain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Linear(4, 4)
    def forward(self, x):
        return self.mix(x)
MODELS = {{"wrapper": Wrapper, "plain": Plain}}
net = {chosen}()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for batch in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    net(batch).sum().backward()
    optimizer.step()
"""
    assert severities(text) == expected


@pytest.mark.parametrize(
    ("mode", "statement", "expected"),
    [
        ("eval", "kept = kept + net(batch)", "warning"),
        ("eval", "outputs.append(net(batch))", "warning"),
        ("train", "outputs.append(net(batch))", "info"),
        ("eval", "kept = net(batch + kept)", "info"),
    ],
)
def test_graphs_outside_training_are_a_warning_where_an_evaluation_gathers_them(mode, statement, expected):
    text = f"""{LOOP}
net(batches).sum().backward()
optimizer.step()
net.{mode}()
kept, outputs = 0, []
for batch in torch.load("batches"):
    {statement}
"""
    assert severities(text) == [expected]


@pytest.mark.parametrize(
    ("function", "expected"),
    [("squeeze(scores)", []), ("swapaxes(scores, 0, 1)", []), ("abs(scores.detach())", ["error"])],
)
def test_some_functions_of_numpy_keep_the_graph(function, expected):
    text = f"""{LOOP}import numpy as np
scores = net(batches)
scores = torch.as_tensor(np.{function})
scores.sum().backward()
optimizer.step()
"""
    assert severities(text) == expected
    assert executed(text.partition("scores.sum")[0])["scores"].requires_grad != bool(expected)


@pytest.mark.parametrize(
    ("hand_over", "expected"), [("shared[name].grad = own.grad", []), ("pass", ["error"])]
)
def test_a_worker_may_hand_its_gradients_to_the_model_that_it_copies(hand_over, expected):
    text = f"""{LOOP}
worker = torch.nn.Linear(4, 4)
shared = {{name: weight for name, weight in net.named_parameters()}}
for batch in batches:
    worker.load_state_dict(net.state_dict())
    worker.zero_grad()
    worker(batch).sum().backward()
    for name, own in worker.named_parameters():
        {hand_over}
    optimizer.step()
"""
    assert severities(text) == expected
    assert (executed(text)["net"].weight.grad is None) == bool(expected)


@pytest.mark.parametrize(("test", "expected"), [("self.scale[0] < 0", []), ("self.training", ["warning"])])
def test_a_module_may_fill_in_a_constant_once(test, expected):
    init = '        self.register_buffer("scale", -torch.ones(1))'
    forward = (
        f"x = self.head(x)\nif {test}:\n    self.scale[0] = x.exp().mean()\nreturn x / self.scale.item()"
    )
    text = PROGRAM.format(forward=textwrap.indent(forward, " " * 8), init=init, setup="")
    assert severities(text) == expected


def test_a_model_may_start_from_the_weights_of_an_earlier_one():
    text = f"""{LOOP}
for task in torch.randn(8, 3, 8, 4):
    later = torch.nn.Linear(4, 4)
    for new, old in zip(later.parameters(), net.parameters()):
        new.data = 0.5 * old.data
    optimizer = torch.optim.SGD([*net.parameters(), *later.parameters()], lr=0.1)
    for batch in task:
        optimizer.zero_grad()
        later(batch).sum().backward()
        optimizer.step()
"""
    assert severities(text) == []


@pytest.mark.parametrize(("term", "expected"), [("mean", []), ("mean + decoder(state)", ["warning"])])
def test_a_model_may_be_fed_its_own_samples(term, expected):
    text = f"""{LOOP}
decoder = torch.nn.Linear(4, 4)
optimizer.add_param_group({{"params": decoder.parameters()}})
for batch in batches:
    state, loss = batch[0], 0
    for goal in batch:
        mean = net(state)
        state = torch.distributions.Normal(mean, 1.0).sample()
        loss = loss + ({term} - goal).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
    assert severities(text) == expected


@pytest.mark.parametrize(("decorator", "expected"), [("@torch.no_grad()", []), ("", ["error"])])
def test_an_error_rate_among_the_losses_is_declared_by_its_decorator(decorator, expected):
    text = f"""{LOOP}
{decorator}
def rate(scores):
    return scores.argmax(1).float().mean()
for batch in batches:
    scores = net(batch)
    optimizer.zero_grad()
    (scores.square().mean() + rate(scores)).backward()
    optimizer.step()
"""
    assert severities(text) == expected
