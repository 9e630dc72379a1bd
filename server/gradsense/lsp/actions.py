"""Code actions: each fix, a verified fix, a suppression, all safe fixes, and probes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified

from gradsense.findings import Edit, Finding, Fix
from gradsense.lsp import commands
from gradsense.lsp.documents import Buffer, Document
from gradsense.lsp.drift import edits_between
from gradsense.lsp.probes import Probes
from gradsense.lsp.results import Target
from gradsense.lsp.session import Session
from gradsense.lsp.targets import entry_points, target_for
from gradsense.lsp.verified import key_of
from gradsense.source.editing import compatible, within_one_cell
from gradsense.source.suppressions import suppressing_edit
from gradsense.workspace import fixing

QUICK_FIX = "quickfix"
FIX_ALL = "source.fixAll.gradsense"
FIX_NOTEBOOK = "notebook.source.fixAll.gradsense"
KINDS = [QUICK_FIX, FIX_ALL, FIX_NOTEBOOK]


class _Offer(NamedTuple):
    action: types.CodeAction
    edits: Callable[[], Iterable[Edit]] | None = None


class Actions:
    """Those of one buffer, at one version."""

    def __init__(self, session: Session, probes: Probes, document: Document, buffer: Buffer) -> None:
        self._session = session
        self._probes = probes
        self._document = document
        self._buffer = buffer
        self._findings = session.findings_in(document.path)

    def at(self, lines: range, only: Sequence[str] | None) -> list[types.CodeAction]:
        """Where it can, the client asks for an edit only once it is chosen, so a stale one is refused."""
        resolvable = self._session.client.can("text_document.code_action.resolve_support.properties") or ()
        actions = []
        for index, (action, edits) in enumerate(self._offers(lines, only)):
            if edits and "edit" in resolvable:
                asked = [lines.start, lines.stop, only, index]
                action.data = {"uri": self._buffer.uri, "version": self._buffer.version, "asked": asked}
            elif edits:
                action.edit = self._workspace_edit(edits())
            actions.append(action)
        return actions

    def resolved(self, action: types.CodeAction) -> types.CodeAction:
        assert action.data
        start, stop, only, index = action.data["asked"]
        for offered, edits in list(self._offers(range(start, stop), only))[index : index + 1]:
            if edits and offered.title == action.title:
                offered.edit = self._workspace_edit(edits())
                return offered
        raise JsonRpcContentModified(commands.STALE)

    def _offers(self, lines: range, only: Sequence[str] | None) -> Iterator[_Offer]:
        def is_wanted(kind: str) -> bool:
            return not only or any(f"{kind}.".startswith(f"{wanted}.") for wanted in only)

        remedies = list(self._remedies(lines))
        if is_wanted(QUICK_FIX):
            yield from (*self._quick_fixes(lines), *remedies)
        if is_wanted(FIX_ALL) and any(self._safe_fixes_in_buffer()):
            is_cell = self._document.source.cells is not None
            action = types.CodeAction("gradsense: apply all safe fixes", FIX_ALL)
            yield _Offer(action, self._fix_cell if is_cell else self._fix_document)
        if only and is_wanted(FIX_NOTEBOOK) and any(map(_safe_fix, self._findings)):
            action = types.CodeAction("gradsense: apply all safe fixes in the notebook", FIX_NOTEBOOK)
            yield _Offer(action, self._fix_document)
        # An editor with a view of probes has commands for them too, and would show a bulb on every line.
        if not only and not self._session.client.wants_probe_state:
            offered = {action.command.command for action, _ in remedies if action.command}
            others = (command for command in self._probe_commands(lines) if command.command not in offered)
            yield from (_Offer(types.CodeAction(command.title, command=command)) for command in others)

    def _quick_fixes(self, lines: range) -> Iterator[_Offer]:
        here = [f for f in self._findings if f.span.line < lines.stop and lines.start <= f.span.end_line]
        for finding in here:
            for fix in filter(self._keeps_to_cells, finding.fixes):
                if self._session.is_refused(finding, fix):
                    continue
                action = self._quick_fix(finding, fix.title + " (unsafe)" * (fix.safety == "unsafe"))
                action.is_preferred = fix is _safe_fix(finding)
                yield _Offer(action, partial(iter, fix.edits))
                is_verifiable = fix.safety == "unsafe" and self._session.results.target
                if is_verifiable and (target := target_for(self._session, finding)):
                    yield _Offer(self._verified_fix(finding, fix, target))
        for finding in {(finding.span.line, finding.rule): finding for finding in here}.values():
            action = self._quick_fix(finding, f"Ignore {finding.rule} on this line")
            yield _Offer(action, partial(self._suppression, finding))

    def _quick_fix(self, finding: Finding, title: str) -> types.CodeAction:
        return types.CodeAction(title, QUICK_FIX, [self._session.diagnostics.of(finding, self._buffer)])

    def _verified_fix(self, finding: Finding, fix: Fix, target: Target) -> types.CodeAction:
        action = self._quick_fix(
            finding, f"Verify with a probe, then apply: {fix.title} (runs {target.name})"
        )
        request = {"uri": self._buffer.uri, "version": self._buffer.version, "fix": key_of(finding, fix)}
        action.command = types.Command(action.title, commands.VERIFY, arguments=[request])
        return action

    def _suppression(self, finding: Finding) -> list[Edit]:
        return [suppressing_edit(self._document.source, finding.span.line, finding.rule)]

    def _remedies(self, lines: range) -> Iterator[_Offer]:
        """For the mark of a failure, and for those that an old run left."""
        session, results = self._session, self._session.results
        stale = [f for f in self._findings if results.is_outdated and "probe" in f.evidence]
        marks = [f for f in (*results.failures, *stale) if f.span.path == self._document.path]
        mark = next((f for f in marks if f.span.line < lines.stop and lines.start <= f.span.end_line), None)
        if not mark or not results.target:
            return
        titles = {commands.AGAIN: f"Probe {results.target.name} again"}
        if mark in results.failures:
            titles[commands.OPEN_LOG] = "Show Log"
            titles[commands.CHOOSE_INTERPRETER] = "Choose Interpreter"
            titles |= {commands.ENTER_ARGUMENTS: "Enter Arguments"} if session.client.can_ask else {}
        for command, title in titles.items():
            action = self._quick_fix(mark, title)
            action.command = types.Command(title, command)
            yield _Offer(action)

    def _probe_commands(self, lines: range) -> Iterator[types.Command]:
        if self._probes.running:
            yield types.Command("Stop the probe", commands.STOP)
            return
        session, uri, results = self._session, self._buffer.uri, self._session.results
        places = list(entry_points(session, self._document.path))
        here = [model for model, span in places if not model or span.line in lines]
        for model in here:
            yield commands.probe(f"Probe model {model}" if model else "Probe gradients", uri, model)
        for model in here:
            if session.client.can_ask:
                yield commands.probe(f"Enter arguments and probe {model}".strip(), uri, model, ask=True)
            yield commands.probe(f"Gradcheck {model or 'this file'}", uri, model, gradcheck=True)
        if any(model for model, _ in places) and uri.startswith("file:") and uri.endswith(".py"):
            for what, address in (("file", uri), ("folder", uri.rpartition("/")[0])):
                title = f"Probe all models in this {what}"
                yield types.Command(title, commands.PROBE_MODELS, arguments=[{"uri": address}])
        if results.target:
            yield types.Command(f"Probe {results.target.name} again", commands.AGAIN)
            if results.outcome and results.outcome.report.backwards:
                yield types.Command("Show the gradient map", commands.SHOW_MAP)
            yield types.Command("Show the probe's log", commands.OPEN_LOG)
            yield types.Command("Clear probe results", commands.CLEAR)

    def _safe_fixes_in_buffer(self) -> Iterator[tuple[Finding, Fix]]:
        for finding in self._findings:
            fix = _safe_fix(finding)
            if fix and self._keeps_to_cells(fix) and all(map(self._is_in_buffer, fix.edits)):
                yield finding, fix

    def _fix_cell(self) -> Iterable[Edit]:
        """On save an editor fixes all cells at once, so each must keep to itself."""
        fixes = compatible(self._safe_fixes_in_buffer()).values()
        return dict.fromkeys(edit for fix in fixes for edit in fix.edits)

    def _fix_document(self) -> Iterator[Edit]:
        session, path = self._session, self._document.path
        # What callers do with a value decides whether a fix is safe, so they are checked too.
        files = [*session.report.files, *session.callers.paths]
        report = session.report._replace(files=files, findings=self._findings)
        fixed = fixing.fix(session.workspace, report, unsafe=False).workspace.source(path)
        texts = [fixed.text] if fixed.cells is None else [cell.text for cell in fixed.cells]
        for buffer, text in zip(self._document.buffers, texts, strict=True):
            yield from edits_between(path, buffer.text.code, text, buffer.lines_above)

    def _is_in_buffer(self, edit: Edit) -> bool:
        return edit.span.path == self._document.path and self._buffer.holds(edit.span.line)

    def _keeps_to_cells(self, fix: Fix) -> bool:
        ours = (edit.span for edit in fix.edits if edit.span.path == self._document.path)
        return all(within_one_cell(self._document.source, span) for span in ours)

    def _workspace_edit(self, edits: Iterable[Edit]) -> types.WorkspaceEdit:
        return self._session.client.workspace_edit(self._session.documents.edits(edits))


def _safe_fix(finding: Finding) -> Fix | None:
    return fixing.applicable(finding, unsafe=False)
