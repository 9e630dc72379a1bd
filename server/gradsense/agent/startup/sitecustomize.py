"""Brings the agent into every Python process that a probed program starts, such as a rank or a worker."""

import os
import sys

if sys.version_info < (3, 9):  # noqa: UP036 - the program may start any interpreter
    if os.environ.get("GRADSENSE_REFUSES"):
        sys.stderr.write("gradsense cannot guard a Python older than 3.9, so it was not run\n")
        os._exit(127)
    raise ImportError(name="sitecustomize") if sys.version_info[0] > 2 else ImportError

import importlib.util
import runpy


def _run_hidden_sitecustomize(folder):  # type: (str) -> None
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    ours = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    else:
        sys.modules[__name__] = ours


_folder = os.path.dirname(os.path.abspath(__file__))
_run_hidden_sitecustomize(_folder)
runpy.run_path(os.path.join(os.path.dirname(_folder), "boot.py"))["load"]().join()
