"""What the analysis knew about the tensor at a position."""

import ast
from typing import NamedTuple

from gradsense.findings import Span
from gradsense.flow.cut_routes import nearest_cuts
from gradsense.flow.graph import OPAQUE, Node
from gradsense.flow.library.tensors import computed_at, node_of
from gradsense.flow.places import span_of
from gradsense.flow.run import Run
from gradsense.flow.values import Choice, Data, Value
from gradsense.verdicts.cuts.suspicion import is_meant


class TensorInfo(NamedTuple):
    span: Span
    name: str
    leaf: bool | None
    requires_grad: bool | None
    reaches: tuple[str, ...]  # the parameters that its graph leads to
    cuts: tuple[Span, ...]  # where the history of its value was cut
    made_at: Span | None


class Sightings:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.seen: dict[ast.expr, tuple[Data, Node]] = {}

    def observe(self, expression: ast.expr, value: Value) -> None:
        run = self.run
        if type(value) is Choice:  # settling it here would let a hover change the analysis
            value = value.settled or next(value.arms())
        if type(value) is Data and value.is_tensor and run.frame.source is run.source:
            known = self.seen.get(expression)
            # Training says more than the evaluation that follows it.
            if known is None or (value.node.sure and not known[1].sure):
                self.seen[expression] = value, node_of(run, value)

    def tensor_at(self, line: int, column: int) -> TensorInfo | None:
        source = self.run.source
        spans = [(source.span(node), node) for node in self.seen if node.lineno == line == node.end_lineno]
        under = [(span, node) for span, node in spans if span.column <= column < span.end_column]
        if not under:
            return None
        span, expression = min(under, key=lambda pair: pair[0].end_column - pair[0].column)
        data, node = self.seen[expression]
        requires_grad = True if node.sure else None if node.live else False
        leaf = True if node.op == "leaf" or requires_grad is False else False if node.sure else None
        weights = sum(leaf.bit for leaf in self.run.leaves_in(node.live & ~OPAQUE) if leaf.kind != "input")
        cuts = dict.fromkeys(
            cut.site.span
            for cut, _, role, _ in nearest_cuts(node, self.run.all_leaves & ~node.live)
            if cut.how != "frozen" and not is_meant(cut.how, role, cut.scored)
        )
        made_at = span_of(data.leaf.site if data.leaf else data.made or computed_at(node))
        return TensorInfo(
            span, source.text_at(span), leaf, requires_grad, self.run.names_of(weights), tuple(cuts), made_at
        )
