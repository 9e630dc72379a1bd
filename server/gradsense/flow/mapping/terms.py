"""Splits a loss into its terms, through sums and constant factors."""

import ast
from collections.abc import Iterable
from typing import NamedTuple

from gradsense.flow.graph import CONSTANT, OPAQUE, Node
from gradsense.flow.library.cuts import is_zeros
from gradsense.flow.library.operations import REDUCTIONS
from gradsense.flow.library.tensors import computed_at
from gradsense.flow.log import LoggedBackward
from gradsense.flow.mapping.notes import Name, Notes, Origin
from gradsense.flow.places import Site
from gradsense.flow.values import Const

LONGEST_TEXT = 36


class Weight(NamedTuple):
    number: float = 1.0
    factors: tuple[str, ...] = ()  # those that are no known number, each after its operator

    def times(self, other: "Weight") -> "Weight":
        return Weight(self.number * other.number, self.factors + other.factors)

    @property
    def text(self) -> str:
        return " ".join([f"{self.number:g}", *self.factors]).removeprefix("1 * ").replace("-1 * ", "-", 1)


VARYING = Weight(1.0, ("* ?",))


class Summand(NamedTuple):
    """One term. A loop may compute it several times, and branches in several ways."""

    name: str
    names: tuple[Name, ...]  # none if `name` is only the text that computes it
    site: Site
    nodes: frozenset[Node]
    is_reduced: bool  # it sums up a tensor
    weight: Weight = Weight()
    factors: frozenset[Node] = frozenset()  # of its weight, which may be learned or have come through stops
    is_conditional: bool = False

    @property
    def key(self) -> tuple[str, object]:
        return self.name, self.site.node


def terms_of(notes: Notes, backward: LoggedBackward) -> list[Summand]:
    splitter = _Splitter(notes, backward)
    terms = splitter.named(notes.origin_of(backward.root), None, is_whole=True)

    def best_name(term: Summand) -> str:
        """A term's name, but not that of a sum which it is part of, nor a helper's word for its result."""
        others = {other.name for other in terms if other is not term}
        names = [name.text for name in term.names]
        return next((name for name in names if name not in splitter.sums | others), term.name)

    return _merged(term._replace(name=best_name(term)) for term in terms)


class _Splitter:
    def __init__(self, notes: Notes, backward: LoggedBackward) -> None:
        self.notes = notes
        self.backward = backward
        self.sums: set[str] = set()  # the names of what has been split
        self._known: dict[tuple[Origin, bool, bool], list[Summand] | None] = {}

    def named(self, origin: Origin, outer: Origin | None, is_whole: bool) -> list[Summand]:
        """The terms of a value. It is one itself if it has a name, and its parts would show no more."""
        if origin.node.condition:
            origin = self.notes.origin_of(origin.node.under(self.backward.site.guard))
        names = {name.text for name in self._names(origin)}
        is_running_total = outer is not None and not names.isdisjoint(self._names_of_sum(outer))
        key = origin, is_whole, is_running_total
        if key not in self._known:
            self._known[key] = self._split(*key)
        parts = self._known[key]
        if not parts:
            return [self._term(origin)]
        if names and not is_running_total and _are_one(parts, self._names(origin)[0]):
            return [self._term(origin)._replace(is_reduced=all(part.is_reduced for part in parts))]
        self.sums |= names if len(parts) > 1 else set()
        return parts

    def _names(self, origin: Origin) -> tuple[Name, ...]:
        return tuple(sorted(name for name in origin.names if name.time < self.backward.site.time))

    def _names_of_sum(self, outer: Origin) -> set[str]:
        arms = map(self.notes.origin_of, outer.node.parents) if outer.node.condition else ()
        return {name.text for origin in (outer, *arms) for name in origin.names}

    def _term(self, origin: Origin) -> Summand:
        site = origin.node.site or computed_at(origin.node) if origin.node.condition else origin.site
        site = site or computed_at(origin.node) or self.backward.site
        names = self._names(origin)
        calls = [call for call in origin.calls if call.time < self.backward.site.time]
        call = min(calls, key=lambda call: call.frame.depth, default=None)
        is_call_nearer = call and names and call.frame.depth < names[0].depth
        name = names[0].text if names and not is_call_nearer else _text(call or origin.read or site)
        is_reduced = (
            origin.op in REDUCTIONS or origin.node.reduces or bool(origin.data and origin.data.scalar)
        )
        return Summand(name, () if is_call_nearer else names, site, frozenset({origin.node}), is_reduced)

    def _split(self, origin: Origin, is_whole: bool, is_running_total: bool) -> list[Summand] | None:
        node, op = origin.node, origin.op or origin.node.op
        operands = origin.operands or [self.notes.origin_of(parent) for parent in node.parents]
        if node.condition:
            return self._either(origin, origin if is_running_total else None, is_whole)
        if node.cut:
            return None
        if op in ("add", "sub", "stack", "outputs") and (op == "stack" or len(origin.operands) in (0, 2)):
            summands = [(i, o) for i, o in enumerate(operands) if type(o) is Origin and _is_term(o, origin)]
            return _added(
                term
                for position, summand in summands
                for term in _weighted(
                    self.named(summand, origin, is_whole and len(summands) == 1),
                    Weight(-1.0 if op == "sub" and position else 1.0),
                )
            )
        if op in ("mul", "div") and len(origin.operands) == 2:
            return self._scaled(origin, is_whole)
        if not operands or type(first := operands[0]) is not Origin:
            return None
        if op in ("neg", "clone", "squeeze", "unsqueeze"):
            return _weighted(self.named(first, origin, is_whole), Weight(-1.0 if op == "neg" else 1.0))
        return self._reduced(first, origin, is_whole) if op in ("sum", "mean") else None

    def _either(self, origin: Origin, outer: Origin | None, is_whole: bool) -> list[Summand]:
        arms = [self.notes.origin_of(node) for node in origin.node.parents]
        yes, no = ([] if arm.node is CONSTANT else self.named(arm, outer, is_whole) for arm in arms)
        on_both = {term.key for term in yes} & {term.key for term in no}
        return _merged(
            term._replace(is_conditional=term.is_conditional or term.key not in on_both) for term in yes + no
        )

    def _scaled(self, origin: Origin, is_whole: bool) -> list[Summand] | None:
        left, right = origin.operands
        if origin.op == "mul" and _rank(left) < _rank(right):
            left, right = right, left
        if type(left) is not Origin or _rank(right) >= _rank(left):
            return None
        terms = self.named(left, origin, is_whole)
        if type(right) is Const:
            if not isinstance(right.value, int | float) or (origin.op == "div" and not right.value):
                return None
            return _weighted(terms, Weight(right.value if origin.op == "mul" else 1 / right.value))
        assert type(right) is Origin
        factor = f"{'*' if origin.op == 'mul' else '/'} {_factor_text(origin, right)}"
        terms = [term._replace(factors=term.factors | {right.node}) for term in terms]
        return _weighted(terms, Weight(1.0, (factor,)))

    def _reduced(self, inner: Origin, origin: Origin, is_whole: bool) -> list[Summand] | None:
        """The terms of a sum or mean of losses. None for one of other tensors, which is a term itself."""
        terms = self.named(inner, origin, False)
        if inner.op == "stack" and all(term.is_reduced for term in terms):
            share = Weight(1 / len(inner.operands)) if inner.is_counted else Weight(1.0, ("/ their number",))
            return _weighted(terms, share) if origin.op == "mean" else terms
        is_scalar = inner.data is not None and inner.data.scalar
        are_losses = is_whole and len(terms) > 1 and all(term.is_reduced and term.names for term in terms)
        return terms if is_scalar or are_losses else None


def _rank(operand: Origin | Const) -> int:
    """How much a factor is like a loss. Of two, the one of lower rank is the other's weight."""
    if isinstance(operand, Const):
        return 0
    node, data = operand.node, operand.data
    if node.live > OPAQUE:
        return 5 if data and data.scalar else 4  # a weight may be learned
    if node.live and node.op != "unknown" and (data is None or data.is_tensor):
        return 3
    return 2 if node.cuts or (data and data.is_tensor) or (node.live and node.parents) else 1


def _is_term(operand: Origin, total: Origin) -> bool:
    """False for a plain number, and for the zeros that a running total starts from."""
    data = operand.data
    if operand.node.live or operand.node.cuts:
        return True
    is_start = not {name.text for name in operand.names}.isdisjoint(name.text for name in total.names)
    return data is not None and data.is_tensor and (bool(operand.op) or not (is_start or is_zeros(data)))


def _are_one(parts: list[Summand], name: Name) -> bool:
    if len(parts) == 1:
        return not parts[0].names or parts[0].names[0].depth > name.depth
    looks = {(_live(part), abs(part.weight.number), part.weight.factors) for part in parts}
    return len(looks) == 1 and not any(part.names for part in parts)


def _live(term: Summand) -> frozenset[int]:
    return frozenset(node.live | OPAQUE for node in term.nodes)


def _weighted(terms: list[Summand], weight: Weight) -> list[Summand]:
    return [term._replace(weight=term.weight.times(weight)) for term in terms]


def _added(terms: Iterable[Summand]) -> list[Summand]:
    """The very same value, added twice, has the sum of its weights."""
    found: dict[object, Summand] = {}
    for term in terms:
        known = found.get(key := (term.key, term.nodes, term.weight.factors))
        number = term.weight.number + (known.weight.number if known else 0)
        found[key] = term._replace(weight=term.weight._replace(number=number))
    return _merged(found.values())


def _merged(terms: Iterable[Summand]) -> list[Summand]:
    found: dict[tuple[str, object], Summand] = {}
    for term in terms:
        known = found.setdefault(term.key, term)
        found[term.key] = known._replace(
            nodes=known.nodes | term.nodes,
            factors=known.factors | term.factors,
            weight=known.weight if known.weight == term.weight else VARYING,
            is_conditional=known.is_conditional and term.is_conditional,
        )
    return list(found.values())


def _factor_text(product: Origin, factor: Origin) -> str:
    site, is_left = product.site, product.operands[0] is factor
    if site and isinstance(site.node, ast.BinOp | ast.AugAssign):
        whole = site.node
        sides = (whole.left, whole.right) if isinstance(whole, ast.BinOp) else (whole.target, whole.value)
        side = sides[not is_left]
        text = _short(site.text(side))
        return f"({text})" if isinstance(side, ast.BinOp | ast.IfExp) else text
    return min(factor.names).text if factor.names else "?"


def _text(site: Site) -> str:
    return _short(site.text(site.node))


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 3] + "..."
