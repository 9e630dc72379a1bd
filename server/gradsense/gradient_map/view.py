"""Groups a trace's parameters into rows, and its arrivals into cells."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

from gradsense.findings import Span
from gradsense.trace import Arrival, Backward, Basis, Disuse, Parameter, Sample, State, Stop, Term, Trace

_STATES = get_args(State)  # a module is in the first of these that any of its parameters is in
_IN_TORCH_LAYER = re.compile(r"(in_proj_)?(weight|bias)(_[ih]h\w*)?")  # the names of their parameters


class Cell(NamedTuple):
    state: State
    stops: tuple[Stop, ...]
    frozen_at: Span | None
    norm: float | None
    history: tuple[Sample, ...]
    basis: Basis
    exceptions: tuple[tuple[str, State], ...]  # the module's parameters that are in another state


class Column(NamedTuple):
    term: Term
    cells: Mapping[str, Cell]  # by row; a module that the term does not depend on has none


class Row(NamedTuple):
    name: str
    stepped: bool | None  # on this backward's gradients; None if no optimizer is known to step on them
    is_target: bool  # it follows another model, as a target network does


class Table(NamedTuple):
    """The map of one backward."""

    site: Span
    basis: Basis
    optimizers: tuple[str, ...]
    rows: tuple[Row, ...]
    columns: tuple[Column, ...]


class Unused(NamedTuple):
    """A module that no term depends on."""

    name: str
    reason: Disuse
    site: Span | None


class GradientMap(NamedTuple):
    tables: tuple[Table, ...] = ()
    unused: tuple[Unused, ...] = ()
    model: str = ""  # if there is only one, whose name the rows then leave out
    program: str = ""  # the file whose text was read, which may import those that call backward


def map_of(trace: Trace) -> GradientMap:
    names = row_names(trace.parameters)
    tables = tuple(_table(trace, backward, names) for backward in trace.backwards if backward.terms)
    shown = {row.name for table in tables for row in table.rows}
    unused: dict[str, Unused] = {}
    for name, parameter in zip(names, trace.parameters, strict=True):
        if name and name not in shown:
            unused.setdefault(name, Unused(name, parameter.disuse or "unknown", parameter.disuse_site))
    return GradientMap(tables, tuple(unused.values()), _sole_model(trace.parameters))


def _sole_model(parameters: Sequence[Parameter]) -> str:
    models = {parameter.model for parameter in parameters} - {""}
    return models.pop() if len(models) == 1 else ""


def row_names(parameters: Sequence[Parameter]) -> list[str]:
    """The row of each parameter: its module's, unless it is bare. A sole model's name is left out.

    A bare parameter is in no module, directly in a model, or in a module that also has layers.
    """
    has_one_model = bool(_sole_model(parameters))
    containers = {(parameter.model, "") for parameter in parameters if parameter.module}
    for model, module in {parameter[:2] for parameter in parameters}:
        containers.update((model, module[:end]) for end, char in enumerate(module) if char == ".")
    loose = {parameter.name for parameter in parameters if not parameter.model}

    def row(parameter: Parameter) -> str:
        model, module, name = parameter[:3]
        is_layer = _IN_TORCH_LAYER.fullmatch(name) or (module and (model, module) not in containers)
        path = _dotted(module, "" if model and is_layer else name)
        return path if has_one_model and path and path not in loose else _dotted(model, path)

    return list(map(row, parameters))


def _dotted(*parts: str) -> str:
    return ".".join(filter(None, parts))


def _table(trace: Trace, backward: Backward, names: Sequence[str]) -> Table:
    columns = tuple(_column(trace, term, names) for term in backward.terms)
    optimizers = [trace.optimizers[index] for index in backward.optimizers]
    stepped = {names[index] for optimizer in optimizers for index in optimizer.parameters}
    targets = {name for name, p in zip(names, trace.parameters, strict=True) if p.disuse == "target"}
    is_known = bool(optimizers) and all(optimizer.basis.kind != "assumed" for optimizer in optimizers)
    rows = tuple(
        Row(name, name in stepped if is_known else None, name in targets)
        for name in dict.fromkeys(names)
        if any(name in column.cells for column in columns)
    )
    return Table(backward.site, backward.basis, tuple(o.name for o in optimizers), rows, columns)


def _column(trace: Trace, term: Term, names: Sequence[str]) -> Column:
    by_row: dict[str, list[Arrival]] = {}
    for arrival in sorted(term.arrivals, key=lambda arrival: arrival.parameter):
        by_row.setdefault(names[arrival.parameter], []).append(arrival)
    return Column(term, {name: _cell(trace, arrivals) for name, arrivals in by_row.items()})


def _cell(trace: Trace, arrivals: Sequence[Arrival]) -> Cell:
    best = min(arrivals, key=lambda arrival: (_STATES.index(arrival.state), arrival.basis.kind == "assumed"))
    stops = tuple(trace.stops[index] for index in sorted({i for arrival in arrivals for i in arrival.stops}))
    norms = [arrival.norm for arrival in arrivals if arrival.norm is not None]
    history = _combined(sample for arrival in arrivals for sample in arrival.history)
    exceptions = tuple(
        (trace.parameters[a.parameter].name, a.state) for a in arrivals if a.state != best.state
    )
    norm = math.hypot(*norms) if norms else None
    return Cell(best.state, stops, best.frozen_at, norm, history, best.basis, exceptions)


def _combined(samples: Iterable[Sample]) -> tuple[Sample, ...]:
    norms: dict[int, float] = {}
    for step, norm in samples:
        norms[step] = math.hypot(norms.get(step, 0.0), norm)
    return tuple(Sample(*sample) for sample in sorted(norms.items()))
