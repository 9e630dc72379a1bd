"""Probing a model that has no training script."""

import contextlib
import re
import sys

import pytest

from gradsense.agent.failures import Refusal
from gradsense.agent.models import driver, memory
from gradsense.agent.models.loading import load
from gradsense.agent.protocol import Request
from probing import CUT_LINE, LOOP, MODEL, probe

ZOO = """
import not_installed
from not_installed.registry import MODELS
import torch
from torch import nn

@MODELS.register()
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

class Faces(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 2, 3), nn.MaxPool2d(4), nn.Flatten(), nn.Linear(2738, 2))
    def forward(self, x):
        return self.layers(x)

class Nested(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        assert cfg.model.pooling in ("mean", "sum")
        self.layer = nn.Linear(cfg.model.latent, getattr(cfg, "outputs", 2))
    def forward(self, **batch):
        return self.layer(batch["x"])

class Wrapper(nn.Module):
    def __init__(self, attention):
        super().__init__()
        self.attention, self.query, self.key = attention, nn.Linear(5, 5), nn.Linear(5, 5)
    def forward(self, x):
        result, weights = self.attention(self.query(x), self.key(x))
        return result

class Conditioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.film = nn.Linear(5, 5), nn.Linear(7, 5)
    def forward(self, x, style=None):
        return self.layer(x) if style is None else self.layer(x) * self.film(style)

class LogLoss(nn.Module):
    def forward(self, x):
        return -x.log().mean()

class Positions(nn.Module):
    def forward(self, x):
        return torch.arange(x.size(1)).float()

class Graph(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 6)
    def forward(self, x, edge_index):
        source, target = edge_index
        return x.index_add(0, target, self.layer(x[source]))

class Stepped(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 3)
    def encode(self, x):
        return self.layer(x)
    def training_step(self, batch, batch_idx):
        x, labels = batch
        return nn.functional.cross_entropy(self.layer(x), labels)

class Blank(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.FloatTensor(3, 2))
    def forward(self, x):
        return x @ self.weight

class Pooled(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 2, 3)

class Checked(nn.Module):
    def forward(self, x, state):
        assert x.size(1) == 77
        return x * state[:, :1]

class Marks(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.embed = nn.Linear(3, 2), nn.Embedding(2, 2)
    def forward(self, x):
        return self.layer(x) + self.embed(x[:, -1].long())

class Plotting(nn.Module):
    def forward(self, x):
        return not_installed.plot(x)

class Broken(nn.Module):
    def __init__(self):
        super().__init__()
        raise OSError("no checkpoint")

raise SystemExit("the rest of the file is a script")
"""
CALLER = (
    """
parser.add_argument("--actions", default=2)
STATES = 3 + 2
critic = zoo.Critic(STATES, action_dim=args.actions)
"""
    + "\n" * 20
    + """
zoo.Pooled()(torch.randn(1, 3, 20, 10))
"""
)


@pytest.fixture
def drive(project, monkeypatch):
    project.write({"zoo.py": ZOO, "caller.py": CALLER, "conf/a.yaml": "model:\n  latent: 12\n"})
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(model, **given):
        notes = []
        request = Request("model", str(project.root / "zoo.py"), model=model, device="cpu", **given)
        driver.run(request, load(request), contextlib.nullcontext(), notes.append, lambda *guess: None)
        return notes

    yield run
    sys.modules.pop("zoo", None)


@pytest.mark.parametrize(
    ("model", "init", "input_"),
    [
        ("Images", "Images(num_classes=32)", "torch.randn(4, 1, 28, 28)"),
        ("Text", "Text(vocab_size=32, d_model=32, n_heads=2)", "torch.randint(32, (4, 32))"),
        ("LateEmbedding", "LateEmbedding()", "torch.randint(7, (4, 32))"),
        ("Stack", "Stack(config=StackConfig(), activation=nn.Tanh)", "torch.randn(4, 6)"),
        ("Critic", "Critic(state_dim=5, action_dim=2)", "(torch.randn(4, 5), torch.randn(4, 2))"),
        ("Configured", "Configured(config=Fields(width=6))", "(Fields(x=torch.randn(4, 6)),)"),
        (
            "Nested",
            "Nested(cfg=Fields(model=Fields(pooling='mean', latent=12)))",
            "{'x': torch.randn(4, 12)}",
        ),
        ("Wrapper", "Wrapper(attention=AnyModule(returns=2))", "torch.randn(4, 5)"),
        ("Conditioned", "Conditioned()", "(torch.randn(4, 5), torch.randn(4, 7))"),
        ("Pooled", "Pooled()", "torch.randn(4, 3, 20, 10)"),
        ("Checked", "Checked()", "(torch.randn(4, 77), torch.randn(4, 32))"),
        ("Marks", "Marks()", "torch.rand(4, 3)"),
        ("LogLoss", "LogLoss()", "torch.rand(4, 32)"),
        ("Graph", "Graph()", "(torch.randn(4, 6), torch.randint(4, (2, 32)))"),
        ("Stepped.encode", "Stepped().encode", "torch.randn(4, 6)"),
        ("Stepped", "Stepped().training_step", "((torch.randn(4, 6), torch.randint(2, (4,))), 0)"),
    ],
)
def test_arguments_and_inputs_are_worked_out(drive, model, init, input_):
    assert drive(model)[0].startswith(f"Probed {init} on cpu, with the input {input_}. That is a guess")


def test_the_side_of_a_flattened_image_is_solved_for(drive):
    assert re.search(r"randn\(4, 3, (15[0-3]), \1\)", drive("Faces")[0])


def test_what_was_skipped_or_has_no_gradient_is_said(drive):
    _, skipped, constant = drive("Positions")
    assert "import not_installed (No module named 'not_installed')" in skipped
    assert constant.startswith("Positions has no weights to train")
    assert "leaves weight uninitialised" in drive("Blank")[-1]


def test_a_model_too_large_for_memory_runs_on_meta(drive, monkeypatch):
    monkeypatch.setattr(memory, "room", lambda: 100)
    monkeypatch.setattr(memory, "allocations_within", lambda limit: contextlib.nullcontext())
    notes = drive("LateEmbedding")
    assert notes[0].startswith("Probed LateEmbedding() on meta")
    assert "too large for this machine's memory" in notes[-1]


def test_a_nan_from_the_users_own_input_is_not_searched_away(drive):
    assert "with the input -torch.ones(3)" in drive("LogLoss", input="-torch.ones(3)")[0]


def test_relative_imports_and_roots_are_found_and_unneeded_code_is_not_run(project, monkeypatch):
    model = """
from .widths import WIDTH
from helpers_of_net import Base
import unneeded_library
open("ran", "w")
class Net(Base):
    width = WIDTH
"""
    project.write({".git/HEAD": "", "a/b/net.py": model, "a/b/widths.py": "WIDTH = 3"})
    project.write({"lib/helpers_of_net.py": "import absent_library\nclass Base: ..."})
    project.write({"other/__init__.py": "", "other/absent_library.py": "open('ran', 'w')"})
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(sys, "path", list(sys.path))
    loaded = load(Request("model", str(project.root / "a/b/net.py"), model="Net"))
    assert (loaded.module.Net.width, loaded.module.Base.__module__) == (3, "helpers_of_net")
    assert "absent_library" in loaded.note and "unneeded_library" not in loaded.note
    assert not (project.root / "ran").exists()


def test_what_cannot_be_worked_out_is_asked_for(drive):
    init = "Configured({'width': 3})"
    with pytest.raises(
        Refusal, match=r"Cannot construct Broken: OSError: no checkpoint \(zoo.py:\d+\).*--init"
    ):
        drive("Broken")
    with pytest.raises(Refusal, match=r"Cannot find an input.*No module named 'not_installed'.*--input"):
        drive("Plotting")
    with pytest.raises(Refusal, match=r"Cannot find an input.*cannot be multiplied"):
        drive("Configured", init=init, input="{'batch': {'x': torch.ones(2, 4)}}")
    assert init in drive("Configured", init=init, input="{'batch': {'x': torch.ones(2, 3)}}")[0]
    with pytest.raises(Refusal, match="Stepped has no method decode"):
        drive("Stepped.decode")
    with pytest.raises(Refusal, match="Its classes are: Images, Text"):
        drive("Absent")


def test_a_models_fault_is_found_and_its_script_is_not_run(project):
    settings = '[probe.targets."model.py::Net"]\ninit = "Net(5)"\ninput = "torch.rand(7, 5)"\n'
    project.write({"model.py": MODEL + LOOP, "gradsense.toml": settings})
    probed = probe(project, "model.py::Net", "--device", "cpu")
    assert (probed.status, probed.faults, probed.run["steps"]) == (1, [("model.py", CUT_LINE)], 3)
    assert probed.flow == {"encoder": "none", "head": "healthy"}
    assert probed.run["notes"] == ["Probed Net(5) on cpu, with the input torch.rand(7, 5)."]
