"""A gradient map in a few words for each backward and each stop, to stand beside the code."""

import os
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from gradsense.display.escaping import printable
from gradsense.display.map_text import STOPS, row_label
from gradsense.findings import Span
from gradsense.gradient_map.folding import collapsed, folded
from gradsense.gradient_map.view import GradientMap, Table
from gradsense.trace import Stop

_WITHHOLDS, _NARROWS = "withholds {} from", "withholds a route to"
_LABEL_WIDTH = 40  # editors cut a longer hint short
_TERM_WIDTH = 14
_DETAIL_WIDTH = 120


class MapHint(NamedTuple):
    site: Span
    verb: str
    terms: tuple[str, ...]  # those that a stop withholds altogether
    modules: tuple[str, ...]
    details: tuple[str, ...]  # a line each
    is_assumed: bool  # no caller is in sight, or the program was not read to its end


def hints_of(whole: GradientMap) -> Iterator[MapHint]:
    """None where the text does not tell."""
    for table in whole.tables:
        yield from _of_backward(table, whole)
        stops = (stop for column in table.columns for cell in column.cells.values() for stop in cell.stops)
        for stop in {stop.site: stop for stop in stops if stop.site != table.site}.values():
            yield _of_stop(stop, table, whole)


def label_of(hints: Collection[MapHint]) -> str:
    """For the hints of one line."""
    parts = []
    for verb in ("trains", "reaches", "may reach", _WITHHOLDS, _NARROWS):
        alike = [hint for hint in hints if hint.verb == verb]
        if alike and not (verb == _NARROWS and any(hint.terms for hint in hints)):
            words = verb.format(_terms([term for hint in alike for term in hint.terms]))
            names = (name for hint in alike for name in hint.modules)
            parts.append(f"{words} {_listed(names, _LABEL_WIDTH - len(words))}")
    return "; ".join(parts)


def _terms(names: Iterable[str]) -> str:
    terms = set(names)
    if len(terms) != 1:
        return f"{len(terms)} terms"
    return printable(name) if len(name := terms.pop()) <= _TERM_WIDTH else "a term"


def _of_backward(table: Table, whole: GradientMap) -> Iterator[MapHint]:
    reached = {
        row.name: row.stepped
        for row in table.rows
        if any(
            column.cells[row.name].state == "reaches" for column in table.columns if row.name in column.cells
        )
    }
    if not reached:
        return
    trained = [name for name, is_stepped in reached.items() if is_stepped]
    details = []
    for column in table.columns:
        groups: dict[tuple[str, str], list[str]] = {}
        for name, cell in column.cells.items():
            groups.setdefault((cell.state, cell.basis.reason), []).append(name)
        for (state, reason), rows in groups.items():
            verb = {"stopped": "is withheld from", "frozen": "passes the frozen", "unknown": "may reach"}
            line = f"{column.term.name} {verb.get(state, state)} {_in_full(rows, whole)}"
            details.append(f"{line} ({reason})" if reason else line)
    if trained:
        details.append(
            f"stepped by {' and '.join(dict.fromkeys(table.optimizers))}: {_in_full(trained, whole)}"
        )
    if idle := [name for name, is_stepped in reached.items() if is_stepped is False]:
        details.append(f"not stepped: {_in_full(idle, whole)}")
    yield _hint(
        table.site, "trains" if trained else "reaches", _names(trained or reached, whole), details, table
    )
    # Left out, these would seem not to be reached.
    cells = (named for column in table.columns for named in column.cells.items())
    if unsure := [name for name, cell in cells if cell.state == "unknown" and name not in reached]:
        yield _hint(table.site, "may reach", _names(unsure, whole), details, table)


def _of_stop(stop: Stop, table: Table, whole: GradientMap) -> MapHint:
    backward = f"the backward at {os.path.basename(table.site.path)}:{table.site.line}"
    details = [f"{STOPS.get(stop.how, stop.how)} stops the gradient of {backward}"]
    withheld: dict[str, list[str]] = {}
    narrowed: list[str] = []
    for column in table.columns:
        cells = {n: cell for n, cell in column.cells.items() if stop.site in (s.site for s in cell.stops)}
        if rows := [name for name, cell in cells.items() if cell.state == "stopped"]:
            withheld.setdefault(column.term.name, []).extend(rows)
            details.append(f"{column.term.name} does not reach {_in_full(rows, whole)}")
        if rows := [name for name, cell in cells.items() if cell.state != "stopped"]:
            narrowed += rows
            details.append(f"{column.term.name} loses one of its routes to {_in_full(rows, whole)}")
    if not withheld:
        return _hint(stop.site, _NARROWS, _names(narrowed, whole), details, table)
    rows = [name for names in withheld.values() for name in names]
    return _hint(stop.site, _WITHHOLDS, _names(rows, whole), details, table)._replace(terms=tuple(withheld))


def _hint(site: Span, verb: str, modules: Iterable[str], details: list[str], table: Table) -> MapHint:
    assumed = [f"assumed: {table.basis.reason}"] if table.basis.reason else []
    return MapHint(site, verb, (), tuple(modules), tuple(map(printable, details + assumed)), bool(assumed))


def _names(rows: Collection[str], whole: GradientMap) -> list[str]:
    """The fewest names that stand for exactly these rows."""
    everything = {row.name for table in whole.tables for row in table.rows} | {u.name for u in whole.unused}
    if whole.model and everything.issubset(rows) and len(everything) > 1:
        return [printable(whole.model)]
    groups = collapsed(dict.fromkeys(rows, True), everything.difference(rows))
    return [row_label(name, whole) for name in folded({group.removesuffix(".**"): 0 for group in groups})]


def _in_full(rows: Collection[str], whole: GradientMap) -> str:
    return _listed(_names(rows, whole), _DETAIL_WIDTH)


def _listed(names: Iterable[str], width: int) -> str:
    shown = every = list(dict.fromkeys(names))
    while len(shown) > 1 and len(", ".join(shown)) > width:
        shown = shown[:-1]
    return ", ".join(shown) + (f" +{len(every) - len(shown)}" if shown != every else "")
