"""What differs on Windows and macOS, with their conditions imitated."""

import os
import shutil
import subprocess
import sys
import types

import pytest

from command import EXECUTABLE, READ, READ_FIXED
from gradsense.agent.protocol import Request
from gradsense.lsp.questions import split_arguments
from gradsense.probe.launcher import Launcher
from gradsense.probe.run import Launch, Observer
from gradsense.workspace.probing import planning
from probing import probe

SPAWNING = """\
import torch
from torch import nn
def work(rank):
    body, head = nn.Linear(2, 2), nn.Linear(2, 1)
    optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], 0.1)
    for _ in range(6):
        optimizer.zero_grad()
        hidden = body(torch.randn(4, 2))
        head(hidden.data).pow(2).mean().backward()
        optimizer.step()
if __name__ == "__main__":
    torch.multiprocessing.spawn(work, nprocs=1)
"""
WITHOUT_LIBUV = """
import torch.distributed as dist
create = dist.TCPStore.__init__
def without_libuv(*args, use_libuv=True, **kwargs):
    assert not use_libuv, "PyTorch was built without libuv support"
    create(*args, use_libuv=False, **kwargs)
dist.TCPStore.__init__ = without_libuv
"""


def run(request, root, texts):
    output = []
    launch = Launch(request, sys.executable, str(root), texts)
    report = Launcher(os.environ["GRADSENSE_CACHE_DIR"]).run(launch, Observer(on_output=output.append))
    assert report.ending == "finished", "".join(output)
    return "".join(output)


def test_spawned_processes_run_the_unsaved_text(tmp_path):
    code = """if 1:
        import multiprocessing, helper
        def work(): print("saved", helper.STATE)
        if __name__ == "__main__":
            for method in set(multiprocessing.get_all_start_methods()) - {"fork"}:
                process = multiprocessing.get_context(method).Process(target=work)
                process.start(), process.join()
    """
    texts = {tmp_path / "train.py": code, tmp_path / "helper.py": "STATE = 'saved'"}
    for path, text in texts.items():
        path.write_text(text)
    unsaved = {str(path): text.replace("saved", "edited") for path, text in texts.items()}
    output = run(Request("script", str(tmp_path / "train.py")), tmp_path, unsaved)
    assert set(output.splitlines()) == {"edited edited"}


def test_a_fix_is_verified_in_a_spawned_process(project):
    probed = probe(project.write({"train.py": SPAWNING}), "train.py", "--fix", "--unsafe-fixes")
    assert [repair["verified"] for repair in probed.run["repairs"]] == [True]
    assert "head(hidden)" in project.read("train.py")


def test_ranks_meet_without_libuv(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_LIBUV)
    code = "from torch.distributed import *\ninit_process_group('gloo'), barrier(), destroy_process_group()\n"
    code += "print('met')"
    (tmp_path / "train.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(planning, "sys", types.SimpleNamespace(platform="win32"))
    request = planning._under_torchrun(Request("script", str(tmp_path / "train.py")), 2)
    assert run(request, tmp_path, {}).count("met") == 2


def test_backslashes_in_arguments_are_kept_on_windows():
    typed = r'--data C:\data\train --out "D:\my runs\" #1'
    assert split_arguments(typed, "win32") == ("--data", r"C:\data\train", "--out", "D:\\my runs\\", "#1")
    assert split_arguments(r"my\ runs 'a b' #1", "linux") == ("my runs", "a b", "#1")


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@pytest.mark.parametrize(
    ("first_line", "encoding", "line_end"),
    [
        ("# 模型 é", "utf-8", "\n"),
        ("# 模型", "utf-8-sig", "\r\n"),
        ("# coding: latin-1\n# é", "latin-1", "\r\n"),
    ],
)
def test_a_piped_diff_holds_the_files_own_bytes(project, first_line, encoding, line_end):
    def saved(text):
        return f"{first_line}\n{text}".replace("\n\n", "\n").replace("\n", line_end).encode(encoding)

    project.write({"模.py": saved(READ)})
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [EXECUTABLE, "check", "--diff"], cwd=project.root, env=environment, capture_output=True
    )
    subprocess.run(["patch", "-p0", "--binary", "--fuzz=0"], input=done.stdout, cwd=project.root, check=True)
    assert (project.root / "模.py").read_bytes() == saved(READ_FIXED)


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege")
def test_a_file_outside_the_scripts_folder_keeps_the_name_that_the_editor_has_for_it(tmp_path):
    (tmp_path / "disk/scripts").mkdir(parents=True)
    (named := tmp_path / "project").symlink_to("disk")
    launch = Launch(Request("script", str(named / "scripts/train.py")), sys.executable, str(named), {})
    assert launch.as_named(str(tmp_path / "disk/models/net.py")) == str(named / "models/net.py")
