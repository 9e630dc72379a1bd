"""What can be probed in a file, and which program to run for a fault."""

import ast
import re
from collections.abc import Iterator

from gradsense.findings import Finding, Span
from gradsense.lsp.results import Target
from gradsense.lsp.session import Session
from gradsense.source.files import FileError
from gradsense.source.text import Source

_BY_FRAMEWORK = re.compile(r"\.fit\(|[Tt]rainer(\(.*\))?\.train\(|\b\w*CLI\(")
_FRAMEWORKS = ("Trainer", "lightning")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def entry_points(session: Session, path: str) -> Iterator[tuple[str, Span]]:
    """Each model of an open file by its name, and without a name the first statement that trains."""
    analysis = session.analysis(path) if session.client.is_trusted else None
    if analysis:
        yield from analysis.models
        entry = next(iter(analysis.training_entries), None) or _hidden_entry(session.workspace.source(path))
        if entry:
            yield "", entry


def target_for(session: Session, finding: Finding) -> Target | None:
    """A program that runs the finding's file: the last probe's if it did, or else one that the text shows."""
    path, last = finding.span.path, session.results.target
    if last and last.mode != "models" and session.results.outcome and _has_run(session, last, finding):
        return last
    for script in dict.fromkeys([session.workspace.witness_of(finding), path]):
        if _trains(session, script):
            return Target(script)
    model = _model_around(session, finding.span)
    return Target(path, model) if model else None


def _has_run(session: Session, last: Target, finding: Finding) -> bool:
    assert session.results.outcome
    path = finding.span.path
    if last.model and path == last.path:  # of which only the class and its parts are run
        is_seen = any(seen.span == finding.span for seen in session.results.findings)
        return is_seen or _model_around(session, finding.span) == last.model
    return path == last.path or path in session.results.outcome.report.used


def _model_around(session: Session, place: Span) -> str:
    models = {name for name, _ in entry_points(session, place.path)}
    classes = (
        node for node in session.workspace.source(place.path).tree.body if isinstance(node, ast.ClassDef)
    )
    return next((c.name for c in classes if c.name in models and c.lineno <= place.line <= _end(c)), "")


def _trains(session: Session, path: str) -> bool:
    try:
        analysis = session.analysis(path) or session.workspace.analysis(path)
        return bool((analysis and analysis.training_entries) or _hidden_entry(session.workspace.source(path)))
    except FileError:
        return False


def _hidden_entry(source: Source) -> Span | None:
    """The statement that starts a loop which is not read: a framework's, or one behind a decorator."""
    has_framework = any(name in source.text for name in _FRAMEWORKS)
    if not has_framework and "__main__" not in source.text:
        return None
    training = [
        number
        for number, line in enumerate(source.bare_lines, 1)
        if ".backward(" in line or (has_framework and _BY_FRAMEWORK.search(line))
    ]
    trainers = [s for s in source.tree.body if any(s.lineno <= line <= _end(s) for line in training)]
    functions = {s.name for s in trainers if isinstance(s, ast.FunctionDef)}
    for statement in source.tree.body if trainers else ():
        if isinstance(statement, _DEFINITIONS):
            continue
        names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        if (
            statement in trainers
            or names & functions
            or (isinstance(statement, ast.If) and "__name__" in names)
        ):
            return source.span(statement)
    return None


def _end(statement: ast.stmt) -> int:
    return statement.end_lineno or statement.lineno
