"""A gradient map as text: a table for each backward, with numbered notes under it."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from statistics import median

from gradsense.display.escaping import line_start, printable
from gradsense.display.places import Place, place_of, shown_path
from gradsense.findings import Span
from gradsense.gradient_map.folding import abridged, collapsed, folded
from gradsense.gradient_map.view import Cell, Column, GradientMap, Row, Table
from gradsense.source.text import Source
from gradsense.trace import Term

WIDTH = 80
_HEADING_WIDTH = 24  # a longer name of a term is wrapped
_LABEL_WIDTH = 44  # a longer name of a module has a line to itself
_MOST_ROWS = 20  # in a longer table, a module whose layers are all alike has one row
_OUTLIER = 100  # a norm so many times off its siblings' is not folded with them
_STATES = {"reaches": "yes", "unknown": "?"}
STOPS = {
    "data-read": ".data",
    "data-write": "a write through .data",
    "data-assign": "an assignment to .data",
    "number": "a conversion to a Python number",
    "math": "a function of the math module",
    "numpy": "a conversion to NumPy",
    "constructor": "a copy into a new tensor",
    "rewrap": "a new leaf",
    "integer-cast": "a cast to integers",
    "discrete": "an operation without a slope",
    "sample": "sampling",
    "copy": "a copy of weights",
    "no-grad": "no_grad",
    "no-grad-write": "a write under no_grad",
    "collective": "a collective",
    "constant-gradient": "a gradient without create_graph",
    "hidden-input": "a Function or checkpoint that does not track it",
    "none-returned": "a backward that returns None",
    "inputs": "`inputs=`, which leaves it out",
}
_DISUSES = {"never-called": "never called", "output-unused": "output unused", "target": "a target network"}

Label = Callable[[Span], str]


def render(gradient_map: GradientMap, source_of: Callable[[str], Source] | None = None) -> str:
    """Given `source_of`, a place in a notebook is named by its cell."""

    def label(span: Span) -> str:
        place = place_of(span, source_of) if source_of else Place(shown_path(span.path), *span[1:])
        return place.label(with_column=False)

    parts = [list(_table(table, gradient_map, label)) for table in gradient_map.tables]
    if gradient_map.unused:
        parts.append(list(_unused(gradient_map, label)))
    return "\n".join("".join(f"{line_start(line.rstrip())}\n" for line in lines) for lines in parts)


def _table(table: Table, whole: GradientMap, label: Label) -> Iterator[str]:
    stepped = f", stepped by {' and '.join(dict.fromkeys(table.optimizers))}" if table.optimizers else ""
    origin = f" from {shown_path(whole.program)}" if whole.program not in ("", table.site.path) else ""
    yield from _wrapped(f"{label(table.site)}: backward{origin}{stepped}")
    if table.basis.reason:
        yield from _wrapped(f"  assumed: {table.basis.reason}")
    notes: dict[str, int] = {}

    def noted(text: str, remarks: Sequence[str]) -> str:
        numbers = [notes.setdefault(remark, len(notes) + 1) for remark in remarks]
        return f"{text} [{abridged(numbers)}]" if numbers else text

    rows = rows_of(table, whole, label)
    marks = {row.name: mark_of(table, row) for row in table.rows}
    labels = [row_label(row, whole) + marks[names[0]] for row, names in rows.items()]
    homonyms = Counter(column.term.name for column in table.columns)
    columns = []
    for column in table.columns:
        term, heading = column.term, _heading(column.term)
        remarks = [f"computed at {label(term.site)}" * (homonyms[term.name] > 1), term.basis.reason]
        heading[-1:] = _narrowed(noted(heading[-1], list(filter(None, remarks))))
        cells = [[column.cells[name] for name in names if name in column.cells] for names in rows.values()]
        texts = [noted(cell_text(same), notes_on(same[0], label)) if same else "." for same in cells]
        columns.append((heading, texts))
    yield from _grid(labels, columns)
    if notes:
        yield ""
    for remark, number in notes.items():
        yield from _wrapped(f"  [{number}] {remark}")


def row_label(row: str, whole: GradientMap) -> str:
    """An index alone would say little."""
    return printable(f"{whole.model}.{row}" if whole.model and row[0] in "{*0123456789" else row)


def mark_of(table: Table, row: Row) -> str:
    states = {column.cells[row.name].state for column in table.columns if row.name in column.cells}
    is_wasted = row.stepped is False and "reaches" in states
    return " (target)" if row.is_target else " (not stepped)" if is_wasted else ""


def rows_of(table: Table, whole: GradientMap, label: Label) -> dict[str, list[str]]:
    def look(cell: Cell | None) -> Hashable:
        return cell and (cell.state, *notes_on(cell, label), cell.norm is None)

    looks: dict[str, Hashable] = {
        row.name: (mark_of(table, row), *(look(column.cells.get(row.name)) for column in table.columns))
        for row in table.rows
    }
    has_norms = any(cell.norm is not None for column in table.columns for cell in column.cells.values())
    for names in folded(looks).values() if has_norms else ():
        for column in table.columns:
            looks.update((name, (looks[name], side)) for name, side in _sides(column, names))
    return _shortened(looks, whole, least=4 if has_norms else 2)  # the sizes of a few layers get a row each


def _shortened(looks: Mapping[str, Hashable], whole: GradientMap, least: int) -> dict[str, list[str]]:
    rows = folded(looks, least)
    if len(rows) <= _MOST_ROWS and all(len(row) <= _LABEL_WIDTH for row in rows):
        return rows
    everything = {row.name for table in whole.tables for row in table.rows} | {u.name for u in whole.unused}
    groups = collapsed(looks, everything - looks.keys())
    rows = folded({group: looks[names[0]] for group, names in groups.items()}, least)
    return {row: [name for group in members for name in groups[group]] for row, members in rows.items()}


def _sides(column: Column, names: Sequence[str]) -> Iterator[tuple[str, Hashable]]:
    """For each row with a norm, whether that is far below or far above the others, or not finite."""
    cells = {name: column.cells[name] for name in names if name in column.cells}
    norms = {
        name: cell.norm for name, cell in cells.items() if cell.state == "reaches" and cell.norm is not None
    }
    usual = median([norm for norm in norms.values() if math.isfinite(norm)] or [0.0])
    for name, norm in norms.items():
        yield name, (norm * _OUTLIER < usual, norm > usual * _OUTLIER) if math.isfinite(norm) else str(norm)


def _heading(term: Term) -> list[str]:
    weight = term.weight_text or ("?" if term.weight is None else f"{term.weight:.4g}")
    parts = [term.name, "" if weight == "1" else f"x {weight}", "(constant)" if term.constant else ""]
    return [line for part in filter(None, parts) for line in _narrowed(printable(part))] or [""]


def _narrowed(text: str) -> list[str]:
    """Code is broken after a space, a bracket or a dot, and never within a name."""
    lines = [""]
    for piece in re.findall(r".+?(?:[ (]|\.(?=[^\W\d])|$)", text):
        if lines[-1] and len(lines[-1] + piece.rstrip()) > _HEADING_WIDTH:
            lines.append("")
        lines[-1] += piece
    return [line.strip() for line in lines]


def rounded(norm: float, digits: int = 2) -> str:
    return f"{norm:.{digits}g}".replace("e-0", "e-")


def cell_text(cells: Sequence[Cell]) -> str:
    state = cells[0].state
    norms = [cell.norm for cell in cells if cell.norm is not None]
    if state == "reaches" and norms:
        return "..".join(dict.fromkeys(rounded(norm) for norm in (min(norms), max(norms))))
    return _STATES.get(state, state)


def notes_on(cell: Cell, label: Label) -> list[str]:
    remarks = [
        f"a route is stopped at {label(stop.site)}, by {STOPS.get(stop.how, stop.how)}" for stop in cell.stops
    ]
    if cell.frozen_at:
        remarks.append(f"frozen at {label(cell.frozen_at)}")
    if cell.basis.reason:
        remarks.append(cell.basis.reason)
    return remarks + [f"its {name or 'other parameters'}: {state}" for name, state in cell.exceptions]


def _grid(labels: Sequence[str], columns: Sequence[tuple[list[str], list[str]]]) -> Iterator[str]:
    """Columns that do not fit go on in a further grid, which has only the rows that they fill."""
    margin = max(len(text) for text in ("module", *labels) if len(text) <= _LABEL_WIDTH)
    pages: list[list[tuple[int, list[str], list[str]]]] = []
    room = 0
    for heading, texts in columns:
        width = max(map(len, heading + texts))
        if width + 2 > room:
            pages.append([])
            room = WIDTH - 2 - margin
        pages[-1].append((width, heading, texts))
        room -= width + 2
    for page in pages:
        yield ""
        height = max(len(heading) for _, heading, _ in page)
        padded = [[*heading, *[""] * (height - len(heading)), *texts] for _, heading, texts in page]
        for name, *texts in zip(["module", *[""] * (height - 1), *labels], *padded, strict=True):
            if set(texts) == {"."} and name in labels:
                continue
            if len(name) > margin:
                yield f"  {name}"
                name = ""
            cells = (text.ljust(width) for text, (width, _, _) in zip(texts, page, strict=True))
            yield "  ".join(["", name.ljust(margin), *cells])


def _unused(whole: GradientMap, label: Label) -> Iterator[str]:
    reasons = {
        name: _DISUSES.get(reason, reason) + (f", at {label(site)}" if site else "")
        for name, reason, site in whole.unused
    }
    rows = {
        row_label(row, whole): reasons[names[0]] for row, names in _shortened(reasons, whole, least=2).items()
    }
    margin = min(max(map(len, rows)), _LABEL_WIDTH)
    yield "No loss is seen to depend on:"
    yield ""
    for row, reason in rows.items():
        yield from _wrapped(f"  {row.ljust(margin)}  {reason}")


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(
        printable(text), WIDTH, subsequent_indent=" " * 6, break_long_words=False, break_on_hyphens=False
    )
