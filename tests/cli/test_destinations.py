"""No option that names an output may destroy an input."""

import os
import subprocess

import pytest

from command import EXECUTABLE, READ

FILES = {
    "a.py": READ,
    "lib/b.py": READ,
    "train": READ,
    "data.csv": "1,2\n",
    "settings": "",
    "conf/model.yaml": "depth: 2\n",
    "accepted.json": '{"findings": []}',
    "gradsense.toml": 'baseline = "accepted.json"',
}


def assert_refused(project, *args):
    done = project.run(*args)
    assert (done.status, done.out) == (2, "") and "name another file" in done.err, done.err
    assert {name: project.read(name) for name in FILES} == FILES


@pytest.mark.parametrize(
    "command",
    [
        "check -o a.py a.py",
        "check --fix -o lib/../a.py",
        "check a.py --output-file=lib/b.py",
        "check train -o ./train",
        "check --stdin-filename train -o train",
        "check --config settings -o settings",
        "check -o gradsense.toml",
        "check -o accepted.json",
        "check -o conf/model.yaml",
        "map a.py -o a.py",
        "probe train::Net -o train",
        "probe -m lib.b -o lib/b.py",
        "probe --models lib -o lib/b.py",
        "probe a.py -o data.csv -- --data=data.csv",
    ],
)
def test_an_input_is_not_overwritten(project, command):
    assert_refused(project.write(FILES), *command.split())


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege")
def test_nor_through_a_link(project):
    root = project.write(FILES).root
    for link, target in {"page.html": "lib/b.py", "alias": "lib", "lib/c.py": "../train"}.items():
        (root / link).symlink_to(target)
    assert_refused(project, "probe", "a.py", "--report", "page.html")
    assert_refused(project, "check", "a.py", "-o", "alias/b.py")
    assert_refused(project, "check", "lib", "-o", "train")
    assert_refused(project, "map", "lib", "-o", "train")
    os.link(root / "lib/b.py", root / "report.txt")
    assert_refused(project, "check", "a.py", "-o", "report.txt")


def test_nor_standard_input(project):
    with open(project.write(FILES).root / "train") as given:
        done = subprocess.run([EXECUTABLE, "check", "-", "-o", "train"], stdin=given, cwd=project.root)
    assert (done.returncode, project.read("train")) == (2, READ)


def test_nor_by_a_baseline(project):
    done = project.write(FILES).check("--write-baseline", "--baseline", "a.py")
    assert (done.status, project.read("a.py")) == (2, READ)


def test_an_output_that_cannot_be_written_is_refused_before_any_fix(project):
    project.write(FILES)
    assert "there is no folder runs" in project.check("--fix", "-o", "runs/report.txt").err
    assert "that is a folder" in project.check("--fix", "-o", "lib").err
    assert "the same file" in project.run("probe", "a.py", "-o", "r.html", "--report", "./r.html").err
    assert project.read("a.py") == READ


def test_an_older_report_and_a_device_are_written_to(project):
    project.write({"a.py": READ, "report.txt": "old"})
    assert [project.check("a.py", "-o", name).status for name in ("report.txt", os.devnull)] == [0, 0]
    assert "a.py:4:7" in project.read("report.txt")
