"""Both witnesses give each program in witnesses/ just the findings that `# <- SEVERITY RULE` marks.

A severity of `warning/error` is one that a run raises, as it sees the values.
"""

import re
from pathlib import Path

import pytest

from repairing import findings, observed_with_notes

PROGRAMS = sorted(Path(__file__).with_name("witnesses").glob("*.txt"))


def marked(text, witness):
    marks = (
        (number, re.search(r"# <- ([\w/]+) ([\w-]+)$", line))
        for number, line in enumerate(text.splitlines(), 1)
    )
    return [(number, mark[1].split("/")[-(witness == "run")], mark[2]) for number, mark in marks if mark]


@pytest.mark.parametrize("witness", ["check", "run"])
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_witness_finds_what_is_marked(path, witness, tmp_path):
    text = path.read_text(encoding="utf-8")
    found, notes = (findings(text), ()) if witness == "check" else observed_with_notes(text, tmp_path)
    assert not notes
    shown = [f for f in found if f.severity != "info" or f.rule == "graph-retained"]
    assert [(f.span.line, f.severity, f.rule) for f in shown] == marked(text, witness)
