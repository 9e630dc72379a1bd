import subprocess
import sys

LIBRARY = """\
import early

class Trainer:
    def __init__(self):
        print("made")

def fit():
    print("fitted")
"""
EARLY = """\
from gradsense.agent.hooks import intercept

def announced(original, *args):
    print("seen")
    original(*args)

for name in ("Trainer.__init__", "fit", "Absent.__init__"):
    intercept("library", name, announced)
"""


def test_a_library_that_is_half_imported_is_changed_once_it_is_whole(tmp_path):
    """As Lightning is when it imports torch, on which the hooks of a probe are set."""
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "early.py").write_text(EARLY)
    program = (
        "import library, importlib.machinery as m; library.Trainer(); library.fit();"
        "print(type(library.__spec__) is m.ModuleSpec)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.split() == ["seen", "made", "seen", "fitted", "True"]
