"""The static gradient maps of some files."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from gradsense.findings import Span
from gradsense.flow.mapping.reading import Definition
from gradsense.flow.mapping.results import results_of
from gradsense.flow.mapping.runs import traces_of
from gradsense.gradient_map.view import GradientMap, map_of
from gradsense.source.files import FileError
from gradsense.source.text import Source
from gradsense.trace import Backward, Trace
from gradsense.workspace.garbage import collect_if_due, collection_paused
from gradsense.workspace.inspection import Reader, World
from gradsense.workspace.report import Problem

T = TypeVar("T")


class Mapper:
    """Reads files, and keeps what went wrong."""

    def __init__(self, world: World, progress: Callable[[int], object]) -> None:
        self._world, self._progress = world, progress
        self._covered: set[Definition] = set()
        self.problems: list[Problem] = []

    def maps(self, paths: Sequence[str]) -> list[GradientMap]:
        """One for each program, and for each loss that none of those programs leads to."""
        traces = []
        for path in paths:
            traces += [(path, trace) for trace in self._read(path, partial(traces_of, covered=self._covered))]
            self._progress(1)
        kept = zip(traces, _without_repeats([trace for _, trace in traces]), strict=True)
        return [map_of(trace)._replace(program=path) for (path, _), trace in kept if trace.backwards]

    def results(self, paths: Sequence[str]) -> list[GradientMap]:
        """One for the result of each function that neither the maps so far nor another of these lead to."""
        found = [(path, result) for path in paths for result in self._read(path, results_of)]
        covered = self._covered.union(*(result.called for _, result in found))
        return [
            map_of(one.trace)._replace(program=path) for path, one in found if one.function not in covered
        ]

    def _read(self, path: str, read: Callable[[Source, Reader], list[T]]) -> list[T]:
        reader = Reader(self._world, path)
        try:
            with collection_paused():
                return read(reader.source(path), reader)
        except FileError as error:
            self.problems.append(Problem(path, str(error)))
        except RecursionError:
            self.problems.append(Problem(path, "not mapped: its code is nested too deeply"))
        except Exception as error:  # one file that trips the analysis must not cost the others
            self.problems.append(Problem(path, f"not mapped, through a fault in gradsense: {error!r}"))
        finally:
            collect_if_due()
        return []


def maps_of(
    world: World, paths: Sequence[str], progress: Callable[[int], object]
) -> tuple[list[GradientMap], list[Problem]]:
    mapper = Mapper(world, progress)
    return mapper.maps(paths), mapper.problems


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
