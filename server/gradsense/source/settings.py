"""What a configuration file can say."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, NamedTuple

from gradsense.findings import Severity

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")
FAIL_LEVELS = (*SEVERITIES, "never")


class ConfigError(Exception):
    """The message names the file, the key and what to write."""


class ProbeTarget(NamedTuple):
    args: tuple[str, ...] = ()
    init: str | None = None
    input: str | None = None


class ProbeSettings(NamedTuple):
    python: str | None = None
    steps: int | None = None
    timeout: float | None = None
    device: Literal["auto", "cpu", "cuda"] | None = None
    writable: tuple[str, ...] = ()
    allow_subprocesses: bool = False
    allow_network: bool = False
    # By "/absolute/train.py" or "/absolute/model.py::Net".
    targets: Mapping[str, ProbeTarget] = MappingProxyType({})


class Settings(NamedTuple):
    """Paths are absolute. Patterns are those of `.gitignore`, relative to `root`."""

    root: str = ""  # the folder of the configuration file; empty if there is none
    select: tuple[str, ...] = ("ALL",)
    ignore: tuple[str, ...] = ()
    preview: bool = False
    severity: Mapping[str, Severity] = MappingProxyType({})
    per_file_ignores: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    exclude: tuple[str, ...] = ()
    respect_gitignore: bool = True
    fail_on: str = "warning"
    baseline: str | None = None
    src: tuple[str, ...] = ()
    probe: ProbeSettings = ProbeSettings()

    def reports(self, rule: str, family: str, path: str, *, in_preview: bool) -> bool:
        """The most specific mention decides; between equals, `ignore` does."""
        if in_preview and not self.preview and rule not in self.select:
            return False
        for pattern, names in self.per_file_ignores.items():
            if not {rule, family, "ALL"}.isdisjoint(names) and matches((pattern,), self.root, path):
                return False
        for name in (rule, family, "ALL"):
            if name in self.ignore or name in self.select:
                return name not in self.ignore
        return False


def matches(patterns: tuple[str, ...], root: str, path: str, *, is_folder: bool = False) -> bool | None:
    """Whether the last pattern that applies takes the path in or, with `!`, out; None if none applies."""
    prefix = os.path.join(root, "")
    if not patterns or not path.startswith(prefix):
        return None
    return compiled(patterns).check_file(path[len(prefix) :] + "/" * is_folder).include


def as_pattern(text: str) -> str:
    """Accepts `./old` for `/old`. Raises ValueError."""
    pattern = text[1:] if text.startswith("./") else text
    compiled((pattern,))
    return pattern


@cache
def compiled(patterns: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns)


def unknown(kind: str, name: str, known: Sequence[str]) -> str:
    """A sentence on a name that is not known, with the near miss."""
    from difflib import get_close_matches

    near = get_close_matches(name.lower(), known, n=1)
    return f"unknown {kind} `{name}`" + (f"; did you mean `{near[0]}`?" if near else "")
