"""The static check on every case, and on a sample of them after rewrites. `make score` rewrites them all."""

import random

import pytest

from casebook import programs
from flow.invariance import alarms, changed_findings

PROGRAMS = programs()
SAMPLE = random.Random(0).sample(PROGRAMS, 60)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_a_fault_is_found_at_its_cause_and_correct_code_is_left_alone(program, tmp_path):
    found = alarms(tmp_path / "case", {"train.py": program.path.read_text(), **program.modules})
    at_cause = {alarm for alarm in found if alarm[0] == "train.py" and alarm[1] in program.cause}
    is_blind_spot = bool(program.cause) and program.path.with_name("BLIND_SPOT").exists()
    assert at_cause or not program.in_source or is_blind_spot
    assert len(found - at_cause) <= bool(program.cause) + is_blind_spot, found


@pytest.mark.parametrize("program", SAMPLE, ids=lambda program: program.name)
def test_rewrites_that_keep_the_meaning_keep_the_findings(program, tmp_path):
    assert changed_findings(program.path.read_text(), program.modules, tmp_path) == {}
