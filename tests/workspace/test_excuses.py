"""A real fault that does no harm as the project stands is information, and its message says why."""

import pytest

from gradsense.workspace.workspace import Workspace

IMPORTS = "import time\nimport torch\nfrom torch import nn\n"
BLOCK = """
class Block(nn.Module):
    def __init__(self, width, gated=False):
        super().__init__()
        self.mix, self.gated = nn.Linear(width, width), gated

    def forward(self, x):
        out = self.mix(x)
        if self.gated:
            out = out.sigmoid()
            out += x
        return out
"""
TRAINS = "import torch\ntorch.nn.Linear(4, 1)(torch.ones(4)).backward()\n"
IMAGE = '{"outputs": "' + "A" * 300_000 + '"}]}'
UNUSED = "but nothing in the project uses `Block`"
UNMET = "but not with the arguments that the project gives `Block`"
SHORTCUT = """
x = torch.ones(4)
out = {relu}(nn.Linear(4, 4)(x))
out += x
out.sum().backward()
"""
EARLY_STEP = """
net = nn.Linear(4, 4)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
out = net(torch.ones(4, requires_grad=True))
net.weight.sum().backward()
optimizer.step()
out.sum().backward()
"""
LEGACY = """
class Flip(torch.autograd.Function):
    def forward(self, x):
        return x.clone()

    def backward(self, upstream):
        return -upstream

Flip()(torch.ones(4, requires_grad=True))
"""


def findings(project, text, files=()):
    project.write({"main.py": IMPORTS + text, ".git/HEAD": "", **dict(files)})
    report = Workspace().check([str(project.root / "main.py")])
    assert not report.problems
    return report.findings


def excuse(project, text, files=()):
    """What the only finding gives as its excuse; None if it is an error or a warning."""
    [found] = findings(project, text, files)
    return found.message[found.message.rindex(" (") + 2 : -1] if found.severity == "info" else None


def building(line):
    return {"train.py": f"{TRAINS}from main import Block\n{line}\n"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (building(""), UNUSED),
        (building("# Block(4, True)"), UNUSED),
        (building("def unused():\n    return Block(4, True)"), UNUSED),
        (building("def used():\n    return Block(4, True)\nused()"), None),
        (building("def test_block():\n    return Block(4, True)"), None),
        (building("@register\ndef entry():\n    return Block(4, True)"), None),
        (building("Block(4)"), UNMET),
        (building("Block(4, False), Block(8, gated=False)"), UNMET),
        (building("Block(4), Block(4, gated=True)"), None),
        (building("Block(4, gated=options.gated)"), None),
        (building("Block(4, **options)"), None),
        (building("Block(4), build(Block)"), None),
        (building("getattr(models, name)()"), None),
        (building("getattr(options, 'name')"), UNUSED),
        ({**building(""), "layers.py": "import torch\ngetattr(torch.nn, name)"}, UNUSED),
        ({**building(""), "build.py": "getattr(import_module(file), name)"}, None),
        ({"train.py": TRAINS + "from main import Block as Part\n"}, None),
        ({**building(""), "run.ipynb": '{"cells": [{"source": "Block(4, True)"}]}'}, None),
        ({**building(""), "run.ipynb": '{"cells": [{"source": "Block(4, True)"},\n' + IMAGE}, None),
        ({**building(""), "run.ipynb": '{"cells": [\n' + IMAGE}, UNUSED),
        ({**building(""), "run.ipynb": '{"cells": [' + IMAGE}, None),
        ({**building(""), "setup.py": "from setuptools import setup\nsetup(ext_modules=[])\n"}, UNUSED),
        ({**building(""), "setup.py": "from setuptools import setup\nsetup()\n"}, None),
        ({}, None),
    ],
)
def test_an_application_is_excused_what_it_never_builds(project, files, expected):
    assert excuse(project, BLOCK, files) == expected


@pytest.mark.parametrize(
    ("name", "line", "version"),
    [
        ("requirements.txt", "torch==1.8.1+cu111\ntorchvision==0.9.1", "1.8"),
        ("requirements.txt", "torch>=1.4.0,<1.8.0", "1.7"),
        ("environment.yml", "dependencies:\n  - pytorch=1.1.0=py3.6_cuda10.0", "1.1"),
        ("README.md", "Tested with Python 3.6 and [PyTorch](https://pytorch.org) v0.4.1.", "0.4"),
        ("requirements.txt", "torch==1.10.0", None),
        ("requirements.txt", "torch>=1.2", None),
        ("requirements.txt", "# torch==1.2", None),
        ("requirements.txt", "torch\nautopytorch==0.0.1\npytorch-lightning==1.2", None),
        ("pyproject.toml", 'torch = "^1.8"', None),
        ("README.md", "PyTorch 1.2.0+", None),
        ("README.md", "PyTorch 1.4 or above\n`pip install torch==1.4.0`", None),
        ("README.md", "PyTorch 1.8-2.1", None),
        ("vendored/requirements.txt", "torch==1.8.1", None),
    ],
)
def test_the_version_of_torch_is_the_latest_that_the_project_allows(project, name, line, version):
    expected = version and f"only from torch 1.10 on, and {name} names {version}"
    assert excuse(project, SHORTCUT.format(relu="torch.relu"), {name: line}) == expected


@pytest.mark.parametrize(
    ("text", "version", "is_excused"),
    [
        (SHORTCUT.format(relu="nn.ReLU()"), "1.9", True),
        (SHORTCUT.format(relu="nn.ReLU(inplace=True)"), "1.0", False),
        (SHORTCUT.format(relu="torch.sigmoid"), "1.0", False),
        (EARLY_STEP, "1.4", True),
        (EARLY_STEP, "1.5", False),
        (LEGACY, "1.4", True),
        (LEGACY, "1.5", False),
    ],
)
def test_an_old_torch_excuses_only_what_it_allows(project, text, version, is_excused):
    assert bool(excuse(project, text, {"requirements.txt": f"torch=={version}"})) is is_excused


@pytest.mark.parametrize(("requirement", "is_excused"), [("torch", False), ("torch<1.5", True)])
def test_a_package_runs_on_any_torch_that_its_build_allows(project, requirement, is_excused):
    build = f"setup(packages=['main'], install_requires=['{requirement}'])"
    assert bool(excuse(project, EARLY_STEP, {"setup.py": build, "README.md": "PyTorch 0.4"})) is is_excused


TOKEN = "token = torch.zeros(4)\ntoken.require_grad = True\nkept = {}\n"
SINE = """
x, unit = nn.Linear(4, 4)(torch.ones(4, 4)), nn.functional.normalize
c = {}
sine = {}.sqrt()
torch.where(c > 0, sine, c).sum().backward()
"""
TIMED = """
def measure(net=None):
    {}
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    x, start = torch.ones(4), time.time()
    for _ in range(100):
        loss = net(x).sum()
        loss.backward()
        optimizer.step()
        {}
    {}
measure(nn.Linear(4, 1))
"""
MADE = "net = nn.Linear(4, 1)"
PHASES = """
net, x = nn.Linear(4, 1), torch.ones(4)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(100):
    optimizer.zero_grad()
    net(x).sum().backward()
    optimizer.step()
{}
    net(x).square().sum().backward()
    optimizer.step()
    {}
"""


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        (TOKEN.format("nn.Parameter(token.unsqueeze(0))"), "info"),
        (TOKEN.format("nn.Parameter(token, requires_grad=False)"), "error"),
        (TOKEN.format("token.unsqueeze(0)"), "error"),
        (SINE.format("unit(x) @ unit(x + 1)", "(1 - c**2).clamp(0, 1)"), "info"),
        (SINE.format("nn.functional.linear(unit(x), unit(x + 1))", "(1 - c**2)"), "info"),
        (SINE.format("x @ x", "(1 - c**2)"), "warning"),
        (TIMED.replace("net=None", "_").format(MADE, "pass", "print(time.time() - start)"), "info"),
        (TIMED.replace("net=None", "_").format(MADE, "print(loss.item())", "pass"), "error"),
        (TIMED.replace("net=None", "_").format(MADE, "pass", "return net"), "error"),
        (TIMED.format("pass", "pass", "print(time.time() - start)"), "error"),
        (PHASES.format("for _ in range(100):", "optimizer.zero_grad()"), "info"),
        (PHASES.format("for _ in range(100):", "pass"), "error"),
        (PHASES.format("", "optimizer.zero_grad()"), "warning"),
    ],
)
def test_a_fault_without_consequence_is_information(project, text, severity):
    assert [found.severity for found in findings(project, text)] == [severity]


@pytest.mark.parametrize(("default", "severity"), [("Plain", "info"), ("Weighted", "error")])
def test_a_class_that_no_setting_names_need_not_suit_the_script(project, default, severity):
    losses = """
class Plain(nn.Module):
    def forward(self, out):
        return out.square().sum()

class Weighted(nn.Module):
    def __init__(self):
        super().__init__()
        self.weigh = nn.Linear(4, 1)

    def forward(self, out):
        return self.weigh(out).square().sum()
"""
    script = f"""
import argparse, losses
parser = argparse.ArgumentParser()
parser.add_argument("--loss", default="{default}")
net, criterion = nn.Linear(4, 4), getattr(losses, parser.parse_args().loss)()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    criterion(net(x)).backward()
    optimizer.step()
"""
    [found] = findings(project, script, {"losses.py": IMPORTS + losses})
    assert (found.rule, found.severity) == ("unoptimized-parameters", severity)
