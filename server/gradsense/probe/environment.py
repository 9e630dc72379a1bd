"""The variables that a probed program runs with."""

import os
from collections.abc import Mapping

from gradsense.agent.protocol import SCRATCH_VARIABLE, USER_TEMPORARY_VARIABLE, CacheFolder
from gradsense.probe.scratch import ScratchFolder
from gradsense.source.discovery import is_environment

Variables = tuple[tuple[str, str], ...]

_UNATTENDED = {
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONBREAKPOINT": "0",
    "MPLBACKEND": "Agg",
}
# Drivers compile kernels into these from native code, which cannot be redirected.
_DRIVER_CACHES = (
    "CUDA_CACHE_PATH",
    "PYTORCH_KERNEL_CACHE_PATH",
    "MIOPEN_USER_DB_PATH",
    "MIOPEN_CUSTOM_CACHE_DIR",
)


def users_variables(python: str, added: Variables) -> dict[str, str]:
    """Our own and those added, with the programs of the interpreter's environment first on PATH."""
    found = {**os.environ, **{name.upper() if os.name == "nt" else name: value for name, value in added}}
    folder, path = os.path.dirname(python), os.get_exec_path(found)
    if os.name == "nt" and os.path.isdir(os.path.join(folder, "conda-meta")):
        programs = [folder, os.path.join(folder, "Library", "bin"), os.path.join(folder, "Scripts")]
    else:
        programs = [folder] * is_environment(os.path.dirname(folder))
    if inactive := [one for one in programs if one not in path]:
        found["PATH"] = os.pathsep.join([*inactive, *path])
    return found


def variables(users: Mapping[str, str], scratch: ScratchFolder, store: CacheFolder) -> dict[str, str]:
    """The user's, changed so that the program runs unattended and writes to the scratch folder."""
    inherited = {name: value for name, value in users.items() if name != SCRATCH_VARIABLE}
    return {
        **inherited,
        **_UNATTENDED,
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch.short_temporary),
        **dict.fromkeys(_DRIVER_CACHES, store.drivers),
        USER_TEMPORARY_VARIABLE: users.get("TMPDIR", ""),
        "HF_XET_CACHE": os.path.join(scratch.temporary, "xet"),  # native too, and only a help in downloading
    }
