"""The gradient map as HTML: each cell with its history, and each stop with its source."""

import math
from collections.abc import Iterator, Sequence

from gradsense.display import map_text
from gradsense.display.markup import PageHost, excerpt, plain, prose, unbroken
from gradsense.display.table import label
from gradsense.findings import Span
from gradsense.gradient_map.view import Cell, GradientMap, Table
from gradsense.trace import Sample, Term
from gradsense.workspace.probing.job import Outcome

_MOST_LINES = 8  # in the history of a folded row
_DECADES = 8  # what lies further below a cell's peak is drawn at the bottom


def tables(outcome: Outcome, host: PageHost) -> Iterator[str]:
    whole = outcome.map
    for table in whole.tables:
        yield from _table(table, whole, outcome, host)


def _table(table: Table, whole: GradientMap, outcome: Outcome, host: PageHost) -> Iterator[str]:
    def at(span: Span) -> str:
        return label(span, outcome)

    notes: dict[str, Span | None] = {}

    def noted(remarks: Sequence[str], sites: Sequence[Span] = ()) -> str:
        """`remarks` begin with one for each of `sites`."""
        for index, remark in enumerate(remarks):
            notes.setdefault(remark, sites[index] if index < len(sites) else None)
        numbers = sorted({list(notes).index(remark) + 1 for remark in remarks})
        return f" <sup>{', '.join(map(str, numbers))}</sup>" if numbers else ""

    stepped = f", stepped by {' and '.join(dict.fromkeys(table.optimizers))}" if table.optimizers else ""
    yield f"<h3>{host.link(plain(at(table.site)), table.site)}<small>: backward{plain(stepped)}</small></h3>"
    if table.basis.reason:
        yield f"<p>Assumed: {plain(table.basis.reason)}.</p>"
    yield excerpt(table.site, outcome, host)
    yield f'<div class="map" style="--terms: {len(table.columns)}"><div class="head"><span>module</span>'
    for term, _ in table.columns:
        remark = noted([term.basis.reason] if term.basis.reason else [])
        yield f"<span><b>{plain(term.name)}</b>{remark}<br>"
        yield f"<small>{_about(term)}{host.link(plain(at(term.site)), term.site)}</small></span>"
    yield "</div>"
    rows, made = {row.name: row for row in table.rows}, outcome.made
    for name, members in map_text.rows_of(table, whole, at).items():
        mark = map_text.mark_of(table, rows[members[0]])
        module = host.link(plain(map_text.row_label(name, whole)), made.get(members[0]))
        yield f"<div><span><code>{module}</code><small>{mark}</small></span>"
        for term, column in table.columns:
            cells = [column[member] for member in members if member in column]
            if not cells:
                yield '<span class="apart">·</span>'
                continue
            first = cells[0]
            sites = [*(stop.site for stop in first.stops), *filter(None, [first.frozen_at])]
            size = host.link(unbroken(map_text.cell_text(cells)), next(iter(sites), None))
            yield (
                f'<span class="cell {first.state}"><small class="term">{plain(term.name)}</small>'
                f"<b>{size}{noted(map_text.notes_on(first, at), sites)}</b>"
                f"{_history(cells)}</span>"
            )
        yield "</div>"
    items = (
        f"<li>{prose(remark)}{excerpt(site, outcome, host) if site else ''}</li>"
        for remark, site in notes.items()
    )
    yield f"</div><ol>{''.join(items)}</ol>"


def _about(term: Term) -> str:
    weight = (
        "several weights, " if term.weight is None else f"weight {term.weight:.4g}, " * (term.weight != 1)
    )
    return weight + "constant, " * term.constant


def _history(cells: Sequence[Cell]) -> str:
    """The norm over the steps, on a log scale of at least one decade."""
    stride = math.ceil(len(cells) / _MOST_LINES)
    lines = [[sample for sample in cell.history if math.isfinite(sample.norm)] for cell in cells[::stride]]
    samples = [sample for line in lines if len(line) > 1 for sample in line]
    if not samples:
        return ""
    steps, norms = zip(*samples, strict=True)
    first, last, top = min(steps), max(steps), max(norms)
    floor = max(min(*norms, top / 10), top / 10**_DECADES)

    def point(sample: Sample) -> str:
        height = math.log(max(sample.norm, floor) / floor, top / floor) if floor else 0
        return f"{100 * (sample.step - first) / (last - first):.1f},{18 - 16 * height:.1f}"

    drawn = "".join(f'<polyline points="{" ".join(map(point, line))}"/>' for line in lines)
    title = f"steps {first} to {last}: between {min(norms):.2g} and {top:.2g}"
    return (
        f'<svg viewBox="0 0 100 20" preserveAspectRatio="none" role="img"><title>{title}</title>{drawn}</svg>'
    )
