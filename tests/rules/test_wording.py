"""No name and no comment changes what either witness finds."""

import ast
import json
import random

import pytest

from flow import rewrites
from flow.invariance import changed_findings
from repairing import faults, observed

HEAD = """\
import sys
import torch
from torch import nn
X, Y = torch.randn(16, 4), torch.randn(16, 1)
"""

GUARDED_ROOT = """
bound = float(len(sys.argv)) * {}
w = torch.{}(4, requires_grad=True)
opt = torch.optim.SGD([w], lr=0.01)
for step in range(4):
    d = (X * w).square().sum(1)
    loss = torch.where(d > bound, torch.sqrt(d), torch.zeros_like(d)).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
"""

ROOT_IN_A_MODULE = """
class Norm(nn.Module):
    def __init__(self, bound={}):
        super().__init__()
        self.bound, self.layer = bound, nn.Linear(4, 4)
    def forward(self, x):
        d = self.layer(x).square().sum(1)
        return torch.where(d > {}, torch.sqrt(d), torch.zeros_like(d))
"""

COMPUTED_ONCE = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.randn(4, 1))
        self.scaled = self.w.exp()
    def forward(self, x):
        return x @ self.scaled
"""

SUMMED_IN_TRAINING_MODE = """
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
def score():
    total = 0
    for i in range(20):
        total += (model(X) - Y).square().mean()
    return total
for step in range(4):
    opt.zero_grad()
    (model(X) - Y).square().mean().backward()
    opt.step()
score(){}
"""

RECOMPUTED = """
class Recompute(torch.autograd.Function):
    @staticmethod
    def forward(ctx, block, x):
        ctx.block, ctx.state = block, torch.get_rng_state()
        ctx.save_for_backward(x)
        return block(x)
    @staticmethod
    def backward(ctx, upstream):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        {}
        with torch.enable_grad():
            out = ctx.block(x)
        out.backward(upstream)
        return None, x.grad
stem, block = nn.Linear(4, 4), nn.Sequential(nn.Dropout(0.5), nn.Linear(4, 1))
opt = torch.optim.SGD([*stem.parameters(), *block.parameters()], lr=0.1)
for step in range(4):
    opt.zero_grad()
    Recompute.apply(block, stem(X)).square().mean().backward()
    opt.step()
"""

PRODUCT = """
class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a @ b
    @staticmethod
    def backward(ctx, upstream):
        a, b = ctx.saved_tensors
        first, second = upstream @ b.t(), a.t().mm(upstream)
        return {}
u, v = torch.randn(4, 4, requires_grad=True), torch.randn(4, 4, requires_grad=True)
Product.apply(u, v).square().sum().backward()
"""

BACKWARD_ON_A_MODULE = """
class Layer(nn.Module):
    def forward(self, x):
        return {}
    def backward(self, y):
        return {}
"""

REBUILT = """
server, client = nn.Linear(4, 1), nn.Linear(4, 1)
for step in range(8):
    {}
    opt = torch.optim.{}
    opt.zero_grad()
    (client(X) - Y).square().mean().backward()
    opt.step()
"""
LOAD = "client.load_state_dict(server.state_dict())"

METER = """
class Meter:
    total = 0
    def {0}(self, value):
        self.total += value
model, {1} = nn.Linear(4, 1), Meter()
opt = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(12):
    opt.zero_grad()
    loss = (model(X) - Y).square().mean()
    loss.backward()
    opt.step()
    {1}.{0}(loss)
"""

UNUSED_FEATURES = """
class Deep(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(12))
    def forward(self, x):
        features = [x]
        for layer in self.layers:
            features.append(layer(features[-1]))
        return features
model = Deep()
opt = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(6):
    shown = model(X)
    opt.zero_grad()
    model(X)[-1].square().mean().backward()
    opt.step()
print(shown)
"""

SURROGATE = """
class Leaky(torch.autograd.Function):
    "A surrogate gradient, on purpose."
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.tanh()
    @staticmethod
    def backward(ctx, upstream):
        return upstream / (1 + ctx.saved_tensors[0].abs()){}
Leaky.apply(X.requires_grad_()).square().sum().backward()
"""

# name -> the program, the rule that the check reports, and the one that a run does
PROGRAMS = {
    "small bound": (GUARDED_ROOT.format("1e-9", "zeros"), "singular-gradient", "singular-gradient"),
    "large bound": (GUARDED_ROOT.format("100.0", "ones"), None, None),
    "small default": (ROOT_IN_A_MODULE.format("1e-6", "self.bound"), "singular-gradient", None),
    "large default": (ROOT_IN_A_MODULE.format("20.0", "self.bound"), None, None),
    "precision": (ROOT_IN_A_MODULE.format("1", "torch.finfo(d.dtype).eps"), "singular-gradient", None),
    "computed once": (COMPUTED_ONCE, "graph-reused", None),
    "sum for nothing": (SUMMED_IN_TRAINING_MODE.format(".item()"), "graph-retained", "graph-retained"),
    "sum for a loss": (SUMMED_IN_TRAINING_MODE.format(".backward()"), None, None),
    "features of one call": (UNUSED_FEATURES, None, None),
    "other dropout": (RECOMPUTED.format("pass"), "checkpoint-differs", "checkpoint-differs"),
    "same dropout": (RECOMPUTED.format("torch.set_rng_state(ctx.state)"), None, None),
    "swapped": (PRODUCT.format("second, first"), "misplaced-gradient", "wrong-gradient"),
    "in order": (PRODUCT.format("first, second"), None, None),
    "straight through": (
        BACKWARD_ON_A_MODULE.format("x.sign()", "y.clamp(-1, 1)"),
        "backward-on-module",
        None,
    ),
    "inverse": (BACKWARD_ON_A_MODULE.format("x.exp()", "y.log()"), None, None),
    "averages": (REBUILT.format("pass", "RMSprop(client.parameters())"), *["rebuilt-optimizer"] * 2),
    "momentum": (REBUILT.format("pass", "SGD(client.parameters(), 0.1, 0.9)"), *["rebuilt-optimizer"] * 2),
    "no averages": (REBUILT.format("pass", "SGD(client.parameters(), 0.1)"), None, None),
    "federated": (REBUILT.format(LOAD, "Adam(client.parameters())"), None, None),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_check_goes_by_structure(name, tmp_path):
    program, rule, _ = PROGRAMS[name]
    assert {found for found, _ in faults(HEAD + program)} == {rule} - {None}
    assert changed_findings(HEAD + program, {}, tmp_path) == {}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_run_goes_by_values(name, tmp_path):
    program, _, rule = PROGRAMS[name]
    tree = ast.parse(HEAD + program)
    rewrites.rename_suggestively(tree, random.Random(name), "")
    for text in (HEAD + program, rewrites.commented(ast.unparse(tree))):
        assert {found.rule for found in observed(text, tmp_path)} == {rule} - {None}


def test_code_that_cannot_be_read_may_restore_the_random_state():
    assert faults(HEAD + "import elsewhere\n" + RECOMPUTED.format("elsewhere.restore(ctx.state)")) == []


def test_a_run_that_stops_early_does_not_blame_graphs_that_a_backward_was_to_use(tmp_path):
    assert observed(HEAD + SUMMED_IN_TRAINING_MODE.format(".add(1 / 0).backward()"), tmp_path) == []


@pytest.mark.parametrize(("method", "variable"), [("update", "meter"), ("note", "_meter")])
def test_a_run_blames_the_line_that_feeds_a_meter(method, variable, tmp_path):
    text = HEAD + METER.format(method, variable)
    assert [(f.rule, f.span.line) for f in observed(text, tmp_path)] == [("graph-retained", text.count("\n"))]


@pytest.mark.usefixtures("unprivileged")
@pytest.mark.parametrize(
    ("comment", "rules"),
    [("  # deliberate", ["wrong-gradient"]), ("  # gradsense: ignore[wrong-gradient]", [])],
)
def test_only_a_suppression_marks_a_surrogate(project, comment, rules):
    project.write({"a.py": HEAD + SURROGATE.format(comment)})
    report = json.loads(project.run("probe", "--output-format", "json", "a.py").out)
    assert [found["rule"] for found in report["diagnostics"]] == rules
    assert project.found() == []
