import cProfile
import pstats

import pytest

import shapes
from repairing import faults, findings, fixed


def calls_to_check(text):
    """A measure of time that does not depend on the machine."""
    profile = cProfile.Profile()
    profile.runcall(findings, text)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("shape", shapes.USUAL_SIZES)
def test_twice_the_program_takes_about_twice_the_work(shape):
    findings(shape(2))  # imports what it needs
    assert calls_to_check(shape(300)) < 2.5 * calls_to_check(shape(150))


def test_a_long_chain_of_elifs_is_read_to_its_end():
    text = shapes.elifs(100).replace("x = m(x) * 99", "y = m(x).relu(); y += 1; y.sum().backward()")
    assert faults(text) == [("saved-tensor-overwritten", 105)]


def test_a_long_chain_ends_at_a_test_that_holds():
    text = shapes.elifs(100).replace("x = m(x) * 99", "y = m(x).relu(); y += 1; y.sum().backward()")
    assert faults(text.replace("k == '50'", "True")) == []


def test_each_of_many_uncleared_steps_gets_the_fix_that_cures_it():
    text = shapes.uncleared_steps(5)
    assert [(f.related[0].span.line, len(f.fixes)) for f in findings(text)] == [
        (n, 1) for n in (6, 9, 12, 15)
    ]
    assert fixed(text).count("opt.step()\nopt.zero_grad()\n") == 4
