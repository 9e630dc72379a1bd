"""Finding the fixes that stand up to another probe."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from gradsense.findings import Finding, Span
from gradsense.source.editing import compatible
from gradsense.source.text import Source
from gradsense.workspace import fixing
from gradsense.workspace.gate import Candidate
from gradsense.workspace.probing.job import JobListener, Outcome
from gradsense.workspace.probing.prober import Prober
from gradsense.workspace.probing.verifying import Verification, lost_gradients, verify

_MOST_PROBES = 12


class Attempt(NamedTuple):
    finding: Finding
    title: str
    accepted: bool
    reason: str
    verified: bool
    place: Span  # the finding's line in the text as it was before any fix


class Repair(NamedTuple):
    fixed: fixing.Fixed  # not saved yet
    outcome: Outcome  # the last run that was accepted
    attempts: Sequence[Attempt]


def repair(prober: Prober, outcome: Outcome, listener: JobListener) -> Repair:
    """Unsafe fixes are kept only if another run shows no harm. Safe ones follow them."""
    search = _Search(prober, outcome, listener)
    current = outcome
    while improved := search.improve(current):
        current = improved
    safe = fixing.fix(current.workspace, current.checked, unsafe=False)
    paths = sorted({*current.job.sources, *(change.before.path for change in safe.changes)})
    changes = [fixing.Change(outcome.workspace.source(path), safe.workspace.source(path)) for path in paths]
    applied = [attempt.finding for attempt in search.attempts if attempt.accepted]
    fixed = safe._replace(
        changes=[change for change in changes if change.before.text != change.after.text],
        applied=[*applied, *safe.applied],
    )
    return Repair(fixed, current, search.attempts)


class _Search:
    def __init__(self, prober: Prober, first: Outcome, listener: JobListener) -> None:
        self._prober = prober
        self._first = first
        self._listener = listener
        self._probes_left = _MOST_PROBES
        self._refused: set[object] = set()
        self.attempts: list[Attempt] = []

    def improve(self, outcome: Outcome) -> Outcome | None:
        for batch in _batches(outcome, outcome.findings):
            if _key(outcome, batch) in self._refused:
                continue
            verification, tried = self._try(outcome, batch)
            if verification.accepted or len(batch) == 1:
                self.attempts += [
                    Attempt(
                        finding,
                        fix.title,
                        verification.accepted,
                        verification.sentence(finding),
                        verification.is_verified(finding),
                        self._place(finding.span, found_in),
                    )
                    for found_in, candidates in tried
                    for finding, fix in candidates
                ]
            if verification.accepted:
                return verification.outcome
            self._refused.add(_key(outcome, batch))
        return None

    def _place(self, span: Span, found_in: Outcome) -> Span:
        edited, original = (outcome.workspace.source(span.path) for outcome in (found_in, self._first))
        line = _line_before(span.line, edited, original)
        return Span(span.path, line, 1, line, 1)

    def _try(
        self, outcome: Outcome, batch: list[Candidate]
    ) -> tuple[Verification, list[tuple[Outcome, list[Candidate]]]]:
        first = self._verify(outcome, batch)
        # One fault can hide another, as when two cuts lie on one path: then both fixes stand or fall.
        follow_up = next(_batches(first.outcome, first.uncovered), None)
        if follow_up:
            second = self._verify(first.outcome, follow_up)
            old_rules = {finding.rule for finding in outcome.findings}
            has_new_fault = any(
                finding.severity != "info" and finding.rule not in old_rules
                for finding in second.outcome.findings
            )
            is_undone = _count(second.outcome, batch) >= _count(outcome, batch)
            harm = any(lost_gradients(outcome.report, second.outcome.report))
            if second.accepted and not (harm or has_new_fault or is_undone):
                shared = dict.fromkeys(
                    (f for f, _ in batch if second.doubts), "it needs a second fix, which is in doubt"
                )
                doubts = {**shared, **first.doubts, **second.doubts}
                return second._replace(doubts=doubts), [(outcome, batch), (first.outcome, follow_up)]
        return first, [(outcome, batch)]

    def _verify(self, outcome: Outcome, batch: list[Candidate]) -> Verification:
        cancel = self._listener.cancel
        if cancel and cancel.is_set():
            return Verification(False, "the probe was cancelled", outcome)
        if not self._probes_left:
            return Verification(False, f"not tried after {_MOST_PROBES} runs; run the command again", outcome)
        self._probes_left -= 1
        return verify(self._prober, outcome, batch, self._listener)


def _line_before(line: int, edited: Source, original: Source) -> int:
    blocks = SequenceMatcher(None, edited.lines, original.lines).get_opcodes()
    for _, start, end, old_start, old_end in blocks:
        if start < line <= end:
            return max(1, min(old_start + line - start, old_end))
    return line


def _batches(outcome: Outcome, findings: Sequence[Finding]) -> Iterator[list[Candidate]]:
    """The faults all at once, which usually works; then by rule; then one by one; then the modernisations."""
    files = set(outcome.checked.files)
    candidates = [
        (finding, fix)
        for finding in findings
        for fix in finding.fixes
        if fix.automatic and all(edit.span.path in files for edit in fix.edits)
    ]
    faults = [(finding, fix) for finding, fix in candidates if finding.severity != "info"]
    others = [
        (finding, fix) for finding, fix in candidates if finding.severity == "info" and fix.safety != "safe"
    ]
    for group in (faults, others):
        likeliest = compatible(pair for pair in group if pair[1] == pair[0].fixes[0])
        rules = dict.fromkeys(finding.rule for finding in likeliest)
        siblings = ([pair for pair in likeliest.items() if pair[0].rule == rule] for rule in rules)
        yield from (batch for batch in (list(likeliest.items()), *siblings) if len(batch) > 1)
        yield from ([pair] for pair in sorted(group, key=lambda pair: "probe" not in pair[0].evidence))


def _key(outcome: Outcome, batch: list[Candidate]) -> object:
    """Known by text, since positions move. A fix that failed beside a crash deserves another try."""
    texts = (outcome.workspace.source(f.span.path).text_at(f.span) for f, _ in batch)
    return outcome.report.ending == "autograd-error", *texts, *(fix.title for _, fix in batch)


def _count(outcome: Outcome, batch: list[Candidate]) -> int:
    rules = {finding.rule for finding, _ in batch}
    return sum(finding.rule in rules for finding in outcome.findings)
