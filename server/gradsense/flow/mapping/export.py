"""Turns the run of one root into a neutral trace."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradsense.facts.basis import EXHAUSTED_BUDGET
from gradsense.findings import Span
from gradsense.flow.graph import OPAQUE, Leaf, ancestors, members, union
from gradsense.flow.log import LoggedBackward as Pass
from gradsense.flow.mapping.models import owners
from gradsense.flow.mapping.reading import MapInterpreter
from gradsense.flow.mapping.routes import Routes, Survey
from gradsense.flow.mapping.terms import VARYING, Summand, terms_of
from gradsense.flow.places import Site, compatible, span_of
from gradsense.flow.values import Instance
from gradsense.trace import DERIVED, Arrival, Backward, Basis, Disuse, Optimizer, Parameter, Stop, Term, Trace
from gradsense.trace.backwards import ROUTES_KNOWN, UNDECIDED_FREEZE

PREFERRED = ("reaches", "unknown", "stopped", "frozen")  # where the passes of a loop differ
IN_DERIVATIVE = "through a derivative, which is taken to depend on it"
SOMETIMES = "only on some branches, or in some passes of a loop"


class Sighting(NamedTuple):
    """A term, in one pass of its backward."""

    term: Summand
    survey: Survey
    backward: Pass


def _assumed(reason: str) -> Basis:
    return Basis("assumed", reason) if reason else DERIVED


def _summed_up(passes: Sequence[Arrival]) -> Arrival:
    best = min(passes, key=lambda arrival: (PREFERRED.index(arrival.state), arrival.basis.reason))
    if best.state == "reaches" and any(arrival.state in PREFERRED[2:] for arrival in passes):
        best = best._replace(basis=_assumed(SOMETIMES))
    return best._replace(stops=tuple(sorted({stop for arrival in passes for stop in arrival.stops})))


def is_telling(trace: Trace) -> bool:
    """Whether it knows the routes of any term to any parameter."""
    arrivals = (one for backward in trace.backwards for term in backward.terms for one in term.arrivals)
    return any(one.state != "unknown" or one.basis.reason in ROUTES_KNOWN for one in arrivals)


def _follows_another(leaf: Leaf) -> bool:
    """Whether the leaf is given the values of other weights again and again."""
    history = ancestors(leaf.data.node, lambda child, _: child.op in ("join", "overwritten"))
    return leaf.written and any(node.op == "cut" and node.site and node.site.loops for node in history)


class MapExport:
    """Sets of parameters are bit masks over their addresses, where the run's are over its leaves."""

    def __init__(self, run: MapInterpreter, assumption: str, terms: Sequence[Summand] = ()) -> None:
        """`terms` stand in for those of the loss."""
        self._run, self._assumption, self._terms = run, assumption, terms
        self._owners = owners(run)
        groups: dict[object, list[Leaf]] = {}
        for leaf, owner in self._owners.items():
            groups.setdefault(owner.address, []).append(leaf)
        self._groups = list(groups.values())
        self._bits = {leaf: 1 << position for position, group in enumerate(self._groups) for leaf in group}
        self._first_calls: dict[object, Site] = dict(reversed(run.callees or []))
        self._held = union(optimizer.held for optimizer in run.log.optimizers)
        self._index: dict[int, int] = {}  # of each exported parameter, by its bit
        self._stops: dict[tuple[Span, str], tuple[int, int]] = {}  # the index of each, and what lies behind
        self._optimizers: dict[Optimizer, int] = {}

    def trace(self) -> Trace:
        places: dict[tuple[object, ...], list[Pass]] = {}
        for backward in self._run.log.backwards:
            if backward.accumulates and not backward.inner:
                places.setdefault(self._place(backward), []).append(backward)
        sightings = [[s for backward in passes for s in self._sight(backward)] for passes in places.values()]
        used = union(sighting.survey.reach.used for group in sightings for sighting in group)
        bits = self._parameters_to_show(used)
        self._index = {bit: index for index, bit in enumerate(bits)}
        parameters = tuple(self._parameter(self._groups[bit.bit_length() - 1]) for bit in bits)
        backwards = tuple(dict.fromkeys(map(self._backward, filter(None, sightings))))
        stops = (Stop(*key, self._indices(behind), DERIVED) for key, (_, behind) in self._stops.items())
        return Trace(parameters, tuple(self._optimizers), tuple(stops), backwards)

    def _place(self, backward: Pass) -> tuple[object, ...]:
        """The same for the passes of one backward. A helper that calls backward has one for each caller."""
        route = [(s.frame.source, s.node.lineno, s.node.col_offset) for s in backward.site.callers()]
        turn = next(self._stepping(backward), None) if self._run.log.hidden_loop else None
        return (turn, *route)

    def _sight(self, backward: Pass) -> Iterator[Sighting]:
        routes = Routes(self._run, self._bits, backward.site.guard, backward.root)
        for term in self._terms or terms_of(self._run.notes, backward):
            yield Sighting(term, routes.survey(term.nodes | term.factors), backward)

    def _mask(self, leaves: int) -> int:
        return union(self._bits.get(leaf, 0) for leaf in self._run.leaves_in(leaves))

    def _indices(self, mask: int) -> tuple[int, ...]:
        bits = (1 << position for position in members(mask, range(len(self._groups))))
        return tuple(self._index[bit] for bit in bits if bit in self._index)

    def _parameters_to_show(self, used: int) -> list[int]:
        """The bits of the parameters on the map."""
        # A function that we called ourselves cannot show that a parameter is never used.
        log = self._run.log
        is_whole = log.kind == "program" or log.hidden_loop
        period = range(log.began, log.backwards[-1].site.time) if is_whole else ()
        active = used | self._mask(self._held)
        models = {owner.address.model for leaf, owner in self._owners.items() if self._bits[leaf] & active}
        idle = union(
            self._bits[leaf]
            for leaf, owner in self._owners.items()
            if leaf.site.time in period and leaf.kind != "presumed"
            if owner.is_kept or owner.address.model in models
        )
        return [1 << position for position in members(used | idle, range(len(self._groups)))]

    def _parameter(self, group: Sequence[Leaf]) -> Parameter:
        return Parameter(*self._owners[group[0]].address, *self._disuse(group), DERIVED)

    def _disuse(self, group: Sequence[Leaf]) -> tuple[Disuse, Span | None]:
        run, log = self._run, self._run.log
        mask = union(leaf.bit for leaf in group)
        if all(map(_follows_another, group)) and not mask & (self._held | log.graded | log.managed_elsewhere):
            return "target", None
        if all(leaf.frozen_at and not leaf.data.node.live for leaf in group):
            return "frozen", span_of(group[0].frozen_at)
        if mask & log.escaped or not log.complete:
            return "unknown", None
        modules = {self._owners[leaf].module for leaf in group if self._owners[leaf].address.module}
        uses = [self._first_calls[module] for module in modules if module in self._first_calls]
        uses += [site for leaf in group if (site := run.notes.first_uses.get(leaf.site))]
        return ("output-unused", min(site.span for site in uses)) if uses else ("never-called", None)

    def _backward(self, sightings: Sequence[Sighting]) -> Backward:
        by_term: dict[tuple[str, object], list[Sighting]] = {}
        for sighting in sightings:
            by_term.setdefault(sighting.term.key, []).append(sighting)
        passes = list(dict.fromkeys(sighting.backward for sighting in sightings))
        reached = union(backward.reached for backward in passes)
        stepping = dict.fromkeys(optimizer for backward in passes for optimizer in self._stepping(backward))
        optimizers = dict.fromkeys(self._optimizer(optimizer, reached) for optimizer in stepping)
        indices = tuple(self._optimizers.setdefault(one, len(self._optimizers)) for one in optimizers)
        terms = tuple(self._term(same, len(passes)) for same in by_term.values())
        skipped = "" if self._run.log.complete else EXHAUSTED_BUDGET.reason
        basis = _assumed(self._assumption or skipped)
        return Backward(passes[0].site.span, terms, indices, basis)

    def _stepping(self, backward: Pass) -> Iterator[Instance]:
        """The optimizers that step before its gradients are cleared."""
        pending, site = backward.reached, backward.site
        for event in self._run.log.events:
            if event.site.time > site.time and compatible(event.site.guard, site.guard):
                if event.kind == "step" and event.optimizer and event.leaves & pending:
                    yield event.optimizer
                elif event.kind == "clear":
                    pending &= ~event.leaves

    def _optimizer(self, optimizer: Instance, reached: int) -> Optimizer:
        log = self._run.log
        by_hand = union(event.leaves for event in log.events if event.kind == "update")
        others = reached & ~self._held & ~OPAQUE & (log.managed_elsewhere | by_hand)
        is_vague = optimizer.incomplete or optimizer.perhaps_held or others
        name = self._run.notes.name_of(optimizer) or (
            optimizer.cls.name if optimizer.cls else optimizer.builtin
        )
        basis = _assumed("what is stepped cannot be read in full" if is_vague else "")
        return Optimizer(name, self._indices(self._mask(optimizer.held)), basis)

    def _term(self, sightings: Sequence[Sighting], passes: int) -> Term:
        by_parameter: dict[int, list[Arrival]] = {}
        for sighting in sightings:
            for arrival in self._arrivals(sighting):
                by_parameter.setdefault(arrival.parameter, []).append(arrival)
        arrivals = tuple(_summed_up(same) for _, same in sorted(by_parameter.items()))
        terms = [sighting.term for sighting in sightings]
        weight = terms[0].weight if len({term.weight for term in terms}) == 1 else VARYING
        number, text = (None, weight.text) if weight.factors else (weight.number, "")
        is_learned = any(node.live > OPAQUE for term in terms for node in term.factors)
        is_constant = not is_learned and not any(node.live for term in terms for node in term.nodes)
        reason = SOMETIMES if len(terms) < passes or all(term.is_conditional for term in terms) else ""
        is_opaque = any(node.live & OPAQUE for term in terms for node in term.nodes)
        if is_opaque and not any(arrival.state in PREFERRED[:2] for arrival in arrivals):
            reason = "no known parameter is reached; what else it is computed from cannot be read"
        return Term(terms[0].name, terms[0].site.span, arrivals, number, text, is_constant, _assumed(reason))

    def _arrivals(self, sighting: Sighting) -> Iterator[Arrival]:
        _, survey, backward = sighting
        reach = survey.reach
        stops = [(c.site.span, str(c.how), behind & survey.trainable) for c, behind in survey.stops.items()]
        left_out = reach.possible & ~self._mask(backward.reached)
        call = backward.site.node
        has_inputs = isinstance(call, ast.Call) and any(word.arg == "inputs" for word in call.keywords)
        stops.append((backward.site.span, "inputs", left_out if has_inputs else 0))
        numbered = [(self._stop(span, how, behind), behind) for span, how, behind in stops if behind]
        for position in members(reach.used, range(len(self._groups))):
            bit = 1 << position
            arrival = Arrival(self._index[bit], "stopped", tuple(i for i, behind in numbered if behind & bit))
            frozen_at = span_of(survey.frozen.get(bit))
            if bit & reach.certain & ~left_out:
                yield arrival._replace(state="reaches", basis=DERIVED)
            elif bit & reach.firm & ~left_out and not frozen_at:
                reason = IN_DERIVATIVE if bit & survey.in_derivative else SOMETIMES
                yield arrival._replace(state="reaches", basis=_assumed(reason))
            elif bit & reach.possible & ~left_out:
                doubts = (doubt for mask, doubt in survey.doubts if mask & bit and not bit & reach.firm)
                reason = next(doubts, UNDECIDED_FREEZE)
                yield arrival._replace(state="unknown", frozen_at=frozen_at, basis=_assumed(reason))
            elif arrival.stops:
                yield arrival._replace(basis=DERIVED)
            elif frozen_at:
                yield arrival._replace(state="frozen", frozen_at=frozen_at, basis=DERIVED)

    def _stop(self, site: Span, how: str, behind: int) -> int:
        index, known = self._stops.get((site, how), (len(self._stops), 0))
        self._stops[site, how] = index, known | behind
        return index
