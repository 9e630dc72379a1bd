"""Values that reinforcement learning and distillation take as constants, and that still have their graphs."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from gradsense.facts.graph import UndetachedTarget
from gradsense.trace import Trace
from gradsense.trace.operations import LossGraph
from gradsense.verdicts.claims import Claim, Explained, claim, labels
from gradsense.verdicts.operations import (
    LINEAR,
    REGROUPING,
    SCALING,
    Operations,
    below,
    ends,
    names,
    parameters_behind,
)

_DISTANCES = names("sub mse_loss l1_loss smooth_l1_loss huber_loss")
_CHOOSING = names("max min amax amin maximum minimum")
_LOGARITHMS = names("log_prob log log_softmax nll_loss cross_entropy")
_NORMALISING = names("softmax log_softmax exp log")
_PROBABILITIES = (("softmax",), ("exp", "log_softmax"))
_LOG_PROBABILITIES = (("log_softmax",), ("log", "softmax"))
# What each operation that compares a student with soft targets takes from the student.
_STUDENTS = {"mul": _LOG_PROBABILITIES, "kl_div": _LOG_PROBABILITIES, "cross_entropy": ((),)}
_SUPERVISED = {"nll_loss": _LOG_PROBABILITIES, "cross_entropy": ((),)}


class _Target(NamedTuple):
    role: Literal["advantage", "bootstrap", "teacher"]
    position: int
    user: int
    parameters: frozenset[int]  # that it should not train


def undetached(trace: Trace, _: Explained) -> Iterator[Claim]:
    """Reports an advantage, a bootstrapped value or a teacher's output that trains what computed it."""
    for loss in trace.loss_graphs:
        graph = loss.operations
        for role, position, user, parameters in _targets(graph):
            target = graph[position]
            trained = parameters & _applied(trace, loss)
            if trained and target.site and not target.basis.is_assumed:
                fact = UndetachedTarget(target.site, role, labels(trace, trained), graph[user].site)
                yield claim(trace, fact, "the backward went through it", [loss, target], is_final=True)


def _applied(trace: Trace, loss: LossGraph) -> set[int]:
    """The parameters that are updated from its gradient, or that a caller out of sight may update."""
    waiting, applied = set(loss.parameters), set()
    for event in loss.events:
        if event.kind in ("step", "update"):
            applied |= waiting.intersection(event.parameters)
        elif event.kind == "clear":
            waiting.difference_update(event.parameters)
    return applied | waiting if trace.basis.is_assumed else applied


def _targets(graph: Operations) -> Iterator[_Target]:
    pairs = [
        (user, one, other)
        for user, operation in enumerate(graph)
        if len(operation.operands) == 2
        for one, other in (operation.operands, operation.operands[::-1])
    ]
    lessons: dict[tuple[int, int], _Target] = {}
    for user, one, other in pairs:
        name = graph[user].name
        if name in _DISTANCES and (found := _bootstrap(graph, one, other)) is not None:
            yield _Target("bootstrap", found, user, parameters_behind(graph, found))
        elif name == "mul" and (found := _advantage(graph, one, other)) is not None:
            yield _Target("advantage", found, user, _only_behind(graph, found, one))
        elif name in _STUDENTS:
            teacher, student = _logits(graph, other, _PROBABILITIES), _logits(graph, one, _STUDENTS[name])
            if teacher is not None and student is not None:
                lessons[teacher, student] = _Target("teacher", other, user, _only_behind(graph, other, one))
    supervised = {
        _logits(graph, operation.operands[0], _SUPERVISED[operation.name])
        for operation in graph
        if operation.name in _SUPERVISED and len(operation.operands) == 1
    }
    for (teacher, student), target in lessons.items():
        if teacher in supervised and (student, teacher) not in lessons:  # peers teach each other
            yield target


def _only_behind(graph: Operations, one: int, other: int) -> frozenset[int]:
    return parameters_behind(graph, one) - parameters_behind(graph, other)


def _networks(graph: Operations, top: int, through: frozenset[str]) -> set[frozenset[int]]:
    """The parameters of each network whose output `top` is made of, if it is made of nothing else."""
    outputs = ends(graph, top, through)
    are_networks = all(graph[position].name == "layer" for position in outputs)
    return {parameters_behind(graph, position) for position in outputs} if are_networks else set()


def _bootstrap(graph: Operations, estimate: int, target: int) -> int | None:
    """The position of `reward + gamma * value(t)` in `target`, if `estimate` is `value(s)`."""
    for total in ends(graph, target, REGROUPING):
        operands = graph[total].operands
        if graph[total].name == "add" and len(operands) == 1:
            is_discounted = all(graph[p].name == "mul" for p in ends(graph, operands[0], REGROUPING))
            later = _networks(graph, operands[0], REGROUPING | _CHOOSING | {"mul", "sum"})
            if is_discounted and later & _networks(graph, estimate, REGROUPING):
                return total
    return None


def _advantage(graph: Operations, score: int, weight: int) -> int | None:
    """The position of `returns - value` in `weight`, if `score` is a log-probability or PPO's ratio."""
    if _LOGARITHMS.isdisjoint(graph[p].name for p in ends(graph, score, LINEAR | {"exp", "clamp", "clip"})):
        return None
    differences = [
        position
        for position in below(graph, weight, LINEAR)
        if graph[position].name == "sub" and _networks(graph, position, LINEAR) and _has_data(graph, position)
    ]
    # Below a normalisation of the advantages lies the difference that made them.
    return min(differences, key=lambda position: graph[position].moment, default=None)


def _has_data(graph: Operations, top: int) -> bool:
    """Whether one of its summands is a constant."""
    parts = (graph[position] for position in below(graph, top, LINEAR))
    return any(part.name in ("add", "sub") and len(part.operands) == 1 for part in parts)


def _logits(graph: Operations, top: int, spellings: tuple[tuple[str, ...], ...]) -> int | None:
    """What a distribution is computed from, at any temperature, if it is computed in one of these ways."""
    through, applied = REGROUPING | SCALING | _NORMALISING, []
    while graph[top].name in through and len(graph[top].operands) == 1:
        applied += [graph[top].name] if graph[top].name in _NORMALISING else []
        top = graph[top].operands[0]
    return top if tuple(applied) in spellings else None
