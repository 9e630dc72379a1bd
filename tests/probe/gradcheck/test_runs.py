"""The processes of a gradcheck, what it says when it cannot decide, and its part in verifying a repair."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest

from command import EXECUTABLE
from gradsense.agent.protocol import Request
from gradsense.probe.launcher import Launcher
from gradsense.probe.run import Launch, Observer
from probing import both_guards, is_running
from servers import Web, serving

LOSS_LINE = 12
PROGRAM = """\
import os, random, time
import numpy as np, torch
from torch import nn
{setup}
net = nn.Sequential(nn.Linear(6, 12), nn.BatchNorm1d(12), nn.Dropout(0.2), nn.Linear(12, 4))
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
data = torch.utils.data.DataLoader(torch.randn(64, 6), batch_size=16, shuffle=True, num_workers={workers})
for x in data:
    optimizer.zero_grad()
    out = net(x + random.random() + np.random.rand())
    {middle}
    loss = {loss}
    loss.backward()
    optimizer.step()
"""
SOUND = "(out - 1).pow(2).mean()"
PARTIAL_CUT = "(out / float(np.std(out.detach().numpy())) - 1).pow(2).mean()"


def program(loss=SOUND, setup="", middle="", workers=0):
    return PROGRAM.format(loss=loss, setup=setup, middle=middle, workers=workers)


def probe(project, code, *args):
    return project.write({"train.py": code}).run("probe", "train.py", *args, env={"OMP_NUM_THREADS": "1"})


def test_the_text_names_the_line_and_the_modules(project):
    done = probe(project, program(PARTIAL_CUT), "--gradcheck")
    assert done.status == 1
    assert re.search(
        rf"warning\[wrong-gradient\]: this value leaves torch.*\n.*train.py:{LOSS_LINE}:", done.out
    )
    assert re.search(r"differs from finite differences by \d+%, in .*net\.3 \(\d+%\)", done.out)
    assert (
        f"backward at train.py:13: differs from finite differences, because of train.py:{LOSS_LINE}"
        in done.out
    )


def test_without_fork_seeded_reruns_give_the_same_verdict(project):
    code = program(f"{SOUND} * out.detach().std()", "del os.fork")
    done = probe(project, code, "--gradcheck", "--output-format", "json")
    [checked] = json.loads(done.out)["probe"]["gradcheck"]["backwards"]
    assert (done.status, checked["verdict"], checked["method"]) == (0, "agrees", "rerun")
    assert [(held["kind"], held["site"]["line"]) for held in checked["held"]] == [("detach", LOSS_LINE)]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            program(f"{SOUND} * (1 + int.from_bytes(os.urandom(4)) / 2**32)"),
            "the program is not deterministic",
        ),
        (program("(out - 1).bfloat16().pow(2).mean() + 100"), "the noise is"),
    ],
    ids=["random", "bfloat16"],
)
def test_what_cannot_be_decided_is_no_finding(project, code, reason):
    done = probe(project, code, "--gradcheck")
    assert (done.status, "warning" in done.out) == (0, False)
    assert f"could not decide: {reason}" in done.out


MEDDLING = """
import urllib.request
def meddle():
    open("kept.txt", "a").write("more")
    try:
        urllib.request.urlopen(os.environ["URL"], b"weights")
    except OSError:
        open(f"seen/{os.getpid()}", "w").close()
"""


@both_guards
def test_every_process_is_guarded_and_ends(tmp_path, unprivileged, monkeypatch, kernel):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    (tmp_path / "kept.txt").write_text("mine")
    script = tmp_path / "train.py"
    script.write_text(program(setup=MEDDLING, middle="meddle(); print('step')", workers=1))
    request, output = Request("script", str(script), writable=["seen"], landlock=kernel), []
    with serving(Web) as web:
        monkeypatch.setenv("URL", web.url)
        report = Launcher(os.environ["GRADSENSE_CACHE_DIR"]).run(
            Launch(request, sys.executable, str(tmp_path), {}), Observer(output.append), with_gradcheck=True
        )
    [checked] = report.gradcheck.backwards
    processes = os.listdir(tmp_path / "seen")
    assert (checked.verdict, len(processes)) == ("agrees", 2 + checked.trials)
    assert not any(map(is_running, processes))
    assert (web.seen, (tmp_path / "kept.txt").read_text()) == ([], "mine")
    assert "".join(output).split() == ["step"] * 4


def test_the_main_run_is_unchanged(project):
    code = (
        program(setup="torch.manual_seed(1); random.seed(1); np.random.seed(1)") + "    print(loss.item())\n"
    )
    plain, checked = (
        probe(project, code, "--output-format", "json", *more) for more in ([], ["--gradcheck"])
    )
    without, with_it = json.loads(plain.out), json.loads(checked.out)
    assert (without["probe"].pop("gradcheck"), with_it["probe"].pop("gradcheck")["verdict"]) == (
        None,
        "agrees",
    )
    assert without == with_it
    assert plain.err.splitlines() == [line for line in checked.err.splitlines() if "gradcheck" not in line]


def test_a_terminal_shows_the_trials(project):
    project.write({"train.py": program()})
    ours, theirs = pty.openpty()
    command = [EXECUTABLE, "probe", "train.py", "--gradcheck"]
    subprocess.run(
        command, cwd=project.root, env=os.environ | {"TERM": "xterm"}, stdout=subprocess.PIPE, stderr=theirs
    )
    assert b"train.py:13, gradcheck, trial 2" in os.read(ours, 65536)
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize(
    ("loss", "options", "verdict"),
    [
        (SOUND, [], r"Verified at train.py:11, .*\. Finite differences agree\. The program ran to its end"),
        (
            PARTIAL_CUT,
            ["--gradcheck"],
            r"Accepted at train.py:11, .*still differs from finite differences, because of train.py:12",
        ),
    ],
    ids=["whole", "partial"],
)
def test_it_is_the_last_test_of_a_repaired_cut(project, loss, options, verdict):
    code = program(loss, "head = nn.Linear(4, 4)", "out = head(out.data)")
    code = code.replace("net.parameters()", "[*net.parameters(), *head.parameters()]")
    assert re.search(verdict, probe(project, code, "--diff", "--unsafe-fixes", *options).err)
