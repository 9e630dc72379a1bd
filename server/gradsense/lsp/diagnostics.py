"""Shows findings as diagnostics."""

import tempfile
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from lsprotocol import types

from gradsense.findings import Finding
from gradsense.lsp.documents import Buffer, Documents
from gradsense.rules.catalogue import RULES
from gradsense.rules.pages import page

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "info": types.DiagnosticSeverity.Information,
}


class RulePages:
    """A rule's link leads to a local file, so it works offline and describes this very version."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._links: dict[str, str] = {}

    def link(self, rule: str) -> str | None:
        if rule not in self._links:
            try:
                # The VS Code extension knows this prefix, and opens such files as rendered pages.
                self._folder = self._folder or tempfile.TemporaryDirectory(prefix="gradsense-rules-")
                file = Path(self._folder.name, f"{rule}.md")
                file.write_text(page(RULES[rule]), encoding="utf-8")
            except OSError:  # a full disk should cost the link, not the diagnostic
                return None
            self._links[rule] = file.as_uri()
        return self._links[rule]

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()


class Diagnostics:
    def __init__(self, documents: Documents, send: Callable[[types.PublishDiagnosticsParams], None]) -> None:
        self.pages = RulePages()
        self._documents = documents
        self._send = send
        self._sent: dict[str, tuple[object, types.PublishDiagnosticsParams]] = {}

    def publish(self, findings: Iterable[Finding], waiting: Collection[str] = ()) -> None:
        """Replaces all that was published, sending only what differs. `waiting` files get nothing."""
        documents = self._documents.by_path.values()
        by_uri: dict[str, tuple[Buffer, list[Finding]]] = {
            b.uri: (b, []) for d in documents for b in d.buffers
        }
        for finding in findings:
            if buffer := self._documents.buffer_at(finding.span):
                by_uri.setdefault(buffer.uri, (buffer, []))[1].append(finding)
        # Clear first: a file that has just been opened may return under another spelling of its URI.
        for uri in self._sent.keys() - by_uri.keys():
            self._send(types.PublishDiagnosticsParams(uri, []))
            del self._sent[uri]
        later = {
            buffer.uri for document in documents if document.path in waiting for buffer in document.buffers
        }
        for uri, (buffer, marks) in by_uri.items():
            grounds = marks, buffer.text, buffer.version, buffer.lines_above
            earlier_grounds, earlier = self._sent.get(uri, (None, None))
            if uri not in later and grounds != earlier_grounds:
                params = types.PublishDiagnosticsParams(
                    uri, [self.of(f, buffer) for f in marks], buffer.version
                )
                self._sent[uri] = grounds, params
                if params != earlier:
                    self._send(params)

    def of(self, finding: Finding, buffer: Buffer) -> types.Diagnostic:
        lines = [finding.message]
        if finding.observed:
            lines.append(f"probe: {finding.observed}")
        if finding.help:
            lines.append(f"help: {finding.help}")
        related = [
            types.DiagnosticRelatedInformation(location, message)
            for span, message in finding.related
            if (location := self._documents.location(span))
        ]
        link = self.pages.link(finding.rule) if finding.rule in RULES else None
        return types.Diagnostic(
            range=buffer.range(finding.span),
            message="\n".join(lines),
            severity=_SEVERITIES[finding.severity],
            code=finding.rule,
            code_description=types.CodeDescription(link) if link else None,
            source="gradsense",
            related_information=related or None,
        )
