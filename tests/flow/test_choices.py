from types import SimpleNamespace

from gradsense.flow import choices
from gradsense.flow.graph import Node
from gradsense.flow.interpreter import Interpreter
from gradsense.flow.values import Data
from gradsense.source.text import Source
from repairing import findings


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


def test_a_new_head_is_not_blamed_once_its_model_is_lost_among_many():
    arm = "  if name == {0}:\n    net = get({0})\n    net.fc = torch.nn.Linear(4, 1)\n    return net\n"
    program = f"""
import torch
from installed import get, name
def build():
{"".join(map(arm.format, range(choices.MOST_ARMS + 2)))}
model = build()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
"""
    assert findings(program) == []


def test_a_second_backward_from_a_loss_that_one_branch_adds_to():
    program = """
import torch
from installed import flag
loss = torch.nn.Linear(4, 1)(torch.ones(4)).square()
loss.backward()
if flag:
    loss += 1
loss.backward()
"""
    assert [found.rule for found in findings(program)] == ["graph-reused"]
