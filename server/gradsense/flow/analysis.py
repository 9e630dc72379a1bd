"""The entry point of static analysis."""

import ast
import re
import sys
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Protocol

from gradsense.facts import Evidence, Fact, Observation
from gradsense.facts.basis import DERIVED, Basis
from gradsense.facts.graph import DataUse
from gradsense.facts.modes import LegacyUse
from gradsense.facts.timeline import Timeline
from gradsense.findings import Span
from gradsense.flow import old_forms
from gradsense.flow.conclusion import conclude
from gradsense.flow.gaps import TrainingStep
from gradsense.flow.hover import Sightings
from gradsense.flow.hover import TensorInfo as TensorInfo
from gradsense.flow.interpreter import Interpreter
from gradsense.flow.library import modules
from gradsense.flow.roots import roots
from gradsense.flow.run import Run
from gradsense.flow.stops import StopOnRoute, stops_of
from gradsense.flow.training_steps import combined, steps_of
from gradsense.flow.values import Class
from gradsense.source.text import Source

STACK_DEPTH = 5000  # each level of the user's code takes several of ours
# A file with none of these has nothing to do with autograd.
SIGNS = ("torch", "nn.", "F.", "grad", "backward", ".data", "optim")


class Project(Protocol):
    """Everything that an analysis may learn about the world beyond one file."""

    def module(self, name: str, level: int, importer: Source) -> Source | None:
        """The project file behind an import; `level` counts leading dots. None if it is not ours."""

    def is_module_class(self, dotted_name: str) -> bool | None:
        """Whether an installed class derives from nn.Module; None if unknown. May be slow."""


class Analysis(NamedTuple):
    evidence: Evidence  # its sites may lie in imported files
    models: Sequence[tuple[str, Span]]  # the nn.Module classes that the file defines
    training_entries: Sequence[Span]  # top-level statements that lead to a backward
    tensor_at: Callable[[int, int], TensorInfo | None]  # by line and column; needs `for_hover`
    stops: Sequence[StopOnRoute]  # needs `with_stops`
    exits: Collection[Span]  # so does this: calls that are given a tensor which they may refuse
    steps: Sequence[TrainingStep]


def analyse(
    source: Source, project: Project, *, for_hover: bool = False, with_stops: bool = False
) -> Analysis:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), STACK_DEPTH))
    run = Interpreter(source, project)
    sightings = Sightings(run)
    if for_hover:
        run.observe = sightings.observe
    bases: dict[tuple[type, Fact], Basis] = {}  # the strongest, where several roots find a fact
    timelines: list[Timeline] = []
    entries: list[Span] = []
    stops: dict[StopOnRoute, None] = {}
    exits: set[Span] = set()
    steps: list[TrainingStep] = []
    covered: set[int] = set()
    leading: set[int] = set()  # the lines of this file from which a `.data` is reached
    is_program = False
    if is_about_autograd(source):
        for root in roots(run, covered):
            run.begin(root.kind, root.fuel)
            earlier, run.facts = run.facts, []
            root.start()
            seen, timeline = conclude(run)
            if root.only_data:
                seen = [one for one in seen if type(one.fact) in (DataUse, LegacyUse)]
            else:
                timelines += [timeline] if timeline else []
                steps += steps_of(run)
                stops |= dict.fromkeys(stops_of(run) if with_stops else ())
                exits.update(file.span(call) for file, call in run.log.exits if with_stops)
            run.facts = earlier
            for fact, _, basis in seen:
                run.facts.append(fact)
                key = type(fact), fact
                bases[key] = min(bases.get(key, basis), basis, key=lambda basis: basis.weakness)
            covered.update(r.site.node.lineno for r in run.log.data_reads if r.site.frame.source is source)
            leading.update(old_forms.lines_leading_to_data(run))
            if root.kind == "program":
                entries = _training_entries(run)
                is_program = bool(entries) or old_forms.are_reached(run)
    if entries and "Variable" in source.text:
        _note_unused_import(run, entries)
    if not with_stops:  # the gate looks only at faults
        run.facts += old_forms.proofs(run, leading, is_program=is_program)
    facts = dict.fromkeys((type(fact), fact) for fact in run.facts)
    observations = [Observation(key[1], "", bases.get(key, DERIVED)) for key in facts]
    evidence = Evidence("static", observations, timelines)
    return Analysis(evidence, _models(run), entries, sightings.tensor_at, list(stops), exits, combined(steps))


def is_about_autograd(source: Source) -> bool:
    return any(sign in source.text and sign in source.bare_text for sign in (*SIGNS, "__main__"))


def _training_entries(run: Run) -> list[Span]:
    outermost = [list(backward.site.callers())[-1] for backward in run.log.backwards if not backward.inner]
    lines = {site.node.lineno for site in outermost if site.frame.source is run.source}
    return [
        run.source.span(statement)
        for statement in run.source.tree.body
        if any(statement.lineno <= line <= (statement.end_lineno or 0) for line in lines)
    ]


def _note_unused_import(run: Run, entries: list[Span]) -> None:
    """A file that trains when it is imported lends its names to no other."""
    source = run.source
    branches = {source.span(statement) for statement in source.tree.body if type(statement) is ast.If}
    if len(re.findall(r"\bVariable\b", source.bare_text)) > 1 or branches.issuperset(entries):
        return
    for statement in old_forms.imports_of_variable(source):
        run.facts.append(LegacyUse(source.span(statement), "import"))


def _models(run: Run) -> list[tuple[str, Span]]:
    classes = [
        value for value in run.defined.values() if type(value) is Class and value.scope.function is None
    ]
    return [
        (cls.name, run.source.span(cls.node))
        for cls in classes
        if "forward" in cls.members and modules.is_module_class(run, cls)
    ]
