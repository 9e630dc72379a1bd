"""Run by the user's interpreter, which need not have gradsense installed.

The agent is loaded as a top-level package of its own, so nothing else of ours becomes importable.
"""

import importlib
import importlib.util
import os
import sys
from types import ModuleType

PACKAGE = "gradsense_agent"
FOLDER = os.path.dirname(os.path.abspath(__file__))


def load(module: str = "main") -> ModuleType:
    if PACKAGE not in sys.modules:
        spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(FOLDER, "__init__.py"))
        assert spec and spec.loader
        sys.modules[PACKAGE] = package = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
    return importlib.import_module(f"{PACKAGE}.{module}")


if __name__ == "__main__":
    others = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(FOLDER)]
    sys.path[:], has_script_folder = others, others != sys.path
    if sys.argv[1] == "--command":
        sys.exit(load("guard.guard").run_stand_in(sys.argv[2], sys.argv[3:]))
    elif sys.argv[1] == "--join":
        load().join_isolated(sys.argv[2], sys.argv[3:], has_script_folder)
    else:
        load("keeper").start(sys.argv[1])
        load().serve(warm="--warm" in sys.argv)
