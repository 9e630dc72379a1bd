"""Decides whether a file needs the proof, which costs a second reading, and asks for it."""

import ast
import re
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from gradsense.facts.graph import DataUse
from gradsense.facts.modes import LegacyUse, Proof
from gradsense.findings import Span
from gradsense.flow.language.imports import NEVER_OURS
from gradsense.flow.run import Run
from gradsense.source.text import Source

OLD_FORM = re.compile(r"\.data\b(?<!utils\.data)(?<!\bself\.data)(?![\w.]* import )|Variable\(")
MOST_IMPORTED_LINES = 600  # of the functions that a program runs

_spans: WeakKeyDictionary[Source, list[Span]] = WeakKeyDictionary()


def lines_leading_to_data(run: Run) -> Iterator[int]:
    """The lines of the file from which the last root reached a `.data` that has a modern form."""
    for read in run.log.data_reads:
        statement = read.site.statement
        is_swap = type(statement) is ast.Assign and read.site.node in statement.targets
        if (read.is_tensor or read.tensor.is_tensor) and not is_swap:
            yield from (site.node.lineno for site in read.site.callers() if site.frame.source is run.source)


def are_reached(run: Run) -> bool:
    return any(type(fact) in (DataUse, LegacyUse) for fact in run.facts)


def proofs(run: Run, leading: set[int], *, is_program: bool) -> Iterator[Proof]:
    source, text = run.source, run.source.bare_text
    legacy = [fact.site for fact in run.facts if type(fact) is LegacyUse]
    leading = leading | {site.line for site in legacy if site.path == source.path}
    # A program may reach an old form in a way that only the proof follows.
    may_reach = (is_program or "__main__" in text) and (
        run.left_options_unread or any(map(_has_old_form, _imported(run)))
    )
    if leading or may_reach:
        wanted = legacy + [fact.site for fact in run.facts if type(fact) is DataUse]
        if is_program and _is_too_large(run):
            sites = (
                site for file in {source: None, **dict.fromkeys(_imported(run))} for site in spans_in(file)
            )
            yield from (Proof(site, frozenset()) for site in dict.fromkeys((*wanted, *sites)))
        else:
            from gradsense.flow.proof.claims import prove

            yield from prove(source, run.project, wanted, leading, run.modules, is_program=is_program)
    if "Variable" in text or "import *" in text:
        for file in _imported(run):
            yield from (Proof(file.span(statement), frozenset()) for statement in imports_of_variable(file))


def _is_too_large(run: Run) -> bool:
    """Whether the proof would only run out of its budget, which grows with the file's own text alone."""
    imported = (node for node in run.entered if node not in run.defined and type(node) is not ast.Lambda)
    return sum((node.end_lineno or 0) - node.lineno for node in imported) > MOST_IMPORTED_LINES


def spans_in(source: Source) -> list[Span]:
    """Each `.data` and `Variable(...)` of a file."""
    if source not in _spans:
        nodes = ast.walk(source.tree) if OLD_FORM.search(source.text) else ()
        _spans[source] = [source.span(node) for node in nodes if isinstance(node, ast.expr) and _is_old(node)]
    return _spans[source]


def _is_old(node: ast.expr) -> bool:
    match node:
        case ast.Attribute(attr="data") | ast.Call(ast.Name("Variable") | ast.Attribute(attr="Variable")):
            return True
    return False


def _has_old_form(source: Source) -> bool:
    return bool(OLD_FORM.search(source.text) and OLD_FORM.search(source.bare_text))


def imports_of_variable(source: Source) -> Iterator[ast.ImportFrom]:
    for statement in source.tree.body if "Variable" in source.text else ():
        match statement:
            case ast.ImportFrom("torch.autograd", names) if any(
                (a.name, a.asname) == ("Variable", None) for a in names
            ):
                yield statement


def _imported(run: Run) -> list[Source]:
    """The files of the project that were read for this one, or that it imports."""
    files = [frame.source for frame in run.modules.values()]
    for statement in run.source.tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            names = dict.fromkeys(
                getattr(statement, "module", None) or alias.name for alias in statement.names
            )
            ours = (name for name in names if name.partition(".")[0] not in NEVER_OURS)
            level = getattr(statement, "level", 0)
            files += filter(None, (run.project.module(name, level, run.source) for name in ours))
    return [file for file in files if file is not run.source]
