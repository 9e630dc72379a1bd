"""Code with no caller in sight is read as training would use it."""

import re
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from torch import nn

from flow.sampling import BLOCK, facts_of
from gradsense.facts.graph import SavedOverwritten
from repairing import faults, findings

SHAPES = sorted(Path(__file__).with_name("real_shapes").glob("*.txt"))
IMPORTS = "import torch\nfrom torch import nn\n"
UNCALLED = dict(BLOCK.findall(Path(__file__).with_name("uncalled.md").read_text(encoding="utf-8")))
PARTS = f"""{IMPORTS}
class Unit(nn.Module):
    def __init__(self, activate=True):
        super().__init__()
        self.mix = nn.Linear(4, 4)
        self.act = nn.ReLU() if activate else nn.Identity()

    def forward(self, x):
        return self.act(self.mix(x))

class Block(nn.Module):
    def __init__(self, skip=False, tail="plain"):
        super().__init__()
        self.skip = skip
        self.unit = Unit() if tail == "active" else Unit(activate=False)

    def forward(self, x):
        out = self.unit(x)
        if self.skip:
            out += x
        return out
"""
SCALE = f"""{IMPORTS}
def scale(rows):
    lengths = torch.sqrt(rows.square().sum(1))
    lengths += rows[:, 0]
    return lengths
"""


def overwrites(text, **others):
    return [fact.site.line for fact in facts_of(text, **others) if type(fact) is SavedOverwritten]


@pytest.mark.parametrize("path", SHAPES, ids=lambda path: path.stem)
def test_a_shape_of_real_code_gets_what_is_marked(path):
    text = path.read_text(encoding="utf-8")
    lines = enumerate(text.splitlines(), 1)
    marked = [(n, *mark.groups()) for n, line in lines if (mark := re.search(r"# <- (\w+) (\S+)$", line))]
    assert [(f.span.line, f.severity, f.rule) for f in findings(text) if f.severity != "info"] == marked


@pytest.mark.parametrize(
    ("name", "proviso"),
    [
        ("uncalled_helper", "(when `table` requires grad)"),
        ("module_never_trained", "(when `scores` requires grad)"),
        ("injected_parts", "(when `judge` has layers such as `nn.Linear`)"),
    ],
)
def test_the_message_names_what_is_assumed(name, proviso):
    [found] = findings(SHAPES[0].with_stem(name).read_text(encoding="utf-8"))
    assert found.message.endswith(proviso)


def test_the_options_that_are_named_make_torch_raise():
    [found] = findings(PARTS)
    built = re.search(r"when `(.*)` is used in training", found.message)[1]
    assert built == "Block(skip=True, tail='active')"
    names = {}
    exec(PARTS, names)
    names["Block"](skip=True)(torch.ones(4)).sum().backward()
    with pytest.raises(RuntimeError, match="inplace"):
        eval(built, names)(torch.ones(4)).sum().backward()


def test_an_option_that_asks_for_a_layer_in_place_is_spared():
    text = f"""{IMPORTS}
class Twice(nn.Module):
    def __init__(self, inplace=False):
        super().__init__()
        self.mix, self.act = nn.Linear(4, 4), nn.ReLU(inplace=inplace)
    def forward(self, x):
        out = self.mix(x)
        out += x
        return self.act(out.sigmoid())
"""
    assert overwrites(text) == []
    assert overwrites(text.replace("inplace=False", "inplace=True")) == [7]


def test_a_write_after_a_part_that_saves_no_result_is_harmless():
    assert not faults(PARTS.replace("Unit() if", "Unit(False) if"))


@pytest.mark.parametrize(("default", "lines"), [("nn.ReLU()", [10]), ("nn.Identity()", [])])
def test_a_layer_that_is_a_default_argument_is_used(default, lines):
    text = f"""{IMPORTS}
class Skip(nn.Module):
    def __init__(self, act={default}):
        super().__init__()
        self.mix, self.act = nn.Linear(4, 4), act
    def forward(self, x):
        out = self.act(self.mix(x))
        out += x
        return out
"""
    assert overwrites(text) == lines


@pytest.mark.parametrize(("default", "lines"), [("False", []), ("True", [11])])
def test_a_write_that_the_caller_opts_into_is_spared(default, lines):
    text = f"""{IMPORTS}
class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)
    def forward(self, x, reuse={default}):
        gate = self.mix(x).sigmoid()
        if reuse:
            gate *= x
        return gate
"""
    assert overwrites(text) == lines


@pytest.mark.parametrize(
    ("caller", "lines"),
    [
        ("", []),
        ("def report(rows):\n    print(scale(rows))", []),
        ("class Net(nn.Module):\n    def forward(self, x):\n        return scale(x)", [6]),
        (
            "class Net(nn.Module):\n    @torch.no_grad()\n    def forward(self, x):\n        return scale(x)",
            [],
        ),
        ("def forward(x):\n    with torch.no_grad():\n        return scale(x)", []),
    ],
)
def test_a_function_is_judged_only_if_it_may_reach_a_loss(caller, lines):
    assert overwrites(SCALE, user=f"{IMPORTS}from main import scale\n{caller}\n") == lines


def test_a_function_on_tensors_that_is_only_evaluated_is_spared():
    text = SCALE.replace("(rows):", "(rows: torch.Tensor) -> torch.Tensor:")
    assert overwrites(text) == [6]
    assert overwrites(text, user="def report(rows):\n    print(scale(rows))\n") == []


def test_a_default_optimizer_class_is_used():
    text = SHAPES[0].with_stem("injected_parts").read_text(encoding="utf-8")
    text = text.replace("torch.optim.Adam(", "kind(").replace("judge):", "judge, kind=torch.optim.Adam):")
    assert faults(text) == [("saved-tensor-overwritten", 16)]


def test_of_two_unpacked_results_one_may_depend_on_the_other():
    text = f"""{IMPORTS}
image, latent = nn.Linear(4, 4)(torch.ones(2, 4))
torch.autograd.grad(image.sum(), latent)
"""
    assert not faults(text)
    assert faults(text.replace("image, latent = ", "image = ").replace("latent)", "image[0])"))


@pytest.mark.parametrize(
    ("body", "raises"),
    [
        ("x[:, 0] = self.mix(x[:, 0]); out = x", True),
        ("x[:, 0] = self.mix(x[:, 0].clone()); out = x", False),
        ("state += self.mix(state); out = state", True),
        ("state += self.mix(x); out = state", False),
        ("out = self.mix(x).relu() if self.kind else self.mix(x).tanh(); out += 1", True),
        ("out = self.mix(x) * 2 if self.kind else self.mix(x); out += 1", False),
        (
            "self.training |= self.kind\n        out = self.mix(x).tanh()\n"
            "        if not self.training: out += 1",
            False,
        ),
    ],
)
def test_a_write_in_a_module_is_reported_where_torch_raises(body, raises):
    text = f"""{IMPORTS}
class Cell(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.mix, self.kind = nn.Linear(4, 4), kind
    def forward(self, x, state):
        {body}
        return out
"""
    assert bool(overwrites(text)) == raises
    names = {}
    exec(text, names)
    with pytest.raises(RuntimeError, match="inplace") if raises else nullcontext():
        names["Cell"](True)(torch.ones(2, 2, 4), torch.ones(2, 2, 4)).sum().backward()


@pytest.mark.parametrize(("default", "found"), [("0.5", [("saved-tensors-misused", 7)]), ("None", [])])
def test_a_function_must_not_save_a_number_that_is_a_default(default, found):
    text = f"""{IMPORTS}
class Blur(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, width={default}):
        ctx.save_for_backward(width)
        return x * 2
    @staticmethod
    def backward(ctx, upstream):
        return upstream * 2, None
"""
    assert faults(text) == found
    assert all(one.severity == "warning" for one in findings(text))


def test_a_layer_that_is_replaced_in_a_list_of_unknown_length_is_not_taken_for_the_last():
    text = f"""{IMPORTS}
class Stack(nn.Module):
    def __init__(self, depth):
        super().__init__()
        layers = []
        for _ in range(depth):
            layers.append(nn.Tanh())
            layers.append(nn.Linear(4, 4))
        layers[0] = nn.ReLU()
        self.mix, self.layers = nn.Linear(4, 4), nn.Sequential(*layers)
    def forward(self, x):
        out = self.layers(self.mix(x))
        out += x
        return out
"""
    assert overwrites(text) == []


def _twice(model, x=torch.ones(4)):  # noqa: B008
    model(x).sum().backward()
    return model(x)


@pytest.mark.parametrize("title", UNCALLED)
def test_code_without_a_caller_gets_a_warning_where_torch_raises(title):
    *lines, use = f"{IMPORTS}import types, torch.nn.functional as F\n{UNCALLED[title]}".splitlines()
    text = "\n".join(lines) + "\n"
    marked = [number for number, line in enumerate(lines, 1) if line.endswith("# <-")]
    found = [finding for finding in findings(text) if finding.severity != "info"]
    assert [(f.span.line, f.severity, f.is_assumed) for f in found] == [(n, "warning", True) for n in marked]
    names = {
        "X": torch.rand(4, 4, requires_grad=True).clone(),
        "Y": torch.rand(4, 4),
        "A": nn.Linear(4, 4),
        "B": nn.Linear(4, 4),
        "twice": _twice,
        "sgd": lambda model: torch.optim.SGD(model.parameters()),
    }
    exec(text, names)
    with (
        pytest.raises(RuntimeError, match=r"inplace|Inference tensors|a second time")
        if marked
        else nullcontext()
    ):
        if (result := eval(use, names)) is not None:
            result.sum().backward()


DENSITY = f"""{IMPORTS}
class Mixture:
    def density(self, rows):
        total = torch.logsumexp(rows, 1)
        total -= rows[:, 0]
        return total
"""


@pytest.mark.parametrize(
    ("others", "lines"),
    [
        ({}, []),
        ({"__init__": "from main import Mixture"}, []),
        ({"__init__": "from main import Mixture", "setup": "import setuptools"}, [7]),
        ({"user": "def fit(m, x):\n    m.density(x).sum().backward()"}, [7]),
        (
            {"user": "def cost(m, x):\n    return m.density(x)\ndef forward(m, x):\n    return cost(m, x)"},
            [7],
        ),
        ({"__init__": "# Mixture is private", "setup": "import setuptools"}, []),
        ({"user": "def fit(m, x):\n    x.backward()\n    m.density(x.grad)"}, []),
        ({"user": "def plot(m, x):\n    print(m.density(x))"}, []),
        (
            {
                "__init__": "from main import Mixture",
                "setup": "import setuptools",
                "user": "def cost(m, x):\n    return m.density(x)\nwith torch.no_grad():\n    cost(m, x)",
            },
            [],
        ),
    ],
)
def test_a_method_is_judged_if_training_leads_to_it_or_a_package_offers_it(others, lines):
    assert overwrites(DENSITY, **others) == lines


@pytest.mark.parametrize(
    ("body", "is_wrong"),
    [
        ("ctx.save_for_backward(x); return x.mul_(x.clone()).clone()", True),
        ("ctx.save_for_backward(x); x.pow_(2); return x", True),
        ("ctx.save_for_backward(x.clone()); ctx.mark_dirty(x); return x.pow_(2)", False),
        ("ctx.save_for_backward(x); return x.clone().pow_(2)", False),
    ],
)
def test_a_function_that_overwrites_the_input_that_it_saved(body, is_wrong):
    text = f"""{IMPORTS}
class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        {body}
    @staticmethod
    def backward(ctx, upstream):
        return 2 * ctx.saved_tensors[0] * upstream
"""
    assert [(f.span.line, f.severity) for f in findings(text)] == [(7, "warning")] * is_wrong
    names, x = {}, torch.tensor(3.0, requires_grad=True)
    exec(text, names)
    names["Square"].apply(x.clone()).backward()
    assert (x.grad != 6) == is_wrong


@pytest.mark.parametrize(("passed", "raises"), [("x", False), ("x, 3", True)])
def test_a_function_is_applied_with_the_optional_arguments_that_its_file_passes(passed, raises):
    text = f"""{IMPORTS}
class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor=2):
        ctx.factor = factor
        return x * factor
    @staticmethod
    def backward(ctx, upstream):
        return upstream * ctx.factor
def scale(x):
    return Scale.apply({passed})
"""
    assert faults(text) == [("gradient-count", 11)] * raises
    names = {}
    exec(text, names)
    with pytest.raises(RuntimeError, match="number of gradients") if raises else nullcontext():
        names["scale"](torch.ones((), requires_grad=True)).backward()
