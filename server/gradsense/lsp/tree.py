"""The Gradient flow view: each term of the map with its modules, and then the state of each module."""

import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TypeVar, get_args

from gradsense.display import map_text, table
from gradsense.findings import Span
from gradsense.gradient_map.view import Cell, Column, Table
from gradsense.lsp.advice import for_editor
from gradsense.lsp.health import health, is_healthy
from gradsense.lsp.results import Tone, ViewNode
from gradsense.probe.report import ModuleFlow
from gradsense.workspace.library.survey import ClassResult
from gradsense.workspace.probing import gradchecking, wording
from gradsense.workspace.probing.job import Outcome

T = TypeVar("T")
_MOST_OPEN_TERMS = 6


class ProbeTree:
    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._map = outcome.map
        self._made = outcome.made

    def nodes(self) -> Iterator[ViewNode]:
        yield from self._gradcheck()
        columns = [(backward, column) for backward in self._map.tables for column in backward.columns]
        for backward, column in columns:
            yield self._term(backward, column)._replace(is_open=len(columns) <= _MOST_OPEN_TERMS)
        if flow := self._outcome.report.flow:
            whole, parts = self._modules(flow), _nested({table.name_of(m): m for m in flow}, self._modules)
            yield ViewNode("Modules", _healthy_share(flow), "modules", None, parts, whole.tone == "bad")

    def _gradcheck(self) -> Iterator[ViewNode]:
        if gradcheck := self._outcome.report.gradcheck:
            sentences = gradchecking.lines(gradcheck, self._outcome.place)
            details = [ViewNode(for_editor(s.strip().removeprefix("gradcheck "))) for s in sentences]
            node = ViewNode("Gradcheck", gradcheck.verdict, children=details)
            if gradcheck.faults:
                node = node._replace(tone="bad", at=gradcheck.faults[0].site, is_open=True)
            yield node._replace(tone="good") if gradcheck.verdict == "agrees" else node

    def _term(self, backward: Table, column: Column) -> ViewNode:
        term = column.term
        weight = "several weights" if term.weight is None else f"x {term.weight:.4g}" * (term.weight != 1)
        stepped = f"stepped by {' and '.join(dict.fromkeys(backward.optimizers))}" * bool(backward.optimizers)
        about = [weight, "constant" * term.constant, stepped, f"backward at {self._at(backward.site)}"]
        rows = {
            map_text.row_label(row.name, self._map): (
                column.cells[row.name],
                map_text.mark_of(backward, row),
                self._made.get(row.name),
            )
            for row in backward.rows
            if row.name in column.cells
        }
        return ViewNode(
            term.name, ", ".join(filter(None, about)), "term", term.site, _nested(rows, self._cells)
        )

    def _cells(self, members: Sequence[tuple[Cell, str, Span | None]]) -> ViewNode:
        """Of one module, or of all those in a branch."""
        cells, (first, mark, made) = [cell for cell, _, _ in members], members[0]
        if len({(cell.state, cell.stops, mark) for cell, mark, _ in members}) > 1:
            reached = sum(cell.state == "reaches" for cell in cells)
            tone = min(map(_tone_of, cells), key=get_args(Tone).index)
            return ViewNode("", f"reaches {reached} of {len(cells)}", tone, is_open=True)
        words = map_text.cell_text(cells) + mark
        sites = [stop.site for stop in first.stops] or list(filter(None, [first.frozen_at]))
        if sites:
            places = ", ".join(dict.fromkeys(map(self._at, sites)))
            is_cause = first.state == ("stopped" if first.stops else "frozen")
            words += f" at {places}" if is_cause else f", a route is stopped at {places}"
        return ViewNode("", words, _tone_of(first), sites[0] if sites else made)

    def _modules(self, modules: Sequence[ModuleFlow]) -> ViewNode:
        is_well = all(map(is_healthy, modules))
        node = ViewNode("", _healthy_share(modules), "good" if is_well else "bad", is_open=not is_well)
        if len(modules) > 1:
            return node
        [module] = modules
        words = ", ".join(filter(None, [health(module), wording.reason(module, self._at)]))
        return node._replace(description=f"{module.type} · {words}", at=module.cut or module.made)

    def _at(self, span: Span) -> str:
        """The view is narrow, and its title names the target."""
        place = os.path.basename(table.label(span, self._outcome))
        within = place.partition(":")[2]
        return place if span.path != self._outcome.job.path else "line " * within.isdecimal() + within


def class_nodes(classes: Sequence[ClassResult], faulty: Collection[int]) -> Iterator[ViewNode]:
    """A line for each class of a probe of all models. Those that did not run come first."""
    for one in sorted(classes, key=lambda one: bool(one.trials)):
        at = Span(one.tried.path, one.tried.line, 1, one.tried.line, 1)
        if not one.trials:
            yield ViewNode(one.tried.name, f"not run: {for_editor(one.reason)}", "idle", at)
        else:
            words = f"ran as {one.trials[0].init} on {one.trials[0].input}"
            yield ViewNode(one.tried.name, words, "bad" if one.tried.number in faulty else "good", at)


def _tone_of(cell: Cell) -> Tone:
    if cell.state == "negligible" or not math.isfinite(cell.norm or 0):
        return "bad"
    return "good" if cell.state == "reaches" else "stopped" if cell.stops else "idle"


def _healthy_share(modules: Sequence[ModuleFlow]) -> str:
    return f"{sum(map(is_healthy, modules))} of {len(modules)} healthy"


def _nested(rows: Mapping[str, T], describe: Callable[[Sequence[T]], ViewNode]) -> list[ViewNode]:
    """Dotted names as branches. A branch with one twig is one line, such as `generator.main`."""
    branches: dict[str, dict[str, T]] = {}
    for name, row in rows.items():
        head, _, rest = name.partition(".")
        branches.setdefault(head, {})[rest] = row
    nodes = []
    for head, inner in branches.items():
        node = describe(list(inner.values()))._replace(label=head or "(its own)")
        children = [] if list(inner) == [""] else _nested(inner, describe)
        if len(children) == 1:
            nodes.append(children[0]._replace(label=f"{head}.{children[0].label}"))
        else:
            nodes.append(node._replace(children=children))
    return nodes
