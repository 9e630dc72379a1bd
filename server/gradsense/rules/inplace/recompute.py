"""Repairs a loss whose weights are stepped between its forward pass and its backward."""

import ast

from gradsense.findings import Fix, Span
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import passed_for
from gradsense.rules.editing.helpers import loss_given, runs_of
from gradsense.rules.editing.passes import computing, draws
from gradsense.rules.editing.patch import Patch, as_choice, optional
from gradsense.rules.editing.syntax import (
    calls,
    feeding,
    need,
    reads,
    writes,
)
from gradsense.rules.editing.tensors import differentiated, drop_retain_graph


@optional
def recompute_after(code: Code, step_site: Span, backward_site: Span | None) -> Fix | None:
    """Computes the later loss again after the step, as a choice."""
    # That loss may rather be meant to take the old values as constants.
    call = code.call_at(backward_site, "backward")
    backward, stepping = code.statement(call), code.statement_at(step_site)
    loss = differentiated(call)
    if passed_for(code, loss) and len(runs := runs_of(code, backward_site)) == 2:  # `update(loss)`, twice
        stepping, backward = map(code.statement, runs)
        loss = loss_given(code, call, runs[1])
    step = need(next((item for item in code.preceding(backward) if code.holds(item, stepping)), None))
    return as_choice(_recompute(code, step, backward, computing(code, backward, loss)))


def _recompute(code: Code, step: ast.stmt, backward: ast.stmt, forward: list[ast.stmt]) -> Fix:
    patch = Patch(code)
    leading = code.preceding(backward)
    earlier, between = leading[: leading.index(step)], leading[leading.index(step) + 1 :]
    stale = need([item for item in forward if item in earlier])
    need(not any(draws(code, item) for item in stale))  # the later loss would get other noise
    made: set[str] = set()
    for item in stale:
        need(not (reads(item) & writes(item)) - made - _bound_first(item))  # it would advance a state twice
        made |= writes(item)
    # What only the later loss uses moves. What other code uses too is computed again.
    others = [item for item in earlier if item not in stale] + [step]
    shared = feeding(earlier, reads(others)) if step in code.block(backward) else stale
    user = need(next((item for item in (*between, backward) if reads(item) & made), None))
    patch.insert_before(user, patch.take(stale, keeping=shared))
    for first in calls([item for item in others if item.lineno > stale[0].lineno], "backward")[-1:]:
        drop_retain_graph(patch, code.span(first))
    return patch.fix("Compute the later loss after the step, from the new weights")


def _bound_first(statement: ast.stmt) -> set[str]:
    """The names that a compound statement binds for its own use."""
    return writes(statement) if hasattr(statement, "body") else set()
