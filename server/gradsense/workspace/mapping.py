"""The static gradient maps of some files."""

from collections.abc import Callable, Sequence

from gradsense.findings import Span
from gradsense.flow.mapping.runs import traces_of
from gradsense.gradient_map.view import GradientMap, map_of
from gradsense.source.files import FileError
from gradsense.trace import Backward, Trace
from gradsense.workspace.garbage import collect_if_due, collection_paused
from gradsense.workspace.inspection import Reader, World
from gradsense.workspace.report import Problem


def maps_of(
    world: World, paths: Sequence[str], progress: Callable[[int], object]
) -> tuple[list[GradientMap], list[Problem]]:
    """One for each program, and for each loss that none of those programs leads to."""
    traces: list[tuple[str, Trace]] = []
    problems: list[Problem] = []
    for path in paths:
        reader = Reader(world, path)
        try:
            with collection_paused():
                traces += [(path, trace) for trace in traces_of(reader.source(path), reader)]
        except FileError as error:
            problems.append(Problem(path, str(error)))
        except RecursionError:
            problems.append(Problem(path, "not mapped: its code is nested too deeply"))
        except Exception as error:  # one file that trips the analysis must not cost the others
            problems.append(Problem(path, f"not mapped, through a fault in gradsense: {error!r}"))
        collect_if_due()
        progress(1)
    kept = zip(traces, _without_repeats([trace for _, trace in traces]), strict=True)
    return [map_of(trace)._replace(program=path) for (path, _), trace in kept if trace.backwards], problems


def _without_repeats(traces: Sequence[Trace]) -> list[Trace]:
    """What was read with an invented caller gives way to a reading of the same terms that shows more."""

    def sites(backward: Backward) -> set[Span]:
        return {term.site for term in backward.terms}

    def shown(backward: Backward) -> tuple[int, bool]:
        arrivals = (arrival for term in backward.terms for arrival in term.arrivals)
        return sum(arrival.state != "unknown" for arrival in arrivals), backward.basis.kind != "assumed"

    kept: list[Backward] = []
    for backward in sorted((b for trace in traces for b in trace.backwards), key=shown, reverse=True):
        if backward.basis.kind != "assumed" or not any(sites(backward) <= sites(other) for other in kept):
            kept.append(backward)
    wanted = set(map(id, kept))
    return [t._replace(backwards=tuple(b for b in t.backwards if id(b) in wanted)) for t in traces]
