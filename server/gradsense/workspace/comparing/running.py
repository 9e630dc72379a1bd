"""Compares a probe of the present code with one of a commit."""

import math
import os
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from gradsense.agent.stopping import FEWEST_STEPS
from gradsense.gradient_map import sizes
from gradsense.gradient_map.differences import Comparison, Difference
from gradsense.gradient_map.view import map_of
from gradsense.probe.report import Report
from gradsense.source import files
from gradsense.workspace.comparing import past
from gradsense.workspace.comparing.git import Commit, RevisionError
from gradsense.workspace.comparing.reading import Compared, edition
from gradsense.workspace.probing import planning, wording
from gradsense.workspace.probing.job import Job, JobListener, Outcome
from gradsense.workspace.probing.prober import Prober

_MOST_PAIRS = 4
_NOT_DETERMINISTIC = (
    "The program is not deterministic: two runs of the present code with the same seeds gave gradients that "
    "differ by a factor of up to {:.4g}. Only changes well beyond such noise are reported. To see smaller "
    "ones, seed all that the program draws from."
)
_NOT_ALIKE = (
    "Some gradients differ, by a factor of up to {:.3g}, but not alike under each seed, so they are not "
    "reported. The revisions may compute other values, or draw their random numbers in another order."
)


class _Pair(NamedTuple):
    """Two runs with the same seed."""

    comparison: Comparison
    ratios: Mapping[sizes.Key, sizes.Ratio]


class ProbeComparison:
    """All methods raise RevisionError or ProbeError."""

    def __init__(self, prober: Prober, job: Job, revision: str, listener: JobListener) -> None:
        assert job.folder
        self._prober, self._listener = prober, listener
        self._commit = commit = Commit(revision, job.path or job.folder)
        self._old_source_of = past.reader(commit)
        self._job = job._replace(seed=0)
        if job.path and not os.path.lexists(job.path):
            raise RevisionError(f"{job.path}: no such file")
        entries = {path: past.earlier_path(commit, path) for path in planning.entry_files(job)}
        replaced = past.replacements(commit)
        try:
            sources = {
                old: self._old_source_of(old)
                for old in entries.values()
                if replaced.get(past.resolved(commit, old))
            }
        except files.FileError as error:
            raise RevisionError(f"at {revision}, {job.path or job.module} {error}") from error
        self._old_job = self._job._replace(
            path=entries.get(job.path, job.path),
            settings_of=job.path,
            sources=sources,
            replaced=replaced,
        )

    def run(self) -> tuple[Outcome, Compared]:
        outcome = self._outcome = self._prober.probe(self._job, self._listener)
        new = self._checked(outcome.report, "the present code")
        steps = (new.steps or new.backwards) if new.ending != "finished" else self._job.steps
        pairs = [self._pair(self._run_old(steps, 0), new)]
        first = pairs[0].comparison
        if not first.differences:  # what is left to confirm was measured early on
            latest = max((ratio.step for ratio in pairs[0].ratios.values()), default=0)
            steps = min(new.steps or new.backwards, max(latest + 1, FEWEST_STEPS))
        while len(pairs) < _MOST_PAIRS and _is_in_doubt(pairs):
            seed = len(pairs)
            pairs.append(self._pair(self._run_old(steps, seed), self._run_new(steps, seed)))
        lasting = [set(map(_identity, pair.comparison.differences)) for pair in pairs]
        differences = [found for found in first.differences if all(_identity(found) in s for s in lasting)]
        resized = list(sizes.changes([pair.ratios for pair in pairs])) if len(pairs) > 1 else []
        explained = {found.module for found in (*differences, *resized) if found.term}
        differences += [found for found in resized if found.term or found.module not in explained]
        notes = self._notes(new, pairs, differences)
        return outcome, Compared(self._commit, differences, first.compared, first.unknown, notes)

    def _notes(self, new: Report, pairs: Sequence[_Pair], reported: Sequence[Difference]) -> list[str]:
        """What the runs differed in without a report, and whether that is the program's own noise."""
        changed = {found.module for found in reported}
        logs = [
            [abs(r.log) for r in pair.ratios.values() if r.unchanged.module not in changed] for pair in pairs
        ]
        largest = max((log for own in logs for log in own), default=0.0)
        is_unsteady = any(
            _identity(d) not in map(_identity, reported) for d in pairs[0].comparison.differences
        )
        is_exact = all(map(sizes.is_exact, sizes.candidates([pair.ratios for pair in pairs]).values()))
        if largest < sizes.SAME and is_exact and not is_unsteady:
            return []
        again = self._pair(new, self._run_new(min(new.steps or new.backwards, FEWEST_STEPS), 0))
        noise = max((abs(ratio.log) for ratio in again.ratios.values()), default=0.0)
        if noise >= sizes.SAME:
            return [_NOT_DETERMINISTIC.format(math.exp(noise))]
        return [_NOT_ALIKE.format(math.exp(largest))] if largest >= sizes.LEAST or is_unsteady else []

    def _run_old(self, steps: int | None, seed: int) -> Report:
        return self._run(self._old_job._replace(steps=steps, seed=seed), self._commit.revision)

    def _run_new(self, steps: int | None, seed: int) -> Report:
        job = self._job._replace(steps=steps, seed=seed, replaced={})
        return self._run(job, "the present code")

    def _run(self, job: Job, label: str) -> Report:
        def show(progress: str) -> None:
            self._listener.on_progress(f"{label}, seed {job.seed}, {progress}")

        return self._checked(self._prober.run(job, JobListener(show, cancel=self._listener.cancel)), label)

    def _checked(self, report: Report, label: str) -> Report:
        if report.failure or report.error or not any(backward.terms for backward in report.trace.backwards):
            error = f" {report.error.splitlines()[0]}" if report.error and not report.failure else ""
            summary = wording.summary(report, self._outcome.place)
            raise RevisionError(f"the run of {label} cannot be compared. {summary}{error}")
        return report

    def _pair(self, old: Report, new: Report) -> _Pair:
        present = self._outcome.workspace.source
        comparison = Comparison(
            edition([map_of(old.trace)], self._old_source_of), edition([map_of(new.trace)], present)
        )
        return _Pair(comparison, sizes.ratios(comparison, old.trace, new.trace))


def _identity(found: Difference) -> Hashable:
    return found.kind, found.term, found.module, found.before, found.after


def _is_in_doubt(pairs: Sequence[_Pair]) -> bool:
    """Whether another seed could tell more: any difference is seen twice, and a noisy one more often."""
    candidates = sizes.candidates([pair.ratios for pair in pairs])
    if len(pairs) == 1:
        return bool(candidates or pairs[0].comparison.differences)
    return not all(map(sizes.is_exact, candidates.values()))
