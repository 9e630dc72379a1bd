"""Prints what the packages in a folder lack, on any system and Python that gradsense accepts."""

import sys
import tomllib
from importlib.metadata import distributions
from itertools import product
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

SYSTEMS = [("win32", "Windows", "nt"), ("darwin", "Darwin", "posix"), ("linux", "Linux", "posix")]
PYTHONS = [f"3.{minor}" for minor in range(11, 17)]

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
bundled = {canonicalize_name(package.name): package for package in distributions(path=[sys.argv[1]])}
wanted = [*project["dependencies"], *(line for one in bundled.values() for line in one.requires or ())]
for system, python in product(SYSTEMS, PYTHONS):
    setting = dict(zip(("sys_platform", "platform_system", "os_name"), system, strict=True))
    setting |= {"python_version": python, "python_full_version": f"{python}.0", "extra": ""}
    for need in map(Requirement, wanted):
        found = bundled.get(canonicalize_name(need.name))
        if (not need.marker or need.marker.evaluate(setting)) and not (
            found and found.version in need.specifier
        ):
            print(f"{need}, for Python {python} on {system[1]}")
    for name, package in bundled.items():
        if python not in SpecifierSet(package.metadata["Requires-Python"] or ""):
            print(f"a {name} for Python {python}")
