"""Runs a program in real torch, and holds each cell of its static map to what `autograd.grad` gives."""

import gc
import inspect
import runpy
from collections import defaultdict
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from gradsense.flow.mapping.runs import traces_of
from gradsense.gradient_map.view import map_of, row_names
from gradsense.workspace.inspection import Reader
from gradsense.workspace.workspace import Workspace

# What a run may show, for each thing that a map can say.
ALLOWED = {"reaches": {"reaches"}, "stopped": {"none"}, "frozen": {"frozen"}, "absent": {"none", "frozen"}}


class Enough(BaseException):
    pass


def static_traces(path):
    reader = Reader(Workspace(), str(path))
    return traces_of(reader.source(str(path)), reader, set())


def compared(path, most_backwards=6):
    """What the map claims and what the run shows, by term and row."""
    with Oracle(static_traces(path)[0], most_backwards) as oracle, suppress(Enough):
        runpy.run_path(str(path), run_name="__main__")
    return oracle.cells


def outcome(claim, truth):
    return "unknown" if claim == "unknown" else "right" if truth in ALLOWED[claim] else "wrong"


def frames():
    frame = inspect.currentframe()
    while frame := frame.f_back:
        yield frame


class Oracle(TorchFunctionMode):
    """Finds the tensors of a term by the place in the text that computes them."""

    def __init__(self, trace, most_backwards):
        super().__init__()
        self.trace, self.tables, self.left = trace, map_of(trace).tables, most_backwards
        self.sites = {column.term.site for table in self.tables for column in table.columns}
        self.paths = {site.path for site in self.sites}
        self.tensors = defaultdict(list)
        self.cells = {}

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.backward:
            self.judge()
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor | float):
            for site in self.running():
                self.tensors[site].append(torch.as_tensor(result).clone())
        return result

    def running(self):
        for frame in frames():
            if (path := frame.f_code.co_filename) in self.paths:
                positions = frame.f_code.co_positions()
                line, end_line, column, end = next(islice(positions, frame.f_lasti // 2, None))
                for site in self.sites:
                    # Python places a call of a method at the method's name, if that is on a later line.
                    starts = (site.line, site.column - 1) == (line, column) or site.line < line
                    if (site.path, site.end_line, site.end_column - 1) == (path, end_line, end) and starts:
                        yield site

    def judge(self):
        lines = {(frame.f_code.co_filename, frame.f_lineno) for frame in frames()}
        tables = [table for table in self.tables if table.site[:2] in lines] or self.tables
        rows = self.rows()
        by_site = defaultdict(list)
        for column in (column for table in tables for column in table.columns):
            by_site[column.term.site].append(column)
        for site, columns in by_site.items():
            tensors = self.tensors.pop(site, [])
            for position, column in enumerate(columns if tensors else ()):  # they were computed in turn
                self.judge_term(column, tensors[position :: len(columns)], rows)
        self.left -= 1
        if not self.left:
            raise Enough

    def judge_term(self, column, tensors, rows):
        trainable = list({id(p): p for group in rows.values() for p in group if p.requires_grad}.values())
        outputs = [tensor.sum() for tensor in tensors if tensor.requires_grad]
        found = (
            torch.autograd.grad(outputs, trainable, retain_graph=True, allow_unused=True) if outputs else ()
        )
        reached = {id(p) for p, gradient in zip(trainable, found, strict=False) if gradient is not None}
        for row, group in rows.items():
            truth = "none" if any(p.requires_grad for p in group) else "frozen" if group else "no such module"
            truth = "reaches" if any(id(p) in reached for p in group) else truth
            key = column.term.name, column.term.site.line, row
            if (row or truth == "reaches") and self.cells.get(key, ("", ""))[1] != "reaches":
                self.cells[key] = column.cells[row].state if row in column.cells else "absent", truth

    def rows(self):
        """The real parameters of each row; under "", those that the map has no row for."""
        held = self.variables()
        rows = defaultdict(list)
        for row, (model, module, name, *_) in zip(
            row_names(self.trace.parameters), self.trace.parameters, strict=True
        ):
            owner = held.get(model or name)
            pattern = ".".join(filter(None, (module, name or "*")))
            named = owner.named_parameters() if isinstance(owner, nn.Module) else ()
            rows[row] += [p for path, p in named if fnmatchcase(path, pattern)]
            rows[row] += [owner] if isinstance(owner, torch.Tensor) else []
        known = {id(p) for group in rows.values() for p in group}
        return {**rows, "": [p for p in gc.get_objects() if type(p) is nn.Parameter and id(p) not in known]}

    def variables(self):
        """Modules and leaves by name, as a function that is running or one of its objects holds them."""
        scopes = [frame.f_locals for frame in frames() if frame.f_code.co_filename != __file__]
        objects = [value for scope in scopes for value in scope.values() if not isinstance(value, type)]
        scopes = [vars(value) for value in objects if hasattr(value, "__dict__")] + scopes
        named = (item for scope in scopes for item in scope.items())
        return {name: value for name, value in named if isinstance(value, nn.Module | torch.Tensor)}
