"""The variables that a probed program runs with."""

import os

from gradsense.agent.protocol import SCRATCH_VARIABLE, USER_TEMPORARY_VARIABLE, CacheFolder
from gradsense.probe.scratch import ScratchFolder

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


def variables(scratch: ScratchFolder, store: CacheFolder) -> dict[str, str]:
    """Our own environment, changed so that the program runs unattended and writes to the scratch folder."""
    inherited = {name: value for name, value in os.environ.items() if name != SCRATCH_VARIABLE}
    return {
        **inherited,
        **_UNATTENDED,
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch.short_temporary),
        **dict.fromkeys(_DRIVER_CACHES, store.drivers),
        USER_TEMPORARY_VARIABLE: os.environ.get("TMPDIR", ""),
        "HF_XET_CACHE": os.path.join(scratch.temporary, "xet"),  # native too, and only a help in downloading
    }
