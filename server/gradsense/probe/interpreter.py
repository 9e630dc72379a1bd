"""Finding the project's Python, without running any."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

_INSIDE_ENVIRONMENT = ("bin/python", "Scripts/python.exe", "python.exe")
_LOCAL_NAMES = (".venv", "venv", "env", ".conda")
_TORCH_INSIDE = ("lib/python*/site-packages/torch", "Lib/site-packages/torch")


class ProbeError(Exception):
    """A probe cannot be started. The message says why."""


def find(requested: str | None, folder: str) -> str:
    """The interpreter asked for, else the active environment, else one near `folder`, else ours."""
    if requested is None:
        return next(filter(None, map(_python_in, _environments(Path(folder)))), sys.executable)
    found = _python_in(Path(requested).expanduser()) or shutil.which(os.path.expanduser(requested))
    if found is None:
        raise ProbeError(f"{requested} is neither a Python interpreter nor an environment that holds one.")
    return os.path.abspath(found)  # not resolved: a virtual environment's python is a link


def _environments(folder: Path) -> Iterator[Path]:
    conda = os.environ.get("CONDA_PREFIX")
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"
    yield from map(Path, filter(None, [os.environ.get("VIRTUAL_ENV"), None if is_base else conda]))
    for parent in (folder, *folder.parents):
        if parent != folder and not _is_ours(parent):  # anyone can put a .venv in /tmp
            break
        yield from (parent / name for name in _LOCAL_NAMES)
        if (parent / ".git").exists():
            break
    # Shells activate conda's base unasked, so it counts only if it is used for torch.
    if conda and any(any(Path(conda).glob(pattern)) for pattern in _TORCH_INSIDE):
        yield Path(conda)


def _is_ours(folder: Path) -> bool:
    if sys.platform == "win32":
        # Owners are not known here, and anyone can make a folder at the top of a drive.
        return folder.is_relative_to(Path.home()) or any(
            (p / ".git").exists() for p in (folder, *folder.parents)
        )
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o002


def _python_in(environment: Path) -> str | None:
    names = _INSIDE_ENVIRONMENT[sys.platform == "win32" :]  # WSL's environments have a bin/python too
    paths = (os.path.join(environment, name) for name in names)
    return next((os.path.abspath(path) for path in paths if os.path.isfile(path)), None)
