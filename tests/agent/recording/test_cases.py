"""What a run alone shows of the executable cases, once the rules have judged it."""

from pathlib import Path

import pytest

import casebook
from gradsense.rules.judge import judge
from gradsense.source.text import Source

PROGRAMS = [program for program in casebook.programs() if "reports" not in program.path.parts]


def lines_of_faults(recording, bounded_sums=True):
    transcript = recording.transcript
    findings, failures = judge(transcript.evidence(), lambda path: Source(path, Path(path).read_text()))
    assert (list(failures), transcript.report("finished").notes) == ([], ())
    return {
        finding.span.line
        for finding in findings
        if finding.severity != "info" or (bounded_sums and finding.rule == "graph-retained")
    }


@pytest.mark.parametrize("program", [p for p in PROGRAMS if p.cause], ids=lambda p: p.name)
def test_every_finding_is_on_a_cause(record_file, program):
    recording = record_file(program.path)
    # A bounded sum is only information, which counts as found just where the case says so.
    lines = lines_of_faults(recording, bounded_sums=program.path.with_name("BLIND_SPOT").exists())
    assert lines, recording.error
    assert lines <= set(program.cause)
    assert recording.explained == bool(recording.error)


@pytest.mark.parametrize("program", [p for p in PROGRAMS if not p.cause], ids=lambda p: p.name)
def test_a_correct_program_has_no_finding(record_file, program):
    recording = record_file(program.path)
    assert (recording.facts, recording.error, lines_of_faults(recording)) == ([], "", set())
