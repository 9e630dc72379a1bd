from types import SimpleNamespace

from gradsense.flow import choices
from gradsense.flow.graph import Node
from gradsense.flow.interpreter import Interpreter
from gradsense.flow.values import Data
from gradsense.source.text import Source


def test_lists_of_graphs_do_not_double_with_each_merge():
    run = Interpreter(Source("/project/train.py", ""), SimpleNamespace())
    node = Node("exp", (), 2, 0, True)
    node.holds = True
    merged = run.sequence([Data("tensor", node, ())], exact=False)
    for _ in range(12):
        one, other = (choices.choose(run, run.guess(), merged, run.sequence([])) for _ in range(2))
        either = choices.choose(run, run.guess(), choices.settle(run, one), choices.settle(run, other))
        merged = choices.settle(run, either)
    assert 0 < len(merged.items) <= 2 * choices.MOST_ARMS
    assert all(item.node.live & 2 for item in merged.items)
