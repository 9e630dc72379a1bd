"""Checks one commit of a clone in a scratch folder. The clone is only read, and none of its code runs."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

TEXTS = (".py", ".ipynb", ".yaml", ".yml", ".toml", ".cfg", ".json", "requirements.txt", "README.md")
LARGEST_JSON = 50_000  # configuration, not data
# A partial clone would otherwise download what it lacks.
OFFLINE = {**os.environ, "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


class Alarm(NamedTuple):
    path: str
    line: int
    rule: str


class Clones:
    def __init__(self, place):
        """`place` is a folder of OWNER/NAME folders, or a path with `{owner}` and `{name}` in it."""
        self._pattern = place if "{name}" in place else os.path.join(place, "{owner}", "{name}")

    def path(self, repo):
        owner, name = repo.split("/")
        return os.path.expanduser(self._pattern.format(owner=owner, name=name))

    def has(self, repo, commit):
        command = self._git(repo, "cat-file", "-e", commit)
        return subprocess.run(command, env=OFFLINE, capture_output=True).returncode == 0

    @contextmanager
    def tree(self, repo, commit):
        """A folder with the source and configuration files of a commit."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name).resolve()
            (folder / ".git").mkdir()  # marks the project's root
            for path, data in self._files(repo, commit):
                if not path.endswith(".json") or len(data) <= LARGEST_JSON:
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    (folder / path).write_bytes(data)
            yield folder

    def _files(self, repo, commit):
        listing = subprocess.check_output(self._git(repo, "ls-tree", "-rz", commit), env=OFFLINE)
        entries = [
            entry.split(maxsplit=3) for entry in os.fsdecode(listing).split("\0") if entry.endswith(TEXTS)
        ]
        command = self._git(repo, "cat-file", "--batch")
        with subprocess.Popen(command, env=OFFLINE, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as git:
            for mode, _, blob, path in entries:
                if mode.startswith("100") and ".." not in path.split("/"):  # a plain file, inside the tree
                    git.stdin.write(f"{blob}\n".encode())
                    git.stdin.flush()
                    size = git.stdout.readline().split()[-1]
                    if size != b"missing":
                        yield path, git.stdout.read(int(size) + 1)[:-1]

    def _git(self, repo, *arguments):
        return ["git", "-C", self.path(repo), *arguments]


def alarms(folder, scope="."):
    """The errors and warnings of `gradsense check --preview`."""
    # -P: a module of the clone must not be imported in place of one of ours.
    command = [sys.executable, "-P", "-m", "gradsense", "check", "--preview", "--no-cache", "--jobs", "1"]
    done = subprocess.run([*command, "--output-format", "json", scope], cwd=folder, capture_output=True)
    if not done.stdout:
        raise RuntimeError(f"check gave no report: {done.stderr.decode(errors='replace')}")
    return [
        Alarm(found["path"], found["line"], found["rule"])
        for found in json.loads(done.stdout)["diagnostics"]
        if found["severity"] != "info" and found["rule"] != "syntax-error"
    ]
