import os
import signal
import subprocess
import sys
import time

import pytest

from command import CLEAN, CUT, EXECUTABLE, READ, READ_FIXED
from gradsense.rules.catalogue import RULES


@pytest.mark.parametrize(
    ("text", "options", "status"),
    [
        (CLEAN, (), 0),
        (READ, (), 0),
        (READ, ("--fail-on", "info"), 1),
        ("x = (", (), 1),
        ("x = (", ("--fail-on", "error"), 0),
        (CUT, (), 1),
        (CUT, ("--fail-on", "never"), 0),
    ],
    ids=range(7),
)
def test_exit_status(project, text, options, status):
    assert project.write({"a.py": text}).check(*options).status == status


def test_options_may_come_before_between_and_after_paths(project):
    project.write({"a.py": READ, "b.py": READ, "-c.py": READ})
    found = project.files_with_findings("a.py", "--jobs", "2", "b.py", "--no-cache", "--", "-c.py")
    assert found == ["-c.py", "a.py", "b.py"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((), "usage: gradsense"),
        (("chek",), "invalid choice"),
        (("check", "--jobs", "0"), "1 or more"),
        (("check", "--select", "graph-cat"), "did you mean `graph-cut`?"),
        (("check", "-", "a.py"), "standard input cannot"),
        (("rule", "graph-cat"), "did you mean `graph-cut`?"),
    ],
)
def test_bad_usage_is_explained(project, args, message):
    done = project.run(*args)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_version(project):
    assert project.run("--version").out.startswith("gradsense 0.")


def test_rule_lists_and_explains(project):
    listing = project.run("rule").out
    assert all(f" {name} " in listing for name in RULES)
    assert "graph-cut" not in project.run("rule", "source").out
    assert RULES["graph-cut"].bad.strip() in project.run("rule", "graph-cut").out


def test_standard_input_stands_for_a_file(project):
    project.write({"pkg/a.py": CLEAN, "pkg/gradsense.toml": 'severity = {data-attribute = "error"}'})
    done = project.check("--stdin-filename", "pkg/a.py", "--output-format", "concise", stdin=READ.encode())
    assert done.status == 1
    assert done.out.startswith(f"pkg{os.sep}a.py:4:7: error[data-attribute]")
    assert project.found("-", stdin=READ.encode()) == [("-", 4, "data-attribute")]


@pytest.mark.parametrize(
    ("before", "after"),
    [(READ.replace("\n", "\r\n"), READ_FIXED.replace("\n", "\r\n")), (CLEAN, CLEAN), ("\0", "\0")],
    ids=["fixed", "clean", "binary"],
)
def test_fixing_standard_input_always_gives_the_text_back(project, before, after):
    project.write({"a.py": READ})
    assert project.check("--fix", "--stdin-filename", "a.py", "-", stdin=before.encode()).out == after
    assert project.read("a.py") == READ


def test_a_closed_pipe_is_no_crash(project):
    project.write({"a.py": READ + "print(x.data)\n" * 500})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([EXECUTABLE, "check", "a.py"], cwd=project.root, **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_check_imports_nothing_heavy(project):
    project.write({"a.py": CUT})
    done = project.run("-X", "importtime", "-m", "gradsense", "check", "a.py", executable=sys.executable)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.err.splitlines()}
    assert "gradsense" in imported
    assert not imported & {"torch", "jedi", "pygls", "lsprotocol", "tqdm", "pathspec", "multiprocessing"}


@pytest.mark.skipif(sys.platform != "linux", reason="watches the command through /proc")
@pytest.mark.parametrize("interrupt", [False, True], ids=["killed", "ctrl-c"])
def test_no_worker_outlives_the_command(project, interrupt):
    project.write({f"a{number}.py": READ * 2000 for number in range(20)})
    command = [EXECUTABLE, "check", "--jobs", "2", "--no-cache"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell starts a background job, which the tests may be, with Ctrl-C ignored.
    terminal = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, cwd=project.root, **terminal, **pipes) as process:
        while process.poll() is None and len(os.listdir(f"/proc/{process.pid}/task")) < 3:
            time.sleep(0.01)  # until the pool's threads run
        time.sleep(0.3)
        if interrupt:
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.kill()
        # The pipes close only when the workers, which inherit them, have gone too.
        assert process.communicate(timeout=120) == (b"", b"")
    assert process.returncode == (130 if interrupt else -signal.SIGKILL)
