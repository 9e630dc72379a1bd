"""The interpreter of the Jupyter kernel that a notebook names, found without running Jupyter."""

import json
import os
import re
import sys
from collections.abc import Iterator

from gradsense.source.files import is_notebook

# Jupyter gives these names to whichever environment it runs in.
_GENERIC = ("python", "python2", "python3")
# The header that Jupytext gives a notebook which is kept as a script.
_IN_HEADER = re.compile(r"^# +kernelspec:\s*\n(?:# {4,}.*\n)*?# {4,}name: *['\"]?([\w.-]+)", re.MULTILINE)


def kernel_python(path: str, text: str) -> str | None:
    """Only a kernel that the user has installed counts: a notebook can name one, but not bring its own."""
    name = _kernel_name(path, text).lower()
    if name in _GENERIC or not re.fullmatch(r"\w[\w.-]*", name):
        return None
    for folder in _data_folders():
        if command := _in_json(os.path.join(folder, "kernels", name, "kernel.json"), "argv", 0):
            is_python = os.path.basename(command).lower().startswith("python")  # and no wrapper around one
            return command if is_python and os.path.isabs(command) and os.access(command, os.X_OK) else None
    return None


def _kernel_name(path: str, text: str) -> str:
    if is_notebook(path):
        return _in_json(path, "metadata", "kernelspec", "name")
    found = _IN_HEADER.search(text, 0, 4000)
    return found[1] if found else ""


def _in_json(path: str, *keys: str | int) -> str:
    try:
        with open(path, "rb") as file:
            value = json.load(file)
        for key in keys:
            value = value[key]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return ""
    return value if isinstance(value, str) else ""


def _data_folders() -> Iterator[str]:
    """In Jupyter's order. Not Windows's ProgramData, where any user can write."""
    yield from filter(os.path.isabs, os.environ.get("JUPYTER_PATH", "").split(os.pathsep))
    shared = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    usual = {"win32": os.path.join(os.environ.get("APPDATA", "~"), "jupyter"), "darwin": "~/Library/Jupyter"}
    yield os.path.expanduser(
        os.environ.get("JUPYTER_DATA_DIR") or usual.get(sys.platform, f"{shared}/jupyter")
    )
    environments = (os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), sys.prefix)
    system = () if sys.platform == "win32" else ("/usr/local", "/usr")
    yield from (os.path.join(prefix, "share", "jupyter") for prefix in (*environments, *system) if prefix)
