"""No process, scratch folder or shared memory outlasts a probe."""

import os
import subprocess
import sys
import tempfile
import threading

import pytest

from gradsense.agent import keeper
from gradsense.agent.protocol import SCRATCH_VARIABLE
from probing import both_guards, command, is_running, launch

pytestmark = pytest.mark.usefixtures("unprivileged")

DAEMONS = """
import os, subprocess, sys, time
nap = [sys.executable, "-c", "import time; time.sleep(600)"]
for options in ({"start_new_session": True}, {"preexec_fn": os.setsid, "env": {}}):
    print(subprocess.Popen(nap, **options).pid)
if not os.fork():
    os.setsid()
    if daemon := os.fork():
        print(daemon)
        os._exit(0)
    time.sleep(600)
os.wait()
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """Longer than that of macOS, and too long for a socket below it."""
    folder = tmp_path / ("long" * 20)
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@both_guards
@pytest.mark.parametrize("end", ["", "os.kill(os.getpid(), 9)"])
def test_daemons_end_with_the_program(tmp_path, end, kernel):
    processes = launch(tmp_path, DAEMONS + end, landlock=kernel).output.split()
    assert len(processes) == 3 and not any(map(is_running, processes))


def test_where_orphans_cannot_be_adopted_they_are_found_by_their_variable(tmp_path):
    nap = [sys.executable, "-c", "input()"]
    ours, other = (
        subprocess.Popen(nap, stdin=subprocess.PIPE, env={SCRATCH_VARIABLE: root}, start_new_session=True)
        for root in (f"{tmp_path}/a", f"{tmp_path}/ab")
    )
    try:
        assert list(keeper.marked_processes(f"{tmp_path}/a")) == [ours.pid]
    finally:
        for process in (ours, other):
            process.communicate(b"\n")


def test_read_only_folders_do_not_keep_the_scratch_folder(tmp_path, temporary):
    (tmp_path / "data").mkdir(0o500)
    code = """
        import os, tempfile
        for top in ("snapshot", tempfile.mkdtemp()):
            os.makedirs(top + "/closed")
            open(top + "/closed/weights", "w").close()
            os.symlink(os.path.abspath("data"), top + "/link")
            os.chmod(top + "/closed", 0), os.chmod(top, 0o500)
        print(tempfile.gettempdir())
    """
    report, output = launch(tmp_path, code)
    assert str(tmp_path / "snapshot/closed/weights") in report.redirected
    assert not os.listdir(temporary) and not os.path.lexists(output.strip())
    assert (tmp_path / "data").stat().st_mode & 0o777 == 0o500


def test_workers_run_under_a_long_temporary_folder(tmp_path, temporary):
    code = """
        import multiprocessing, torch
        for strategy in torch.multiprocessing.get_all_sharing_strategies():
            torch.multiprocessing.set_sharing_strategy(strategy)
            assert len(list(torch.utils.data.DataLoader(torch.ones(2, 1), num_workers=1))) == 2
        multiprocessing.Manager().shutdown()
    """
    report, output = launch(tmp_path, code, timeout=60)
    assert (report.ending, os.listdir(temporary)) == ("finished", []), output


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows shared memory as files")
def test_the_shared_memory_of_a_stopped_program_is_freed(tmp_path):
    code = """
        import time
        from multiprocessing.shared_memory import SharedMemory
        print((memory := SharedMemory(create=True, size=8)).name)
        time.sleep(600)
    """
    threading.Timer(2, (cancel := threading.Event()).set).start()
    [name] = launch(tmp_path, code, cancel=cancel).output.split()
    assert name.startswith("psm_") and not os.path.exists(f"/dev/shm/{name}")


def test_torchrun_stops_its_other_ranks_when_one_fails(project):
    code = "import os, time\nif os.environ['RANK'] == '0':\n    time.sleep(600)\nraise KeyError('lr')"
    done = command(project.write({"train.py": code}), "train.py", "--ranks", "2")
    assert "KeyError: 'lr'" in done.stderr and "ProcessLookupError" not in done.stderr
