"""Tests and tutorials provoke autograd errors on purpose, and catch them on the spot."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from gradsense.flow.places import callee_name
from gradsense.flow.run import Run

ASSERTIONS = ("raises", "assertRaises", "assert_raises")
CAUGHT = frozenset({"RuntimeError", "Exception"})


def is_asserted(node: ast.With | ast.AsyncWith) -> bool:
    return any(callee_name(item.context_expr).startswith(ASSERTIONS) for item in node.items)


def is_shown(run: Run, node: ast.Try | ast.TryStar) -> bool:
    """Whether a `try` at the top of a file only prints the error that it provokes."""
    # In a loop or a function, a handler is there for accidents.
    if run.loops or run.frame.function or any(hasattr(statement, "body") for statement in node.body):
        return False
    return any(
        handler.type and callee_name(handler.type) in CAUGHT and all(map(_prints, handler.body))
        for handler in node.handlers
    )


def _prints(statement: ast.stmt) -> bool:
    return type(statement) is ast.Expr and callee_name(statement.value) in ("print", "print_exc")


@contextmanager
def excused(run: Run, expected: bool) -> Iterator[None]:
    """Forgets the faults that are met inside, unless a whole training loop runs there."""
    log = run.log
    facts, overwrites, revisits = len(run.facts), len(log.overwrites), len(log.revisits)
    first_backward, loops = len(log.backwards), run.loops
    yield
    backwards = log.backwards[first_backward:]
    if expected and all(backward.site.loops == loops for backward in backwards):
        del run.facts[facts:], log.overwrites[overwrites:], log.revisits[revisits:]
        for backward in backwards:
            backward.explained = True
