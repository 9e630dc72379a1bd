"""What a verdict is given, and what it returns."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from gradsense.facts import Fact, Observation
from gradsense.facts.basis import Basis, weakest
from gradsense.trace import Trace


class Explained(NamedTuple):
    """Parameters whose failure to train has its reason, and stops whose cost has been told."""

    parameters: frozenset[int] = frozenset()
    stops: frozenset[int] = frozenset()
    backwards: frozenset[int] = frozenset()  # the moments of the calls that fail for a reason that was told

    def covers(self, other: "Explained") -> bool:
        """Whether all of `other` is explained here. False if it is empty, as it then competes with none."""
        return any(other) and all(theirs <= ours for theirs, ours in zip(other, self, strict=True))

    def joined(self, others: Iterable["Explained"]) -> "Explained":
        """The union of these."""
        return Explained(*(frozenset().union(*sets) for sets in zip(self, *others, strict=True)))


class Claim(NamedTuple):
    """One result of a verdict: the facts to report, and what they account for."""

    observations: tuple[Observation, ...]  # each a fact, with what was measured and its basis
    explains: Explained = Explained()
    is_final: bool = False  # nothing that the program does later can take it back, so it may be shown early


class Item(Protocol):
    """Anything in a trace that a claim can rest on."""

    @property
    def basis(self) -> Basis: ...


def claim(
    trace: Trace,
    fact: Fact,
    measured: str,
    rests_on: Iterable[Item],
    *,
    parameters: Iterable[int] = (),
    stops: Iterable[int] = (),
    backwards: Iterable[int] = (),
    is_final: bool = False,
) -> Claim:
    """A claim that explains `parameters`, `stops` and `backwards`, on the weakest basis of what it rests on.

    `measured` is dropped unless the trace was observed, since nothing else has real counts.
    """
    basis = weakest(*(item.basis for item in rests_on), trace.basis)
    observation = Observation(fact, measured if trace.basis.kind == "observed" else "", basis)
    explains = Explained(frozenset(parameters), frozenset(stops), frozenset(backwards))
    return Claim((observation,), explains, is_final)


def labels(trace: Trace, parameters: Iterable[int]) -> tuple[str, ...]:
    """The names of these parameters for a message, oldest first."""
    ordered = sorted((trace.parameters[index] for index in parameters), key=lambda p: p.creation.moment)
    return tuple(dict.fromkeys(parameter.label for parameter in ordered if parameter.label))
