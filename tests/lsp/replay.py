"""Types programs into the code that decides what is shown, without a server.

`PYTHONPATH=tests python -m lsp.replay N` counts the flashes in every N-th correct program of the cases.
"""

import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from gradsense.lsp.calm import Calm
from gradsense.lsp.changes import TextChange
from gradsense.source.text import Source
from gradsense.workspace.workspace import Workspace

CASES = Path(__file__).parents[1] / "cases"
CORRECT = sorted([*CASES.glob("*/*/ok.py"), *CASES.glob("lookalikes/*.py")])


class Typist:
    def __init__(self, folder, text=""):
        self._workspace, self._calm = Workspace(), Calm()
        self._source = Source(str(folder / "typed.py"), text)
        self.put(text)

    def put(self, text):
        """The rule and the code of each mark that is shown for this text. `found` has those of a check."""
        before, self._source = self._source, Source(self._source.path, text)
        self._workspace.open(self._source)
        self._calm.edited(self._source, TextChange.between(before.path, before.lines, self._source.lines))
        findings = self._workspace.check([before.path]).findings
        findings = [finding for finding in findings if finding.rule != "syntax-error"]
        self.found = self._marks(findings)
        return self._marks(self._calm.shown(findings, self._source.parsed.broken))

    def _marks(self, findings):
        return {(finding.rule, self._source.text_at(finding.span)) for finding in findings}


def by_keys(typed, above="", below=""):
    """The text after each key. The editor indents a new line by itself."""
    return [above + typed[: key.end()] + below for key in re.finditer(r"\n *|.", typed)]


def by_lines(typed, above="", below=""):
    return [above + typed[: line.end()] + below for line in re.finditer(r".*\n|.+", typed)]


def flashes(folder, texts, start=""):
    """The marks that come and are gone in the end, by rule: as checks find them, and as they are shown."""
    typist, found, shown = Typist(folder, start), set(), set()
    for text in texts:
        shown |= typist.put(text)
        found |= typist.found
    return [Counter(rule for rule, _ in marks - typist.found) for marks in (found, shown)]


def _count(step):
    for way in (by_lines, by_keys):
        found, shown, programs = Counter(), Counter(), CORRECT[::step]
        for path in programs:
            with tempfile.TemporaryDirectory() as folder:
                before, after = flashes(Path(folder), way(path.read_text()))
            found, shown = found + before, shown + after
            if after:
                print(" ", path.relative_to(CASES), dict(after))
        print(f"{way.__name__}, {len(programs)} programs: {found.total()} found, {shown.total()} shown")


if __name__ == "__main__":
    _count(int(sys.argv[1]))
