"""Weights that are updated from another model's, where the two models hold the same weights."""

import ast

from gradsense.facts.parameters import AliasedCopy
from gradsense.flow.graph import Leaf
from gradsense.flow.places import Site, callee_name, span_of
from gradsense.flow.run import Run
from gradsense.flow.values import Call


def check_write(run: Run, leaf: Leaf, site: Site) -> None:
    """Reports a write in a loop that has paired a weight with itself."""
    target = getattr(run.frame.loop, "target", None)
    if type(target) is not ast.Tuple or not leaf.data.node.live or run.is_guessing(run.guard):
        return
    names = {node.id for node in ast.walk(target) if type(node) is ast.Name}
    if not leaf.may_be_setting and sum(run.frame.variables.get(name) is leaf.data for name in names) > 1:
        run.facts.append(AliasedCopy(site.statement_span, span_of(site.frame.caller)))


def check_load(run: Run, targets: int, history: int, call: Call) -> None:
    """Reports `a.load_state_dict(b.state_dict())` if the cuts in `history` are of the same `targets`."""
    given = getattr(call.node, "args", None)
    if not given or callee_name(given[0]) != "state_dict" or run.is_guessing(run.guard):
        return
    if any(cut.site.node is given[0] and cut.lost == targets for cut in run.cuts_in(history)):
        run.facts.append(AliasedCopy(run.here(call.node).statement_span, span_of(run.frame.caller)))
