"""What the last probe saw, and where that lies in the texts as they are now."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple
from urllib.parse import unquote

from gradsense.findings import Finding, Span
from gradsense.lsp.disk import files_above
from gradsense.lsp.drift import Drift, lines_behind
from gradsense.probe.report import ModuleFlow, Report, TensorFlow
from gradsense.source.files import FileError
from gradsense.source.text import Source
from gradsense.workspace.probing.job import Outcome
from gradsense.workspace.probing.wording import coverage

OLD = "before your edits"
FAILURE = "probe-failure"  # in place of a rule's name
Tone = Literal["bad", "good", "stopped", "idle", "term", "modules"]  # a branch takes the first that it has


class Target(NamedTuple):
    path: str
    model: str = ""
    mode: Literal["probe", "gradcheck", "models"] = "probe"

    @property
    def key(self) -> tuple[str, str]:
        """A gradcheck runs the same program as a plain probe, with the same arguments."""
        return self.path, "*" if self.mode == "models" else self.model

    @property
    def name(self) -> str:
        name = self.model or unquote(os.path.basename(self.path))
        return f"the models in {name}" if self.mode == "models" else name


class ViewNode(NamedTuple):
    """A line of the Gradient flow view."""

    label: str
    description: str = ""
    tone: Tone = "idle"
    at: Span | None = None  # in the text that ran
    children: Sequence["ViewNode"] = ()
    is_open: bool = False


class Results(NamedTuple):
    target: Target | None = None
    summary: str = ""
    findings: Sequence[Finding] = ()
    modules: Sequence[ModuleFlow] = ()
    tensors: Sequence[TensorFlow] = ()
    failures: Sequence[Finding] = ()  # the mark of a run that failed
    tree: Sequence[ViewNode] = ()
    outcome: Outcome | None = None
    lines: Mapping[str, Sequence[str]] = MappingProxyType({})  # of the texts that the run used
    is_outdated: bool = False
    unbuilt: Target | None = None  # in a probe of all models, the first class that lacks its arguments

    def of_texts(self, source_of: Callable[[str], Source], used: Iterable[str] = ()) -> "Results":
        """Remembers the texts that were used, and those that the spans refer to."""
        spans = [*(module.made for module in self.modules), *(tensor.site for tensor in self.tensors)]
        paths = [*used, *(span.path for span in spans if span), *([self.target.path] if self.target else [])]
        # Our own configuration decides how a probe runs, and a failure's advice is often to write one.
        configuring = files_above({os.path.dirname(self.target.path)}) if self.target else ()
        absent: dict[str, Sequence[str]] = {path: [] for path in configuring}
        lines = lines_behind([*self.findings, *self.failures], [*paths, *configuring], source_of)
        return self._replace(lines=absent | lines)

    def moved(self, source_of: Callable[[str], Source]) -> "Results":
        drift = Drift(self.lines, source_of)
        if not drift.has_moved:
            return self
        return self._replace(
            findings=drift.findings(self.findings),
            failures=drift.findings(self.failures),
            modules=[m._replace(made=drift.span(m.made), cut=drift.span(m.cut)) for m in self.modules],
            tensors=[t._replace(site=site) for t in self.tensors if (site := drift.span(t.site))],
            is_outdated=True,
        )

    def dated(self, words: str) -> str:
        return f"{OLD}: {words}" if self.is_outdated else words

    def marks(self, findings: Iterable[Finding]) -> list[Finding]:
        """These and the run's failure, as they are shown. What only an old run says is no longer an error."""
        return [
            self._aged(finding) if self.is_outdated else finding for finding in (*findings, *self.failures)
        ]

    def _aged(self, finding: Finding) -> Finding:
        if "probe" not in finding.evidence:
            return finding
        if "static" in finding.evidence:
            return finding._replace(observed=finding.observed and self.dated(finding.observed))
        return finding._replace(severity="info", message=f"{OLD.capitalize()}: {finding.message}")

    def place_now(self, span: Span, source_of: Callable[[str], Source]) -> Span:
        """Where a place of the run is now. A changed line moves with the nearest unchanged one above."""
        drift = Drift({span.path: self.lines[span.path]} if span.path in self.lines else {}, source_of)
        above = ((n, drift.span(Span(span.path, n, 1, n, 1))) for n in range(span.line, 0, -1))
        line = span.line + next((now.line - then for then, now in above if now), 0)
        return drift.span(span) or Span(span.path, line, 1, line, 1)


def failure_at(path: str, line: int, message: str, source_of: Callable[[str], Source]) -> list[Finding]:
    """The mark on a whole line; none if there is no such line."""
    with contextlib.suppress(FileError, IndexError):
        text = source_of(path).lines[line - 1].rstrip()
        span = Span(path, line, len(text) - len(text.lstrip()) + 1, line, len(text) + 1)
        return [Finding(FAILURE, "warning", message, span, evidence=("probe",))]
    return []


def counted_faults(findings: Sequence[Finding]) -> list[str]:
    faults = sum(finding.severity != "info" for finding in findings)
    return [f"{faults} finding{'s' * (faults > 1)}"] if faults else []


def brief(report: Report, findings: Sequence[Finding]) -> str:
    """A run in few enough words for a lens."""
    parts = counted_faults(findings)
    if report.failure:
        parts.append("stopped" if report.ending == "cancelled" else "the run failed")
    elif not report.backwards:
        parts.append("no backward pass ran")
    elif report.gradcheck:
        parts.append(f"gradcheck {report.gradcheck.verdict}")
    elif report.coverage[1]:
        parts.append(coverage(report))
    return ", ".join(parts) or "no findings"
