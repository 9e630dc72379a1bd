"""The project as it was at a commit: as a copy to read, or as what a run must see in place of the present."""

import contextlib
import difflib
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from functools import cache

from gradsense.agent.protocol import is_within
from gradsense.source import files
from gradsense.source.text import Source
from gradsense.workspace.comparing.git import Commit, RevisionError

_CODE = (".py", ".pyw", ".ipynb")
_READ = (".py", ".yaml", ".yml", ".toml", ".cfg")  # what reading any code may open
_LEAST_SIMILAR = 0.5  # as git has it for a renamed file


def resolved(commit: Commit, path: str) -> str:
    """Where its links lead now, under the name that the commit's root has."""
    return moved(os.path.realpath(path), os.path.realpath(commit.root), commit.root)


def moved(path: str, source: str, target: str) -> str:
    return target + path[len(source) :] if is_within(path, source) else path


def earlier_path(commit: Commit, path: str) -> str:
    """Where a file or folder was at the commit. Raises RevisionError if it is new."""
    names = [name for name in (path, resolved(commit, path)) if is_within(name, commit.root)]
    if not names:
        raise RevisionError(f"--against compares within one repository, and {path} is outside {commit.root}")
    for name in names:
        if name == commit.root or any(is_within(old, name) for old in commit.blobs):
            return name
    if os.path.isfile(path):
        if origin := _renamed_from(commit, path):
            return origin
    elif os.path.isdir(path) and (origin := _moved_from(commit, path)):
        return origin
    raise RevisionError(f"{path} is new since {commit.revision}, so there is nothing to compare it with")


def reader(commit: Commit) -> Callable[[str], Source]:
    """Gives the old text of a file, or raises FileError. An untracked file has only its present one."""

    @cache
    def source_of(path: str) -> Source:
        for name in (path, resolved(commit, path)):
            if name in commit.blobs and not commit.blobs[name].is_link:
                return files.from_bytes(path, dict(commit.contents([name]))[name])
        return files.read(path)

    return source_of


def _gone(commit: Commit) -> list[str]:
    return [old for old in commit.blobs if old.lower().endswith(_CODE) and not os.path.lexists(old)]


def _renamed_from(commit: Commit, path: str) -> str | None:
    with open(path, "rb") as file:
        lines = file.read().splitlines()
    kin = [old for old in _gone(commit) if files.is_notebook(old) == files.is_notebook(path)]
    scores = {
        old: difflib.SequenceMatcher(None, data.splitlines(), lines).ratio()
        + _LEAST_SIMILAR * (os.path.basename(old) == os.path.basename(path))
        for old, data in commit.contents(kin)
    }
    return max((old for old in scores if scores[old] >= _LEAST_SIMILAR), key=scores.__getitem__, default=None)


def _moved_from(commit: Commit, folder: str) -> str | None:
    """The outermost folder that is gone, and most of whose code is now in this one."""
    gone = _gone(commit)
    for old in sorted({os.path.dirname(path) for path in gone}, key=len):
        inside = [os.path.relpath(path, old) for path in commit.blobs if is_within(path, old)]
        found = [os.path.isfile(os.path.join(folder, name)) for name in inside if name.endswith(_CODE)]
        if sum(found) > _LEAST_SIMILAR * len(found):
            return old
    return None


@contextlib.contextmanager
def copy_of(commit: Commit, paths: Collection[str]) -> Iterator[str]:
    """A temporary folder with all that reading these paths takes, and links to what git ignores."""
    with tempfile.TemporaryDirectory(prefix="gradsense-") as temporary:
        root = os.path.join(os.path.realpath(temporary), os.path.basename(commit.root))
        os.makedirs(os.path.join(root, ".git", "info"))  # marks the top of the project

        def place(path: str) -> str:
            copied = os.path.join(root, os.path.relpath(path, commit.root))
            os.makedirs(os.path.dirname(copied), exist_ok=True)
            return copied

        named = {*paths, *(resolved(commit, path) for path in paths)}

        def is_wanted(path: str) -> bool:
            is_named = path.lower().endswith(_CODE) and any(is_within(path, one) for one in named)
            return is_named or path in named or path.endswith(_READ) or commit.blobs[path].is_link

        links = {}
        for path, data in commit.contents(filter(is_wanted, commit.blobs)):
            if commit.blobs[path].is_link:
                target = os.path.normpath(os.path.join(os.path.dirname(path), os.fsdecode(data)))
                links[place(path)] = moved(target, commit.root, root)
            else:
                with open(place(path), "wb") as file:
                    file.write(data)
        ignored = commit.ignored_now()
        # In place of .gitignore, whose patterns may match tracked files too.
        with open(os.path.join(root, ".git", "info", "exclude"), "wb") as file:
            names = (os.path.relpath(path, commit.root).replace(os.sep, "/") for path in ignored)
            file.writelines(os.fsencode(re.sub(r"[][*?\\ ]", r"\\\g<0>", f"/{name}\n")) for name in names)
        for path in ignored:
            with contextlib.suppress(OSError):  # a file had the name of one of its folders
                links.setdefault(place(path), path)
        # Last, and the innermost first, so that nothing is written through one.
        for link in sorted(links, reverse=True):
            with contextlib.suppress(OSError):  # the commit has its own, or Windows allows none
                os.symlink(links[link], link)
        yield root


def replacements(commit: Commit) -> dict[str, bytes | None]:
    """The old content of each tracked file that has changed, and None for each that must not be seen."""
    plain = [path for path, blob in commit.blobs.items() if not blob.is_link]
    data = (
        path for path in plain if commit.blobs[path].repository == commit.root and not path.endswith(_CODE)
    )
    stored_otherwise = commit.filtered(data)
    changed = [p for p in plain if p not in stored_otherwise and not commit.blobs[p].is_held_by(p)]
    if link := next(filter(os.path.islink, changed), None):
        raise RevisionError(f"{link} has become a link since {commit.revision}, which a probe cannot undo")
    # An untracked file belongs to both revisions, unless it would be imported in place of an old one.
    gone = set(map(_module_name, _gone(commit)))
    rivals = [path for path in commit.untracked_now() if path.endswith(".py") and _module_name(path) in gone]
    added = (path for path in (*commit.tracked_now(), *rivals) if path not in commit.blobs)
    hidden = [path for path in added if os.path.isfile(path) and not os.path.islink(path)]
    return {**dict.fromkeys(hidden), **dict(commit.contents(changed))}


def _module_name(path: str) -> str:
    return os.path.basename(path.removesuffix(".py").removesuffix(os.sep + "__init__"))
