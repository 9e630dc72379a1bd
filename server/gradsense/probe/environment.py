"""The variables that a probed program runs with, and the caches that it may write to."""

import os

from gradsense.agent.protocol import SCRATCH_VARIABLE, Scratch

_UNATTENDED = {
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONBREAKPOINT": "0",
    "MPLBACKEND": "Agg",
}
# Each cache's variable, and where it lies without one.
_CACHES = {
    "HF_HOME": "{cache}/huggingface",
    "TORCH_HOME": "{cache}/torch",
    "TORCH_EXTENSIONS_DIR": "{cache}/torch_extensions",
    "MPLCONFIGDIR": "{cache}/matplotlib",
    "TRITON_CACHE_DIR": "{home}/.triton",
    "CUDA_CACHE_PATH": "{home}/.nv",
}
_CACHES_IF_SET = ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_DATASETS_CACHE", "TRANSFORMERS_CACHE")


def variables(scratch: Scratch, our_cache: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != SCRATCH_VARIABLE}
    return {
        **inherited,
        **_UNATTENDED,
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch.temporary),
        # A cache that the user does not have yet is started in ours, not in their home folder.
        **{name: os.path.join(our_cache, name.lower()) for name in _CACHES if not _existing_cache(name)},
    }


def caches(our_cache: str) -> list[str]:
    known = [_existing_cache(name) or os.path.join(our_cache, name.lower()) for name in _CACHES]
    return [*known, *filter(None, map(os.environ.get, _CACHES_IF_SET))]


def _existing_cache(name: str) -> str | None:
    home = os.path.expanduser("~")
    usual = _CACHES[name].format(home=home, cache=os.environ.get("XDG_CACHE_HOME") or f"{home}/.cache")
    return os.environ.get(name) or (usual if os.path.isdir(usual) else None)
