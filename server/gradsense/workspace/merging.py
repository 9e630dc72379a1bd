"""One account of each file, from the analyses of all the files that use it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from gradsense.facts import Evidence, Observation
from gradsense.findings import Finding, Span
from gradsense.source.files import FileError
from gradsense.source.settings import SEVERITIES
from gradsense.workspace.inspection import Inspection, Reader, World, verdict_on
from gradsense.workspace.report import Problem


def merged(
    world: World, inspections: Mapping[str, Inspection], *, with_imported: bool
) -> tuple[list[Finding], list[Problem]]:
    """A file is judged again only if other analyses add to what its own saw."""
    verdicts = {path: (seen.findings, seen.failures) for path, seen in inspections.items()}
    from_others: dict[str, list[Sequence[Observation]]] = {}
    for origin, inspection in inspections.items():
        for path, observations in inspection.observations.items():
            if path != origin and (with_imported or path in inspections):
                from_others.setdefault(path, []).append(observations)
    for path, others in from_others.items():
        own = inspections.get(path)
        alone = list(own.observations.get(path, ())) if own else []
        together = _combined(chain(alone, *others))
        if together != _combined(alone):
            evidence = Evidence("static", together, own.timelines if own else (), [alone, *others])
            try:
                findings, failures = verdict_on(Reader(world, path), path, evidence)
            except FileError as error:
                findings, failures = [], [str(error)]
            verdicts[path] = findings, [*(own.failures if own else ()), *failures]
    everything = (finding for findings, _ in verdicts.values() for finding in findings)
    return (
        [finding for finding in distinct(everything) if with_imported or finding.span.path in inspections],
        [Problem(path, text) for path, (_, failures) in verdicts.items() for text in dict.fromkeys(failures)],
    )


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each rule and place: the most severe and certain, and of those the first."""
    chosen: dict[tuple[Span, str], Finding] = {}
    for finding in sorted(findings, key=lambda one: (SEVERITIES.index(one.severity), one.is_assumed)):
        chosen.setdefault((finding.span, finding.rule), finding)
    return [chosen[key] for key in sorted(chosen)]


def _combined(observations: Iterable[Observation]) -> list[Observation]:
    """Without repeats. As tuples, facts of two kinds can be equal."""
    return list({(type(observation.fact), observation): observation for observation in observations}.values())
