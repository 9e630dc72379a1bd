"""Tables of the ways in which each fault is written, in spellings/*.txt.

A row starts with `## KIND: title`, and fills the `...` of the last `## frame`. In a row, `«wrong¦right»`
gives the faulty and the repaired program. The kinds:

    RULE          a fault that the rule's first fix must cure
    live RULE     the same, where only a run shows the fault
    choice RULE   a fault that `--fix` leaves to the author, and that one of the offered fixes cures
    seen RULE     a fault that only a run shows, and that no fix may touch
    advice RULE   a fault that no fix may touch
    quiet         a correct program
    safe          a working program that plain `--fix` must turn into the right side, to the letter
    kept          a working program with an old form that plain `--fix` must leave alone
"""

import re
import textwrap
from pathlib import Path

import pytest

from repairing import (
    annotated,
    assert_is_cured,
    choices,
    comments,
    faults,
    findings,
    fixed,
    fixed_from_whole_lines,
    fixed_live,
    goes_wrong,
    observed,
    run,
    trains_like,
)

IMPORTS = """\
import copy
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

"""
KINDS = ("advice", "choice", "seen", "live", "quiet", "safe", "kept")
CHOICE = re.compile(r"«(.*?)¦(.*?)»", re.DOTALL)


def rows(*kinds):
    for table in sorted(Path(__file__).with_name("spellings").iterdir()):
        frame = "..."
        for section in re.split(r"(?m)^## ", table.read_text(encoding="utf-8"))[1:]:
            heading, _, body = section.partition("\n")
            if heading == "frame":
                frame = body
                continue
            kind, title = heading.split(": ")
            kind, _, rule = kind.partition(" ") if kind.startswith(KINDS) else ("cured", "", kind)
            if kind not in kinds:
                continue
            slot = re.search(r"(?m)^( *)\.\.\.$", frame)
            bad, good = (
                IMPORTS + frame.replace(slot[0], textwrap.indent(CHOICE.sub(side, body).strip("\n"), slot[1]))
                for side in (r"\1", r"\2")
            )
            yield pytest.param(rule, bad, good, id=f"{table.stem}-{title.replace(' ', '-')}")


def table(*kinds):
    return pytest.mark.parametrize(("rule", "bad", "good"), list(rows(*kinds)))


@table("cured", "live", "advice", "choice", "seen")
def test_the_fault_is_real(rule, bad, good):
    assert faults(good) == []
    assert trains_like(bad, good) if rule == "graph-retained" else goes_wrong(bad, good)


@table("cured")
def test_first_fix_cures(rule, bad, good):
    assert {name for name, _ in faults(bad)} == {rule}
    assert_is_cured(bad, good)


@table("live")
def test_first_fix_from_a_run_cures(rule, bad, good, tmp_path):
    assert rule in {found.rule for found in observed(bad, tmp_path)}
    assert trains_like(fixed_live(bad, tmp_path), good)


@table("choice")
def test_a_choice_is_offered_and_not_made(rule, bad, good):
    assert {name for name, _ in faults(bad)} == {rule}
    assert faults(fixed(bad)) == faults(bad)
    assert any(trains_like(fixed(chosen), good) for chosen in choices(bad))


@table("seen")
def test_a_run_gives_advice(rule, bad, good, tmp_path):
    seen = [found for found in observed(bad, tmp_path) if found.rule == rule]
    assert seen
    assert all(found.help and not found.fixes for found in seen)


@table("cured", "advice", "choice")
def test_a_run_offers_the_right_fix_or_none(rule, bad, good, tmp_path):
    repaired = fixed_live(bad, tmp_path)
    assert repaired == bad or trains_like(repaired, good), repaired


@table("cured")
def test_a_site_that_is_a_whole_line_gets_a_harmless_fix_or_none(rule, bad, good):
    for repaired in fixed_from_whole_lines(bad):
        assert trains_like(fixed(repaired), good), repaired


@table("advice")
def test_advice_stands_in_for_a_fix(rule, bad, good):
    assert {name for name, _ in faults(bad)} == {rule}
    assert all(found.help and not found.fixes for found in findings(bad) if found.rule == rule)


@table("quiet")
def test_correct_program_is_left_alone(rule, bad, good, tmp_path):
    assert faults(good) == observed(good, tmp_path) == []
    assert trains_like(fixed(good), good)


@table("safe")
def test_safe_fix_keeps_behaviour(rule, bad, good):
    assert faults(bad) == []
    assert fixed(bad, unsafe=False) == good
    assert trains_like(bad, good)
    assert comments(fixed(annotated(bad), unsafe=False)) == comments(annotated(bad))


@table("kept")
def test_no_safe_fix(rule, bad, good):
    run(bad)
    assert fixed(bad, unsafe=False) == bad
