"""`gradsense probe --models`. One run of one library serves most of these."""

import shlex
import threading
from pathlib import Path

import pytest

from command import Project
from gradsense.probe import library
from gradsense.rules.catalogue import RULES
from gradsense.workspace.library.survey import LibrarySurvey
from gradsense.workspace.probing.job import Job
from gradsense.workspace.workspace import Workspace
from probing import command, is_running, probe, tree

HEAD = "import os, subprocess, sys, time\nimport torch\nfrom torch import nn\n"
FAULTS = """
class Gate(nn.Module):
    def __init__(self, doubled=False):
        super().__init__()
        self.doubled = doubled
    def forward(self, x):
        gate = x.sigmoid()
        if self.doubled:
            gate *= 2  # <- saved-tensor-overwritten
        return gate

class Length(nn.Module):
    def forward(self, x):
        return x.square().sum(-1).sqrt()  # <- singular-gradient

class AlsoLength(Length):
    pass

class Scaled(nn.Module):
    def forward(self, x, squash=False):
        out = x.exp()
        if squash:
            out.tanh_()  # <- saved-tensor-overwritten
        return out

class Starved(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.head = nn.Linear(4, 4), nn.Linear(4, 1)
    def forward(self, x):
        hidden = torch.tensor(self.encoder(x).tolist())  # <- graph-cut
        return self.head(hidden)

class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.mean = nn.Linear(4, 4), 0
    def forward(self, x):
        hidden = self.layer(x)
        self.mean = 0.9 * self.mean + 0.1 * hidden.mean(0)  # <- graph-reused
        return hidden - self.mean

class Turned(nn.Module):
    def __init__(self, wide=False):
        super().__init__()
        self.wide, self.layer = wide, nn.Linear(7 if wide else 3, 2)
    def forward(self, x):
        out = self.layer(x).tanh()
        return out.add_(1) if self.wide else out  # <- saved-tensor-overwritten

class Vestiges(nn.Module):
    def __init__(self):
        super().__init__()
        self.video = nn.Linear(4, 4)
        self.audio = nn.Linear(4, 4)  # <- unused-parameter
        self.mixer = nn.Linear(4, 4)
        self.table = nn.Parameter(torch.ones(4))
    def forward(self, x):
        return self.video(x)

class Rebuilt(nn.Module):
    def forward(self, x):
        return torch.tensor([row.square().mean() for row in x], requires_grad=True).mean()  # <- graph-cut

class Statistic(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.mean = nn.Linear(4, 4), 0
    def forward(self, x):
        hidden = self.layer(x)
        self.mean = 0.9 * self.mean + 0.1 * hidden.square().mean(0)  # <- graph-retained
        return hidden

class Dropped(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.second = nn.Linear(4, 4)  # <- unused-parameter
    def forward(self, x):
        hidden = self.first(x)
        out = self.second(hidden)
        return hidden

class Router(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(4, 4)
    def forward(self, x):
        scores = self.gate(x)
        chosen = scores.argmax(-1)
        balance = nn.functional.one_hot(chosen, 4).float().mean(0).square().sum()  # <- graph-cut
        return scores.gather(-1, chosen[..., None]).square().mean() + balance

class Accepted(nn.Module):
    def forward(self, x):
        return x.sigmoid().mul_(2)  # gradsense: ignore[saved-tensor-overwritten]
"""
SOUND = """
class InPlace(nn.Module):
    def __init__(self, inplace=False):
        super().__init__()
        self.act = nn.ReLU(inplace)
    def forward(self, x):
        x += 1
        return self.act(x.sigmoid())

class Frozen(nn.Module):
    def __init__(self):
        super().__init__()
        self.base, self.head = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 1)
        self.spare = nn.Linear(4, 4).requires_grad_(False)
    def forward(self, x):
        with torch.no_grad():
            x = self.base(x)
        return self.head(x)

class Coder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(4, 4), nn.Linear(4, 4)
        self.lent = nn.Linear(4, 4)
    def forward(self, x):
        return self.encoder(x)
    def decode(self, z):
        return self.decoder(z)

def borrow(coder, x):
    return coder.lent(x)

class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.last = nn.Linear(4, 4), 0
    def reset(self):
        self.last = 0
    def forward(self, x):
        self.last = self.layer(x + self.last)
        return self.last

class Logarithm(nn.Module):
    def forward(self, probabilities):
        return probabilities.sqrt().log()

class StopGradient(nn.Module):
    def forward(self, x):
        return x.detach()

class Accuracy(nn.Module):
    def forward(self, x):
        return (x.argmax(-1) == 0).float().mean()

class Teacher(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
    @torch.no_grad()
    def forward(self, x):
        return self.layer(x)

class Quantiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.codes = nn.Embedding(16, 8)
    def forward(self, z):
        q = self.codes(torch.cdist(z, self.codes.weight).argmin(-1))
        mse = nn.functional.mse_loss
        return z + (q - z).detach(), mse(q, z.detach()) + 0.25 * mse(z, q.detach())

class StartsAtZero(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 1)
        nn.init.constant_(self.layer.bias, -100)
    def forward(self, x):
        return self.layer(x).relu()
"""
UNRULY = """
class Crashes(nn.Module):
    def forward(self, x):
        os.abort()

class Exits(nn.Module):
    def forward(self, x):
        os._exit(0)

class Greedy(nn.Module):
    def __init__(self):
        super().__init__()
        bytearray(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4)
    def forward(self, x):
        return x

class Abstract(nn.Module):
    pass

class Writes(nn.Module):
    def forward(self, x):
        open("lib/sound.py", "w").close()
        sleeper = subprocess.Popen(["sleep", "300"], start_new_session=True)
        with open("out/sleepers", "a") as file:
            print(sleeper.pid, file=file)
        return x * 2
"""
HANGS = "class Hangs(nn.Module):\n    def forward(self, x):\n        time.sleep(300)\n"
NEEDS = "class Apart(nn.Tanh):\n    pass\nclass Foreign(not_installed.Model):\n    def forward(self): pass\n"
MARK = 'open("out/ran", "w").close()\n'
SCRIPT = f"""
is_wide = bool(1)
if is_wide:
    WIDTH = int("4")
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(WIDTH, 1)
    def forward(self, x):
        return self.layer(x)
model = Net()
for x in torch.randn(3, 4):
    {MARK}    model(x).backward()
"""
FILES = {
    "lib/__init__.py": "",
    "lib/faults.py": HEAD + FAULTS,
    "lib/sound.py": HEAD + SOUND,
    "lib/unruly.py": HEAD + UNRULY,
    "lib/unused.py": RULES["unused-parameter"].bad.replace("4)\n\n", "4)  # <- unused-parameter\n\n"),
    "lib/broken.py": HEAD + "import not_installed\n" + HANGS.replace("time", "not_installed") + NEEDS,
    "lib/dies.py": HEAD + "class Early(nn.Linear):\n    size = os.abort()\n",
    "lib/old.py": HEAD + "print 1\nclass Old(nn.Tanh):\n    pass\n",
    "lib/typo.py": HEAD + "class Typo(nn.Module:\n    pass\n",
    "setup.py": MARK,
    "data.py": MARK + "import torch\nclass Rows(torch.utils.data.Dataset):\n    pass\n",
    "train.py": HEAD + SCRIPT,
    "wider.py": "from train import Net\nclass Wider(Net):\n    pass\n",
    "out/keep": "",
}


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("library")).write(FILES)
    before = tree(project.root / "lib")
    probed = probe(project, "--models", ".", "--writable", "out", "--timeout", "30")
    assert tree(project.root / "lib") == before
    return project, probed, {row["name"]: row for row in probed.document["classes"]}


def test_each_fault_is_found_once_and_nothing_else(surveyed):
    _, probed, _ = surveyed
    marked = [
        (path, number, line.partition("# <- ")[2])
        for path, text in FILES.items()
        for number, line in enumerate(text.split("\n"), 1)
        if "# <- " in line
    ]
    diagnostics = probed.document["diagnostics"]
    assert [(found["path"], found["line"], found["rule"]) for found in diagnostics] == marked
    assert "error" not in {found["severity"] for found in diagnostics}
    assert diagnostics[0]["message"].endswith("(when `Gate` is trained with `doubled=True`)")
    assert [found["severity"] for found in diagnostics if "Vestiges" in found["message"]] == ["info"]
    assert probed.status == 1


def test_a_finding_can_be_repeated(surveyed):
    project, probed, _ = surveyed
    found = probed.document["diagnostics"][1]
    _, _, *words = shlex.split(found["observed"].partition("repeat with: ")[2])
    assert (found["path"], found["line"]) in probe(project, *words).faults


def test_a_class_costs_only_itself(surveyed):
    _, _, classes = surveyed
    assert {name: row["outcome"] for name, row in classes.items() if row["outcome"] != "ran"} == {
        "Hangs": "not-built",
        "Foreign": "not-imported",
        "Early": "not-imported",
        "Old": "not-imported",
        "Crashes": "crashed",
        "Exits": "crashed",
        "Greedy": "not-built",
        "Abstract": "skipped",
    }
    assert "not_installed" in classes["Hangs"]["reason"]
    assert "not_installed" in classes["Foreign"]["reason"]
    assert classes["Apart"]["outcome"] == "ran"
    assert "MemoryError" in classes["Greedy"]["reason"]


def test_a_file_whose_classes_cannot_be_read_is_named(surveyed):
    project, probed, _ = surveyed
    note = "A syntax error may hide classes in lib/typo.py."
    assert note in probed.document["probe"]["notes"]
    assert note in project.run("probe", "--models", "lib/typo.py").err


@pytest.mark.parametrize(
    ("line", "is_imported"),
    [
        ("import data", True),
        ("import os, pack.data as rows", True),
        ("from pack.data import Net", True),
        ("from . import (\n    other,\n    data,\n)", True),
        ("from ..pack import \\\n    data", True),
        ("from .data import *", True),
        ("from torch.utils import data", False),
        ("import torch.utils.data", False),
        ("import numpy as data  # for data", False),
        ("from .. import data", False),
        ('"""\nfrom the data, learn\n"""', False),
    ],
)
def test_a_file_is_run_in_full_only_if_an_import_names_it(project, line, is_imported):
    project.write({"pack/data.py": HEAD + "class Net(nn.Tanh):\n    pass\n", "pack/user.py": line + "\n"})
    (found,) = LibrarySurvey(Job(str(project.root), folder=str(project.root)), Workspace()).classes
    assert found.is_imported == is_imported


def test_scripts_do_not_run_and_no_process_is_left(surveyed):
    project, _, classes = surveyed
    assert classes["Net"]["outcome"] == classes["Wider"]["outcome"] == "ran"
    assert "Rows" not in classes
    assert not (project.root / "out/ran").exists()
    sleepers = project.read("out/sleepers").split()
    assert sleepers
    assert not any(map(is_running, sleepers))


def test_the_report_lists_a_class_that_hangs(project):
    project.write({"layers.py": HEAD + HANGS + "class Fine(nn.Tanh):\n    pass\n"})
    done = command(project, "--models", "layers.py", "--timeout", "5")
    assert "layers.py::Hangs: it took more than 5 s" in done.stdout
    assert "Ran 1 of 2 module classes" in done.stdout
    assert done.returncode == 0


def test_a_baseline_accepts_the_findings(project):
    project.write({"layers.py": HEAD + FAULTS.partition("class Length")[0]})
    words = ("--models", "layers.py", "--baseline", "models.json")
    assert "Wrote 1 finding" in command(project, *words, "--write-baseline").stderr
    assert probe(project, *words).document["diagnostics"] == []


def test_without_fork_a_new_process_takes_over(project, monkeypatch):
    monkeypatch.setattr(library, "CAN_FORK", False)
    project.write(
        {"layers.py": HEAD + UNRULY.partition("class Exits")[0] + FAULTS.partition("class Length")[0]}
    )
    survey = LibrarySurvey(Job(str(project.root), folder=str(project.root)), Workspace())
    result = survey.run(2, lambda: None, threading.Event())
    assert [(one.tried.name, one.outcome) for one in result.classes] == [
        ("Crashes", "crashed"),
        ("Gate", "ran"),
    ]
    assert [finding.rule for finding in result.checked.findings] == ["saved-tensor-overwritten"]
    assert not result.failure


def test_module_classes_are_known_from_the_text(project):
    project.write(
        {
            "src/pack/__init__.py": "from .base import *\n",
            "src/pack/base.py": "import torch.nn as layers\nAlias = layers.Module\nclass Base(Alias): pass\n",
            "src/pack/deep/net.py": "from .. import Base\nfrom torch.nn import Linear\n"
            "import enum, torch, far\n"
            "class Net(Base): pass\nclass Linear(Linear): pass\nclass Kind(enum.Enum): pass\n"
            "class Own(torch.autograd.Function):\n    def forward(ctx): pass\n"
            "class Foreign(far.Model):\n    def forward(self): pass\nclass Other(far.Thing): pass\n"
            "class Loop(Loop): pass\nif __name__ == '__main__':\n    class Demo(Base): pass\n",
        }
    )
    classes = LibrarySurvey(Job(str(project.root), folder=str(project.root)), Workspace()).classes
    assert [f"{one.module}.{one.name}" for one in classes] == [
        "pack.base.Base",
        *(f"pack.deep.net.{name}" for name in ("Net", "Linear", "Foreign")),
    ]
    assert {Path(one.folders[0]).name for one in classes} == {"src"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("net.py --fix", "takes no --fix"),
        ("net.py --gradcheck", "takes no --gradcheck"),
        ("net.py --init Net()", "takes no --init"),
        ("net.py --device cuda", "runs on the CPU"),
        ("net.py --write-baseline", "needs --baseline"),
        ("layers.py --baseline gone.json", "cannot read the baseline"),
        ("net.py train.py", "takes no TARGET"),
        ("net.py::Net", "leave out --models"),
        ("gone", "no such file or folder"),
        ("net.py", "found no module class in net.py"),
    ],
)
def test_bad_usage(project, words, message):
    done = project.write({"net.py": "print(1)\n", "layers.py": HEAD + HANGS}).run(
        "probe", "--models", *words.split()
    )
    assert (done.status, done.out) == (2, "")
    assert message in done.err
