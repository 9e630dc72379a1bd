"""Working programs in programs/*.txt, each after a `## title`. Plain `--fix` must not change what they do.

The text before the first title starts every program. In everyday.txt, no old form may be left either.
"""

import re
from pathlib import Path

import pytest

from safety.comparing import IMPORTS, fixed_harmlessly, old_forms


def programs(*names):
    for name in names:
        text = (Path(__file__).with_name("programs") / f"{name}.txt").read_text(encoding="utf-8")
        opening, *sections = re.split(r"(?m)^## ", text)
        for section in sections:
            title, _, body = section.partition("\n")
            yield pytest.param(IMPORTS + opening + body, id=f"{name}-{title.replace(' ', '-')}")


@pytest.mark.parametrize("text", list(programs("reported", "delicate")))
def test_behaviour_is_kept(text):
    assert old_forms(text)
    fixed_harmlessly(text)


@pytest.mark.parametrize("text", list(programs("everyday")))
def test_everyday_forms_are_all_rewritten(text):
    after = fixed_harmlessly(text)
    assert old_forms(text) and not old_forms(after), after
