"""gradsense as users get it: in a clean environment, outside the checkout, without torch."""

import json
import os
import shutil
import subprocess
import sys
import threading
import venv
from pathlib import Path

import pytest
import yaml

from command import CUT

REPOSITORY = Path(__file__).parents[2]
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]


def call(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **how)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(REPOSITORY / "server", folder / "server")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, folder)
    for command in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        call(*GIT, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    pip = [sys.executable, "-m", "pip"]
    requirement = f"git+{clone.as_uri()}"
    if request.param == "wheel":
        call(*pip, "wheel", "--no-deps", "--wheel-dir", folder, clone)
        [requirement] = folder.glob("*.whl")
    venv.create(folder / "env")
    scripts = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    python = shutil.which("python", path=scripts)
    call(*pip, "--python", python, "install", "--no-compile", requirement)
    call(python, "-c", "import importlib.util as u; assert not u.find_spec('torch')")
    return shutil.which("gradsense", path=scripts)


def read_message(stream):
    headers = dict(line.decode().strip().split(": ") for line in iter(stream.readline, b"\r\n"))
    return json.loads(stream.read(int(headers["Content-Length"])))


def first_diagnostics(executable, path):
    document = {"uri": path.as_uri(), "languageId": "python", "version": 1, "text": path.read_text()}
    messages = [
        {"id": 1, "method": "initialize", "params": {"processId": None, "rootUri": None, "capabilities": {}}},
        {"method": "initialized", "params": {}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
    ]
    with subprocess.Popen(
        [executable, "server", "--stdio"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        deadline = threading.Timer(300, server.kill)
        deadline.start()
        try:
            for message in messages:
                body = json.dumps({"jsonrpc": "2.0", **message}).encode()
                server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
                server.stdin.flush()
                if "id" in message:
                    read_message(server.stdout)
            while (reply := read_message(server.stdout)).get("method") != "textDocument/publishDiagnostics":
                pass
            return reply["params"]["diagnostics"]
        finally:
            deadline.cancel()
            server.kill()


def test_check_server_and_probe(project, installed):
    project.write({"train.py": CUT})
    assert project.found(executable=installed) == [("train.py", 9, "graph-cut")]
    assert [found["code"] for found in first_diagnostics(installed, project.root / "train.py")] == [
        "graph-cut"
    ]
    options = ["--python", sys.executable, "--output-format", "json"]
    done = project.run("probe", "train.py", *options, executable=installed)
    assert done.status == 1, done.err
    assert [
        (found["line"], "probe" in found["evidence"]) for found in json.loads(done.out)["diagnostics"]
    ] == [(9, True)]


def test_the_pre_commit_hook(project):
    hook, whole = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    name, *args = hook["entry"].split()
    project.write({"a.py": CUT, "old/b.py": CUT, "gradsense.toml": 'exclude = ["old"]'})
    assert (name, project.run(*args, "a.py").status, project.run(*args, "old/b.py").status) == (
        "gradsense",
        1,
        0,
    )
    assert not whole["pass_filenames"] and project.run(*whole["entry"].split()[1:]).status == 1
