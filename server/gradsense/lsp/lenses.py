"""The lenses from which a probe is started, and which show how it went."""

from collections.abc import Iterator

from lsprotocol import types

from gradsense.findings import Span
from gradsense.lsp import commands
from gradsense.lsp.documents import Buffer, Document
from gradsense.lsp.probes import Probes
from gradsense.lsp.session import Session
from gradsense.lsp.targets import entry_points


def code_lenses(session: Session, probes: Probes, document: Document, buffer: Buffer) -> list[types.CodeLens]:
    results, places = session.results, dict(entry_points(session, document.path))
    last = results.target
    if last and last[:2] == (document.path, ""):  # a file may be probed without any sign that it trains
        places.setdefault(last.key[1], Span(document.path, 1, 1, 1, 1))
    lenses, follow_ups = [], []
    for name, span in places.items():
        if not buffer.holds(span.line):
            continue
        at = types.Range(buffer.range(span).start, buffer.range(span).start)
        title = {"": "Probe gradients", "*": "Probe all models"}.get(name, "Probe model")
        if probes.running and probes.running.key == (document.path, name):
            command = types.Command("Stop the probe", commands.STOP)
        elif last and last.key == (document.path, name):
            command = commands.probe(f"{title} · {results.dated(results.summary)}", buffer.uri, last.model)
            if results.is_outdated or last.mode == "models":
                command = types.Command(command.title, commands.AGAIN, arguments=command.arguments)
            follow_ups += [types.CodeLens(at, follow_up) for follow_up in _follow_ups(session)]
        else:
            command = commands.probe(title, buffer.uri, name)
        lenses.append(types.CodeLens(at, command))
    return lenses + follow_ups


def _follow_ups(session: Session) -> Iterator[types.Command]:
    """Where these are code actions, one lens on a line is better: it runs without a menu."""
    outcome = session.results.outcome
    if session.client.has_panels and outcome:
        if outcome.report.backwards:
            yield types.Command("Show map", commands.SHOW_MAP)
        if session.client.can_ask:
            yield types.Command("Enter arguments", commands.ENTER_ARGUMENTS)
