"""A script that lacks its data, a checkpoint or a tracker still gives a gradient map."""

import glob
import os
import runpy
import sys
import urllib.request

import pytest
import torch

from gradsense.agent.missing import lacks
from gradsense.agent.network.absent_trackers import AbsentTracker, AbsentTrackerFinder
from gradsense.lsp.health import is_healthy
from probing import CUT_LINE, LOOP, MODEL, SOUND_MODEL, launch, needs_landlock, probe, untouched_by

DATA_FIRST = """
import argparse, numpy, subprocess
import torch
from torch import nn
from parts import layers

class Critic(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = nn.Linear(width, 1)
        self.load_state_dict(torch.load("critic.pt"))

    def forward(self, x):
        return self.layer(x)

class Holder(nn.Module):
    def __init__(self, critic):
        super().__init__()
        self.critics = nn.ModuleList([critic])

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--width", type=int)
    options = parser.parse_args()
    rows = numpy.load("data/rows.npy")
    options.rows, options.columns = rows.shape
    subprocess.run(["touch", "ran"])
    model, critic = layers.Net(options.width).cuda(), Holder(Critic(options.columns))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    while True:
        for row in rows:
            pass

main()
"""


def lack_in(tmp_path, code):
    (tmp_path / "script.py").write_text(code)
    with pytest.raises(BaseException) as caught:
        runpy.run_path(
            str(tmp_path / "script.py"), {"os": os, "torch": torch, "urllib": urllib, "glob": glob}
        )
    return lacks.lack_behind(caught.value)


@pytest.mark.parametrize(
    ("code", "lack"),
    [
        ("open('data/a.csv')", "`data/a.csv`"),
        ("os.listdir('images')", "`images`"),
        ("torch.load('runs/best.pt')", "`runs/best.pt`"),
        ("import numpy; numpy.loadtxt('rows.txt')", "`rows.txt`"),
        ("try: open('a.csv')\nexcept OSError: raise SystemExit(1)", "`a.csv`"),
        ("root = 'images'\nassert os.path.isdir(root)", "`images`"),
        ("root = 'images'\nif not os.path.exists(root):\n    print('no')\n    exit(1)", "`images`"),
        ("raise RuntimeError('Folder data/train does not exist.')", "`data/train`"),
        ("torch.utils.data.DataLoader([], shuffle=True)", "data, since its data set is empty"),
        (
            "url = 'https://me:word@host/a.zip?key=1'\nraise urllib.error.URLError('no')",
            "a download from https://host/a.zip",
        ),
        ("import subprocess; subprocess.run(['no-such-program'])", ""),
        ("raise ValueError('Optimizer sgdw not found')", ""),
        ("raise ValueError('Layer encoder.fc not found')", ""),
        ("assert os.path.exists('.') and False", ""),
        ("[][0]", ""),
        (
            "assert torch.cuda.device_count() > 0",
            "a GPU, which it insists on" * (not torch.cuda.is_available()),
        ),
    ],
)
def test_what_is_lacking_is_named(tmp_path, code, lack):
    assert lack_in(tmp_path, code) == lack


def test_the_model_that_was_built_is_probed(project):
    project.write({"train.py": MODEL + "model = Net(3)\nopen('data/rows.csv')" + LOOP})
    probed = probe(project, "train.py", "--steps", "1")
    assert (probed.status, probed.run["ending"], probed.faults) == (2, "crashed", [("train.py", CUT_LINE)])
    assert "for lack of `data/rows.csv`" in probed.run["summary"]
    assert "own training loop did not run" in probed.run["summary"]
    assert probed.document["map"]["terms"][0]["modules"]["encoder"]["state"] == "stopped"
    assert probed.document["map"]["terms"][0]["backward"]["basis"] == "assumed"


@needs_landlock
def test_models_that_come_after_the_data_are_built_with_the_scripts_options(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/layers.py").write_text(SOUND_MODEL)
    report, _ = untouched_by(tmp_path, DATA_FIRST, args=["--width", "5"])
    assert "The map is of Net, parts of Holder on guessed inputs" in report.failure
    assert {(8, 5), (1, 16)} <= {parameter.shape for parameter in report.parameters}
    assert (report.coverage, report.evidence.observations, report.redirected) == ((6, 6), [], ())


def test_saving_into_a_missing_folder_fails_as_it_does_without_a_probe(tmp_path):
    save = "torch.save(model.state_dict(), 'runs/a/first.pt')\n"
    program = f"model = Net(3)\ntry:\n    {save}except RuntimeError:\n    pass\n{save}"
    report, _ = launch(tmp_path, SOUND_MODEL + program)
    assert f"for lack of `{tmp_path / 'runs' / 'a'}`" in report.failure
    assert not (tmp_path / "runs").exists()


def test_a_zero_gradient_on_guessed_inputs_is_shown_and_is_no_finding(tmp_path):
    flat = SOUND_MODEL.replace("hidden * 2", "torch.relu(hidden - 2)")
    report, _ = launch(tmp_path, flat + "model = Net(3)\nopen('logs/run.txt', 'w')")
    assert "for lack of a folder to write `logs/run.txt` in" in report.failure
    assert {row.module: row.status for row in report.flow}["encoder"] == "zero"
    assert not report.evidence.observations


@pytest.mark.parametrize("options", [{"writable": ["out"]}, {"landlock": False}])
def test_nothing_runs_past_a_failure_where_writes_can_be_real(tmp_path, options):
    code = SOUND_MODEL + "import glob\nglob.glob('images/*.png')[0]\nopen('out/log', 'w')\nNet(3)"
    report, _ = launch(tmp_path, code, **options)
    assert "for lack of files in `images/*.png`" in report.failure
    assert f"run `gradsense probe {tmp_path / 'train.py'}::Net`" in report.failure
    assert (report.written, report.backwards) == ((), 0)


@pytest.fixture
def run_without_trackers(tmp_path, monkeypatch):
    notes = []
    monkeypatch.setattr(sys, "meta_path", [AbsentTrackerFinder(notes.append), *sys.meta_path])
    monkeypatch.setattr(AbsentTrackerFinder, "_is_installed", lambda self, package: False)

    def run(code):
        (tmp_path / "script.py").write_text(code)
        return runpy.run_path(str(tmp_path / "script.py")), notes

    yield run
    for name in [name for name, module in sys.modules.items() if isinstance(module, AbsentTracker)]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("code", "is_served"),
    [
        ("import dvclive", True),
        ("from dvclive.lightning import DVCLiveLogger", True),
        ("try: import dvclive\nexcept ImportError: raise SystemExit('install it')", True),
        ("def main(): import dvclive\ntry: main()\nexcept Exception: pass", True),
        ("try: import dvclive\nexcept ImportError: pass", False),
        ("try: __import__('importlib').import_module('dvclive')\nexcept: pass", False),
        ("import contextlib\nwith contextlib.suppress(ImportError): import dvclive", False),
        ("import importlib.util\nassert not importlib.util.find_spec('dvclive')", False),
    ],
)
def test_a_script_keeps_its_own_way_without_a_tracker(run_without_trackers, code, is_served):
    _, notes = run_without_trackers(code)
    assert (len(notes), "dvclive" in sys.modules) == (is_served, is_served)


def test_trackers_that_are_not_installed_take_any_call(tmp_path):
    code = """
        import argparse, os, sys
        sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]
        import wandb, mlflow.pytorch, comet_ml, visdom
        from tensorboardX import SummaryWriter

        class Writer(SummaryWriter):
            pass

        with wandb.init(project="p", config=argparse.Namespace(lr=0.5)) as run, mlflow.start_run():
            wandb.config.update({"depth": 2})
            wandb.log({"image": wandb.Image(None)})
            run.summary["best"] = 1
            assert visdom.Visdom(env="main").check_connection()
            Writer("logs").add_scalar("loss", 1.0)
            comet_ml.Experiment(api_key="k").log_metric("loss", 1.0)
            print(wandb.config.lr * run.config["depth"], os.path.join("runs", wandb.run.name))
    """
    report, output = launch(tmp_path, code)
    assert output == "1.0 runs/probe\n"
    assert sum("is not installed, so a stand-in" in note for note in report.notes) == 5
    assert not any("switched off" in note for note in report.notes)


QUANTISER = """
import torch
from torch.nn.functional import mse_loss
class Quantiser(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.codes, self.head = torch.nn.Embedding(16, 8), torch.nn.Linear(8, 2)
    def forward(self, z):
        q = self.codes(torch.cdist(z, self.codes.weight).argmin(-1))
        return self.head(z + (q - z).detach()), mse_loss(q, z.detach()) + 0.25 * mse_loss(z, q.detach())
model = Quantiser()
torch.load("codes.pt")
"""


def test_a_term_that_would_train_the_source_of_the_input_is_no_finding(tmp_path):
    report, _ = launch(tmp_path, QUANTISER)
    assert any(term.constant for term in report.trace.backwards[0].terms)
    assert not report.evidence.observations
    assert report.trace.backwards[0].terms[0].name == "output"


def test_nor_is_it_one_in_the_probe_of_the_class(project):
    project.write({"quantiser.py": QUANTISER.partition("model =")[0]})
    probed = probe(project, "quantiser.py::Quantiser")
    assert (probed.status, probed.faults) == (0, [])


def test_a_zero_gradient_is_an_error_only_on_the_users_own_input(project):
    project.write({"net.py": SOUND_MODEL.replace("hidden * 2", "torch.relu(hidden - 2)")})
    given = ("--init", "Net(3)", "--input", "torch.randn(4, 3)")
    [guessed], [chosen] = (probe(project, "net.py::Net", *one).document["diagnostics"] for one in ((), given))
    assert (guessed["rule"], guessed["severity"], chosen["severity"]) == ("zero-gradient", "warning", "error")
    assert guessed["message"].endswith("(on the guessed input)")


def test_a_gradient_without_values_is_not_called_healthy(tmp_path):
    loop = """
model = Net(3).to("meta")
optimizer = torch.optim.SGD(model.parameters())
for _ in range(3):
    optimizer.zero_grad()
    model(torch.ones(2, 3, device="meta")).sum().backward()
    optimizer.step()
"""
    report, output = launch(tmp_path, SOUND_MODEL + loop)
    assert {row.status for row in report.flow} == {"unmeasured"}, output
    assert not any(map(is_healthy, report.flow))
