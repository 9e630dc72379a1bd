"""Cuts, kept graphs and poles in code that has no caller in sight, held to what torch does with one."""

import gc
import weakref

import pytest
import torch

from flow.sampling import facts_of
from gradsense.facts.graph import SingularGradient
from repairing import findings

IMPORTS = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


def warned(text):
    """The rules that fire. With no caller, none may be an error or hide what it assumes."""
    found = [one for one in findings(text) if one.severity != "info"]
    assert all(one.severity == "warning" and "(when " in one.message for one in found)
    return [one.rule for one in found]


def defined(text, name):
    names = {}
    exec(text, names)
    return names[name]


def module(*lines):
    body = "\n        ".join(lines)
    return f"""{IMPORTS}
class Part(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.average = nn.Linear(4, 4), nn.Linear(4, 4), 0
    def forward(self, x, y):
        {body}
"""


def results(text):
    """A new `Part`, its trainable input, and its output."""
    part, x = defined(text, "Part")(), torch.linspace(-2, 2, 12).view(3, 4).requires_grad_()
    return part, x, part(x, torch.ones(3, 4))


@pytest.mark.parametrize(
    ("lines", "rules"),
    [
        (["return torch.tensor([F.mse_loss(a, b) for a, b in zip(x, y)]).mean()"], ["graph-cut"]),
        (["return torch.tensor([x.std(), (x - y).abs().max()]).sum()"], ["graph-cut"]),
        (
            ["near = torch.cdist(x, y)", "with torch.no_grad():", "    return near.mean()"],
            ["training-without-grad"],
        ),
        (["with torch.no_grad():", "    return torch.cdist(x, y).mean()"], []),
        (["return (x.argmax(1) == y.argmax(1)).float().mean()"], []),
        (["return F.mse_loss(x, y).detach()"], []),
        (["return torch.tensor(F.mse_loss(x, y).item())"], []),
    ],
)
def test_a_number_that_loses_its_graph_partway_is_no_metric(lines, rules):
    assert warned(module(*lines)) == rules
    assert not results(module(*lines))[2].requires_grad


@pytest.mark.parametrize(
    ("result", "rules"),
    [
        ("self.second(draw.sample())", ["graph-cut"]),
        ("F.linear(y, torch.normal(self.first.weight, 0.1)) + self.second(x)", ["graph-cut"]),
        ("self.second(draw.rsample())", []),
    ],
)
def test_a_sample_that_feeds_a_layer_starves_the_weights_before_it(result, rules):
    text = module("draw = torch.distributions.Normal(self.first(x), 1.0)", f"return {result}")
    assert warned(text) == rules
    part, _, output = results(text)
    output.sum().backward()
    gradient = part.first.weight.grad
    assert (gradient is None or not gradient.any()) == bool(rules)


def test_a_policy_may_return_its_sample():
    assert warned(module("return torch.distributions.Normal(self.first(x), 1.0).sample()")) == []


@pytest.mark.parametrize(
    ("value", "rules"), [("out.mean()", ["graph-retained"]), ("out.mean().detach()", [])]
)
def test_a_moving_average_in_an_attribute_chains_the_graphs(value, rules):
    text = module("out = self.first(x)", f"self.average = 0.9 * self.average + 0.1 * {value}", "return out")
    assert warned(text) == rules
    assert results(text)[0].average.requires_grad == bool(rules)
    assert warned(text + "    def reset(self):\n        self.average = 0\n") == []


@pytest.mark.parametrize(
    ("result", "rules"),
    [
        ("torch.where(x > 0, x.sqrt(), y)", ["singular-gradient"]),
        ("torch.where(x > 0, x.clamp(min=1e-6).sqrt(), y)", []),
        ("torch.where(x > 1, (x**2 - 1).sqrt(), y)", ["singular-gradient"]),
    ],
)
def test_a_pole_is_met_by_an_input_that_trains(result, rules):
    text = module(f"return {result}")
    assert warned(text) == rules
    _, x, output = results(text)
    output.sum().backward()
    assert x.grad.isnan().any() == bool(rules)
    assert warned(module(f"return self.first({result})")) == []  # a whole model may be given plain data
    function = f"{IMPORTS}def bend(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:\n    return {result}\n"
    assert warned(function) == rules
    assert warned(function + "@torch.no_grad()\ndef show(x):\n    print(bend(x, x))\n") == []


@pytest.mark.parametrize(
    ("flag", "result", "rules"),
    [
        ("", "(slope.norm(dim=1) - 1).square().mean()", ["missing-create-graph"]),
        (", retain_graph=True", "((slope.square().sum(1).sqrt() - 1) ** 2).mean()", ["missing-create-graph"]),
        (", create_graph=True", "(slope.norm(dim=1) - 1).square().mean()", []),
        ("", "slope.norm(dim=1).mean()", []),
        ("", "(slope.norm(dim=1) - 1).square().mean().item()", []),
    ],
)
def test_a_penalty_is_told_from_a_monitor(flag, result, rules):
    text = f"""{IMPORTS}
def measure(critic, real, fake):
    point = (real + fake).requires_grad_()
    (slope,) = torch.autograd.grad(critic(point).sum(), point{flag})
    return {result}
"""
    assert warned(text) == rules
    value = defined(text, "measure")(torch.nn.Linear(4, 1), torch.ones(2, 4), torch.ones(2, 4))
    assert getattr(value, "requires_grad", False) == ("create" in flag)


@pytest.mark.parametrize(
    ("keep", "rules"),
    [
        ("ctx.kept = out", ["graph-retained"]),
        ("ctx.kept = out.clone()", []),
        ("ctx.kept = out; ctx.mark_non_differentiable(out)", []),
    ],
)
def test_an_output_on_the_context_outlives_its_step(keep, rules):
    text = f"""{IMPORTS}
class Grow(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        out = torch.exp(x)
        {keep}
        return out
    @staticmethod
    def backward(ctx, upstream):
        return upstream * ctx.kept
"""
    assert warned(text) == rules
    gc.disable()
    try:
        output = weakref.ref(defined(text, "Grow").apply(torch.ones(2, requires_grad=True)))
        assert (output() is not None) == bool(rules)
    finally:
        gc.enable()


@pytest.mark.parametrize(("kept", "is_kept"), [("error(whole)", True), ("error(whole).item()", False)])
def test_a_history_keeps_graphs_that_a_step_has_made_useless(kept, is_kept):
    text = f"""{IMPORTS}
def fit(net, whole, epochs):
    def error(batch):
        return net(batch).square().mean()
    optimizer, history = torch.optim.SGD(net.parameters(), lr=0.1), []
    for _ in range(epochs):
        for batch in whole:
            optimizer.zero_grad()
            error(batch).backward()
            optimizer.step()
        history.append({kept})
    return history
"""
    assert [one.rule for one in findings(text) if one.severity == "warning"] == ["graph-retained"] * is_kept
    history = defined(text, "fit")(torch.nn.Linear(4, 1), torch.ones(2, 3, 4), 2)
    assert getattr(history[0], "requires_grad", False) == is_kept


@pytest.mark.parametrize(("package", "poles"), [("from .main import *", 1), ("", 0)])
def test_a_star_import_offers_a_function_that_its_file_also_calls(package, poles):
    text = f"""{IMPORTS}
def bend(x: torch.Tensor) -> torch.Tensor:
    return torch.where(x > 0, x.sqrt(), 0.0)
def profile(x):
    return bend(x) * 2
"""
    assert (
        sum(type(fact) is SingularGradient for fact in facts_of(text, **{"lens/__init__": package})) == poles
    )
