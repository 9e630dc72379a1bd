"""What a project declares about itself: the torch that it is written for, and whether others install it."""

import re
from collections.abc import Iterator

from gradsense.flow.run import Run

Version = tuple[int, int]

BUILD_FILES = ("pyproject.toml", "setup.py")
MANIFESTS = (*BUILD_FILES, "requirements.txt", "readme.md", ".yml", ".yaml")
PACKAGE = r"(?m)^\[build-system\]|\bsetup\(\)|\b(?:packages|py_modules) *="  # not a mere build of extensions
REQUIREMENT = re.compile(
    r"(?<![\w./-])(?:py)?torch(?:\]\([^)\n]*\))?[ *`\"'(:]*(?:version:? *)?"
    r"(?P<bounds>(?:[=<>~^ \"'v]*\d\.\d[\d.x*]*(?:[-,/]| or | to )?)+)"
    r"(?P<or_later>\+(?!\w)|\)? *(?:or |and )?(?:above|later|higher|newer|greater))?",
    re.IGNORECASE,
)
BOUND = re.compile(r"([=<>~^]*)[ \"'v]*(?<![\d.])(\d)\.(\d+)")
SEPARATOR = re.compile(r"[/\\]")
UNBOUNDED: Version = (99, 0)


def is_package(run: Run) -> bool:
    return any(re.search(PACKAGE, text) for _, text in _above(run, BUILD_FILES, PACKAGE))


def excuse_before(run: Run, change: Version) -> str:
    """The excuse for what raises only since this version, if the project keeps to an older one."""
    # A package is installed beside any torch that its build allows, whichever its author tried.
    binding = BUILD_FILES if is_package(run) else MANIFESTS
    named = [
        (_newest(found), name)
        for name, text in _above(run, binding, r"(?i)torch")
        for found in REQUIREMENT.finditer(text)
    ]
    newest, name = max(named, default=(UNBOUNDED, ""))
    if newest >= change:
        return ""
    return f"only from torch {change[0]}.{change[1]} on, and {name} names {newest[0]}.{newest[1]}"


def _newest(requirement: re.Match[str]) -> Version:
    """The latest version that it allows."""
    bounds = [(sign, int(major), int(minor)) for sign, major, minor in BOUND.findall(requirement["bounds"])]
    if requirement["or_later"] or bounds[-1][0].startswith((">", "^", "~", "=>")):
        return UNBOUNDED
    return max((major, minor - 1 if sign == "<" and minor else minor) for sign, major, minor in bounds)


def _above(run: Run, suffixes: tuple[str, ...], pattern: str) -> Iterator[tuple[str, str]]:
    """The matching files in the checked file's folder and those around it: their names, and bare texts."""
    for path, text in run.project.texts(suffixes, pattern, run.source):
        name = SEPARATOR.split(path)[-1]
        if run.source.path.startswith(path.removesuffix(name)):
            yield name, text if name.lower().endswith(".md") else re.sub("#.*", "", text)
