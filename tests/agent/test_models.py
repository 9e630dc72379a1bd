"""Probing a model that has no training script."""

import contextlib
import sys

import pytest

from gradsense.agent.failures import Refusal
from gradsense.agent.models import driver
from gradsense.agent.models.loading import load
from gradsense.agent.protocol import Request
from probing import CUT_LINE, LOOP, MODEL, probe

ZOO = """
import torch
from torch import nn

class Images(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(2 * 26 * 26, num_classes))
    def forward(self, images):
        return self.layers(images).softmax(-1)

class Text(nn.Module):
    def __init__(self, vocab_size, d_model, n_heads, dropout=0.1):
        super().__init__()
        self.embed = nn.Embedding(vocab_size, d_model)
        self.block = nn.TransformerEncoderLayer(d_model, n_heads, 8, dropout, batch_first=True)
    def forward(self, tokens):
        return {"hidden": self.block(self.embed(tokens))}

class Critic(nn.Module):
    def __init__(self, state_dim, action_dim):
        super().__init__()
        self.value = nn.Linear(state_dim + action_dim, 1)
    def forward(self, state, action):
        return torch.distributions.Normal(self.value(torch.cat([state, action], 1)), 1.0)

class Configured(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.layer = nn.Linear(config["width"], 1)
    def forward(self, batch):
        return self.layer(batch["x"])

class LateEmbedding(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(3, 3) for _ in range(8)))
        self.embed = nn.Embedding(7, 3)
    def forward(self, tokens):
        return self.layers(self.embed(tokens))

class StackConfig:
    width = 6

class Stack(nn.Module):
    def __init__(self, config, activation):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(config.width, 1), activation())
    def forward(self, x):
        return self.layers(x)

def small_stack(config):
    return Stack(config, nn.Tanh)

raise SystemExit("the rest of the file is a script")
"""
CALLER = """
parser.add_argument("--actions", default=2)
STATES = 3 + 2
critic = zoo.Critic(STATES, action_dim=args.actions)
"""


@pytest.fixture
def drive(project, monkeypatch):
    project.write({"zoo.py": ZOO, "caller.py": CALLER})
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(model, **given):
        notes = []
        request = Request("model", str(project.root / "zoo.py"), model=model, device="cpu", **given)
        driver.run(request, load(request), contextlib.nullcontext(), notes.append)
        return notes[0]

    yield run
    sys.modules.pop("zoo", None)


@pytest.mark.parametrize(
    ("model", "init", "input_"),
    [
        ("Images", "Images(num_classes=16)", "torch.randn(4, 1, 28, 28)"),
        ("Text", "Text(vocab_size=32, d_model=16, n_heads=2)", "torch.randint(32, (4, 8))"),
        ("LateEmbedding", "LateEmbedding()", "torch.randint(7, (4, 8))"),
        ("Stack", "Stack(config=StackConfig(), activation=nn.Tanh)", "torch.randn(4, 6)"),
        ("Critic", "Critic(state_dim=5, action_dim=2)", "(torch.randn(4, 5), torch.randn(4, 2))"),
    ],
)
def test_arguments_and_inputs_are_worked_out(drive, model, init, input_):
    assert drive(model) == f"Probed {init} on cpu, with the input {input_}."


def test_what_cannot_be_worked_out_is_asked_for(drive):
    init = "Configured({'width': 3})"
    with pytest.raises(Refusal, match=r"Cannot construct Configured.*--init"):
        drive("Configured")
    with pytest.raises(Refusal, match=r"Cannot find an input.*--input"):
        drive("Configured", init=init)
    assert init in drive("Configured", init=init, input="{'batch': {'x': torch.ones(2, 3)}}")
    with pytest.raises(Refusal, match="Its classes are: Images, Text"):
        drive("Absent")


def test_a_models_fault_is_found_and_its_script_is_not_run(project):
    settings = '[probe.targets."model.py::Net"]\ninit = "Net(5)"\ninput = "torch.rand(7, 5)"\n'
    project.write({"model.py": MODEL + LOOP, "gradsense.toml": settings})
    probed = probe(project, "model.py::Net", "--device", "cpu")
    assert (probed.status, probed.faults, probed.run["steps"]) == (1, [("model.py", CUT_LINE)], 3)
    assert probed.flow == {"encoder": "none", "head": "healthy"}
    assert probed.run["notes"] == ["Probed Net(5) on cpu, with the input torch.rand(7, 5)."]
