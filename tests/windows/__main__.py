"""Runs tests with a Windows Python under Wine: `python -m windows FOLDER [PYTEST_ARGUMENT ...]`.

FOLDER holds that Python in `python`. gradsense is installed from a wheel into a virtual environment on C:,
where the tests' files lie too. The checkout is on Z:.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import privileges

ROOT = Path(__file__).parents[2]
SELECTION = Path(__file__).with_name("selection.txt")
PYTHON = r"C:\venv\Scripts\python.exe"
_WINE = {
    "WINEDEBUG": "-all",
    # Wine 8 lacks functions that numpy wants of the C library, and that OpenMP wants for pinning threads.
    "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe,mscoree,mshtml=d",
    "KMP_AFFINITY": "disabled",
    "LANG": "C.UTF-8",  # for the names of files; the code page stays 1252
    "PATH": os.environ["PATH"],
}


def main(folder: Path, arguments: list[str]) -> int:
    home = folder / "home"
    home.mkdir(exist_ok=True)
    environment = _WINE | {"HOME": str(home), "WINEPREFIX": str(home / "wine")}

    def wine(*command: object, check: bool = True) -> int:
        streams = {"stdin": subprocess.DEVNULL, "stdout": relay.stdin, "stderr": relay.stdin}
        done = subprocess.run(["wine", *map(str, command)], env=environment, cwd=ROOT, check=check, **streams)
        return done.returncode

    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as relay,  # Python under Wine cannot print to a file
        tempfile.TemporaryDirectory() as wheels,
        _unprivileged_after_building(Path(wheels), folder),
    ):
        try:
            if not (home / "wine/drive_c/venv").exists():
                wine("winecfg", "-v", "win10")
                python = folder / "python/python.exe"
                wine(python, "-m", "venv", "--system-site-packages", "--without-pip", r"C:\venv")
                wine(python, "-c", "import torch._dynamo")  # a probe would never save the bytecode
            pip = ("-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--force-reinstall")
            wine(PYTHON, *pip, "--disable-pip-version-check", f"Z:{next(Path(wheels).glob('*.whl'))}")
            return wine(PYTHON, "-m", "pytest", "-p", "no:cacheprovider", *arguments, check=False)
        finally:
            subprocess.run(["wineserver", "--kill"], env=environment)  # that of this prefix alone


@contextlib.contextmanager
def _unprivileged_after_building(wheels: Path, folder: Path):
    """The guard's tests try to damage files, and Windows has no kernel guard behind ours."""
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--disable-pip-version-check", "--no-deps"]
    subprocess.run([*pip, "--wheel-dir", wheels, ROOT], check=True)
    if privileges.is_root():
        subprocess.run(
            ["chown", "-R", f"{privileges.NOBODY}:{privileges.NOBODY}", wheels, folder], check=True
        )
    with privileges.as_nobody() if privileges.is_root() else contextlib.nullcontext():
        yield


if __name__ == "__main__":
    selected = [line for line in SELECTION.read_text().splitlines() if line and not line.startswith("#")]
    sys.exit(main(Path(sys.argv[1]).absolute(), sys.argv[2:] or selected))
