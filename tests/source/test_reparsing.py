import ast
import random

from gradsense.source.reparsing import reparsed
from gradsense.source.text import Source

TEXT = '''\
"""A module."""
import os; import sys

@decorated
@(
    more
)
def first(x):
    if x:
        return """
def not_code():
"""
a = \\
    1
(b,
c) = 2, 3
@(
    alone
)
class Second:
    x = 1

if a:
    pass
# A comment.
last = 1'''
PIECES = ["", "else: pass", "    y = 2", "z = (", ")", '"""', "@added", "w = \\", "def new(): pass", "\\"]


def test_a_text_that_parses_gets_the_tree_of_a_fresh_parse():
    chance, valid = random.Random(0), 0
    for _ in range(600):
        source = Source("a.py", TEXT)
        for _ in range(3):
            lines = list(source.lines)
            at = chance.randrange(len(lines) + 1)
            lines[at : at + chance.randrange(3)] = chance.choices(PIECES, k=chance.randrange(3))
            fresh = Source("a.py", "\n".join(lines))
            source = reparsed(source, fresh)
            assert source.parsed.code.count("\n") == source.text.count("\n")
            if not source.parsed.broken:
                valid += 1
                assert not fresh.parsed.broken and source.parsed.code == source.text
                assert _dumped(source) == _dumped(fresh), source.text
    assert valid > 200


def test_an_edit_within_a_line_parses_only_its_statement():
    old = Source("a.py", TEXT)
    new = reparsed(old, Source("a.py", TEXT.replace("if x:", "if x:  f(")))
    assert [a is b for a, b in zip(old.tree.body, new.tree.body, strict=True)].count(False) == 1
    assert [broken.first_line for broken in new.parsed.broken] == [9]


def _dumped(source):
    return ast.dump(source.tree, include_attributes=True)
