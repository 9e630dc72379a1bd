"""Facts that only follow from another one. Reported too, they would distract, and their fixes would clash."""

import ast

from gradsense.facts.functions import ForwardCalled
from gradsense.facts.graph import (
    Cut,
    EvaluationWithGraph,
    ForbiddenWrite,
    GraphRetained,
    GraphReused,
    UndetachedTarget,
)
from gradsense.facts.modes import IneffectiveMode
from gradsense.facts.parameters import ConvertedParameter, NonLeaf, Unoptimized
from gradsense.facts.timeline import Timeline
from gradsense.findings import Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.syntax import reads, writes


def is_symptom(fact: object, context: Context) -> bool:
    if isinstance(fact, Cut):
        return _write_raises(fact, context) or _belongs_to_bypassed_function(fact, context)
    if isinstance(fact, EvaluationWithGraph):
        stores = (kept.site for kept in context.facts(GraphRetained) if kept.evaluation)
        return any(_is_in_pass_of(fact.site, store, context) for store in stores)
    if isinstance(fact, GraphRetained):  # the `no_grad` that was meant to prevent it has no effect
        return fact.evaluation and _follows_ineffective_mode(fact.site, context)
    if isinstance(fact, UndetachedTarget):  # likewise
        return _follows_ineffective_mode(fact.site, context)
    if isinstance(fact, Unoptimized):  # a computed weight needs no optimizer, and a refused one has its error
        refused = [weight.used_at for weight in context.facts(NonLeaf) if weight.used_at]
        filled = (w for w in context.facts(ForbiddenWrite) if w.value_has_graph and w.name == fact.owner)
        return any(_share_names(write.made or write.site, fact.site, context) for write in filled) or any(
            site[:2] == fact.site[:2] for site in (*context.sites(Cut), *refused)
        )
    return isinstance(fact, GraphReused) and fact.how == "computed-once" and _should_be_leaf(fact, context)


def without_misplaced(timeline: Timeline, context: Context) -> Timeline:
    """The timeline without the leaves whose optimizer holds another model, and so seems out of order."""
    facts = (fact for fact in context.facts(Unoptimized) if fact.why in ("wrong-model", "other-stepped"))
    names = {name for fact in facts for name in fact.names}
    told = sum(1 << index for index, name in enumerate(timeline.names) if name in names)
    fed = 0
    for event in timeline.events:
        if event.kind == "backward":
            fed = event.leaves
        elif event.kind == "step":  # those that step on their own backward here only share their names
            told &= ~(event.leaves & fed)
    if not told:
        return timeline
    return timeline._replace(
        events=[event._replace(leaves=event.leaves & ~told) for event in timeline.events]
    )


def _follows_ineffective_mode(site: Span, context: Context) -> bool:
    code = context.code(site)
    return any(
        mode.path == site.path and mode <= site and _function(code, mode) is _function(code, site)
        for mode in context.sites(IneffectiveMode)
    )


def _function(code: Code, site: Span) -> ast.FunctionDef | None:
    statement = code.find(site, ast.stmt)
    return code.enclosing(statement, ast.FunctionDef) if statement else None


def _is_in_pass_of(call: Span, store: Span, context: Context) -> bool:
    """Whether a store lies in the loop around a call; or in its function, if the loop is a caller's."""
    code = context.code(call)
    calling, storing = code.find(call, ast.stmt), code.find(store, ast.stmt)
    if not calling or not storing:
        return False
    return code.holds(next(iter(code.loops(calling)), code.scope(calling)), storing)


def _share_names(first: Span, second: Span, context: Context) -> bool:
    """Whether a name can mean the same at two places: not in two separate definitions of one file."""
    tops = [
        top
        for top in context.code(first).tree.body
        for site in (first, second)
        if isinstance(top, ast.FunctionDef | ast.ClassDef)
        and site.path == first.path
        and top.lineno <= site.line <= (top.end_lineno or 0)
    ]
    return len(set(tops)) < 2


def _write_raises(cut: Cut, context: Context) -> bool:
    return bool(context.facts_at(ForbiddenWrite, cut.site))


def _belongs_to_bypassed_function(cut: Cut, context: Context) -> bool:
    """Whether the cut is in a Function that is called without `apply`."""
    # A Function's `forward` may cut, because its `backward` makes up for it once `apply` is used.
    bypassed = {fact.function.rpartition(".")[2] for fact in context.facts(ForwardCalled)}
    owner = context.code(cut.site).find(cut.site, ast.ClassDef) if bypassed else None
    return owner is not None and owner.name in bypassed


def _should_be_leaf(reuse: GraphReused, context: Context) -> bool:
    """Whether the reused graph is that of a weight which is no leaf, and has had it since its creation."""
    code = context.code(reuse.site)
    statement = code.find(reuse.site, ast.stmt)
    names = reads(statement) | writes(statement) if statement else set()
    weights: list[NonLeaf | ConvertedParameter] = [
        *context.facts(NonLeaf),
        *context.facts(ConvertedParameter),
    ]
    return any(
        weight.site.path == reuse.site.path
        and weight.site.line <= reuse.site.end_line
        and (weight.site.line >= reuse.site.line or weight.name in names)
        and _share_names(weight.site, reuse.site, context)
        for weight in weights
    )
