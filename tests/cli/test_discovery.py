import os
import shutil
import subprocess

import pytest

from command import READ
from gradsense.source import tracked


def with_findings(*names):
    return dict.fromkeys(names, READ)


def test_environments_are_known_by_what_they_are(project):
    project.write(with_findings("env/a.py", "venv/b.py", "tools/lib/c.py", "lab/lib/d.py", "build/e.py"))
    project.write(with_findings(".ipynb_checkpoints/f.py", "._g.py", "h.txt"))
    project.write({"tools/pyvenv.cfg": "", "lab/conda-meta/history": ""})
    assert project.files_with_findings() == ["build/e.py", "env/a.py", "venv/b.py"]
    assert project.files_with_findings("tools") == ["tools/lib/c.py"]


def test_gitignore(project):
    project.write(with_findings("runs/a.py", "src/runs.py", "src/gen_b.py", "src/gen_c.py", "src/own.py"))
    project.write(
        {
            ".git/info/exclude": "own.py",
            ".gitignore": "\ufeffruns/\r\n!\r\ngen_*.py\r\n",
            "src/.gitignore": "!gen_c.py\n",
        }
    )
    assert project.files_with_findings() == ["src/gen_c.py", "src/runs.py"]
    assert project.files_with_findings(cwd="src") == ["gen_c.py", "runs.py"]
    assert project.files_with_findings("runs", "src/gen_b.py") == ["runs/a.py", "src/gen_b.py"]
    assert len(project.write({"gradsense.toml": "respect-gitignore = false"}).found()) == 5


needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True)


@needs_git
def test_what_git_tracks_is_not_ignored(project):
    kept = ["gen_a.py", "src/models/deep/net.py", "vendor/library/own.py"]
    project.write(with_findings(*kept, "gen_b.py", "src/models/scratch.py", "src/models/runs/copy.py"))
    project.write({".gitignore": "models/\ngen_*\nvendor\n"})
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(project.root / "vendor/library", *command)
    git(project.root, "init")
    git(project.root, "add", "--force", *kept[:2], "vendor/library")
    git(project.root, "config", "core.fsmonitor", "touch ran #")
    assert project.files_with_findings() == kept
    assert project.files_with_findings(cwd="src") == ["models/deep/net.py"]
    assert project.files_with_findings("--force-exclude", *kept, "src/models/scratch.py") == kept
    assert not (project.root / "ran").exists()
    index = (project.root / ".git/index").read_bytes()
    assert project.write({".git/index": index[:90]}).files_with_findings() == []


@needs_git
@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
@pytest.mark.parametrize(
    ("command", "top"),
    [
        ("update-index --index-version 2", "main"),
        ("update-index --skip-worktree a/b.py", "main"),  # which takes version 3
        ("update-index --index-version 4", "main"),
        ("update-index --split-index", "main"),
        ("sparse-checkout set --sparse-index a é", "main"),
        ("worktree add ../second", "second"),
    ],
)
def test_each_form_of_the_index_is_read(project, hashing, command, top):
    names = ["a/b.py", f"a/{'long' * 40}.py", "é/net.py", *("z" * length for length in range(1, 10))]
    project.write({f"main/{name}": "" for name in (*names, "other/c.py")})
    for step in (f"init --object-format={hashing}", "add .", "commit -m Start", command):
        git(project.root / "main", *step.split())
    root = project.root / top
    assert [
        name for name in (*names, "a/c.py", "a") if tracked.is_tracked(str(root), str(root / name))
    ] == names


def test_excludes(project):
    project.write(with_findings("old/a.py", "src/old/b.py", "src/c_pb2.py", "src/d.py"))
    project.write({"gradsense.toml": 'exclude = ["./old"]\nextend-exclude = ["*_pb2.py"]'})
    assert project.files_with_findings() == ["src/d.py", "src/old/b.py"]
    assert project.files_with_findings("--exclude", "old") == ["src/d.py"]
    assert project.files_with_findings("old", "src/c_pb2.py") == ["old/a.py", "src/c_pb2.py"]
    assert project.files_with_findings("--force-exclude", "old/a.py", "src/d.py") == ["src/d.py"]
    assert project.files_with_findings("--force-exclude", "--exclude", "./src", "src/d.py") == []


def test_a_named_file_is_checked_whatever_it_is_called(project):
    assert project.write(with_findings("bin/train")).files_with_findings("bin/train") == ["bin/train"]


def test_checking_no_files_says_so(project):
    done = project.check()
    assert (done.status, done.out) == (0, "Checked no files.\n")
    assert "no Python file or notebook found" in done.err


def test_a_missing_path_fails_but_the_others_are_checked(project):
    done = project.write(with_findings("a.py")).check("gone.py", "a.py")
    assert (done.status, done.err) == (2, "gradsense: error: gone.py: no such file or folder\n")
    assert "a.py:4:7" in done.out


def test_unusual_names(project):
    name = "my données/模型 [v2] 100%.py"
    assert project.write(with_findings(name)).files_with_findings() == [name]
    assert "[v2]" in project.check(name, env={"PYTHONIOENCODING": "ascii"}).out


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege")
def test_links_neither_loop_nor_count_twice(project):
    project.write(with_findings("src/b.py"))
    for name, target in {"src/up": "..", "a.py": "src/b.py", "self.py": "self.py", "gone.py": "x"}.items():
        (project.root / name).symlink_to(target)
    assert project.files_with_findings(".", "src") == ["src/b.py"]
    assert project.check("self.py").status == 2
