"""Reads a commit with git's plumbing, which writes nothing and runs no hook or filter."""

import hashlib
import os
import subprocess
from collections.abc import Iterable, Iterator
from itertools import accumulate
from posixpath import join
from typing import NamedTuple

_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone would download what it lacks. Only a recent git knows the first of these.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
}
# A hook sets these for its own repository, which need not be the one that a path lies in.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_LINK, _SUBMODULE = "120000", "160000"


class RevisionError(Exception):
    """Two revisions cannot be compared. The message says why."""


class Blob(NamedTuple):
    repository: str  # a submodule has its own
    name: str  # the hash
    is_link: bool

    def is_held_by(self, path: str) -> bool:
        """Whether the file has these very bytes."""
        if not os.path.isfile(path):
            return False
        digest = hashlib.new("sha1" if len(self.name) == 40 else "sha256", usedforsecurity=False)
        digest.update(b"blob %d\0" % os.path.getsize(path))
        with open(path, "rb") as file:
            return hashlib.file_digest(file, lambda: digest).hexdigest() == self.name


class Commit:
    """One commit of the repository that a path lies in. Paths are absolute, as in the work tree."""

    def __init__(self, revision: str, path: str) -> None:
        """Raises RevisionError, as all methods do."""
        self.revision = revision
        folder = path
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        try:
            top = os.fsdecode(_git(folder, "rev-parse", "--show-toplevel")).removesuffix("\n")
        except _RefusalError as error:
            raise RevisionError(f"--against needs a git work tree, and {path} is in none: {error}") from error
        # As the user names it, if that is through a link.
        named = os.path.normpath(os.path.join(folder, os.path.relpath(top, os.path.realpath(folder))))
        self.root = named if os.path.realpath(named) == os.path.realpath(top) else os.path.normpath(top)
        try:
            found = _git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", revision)
            self.name = (
                _git(top, "rev-parse", "--verify", found.decode().strip() + "^{commit}").decode().strip()
            )
            _git(top, "cat-file", "-e", self.name)  # `^main` has passed so far
        except _RefusalError as error:
            raise RevisionError(
                f"--against: {revision!r} names no commit in {self.root}. "
                "Check its spelling, and in a shallow clone fetch it first."
            ) from error
        self._repositories: list[str] = []
        self.blobs = dict(self._listed(self.root, self.name))

    def _listed(self, repository: str, commit: str) -> Iterator[tuple[str, Blob]]:
        self._repositories.append(repository)
        try:
            tree = _entries(_git(repository, "ls-tree", "-r", "-z", commit))
        except _RefusalError as error:
            raise RevisionError(
                f"{repository} lacks its commit {commit} of {self.revision}; fetch it first"
            ) from error
        skipped = {entry[2:].rstrip("/") for entry in _ls_files(repository, "-t") if entry.startswith("S ")}
        for entry in tree:
            (mode, _, name), path = entry.split("\t", 1)[0].split(), entry.split("\t", 1)[1]
            full = os.path.normpath(os.path.join(repository, path))
            if not full.startswith(os.path.join(repository, "")) or ".git" in path.split("/"):
                continue
            if skipped and not os.path.lexists(full) and skipped & {*accumulate(path.split("/"), join)}:
                continue  # left out by a sparse checkout, not deleted
            if mode != _SUBMODULE:
                yield full, Blob(repository, name, mode == _LINK)
            elif os.path.exists(os.path.join(full, ".git")):
                yield from self._listed(full, name)

    def contents(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        wanted = list(paths)
        for repository in self._repositories:
            own = [path for path in wanted if self.blobs[path].repository == repository]
            names = "".join(f"{self.blobs[path].name}\n" for path in own)
            output, start = _git(repository, "cat-file", "--batch", given=names) if own else b"", 0
            for path in own:
                end = output.index(b"\n", start)
                size = output[start:end].split()[-1]
                if not size.isdigit():
                    raise RevisionError(f"this partial clone lacks {path} at {self.revision}; fetch it first")
                start = end + int(size) + 2
                yield path, output[end + 1 : start - 1]

    def tracked_now(self) -> list[str]:
        return self._files("--cached")

    def ignored_now(self) -> list[str]:
        """A folder stands for all that it holds."""
        return self._files("--others", "--ignored", "--exclude-standard", "--directory")

    def untracked_now(self) -> list[str]:
        return self._files("--others", "--exclude-standard")

    def filtered(self, paths: Iterable[str]) -> set[str]:
        """Those that git stores in another form, as LFS does."""
        given = "".join(f"{os.path.relpath(path, self.root)}\0" for path in paths)
        fields = _entries(_git(self.root, "check-attr", "-z", "--stdin", "filter", given=given))
        found = zip(fields[::3], fields[2::3], strict=True)
        return {
            os.path.join(self.root, path) for path, value in found if value not in ("unspecified", "unset")
        }

    def _files(self, *options: str) -> list[str]:
        return [
            os.path.normpath(os.path.join(repository, path))
            for repository in self._repositories
            for path in _ls_files(repository, *options)
        ]


class _RefusalError(RevisionError):
    """git has run, and failed."""


def _ls_files(repository: str, *options: str) -> list[str]:
    """To expand a sparse index, git would write trees. An old git has neither the index nor the option."""
    is_sparse = _git(repository, "config", "--bool", "--default", "false", "index.sparse").strip() == b"true"
    return _entries(_git(repository, "ls-files", "-z", *["--sparse"] * is_sparse, *options))


def _entries(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _installed_git() -> str:
    """Not one in the working folder, where Windows, and `shutil.which` there, would look first."""
    folders = filter(os.path.isabs, (entry.strip('"') for entry in os.get_exec_path()))
    paths = (os.path.join(folder, "git.exe" if os.name == "nt" else "git") for folder in folders)
    if found := next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None):
        return found
    raise RevisionError("--against needs git, which is not on PATH")


def _git(folder: str, *arguments: str, given: str = "") -> bytes:
    environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    command = [_installed_git(), "-C", folder, "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(
            command, input=os.fsencode(given), env=environment | _ENVIRONMENT, capture_output=True
        )
    except OSError as error:
        raise RevisionError(f"--against needs git, which cannot be run: {error.strerror}") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        raise _RefusalError(f"git says: {said}, in {folder}" if arguments[0] != "rev-parse" else said)
    return done.stdout
