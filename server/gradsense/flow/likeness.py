"""The result of a call that is not run again, made after that of an earlier one."""

import copy
from collections.abc import Callable

from gradsense.flow.graph import Node
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Choice, Const, Data, Instance, Map, Seq, Value

DEEPEST = 4


def like(
    run: Run, value: Value, history: Callable[[Node], Node] = lambda node: node, depth: int = 0
) -> Value:
    """Another value of the same shape, so that a write to the one is no write to the other."""
    if type(value) is Data:
        data = Data(value.kind, history(value.node), run.guard)
        data.scalar, data.integral, data.gap = value.scalar, value.integral, value.gap
        data.is_neutral, data.origin, data.setting = value.is_neutral, value.origin, value.setting
        return data
    if type(value) not in (Choice, Seq, Map, Instance):
        return run.plain() if type(value) is Const and value is not NONE else value
    if depth >= DEEPEST:
        return run.unknown(why="budget")
    if type(value) is Choice:
        return Choice(value.condition, *(like(run, arm, history, depth) for arm in (value.yes, value.no)))
    copied = copy.copy(value)
    assert isinstance(copied, Seq | Map | Instance)
    copied.born = run.guard
    if isinstance(copied, Seq):
        copied.items, copied.loops = [like(run, item, history, depth + 1) for item in copied.items], run.loops
    elif isinstance(copied, Map):
        copied.entries = {key: like(run, item, history, depth + 1) for key, item in copied.entries.items()}
    else:
        copied.site = run.here(run.frame.statement)
        copied.attributes = {
            name: like(run, item, history, depth + 1) for name, item in copied.attributes.items()
        }
    return copied
