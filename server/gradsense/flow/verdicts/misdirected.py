"""Gradients that arrive where they are not wanted."""

from typing import Literal

from gradsense.facts.graph import UndetachedTarget, ZeroGradient
from gradsense.facts.parameters import StrayBackward
from gradsense.flow.graph import OPAQUE, Node, ancestors
from gradsense.flow.library.operations import LOSSES, words
from gradsense.flow.log import LoggedBackward
from gradsense.flow.places import Site, span_of
from gradsense.flow.run import Run
from gradsense.flow.verdicts.usage import Usage

REGROUPING = words("sum mean stack cat index view reshape flatten squeeze unsqueeze split chunk join target")
LINEAR = REGROUPING | words("neg add sub div")


def judge(run: Run, usage: Usage) -> None:
    scores = {node for node in run.log.scores if any(c.how == "sample" for c in run.cuts_in(node.cuts))}
    for backward in usage.consumed:
        _judge_stray(run, usage, backward)
        for node in backward.came_from:
            if node.op == "mul" and len(node.parents) == 2:
                _judge_advantage(run, node, scores)
                _judge_own_draw(run, node)
            elif node.op in LOSSES and len(node.parents) == 2:
                _judge_bootstrap(run, node)


def _behind(node: Node, through: frozenset[str]) -> list[Node]:
    return list(ancestors(node, lambda child, parent: child.op in through and parent.live))


def _judge_advantage(run: Run, product: Node, scores: set[Node]) -> None:
    """A sample's log-probability, or its ratio, is weighted by a difference from a critic that trains."""
    for score, weight in (product.parents, product.parents[::-1]):
        own = weight.live & ~score.live & ~OPAQUE
        if scores and own and weight.sure and not scores.isdisjoint(_behind(score, LINEAR | {"exp"})):
            difference = next((n for n in _behind(weight, LINEAR) if n.op == "sub" and n.live & own), None)
            _report(run, difference, "advantage", own, product)


def _judge_own_draw(run: Run, product: Node) -> None:
    """A draw from `rsample` earns a reward outside autograd, and is scored while it is still attached."""
    for score, reward in (product.parents, product.parents[::-1]):
        if reward.live or not score.sure:
            continue
        draws = {cut.source for cut in run.cuts_in(reward.cuts) if cut.source.op == "rsample"}
        for node in _behind(score, LINEAR) if draws else ():
            if node.op == "log_prob" and node.site and not draws.isdisjoint(node.parents):
                run.facts.append(ZeroGradient(node.site.span, "log_prob", why="cancelled"))


def _judge_bootstrap(run: Run, loss: Node) -> None:
    """One chosen value is regressed on a sum that has the same network's best value in it."""
    for chosen, target in (loss.parents, loss.parents[::-1]):
        shared = chosen.live & target.live & ~OPAQUE
        if shared and any(node.op == "gather" for node in _behind(chosen, REGROUPING)):
            total = next((node for node in _behind(target, REGROUPING) if node.op == "add"), None)
            if total and any(node.op == "max" and node.sure for node in _behind(total, LINEAR | {"mul"})):
                _report(run, total, "bootstrap", shared, loss)


def _report(
    run: Run, target: Node | None, role: Literal["advantage", "bootstrap"], leaves: int, use: Node
) -> None:
    if target and target.site:
        run.facts.append(UndetachedTarget(target.site.span, role, run.names_of(leaves), span_of(use.site)))


def _judge_stray(run: Run, usage: Usage, backward: LoggedBackward) -> None:
    """From a model's bare output, for an input's gradient. A loss may be meant to count for both."""
    inputs = backward.reached & run.log.asked & ~usage.held & ~usage.presumed
    if not inputs or not any(node.is_layer for node in _behind(backward.root, REGROUPING)):
        return
    weights = backward.reached & usage.held
    seen: dict[str, Site] = {}  # the first of each kind, up to the step
    for event in run.log.events:
        concerned = event.leaves & (inputs if event.kind == "read" else weights)
        if concerned and event.site.time > backward.site.time and "step" not in seen:
            seen.setdefault(event.kind, event.site)
    if (
        list(seen)[:2] == ["read", "backward"]
        and "step" in seen
        and {"clear", "unknown", "assign"}.isdisjoint(seen)
    ):
        run.facts.append(
            StrayBackward(backward.site.span, run.names_of(weights), seen["read"].span, seen["step"].span)
        )
