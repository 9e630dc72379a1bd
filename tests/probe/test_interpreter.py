import json
import os
import sys

import pytest

from command import notebook
from gradsense.probe.environment import users_variables
from gradsense.probe.interpreter import ProbeError, find
from gradsense.workspace.probing.job import Job
from gradsense.workspace.probing.planning import plan
from gradsense.workspace.workspace import Workspace


@pytest.fixture
def root(project, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV"):
        monkeypatch.delenv(name, raising=False)
    names = ["repo/.venv/bin/python", "active/bin/python", "windows/Scripts/python.exe", "repo/src/x.py"]
    return project.write(dict.fromkeys([*names, "repo/other/.git/HEAD"], "")).root


def test_the_order_is_requested_active_local_ours(root, monkeypatch):
    assert find(None, str(root / "repo/other")) == sys.executable
    assert find(None, str(root / "repo/src")) == str(root / "repo/.venv/bin/python")
    monkeypatch.setenv("VIRTUAL_ENV", str(root / "active"))
    assert find(None, str(root / "repo/src")) == str(root / "active/bin/python")
    assert find(str(root / "windows"), str(root / "repo")) == str(root / "windows/Scripts/python.exe")
    assert find(sys.executable, str(root / "repo")) == sys.executable


def test_condas_base_counts_only_if_it_has_torch(root, monkeypatch):
    monkeypatch.setenv("CONDA_PREFIX", str(root / "active"))
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "base")
    assert find(None, str(root / "repo/other")) == sys.executable
    (root / "active/lib/python3.12/site-packages/torch").mkdir(parents=True)
    assert find(None, str(root / "repo/other")) == str(root / "active/bin/python")


def test_an_environment_in_a_folder_that_anyone_can_write_is_not_picked_up(root):
    (root / "repo").chmod(0o777)
    assert find(None, str(root / "repo/src")) == sys.executable


def test_an_environments_programs_come_first(root, monkeypatch):
    (root / "active/pyvenv.cfg").touch()
    monkeypatch.setenv("PATH", "usual")
    paths = [
        users_variables(str(root / name / "bin/python"), ())["PATH"] for name in ("active", "repo/.venv")
    ]
    assert paths == [f"{root / 'active/bin'}{os.pathsep}usual", "usual"]


def test_a_wrong_path_is_named(root):
    with pytest.raises(ProbeError, match="nowhere"):
        find(str(root / "nowhere"), str(root))


JUPYTEXT = "# ---\n# jupyter:\n#   kernelspec:\n#     display_name: Lab\n#     name: {}\n# ---\n"


@pytest.mark.parametrize(
    ("kernel", "command", "expected"),
    [
        ("Lab", "active/bin/python", "active"),
        ("python3", "active/bin/python", "repo/.venv"),  # stands for whichever environment Jupyter is in
        ("lab", "repo/src/x.py", "repo/.venv"),
        ("lab", "removed/bin/python", "repo/.venv"),
        ("../../repo/own", "active/bin/python", "repo/.venv"),
    ],
)
def test_a_notebook_runs_in_its_kernels_environment(project, root, monkeypatch, kernel, command, expected):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(root / "jupyter"))
    for name in ("active/bin/python", "repo/src/x.py"):
        (root / name).chmod(0o755)
    specification = json.dumps({"argv": [str(root / command), "-m", "ipykernel_launcher"]})
    project.write({f"jupyter/kernels/{kernel.lower()}/kernel.json": specification})
    project.write({"repo/a.ipynb": json.dumps(notebook("1", kernelspec={"name": kernel}))})
    project.write({"repo/a.py": JUPYTEXT.format(kernel)})
    for name in ("a.ipynb", "a.py"):
        job = Job(str(root / "repo" / name), folder=str(root))
        assert plan(job, Workspace()).python == str(root / expected / "bin/python")
        assert plan(job._replace(python=sys.executable), Workspace()).python == sys.executable
