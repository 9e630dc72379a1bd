"""The entry point of static analysis."""

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from gradsense.facts import Evidence, Fact, Observation
from gradsense.facts.basis import DERIVED, Basis
from gradsense.facts.graph import DataUse
from gradsense.facts.modes import LegacyUse
from gradsense.facts.timeline import Timeline
from gradsense.findings import Span
from gradsense.flow import old_forms
from gradsense.flow.conclusion import conclude
from gradsense.flow.dormant import ProjectUse
from gradsense.flow.gaps import TrainingStep
from gradsense.flow.hover import Sightings
from gradsense.flow.hover import TensorInfo as TensorInfo
from gradsense.flow.interpreter import Interpreter
from gradsense.flow.library import modules
from gradsense.flow.log import Log
from gradsense.flow.readings import Readings
from gradsense.flow.roots import Root, roots, within
from gradsense.flow.run import Run
from gradsense.flow.stack import with_deep_stack
from gradsense.flow.stops import StopOnRoute, stops_of
from gradsense.flow.training_steps import combined, steps_of
from gradsense.flow.values import Class
from gradsense.source.text import Source

SIGNS = ("torch", "nn.", "F.", "grad", "backward", ".data", "optim")
NO_FAULTS = (DataUse, LegacyUse)  # and too common to search the project for

RootChoice = Callable[[Run, Iterator[Root]], Iterator[Root]]  # resumed once a root has been concluded


class Project(Protocol):
    """Everything that an analysis may learn about the world beyond one file."""

    def module(self, name: str, level: int, importer: Source) -> Source | None:
        """The project file behind an import; `level` counts leading dots. None if it is not ours."""

    def is_module_class(self, dotted_name: str) -> bool | None:
        """Whether an installed class derives from nn.Module; None if unknown. May be slow."""

    def search(self, pattern: str, near: Source) -> Sequence[Source]:
        """The project's Python files in which a regular expression matches, the nearest first."""

    def documents(self, key: str, near: Source) -> Sequence[tuple[str, object]]:
        """The project's YAML documents that have this key, the nearest first, each with its folder's name."""

    def texts(self, suffixes: tuple[str, ...], pattern: str, near: Source) -> Sequence[tuple[str, str]]:
        """The path and saved text of each of the project's files that ends so, and matches the expression."""


class Analysis(NamedTuple):
    evidence: Evidence  # its sites may lie in imported files
    models: Sequence[tuple[str, Span]]  # the nn.Module classes that the file defines
    training_entries: Sequence[Span]  # top-level statements that lead to a backward
    tensor_at: Callable[[int, int], TensorInfo | None]  # by line and column; needs `for_hover`
    stops: Sequence[StopOnRoute]  # needs `with_stops`
    exits: Collection[Span]  # so does this: calls that are given a tensor which they may refuse
    steps: Sequence[TrainingStep]


@with_deep_stack
def analyse(
    source: Source,
    project: Project,
    *,
    for_hover: bool = False,
    with_stops: bool = False,
    with_proofs: bool = True,
    choose: RootChoice | None = None,
) -> Analysis:
    run = Interpreter(source, project)
    sightings = Sightings(run)
    if for_hover:
        run.observe = sightings.observe
    bases: dict[tuple[type, Fact], Basis] = {}  # the strongest, where several roots find a fact
    finders: dict[tuple[type, Fact], list[Root]] = {}
    timelines: list[Timeline] = []
    entries: list[Span] = []
    stops: dict[StopOnRoute, None] = {}
    exits: set[Span] = set()
    steps: list[TrainingStep] = []
    covered: set[int] = set()
    leading: set[int] = set()  # the lines of this file from which a `.data` is reached
    is_program = False
    if is_about_autograd(source):
        every_root = roots(run, covered)
        for root, earlier in _readings(run, choose(run, every_root) if choose else every_root):
            seen, orders = conclude(run)
            if root.only:
                seen = [one for one in seen if type(one.fact) in root.only]
            else:
                timelines += orders
                steps += steps_of(run)
                stops |= dict.fromkeys(stops_of(run) if with_stops else ())
                exits.update(file.span(call) for file, call in run.log.exits if with_stops)
            run.facts = earlier
            for fact, _, basis in seen:
                run.facts.append(fact)
                key = type(fact), fact
                finders.setdefault(key, []).append(root)
                bases[key] = min(bases.get(key, basis), basis, key=lambda basis: basis.weakness)
            covered.update(r.site.node.lineno for r in run.log.data_reads if r.site.frame.source is source)
            leading.update(old_forms.lines_leading_to_data(run))
            if root.kind == "program":
                entries = sorted({*entries, *_training_entries(run)})
                is_program = bool(entries) or old_forms.are_reached(run)
    if entries and "Variable" in source.text:
        _note_unused_import(run, entries)
    if with_proofs and not with_stops:  # they serve only fixes, and the gate looks only at faults
        run.facts += old_forms.proofs(run, leading, is_program=is_program)
    use = ProjectUse(run)
    for key, found_by in finders.items():
        if key[0] not in NO_FAULTS and (excuse := run.excuses.get(key) or use.excuse(key[1], found_by)):
            bases[key] = bases[key]._replace(excuse=excuse)
    facts = dict.fromkeys((type(fact), fact) for fact in run.facts)
    observations = [Observation(key[1], "", bases.get(key, DERIVED)) for key in facts]
    evidence = Evidence("static", observations, timelines)
    return Analysis(evidence, _models(run), entries, sightings.tensor_at, list(stops), exits, combined(steps))


def _readings(run: Run, all_roots: Iterable[Root]) -> Iterator[tuple[Root, list[Fact]]]:
    """Runs each root once for each of its options. Yields it then, with the facts of earlier runs."""
    for root in all_roots:
        readings = run.readings = Readings(root.kind == "program")
        earlier: list[Log] = []
        while True:
            run.begin(root.kind, root.fuel)
            known, run.facts = run.facts, []
            entered = len(run.entered)
            root.start()
            new = sum((node.end_lineno or 0) - node.lineno for node in islice(run.entered, entered, None))
            has_next = readings.advance(max(1 - run.fuel / root.fuel, 0), new, bool(run.log.backwards))
            for gap in () if has_next else readings.unread():
                run.lose_track(gap, -1)
                run.left_options_unread = True
            yield root, known
            if not has_next:
                break
            earlier.append(run.log)
        for log in earlier:  # which roots are left depends on what any reading has run
            run.log.outputs += log.outputs
            run.log.entered |= log.entered
            run.log.looped |= log.looped


def is_about_autograd(source: Source) -> bool:
    """Whether it says so itself, or is a script, which may leave all of that to the files that it imports."""
    return any(source.has_in_code(sign) for sign in (*SIGNS, "__main__")) or any(
        type(statement) is ast.Expr and type(statement.value) is ast.Call for statement in source.tree.body
    )


def _training_entries(run: Run) -> list[Span]:
    outermost = [list(backward.site.callers())[-1] for backward in run.log.backwards if not backward.inner]
    lines = sorted({site.node.lineno for site in outermost if site.frame.source is run.source})
    return [run.source.span(statement) for statement in run.source.tree.body if within(lines, statement)]


def _note_unused_import(run: Run, entries: list[Span]) -> None:
    """Reports an unused import of `Variable`, in a file that trains when it is imported."""
    # Such a file lends its names to no other.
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
        if ("forward" in cls.members or "training_step" in cls.members) and modules.is_module_class(run, cls)
    ]
