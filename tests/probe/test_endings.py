"""However a program ends, the probe says why, keeps what it found, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import threading
import venv

import pytest

from command import EXECUTABLE
from gradsense.probe.process import MOST_OUTPUT
from probing import CUT_LINE, LOOP, MODEL, SOUND_MODEL, is_running, launch, wait_until

pytestmark = pytest.mark.usefixtures("unprivileged")

# Prints its own id, that of a child in another session, and its scratch folder.
HANG = """
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
print(os.getpid(), child.pid, os.environ["GRADSENSE_SCRATCH"], flush=True)
time.sleep(600)
"""


def assert_nothing_is_left(line, scratch_stays=False):
    parent, child, scratch = line.split()
    wait_until(lambda: not is_running(parent) and not is_running(child))
    assert os.path.exists(scratch) is scratch_stays
    if os.path.islink(short_name := os.path.join("/tmp", os.path.basename(scratch))):
        os.unlink(short_name)
        assert scratch_stays


@pytest.mark.parametrize(
    ("code", "words", "line"),
    [
        ("x = 1\ninput('name? ')", "asks for input", 2),
        ("x = 1\nbytearray(2**60)", "ran out of memory", 2),
        ("import ctypes\nctypes.string_at(0)", "crashed in native code", 2),
        ("import os\nos.kill(os.getpid(), 9)", "memory ran out", None),
        ("import os\nos._exit(3)", "exited with an error: 3", None),
        ("import sys\nsys.exit('no data')", "exited with an error: no data", 2),
        ("import missing_package", "No module named 'missing_package'", 1),
        ("x = {}\nx['lr']", "not because of autograd: KeyError: 'lr'", 2),
        ("def broken(:", "SyntaxError", None),
    ],
)
def test_a_failure_is_explained(tmp_path, code, words, line):
    report, output = launch(tmp_path, code)
    assert report.ending == "crashed"
    assert words in report.failure
    assert report.last_line == (line and (str(tmp_path / "train.py"), line))
    assert "agent" not in output or "Fatal Python error" in output


def test_a_hang_times_out_at_the_users_line(tmp_path):
    report, output = launch(tmp_path, HANG, timeout=8)
    assert (report.ending, report.last_line) == ("timeout", (str(tmp_path / "train.py"), 5))
    assert "--timeout" in report.failure
    assert_nothing_is_left(output)


def test_a_hang_that_holds_the_interpreter_lock_is_ended_too(tmp_path):
    cancel = threading.Event()
    threading.Timer(2, cancel.set).start()
    assert (
        launch(tmp_path, "import itertools; sum(itertools.repeat(0))", cancel=cancel).report.ending
        == "cancelled"
    )


def test_findings_survive_a_segfault(tmp_path):
    dead_term = LOOP.replace(".mean()", ".mean() + model.head.weight.norm().item()")
    report, _ = launch(tmp_path, SOUND_MODEL + dead_term + "import ctypes; ctypes.string_at(0)")
    assert "Segmentation fault" in report.failure
    assert [fact.site.line for fact, *_ in report.evidence.observations] == [21]


@pytest.mark.parametrize(
    ("cut", "lines"), [("hidden.detach()", [CUT_LINE]), ("hidden.detach() if step < 4 else hidden", [])]
)
def test_a_cut_survives_a_segfault_unless_it_was_a_warm_up(tmp_path, cut, lines):
    model = MODEL.replace("hidden.detach()", cut)
    report, _ = launch(tmp_path, model + LOOP + "import ctypes; ctypes.string_at(0)")
    assert "Segmentation fault" in report.failure
    assert [fact.site.line for fact, *_ in report.evidence.observations] == lines


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ending_gradsense_ends_the_program(project, number):
    project.write({"train.py": (MODEL + LOOP if number == signal.SIGINT else "") + HANG})
    command = [
        EXECUTABLE,
        "probe",
        "train.py",
        "--python",
        sys.executable,
        "--steps",
        "99",
        "--fix",
        "--unsafe-fixes",
    ]
    project.write({"gradsense.toml": '[probe]\nwritable = ["kept"]', "kept/canary": "alive", "tmp/.keep": ""})
    environment = os.environ | {"TMPDIR": str(project.root / "tmp")}
    before = project.read("train.py")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=project.root, env=environment, text=True, **pipes) as process:
        first_line = process.stderr.readline()
        process.send_signal(number)
        out, err = process.communicate(timeout=120)
    assert_nothing_is_left(first_line, scratch_stays=number == signal.SIGKILL)
    assert project.read("kept/canary") == "alive"
    assert project.read("train.py") == before
    if number == signal.SIGINT:
        assert process.returncode == 2
        assert "cancelled" in err
        assert f"train.py:{CUT_LINE}" in out
        assert "probe: " in out


def test_a_flood_of_output_is_cut_short(tmp_path):
    report, output = launch(tmp_path, "for _ in range(20_000): print('x' * 999)")
    assert (report.ending, len(output)) == ("finished", MOST_OUTPUT)
    assert any("20,000,000 characters" in note for note in report.notes)


def test_a_plot_does_not_wait_for_anyone(tmp_path):
    report, _ = launch(
        tmp_path, "import matplotlib.pyplot as plt; plt.plot([1]); plt.savefig('a.png'); plt.show()"
    )
    assert report.ending == "finished"
    assert report.redirected == (str(tmp_path / "a.png"),)
    assert any("plt.show()" in note for note in report.notes)


def test_a_missing_torch_names_the_interpreter_and_nothing_of_ours_is_importable(tmp_path):
    venv.create(tmp_path / "bare")
    python = str(tmp_path / "bare/bin/python")
    code = """
        from importlib.util import find_spec
        print([name for name in ("gradsense", "jedi", "flow", "guard", "protocol") if find_spec(name)])
        import torch
    """
    report, output = launch(tmp_path, code, python=python)
    assert output.startswith("[]\n")
    assert f"torch is not installed for {python}" in report.failure


def test_a_stop_runs_none_of_the_programs_handlers_and_proves_nothing_absent(tmp_path):
    code = """
        import atexit, torch
        atexit.register(print, "handler")
        weight = torch.ones(1, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.001)
        try:
            while True:
                optimizer.zero_grad()
                for _ in range(40):
                    weight.square().sum().backward()
                optimizer.step()
        finally:
            print("handler")
    """
    report, output = launch(tmp_path, code, steps=2)
    assert (report.ending, report.steps, report.backwards, output) == ("stopped", 2, 80, "")
    assert [timeline.whole for timeline in report.evidence.timelines] == [False]
